"""The results of one entrant on benchmarks 0 and 1."""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from cascade_env.arena.findings import Headline, Pairing, Scenario, Standing
from cascade_env.arena.intervals import Estimate
from cascade_env.arena.report import charts
from cascade_env.arena.report.sheets import Column, Row, Sheet, in_par
from cascade_env.arena.report.text import interval
from cascade_env.arena.results.base import Result
from cascade_env.arena.results.standings import DEALS, FIGURES, pairing_rows, round_rows
from cascade_env.arena.results.views import PAR, Part

#: Each scenario's label in a table, and what it is.
_SCENARIOS = {
    "bots": ("bots (worst)", "its worst result against copies of a bot"),
    "strangers": ("strangers (rounds)", "single rounds among held-out opponents"),
    "adaptation": ("adaptation (matches)", "five-round matches among held-out opponents"),
    "exploitability": ("exploitability (lower is better)", "what a search wins against it"),
}
_HEADLINES = {
    "worst_alone": "Worst result of one seat against copies of a bot",
    "best_challenger": "Best result of one bot against copies of it (lower is better)",
}


def benchmark_title(version: int, standard: bool | None = None) -> str:
    """With whether its setting is the standard one, if that is given."""
    name = f"{('bot', 'held-out', 'adaptation')[version]} benchmark"
    if standard:
        return f"Standard {name}"
    return name.capitalize() + ", not the standard setting" * (standard is False)


@dataclass(frozen=True, repr=False)
class BenchmarkResult(Result):
    """What `benchmark` returns: one entrant against every bot, both ways, at each table size."""

    kind = "benchmark"
    _rated_on = "all table sizes, leaving out matches where single rounds were played too"
    benchmark_version: int
    #: Whether these are the standard settings, and so comparable with published results.
    standard: bool
    #: The settings that differ from the standard ones.
    changed: list[str]
    players: list[int]
    #: Why the entrant could not play each other table size.
    unsupported: dict[int, str]
    #: The lowest result among `alone`.
    worst_alone: Headline
    #: The highest result among `challengers`.
    best_challenger: Headline
    #: One seat of the entrant against copies of each bot.
    alone: list[Pairing]
    #: One seat of each bot against copies of the entrant.
    challengers: list[Pairing]

    @property
    def name(self) -> str:
        """The entrant's name."""
        return self.setup.entrants[0].name

    @functools.cached_property
    def overall(self) -> Estimate:
        """What ranks entrants on benchmark 0, which is `worst_alone`."""
        return self.worst_alone.times_par

    def _rows(self) -> Iterator[Row]:
        yield Row("overall", self.overall, self.name)
        for figure in _HEADLINES:
            if (one := getattr(self, figure)).players:
                yield Row(figure, one.times_par, self.name, against=one.bot, players=one.players)
        yield from pairing_rows([*self.alone, *self.challengers])

    def _title(self) -> str:
        return f"{benchmark_title(self.benchmark_version, self.standard)}: {self.name}"

    def _conditions(self) -> Iterator[str]:
        if self.changed:
            yield f"Changed from the standard setting: {', '.join(self.changed)}."
        if self.unsupported:
            (size, why), *others = self.unsupported.items()
            also = f" (nor at {' or '.join(str(other) for other, _ in others)})" * bool(others)
            cause = re.split(r"(?<=\.) (?=[A-Z])", why)[0]  # less the fix, since nothing failed
            yield f"Not played at {size} players{also}: {cause}"
        yield from super()._conditions()

    def _headlines(self) -> Iterator[tuple[str, Estimate, str]]:
        """The label, the estimate and a detail of each main figure."""
        for row in self._rows():
            if row.figure in _HEADLINES:
                yield _HEADLINES[row.figure], row.estimate, f"{row.against}, {row.players} players"

    def _headline_lines(self) -> list[str]:
        return [f"{a}: {interval(share, '.2f')} x par ({b})" for a, share, b in self._headlines()]

    def _answer(self) -> Iterator[Part]:
        if lines := self._headline_lines():
            yield from [*lines, PAR]

    def _summary(self) -> Iterator[Part]:
        if lines := self._headline_lines():
            yield from [self._title(), *lines]

    def _tables(self) -> Iterator[Sheet]:
        for size in self.players:
            title = f"{size} players: one seat of {self.name} against copies of each bot"
            rows = pairing_rows(_at(size, self.alone))
            yield Sheet(title, rows, {"against": "{against}"} | DEALS, *FIGURES)
            title = f"{size} players: one seat of each bot against copies of {self.name}"
            rows = pairing_rows(_at(size, self.challengers))
            yield Sheet(title, rows, {"one seat": "{entrant}"} | DEALS, *FIGURES)

    def _styles(self) -> dict[str, list[Standing]]:
        return {
            f"bots, {size} players": [pairing.alone for pairing in _at(size, self.alone)]
            for size in self.players
        }

    def _charts(self) -> Iterator[Markup]:
        yield charts.headlines(self._headlines())
        size, worst, best = "{players} players", self.worst_alone, self.best_challenger
        title = f"One seat of {self.name} against copies of each bot"
        if sheet := Sheet(title, pairing_rows(self.alone), size, Column("times_par", "{against}")):
            note = "Its win share in multiples of par. The worst is outlined."
            yield sheet.chart("heat-map", note, marked=(f"{worst.players} players", worst.bot))
        title = f"One seat of each bot against copies of {self.name}"
        rows = pairing_rows(self.challengers)
        if sheet := Sheet(title, rows, size, Column("times_par", "{entrant}")):
            note = "The bot's win share in multiples of par. The best is outlined."
            marked = f"{best.players} players", best.bot
            yield sheet.chart("challengers", note, charts.heat_scale(), marked=marked)


