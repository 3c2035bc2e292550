"""The parts that results are made of, as plain data."""

from dataclasses import dataclass, field
from typing import Any

from cascade_env.arena.entrants import Identity
from cascade_env.arena.intervals import Estimate, Number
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
    points: dict[str, Number]
    #: For each phase of a round, the share of its picks from each group of cards.
    picks: dict[str, dict[str, Number]]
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
    #: `max_hand` and `face_up`, where they are not the defaults.
    variant: dict[str, Any] = field(default_factory=dict, metadata={"omitted_if_false": True})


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


@dataclass(frozen=True)
class Against:
    """An entrant's result in the deals that seated one opponent, at all table sizes."""

    name: str
    deals: int
    times_par: Estimate


@dataclass(frozen=True)
class Entry:
    """One entrant's part of a `Comparison`. Shares are in multiples of par."""

    name: str
    #: Whether it was shown its opponents' styles.
    informed: bool
    #: Whether this is the standard setting of benchmark 2, and the settings that differ from it.
    standard: bool
    changed: list[str]
    #: Why it could not play some table sizes.
    unsupported: dict[int, str]
    #: The deals at all of its tables together.
    deals: int
    #: Its share of the wins: the mean over the table sizes, and over the halves of benchmark 2.
    overall: Estimate
    by_size: dict[int, Estimate]
    by_half: dict[str, Estimate]
    #: In benchmark 2: `overall` less the same with the finished rounds' cards withheld from it.
    adaptation_gain: Estimate | None
    gain_by_size: dict[int, Estimate]
    gain_by_half: dict[str, Estimate]
    #: In matches: the means over its tables of the figures of a `Standing`.
    by_round: list[Estimate]
    rise: Estimate | None
    #: For each member that it met, and for each policy that several members are styles of.
    by_opponent: list[Against]
    by_base: list[Against]
    #: Its tables, with the entrant `alone`.
    pairings: list[Pairing]


@dataclass(frozen=True)
class Lead:
    """`first` less `second` in a `Comparison`, deal by deal, over the deals that both played."""

    first: str
    second: str
    deals: int
    #: In multiples of par, as for an `Entry`.
    overall: Estimate
    by_size: dict[int, Estimate]
    by_half: dict[str, Estimate]
    #: In points.
    score: Estimate
    #: In benchmark 2: `overall` with the finished rounds' cards withheld from both.
    without_past: Estimate | None


@dataclass(frozen=True)
class BenchmarkLead:
    """`first` less `second` in benchmark 0 or 1, in multiples of par, at the sizes both played."""

    first: str
    second: str
    overall: Estimate
    #: For "bots", "strangers" and "adaptation", as far as benchmark 1 played them.
    scenarios: dict[str, Estimate]
    #: For one seat against copies of each bot: the mean over the table sizes.
    by_bot: dict[str, Estimate]
