"""Write the table of time to strength in docs/results/performance.md from its JSON."""

import runpy
from typing import Any

from pages import ROOT, fill, read, table

PAGE, RESULTS = ROOT / "docs/results/performance.md", ROOT / "benchmarks/results/strength.json"


def blocks(results: dict[str, Any]) -> dict[str, str]:
    benchmark = runpy.run_path(str(ROOT / "benchmarks/strength.py"))
    points, opponents = benchmark["means"](results["runs"]), benchmark["OPPONENTS"]
    rows = [
        [
            *(one["players"], one["trainer"], f"{one['steps']:,}" if one["steps"] else "default"),
            *(one["seeds"], f"{one['seconds']:.0f}" if "seconds" in one else ""),
            *(f"{one[name]:.3f}" for name in opponents),
        ]
        for one in points
    ]
    headers = ["Players", "Trainer", "Steps", "Seeds", "Seconds", *(f"`{n}`" for n in opponents)]
    reached = (
        f"{trainer} after {seconds:.0f} seconds"
        for trainer, curve in benchmark["curves"](points).items()
        if (seconds := benchmark["seconds_to_target"](curve))
    )
    summary = f"By interpolation, {results['target']} times par is reached by {', '.join(reached)}."
    return {
        "strength": f"{table(rows, headers)}\n\n{summary} The machine was an {results['machine']}."
    }


if __name__ == "__main__":
    fill(PAGE, blocks(read(RESULTS)))
