"""The result of a tournament."""

from collections.abc import Iterator
from dataclasses import dataclass

from markupsafe import Markup

from cascade_env.arena.intervals import Estimate, point
from cascade_env.arena.report import charts
from cascade_env.arena.report.sheets import Column, Row, Sheet
from cascade_env.arena.results.base import Result
from cascade_env.arena.results.standings import RATING, WIN_SHARE
from cascade_env.arena.results.views import Part
from cascade_env.errors import plain

_COLUMNS = RATING, WIN_SHARE, Column("forfeits", "forfeits", ",.0f")


@dataclass(frozen=True)
class Failure:
    """What an entrant did wrong in one game."""

    error: str
    #: Python that leaves the view which the entrant had in `view`.
    lines: str


@dataclass(frozen=True)
class Placing:
    """One entrant's line of the standings."""

    name: str
    rating: Estimate
    #: Over all its games. A forfeit counts as a loss.
    win_share: Estimate
    games: int
    forfeits: int
    #: Whether it kept failing, and so forfeited all its later games.
    out: bool
    #: The first few that differ.
    failures: list[Failure]

    def _told(self) -> Iterator[str]:
        is_out = " It is out." * self.out
        yield f"{self.name} forfeited {self.forfeits:,} of {self.games:,} games.{is_out}"
        for failure in self.failures:
            text = f"\n{failure.error}\nTo rebuild the view:\n{failure.lines}"
            yield from (f"  {line}".rstrip() or " " for line in text.split("\n"))


@dataclass(frozen=True, repr=False)
class TournamentResult(Result):
    """What `tournament` returns."""

    kind, _rated_on = "tournament", "all games"
    _dealing = "Each deal is played once."
    players: int
    #: Seconds for one pick in one game.
    time_limit: float
    #: Best first.
    standings: list[Placing]

    def _title(self) -> str:
        return f"A tournament, {self.players} players (par {100 / self.players:.3g}%)"

    def _rows(self) -> Iterator[Row]:
        for one in self.standings:
            figures = one.rating, one.win_share, point(one.forfeits)
            for column, estimate in zip(_COLUMNS, figures, strict=True):
                yield Row(str(column.figure), estimate, one.name, deals=one.games)

    def _sheet(self) -> Sheet:
        return Sheet("Standings", self._rows(), {"": "{entrant}", "games": "{deals:,}"}, *_COLUMNS)

    def _answer(self) -> Iterator[Part]:
        yield self._sheet()
        yield f"400 more points mean ten times the wins. A pick may take {self.time_limit:g} s."
        if out := [one.name for one in self.standings if one.out]:
            yield f"Out for repeated failures: {', '.join(out)}."
        if self._failed():
            yield "A forfeit is a loss. The details and the report have the errors."

    def _summary(self) -> Iterator[Part]:
        yield self._sheet()
        for one in self._failed():
            yield from (*one._told(), " ")

    def _tables(self) -> list[Sheet]:
        return []

    def _charts(self) -> Iterator[Markup]:
        table = charts.text_table(self._sheet().grid()._replace(title=""))
        yield charts.section("standings", "Standings", "A forfeit is a loss.", table)
        for number, one in enumerate(self._failed(), 1):
            note, *lines = map(plain, one._told())
            text = charts.tag("pre", Markup("\n").join(lines), kind="scroll")
            yield charts.section(f"failures-{number}", f"Failures of {one.name}", note, text)

    def _failed(self) -> list[Placing]:
        return [one for one in self.standings if one.failures]
