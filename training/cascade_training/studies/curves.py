"""A study's learning curves: the runs' own evaluations, as means over the seeds."""

import io
import math
from collections.abc import Sequence
from dataclasses import astuple
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from cascade_env.arena.over_runs import mean
from cascade_env.errors import plain
from cascade_training.recipe import Recipe

AXES, FORMATS = ("steps", "seconds"), ("png", "svg", "pdf")
_COLUMNS, _MOST_PANELS = 3, 90
#: No dates or random names, so that equal results give equal files; and fonts that journals take.
_STYLE: Any = {"text.parse_math": False, "svg.hashsalt": "cascade", "pdf.fonttype": 42}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Curves(NamedTuple):
    """One variant."""

    label: str
    recipe: Recipe
    #: The rows of each run's metrics.
    runs: Sequence[Sequence[dict[str, float]]]


def draw(variants: Sequence[Curves], by: str, format: str) -> bytes:
    """A panel for each opponent. Variants share one only if they were evaluated in one game."""
    panels: dict[tuple[str, str], list[Curves]] = {}
    for variant in variants:
        recipe = variant.recipe
        game = f"{', '.join(map(str, recipe.sizes))} players, rounds: {recipe.rounds}"
        for key in filter(lambda key: key.startswith("win_share/"), variant.runs[0][-1]):
            panels.setdefault((key, game), []).append(variant)
    shown = list(panels.items())[:_MOST_PANELS]
    columns = min(len(shown), _COLUMNS)
    rows, lines = math.ceil(len(shown) / columns), {}
    colours = {variant.label: f"C{number}" for number, variant in enumerate(variants)}
    with rc_context(_STYLE):
        figure = Figure(figsize=(2.5 + 3.6 * columns, 3 * rows), dpi=120, layout="constrained")
        for number, ((key, game), members) in enumerate(shown, 1):
            axes = figure.add_subplot(rows, columns, number)
            for variant in members:
                clock, (middle, *band) = _over_seeds(variant, by, key)
                colour = colours[variant.label]
                (lines[variant.label],) = axes.plot(clock, middle, ".-", color=colour)
                axes.fill_between(clock, *band, color=colour, alpha=0.2, lw=0)
            axes.axhline(1, color="grey", linestyle="--", linewidth=1)
            opponent = plain(key.partition("/")[2])[-30:]
            axes.set_title(f"Against {opponent}\n{game}", loc="left", fontsize=10)
            axes.set(xlabel=by, ylabel="win share, × par")
            axes.set_ylim(max(axes.get_ylim()[0], 0))
            axes.spines[["top", "right"]].set_visible(False)
        names = [f" {plain(label)[-40:]}" for label in lines]
        figure.legend(lines.values(), names, loc="outside right upper", frameon=False)
        figure.savefig(stream := io.BytesIO(), format=format, metadata=_UNDATED.get(format))
    return stream.getvalue()


def _over_seeds(variant: Curves, by: str, key: str) -> tuple[np.ndarray, np.ndarray]:
    """The mean clock of each evaluation, and the (3, evaluations) mean result and its ends."""
    points, par = list(zip(*variant.runs, strict=False)), variant.recipe.par
    results = (mean([row.get(key, math.nan) / par for row in rows]) for rows in points)
    clock = [fmean(row[by] for row in rows) for rows in points]
    return np.array(clock), np.transpose(list(map(astuple, results)))
