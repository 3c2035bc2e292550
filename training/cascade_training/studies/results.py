"""A study's runs compared, as data, as Markdown and as a picture."""

import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tabulate import tabulate

import cascade_env
from cascade_env.arena import Estimate, load
from cascade_env.arena.results.frames import Row, Tabular
from cascade_env.errors import plain
from cascade_training.studies.intervals import iqm, mean, with_deals
from cascade_training.studies.plan import Plan

FORMAT, FORMAT_VERSION = "cascade-study", 2
#: What Markdown reads as markup. An underscore between letters or digits is none.
_MARKUP = re.compile(r"[\\|<&`*\[~$]|(?<![^\W_])_|_(?![^\W_])")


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

    @property
    def score(self) -> float:
        """The mean of `times_par`."""
        return fmean(self.times_par.values())


@dataclass(frozen=True, repr=False)
class StudyResult(Tabular):
    """`print` one for its tables, in Markdown."""

    plan: Plan
    #: Each variant's runs, in the order of the seeds.
    runs: dict[str, list[Judged]]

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
        plan, game = self.plan, self.plan.game
        data = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "cascade_env": cascade_env.__version__,
            **{k: v for k, v in asdict(plan).items() if k not in ("recipe", "base", "variants")},
            "game": {"table_sizes": game.sizes, "rounds": game.rounds, "deck": game.deck},
        }
        data["variants"] = {
            name: {
                "recipe": plan.recipes[name].as_dict(),
                **self.summary(name),
                "chance_to_beat": {o: self.chance_to_beat(name, o) for o in self.runs if o != name},
                "runs": [{k: v for k, v in vars(run).items() if k != "by_deal"} for run in runs],
            }
            for name, runs in self.runs.items()
        }
        text = json.dumps(data, default=asdict)
        return json.loads(text, parse_constant=lambda _: None)  # one seed gives no interval

    def _title(self) -> str:
        return f"Study of {', '.join(self.runs)}; seeds: {len(self.plan.seeds)}"

    def _rows(self) -> Iterator[Row]:
        return load(self.to_dict())._rows()

    def __str__(self) -> str:
        plan, names, seeds = self.plan, list(self.runs), len(self.plan.seeds)
        means = ["Mean", "IQM"] if seeds >= 4 else ["Mean"]
        head = [
            "Variant",
            "Steps",
            "Seconds",
            *plan.against,
            *means,
            *["NashConv"] * plan.nash_conv,
        ]
        figures, chances = [head], [["Beats", *names]]
        for name, runs in self.runs.items():
            found = self.summary(name)
            estimates = [
                *found["times_par"].values(),
                *[found["score"], found["iqm"]][: len(means)],
            ]
            cells = [name, f"{runs[0].steps:,}", f"{fmean(run.seconds for run in runs):.0f}"]
            cells += [cell(estimate, 2) for estimate in estimates]
            figures.append([*cells, cell(found["nash_conv"], 3)] if plan.nash_conv else cells)
            beats = (f"{self.chance_to_beat(name, other):.0%}" * (other != name) for other in names)
            chances.append([name, *beats])
        spread = f"means over {seeds} seeds, with 95% intervals for seeds and deals together"
        return (
            f"Multiples of par for one seat against copies of each opponent, on {plan.deals:,} "
            f"deals ({plan.game_in_words}).\nThe figures are "
            f"{spread if seeds > 1 else 'from one seed, which gives no interval'}.\n\n"
            f"{_table(figures)}\n\nThe share of pairs of runs in which the row's mean is higher "
            f"than the column's:\n\n{_table(chances)}"
        )

    def curves(self) -> bytes:
        """A PNG of the runs' own evaluations. Variants share a panel only if those are alike."""
        panels: dict[object, list[str]] = {}
        for name, one in self.plan.recipes.items():
            panels.setdefault((one.sizes, one.rules, frozenset(one.eval_against)), []).append(name)
        figure = Figure(figsize=(8, 1.6 + 3 * min(len(panels), 30)), dpi=120, layout="constrained")
        for number, names in enumerate(panels.values(), 1):
            axes = figure.add_subplot(len(panels), 1, number)
            for name in names:
                seconds, worst = np.array([run.curve for run in self.runs[name]]).T
                middle, *band = np.transpose([astuple(mean(row)) for row in worst])
                (line,) = axes.plot(seconds.mean(1), middle, ".-", label=f" {plain(name)[-40:]}")
                axes.fill_between(seconds.mean(1), *band, color=line.get_color(), alpha=0.2, lw=0)
            axes.axhline(1, color="grey", linestyle="--", linewidth=1)
            axes.set(xlabel="seconds", ylabel="worst result of the run's evaluation, × par", ylim=0)
            axes.spines[["top", "right"]].set_visible(False)
            for label in axes.legend(loc=(1.02, 0), frameon=False).get_texts():
                label.set_parse_math(False)
        figure.savefig(stream := io.BytesIO(), format="png")
        return stream.getvalue()


def cell(estimate: Estimate, digits: int) -> str:
    """An estimate as text, with its interval if it has one."""
    middle, low, high = (f"{value:.{digits}f}" for value in astuple(estimate))
    return middle if math.isnan(estimate.low) else f"{middle} ({low}–{high})"


def _table(rows: list[list[str]]) -> str:
    """Markdown in which every cell stays text. Not every reader takes a backslash before `<`."""

    def escaped(found: re.Match[str]) -> str:
        return f"&#{ord(found[0])};" if found[0] in "<&~$" else f"\\{found[0]}"

    cells = [[_MARKUP.sub(escaped, plain(text)) for text in row] for row in rows]
    return tabulate(cells, "firstrow", "github", disable_numparse=True)
