"""Write the PSRO table of docs/results/small-games.md. Measuring needs what the example needs."""

import runpy
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from pages import ROOT, script, table
from threadpoolctl import threadpool_limits

from cascade_env.exact import nash_conv

PAGE, RESULTS = ROOT / "docs/results/small-games.md", ROOT / "benchmarks/results/psro.json"
EXAMPLE = str(ROOT / "examples/psro.py")
#: Self-play has no league, the example's settings, and the same defaults as `best-response`.
SELF_PLAY = {"format_version": 1, "mixed_share": 0.0, "eval_against": ["random"]}


def measure(
    seeds: Sequence[int] = (0, 1, 2),
    iterations: int = 8,
    steps: int = 200_000,
    matched: Collection[int] = (2, 4, 8),
) -> dict[str, Any]:
    """The example's NashConv by iteration, and that of a self-play run for each `matched` one."""
    from cascade_training import Recipe, load_recipe, train

    example = runpy.run_path(EXAMPLE)
    settings = example["TRAINING"]

    def exact(policy: Any) -> float:
        return nash_conv(policy, settings["deck"], num_players=settings["players"]).nash_conv

    def self_play(steps: int, seed: int, folder: Path) -> dict[str, Any]:
        start = time.process_time()
        run = train(Recipe.from_dict(SELF_PLAY, settings, {"steps": steps, "seed": seed}), folder)
        return {"steps": run.steps, "seconds": time.process_time() - start}

    def rows(seed: int, folder: Path) -> Iterator[dict[str, Any]]:
        """CPU time counts the payoffs, the solver and the training, and not the exact answers."""
        last, seconds = self_play(steps, seed, folder / "pace"), 0.0
        start = time.process_time()
        for number, mixture in enumerate(example["psro"](iterations, steps, seed, folder)):
            seconds += time.process_time() - start
            row = {"seconds": seconds, "weights": mixture.weights, "nash_conv": exact(mixture)}
            if number in matched:
                out = folder / f"self-play-{number}"
                last = self_play(round(last["steps"] * seconds / last["seconds"]), seed, out)
                row["self_play"] = last | {"nash_conv": exact(out / "final.safetensors")}
            yield row
            start = time.process_time()

    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        list(example["psro"](1, 1, max(seeds) + 1, Path(name, "compiling")))
        runs = {str(seed): list(rows(seed, Path(name, str(seed)))) for seed in seeds}
    recipes = {
        "psro": load_recipe("best-response", steps=steps, **settings).as_dict(),
        "self_play": Recipe.from_dict(SELF_PLAY, settings).as_dict(),
    }
    return {"recipes": recipes, "runs": runs}


def blocks(results: dict[str, Any]) -> dict[str, str]:
    lines = [
        [number, *_cells(rows), *_cells([row["self_play"] for row in rows if "self_play" in row])]
        for number, rows in enumerate(zip(*results["runs"].values(), strict=True))
    ]
    headers = ["Iteration", "PSRO's NashConv", "CPU seconds", "Self-play's NashConv", "CPU seconds"]
    return {"psro": table(lines, headers)}


def _cells(rows: Sequence[dict[str, Any]]) -> list[str]:
    if not (found := [row["nash_conv"] for row in rows]):
        return ["", ""]
    seconds = fmean(row["seconds"] for row in rows)
    return [f"{fmean(found):.3f} ({min(found):.3f} to {max(found):.3f})", f"{seconds:.0f}"]


if __name__ == "__main__":
    script(__doc__, PAGE, RESULTS, measure, blocks)
