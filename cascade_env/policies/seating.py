"""Who sits where, and the one loop that asks them for their picks and checks the answers."""

import functools
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cascade_env.agents.network import NetworkPolicy, ShippedAgent
from cascade_env.bots.base import ScriptedBot
from cascade_env.engine.batch import BatchEnv, view_of
from cascade_env.engine.bits import first_not_held
from cascade_env.engine.policy import Policy, check_rules, replies_of, traits_of
from cascade_env.engine.statefulness import picking, watch
from cascade_env.engine.view import View
from cascade_env.errors import PolicyError, check_int, heed_interrupt, plain
from cascade_env.game.cards import CARD_NAMES, NUM_CARDS, as_cards, set_names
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
        self._ends = {
            index: np.cumsum(one.weights)
            for index, one in enumerate(self.opponents)
            if isinstance(one, Population)
        }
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
        uniforms = random(places.shape) if self._ends else places
        for index, ends in self._ends.items():
            there = places == index
            lineup[there] += np.searchsorted(ends, uniforms[there] * ends[-1], side="right")
        return lineup


def _draws_by_row(policy: Policy) -> bool:
    """Whether it only calls `rng.random(len(view))`, and rounds a row alike in any batch."""
    if not type(policy).__module__.startswith("cascade_env."):
        return False
    is_mlp = isinstance(policy, NetworkPolicy) and not policy.checkpoint.graph
    return is_mlp or isinstance(policy, ShippedAgent | ScriptedBot)


class _ByRow(list[np.random.Generator]):
    """Stands for one generator in a call of a policy that `_draws_by_row`."""

    def random(self, size: int) -> np.ndarray:
        return np.array([rng.random() for rng in self])


@dataclass
class _Call:
    """A member of the roster and the places that it picks for."""

    member: int
    #: `game * players + seat` for each of them.
    rows: np.ndarray
    #: The key of its generator, or of one for each row.
    streams: list[int]
    #: What is done to the view before the member sees it.
    changes: tuple[Callable[[View], View], ...] = ()


class Seating:
    """A roster's members at the tables of a batch, each with its generator."""

    def __init__(
        self,
        roster: Roster,
        lineup: np.ndarray,
        calls: Iterable[_Call],
        rngs: Mapping[int, np.random.Generator],
    ) -> None:
        self.roster = roster
        #: (games, players) indices into `roster.names`, or `OPEN`.
        self.lineup = lineup
        self._calls, self._rngs = [(self._player(call), call) for call in calls], rngs

    def _player(self, call: _Call) -> Policy:
        """What picks for a call. Both get the styles that they need of the line-up."""
        policy, styles = self.roster.policies[call.member], self.roster.styles
        if traits_of(split_style(policy)[0]).informed:
            players = self.lineup.shape[1]
            games, seats = np.divmod(call.rows[:, None], players)
            shown = styles[self.lineup[games, (seats + np.arange(players)) % players]]
            call.changes = (functools.partial(_informed, shown),)
        if isinstance(policy, Styled):
            return Styled(policy.base, styles[self.lineup.take(call.rows)], policy.name)
        return policy

    @classmethod
    def by_seat(
        cls, roster: Roster, lineup: np.ndarray, rngs: Mapping[int, np.random.Generator]
    ) -> "Seating":
        """Each of these seats has one generator, which all who sit there share."""
        calls, leads = [], roster.leads[lineup]
        for seat in rngs:
            for member in sorted(set(leads[:, seat].tolist())):
                games = np.flatnonzero(leads[:, seat] == member)
                calls.append(_Call(member, games * lineup.shape[1] + seat, [seat]))
        return cls(roster, lineup, calls, rngs)

    @classmethod
    def of_one_table(cls, roster: Roster, lineup: np.ndarray, rngs: Mapping[int, Any]) -> "Seating":
        """The picks of `by_seat` with a generator of its own for each seat, in fewer calls."""
        groups: dict[tuple[int, int], list[int]] = {}
        for seat in rngs:
            lead = roster.leads.item(lineup.item(seat))
            is_joint = _draws_by_row(split_style(roster.policies[lead])[0])
            groups.setdefault((lead, OPEN if is_joint else seat), []).append(seat)
        calls = (_Call(lead, np.array(seats), seats) for (lead, _), seats in groups.items())
        return cls(roster, lineup, calls, rngs)

    @classmethod
    def by_member(
        cls, roster: Roster, lineup: np.ndarray, rngs: Iterator[np.random.Generator]
    ) -> "Seating":
        """Each member gets as few calls as its traits allow, and each call the next generator."""
        calls, leads = list[_Call](), roster.leads[lineup]
        for member in np.unique(leads[leads != OPEN]).tolist():
            rows = np.flatnonzero(leads == member)
            seats = rows % lineup.shape[1]
            parts = 0 * seats if traits_of(roster.policies[member]).mixes_seats else seats
            for part in (parts == number for number in np.unique(parts)):
                calls.append(_Call(member, rows[part], [len(calls)]))
        return cls(roster, lineup, calls, {call.streams[0]: next(rngs) for call in calls})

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
        for _, call in self._calls:
            if call.streams == [seat]:
                call.changes = View.without_past, *call.changes

    def names(self, game: int, open_seat: str = "") -> list[str]:
        """Who sits in each seat of one game."""
        return [open_seat if one == OPEN else self.roster.names[one] for one in self.lineup[game]]

    def picks(
        self, batch: BatchEnv, rngs: Mapping[int, np.random.Generator] | None = None
    ) -> np.ndarray:
        """(games, players) the cards that the seated pick now. Open seats hold -1.

        If a policy fails, the generators are put back, so that a second try plays the same game.
        `rngs` stand in for the seats' generators in this call alone.
        """
        batch.require_live()
        cards, replies = np.empty(self.lineup.shape, np.int64), self.roster.replies
        cards.fill(-1)
        before = [] if rngs else [(rng, rng.bit_generator.state) for rng in self._rngs.values()]
        rngs = rngs or self._rngs
        try:
            for policy, call in self._calls:
                member, streams = call.member, call.streams
                rng = rngs[streams[0]] if len(streams) == 1 else _ByRow(rngs[s] for s in streams)
                counts: Any = replies_of(policy) if member in replies else None
                name = self.roster.names[member]
                picks = _ask(policy, name, batch, call.rows, rng, call.changes, counts is None)
                cards.put(call.rows, picks)
                if counts is not None:
                    replies[member] += replies_of(policy) - counts
        except BaseException:
            for rng, state in before:
                rng.bit_generator.state = state
            raise
        return cards

    def play_out(self, batch: BatchEnv) -> None:
        """Play a started batch, with no open seat, to its end."""
        while not batch.done:
            batch.advance(self.picks(batch))


