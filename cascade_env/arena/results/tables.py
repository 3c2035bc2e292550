"""The results of one line-up, and of cross-play."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from markupsafe import Markup

from cascade_env.arena.findings import Pairing, Standing, TableSummary
from cascade_env.arena.intervals import Estimate, Number
from cascade_env.arena.report import charts
from cascade_env.arena.report.sheets import Column, Row, Sheet
from cascade_env.arena.report.text import MEAN_ONLY
from cascade_env.arena.results.base import Result
from cascade_env.arena.results.standings import (
    DEALS,
    FIGURES,
    RATING,
    SCORE,
    WIN_SHARE,
    X_PAR,
    pairing_rows,
    table_rows,
    table_sheets,
)
from cascade_env.arena.results.views import PAR, Part

_PASSING = "Each passes to the next, and the last to the first"
_MOST_UPSETS = 3


@dataclass(frozen=True, repr=False)
class TableResult(TableSummary, Result):
    """What `play_table` returns. `entrants[i]` is the line-up's `i`-th place."""

    kind, _rated_on = "table", "this line-up"
    __repr__ = Result.__repr__

    def _title(self) -> str:
        return f"One line-up, {self.players} players (par {100 / self.players:.3g}%)"

    def _rows(self) -> Iterator[Row]:
        return table_rows(self)

    def _answer(self) -> Iterator[Part]:
        yield Sheet(_PASSING, self._rows(), {"": "{entrant}"} | DEALS, X_PAR, WIN_SHARE, SCORE)
        yield PAR

    def _summary(self) -> list[Part]:
        return []

    def _tables(self) -> Iterator[Sheet]:
        return table_sheets(_PASSING, self)

    def _styles(self) -> dict[str, list[Standing]]:
        return {entrant.name: [entrant] for entrant in self.entrants}

    def _charts(self) -> Iterator[Markup]:
        shares = Sheet("The line-up", self._rows(), "× par", Column("times_par", "{entrant}"))
        yield shares.chart("line-up", f"Win shares. {_PASSING}.")
        lead = Column("win_share_difference", "{minus}", "+.1f", 100)
        rows = [row for row in self._rows() if row.minus]
        rows += [Row(r.figure, -r.estimate, str(r.minus), r.entrant) for r in rows]
        names = [entrant.name for entrant in self.entrants]
        yield Sheet("Paired differences", rows, "{entrant}", lead, order=names).chart(
            "heat-map",
            "The row's win share minus the column's, in percentage points, deal by deal.",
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

    def _title(self) -> str:
        return f"Cross-play, {self.players} players (par {100 / self.players:.3g}%)"

    def _rows(self) -> Iterator[Row]:
        yield from (Row("rating", entry.rating, entry.name) for entry in self.ratings)
        yield from pairing_rows(self.pairings)
        yield from table_rows(self.mixed)

    def _answer(self) -> Iterator[Part]:
        mixed = (row for row in self._rows() if not row.against)
        yield Sheet("At mixed tables", mixed, "{entrant}", RATING, X_PAR)
        yield f"400 more points mean ten times the wins. {PAR}"
        yield from (f"{_upset(upper, lower)}." for upper, lower in self._upsets())

    def _summary(self) -> Iterator[Part]:
        title = "Ratings from the mixed tables (400 points: ten times the wins)"
        yield Sheet(title, self._rows(), {"entrant": "{entrant}"}, RATING)
        for pair in self._upsets():
            yield from textwrap.wrap(self._explained(*pair), 100, break_on_hyphens=False)

    def _tables(self) -> Iterator[Sheet]:
        rows, names = list(pairing_rows(self.pairings)), [one.name for one in self.setup.entrants]
        lines = columns = {name: name for name in names}
        if max(map(len, names)) > 12:
            columns = {name: f"({place})" for place, name in enumerate(names, 1)}
            lines = {name: f"{short} {name}" for name, short in columns.items()}
        yield Sheet(
            "Win share % of one seat of the row against copies of the column",
            (r._replace(entrant=lines[r.entrant], against=columns[str(r.against)]) for r in rows),
            "{entrant}",
            WIN_SHARE._replace(heading="{against}", style=MEAN_ONLY),
            order=[*columns.values(), *lines.values()],
        )
        pair = {"one seat": "{entrant}", "against": "{against}"}
        yield Sheet("Head to head", rows, pair | DEALS, *FIGURES)
        yield from table_sheets("Mixed tables, per seat", self.mixed)

    def _styles(self) -> dict[str, list[Standing]]:
        standings = {entrant.name: [entrant] for entrant in self.mixed.entrants}
        return {entry.name: standings[entry.name] for entry in self.ratings}

    def _charts(self) -> Iterator[Markup]:
        names = [one.name for one in self.ratings] + [one.name for one in self.setup.entrants]
        label, share = {"one seat ↓  against →": "{entrant}"}, Column("times_par", "{against}")
        yield Sheet("Head to head", self._rows(), label, share, order=names).chart(
            "heat-map",
            "The win share of one seat of the row against copies of the column, in multiples of "
            "par. A good entrant has a blue row and an orange column.",
            charts.heat_scale(),
            *(charts.tag("p", self._explained(*pair)) for pair in self._upsets()),
        )

    def _shares(self) -> dict[tuple[str, str], Estimate]:
        return {(p.alone.name, p.others.name): p.alone.times_par for p in self.pairings}

    def _upsets(self) -> list[tuple[str, str]]:
        """Pairs whose first is rated above the second, which clearly beats it head to head."""
        pairs, shares = combinations((entry.name for entry in self.ratings), 2), self._shares()
        found = [(a, b) for a, b in pairs if shares[b, a].low > max(1, shares[a, b].high)]
        return found[:_MOST_UPSETS]

    def _explained(self, upper: str, lower: str) -> str:
        shares = self._shares()
        text = (
            f"{_upset(upper, lower)}: one seat of {lower} wins {shares[lower, upper].mean:.2f} x "
            f"par against copies of {upper}, and the reverse wins {shares[upper, lower].mean:.2f}. "
            "Ratings count only the mixed tables, where the result depends on who else sits there."
        )
        others = [entry.name for entry in self.ratings if entry.name not in (upper, lower)]
        for other in [o for o in others if shares[upper, o].low > shares[lower, o].high][:1]:
            text += (
                f" Against copies of {other}, {upper} wins {shares[upper, other].mean:.2f} x "
                f"par and {lower} only {shares[lower, other].mean:.2f}."
            )
        return text


def _upset(upper: str, lower: str) -> str:
    return f"{upper} is rated above {lower}, but loses to it head to head"
