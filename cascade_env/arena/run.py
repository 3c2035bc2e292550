"""One run of the arena: its entrants, its tables, and what repeats it."""

import platform
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import Any, TypeVar

import numpy as np

from cascade_env import __version__
from cascade_env._support.seeding import derive_seed
from cascade_env.arena.blocks import (
    ARENA_VERSION,
    BLOCK_SIZE,
    SEARCH_BLOCK_SIZE,
    Budget,
    Imitation,
    Matchup,
)
from cascade_env.arena.entrants import load_entrants
from cascade_env.arena.findings import Pairing, Setup
from cascade_env.arena.gain import choose_guide
from cascade_env.arena.options import (
    DEALS,
    SEARCH_DEALS,
    Options,
    check_options,
    game_flags,
    rules_of,
)
from cascade_env.arena.ratings import RESAMPLES
from cascade_env.arena.session import Session
from cascade_env.arena.sums import Sums
from cascade_env.engine.policy import Replies
from cascade_env.game.cards import deck_names
from cascade_env.game.rules import Rules
from cascade_env.policies import check_rules
from cascade_env.policies.population import Opponent, members_of

R = TypeVar("R", bound=Any)


class Run:
    """Add tables, `play` them, make a result of the `sums`, and `deliver` it."""

    def __init__(
        self, entrants: Iterable[Opponent], options: Options, *, loads: bool = True, **kept: Any
    ) -> None:
        """`kept` says what all tables' sums hold, as `keeps_deals` and `rated` of a `Matchup`."""
        self.options, self._kept = check_options(options), kept
        self.entrants = load_entrants(entrants, loads)
        self.names = [entrant.name for entrant in self.entrants]
        #: Files are hashed once, before the play, since training may replace them.
        self._identity = cache(lambda place, sizes: self.entrants[place].identity(sizes))
        self.tables: list[Matchup] = []
        self.sums: dict[Matchup, Sums] = {}
        #: What ended `play` early, if anything did.
        self.stop: BaseException | None = None

    @property
    def interrupted(self) -> bool:
        return self.stop is not None

    def rules(self, players: int) -> Rules:
        return rules_of(self.options, players)

    def add(
        self,
        name: str,
        rules: Rules,
        members: Sequence[int],
        lineup: tuple[int, ...] | None,
        deals: int | None = None,
        stream: str = "",
        withheld: bool = False,
    ) -> Matchup:
        """Plan a table, or raise if one of its members cannot play these rules.

        Tables of one size and `stream` play the same deals.
        """
        for member in members:
            check_rules(self.entrants[member].policy, rules)
        slow = any(self.entrants[member].slow for member in members)
        usual, size = (SEARCH_DEALS, SEARCH_BLOCK_SIZE) if slow else (DEALS, BLOCK_SIZE)
        deals = deals or self.options["deals"] or usual
        seed = derive_seed(self.options["seed"], stream) if stream else self.options["seed"]
        table = Matchup(name, rules, seed, deals, size, tuple(members), lineup)
        self.tables.append(replace(table, withheld=withheld, **self._kept))
        return self.tables[-1]

    def add_search(
        self, rules: Rules, place: int, deals: int, budget: Budget, imitation: Imitation | None
    ) -> Matchup:
        """Plan the table at which a search exploits one entrant."""
        check_rules(policy := self.entrants[place].policy, rules)
        guide = 0 if imitation else choose_guide(members_of(policy, self.names[place]), rules)
        seats, seed = ((place, place), one_among(rules)), self.options["seed"]
        table = Matchup("", rules, seed, deals, SEARCH_BLOCK_SIZE, *seats, budget, imitation)
        self.tables.append(replace(table, guide=guide))
        return self.tables[-1]

    def play(
        self,
        arguments: Sequence[object],
        *,
        lasting: bool = False,
        session: Callable[..., Session] = Session,
    ) -> Setup:
        """Play every table, and write the CSV and the records.

        `arguments` are those of `cascade arena` for this run, less the seed and the rules. After
        Ctrl-C, a player's failure or a failed write it returns if any deals were finished, and
        `deliver` raises. With `lasting`, later such runs do not play the same tables again.
        """
        setup = self.setup(arguments)
        sitting = session(self.entrants, self.tables, setup, self.options, lasting)
        self.sums, self.stop = sitting.play()
        return setup

    def wins(self, tables: Iterable[Matchup]) -> np.ndarray:
        """These tables' resampled wins together, indexed by the run's entrants."""
        wins = np.zeros((1 + RESAMPLES, len(self.names), len(self.names)))
        for table in tables:
            rows, columns = np.ix_(table.members, table.members)
            wins[:, rows, columns] += self.sums[table].wins
        return wins

    def pairings(self, tables: Iterable[Matchup]) -> list[Pairing]:
        return [self.sums[table].pairing(table, self.names) for table in tables]

    def deliver(self, result: R, *, raises: bool = True) -> R:
        """`result`, unless the run was stopped: then what stopped it is raised, with `.result`."""
        if replies := self.replies():
            result = replace(result, replies=replies)
        if self.stop is None or not raises:
            return result
        self.stop.result = result  # type: ignore[attr-defined]
        raise self.stop

    def replies(self) -> dict[str, Replies]:
        counts = np.zeros((len(self.names), 3), np.int64)
        for table, sums in self.sums.items():
            np.add.at(counts, list(table.members), sums.replies.astype(np.int64))
        rows = zip(self.names, counts.tolist(), strict=True)
        return {name: Replies(*row) for name, row in rows if row[0]}

    def setup(
        self,
        arguments: Sequence[object],
        names: Mapping[int, str] | None = None,
        sizes: Sequence[int] = (),
    ) -> Setup:
        """What repeats the planned tables, or those of the entrants that `names` has a name for."""
        names = names or dict(enumerate(self.names))
        entrants = [self.entrants[place] for place in names]
        sizes = tuple(sizes or sorted({table.rules.num_players for table in self.tables}))
        rules, seed = self.rules(sizes[0]), self.options["seed"]
        deck = deck_names(rules.deck_set)
        words = ["cascade", "arena", *arguments, "--seed", seed, *game_flags(rules)]
        versions: dict[str, str | int] = {
            "cascade_env": __version__,
            "game": rules.version,
            "arena": ARENA_VERSION,
            "python": platform.python_version(),
            **{name: version(name) for name in ("numpy", "numba", "choix")},
        }
        if prompts := [one for entrant in entrants for one in entrant.prompt_versions]:
            versions["prompt"] = max(prompts)
        identities = [replace(self._identity(at, sizes), name=name) for at, name in names.items()]
        command = shlex.join(map(str, words)) if all(one.spec for one in identities) else None
        return Setup(command, seed, rules.rounds, deck, identities, versions, rules.variant)


def one_among(rules: Rules) -> tuple[int, ...]:
    """The line-up in which the first member has one seat, and the second all others."""
    return (0,) + (1,) * (rules.num_players - 1)
