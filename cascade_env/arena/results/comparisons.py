"""The results of several entrants that played the same deals apart."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from markupsafe import Markup

from cascade_env.arena.findings import BenchmarkLead, Entry, Lead, Standing
from cascade_env.arena.intervals import Estimate, point
from cascade_env.arena.report import charts
from cascade_env.arena.report.sheets import Column, Row, Sheet, in_par, ranked
from cascade_env.arena.results.base import Result, as_plain
from cascade_env.arena.results.benchmarks import BenchmarkResult, CardResult, benchmark_title
from cascade_env.arena.results.standings import DEALS, FIGURES, pairing_rows, round_rows
from cascade_env.arena.results.views import PAR, Part

#: The most opponents that the text lists in full, and how many of each extreme it gives otherwise.
_LISTED, _EXTREMES = 12, 3
_ENTRANT, _PAIR, _SIZE = "{entrant}", "{entrant} minus {minus}", "{players} players"
_RANKING = Column("overall", "x par"), Column("lead", "lead over the next", "+.2f")


class _Apart(Result):
    """Entrants that each have a result of their own, with a paired difference for each two."""

    benchmark_version: int | None
    results: Sequence[Entry | BenchmarkResult]

    def _conditions(self) -> Iterator[str]:
        for changed, names in self._grouped(one.changed for one in self.results):
            if self.benchmark_version is not None:
                yield f"Changed from the standard setting for {names}: {changed}."
        for sizes, names in self._grouped(self._missed()):
            yield f"{names} did not play at {sizes} players."
        if any(self._missed()):
            yield (
                "Means over other table sizes do not compare, but paired differences do. To play "
                "the same sizes, name them with --players."
            )
        yield from super()._conditions()

    def _grouped(self, lists: Iterable[Iterable[object]]) -> Iterator[tuple[str, str]]:
        """Each distinct list that is not empty, as text, with the entrants that have it."""
        groups: dict[str, list[str]] = {}
        for one, items in zip(self.results, lists, strict=True):
            groups.setdefault(", ".join(map(str, items)), []).append(one.name)
        return ((text, ", ".join(names)) for text, names in groups.items() if text)

    def _missed(self) -> list[list[int]]:
        """For each entrant, the table sizes that others played and it could not."""
        return [sorted(self._sizes & one.unsupported.keys()) for one in self.results]

    @functools.cached_property
    def _sizes(self) -> set[int]:
        return {row.players for row in self._rows() if row.players}

    def _sized(self, rows: Iterable[Row]) -> list[Row]:
        """If the entrants played different table sizes, each one's own figures name its sizes."""
        if not any(missed := self._missed()):
            return list(rows)
        labels = {
            one.name: f"{one.name} ({', '.join(map(str, sorted(self._sizes - {*sizes})))} players)"
            for one, sizes in zip(self.results, missed, strict=True)
        }
        return [
            row if row.minus else row._replace(entrant=labels.get(row.entrant, row.entrant))
            for row in rows
        ]

    def _ranking(self, *more: Row) -> list[Row]:
        return self._sized([*ranked(self._rows(), "overall", any(self._missed())), *more])

    def _sources(self) -> Iterator[str]:
        for one, sizes in zip(self.results, self._missed(), strict=True):
            for size in sizes:
                yield f"{one.name} did not play at {size} players: {one.unsupported[size]}"
        yield from super()._sources()

    def _charts(self) -> Iterator[Markup]:
        rows = self._sized(Row("overall", one.overall, one.name) for one in self.results)
        known = (row for row in rows if not math.isnan(row.estimate.mean))
        yield charts.headlines((row.entrant, row.estimate, row.figure) for row in known)
        yield from super()._charts()


