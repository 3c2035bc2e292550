"""The one planner. It lays out a benchmark, given as data, as the tables of each entrant."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Literal, NamedTuple

from cascade_env.arena.blocks import Matchup
from cascade_env.arena.entrants import Entrant
from cascade_env.arena.exploitability import DEFAULTS, default_budget
from cascade_env.arena.findings import Pairing
from cascade_env.arena.options import Options
from cascade_env.arena.paired import Cell, Cells
from cascade_env.arena.run import Run, one_among
from cascade_env.engine.policy import traits_of
from cascade_env.errors import InputError, check_int
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS, TABLE_SIZES
from cascade_env.policies import check_rules
from cascade_env.policies.population import Opponent, distinct_names

Sizes = int | Iterable[int] | None
ALL_SIZES = range(MIN_PLAYERS, MAX_PLAYERS + 1)


class Series(NamedTuple):
    """One table for each entrant at each table size."""

    scenario: str
    #: The key of the opponents.
    part: str
    #: The deals at a table, and at one where a player is slow.
    deals: tuple[int, int]
    #: "alone" gives the entrant one seat, and "withheld" repeats that table without the finished
    #: rounds' cards. In "challenged" the opponent has the one seat, and in "exploited" a search.
    role: Literal["alone", "withheld", "challenged", "exploited"] = "alone"
    #: Series with one stream play the same deals.
    stream: str = ""
    #: None for those of the run's options.
    rounds: int | None = None
    sizes: Collection[int] = ALL_SIZES


@dataclass
class Schedule:
    """One entrant's tables, and after the run what they found."""

    run: Run
    place: int
    sizes: list[int]
    #: Why it cannot play some other sizes.
    unsupported: dict[int, str]
    #: What its results call the run's entrants.
    names: list[str]
    tables: dict[str, dict[Cell, Matchup]] = field(default_factory=lambda: defaultdict(dict))

    @property
    def entrant(self) -> Entrant:
        return self.run.entrants[self.place]

    def outcomes(self, scenario: str) -> Cells:
        return {cell: self.run.sums[one].outcomes for cell, one in self.tables[scenario].items()}

    def pairings(self, scenario: str) -> list[Pairing]:
        return [self.run.sums[t].pairing(t, self.names) for t in self.tables[scenario].values()]


class Layout:
    """A run in which the entrants play apart, each among the same opponents and on the same deals.

    Making it raises for any table that cannot be played, and plays nothing.

    Args:
        entrants: They come first in the run.
        opponents: They follow, and the series name them by their keys.
        stages: Each stage's series are played size by size, with the entrants in turn, so that a
            stopped run has differences.
        sizes: The default is all from three to six that an entrant supports, or else two.
        options: The run's.
        fixed: Whether the opponents are a benchmark's fixed list. They then narrow no entrant's
            sizes, and an entrant's names and tables are those that it would have alone.
    """

    def __init__(
        self,
        entrants: Sequence[Opponent],
        opponents: Mapping[str, Opponent],
        stages: Iterable[Sequence[Series]],
        sizes: Sizes,
        options: Options,
        *,
        fixed: bool = False,
    ) -> None:
        pairs = len(entrants) > 1 or not fixed
        self.run = run = Run([*entrants, *opponents.values()], options, keeps_deals=pairs)
        self.places = {part: place for place, part in enumerate(opponents, len(entrants))}
        self.schedules: list[Schedule] = []
        for place in range(len(entrants)):
            names, rivals = list(run.names), list(self.places.values())
            if fixed:
                labels = [names[place], *(run.entrants[one].spec.label for one in rivals)]
                names[len(entrants) :] = distinct_names(labels)[1:]
            chosen = _choose_sizes(run, [place, *rivals * (not fixed)], sizes)
            self.schedules.append(Schedule(run, place, *chosen, names))
        #: The table sizes that any entrant plays.
        self.sizes = sorted({size for one in self.schedules for size in one.sizes})
        for stage in stages:
            for size, series, one in product(self.sizes, stage, self.schedules):
                if size in one.sizes and size in series.sizes:
                    table = self._add(one, series, size)
                    one.tables[series.scenario][Cell(size, series.part)] = table

    @property
    def specs(self) -> list[str | None]:
        """The entrants as a command names them."""
        return [one.entrant.spec.text for one in self.schedules]

    def _add(self, one: Schedule, series: Series, size: int) -> Matchup:
        run, rules = self.run, self.run.rules(size)
        rules = replace(rules, rounds=series.rounds or rules.rounds)
        if series.role == "exploited":
            deals = min(series.deals[one.entrant.slow], DEFAULTS[size][0])
            return run.add_search(rules, one.place, deals, default_budget(rules), None)
        rival = self.places[series.part]
        if (withheld := series.role == "withheld") and _ignores_past(
            one.entrant, run.entrants[rival]
        ):
            return one.tables["alone"][Cell(size, series.part)]
        pair = (rival, one.place) if series.role == "challenged" else (one.place, rival)
        name = " among ".join(one.names[place] for place in pair)
        name += f" ({series.stream})" * bool(series.stream) + " without past" * withheld
        deals = series.deals[any(run.entrants[place].slow for place in pair)]
        return run.add(name, rules, pair, one_among(rules), deals, series.stream, withheld)


def _ignores_past(entrant: Entrant, opponents: Entrant) -> bool:
    """Whether withholding the finished rounds is sure to change no game, and need not be played."""
    must_foresee_envy = entrant.informed and opponents.envies
    return traits_of(entrant.policy).ignores_past and not must_foresee_envy


def _choose_sizes(
    run: Run, places: Sequence[int], asked: Sizes
) -> tuple[list[int], dict[int, str]]:
    """The sizes for these of the run's entrants, and why they cannot play some others.

    A size that is asked for is played or refused.
    """
    refusals = {}
    for size in ALL_SIZES:
        try:
            for place in places:
                check_rules(run.entrants[place].policy, run.rules(size))
        except InputError as error:
            refusals[size] = error
    if asked is None:  # where they play none, one refusal says why
        fallback = TABLE_SIZES[0] if MIN_PLAYERS in refusals else MIN_PLAYERS
        asked = [size for size in TABLE_SIZES if size not in refusals] or fallback
    listed = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else []
    given: Sequence[object] = listed or [asked]
    sizes = {check_int("num_players", size, MIN_PLAYERS, MAX_PLAYERS) for size in given}
    if refused := sizes & refusals.keys():
        raise refusals[min(refused)]
    refusals.pop(MIN_PLAYERS, None)
    return sorted(sizes), {size: str(error) for size, error in refusals.items()}
