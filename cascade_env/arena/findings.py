"""The parts that results are made of, as plain data."""

from dataclasses import dataclass, field

from cascade_env.arena.entrants import Identity
from cascade_env.arena.intervals import Estimate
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
    #: In matches: the mean of that over the later rounds minus the first round's.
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
    """One seat of an entrant, `alone`, against copies of another, the `others`."""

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
class Scenario:
    """One row of benchmark 1's results, in multiples of par."""

    #: The mean over the table sizes.
    times_par: Estimate
    by_size: dict[int, Estimate]
    #: Among held-out opponents: the table of each size, with the entrant `alone`.
    pairings: list[Pairing] = field(default_factory=list)
    #: For "adaptation": the means over the sizes of the entrant's `by_round` and `rise`.
    by_round: list[Estimate] = field(default_factory=list)
    rise: Estimate | None = None
