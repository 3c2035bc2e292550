"""Fill docs/results/studies.md from the JSON files in benchmarks/results/studies.

The study `adapting` is shown on the leaderboard instead, by tools/leaderboard.py.

python tools/study_tables.py                 # rewrite the page
python tools/study_tables.py runs/methods    # first take in the results of these studies
python tools/study_tables.py --coverage      # first simulate the intervals' coverage again
"""

import argparse
import json
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from pages import fill
from tabulate import tabulate

from cascade_env._support.files import write_atomic
from cascade_env.arena import Estimate
from cascade_env.arena.report.text import RANGE, interval
from cascade_training.studies.plan import Plan
from cascade_training.studies.results import Judged, StudyResult

ROOT = Path(__file__).parents[1]
PAGE, RESULTS = ROOT / "docs/results/studies.md", ROOT / "benchmarks/results/studies"
#: The standard deviation of the seeds' true win shares, and half the gap between the chance to
#: win a good deal and a bad one.
CASES = {"Seeds differ": (0.03, 0.0), "Deals differ": (0.0, 0.25), "Both differ": (0.005, 0.25)}
TRUE_SHARE, TRIALS = 0.4, 2000
#: The parts of the arena's results that hold paths or single tables.
LEFT_OUT = "setup", "unsupported", "by_opponent", "pairings", "alone", "challengers"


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
    """Keep a study's results, without the machine's clock times and paths, or single tables."""
    data = json.loads((folder / "results.json").read_bytes())
    for run in (run for variant in data["variants"].values() for run in variant["runs"]):
        del run["seconds"], run["curve"]
    if contest := data.get("arena"):
        del contest["setup"]["entrants"], contest["setup"]["command"]
        for entry, key in product(contest["results"], LEFT_OUT):
            entry.pop(key, None)
    write_atomic(RESULTS / f"{folder.name}.json", json.dumps(data, indent=1) + "\n")


def study_table(data: dict[str, Any]) -> str:
    rows = []
    for name, variant in data["variants"].items():
        row = {"Variant": f"`{name}`", "Steps": f"{variant['runs'][0]['steps']:,}"}
        row |= {
            f"`{bot}`": interval(Estimate(**one), ".2f", RANGE)
            for bot, one in variant["times_par"].items()
        }
        if variant["nash_conv"]:
            row["NashConv"] = interval(Estimate(**variant["nash_conv"]), ".3f", RANGE)
        rows.append(row)
    return tabulate(rows, "keys", "github", disable_numparse=True)


def blocks() -> dict[str, str]:
    """The page's tables, by their names."""
    found = {path.stem: json.loads(path.read_bytes()) for path in RESULTS.glob("*.json")}
    rows = found.pop("coverage")["rows"]
    tables = {name: study_table(data) for name, data in found.items() if name != "adapting"}
    return tables | {"coverage": tabulate(rows, "keys", "github", floatfmt=".1%")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*", type=Path, help="folders of finished studies")
    parser.add_argument("--coverage", action="store_true", help="simulate the coverage again")
    args = parser.parse_args()
    for folder in args.folders:
        take_in(folder)
    if args.coverage:
        rows = [
            {"Case": case, "Seeds": seeds, **coverage(seeds, *sizes, TRIALS)}
            for seeds in (3, 5)
            for case, sizes in CASES.items()
        ]
        text = json.dumps({"format_version": 1, "trials": TRIALS, "rows": rows}, indent=1)
        write_atomic(RESULTS / "coverage.json", text + "\n")
    fill(PAGE, blocks())