@dataclass(frozen=True, repr=False)
class CardResult(BenchmarkResult):
    """What `benchmark` returns for version 1, which adds play among held-out opponents."""

    #: The plain mean of "bots", "strangers" and "adaptation"; NaN unless all three were played.
    overall: Estimate = field()
    #: Those that were asked for, by name.
    scenarios: dict[str, Scenario]

    def _rows(self) -> Iterator[Row]:
        yield from super()._rows()
        for name, one in self.scenarios.items():
            yield Row(name, one.times_par, self.name)
            yield from (Row(name, e, self.name, players=size) for size, e in one.by_size.items())
            yield from round_rows(self.name, one.by_round, one.rise)
        for name, one in self.scenarios.items():
            yield from pairing_rows(one.pairings, f"{{}} ({name})")

    def _headlines(self) -> Iterator[tuple[str, Estimate, str]]:
        if not math.isnan(self.overall.mean):
            yield "Overall", self.overall, "the mean of bots, strangers and adaptation"
        yield from super()._headlines()

    def _answer(self) -> Iterator[Part]:
        yield from self._headline_lines()
        rows = (
            row._replace(against=_SCENARIOS[row.figure][1])
            for row in self._rows()
            if row.figure in _SCENARIOS
        )
        yield Sheet("", rows, {"scenario": "{figure}", "": "{against}"}, Column(None, "x par"))
        yield PAR

    def _summary(self) -> Iterator[Part]:
        yield from self._by_size(*_sized("rise", "+.2f"))
        yield from super()._summary()

    def _charts(self) -> Iterator[Markup]:
        headlines, *among_bots = super()._charts()
        drawn = zip(("scenarios", "rounds"), self._by_size(), strict=True)
        yield from [headlines, *(sheet.chart(name) for name, sheet in drawn if sheet), *among_bots]

    def _by_size(self, *rise: Column) -> Iterator[Sheet]:
        scenarios, rounds = [], []
        for row in self._rows():
            if row.figure in _SCENARIOS:
                scenarios.append(row._replace(entrant=_SCENARIOS[row.figure][0]))
            elif row.figure in ("round", "rise"):
                rounds.append(
                    row._replace(entrant=row.fill("Round {round}") or "Later minus first")
                )
        yield in_par("Scenarios", scenarios, "{entrant}", *_sized(None, ".2f"))
        columns = *_sized("round", ".2f"), *rise
        yield in_par("Adaptation: the share of each round", rounds, "{entrant}", *columns)

    def _tables(self) -> Iterator[Sheet]:
        yield from super()._tables()
        rows = (r for name, one in self.scenarios.items() for r in pairing_rows(one.pairings, name))
        labels = {"scenario": "{against}", "players": "{players}"} | DEALS
        title = f"One seat of {self.name} among {self.setup.entrants[-1].name}"
        yield Sheet(title, rows, labels, *FIGURES)

    def _styles(self) -> dict[str, list[Standing]]:
        return super()._styles() | {
            f"{name}, {pairing.players} players": [pairing.alone]
            for name, one in self.scenarios.items()
            for pairing in one.pairings
        }


def _sized(figure: str | None, form: str) -> tuple[Column, Column]:
    return Column(figure, "{players} players", form), Column(figure, "mean", form)


def _at(size: int, pairings: Sequence[Pairing]) -> list[Pairing]:
    return [pairing for pairing in pairings if pairing.players == size]
