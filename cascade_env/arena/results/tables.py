"""The results of one line-up, and of cross-play."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from markupsafe import Markup

from cascade_env.arena.findings import Pairing, Standing, TableSummary
from cascade_env.arena.intervals import UNKNOWN, Estimate, Number
from cascade_env.arena.report import charts
from cascade_env.arena.report.text import (
    FIGURES,
    Grid,
    ends,
    figures,
    interval,
    number,
    table_grids,
)
from cascade_env.arena.results.base import Result
from cascade_env.arena.results.frames import Row, pairing_rows, table_rows
from cascade_env.errors import plain

_PASSING = "Each passes to the next, and the last to the first"
_MOST_UPSETS = 3


@dataclass(frozen=True, repr=False)
class TableResult(TableSummary, Result):
    """What `play_table` returns. `entrants[i]` is the line-up's `i`-th place."""

    kind, _rated_on = "table", "this line-up"
    __repr__ = Result.__repr__

    def _rows(self) -> Iterator[Row]:
        return table_rows(self)

    def _title(self) -> str:
        return f"One line-up, {self.players} players (par {100 / self.players:.3g}%)"

    def _grids(self) -> Iterator[Grid]:
        yield from table_grids(_PASSING, self)

    def _styles(self) -> dict[str, list[Standing]]:
        return {entrant.name: [entrant] for entrant in self.entrants}

    def _charts(self) -> Iterator[Markup]:
        names = [entrant.name for entrant in self.entrants]
        shares = [charts.par_cell(entrant.times_par) for entrant in self.entrants]
        chart = charts.heat_map("", ["× par"], names, [shares])
        yield charts.section("line-up", "The line-up", f"Win shares. {_PASSING}.", chart)
        leads = {}
        for pair in self.differences:
            lead = leads[pair.first, pair.second] = pair.win_share.times(100)
            leads[pair.second, pair.first] = -lead
        cells = {
            pair: charts.Cell(lead.mean / 60, number(lead.mean, "+.1f"), ends(lead, "+.1f"))
            for pair, lead in leads.items()
        }
        yield charts.section(
            "heat-map",
            "Paired differences",
            "The row's win share minus the column's, in percentage points, deal by deal.",
            charts.heat_map("", names, names, [[cells.get((a, b)) for b in names] for a in names]),
            charts.heat_scale(("−60", "−30", "level", "+30", "+60")),
        )


@dataclass(frozen=True, repr=False)
class CrossPlayResult(Result):
    """What `cross_play` returns."""

    kind, _rated_on = "cross_play", "the mixed tables"
    players: int
    #: `matrix[i][j]` is the win share of one seat of entrant `i` against copies of `j`. The
    #: diagonal is par by symmetry, and is not played.
    matrix: list[list[Number]]
    pairings: list[Pairing]
    #: All entrants at tables that are drawn for each deal. The ratings come from these.
    mixed: TableSummary

    def _rows(self) -> Iterator[Row]:
        yield from (Row("rating", entry.rating, entry.name) for entry in self.ratings)
        yield from (row for pairing in self.pairings for row in pairing_rows(pairing))
        yield from table_rows(self.mixed)

    def _title(self) -> str:
        return f"Cross-play, {self.players} players (par {100 / self.players:.3g}%)"

    def _grids(self) -> Iterator[Grid]:
        header = names = [entrant.name for entrant in self.setup.entrants]
        if max(map(len, names)) > 12:
            header = [f"({place})" for place in range(1, len(names) + 1)]
            names = [f"{short} {name}" for short, name in zip(header, names, strict=True)]
        rows = [
            [name, *("-" if i == j else number(100 * share, ".1f") for j, share in enumerate(row))]
            for i, (name, row) in enumerate(zip(names, self.matrix, strict=True))
        ]
        title = "Win share % of one seat of the row against copies of the column"
        yield Grid(title, ["", *header], rows)
        rows = [[p.alone.name, p.others.name, *figures(p.alone)] for p in self.pairings]
        yield Grid("Head to head", ["one seat", "against", *FIGURES], rows, labels=2)
        yield from table_grids("Mixed tables, per seat", self.mixed)

    def _styles(self) -> dict[str, list[Standing]]:
        standings = {entrant.name: [entrant] for entrant in self.mixed.entrants}
        return {entry.name: standings[entry.name] for entry in self.ratings}

    def _summary(self) -> Iterator[Grid | str]:
        if rows := [[entry.name, interval(entry.rating, "+.0f")] for entry in self.ratings]:
            title = "Ratings from the mixed tables (400 points: ten times the wins)"
            yield Grid(title, ["entrant", "rating"], rows)
        for upset in self._upsets():
            yield textwrap.fill(plain(upset), 100, break_on_hyphens=False)

    def _charts(self) -> Iterator[Markup]:
        names = [entry.name for entry in self.ratings]
        names += [one.name for one in self.setup.entrants if one.name not in names]
        shares = self._shares()
        cells = [[charts.par_cell(shares.get((a, b), UNKNOWN)) for b in names] for a in names]
        yield charts.section(
            "heat-map",
            "Head to head",
            "The win share of one seat of the row against copies of the column, in multiples of "
            "par. A good entrant has a blue row and an orange column.",
            charts.heat_map("one seat ↓  against →", names, names, cells),
            charts.heat_scale(),
            *(charts.tag("p", upset) for upset in self._upsets()),
        )

    def _shares(self) -> dict[tuple[str, str], Estimate]:
        return {(p.alone.name, p.others.name): p.alone.times_par for p in self.pairings}

    def _upsets(self) -> list[str]:
        """Explanations, where an entrant is rated above one that clearly beats it head to head."""
        names, shares, found = [entry.name for entry in self.ratings], self._shares(), []
        for upper, lower in combinations(names, 2):
            ahead, behind = shares[lower, upper], shares[upper, lower]
            if not (ahead.low > 1 and ahead.low > behind.high):
                continue
            text = (
                f"{upper} is rated above {lower}, but loses to it head to head: one seat of "
                f"{lower} wins {ahead.mean:.2f} x par against copies of {upper}, and the reverse "
                f"wins {behind.mean:.2f}. Ratings count only the mixed tables, where the result "
                "depends on who else sits there."
            )
            others = [name for name in names if name not in (upper, lower)]
            for other in [o for o in others if shares[upper, o].low > shares[lower, o].high][:1]:
                text += (
                    f" Against copies of {other}, {upper} wins {shares[upper, other].mean:.2f} x "
                    f"par and {lower} only {shares[lower, other].mean:.2f}."
                )
            found.append(text)
        return found[:_MOST_UPSETS]
