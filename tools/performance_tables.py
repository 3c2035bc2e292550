"""Write docs/results/performance.md from its JSON. Measuring needs `make bench`'s libraries."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
from pages import ROOT, cascade, fill, read, store, table

from cascade_env.bench.timing import Figure

PAGE, RESULTS = ROOT / "docs/results/performance.md", ROOT / "benchmarks/results/performance.json"
#: The parts of `cascade bench` in each of the page's tables, and their number of laps.
TABLES = {
    "interfaces": (["engine", "envs", "startup"], 7),
    "memory": (["memory", "scaling"], 3),
    "growth": (["positions", "matches"], 3),
    "players": (["players", "populations", "search"], 3),
    "games": (["games"], 5),
    "training": (["train", "networks"], 3),
    "device": (["device"], 3),
}


def measure(name: str) -> dict[str, Any]:
    """What one table adds to the results."""
    if name == "peers":
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "peers.json")
            subprocess.check_call([sys.executable, ROOT / "benchmarks/compare.py", "--json", file])
            return read(file)
    parts, laps = TABLES[name]
    measured = cascade("bench", *parts, "--repeats", laps)
    return {name: [figure for part in parts for figure in measured[part]]}


def blocks(results: dict[str, Any]) -> dict[str, str]:
    def row(figure: Figure, is_peer: bool) -> tuple[str, str, str]:
        median, low, high = figure.numbers()
        size = is_peer and results["observations"].get(figure.name)
        name = figure.name.strip() + (f" ({size})" if size else "")
        return name, f"{median} {figure.unit}", f"{low} to {high}" if low != high else ""

    headers = "Measure", "Median", "Range"
    tables = {
        name: table([row(Figure(**one), name == "peers") for one in results[name]], headers)
        for name in ("peers", *TABLES)
    }
    versions = ", ".join(f"{name} {number}" for name, number in results["versions"].items())
    machine = f"The first table is from an {results['machine']}, with {versions}."
    return tables | {"machine": machine}


@click.command(help=__doc__)
@click.option("--measure", "again", is_flag=True, help="First time everything, on a quiet machine.")
@click.option(
    "--only", type=click.Choice(["peers", *TABLES]), multiple=True, help="Or these tables."
)
@click.option(
    "--device", type=click.File("rb"), help="First take in `cascade bench device --json`."
)
def main(again: bool, only: tuple[str, ...], device: Any) -> None:
    for name in only or ("peers", *TABLES) * again:
        store(RESULTS, read(RESULTS) | measure(name))
    if device:
        store(RESULTS, read(RESULTS) | {"device": json.load(device)["device"]})
    fill(PAGE, blocks(read(RESULTS)))


if __name__ == "__main__":
    main()
