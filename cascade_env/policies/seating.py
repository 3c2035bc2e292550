"""Who sits where, and the one loop that asks them for their picks and checks the answers."""

import functools
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.policy import Policy, check_rules, traits_of
from cascade_env.engine.replies import replies_of
from cascade_env.engine.statefulness import picking, watch
from cascade_env.engine.view import View
from cascade_env.errors import PolicyError, heed_interrupt, plain
from cascade_env.game.cards import CARD_NAMES, NUM_CARDS, as_cards, held_cards, set_names
from cascade_env.game.rules import Rules
from cascade_env.policies.population import Opponent, Population, load_opponent
from cascade_env.policies.spec import policy_name
from cascade_env.styles import NEUTRAL, Styled, split_style

#: In a line-up, a seat that the caller picks for.
OPEN = -1


class Roster:
    """All who can sit for some opponents: each policy itself, and each population's members.

    It loads the opponents, and with `rules` it checks that all of them can play that game.
    """

    def __init__(
        self, opponents: Sequence[Opponent], rules: Rules | None = None, labels: Iterable[str] = ()
    ) -> None:
        #: The opponents, loaded, and what to call them.
        self.opponents = list(map(load_opponent, opponents))
        self.labels = list(labels or map(policy_name, opponents))
        #: The same, with each population's members in its place.
        self.policies: list[Policy] = []
        self.names: list[str] = []
        firsts = []
        for label, opponent in zip(self.labels, self.opponents, strict=True):
            firsts.append(len(self.names))
            self.names += opponent.names if isinstance(opponent, Population) else [label]
            self.policies += opponent.policies if isinstance(opponent, Population) else [opponent]
            if rules is not None:
                check_rules(opponent, rules)
        self._firsts = np.array([*firsts, OPEN])
        pools = (
            o.styles if isinstance(o, Population) else [split_style(o)[1]] for o in self.opponents
        )
        #: (members + 1, 18) each member's style. The last row, which is neutral, serves `OPEN`.
        self.styles = np.concatenate([*pools, [NEUTRAL]])
        leads: dict[int, int] = {}
        #: For each member, the one whose call it joins: styles of one base are asked together.
        self.leads = np.array(
            [
                leads.setdefault(id(policy.base), member) if isinstance(policy, Styled) else member
                for member, policy in enumerate(self.policies)
            ]
            + [OPEN]
        )
        #: For each member that asks a language model: the counts of its `Replies` at these tables.
        self.replies = {
            member: np.zeros(3, np.int64)
            for member, policy in enumerate(self.policies)
            if replies_of(policy) is not None
        }

    def draw(self, places: np.ndarray, random: Callable[[Any], np.ndarray]) -> np.ndarray:
        """A line-up: indices of opponents, or `OPEN`, become indices into `names`.

        If there are populations, `random(places.shape)` gives the draws in [0, 1) of their members.
        """
        lineup = self._firsts[places]
        pools = {i: one for i, one in enumerate(self.opponents) if isinstance(one, Population)}
        uniforms = random(places.shape) if pools else places
        for index, pool in pools.items():
            there, ends = places == index, np.cumsum(pool.weights)
            lineup[there] += np.searchsorted(ends, uniforms[there] * ends[-1], side="right")
        return lineup


class _Call(NamedTuple):
    """A member of the roster and the places that it picks for: `batch.view(seats, games)`."""

    member: int
    #: Indices of games, or None for all.
    games: np.ndarray | None
    #: One seat, or one for each of the games.
    seats: int | np.ndarray
    rng: np.random.Generator
    #: What is done to the view before the member sees it.
    changes: tuple[Callable[[View], View], ...] = ()


