"""The results of several entrants that played the same deals apart."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from markupsafe import Markup

from cascade_env.arena.findings import Against, BenchmarkLead, Entry, Lead, Standing
from cascade_env.arena.intervals import UNKNOWN, Estimate
from cascade_env.arena.report import charts
from cascade_env.arena.report.text import FIGURES, Grid, ends, figures, interval, number
from cascade_env.arena.results.base import Result, as_plain
from cascade_env.arena.results.benchmarks import BenchmarkResult, CardResult
from cascade_env.arena.results.frames import Row, pairing_rows

#: The most opponents that the text lists in full, and how many of each extreme it gives otherwise.
_LISTED, _EXTREMES = 12, 3


class _Sheet(NamedTuple):
    """Estimates by row and column, for the text and for the report."""

    title: str
    cells: Mapping[str, Mapping[str, Estimate | None]]
    #: Whether they are differences.
    signed: bool = False

    @property
    def columns(self) -> list[str]:
        rows = sorted(self.cells.values(), key=len, reverse=True)
        return list(dict.fromkeys(key for row in rows for key, cell in row.items() if cell))

    def grid(self) -> Grid:
        form, columns = "+.2f" if self.signed else ".2f", self.columns
        rows = [
            [name, *(interval(row.get(key) or UNKNOWN, form) for key in columns)]
            for name, row in self.cells.items()
        ]
        return Grid(f"{self.title}, x par", ["", *columns], rows if columns else [])

    def chart(self) -> Markup:
        cells = [[self._cell(row.get(key)) for key in self.columns] for row in self.cells.values()]
        chart = charts.heat_map("", list(self.cells), self.columns, cells)
        name = self.title.lower().replace(" ", "-")
        return charts.section(name, self.title, "In multiples of par.", chart)

    def _cell(self, one: Estimate | None) -> charts.Cell | None:
        if one is None or math.isnan(one.mean) or not self.signed:
            return charts.par_cell(one or UNKNOWN)
        return charts.Cell(one.mean, number(one.mean, "+.2f"), ends(one, "+.2f"))


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """What `compare` and benchmark 2 return. It has no ratings."""

    kind, _rated_on = "comparison", ""
    #: 2, or None for `compare`.
    benchmark_version: int | None
    #: Whether every entrant's result is standard, and the settings that any of them changed.
    standard: bool
    changed: list[str]
    players: list[int]
    #: The opponents' names: one, or one for each half of benchmark 2.
    among: list[str]
    #: One for each entrant, in their order.
    results: list[Entry]
    #: One for each pair.
    differences: list[Lead]

    @property
    def overall(self) -> Estimate:
        """That of the only entrant."""
        return self._only().overall

    @property
    def adaptation_gain(self) -> Estimate | None:
        """That of the only entrant."""
        return self._only().adaptation_gain

    def _only(self) -> Entry:
        if len(self.results) > 1:
            raise AttributeError("Each of several entrants has its own figures. Read `results`.")
        return self.results[0]

    def _extras(self) -> dict[str, Any]:
        names = ("overall", "adaptation_gain") if len(self.results) == 1 else ()
        return {name: as_plain(getattr(self, name)) for name in names}

    def _title(self) -> str:
        names = ", ".join(one.name for one in self.results)
        if self.standard:
            return f"Standard benchmark v2: {names}"
        kind = "Benchmark v2, not the standard setting: " * bool(self.benchmark_version)
        return f"{kind}{names} among {' and '.join(self.among)}"

    def _conditions(self) -> Iterator[str]:
        if self.benchmark_version:
            yield from _changes(self.results)
        for one in self.results:
            for size in sorted(one.unsupported.keys() & set(self.players)):
                yield f"{one.name} did not play at {size} players: {one.unsupported[size]}"
        if len({one.deals for one in self.results}) > 1:
            yield "A difference is taken over the deals that both entrants played."
        yield from super()._conditions()

    def _details(self) -> Iterator[_Sheet]:
        rounds = {
            one.name: {f"round {n}": share for n, share in enumerate(one.by_round, 1)}
            for one in self.results
        }
        yield _Sheet("The share of each round", _transposed(rounds))
        for title, lists in (
            ("By opponent", {one.name: one.by_opponent for one in self.results}),
            ("By the base of an opponent", {one.name: one.by_base for one in self.results}),
        ):
            if max(map(len, lists.values())) <= _LISTED:
                cells = {name: {a.name: a.times_par for a in row} for name, row in lists.items()}
                yield _Sheet(title, _transposed(cells))
        if len(self.players) > 1:
            gains = {one.name: _sized(one.gain_by_size) for one in self.results}
            yield _Sheet("Adaptation gain by table size", gains, signed=True)
            leads = {_pair(one): _sized(one.by_size) for one in self.differences}
            yield _Sheet("Paired differences by table size", leads, signed=True)
            yield _Sheet("By table size", {one.name: _sized(one.by_size) for one in self.results})

    def _totals(self) -> Iterator[_Sheet]:
        shares = {one.name: {"overall": one.overall, **one.by_half} for one in self.results}
        yield _Sheet("Win share", shares)
        gains = {e.name: {"overall": e.adaptation_gain, **e.gain_by_half} for e in self.results}
        yield _Sheet("Adaptation gain", gains, signed=True)
        leads = {_pair(one): {"overall": one.overall, **one.by_half} for one in self.differences}
        yield _Sheet("Paired differences", leads, signed=True)

    def _grids(self) -> Iterator[Grid]:
        pairings = [pairing for one in self.results for pairing in one.pairings]
        rows = [
            [p.alone.name, p.others.name, str(p.players), *figures(p.alone)[:-1]] for p in pairings
        ]
        yield Grid("Each table", ["one seat", "among", "players", *FIGURES[:-1]], rows, labels=2)
        rows = [
            [one.name, side, rival.name, f"{rival.deals:,}", interval(rival.times_par, ".2f")]
            for one in self.results
            if len(one.by_opponent) > _LISTED
            for side, rival in _extremes(one.by_opponent)
        ]
        title = "The hardest and easiest opponents. They are picked from many, so luck plays a part"
        yield Grid(title, ["one seat", "", "opponent", "deals", "x par"], rows, labels=3)
        yield from (sheet.grid() for sheet in self._details())

    def _summary(self) -> Iterator[Grid | str]:
        yield from (sheet.grid() for sheet in self._totals() if sheet.columns)

    def _charts(self) -> Iterator[Markup]:
        yield charts.headlines(_headlines(self.results))
        sheets = *self._totals(), *reversed(list(self._details()))
        yield from (sheet.chart() for sheet in sheets if sheet.columns)

    def _styles(self) -> dict[str, list[Standing]]:
        return {
            f"{one.name}, {size} players": [p.alone for p in one.pairings if p.players == size]
            for one in self.results
            for size in one.by_size
        }

    def _rows(self) -> Iterator[Row]:
        for one in self.results:
            row = Row("overall", one.overall, one.name, deals=one.deals)
            yield from _broken_down(row, one.by_size, one.by_half)
            if one.adaptation_gain:
                gain = row._replace(figure="adaptation_gain", estimate=one.adaptation_gain)
                yield from _broken_down(gain, one.gain_by_size, one.gain_by_half)
            yield from (Row("round", e, one.name, round=n) for n, e in enumerate(one.by_round, 1))
            yield from [Row("rise", one.rise, one.name)] if one.rise else []
            for figure, rivals in ("by_opponent", one.by_opponent), ("by_base", one.by_base):
                for rival in rivals:
                    yield Row(
                        figure, rival.times_par, one.name, None, rival.name, deals=rival.deals
                    )
            yield from (row for pairing in one.pairings for row in pairing_rows(pairing))
        for lead in self.differences:
            row = Row("difference", lead.overall, lead.first, lead.second, deals=lead.deals)
            yield from _broken_down(row, lead.by_size, lead.by_half)
            yield row._replace(figure="score_difference", estimate=lead.score)
            if lead.without_past:
                yield row._replace(figure="difference_without_past", estimate=lead.without_past)


@dataclass(frozen=True, repr=False)
class JointResult(Result):
    """What benchmarks 0 and 1 return for a list of entrants. The ratings are in `results`."""

    kind, _rated_on = "joint_benchmark", ""
    benchmark_version: int
    #: One for each entrant, in their order. Each is what it would have got alone.
    results: list[CardResult] | list[BenchmarkResult]
    #: One for each pair.
    differences: list[BenchmarkLead]

    def _extras(self) -> dict[str, Any]:
        return {
            "results": [
                one.to_dict() | {"name": one.name, "overall": as_plain(one.overall)}
                for one in self.results
            ]
        }

    def _title(self) -> str:
        return f"Benchmark v{self.benchmark_version}: {', '.join(r.name for r in self.results)}"

    def _conditions(self) -> Iterator[str]:
        yield from _changes(self.results)
        if not self.benchmark_version:
            yield "Overall is the worst result of one seat against copies of a bot."
        yield from super()._conditions()

    def _sheets(self) -> Iterator[_Sheet]:
        bots = {_pair(one): one.by_bot for one in self.differences}
        yield _Sheet("Paired differences against copies of each bot", _transposed(bots), True)
        shares = {
            one.name: {"overall": one.overall}
            | {name: row.times_par for name, row in getattr(one, "scenarios", {}).items()}
            for one in self.results
        }
        yield _Sheet("Win share", shares)
        leads = {_pair(one): {"overall": one.overall, **one.scenarios} for one in self.differences}
        yield _Sheet("Paired differences", leads, signed=True)

    def _grids(self) -> Iterator[Grid]:
        yield from (grid for one in self.results for grid in one._grids())

    def _summary(self) -> Iterator[Grid | str]:
        yield from (sheet.grid() for sheet in self._sheets() if sheet.columns)

    def _charts(self) -> Iterator[Markup]:
        yield charts.headlines(_headlines(self.results))
        yield from (sheet.chart() for sheet in reversed(list(self._sheets())) if sheet.columns)

    def _styles(self) -> dict[str, list[Standing]]:
        return {
            f"{r.name}: {label}": row for r in self.results for label, row in r._styles().items()
        }

    def _rows(self) -> Iterator[Row]:
        yield from (row for one in self.results for row in one._rows())
        for lead in self.differences:
            row = Row("difference", lead.overall, lead.first, lead.second)
            yield from _broken_down(row, {}, lead.by_bot)
            for name, estimate in lead.scenarios.items():
                yield row._replace(figure=f"{name}_difference", estimate=estimate)


def _changes(results: Sequence[Entry | BenchmarkResult]) -> Iterator[str]:
    """A sentence for each group of entrants that left the standard setting in the same way."""
    for changed in dict.fromkeys(tuple(one.changed) for one in results if one.changed):
        names = ", ".join(one.name for one in results if tuple(one.changed) == changed)
        yield f"Changed from the standard setting for {names}: {', '.join(changed)}."


def _pair(lead: Lead | BenchmarkLead) -> str:
    return f"{lead.first} minus {lead.second}"


def _sized(estimates: Mapping[int, Estimate]) -> dict[str, Estimate]:
    return {f"{size} players": one for size, one in estimates.items()}


def _transposed(cells: Mapping[str, Mapping[str, Estimate]]) -> dict[str, dict[str, Estimate]]:
    keys = dict.fromkeys(key for row in cells.values() for key in row)
    return {key: {name: row[key] for name, row in cells.items() if key in row} for key in keys}


def _headlines(results: Any) -> list[tuple[str, Estimate, str]]:
    known = (one for one in results if not math.isnan(one.overall.mean))
    return [(one.name, one.overall, "overall") for one in known]


def _extremes(rivals: list[Against]) -> Iterator[tuple[str, Against]]:
    """Those that most surely hold the entrant down, and those that most surely do not."""
    for rival in sorted(rivals, key=lambda one: one.times_par.high)[:_EXTREMES]:
        yield "hard", rival
    for rival in sorted(rivals, key=lambda one: one.times_par.low)[-_EXTREMES:]:
        yield "easy", rival


def _broken_down(
    whole: Row, by_size: Mapping[int, Estimate], by_opponents: Mapping[str, Estimate]
) -> Iterator[Row]:
    yield whole
    part = whole._replace(deals=None)
    yield from (part._replace(estimate=one, players=size) for size, one in by_size.items())
    yield from (part._replace(estimate=one, against=name) for name, one in by_opponents.items())
