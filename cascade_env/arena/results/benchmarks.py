"""The results of one entrant on benchmarks 0 and 1."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from cascade_env.arena.findings import Headline, Pairing, Scenario, Standing
from cascade_env.arena.intervals import Estimate
from cascade_env.arena.report import charts
from cascade_env.arena.report.text import FIGURES, Grid, figures, interval
from cascade_env.arena.results.base import Result
from cascade_env.arena.results.frames import Row, pairing_rows
from cascade_env.errors import plain

_SCENARIOS = {
    "bots": "bots (worst)",
    "strangers": "strangers (rounds)",
    "adaptation": "adaptation (matches)",
    "exploitability": "exploitability (lower is better)",
}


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
        for figure, one in (
            ("worst_alone", self.worst_alone),
            ("best_challenger", self.best_challenger),
        ):
            if one.players:
                yield Row(figure, one.times_par, self.name, against=one.bot, players=one.players)
        yield from (row for one in (*self.alone, *self.challengers) for row in pairing_rows(one))

    def _title(self) -> str:
        if self.standard:
            return f"Standard benchmark v{self.benchmark_version}: {self.name}"
        return f"Benchmark v{self.benchmark_version}, not the standard setting: {self.name}"

    def _conditions(self) -> Iterator[str]:
        if self.changed:
            yield f"Changed from the standard setting: {', '.join(self.changed)}."
        yield from (f"Not played at {n} players: {why}" for n, why in self.unsupported.items())
        yield from super()._conditions()

    def _grids(self) -> Iterator[Grid]:
        for size in self.players:
            rows = [[p.others.name, *figures(p.alone)] for p in _at(size, self.alone)]
            title = f"{size} players: one seat of {self.name} against copies of each bot"
            yield Grid(title, ["against", *FIGURES], rows)
            rows = [[p.alone.name, *figures(p.alone)] for p in _at(size, self.challengers)]
            title = f"{size} players: one seat of each bot against copies of {self.name}"
            yield Grid(title, ["one seat", *FIGURES], rows)

    def _styles(self) -> dict[str, list[Standing]]:
        return {
            f"bots, {size} players": [pairing.alone for pairing in _at(size, self.alone)]
            for size in self.players
        }

    def _headlines(self) -> Iterator[tuple[str, Estimate, str]]:
        for label, one in (
            ("Worst result of one seat against copies of a bot", self.worst_alone),
            ("Best result of one bot against copies of it", self.best_challenger),
        ):
            if one.players:
                yield label, one.times_par, f"{one.bot}, {one.players} players"

    def _summary(self) -> Iterator[Grid | str]:
        lines = [
            f"{a}: {interval(figure, '.2f')} x par ({b})" for a, figure, b in self._headlines()
        ]
        if lines:
            yield "\n".join(map(plain, [self._title(), *lines]))

    def _charts(self) -> Iterator[Markup]:
        yield charts.headlines(self._headlines())
        if self.alone:
            yield charts.section(
                "heat-map",
                f"One seat of {self.name} against copies of each bot",
                "Its win share in multiples of par. The worst is outlined.",
                self._heat_map(
                    {(p.players, p.others.name): p for p in self.alone}, self.worst_alone
                ),
            )
        if self.challengers:
            pairings = {(p.players, p.alone.name): p for p in self.challengers}
            yield charts.section(
                "challengers",
                f"One seat of each bot against copies of {self.name}",
                "The bot's win share in multiples of par. The best is outlined.",
                self._heat_map(pairings, self.best_challenger),
                charts.heat_scale(),
            )

    def _heat_map(self, pairings: dict[tuple[int, str], Pairing], marked: Headline) -> Markup:
        bots = list(dict.fromkeys(bot for _, bot in pairings))
        cells = {
            key: charts.par_cell(pairing.alone.times_par, key == (marked.players, marked.bot))
            for key, pairing in pairings.items()
        }
        rows = [[cells[size, bot] for bot in bots] for size in self.players]
        return charts.heat_map("", [f"{size} players" for size in self.players], bots, rows)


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
            yield from (Row("round", e, self.name, round=n) for n, e in enumerate(one.by_round, 1))
            yield from [Row("rise", one.rise, self.name)] if one.rise else []
        for name, pairing in self._held_out():
            against = f"{pairing.others.name} ({name})"
            yield from (row._replace(against=against) for row in pairing_rows(pairing))

    def _held_out(self) -> list[tuple[str, Pairing]]:
        return [(name, pairing) for name, one in self.scenarios.items() for pairing in one.pairings]

    def _grids(self) -> Iterator[Grid]:
        yield from super()._grids()
        rows = [[name, str(p.players), *figures(p.alone)] for name, p in self._held_out()]
        title = f"One seat of {self.name} among {self.setup.entrants[-1].name}"
        yield Grid(title, ["scenario", "players", *FIGURES], rows, labels=2)

    def _styles(self) -> dict[str, list[Standing]]:
        held_out = {f"{name}, {p.players} players": [p.alone] for name, p in self._held_out()}
        return super()._styles() | held_out

    def _headlines(self) -> Iterator[tuple[str, Estimate, str]]:
        if not math.isnan(self.overall.mean):
            yield "Overall", self.overall, "the mean of bots, strangers and adaptation"
        yield from super()._headlines()

    def _by_size(self) -> Iterator[tuple[str, str, dict[str, list[Estimate]]]]:
        """The id, title and rows of each table that has the `_columns`."""
        rows = {
            _SCENARIOS[n]: [*s.by_size.values(), s.times_par] for n, s in self.scenarios.items()
        }
        if rows:
            yield "scenarios", "Scenarios", rows
        if matches := self.scenarios.get("adaptation"):
            columns = [*(pairing.alone.by_round for pairing in matches.pairings), matches.by_round]
            rows = {f"Round {n}": list(row) for n, row in enumerate(zip(*columns, strict=True), 1)}
            yield "rounds", "Adaptation: the share of each round", rows

    def _columns(self) -> list[str]:
        return [*(f"{size} players" for size in self.players), "mean"]

    def _summary(self) -> Iterator[Grid | str]:
        for name, title, shares in self._by_size():
            rows = [[label, *(interval(e, ".2f") for e in row)] for label, row in shares.items()]
            if name == "rounds":
                matches = self.scenarios["adaptation"]
                rises = filter(None, [*(p.alone.rise for p in matches.pairings), matches.rise])
                rows.append(["Later minus first", *(interval(rise, "+.2f") for rise in rises)])
            yield Grid(f"{title}, x par", ["", *self._columns()], rows)
        yield from super()._summary()

    def _charts(self) -> Iterator[Markup]:
        headlines, *among_bots = super()._charts()
        yield headlines
        for name, title, shares in self._by_size():
            cells = [list(map(charts.par_cell, row)) for row in shares.values()]
            chart = charts.heat_map("", list(shares), self._columns(), cells)
            yield charts.section(name, title, "Win shares in multiples of par.", chart)
        yield from among_bots


def _at(size: int, pairings: Sequence[Pairing]) -> list[Pairing]:
    return [pairing for pairing in pairings if pairing.players == size]
