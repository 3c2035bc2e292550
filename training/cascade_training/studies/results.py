"""A study's runs compared, as data, Markdown and LaTeX."""

import json
import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
from tabulate import tabulate

import cascade_env
from cascade_env.arena import Estimate, Result, load
from cascade_env.arena.report.text import Grid
from cascade_env.arena.results.frames import Row, Tabular
from cascade_env.errors import check_choice, plain
from cascade_training.run.evaluation import column_names
from cascade_training.studies.curves import AXES, FORMATS, Curves, draw
from cascade_training.studies.intervals import iqm, mean, with_deals
from cascade_training.studies.plan import Plan

FORMAT, FORMAT_VERSION = "cascade-study", 2
#: What Markdown reads as markup. An underscore within a word is none, nor is a closing interval.
_MARKUP = re.compile(r"[\\|<&`*~$]|\[(?![-+.,\d ]+\]$)|(?<![^\W_])_|_(?![^\W_])")
_BULKY = "by_deal", "metrics"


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
    #: The result of the study's `benchmark` or `among`, over the seeds.
    arena: Result | None = None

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
            "deals": plan.tables["deals"],
            "arena_seed": plan.tables["seed"],
            "arena": self.arena and self.arena.to_dict(),
            "game": {"table_sizes": game.sizes, "rounds": game.rounds, "deck": game.deck}
            | game.rules.variant,
        }
        data["variants"] = {
            name: {
                "recipe": plan.trained(name, runs[0].steps).as_dict(),
                "informed": plan.recipes[name].informed,
                **self.summary(name),
                "chance_to_beat": {o: self.chance_to_beat(name, o) for o in self.runs if o != name},
                "runs": [{k: v for k, v in vars(run).items() if k not in _BULKY} for run in runs],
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
        names, figures = list(self.runs), self._figures()
        chances = [
            [
                name,
                *(f"{self.chance_to_beat(name, other):.0%}" * (other != name) for other in names),
            ]
            for name in names
        ]
        parts = [
            self._conditions(),
            _table([figures.header, *figures.rows]),
            "The share of pairs of runs in which the row's mean is higher than the column's:",
            _table([["Beats", *names], *chances]),
        ]
        if self.arena:
            parts.append(_escaped(" ".join([f"{self.arena._title()}.", *self.arena._conditions()])))
            for grid in (one for one in self.arena._summary() if isinstance(one, Grid)):
                parts += [f"{grid.title}:", _table([grid.header, *grid.rows])]
        return "\n\n".join(parts)

    def _conditions(self) -> str:
        plan, seeds = self.plan, len(self.plan.seeds)
        spread = f"means over {seeds} seeds, with 95% intervals for seeds and deals together"
        return (
            "Multiples of par for one seat against copies of each opponent, on "
            f"{plan.tables['deals']:,} deals ({plan.game_in_words}).\nThe figures are "
            f"{spread if seeds > 1 else 'from one seed, which gives no interval'}."
        )

    def _figures(self) -> Grid:
        plan, rows = self.plan, []
        means = ["Mean", "IQM"] if len(plan.seeds) >= 4 else ["Mean"]
        for name, runs in self.runs.items():
            found = self.summary(name)
            shares = *found["times_par"].values(), *[found["score"], found["iqm"]][: len(means)]
            cost = f"{runs[0].steps:,}", f"{fmean(run.seconds for run in runs):.0f}"
            exact = [cell(found["nash_conv"], 3)] if plan.nash_conv else []
            rows.append([self._label(name), *cost, *(cell(one, 2) for one in shares), *exact])
        figures = *column_names(plan.against).values(), *means, *["NashConv"] * plan.nash_conv
        return Grid("Win share", ["Variant", "Steps", "Seconds", *figures], rows)

    def to_latex(self) -> str:
        """The main figures for a paper: those of `arena`, if the study has that.

        Returns:
            LaTeX tables, which need the package booktabs.
        """
        return self.arena.to_latex() if self.arena else self._figures().latex(self._conditions())

    def curves(self, by: str | None = None, format: str = "png") -> bytes:
        """Draw the runs' own evaluations, with a panel for each opponent.

        Args:
            by: "steps" or "seconds". The default is the one in which the budget is given.
            format: "png", "svg" or "pdf".

        Returns:
            The picture's file.
        """
        by = ("seconds" if self.plan.seconds else "steps") if by is None else by
        axis, kind = (
            check_choice("by", by, AXES),
            check_choice("A picture's format", format, FORMATS),
        )
        variants = [
            Curves(self._label(name), self.plan.recipes[name], [run.metrics for run in runs])
            for name, runs in self.runs.items()
        ]
        return draw(variants, axis, kind)

    def _informed(self) -> Collection[str]:
        return [name for name, recipe in self.plan.recipes.items() if recipe.informed]

    def _label(self, variant: str) -> str:
        return variant + " (informed)" * (variant in self._informed())


def cell(estimate: Estimate, digits: int) -> str:
    """An estimate as text, with its interval if it has one."""
    middle, low, high = (f"{value:.{digits}f}" for value in astuple(estimate))
    return middle if math.isnan(estimate.low) else f"{middle} ({low}–{high})"


def _escaped(text: str) -> str:
    """Markdown that stays text. Not every reader takes a backslash before `<`."""

    def escaped(found: re.Match[str]) -> str:
        return f"&#{ord(found[0])};" if found[0] in "<&~$" else f"\\{found[0]}"

    return _MARKUP.sub(escaped, plain(text))


def _table(rows: Sequence[Sequence[str]]) -> str:
    cells = [list(map(_escaped, row)) for row in rows]
    return tabulate(cells, "firstrow", "github", disable_numparse=True)