def _informed(styles: np.ndarray, view: View) -> View:
    return view.with_styles(styles.copy())


def ask(
    policy: Policy, name: str, batch: BatchEnv, seat: int, rng: np.random.Generator
) -> np.ndarray:
    """`policy`'s legal picks for one seat of a batch in which a pick is due.

    A policy that raises, returns the wrong shape or picks illegally causes a `PolicyError` that
    names it and gives the deals and picks of a game in which it happened.
    """
    batch.require_live()
    seat = check_int("seat", seat, 0, batch.num_players - 1)
    return _ask(policy, name, batch, np.arange(batch.num_games) * batch.num_players + seat, rng)


def _ask(
    policy: Policy,
    name: str,
    batch: BatchEnv,
    rows: np.ndarray,
    rng: Any,
    changes: Sequence[Callable[[View], View]] = (),
    narrows: bool = True,
) -> np.ndarray:
    """To find the game in which a policy failed it asks again, unless `narrows` is false."""
    view = _view(batch, rows, changes)
    hands = view.hand  # taken first, since the policy may write into its view

    def failure(row: int, problem: str, error: BaseException | None = None) -> PolicyError:
        game, at = divmod(int(rows[row]), batch.num_players)
        return PolicyError(
            f"Policy {plain(name)} {problem} (round {batch.round}, turn {batch.turn}, seat {at}, "
            f"counting from 0).{_origin(error)} To reproduce the position:\n"
            + reproduction(batch, game, at)
        )

    watch(policy, name, view, picking)
    try:
        answer = policy(view, rng)
    except KeyboardInterrupt as stop:
        stop.add_note(f"It was waiting for {plain(name)}.")
        raise
    except SystemExit as error:
        raise failure(0, "tried to exit", error) from error
    except Exception as error:
        heed_interrupt(error)
        row = _first_failing(policy, _view(batch, rows, changes)) if narrows else 0
        raise failure(row, f"raised {type(error).__name__}: {plain(error)}", error) from error
    try:
        cards = as_cards(answer, hands.shape, "its picks")
    except ValueError as error:
        raise failure(0, f"answered wrongly: {str(error).rstrip('.')}") from None
    if (row := first_not_held(hands, cards)) >= 0:
        card = CARD_NAMES[cards[row]] if 0 <= cards[row] < NUM_CARDS else cards[row]
        raise failure(row, f"picked {card}, which is not in its hand: {set_names(hands[row])}")
    return cards


def _view(batch: BatchEnv, rows: np.ndarray, changes: Iterable[Callable[[View], View]]) -> View:
    view = view_of(batch, rows)
    for change in changes:
        view = change(view)
    return view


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
