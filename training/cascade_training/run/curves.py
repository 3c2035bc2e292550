"""A run's learning curves as a picture."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from cascade_env._support.files import atomic_writer
from cascade_env.errors import plain
from cascade_training.recipe import Recipe


def draw_curves(rows: list[dict[str, float]], recipe: Recipe, path: Path) -> None:
    """Win shares over the run, beside the policy's entropy and the critic's error."""

    def column(key: str) -> list[float]:
        return [row.get(key, math.nan) for row in rows]

    figure = Figure(figsize=(11, 5), dpi=120, layout="constrained")
    panels = figure.subplot_mosaic(
        [["wins", "entropy"], ["wins", "value_loss"]], width_ratios=[2, 1]
    )
    steps = [row["steps"] / 1e6 for row in rows]
    wins = panels["wins"]
    for key in rows[-1]:
        if key.startswith("win_share/"):
            name = plain(key.removeprefix("win_share/"))[-30:]
            wins.plot(steps, column(key), ".-", linewidth=1.3, label=f" {name}")
    worst = column("worst")
    wins.plot(steps, worst, color="black", alpha=0.18, linewidth=7, zorder=1, label=" worst case")
    wins.axhline(recipe.par, color="grey", linestyle="--", linewidth=1, label=" par")
    wins.set(ylim=(0, 1), ylabel="win share")
    sizes = ", ".join(map(str, recipe.sizes))
    wins.set_title(f"One seat against copies of an opponent, {sizes} players", loc="left")
    for label in figure.legend(loc="outside lower center", ncols=5, frameon=False).get_texts():
        label.set_parse_math(False)
    for key, title in ("entropy", "Policy entropy (nats)"), ("value_loss", "Value loss"):
        panels[key].plot(steps, column(key), "o-", ms=3)
        panels[key].set_title(title, loc="left")
        panels[key].set_ylim(bottom=0)
    for key, panel in panels.items():
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.set_xlabel("" if key == "entropy" else "million steps")
    with atomic_writer(path) as stream:
        figure.savefig(stream, format="png")
