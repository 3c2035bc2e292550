"""Strength over wall time: `cascade train` beside another checkout's, and stock MaskablePPO.

    git worktree add ../release 3a8d345
    python benchmarks/strength.py ../release

A point is one whole command with its own `--steps`, start-up included. Its final agent plays one
seat against copies of each opponent. No run meets `ppo-v1` or `valid-v2`. Four-player runs are
timed, so give them a quiet machine.

Finished runs are kept in the JSON file, so the same command continues. Delete it to start afresh.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from tabulate import tabulate

from cascade_env import arena
from cascade_env._support.files import atomic_writer, write_atomic
from cascade_env.bench.timing import machine

ROOT = Path(__file__).resolve().parents[1]
OPPONENTS = "ppo-v1", "heuristic", "valid-v2"
GAMES, TARGET, TIMED_PLAYERS = 24_000, 0.75, 4
OURS, FLOAT32, RELEASE, STOCK = "cascade train", "in float32", "version 0.1.0", "stock MaskablePPO"
Row = dict[str, Any]


class Point(NamedTuple):
    trainer: str
    #: 0 for the trainer's default.
    steps: int = 0
    players: int = 4


PARTS = {
    "default": [Point(RELEASE), Point(OURS)],
    "curve": [*(Point(OURS, n * 500_000) for n in (2, 4, 7)), Point(RELEASE, 1_500_000)],
    "stock": [Point(STOCK, n * 100_000) for n in (1, 3, 10)],
    "float32": [Point(FLOAT32, n * 500_000) for n in (3, 5, 13)],
    "sizes": [Point(trainer, 0, players) for players in (3, 5, 6) for trainer in (RELEASE, OURS)],
}


def train(point: Point, seed: int, release: Path, out: Path) -> float:
    """Run the command in its own checkout, and return the seconds that it took."""
    checkout = release if point.trainer == RELEASE else ROOT
    command = ["training/train.py", "--players", str(point.players)]
    command = (
        ["training/train_pettingzoo.py", "--deals", "2"] if point.trainer == STOCK else command
    )
    command += ["--precision", "float32"] * (point.trainer == FLOAT32)
    command += ["--steps", str(point.steps)] * bool(point.steps)
    command += ["--seed", str(seed), "--out", str(out)]
    env = os.environ | {"PYTHONPATH": f"{checkout}{os.pathsep}{checkout / 'training'}"}
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *command], cwd=checkout, env=env, capture_output=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr.decode()[-2000:]}")
    return time.perf_counter() - began


def strength(agent: Path, opponent: str, players: int) -> float:
    """In multiples of par."""
    lineup = [str(agent), *[opponent] * (players - 1)]
    table = arena.play_table(lineup, deals=GAMES // players, seed=0, workers=1)
    return players * table.entrants[0].win_share.mean


def means(runs: list[Row]) -> list[Row]:
    """Each point's means over its seeds, from the shortest of a trainer and size to the longest."""
    by_point = defaultdict(list)
    for run in runs:
        by_point[Point(*(run[key] for key in Point._fields))].append(run)
    rows = [
        {**point._asdict(), "seeds": len(same)}
        | {
            key: fmean(run[key] for run in same)
            for key in ("seconds", *OPPONENTS)
            if key in same[0]
        }
        for point, same in by_point.items()
    ]
    return sorted(rows, key=lambda row: (row["players"], row["trainer"], row.get("seconds")))


def curves(rows: list[Row]) -> dict[str, list[tuple[float, float]]]:
    """Each trainer's seconds and strengths at four players."""
    found = defaultdict(list)
    for row in rows:
        if row["players"] == TIMED_PLAYERS:
            found[row["trainer"]].append((row["seconds"], row[OPPONENTS[0]]))
    return dict(found)


def seconds_to_target(curve: list[tuple[float, float]]) -> float | None:
    """Between the two points around the target, in log time. None if there are no such two."""
    for (early, weak), (late, strong) in pairwise(curve):
        if weak < TARGET <= strong:
            return float(np.exp(np.interp(TARGET, [weak, strong], np.log([early, late]))))
    return None


def draw(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(7, 4), dpi=130, layout="constrained")
    axes = figure.subplots()
    for trainer, curve in curves(rows).items():
        axes.plot(*zip(*curve, strict=True), "o-", label=trainer)
    axes.axhline(TARGET, color="grey", linestyle="--", linewidth=1)
    axes.set(xlabel="seconds of the whole command", ylabel="wins, in multiples of par", xlim=0)
    axes.set_title(f"One seat against three copies of {OPPONENTS[0]}\n{machine()}", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc=(0.68, 0.2))
    with atomic_writer(path) as stream:
        figure.savefig(stream, format="png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("release", type=Path, help="another checkout, to compare with")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--json", type=Path, default=ROOT / "benchmarks/results/strength.json")
    parser.add_argument("--picture", type=Path, default=ROOT / "docs/images/strength.png")
    args = parser.parse_args()
    release = args.release.resolve()
    if not (release / "training/train.py").is_file():
        parser.error(f"{release} is not a checkout of cascade-env")
    about = {"machine": machine(), "games": GAMES, "target": TARGET}
    kept: Any = json.loads(args.json.read_bytes()) if args.json.exists() else about | {"runs": []}
    if not about.items() <= kept.items():
        parser.error(f"{args.json} is from another machine or setting. Delete it, or give --json")
    runs, compiled = kept["runs"], set()
    for seed in args.seeds:
        for point in (point for part in args.parts for point in PARTS[part]):
            run: Row = {**point._asdict(), "seed": seed}
            if any(run.items() <= old.items() for old in runs):
                continue
            with tempfile.TemporaryDirectory() as folder:
                if point.trainer not in compiled:
                    train(point._replace(steps=1000), seed, release, Path(folder, "warm-up"))
                    compiled.add(point.trainer)
                seconds = train(point, seed, release, Path(folder, "run"))
                run |= {"seconds": round(seconds, 2)} if point.players == TIMED_PLAYERS else {}
                agent = Path(folder, "run", "final.safetensors")
                runs.append(run | {one: strength(agent, one, point.players) for one in OPPONENTS})
            print(runs[-1], flush=True)
            write_atomic(args.json, json.dumps(kept, indent=1) + "\n")
    rows = means(runs)
    if curves(rows):
        draw(rows, args.picture)
    print(tabulate(rows, "keys", floatfmt=".3f"))
    usual = [row["seconds"] for row in rows if Point(RELEASE)._asdict().items() <= row.items()]
    for trainer, curve in curves(rows).items():
        if needed := seconds_to_target(curve):
            share = f", {needed / usual[0]:.2f} of the release's default run" if usual else ""
            print(f"{trainer}: {TARGET} x par in {needed:.1f} s{share}")


if __name__ == "__main__":
    main()