class Seating:
    """A roster's members at the tables of a batch, each with its generator."""

    def __init__(self, roster: Roster, lineup: np.ndarray, calls: Iterable[_Call]) -> None:
        self.roster = roster
        #: (games, players) indices into `roster.names`, or `OPEN`.
        self.lineup = lineup
        self._calls = list(map(self._with_styles, calls))

    def _with_styles(self, call: _Call) -> tuple[Policy, _Call]:
        """What picks for a call, and the call, with the styles that they need of the line-up."""
        policy, styles = self.roster.policies[call.member], self.roster.styles
        is_informed = traits_of(policy).informed
        if not is_informed and not isinstance(policy, Styled):
            return policy, call
        games = np.arange(len(self.lineup)) if call.games is None else call.games
        if isinstance(policy, Styled):
            policy = Styled(policy.base, styles[self.lineup[games, call.seats]], policy.name)
        if not is_informed:
            return policy, call
        players = self.lineup.shape[1]
        seats = (np.reshape(call.seats, (-1, 1)) + np.arange(players)) % players
        shown = styles[self.lineup[games[:, None], seats]]
        return policy, call._replace(changes=(functools.partial(_informed, shown),))

    @classmethod
    def by_seat(
        cls, roster: Roster, lineup: np.ndarray, rngs: Mapping[int, np.random.Generator]
    ) -> "Seating":
        """Each of these seats has one generator, which all who sit there share."""
        calls = []
        for seat, rng in rngs.items():
            leads = roster.leads[lineup[:, seat]]
            members = sorted(set(leads.tolist()))
            for member in members:
                games = np.flatnonzero(leads == member) if len(members) > 1 else None
                calls.append(_Call(member, games, seat, rng))
        return cls(roster, lineup, calls)

    @classmethod
    def by_member(
        cls, roster: Roster, lineup: np.ndarray, rngs: Iterator[np.random.Generator]
    ) -> "Seating":
        """Each member gets as few calls as its traits allow, and each call the next generator."""
        calls, leads = [], roster.leads[lineup]
        for member in np.unique(leads[leads != OPEN]).tolist():
            games, seats = np.nonzero(leads == member)
            parts = 0 * seats if traits_of(roster.policies[member]).mixes_seats else seats
            for part in (parts == number for number in np.unique(parts)):
                calls.append(_Call(member, games[part], seats[part], next(rngs)))
        return cls(roster, lineup, calls)

    @classmethod
    def of(
        cls, policies: Sequence[Opponent], games: int, rngs: Iterable[np.random.Generator]
    ) -> "Seating":
        """One policy and one generator for each seat of all games."""
        roster, seats = Roster(policies), dict(enumerate(rngs))
        places = np.tile(np.arange(len(policies)), (games, 1))
        return cls.by_seat(roster, roster.draw(places, lambda n: seats[0].random(n)), seats)

    def withhold_past(self, seat: int) -> None:
        """Give those in one seat `view.without_past()`. The seating must be `by_seat`."""
        for index, (policy, call) in enumerate(self._calls):
            if call.seats == seat:
                changes = View.without_past, *call.changes
                self._calls[index] = policy, call._replace(changes=changes)

    def names(self, game: int, open_seat: str = "") -> list[str]:
        """Who sits in each seat of one game."""
        return [open_seat if one == OPEN else self.roster.names[one] for one in self.lineup[game]]

    def picks(self, batch: BatchEnv) -> np.ndarray:
        """(games, players) the cards that the seated pick now. Open seats hold -1.

        If a policy fails, the generators are put back, so that a second try plays the same game.
        """
        cards = np.full((batch.num_games, batch.num_players), -1, np.int64)
        used = []
        try:
            for policy, (member, games, seats, rng, changes) in self._calls:
                used.append((rng.bit_generator, rng.bit_generator.state))
                picks = self._ask(policy, member, batch, seats, rng, games, changes)
                cards[slice(None) if games is None else games, seats] = picks
        except BaseException:
            for generator, state in reversed(used):
                generator.state = state
            raise
        return cards

    def _ask(self, policy: Policy, member: int, *where: Any) -> np.ndarray:
        roster = self.roster
        if member not in roster.replies:
            return ask(policy, roster.names[member], *where)
        before: Any = replies_of(roster.policies[member])
        picks = ask(policy, roster.names[member], *where, narrows=False)
        roster.replies[member] += replies_of(roster.policies[member]) - before
        return picks

    def play_out(self, batch: BatchEnv) -> None:
        """Play a started batch, with no open seat, to its end."""
        while not batch.done:
            batch.advance(self.picks(batch))


