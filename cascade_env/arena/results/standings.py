"""The rows and columns of the findings that several kinds of result hold."""

from collections.abc import Iterable, Iterator, Sequence

from cascade_env.arena.findings import Pairing, Standing, TableSummary
from cascade_env.arena.intervals import Estimate
from cascade_env.arena.report.sheets import Column, Row, Sheet
from cascade_env.arena.report.text import MEAN_ONLY

DEALS = {"deals": "{deals:,}"}
WIN_SHARE, X_PAR = Column("win_share", "win share %", ".1f", 100), Column("times_par", "x par")
SCORE, RATING = Column("score", "score", ".1f"), Column("rating", "rating", "+.0f")
#: The columns of a `Standing`.
FIGURES = WIN_SHARE, X_PAR._replace(style=MEAN_ONLY), SCORE, Column("margin", "margin", "+.1f")


def standing_rows(one: Standing, players: int, against: str | None = None) -> Iterator[Row]:
    row = Row("", one.win_share, one.name, against=against, players=players, deals=one.deals)
    for figure in "win_share", "times_par", "score", "margin", "rise":
        if estimate := getattr(one, figure):
            yield row._replace(figure=figure, estimate=estimate)
    for number, share in enumerate(one.by_round, 1):
        yield row._replace(figure="round", estimate=share, round=number)


def pairing_rows(pairings: Iterable[Pairing], against: str = "{}") -> Iterator[Row]:
    """The figures of each lone seat. `against` is a template for its opponent's name."""
    for one in pairings:
        yield from standing_rows(one.alone, one.players, against.format(one.others.name))


def round_rows(name: str, by_round: Sequence[Estimate], rise: Estimate | None) -> Iterator[Row]:
    yield from (Row("round", share, name, round=n) for n, share in enumerate(by_round, 1))
    yield from [Row("rise", rise, name)] if rise else []


def table_rows(table: TableSummary) -> Iterator[Row]:
    for entrant in table.entrants:
        yield from standing_rows(entrant, table.players)
    for pair in table.differences:
        for figure in "win_share", "score", "margin":
            names = f"{figure}_difference", getattr(pair, figure), pair.first, pair.second
            yield Row(*names, players=table.players, deals=pair.deals)


def table_sheets(title: str, table: TableSummary) -> Iterator[Sheet]:
    """Everyone's standing at one table, its shares of the rounds, and each pair's difference."""
    rows, entrant = list(table_rows(table)), {"entrant": "{entrant}"}
    yield Sheet(title, rows, entrant | DEALS, *FIGURES)
    rounds = Column("round", "{round}", style=MEAN_ONLY)
    rise = Column("rise", "later minus first", "+.2f")
    yield Sheet("Share of each round, x par", rows, entrant, rounds, rise)
    pair = {"first": "{entrant}", "second": "{minus}"} | DEALS
    leads = (c._replace(figure=f"{c.figure}_difference", form="+.1f") for c in (WIN_SHARE, SCORE))
    yield Sheet("Paired differences, first minus second", rows, pair, *leads)
