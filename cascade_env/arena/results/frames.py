"""A result's figures as rows, which make its data frame and its forms in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from cascade_env.arena.findings import Pairing, Standing, TableSummary
from cascade_env.arena.intervals import Estimate
from cascade_env.arena.report import charts
from cascade_env.arena.report.text import Grid, interval
from cascade_env.errors import plain, require

if TYPE_CHECKING:
    import pandas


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


class Tabular(ABC):
    """What all results share: a data frame, a short `repr`, and a table in notebooks."""

    def to_frame(self) -> "pandas.DataFrame":
        """The figures as a table. This needs pandas.

        Returns:
            A row for each estimate, with its `mean`, `low` and `high`. `figure` says what it is,
            `entrant` whose, and `minus` who is subtracted in a difference. `against`, `players`
            and `round` are missing where the row covers all. `deals` counts the deals behind it,
            and `informed` marks an entrant that was shown its opponents' styles.
        """
        pandas = require("pandas", "pandas", "to_frame")
        informed = self._informed()
        records = [
            row._asdict() | vars(row.estimate) | {"informed": row.entrant in informed}
            for row in (*self._rows(), *self._reply_rows())
        ]
        columns = ["figure", *Row._fields[2:], "mean", "low", "high", "informed"]
        frame = pandas.DataFrame(records, columns=columns)
        return frame.astype(dict.fromkeys(("players", "round", "deals"), "Int64"))

    def __repr__(self) -> str:
        title = plain(self._title())
        return f"<{type(self).__name__}: {title if len(title) < 150 else title[:147] + '...'}>"

    def _repr_html_(self) -> str:
        classes = "tex2jax_ignore mathjax_ignore"  # or a name's dollar signs would start a formula
        return str(charts.tag("div", charts.tag("b", self._title()), self._cell(), kind=classes))

    def _cell(self) -> Iterator[str]:
        """What a notebook shows below the title."""
        rows = [
            [row.entrant, row.figure, row.against or "", interval(row.estimate, ".3f")]
            for row in self._rows()
        ]
        yield charts.text_table(Grid("", ["entrant", "figure", "against", "95% interval"], rows, 3))

    def _reply_rows(self) -> Iterator[Row]:
        for name, replies in getattr(self, "replies", {}).items():
            for kind, count in vars(replies).items():
                yield Row(f"{kind}_picks", Estimate(count, count, count), name)

    def _informed(self) -> Collection[str]:
        return ()

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _rows(self) -> Iterator[Row]: ...


def standing_rows(one: Standing, players: int, against: str | None = None) -> Iterator[Row]:
    row = Row("", one.win_share, one.name, against=against, players=players, deals=one.deals)
    for figure in "win_share", "times_par", "score", "margin", "rise":
        if estimate := getattr(one, figure):
            yield row._replace(figure=figure, estimate=estimate)
    for number, share in enumerate(one.by_round, 1):
        yield row._replace(figure="round", estimate=share, round=number)


def pairing_rows(pairing: Pairing) -> Iterator[Row]:
    """The figures of the lone seat."""
    return standing_rows(pairing.alone, pairing.players, pairing.others.name)


def table_rows(table: TableSummary) -> Iterator[Row]:
    for entrant in table.entrants:
        yield from standing_rows(entrant, table.players)
    for pair in table.differences:
        for figure in "win_share", "score", "margin":
            names = f"{figure}_difference", getattr(pair, figure), pair.first, pair.second
            yield Row(*names, players=table.players, deals=pair.deals)
