"""The figures of a study, which need no trainer to be read."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pydantic import InstanceOf

from cascade_env.arena.intervals import Estimate
from cascade_env.arena.results.base import Result
from cascade_env.arena.results.frames import Row, Tabular


@dataclass(frozen=True)
class Variant:
    """One variant's means over the seeds, as in `StudyResult.summary`."""

    times_par: dict[str, Estimate]
    score: Estimate
    nash_conv: Estimate | None
    chance_to_beat: dict[str, float]
    iqm: Estimate | None = None
    informed: bool = False


@dataclass(frozen=True, repr=False)
class StudySummary(Tabular):
    """What `load` returns for a study's JSON."""

    seeds: list[int]
    deals: int
    variants: dict[str, Variant]
    #: The result of its `benchmark` or `among`, over the seeds.
    arena: InstanceOf[Result] | None = None

    def _informed(self) -> Collection[str]:
        return [name for name, variant in self.variants.items() if variant.informed]

    def _title(self) -> str:
        return f"Study of {', '.join(self.variants)}; seeds: {len(self.seeds)}"

    def _rows(self) -> Iterator[Row]:
        for name, variant in self.variants.items():
            for opponent, share in variant.times_par.items():
                yield Row("times_par", share, name, against=opponent, deals=self.deals)
            for figure in "score", "iqm", "nash_conv":
                if estimate := getattr(variant, figure):
                    yield Row(figure, estimate, name)
        yield from self.arena._rows() if self.arena else ()