@dataclass(frozen=True, repr=False)
class Comparison(_Apart):
    """What `compare` and benchmark 2 return. It has no ratings."""

    kind = "comparison"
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
            return f"{benchmark_title(2, True)}: {names}"
        kind = f"{benchmark_title(2, False)}: " * bool(self.benchmark_version)
        return f"{kind}{names} among {' and '.join(self.among)}"

    def _conditions(self) -> Iterator[str]:
        if len({one.deals for one in self.results}) > 1:
            yield "A difference is taken over the deals that both entrants played."
        yield from super()._conditions()

    def _answer(self) -> Iterator[Part]:
        gains = [Row("gain", _gain(one), one.name) for one in self.results if one.adaptation_gain]
        rows = self._ranking(*gains)
        yield Sheet("", rows, _ENTRANT, *_RANKING, Column("gain", "adaptation gain", "+.2f"))
        sizes = ", ".join(map(str, self.players))
        yield f"One seat's share of the wins among {' and '.join(self.among)}, at {sizes} players."
        yield PAR
        if gains:
            yield "The adaptation gain is the part that it owes to the finished rounds' cards."

    def _summary(self) -> Iterator[Part]:
        rows = self._sized(row for row in self._rows() if row.players is None)
        for title, figure, label, form in (
            ("Win share", "overall", _ENTRANT, ".2f"),
            ("Adaptation gain", "adaptation_gain", _ENTRANT, "+.2f"),
            ("Paired differences", "difference", _PAIR, "+.2f"),
        ):
            columns = Column(figure, "overall", form), Column(figure, "{against}", form)
            yield in_par(title, rows, label, *columns)

    def _tables(self) -> Iterator[Sheet]:
        rows = list(self._rows())
        labels = {"one seat": _ENTRANT, "among": "{against}", "players": "{players}"} | DEALS
        yield Sheet("Each table", rows, labels, *FIGURES[:-1])
        title = "The hardest and easiest opponents. They are picked from many, so luck plays a part"
        labels = {"one seat": _ENTRANT, "": "{figure}", "opponent": "{against}"} | DEALS
        yield Sheet(title, _extremes(rows), labels, Column(None, "x par"))
        means = [row for row in rows if row.players is None]
        yield in_par("The share of each round", means, "round {round}", Column("round", _ENTRANT))
        for title, key in ("By opponent", "by_opponent"), ("By the base of an opponent", "by_base"):
            if all(len(getattr(one, key)) <= _LISTED for one in self.results):
                yield in_par(title, rows, "{against}", Column(key, _ENTRANT))
        if len(self.players) > 1:
            gain, lead = (Column(key, _SIZE, "+.2f") for key in ("adaptation_gain", "difference"))
            yield in_par("Adaptation gain by table size", rows, _ENTRANT, gain)
            yield in_par("Paired differences by table size", rows, _PAIR, lead)
            yield in_par("By table size", rows, _ENTRANT, Column("overall", _SIZE))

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
            yield from round_rows(one.name, one.by_round, one.rise)
            for figure, rivals in ("by_opponent", one.by_opponent), ("by_base", one.by_base):
                for rival in rivals:
                    yield Row(
                        figure, rival.times_par, one.name, None, rival.name, deals=rival.deals
                    )
            yield from pairing_rows(one.pairings)
        for lead in self.differences:
            row = Row("difference", lead.overall, lead.first, lead.second, deals=lead.deals)
            yield from _broken_down(row, lead.by_size, lead.by_half)
            yield row._replace(figure="score_difference", estimate=lead.score)
            if lead.without_past:
                yield row._replace(figure="difference_without_past", estimate=lead.without_past)


@dataclass(frozen=True, repr=False)
class JointResult(_Apart):
    """What benchmarks 0 and 1 return for a list of entrants. The ratings are in `results`."""

    kind = "joint_benchmark"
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
        names = ", ".join(one.name for one in self.results)
        return f"{benchmark_title(self.benchmark_version)}: {names}"

    def _conditions(self) -> Iterator[str]:
        if not self.benchmark_version:
            yield "Overall is the worst result of one seat against copies of a bot."
        yield from super()._conditions()

    def _scenarios(self, suffix: str = "", form: str = ".2f") -> list[Column]:
        return [Column(n + suffix, n, form) for n in getattr(self.results[0], "scenarios", ())]

    def _answer(self) -> Iterator[Part]:
        rows = self._ranking()
        if (ranking := Sheet("Overall", rows, _ENTRANT, *_RANKING)).is_known:
            yield ranking
            if self.benchmark_version:
                yield "Overall is the mean of the scenarios bots, strangers and adaptation."
        else:
            best = Column("best_challenger", "best challenger")
            yield in_par("Scenarios", rows, _ENTRANT, *self._scenarios(), best)
        yield PAR

    def _summary(self) -> Iterator[Part]:
        rows, lead = self._sized(self._rows()), Column("difference", "overall", "+.2f")
        yield in_par("Win share", rows, _ENTRANT, Column("overall", "overall"), *self._scenarios())
        leads = lead, *self._scenarios("_difference", "+.2f")
        yield in_par("Paired differences", rows, _PAIR, *leads)
        title = "Paired differences against copies of each bot"
        yield in_par(title, rows, "{against}", lead._replace(heading=_PAIR))

    def _tables(self) -> Iterator[Sheet]:
        yield from (sheet for one in self.results for sheet in one._tables())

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


def _gain(one: Entry) -> Estimate:
    """A player that ignores the past gains exactly 0 everywhere, and then no interval applies."""
    parts = *one.gain_by_size.values(), *one.gain_by_half.values()
    return one.adaptation_gain if one.adaptation_gain and any(p.mean for p in parts) else point(0)


def _extremes(rows: list[Row]) -> Iterator[Row]:
    """Of many opponents, those that most surely hold an entrant down, and those that do not."""
    for _, group in groupby((r for r in rows if r.figure == "by_opponent"), lambda r: r.entrant):
        if len(rivals := list(group)) > _LISTED:
            hard = sorted(rivals, key=lambda row: row.estimate.high)[:_EXTREMES]
            easy = sorted(rivals, key=lambda row: row.estimate.low)[-_EXTREMES:]
            yield from (row._replace(figure="hard") for row in hard)
            yield from (row._replace(figure="easy") for row in easy)


def _broken_down(
    whole: Row, by_size: Mapping[int, Estimate], by_opponents: Mapping[str, Estimate]
) -> Iterator[Row]:
    yield whole
    part = whole._replace(deals=None)
    yield from (part._replace(estimate=one, players=size) for size, one in by_size.items())
    yield from (part._replace(estimate=one, against=name) for name, one in by_opponents.items())
