"""A study's runs compared: interquartile means, bootstrap intervals and chances of improvement.

These are the statistics that Agarwal et al. (2021) recommend for few runs.
"""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import trim_mean

import cascade_env
from cascade_env._support.files import atomic_writer, write_atomic
from cascade_env._support.seeding import derive_rng
from cascade_env.arena import Estimate
from cascade_env.arena.intervals import TAIL
from cascade_env.errors import plain
from cascade_training.studies.plan import Plan

_RESAMPLES = 2000


@dataclass(frozen=True)
class Judged:
    """One finished run."""

    seed: int
    steps: int
    seconds: float
    #: Its multiple of par alone among each of the study's `against`.
    times_par: dict[str, float]
    nash_conv: float | None
    #: Seconds, and the worst multiple of par, at each of the run's own evaluations.
    curve: list[tuple[float, float]]

    @property
    def score(self) -> float:
        return fmean(self.times_par.values())


@dataclass(frozen=True)
class StudyResult:
    """`print` one for its tables, in Markdown."""

    plan: Plan
    #: Each variant's runs, by seed.
    runs: dict[str, list[Judged]]

    def summary(self, variant: str) -> dict[str, Any]:
        """The interquartile means over seeds, each an `Estimate` with its 95% interval."""
        runs = self.runs[variant]
        against = {name: iqm([run.times_par[name] for run in runs]) for name in self.plan.against}
        exact = iqm([run.nash_conv for run in runs]) if self.plan.nash_conv else None
        return {"times_par": against, "score": iqm([run.score for run in runs]), "nash_conv": exact}

    def chance_to_beat(self, variant: str, other: str) -> float:
        """That a run of `variant` has a higher score than a run of `other`. Ties count half."""
        ours, theirs = ([run.score for run in self.runs[name]] for name in (variant, other))
        return float((1 + np.sign(np.subtract.outer(ours, theirs))).mean() / 2)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for `json.dump`, with every run's own figures."""
        settings = {k: v for k, v in vars(self.plan).items() if k != "variants"}
        variants = {
            name: {
                "recipe": self.plan.variants[name].as_dict(),
                **self.summary(name),
                "chance_to_beat": {o: self.chance_to_beat(name, o) for o in self.runs if o != name},
                "runs": runs,
            }
            for name, runs in self.runs.items()
        }
        head = {
            "format": "cascade-study",
            "format_version": 1,
            "cascade_env": cascade_env.__version__,
        }
        text = json.dumps(head | settings | {"variants": variants}, default=asdict)
        return json.loads(text, parse_constant=lambda _: None)  # one seed gives no interval

    def __str__(self) -> str:
        plan, names = self.plan, list(self.runs)
        figures = [
            ["Variant", "Steps", "Seconds", *plan.against, "Mean", *["NashConv"] * plan.nash_conv]
        ]
        chances = [["Beats", *names]]
        for name, runs in self.runs.items():
            found = self.summary(name)
            cells = [_cell(one, 2) for one in (*found["times_par"].values(), found["score"])]
            cells += [_cell(found["nash_conv"], 3)] if plan.nash_conv else []
            figures.append(
                [name, f"{runs[0].steps:,}", f"{fmean(r.seconds for r in runs):.0f}", *cells]
            )
            chances.append(
                [name, *(f"{self.chance_to_beat(name, o):.0%}" * (o != name) for o in names)]
            )
        return (
            f"Multiples of par alone at a table of each, on {plan.deals:,} deals: interquartile "
            f"means over {len(plan.seeds)} seeds,\nwith 95% bootstrap intervals. With under ten "
            f"seeds these are too narrow.\n\n{_table(figures)}\n\n"
            f"The chance that a run of the row has a higher mean than one of the column:\n\n"
            f"{_table(chances)}"
        )

    def save(self, folder: Path) -> None:
        """Write results.json, results.md and curves.png."""
        write_atomic(folder / "results.json", json.dumps(self.to_dict(), indent=2) + "\n")
        write_atomic(folder / "results.md", f"{self}\n")
        figure = Figure(figsize=(8, 4.6), dpi=120, layout="constrained")
        axes = figure.subplots()
        for name, runs in self.runs.items():
            seconds, worst = np.array([run.curve for run in runs]).T
            mean, low, high = np.transpose([list(asdict(iqm(row)).values()) for row in worst])
            (line,) = axes.plot(seconds.mean(1), mean, ".-", label=f" {plain(name)[-40:]}")
            axes.fill_between(seconds.mean(1), low, high, color=line.get_color(), alpha=0.2, lw=0)
        axes.axhline(1, color="grey", linestyle="--", linewidth=1)
        axes.set(xlabel="seconds", ylabel="worst result of the run's evaluation, × par", ylim=0)
        axes.spines[["top", "right"]].set_visible(False)
        for label in figure.legend(loc="outside right upper", frameon=False).get_texts():
            label.set_parse_math(False)
        with atomic_writer(folder / "curves.png") as stream:
            figure.savefig(stream, format="png")


def iqm(values: Sequence[Any]) -> Estimate:
    """The mean of the middle half, with a percentile bootstrap. Of under four, the mean."""
    if len(values) == 1:
        return Estimate(float(values[0]), math.nan, math.nan)
    resamples = derive_rng(0, "study").choice(values, (_RESAMPLES, len(values)))
    low, high = np.quantile(trim_mean(resamples, 0.25, axis=1), [TAIL, 1 - TAIL]).tolist()
    return Estimate(float(trim_mean(values, 0.25)), low, high)


def _cell(estimate: Estimate, digits: int) -> str:
    mean, low, high = (f"{value:.{digits}f}" for value in asdict(estimate).values())
    return mean if math.isnan(estimate.low) else f"{mean} ({low}–{high})"


def _table(rows: list[list[str]]) -> str:
    rows = [[re.sub(r"([\\|<&`*\[])", r"\\\1", plain(cell)) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
