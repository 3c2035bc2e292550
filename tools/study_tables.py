"""Fill docs/results/studies.md from the JSON files in benchmarks/results/studies.

The study of baselines is shown on the leaderboard instead, by tools/leaderboard.py.

python tools/study_tables.py                 # rewrite the page
python tools/study_tables.py runs/methods    # first take in the results of these studies
python tools/study_tables.py --coverage      # first simulate the intervals' coverage again
"""

from pathlib import Path
from typing import Any

import click
import numpy as np
from leaderboard import BASELINES
from pages import BULK, PATHS, ROOT, cell, fill, read, store, table, without
from tabulate import tabulate

from cascade_env.arena.report.text import RANGE
from cascade_training.studies.plan import Plan
from cascade_training.studies.results import Judged, StudyResult

PAGE, RESULTS = ROOT / "docs/results/studies.md", ROOT / "benchmarks/results/studies"
#: The standard deviation of the seeds' true win shares, and half the gap between the chance to
#: win a good deal and a bad one.
CASES = {"Seeds differ": (0.03, 0.0), "Deals differ": (0.0, 0.25), "Both differ": (0.005, 0.25)}
TRUE_SHARE, TRIALS = 0.4, 2000


def coverage(seeds: int, spread: float, luck: float, trials: int) -> dict[str, float]:
    """How often each interval holds the truth, in studies with the default deals and opponents."""
    plan, rng = Plan(seeds=tuple(range(seeds)), variants={"a": {}}), np.random.default_rng(0)
    players, hits = plan.game.players, []
    for _ in range(trials):
        chances = rng.normal(TRUE_SHARE, spread, (seeds, 1, 1))
        chances = chances + rng.choice([-luck, luck], plan.tables["deals"])
        wins = rng.binomial(players, chances, (seeds, len(plan.against), plan.tables["deals"]))
        runs = [
            Judged(0, 1, 1, dict(zip(plan.against, own.mean(1), strict=True)), exact, [], own)
            for own, exact in zip(wins, rng.normal(1, 0.1, seeds), strict=True)
        ]
        found = StudyResult(plan, {"a": runs}).summary("a")
        shares = found["times_par"]["greedy"], found["score"], found["iqm"]
        hits.append([one.low <= players * TRUE_SHARE <= one.high for one in shares])
        hits[-1].append(found["nash_conv"].low <= 1 <= found["nash_conv"].high)
    columns = "One opponent", "Mean", "IQM", "NashConv and curves"
    return dict(zip(columns, np.mean(hits, axis=0).tolist(), strict=True))


def take_in(folder: Path) -> None:
    """Keep a study's results, without its contest's single tables and paths."""
    data = read(folder / "results.json")
    data["arena"] = without(data.get("arena"), *BULK, *PATHS)
    store(RESULTS / f"{folder.resolve().name}.json", data)


def study_table(data: dict[str, Any]) -> str:
    rows = []
    for name, variant in data["variants"].items():
        shares = (cell(one, style=RANGE) for one in variant["times_par"].values())
        exact = [cell(variant["nash_conv"], ".3f", RANGE)] * data["nash_conv"]
        rows.append([f"`{name}`", f"{variant['runs'][0]['steps']:,}", *shares, *exact])
    opponents = (f"`{bot}`" for bot in data["against"])
    return table(rows, ["Variant", "Steps", *opponents, *["NashConv"] * data["nash_conv"]])


def blocks() -> dict[str, str]:
    """The page's tables, by their names."""
    found = {path.stem: read(path) for path in RESULTS.glob("*.json")}
    del found[Path(BASELINES).stem]
    rows = found.pop("coverage")["rows"]
    tables = {name: study_table(data) for name, data in found.items()}
    return tables | {"coverage": tabulate(rows, "keys", "github", floatfmt=".1%")}


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, type=Path)
@click.option("--coverage", "again", is_flag=True, help="Simulate the coverage again.")
def main(folders: tuple[Path, ...], again: bool) -> None:
    for folder in folders:
        take_in(folder)
    if again:
        rows = [
            {"Case": case, "Seeds": seeds, **coverage(seeds, *sizes, TRIALS)}
            for seeds in (3, 5)
            for case, sizes in CASES.items()
        ]
        store(RESULTS / "coverage.json", {"format_version": 1, "trials": TRIALS, "rows": rows})
    fill(PAGE, blocks())


if __name__ == "__main__":
    main()
