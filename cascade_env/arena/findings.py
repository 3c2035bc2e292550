"""What the arena finds, as plain data. Reports are made from these."""

import functools
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from cascade_env.arena.entrants import Identity
from cascade_env.arena.intervals import Estimate
from cascade_env.arena.ratings import Rating, fit_ratings
from cascade_env.engine.scoring import SOURCES

#: The thirds of a round.
PHASES = ("early", "middle", "late")
#: The numbered cards of each suit; jacks, queens and kings; aces.
PICK_GROUPS = (*SOURCES, "aces")


@dataclass(frozen=True)
class Standing:
    """How one entrant did at one table, per seat that it held."""

    name: str
    #: Deals in which it was seated.
    deals: int
    win_share: Estimate
    #: The win share over par, which is 1 / players.
    times_par: Estimate
    score: Estimate
    #: The score less the mean of the other seats' scores.
    margin: Estimate
    #: Mean points by source.
    points: dict[str, float]
    #: For each phase of a round, the share of its picks from each group of cards.
    picks: dict[str, dict[str, float]]
    #: In matches: its share of each round's win, in multiples of par.
    by_round: list[Estimate] = field(default_factory=list)
    #: In matches: the mean of that over the later rounds less the first round's, deal by deal.
    rise: Estimate | None = None


@dataclass(frozen=True)
class Difference:
    """`first` less `second`, deal by deal, over the deals that seated both."""

    first: str
    second: str
    deals: int
    win_share: Estimate
    score: Estimate
    margin: Estimate


@dataclass(frozen=True)
class TableSummary:
    """Everyone's standing over the same deals, and every pair's difference."""

    players: int
    deals: int
    entrants: list[Standing]
    differences: list[Difference]


@dataclass(frozen=True)
class Pairing:
    """One entrant alone at a table whose other seats all go to another."""

    players: int
    deals: int
    alone: Standing
    others: Standing
    difference: Difference


@dataclass(frozen=True)
class Headline:
    """The extreme of several pairings. Its interval allows for having been picked from them."""

    #: NaN, with no `bot` and 0 `players`, if none of them was played.
    times_par: Estimate
    bot: str
    players: int


@dataclass(frozen=True)
class Setup:
    """All that is needed to repeat a run."""

    #: None where an entrant was a policy object.
    command: str | None
    seed: int
    rounds: int
    #: None for all 52 cards.
    deck: str | None
    entrants: list[Identity]
    versions: dict[str, str | int]


@dataclass(frozen=True)
class Findings:
    """What every contest finds."""

    kind: ClassVar[str]
    setup: Setup
    _wins: np.ndarray = field(repr=False, compare=False)
    #: Whether the run was stopped early. Each table then gives the deals that it had finished.
    interrupted: bool = field(default=False, kw_only=True)

    @functools.cached_property
    def ratings(self) -> list[Rating]:
        """Best first. They are fitted on first use."""
        names = [entrant.name for entrant in self.setup.entrants]
        return fit_ratings(names, self._wins, self.setup.seed)


@dataclass(frozen=True)
class TableFindings(TableSummary, Findings):
    """One line-up. `entrants[i]` is its `i`-th place, which passes to the next."""

    kind: ClassVar[str] = "table"


@dataclass(frozen=True)
class CrossPlayFindings(Findings):
    """Each entrant alone at a table of each other one, and all of them at mixed tables."""

    kind: ClassVar[str] = "cross_play"
    players: int
    #: `matrix[i][j]` is the win share of entrant `i` alone at a table of `j`. The diagonal is
    #: par by symmetry, and is not played.
    matrix: list[list[float]]
    pairings: list[Pairing]
    mixed: TableSummary


@dataclass(frozen=True)
class BenchmarkFindings(Findings):
    """One entrant against every bot, in both directions, at each table size."""

    kind: ClassVar[str] = "benchmark"
    benchmark_version: int
    #: Whether these are the standard settings, and so comparable with published results.
    standard: bool
    #: The settings that differ from the standard ones.
    changed: list[str]
    players: list[int]
    #: Why the entrant could not play each other table size.
    unsupported: dict[int, str]
    #: The entrant's worst result alone at a table of one bot.
    worst_alone: Headline
    #: The best result of one bot alone at a table of the entrant.
    best_challenger: Headline
    #: The entrant alone at a table of each bot.
    alone: list[Pairing]
    #: Each bot alone at a table of the entrant.
    challengers: list[Pairing]


@dataclass(frozen=True)
class Scenario:
    """One row of a result card, in multiples of par."""

    #: The mean over the table sizes.
    times_par: Estimate
    by_size: dict[int, Estimate]
    #: Among `test-v1`: the table of each size, with the entrant `alone`.
    pairings: list[Pairing] = field(default_factory=list)
    #: For "adaptation": the means over the sizes of the entrant's `by_round` and `rise`.
    by_round: list[Estimate] = field(default_factory=list)
    rise: Estimate | None = None


@dataclass(frozen=True)
class CardFindings(BenchmarkFindings):
    """Benchmark 1: the pairings of benchmark 0, and play among strangers."""

    #: The plain mean of "bots", "strangers" and "adaptation"; NaN unless all three were played.
    overall: Estimate
    #: Those that were asked for, by name.
    scenarios: dict[str, Scenario]