def _informed(styles: np.ndarray, view: View) -> View:
    return view.with_styles(styles.copy())


def ask(
    policy: Policy,
    name: str,
    batch: BatchEnv,
    seat: Any,
    rng: np.random.Generator,
    games: Any = None,
    changes: Iterable[Callable[[View], View]] = (),
    *,
    narrows: bool = True,
) -> np.ndarray:
    """`policy`'s legal picks from `batch.view(seat, games)`, after the `changes` to that view.

    A policy that raises, returns the wrong shape or picks illegally causes a `PolicyError` that
    names it and gives the deals and picks of a game in which it happened. To find that game it
    asks again, unless `narrows` is false.
    """

    def fresh_view() -> View:
        view = batch.view(seat, games)
        for change in changes:
            view = change(view)
        return view

    view = fresh_view()
    hands = view.hand  # taken first, since the policy may write into its view
    watch(policy, name, view, picking)

    def failure(row: int, problem: str, error: BaseException | None = None) -> PolicyError:
        game = row if games is None else int(np.atleast_1d(games)[row])
        at = int(np.broadcast_to(seat, len(hands))[row])
        return PolicyError(
            f"Policy {plain(name)} {problem} (round {batch.round}, turn {batch.turn}, seat {at}, "
            f"counting from 0).{_origin(error)} To reproduce the position:\n"
            + reproduction(batch, game, at)
        )

    try:
        answer = policy(view, rng)
    except SystemExit as error:
        raise failure(0, "tried to exit", error) from error
    except Exception as error:
        heed_interrupt(error)
        row = _first_failing(policy, fresh_view()) if narrows else 0
        raise failure(row, f"raised {type(error).__name__}: {plain(error)}", error) from error
    try:
        cards = as_cards(answer, hands.shape, "its picks")
    except ValueError as error:
        raise failure(0, f"answered wrongly: {str(error).rstrip('.')}") from None
    legal = held_cards(hands, cards)
    if not legal.all():
        row = int(legal.argmin())
        card = CARD_NAMES[cards[row]] if 0 <= cards[row] < NUM_CARDS else cards[row]
        raise failure(row, f"picked {card}, which is not in its hand: {set_names(hands[row])}")
    return cards


def _origin(error: BaseException | None) -> str:
    """A sentence with the line at which the user's own code failed, if it did."""
    for frame, line in traceback.walk_tb(error.__traceback__ if error else None):
        if not frame.f_globals.get("__name__", "").startswith("cascade_env."):
            return f" It stopped in {plain(frame.f_code.co_filename)}, line {line}."
    return ""


def _first_failing(policy: Policy, view: View) -> int:
    """Narrow a failed call down to a row that fails alone, by halving; 0 if none does."""
    first, last = 0, len(view)
    while last - first > 1:
        middle = (first + last) // 2
        for half in (first, middle), (middle, last):
            try:
                policy(view[slice(*half)], np.random.default_rng(0))
            except Exception:
                first, last = half
                break
        else:
            break
    return first


def reproduction(batch: BatchEnv, game: int, seat: int) -> str:
    """Python lines that rebuild what `seat` now sees in one game of the batch."""
    deals, picks = batch.history(game)
    options = ", ".join(f"{key}={value}" for key, value in batch.rules.options().items())
    return (
        f"  deals = {[[set_names(hand) for hand in deal] for deal in deals]}\n"
        f"  picks = {[turn for played in picks for turn in played]}\n"
        f"  batch = cascade_env.BatchEnv(num_games=1, {options})\n"
        "  batch.reset(options={'deals': deals})\n"
        "  for cards in picks: batch.step([cards])\n"
        f"  view = batch.view({seat})"
    )
