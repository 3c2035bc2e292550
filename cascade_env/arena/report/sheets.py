"""A result's figures as rows, and tables that are laid out from them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from markupsafe import Markup

from cascade_env.arena.intervals import Estimate
from cascade_env.arena.report import charts
from cascade_env.arena.report.text import BRACKETS, Grid, ends, interval, number

#: The lead that gets the strongest colour, in percentage points.
_WIDEST_LEAD = 60


class Row(NamedTuple):
    """One estimate. A label that does not apply, or that it is a mean over, is None."""

    figure: str
    estimate: Estimate
    entrant: str
    minus: str | None = None
    against: str | None = None
    players: int | None = None
    round: int | None = None
    deals: int | None = None

    def fill(self, template: str) -> str | None:
        """A template such as "{players} players" with this row's labels, if it has them."""
        try:
            return template.format_map({k: v for k, v in self._asdict().items() if v is not None})
        except KeyError:
            return None


class Column(NamedTuple):
    """Where a figure goes. A heading that names a label makes a column for each of its values."""

    #: None for every figure.
    figure: str | None
    heading: str
    #: The format of its numbers. One that starts with "+" marks a difference.
    form: str = ".2f"
    scale: float = 1
    #: How the mean and the two ends are written.
    style: str = BRACKETS

    def text(self, row: Row) -> str:
        return interval(row.estimate.times(self.scale), self.form, self.style)

    def tile(self, row: Row, marked: bool) -> charts.Tile | None:
        shown = row.estimate.times(self.scale)
        if math.isnan(shown.mean):
            return None
        if self.form.startswith("+"):
            heat = shown.mean / (1 if self.scale == 1 else _WIDEST_LEAD)
        else:
            heat = math.log(max(shown.mean, 0.25), 4)
        return charts.Tile(heat, number(shown.mean, self.form), ends(shown, self.form), marked)


class Sheet:
    """Rows laid out as a table. A cell shows the first row that fits, so a mean precedes its parts.

    Args:
        title: What the table shows.
        rows: A result's rows. Those that fit no cell are left out.
        labels: The template that names a line, or several by their headings.
        *columns: The figures to show.
        order: Names of lines and columns, where they are not to follow the rows.
        blank: The text of a cell without a row.
        drawn: Whether the report has it as a heat map, which is for multiples of par.
    """

    def __init__(
        self,
        title: str,
        rows: Iterable[Row],
        labels: str | Mapping[str, str],
        *columns: Column,
        order: Sequence[str] = (),
        blank: str = "-",
        drawn: bool = False,
    ) -> None:
        self.title, self.drawn, self._blank = title, drawn, blank
        self._labels = {"": labels} if isinstance(labels, str) else labels
        self._lines: dict[tuple[str, ...], dict[tuple[str, str], tuple[Column, Row]]] = {}
        ranks = {name: rank for rank, name in enumerate(dict.fromkeys(order))}
        templates = [column.heading for column in columns]
        places: dict[tuple[str, str], tuple[int, int]] = {}
        for row in rows:
            for column in columns:
                if column.figure not in (None, row.figure):
                    continue
                heading, *line = map(row.fill, (column.heading, *self._labels.values()))
                if heading is not None and None not in line:
                    key = column.heading, heading
                    cells = self._lines.setdefault(tuple(map(str, line)), {})
                    cells.setdefault(key, (column, row))
                    place = templates.index(column.heading)
                    places.setdefault(key, (place, ranks.get(heading, row.players or 0)))
        self._lines = dict(sorted(self._lines.items(), key=lambda one: ranks.get(one[0][0], 0)))
        self._columns = sorted(places, key=places.__getitem__)

    def __bool__(self) -> bool:
        return bool(self._columns)

    @property
    def is_known(self) -> bool:
        """Whether enough deals were played for any of its figures."""
        rows = (row for cells in self._lines.values() for _, row in cells.values())
        return not all(math.isnan(row.estimate.mean) for row in rows)

    def grid(self) -> Grid:
        rows = [
            [*line, *(Column.text(*cells[c]) if c in cells else self._blank for c in self._columns)]
            for line, cells in self._lines.items()
        ]
        counts = sum(one in ("{players}", "{deals:,}") for one in self._labels.values())
        header = [*self._labels, *(heading for _, heading in self._columns)]
        return Grid(self.title, header, rows, len(self._labels) - counts)

    def chart(
        self, name: str, note: str = "", *below: Markup, marked: Sequence[str] = ()
    ) -> Markup:
        """A section of the report with a heat map. `marked` names a line and a column."""
        tiles = [
            [
                Column.tile(*cells[c], (*line, c[1]) == marked) if c in cells else None
                for c in self._columns
            ]
            for line, cells in self._lines.items()
        ]
        lines, columns = list(map(", ".join, self._lines)), [name for _, name in self._columns]
        heat_map = charts.heat_map(next(iter(self._labels)), lines, columns, tiles)
        return charts.section(name, self.title, note, heat_map, *below)


def in_par(title: str, rows: Iterable[Row], label: str, *columns: Column) -> Sheet:
    """A sheet of multiples of par, which the report draws."""
    return Sheet(f"{title}, x par", rows, label, *columns, drawn=True)


def ranked(rows: Iterable[Row], figure: str, by_leads: bool = False) -> list[Row]:
    """The rows, after each entrant's `figure` from the highest down, and its "lead" on the next.

    With `by_leads`, the order is that of each one's paired leads over all the others.
    """
    rows, own, leads = list(rows), dict[str, Row](), dict[tuple[str, str | None], Estimate]()
    for row in rows:
        if row.figure == figure:
            own.setdefault(row.entrant, row)
        elif row.figure == "difference" and row.minus:
            leads.setdefault((row.entrant, row.minus), row.estimate)
            leads.setdefault((row.minus, row.entrant), -row.estimate)
    known = (name for name, row in own.items() if not math.isnan(row.estimate.mean))
    names = sorted(known, key=lambda name: -own[name].estimate.mean)
    if by_leads:
        paired = [(name, one.mean) for (name, _), one in leads.items() if not math.isnan(one.mean)]
        names.sort(key=lambda name: -sum(lead for first, lead in paired if first == name))
    steps = filter(leads.__contains__, pairwise(names))
    return [*map(own.__getitem__, names), *(Row("lead", leads[s], s[0]) for s in steps), *rows]
