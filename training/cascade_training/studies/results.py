"""A study's runs compared, as data and as curves."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

import cascade_env
from cascade_env.arena import Estimate, Result, load
from cascade_env.arena.over_runs import iqm, mean, with_deals
from cascade_env.arena.results.base import as_plain
from cascade_env.arena.results.study import StudyViews, Variant
from cascade_env.engine.policy import Replies
from cascade_env.errors import check_choice
from cascade_training.run.evaluation import column_names
from cascade_training.studies.curves import AXES, FORMATS, Curves, draw
from cascade_training.studies.plan import Plan

FORMAT, FORMAT_VERSION = "cascade-study", 2
_UNRECORDED = "by_deal", "metrics", "budget"


@dataclass(frozen=True)
class Judged:
    """One finished run."""

    seed: int
    steps: int
    seconds: float
    #: Its multiple of par as one seat against copies of each of the study's `against`.
    times_par: dict[str, float]
    nash_conv: float | None
    #: Seconds, and the worst multiple of par, at each of the run's own evaluations.
    curve: list[tuple[float, float]]
    #: `times_par` on each deal, as a row for each opponent.
    by_deal: Sequence[Sequence[float]] = field(default=(), repr=False)
    #: The rows of its metrics.csv.
    metrics: Sequence[dict[str, float]] = field(default=(), repr=False)
    #: The steps of its recipe, where they are known. A run ends with a whole update, past them.
    budget: int | None = None
    #: For each of `against` that asks a language model: how often its replies were invalid.
    replies: dict[str, Replies] = field(default_factory=dict)

    @property
    def score(self) -> float:
        """The mean of `times_par`."""
        return fmean(self.times_par.values())


@dataclass(frozen=True, repr=False)
class StudyResult(StudyViews):
    """A study's runs. Its `answer()` ranks the variants, and its `details()` has every table."""

    plan: Plan
    #: Each variant's runs, in the order of the seeds.
    runs: dict[str, list[Judged]]
    #: The result of the study's `benchmark` or `among`, over the seeds.
    arena: Result | None = None

    def __post_init__(self) -> None:
        plan = self.plan
        self.__dict__.update(seeds=list(plan.seeds), deals=plan.tables["deals"], game=plan.played)

    @cached_property
    def variants(self) -> dict[str, Variant]:  # type: ignore[override]
        """Each variant's means over the seeds."""
        return load(self.to_dict()).variants

    def summary(self, variant: str) -> dict[str, Any]:
        """Sum up a variant's runs.

        Args:
            variant: Its name in the study file.

        Returns:
            Means over the seeds, each an `Estimate` with its 95% interval: `times_par` by
            opponent, `score` for all opponents, and `nash_conv` or None. `iqm` is the
            interquartile mean of the runs' scores.
        """
        runs, most = self.runs[variant], fmean(self.plan.game.sizes)
        by_deal, scores = np.array([run.by_deal for run in runs]), [run.score for run in runs]
        exact = [run.nash_conv for run in runs if run.nash_conv is not None]
        return {
            "times_par": {
                name: with_deals(mean([run.times_par[name] for run in runs]), by_deal[:, i], most)
                for i, name in enumerate(self.plan.against)
            },
            "score": with_deals(mean(scores), by_deal.mean(axis=1), most),
            "iqm": with_deals(iqm(scores), by_deal.mean(axis=1), most),
            "nash_conv": Estimate(*np.maximum(astuple(mean(exact)), 0).tolist()) if exact else None,
        }

    def chance_to_beat(self, variant: str, other: str) -> float:
        """Estimate the chance that a run of one variant has a higher score than a run of another.

        Args:
            variant: The one's name.
            other: The other's name.

        Returns:
            The share of all pairs of their runs in which `variant` is ahead. Ties count half.
        """
        ours, theirs = ([run.score for run in self.runs[name]] for name in (variant, other))
        return float((1 + np.sign(np.subtract.outer(ours, theirs).round(9))).mean() / 2)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for `json.dump`, with every run's own figures."""
        plan = self.plan
        data = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "cascade_env": cascade_env.__version__,
            **{k: v for k, v in asdict(plan).items() if k not in ("recipe", "base", "variants")},
            "deals": self.deals,
            "arena_seed": plan.tables["seed"],
            "arena": self.arena and self.arena.to_dict(),
            "game": self.game,
        }
        data["variants"] = {
            name: {
                "recipe": plan.trained(name, runs[0].budget or runs[0].steps).as_dict(),
                "informed": plan.recipes[name].informed,
                **self.summary(name),
                "chance_to_beat": {o: self.chance_to_beat(name, o) for o in self.runs if o != name},
                "runs": [
                    {k: v for k, v in vars(run).items() if k not in _UNRECORDED and v != {}}
                    for run in runs
                ],
            }
            for name, runs in self.runs.items()
        }
        return as_plain(data)

    def curves(self, by: str | None = None, format: str = "png") -> bytes:
        """Draw the runs' own evaluations, with a panel for each opponent.

        Args:
            by: "steps" or "seconds". The default is the one in which the budget is given.
            format: "png", "svg" or "pdf".

        Returns:
            The picture's file.
        """
        by = ("seconds" if self.plan.seconds else "steps") if by is None else by
        axis = check_choice("by", by, AXES)
        kind = check_choice("A picture's format", format, FORMATS)
        variants = [
            Curves(self._label(name), self.plan.recipes[name], [run.metrics for run in runs])
            for name, runs in self.runs.items()
        ]
        return draw(variants, axis, kind)

    def _short_names(self) -> dict[str, str]:
        return column_names(self.plan.against)
