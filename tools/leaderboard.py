"""Write the tables of docs/leaderboard.md from benchmarks/results/leaderboard.

python tools/leaderboard.py
python tools/leaderboard.py NAME result.json [--after "cascade train ..."]

The second form first adds what `cascade arena SPEC --benchmark 1 --json` printed.
"""

import json
import math
import re
from pathlib import Path
from typing import Any

import click
from pages import fill
from tabulate import tabulate

from cascade_env._support.files import write_atomic
from cascade_env.arena.benchmarks import SCORED, overall
from cascade_env.arena.intervals import Estimate, Minimum, mean_of
from cascade_env.arena.report.text import interval

ROOT = Path(__file__).parents[1]
FOLDER = "benchmarks/results/leaderboard"
PAGE = ROOT / "docs/leaderboard.md"
INFORMED = "informed-reference"
SIZES = "3", "4", "5", "6"

Row = dict[str, Any]


def summary(name: str, result: Row, after: str | None) -> Row:
    """A result without its single tables, which are most of its size.

    The means over worst cases are taken again, since the first release gave them narrow intervals.
    """
    kept = {k: v for k, v in result.items() if k not in ("alone", "challengers", "ratings")}
    rows = kept["scenarios"] = {
        scenario: {key: value for key, value in row.items() if key != "pairings"}
        for scenario, row in result["scenarios"].items()
    }
    means = {scenario: Estimate(**row["times_par"]) for scenario, row in rows.items()}
    if "bots" in rows:
        means["bots"] = mean_of([Minimum(**one) for one in rows["bots"]["by_size"].values()])
        rows["bots"]["times_par"] = vars(means["bots"])
    if not math.isnan((mean := overall(means)).mean):
        kept["overall"] = vars(mean)
    return kept | {"name": name, "after": after}


def _cell(figure: dict[str, Any] | None) -> str:
    return interval(Estimate(**figure), ".2f") if figure and figure["mean"] is not None else ""


def _lead(first: dict[str, float], second: dict[str, float]) -> str:
    """The difference, as if the two were independent."""
    negated = Estimate(-second["mean"], -second["high"], -second["low"])
    return interval(mean_of([Estimate(**first), negated]).times(2), ".2f")


def tables() -> dict[str, str]:
    found = {f.stem: json.loads(f.read_bytes()) for f in sorted((ROOT / FOLDER).glob("*.json"))}
    order = sorted(
        found, key=lambda file: (file != INFORMED, -(found[file]["overall"]["mean"] or 0))
    )

    def standing(file: str) -> list[str]:
        row, scenarios = found[file], found[file]["scenarios"]
        figures = [row["overall"], *(scenarios.get(one, {}).get("times_par") for one in SCORED)]
        figures += [
            scenarios.get("adaptation", {}).get("rise"),
            row["best_challenger"]["times_par"],
        ]
        changed = f" (not standard: {', '.join(row['changed'])})" * bool(row["changed"])
        return [f"[{row['name']}](../{FOLDER}/{file}.json){changed}", *map(_cell, figures)]

    def by_size(file: str, scenario: str) -> list[dict[str, float]]:
        return [found[file]["scenarios"][scenario]["by_size"][size] for size in SIZES]

    def commands(row: Row) -> list[str]:
        lines = filter(None, (row["after"], row["setup"]["command"]))
        return [row["name"], ", then ".join(f"`{line}`" for line in lines)]

    leads = []
    for scenario in SCORED[1:]:
        top = by_size(INFORMED, scenario)
        leads.append([f"`{scenario}`: the informed reference", *map(_cell, top)])
        leads += [
            [f"Its lead over {found[file]['name']}", *map(_lead, top, by_size(file, scenario))]
            for file in ("guided-ppo-v0", "ppo-v0")
        ]
    keys = (f"`{key}`" for key in ("overall", *SCORED, "rise", "best_challenger"))
    parts = {
        "standings": (map(standing, order), ["Player", *keys]),
        "leads": (leads, ["", *(f"{size} players" for size in SIZES)]),
        "commands": ([commands(found[file]) for file in order], ["Player", "Command"]),
    }
    return {name: tabulate(*part, "github", disable_numparse=True) for name, part in parts.items()}


@click.command(help=__doc__)
@click.argument("name", required=False)
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--after", help="The command that makes the entrant, if it is not shipped.")
def main(name: str | None, file: Any, after: str | None) -> None:
    if name:
        try:
            if (result := json.load(file)).get("interrupted"):
                raise click.UsageError("That run was stopped early. Run it again to finish it.")
            kept = summary(name, result, after)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise click.UsageError("Give a file that --benchmark 1 --json wrote.") from error
        stem = "-".join(re.findall(r"[a-z0-9]+", name.lower()))
        write_atomic(ROOT / FOLDER / f"{stem}.json", json.dumps(kept, indent=1) + "\n")
    fill(PAGE, tables())


if __name__ == "__main__":
    main()
