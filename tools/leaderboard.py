"""Write the tables of docs/leaderboard.md from benchmarks/results/leaderboard and leaderboard-2.

python tools/leaderboard.py
python tools/leaderboard.py NAME result.json [--after "cascade train ..."]

The second form first adds what `cascade arena SPEC --benchmark 1 --json` printed, or the same for
benchmark 2. There the file may hold several entrants, and --entrant says which to add.
"""

import json
import math
import re
from pathlib import Path
from typing import Any

import click
from pages import fill, table

from cascade_env._support.files import write_atomic
from cascade_env.arena.benchmarks import SCORED, overall
from cascade_env.arena.comparing import HALVES
from cascade_env.arena.intervals import Estimate, Minimum, mean_of
from cascade_env.arena.report.text import interval

ROOT = Path(__file__).parents[1]
FOLDER = "benchmarks/results/leaderboard"
FOLDER_2 = f"{FOLDER}-2"
PAGE = ROOT / "docs/leaderboard.md"
BASELINES = "benchmarks/results/studies/adapting.json"
INFORMED = "informed-reference"
SIZES = "3", "4", "5", "6"

Row = dict[str, Any]
#: Rows of cells, and their header.
Table = tuple[list[list[str]], list[str]]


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


def summary_2(name: str, result: Row, after: str | None, entrant: str | None) -> Row:
    """One entrant's part of a result of benchmark 2, without its single tables and opponents."""
    entries = {entry["name"]: entry for entry in result["results"]}
    if entrant not in entries and (entrant or len(entries) > 1):
        raise click.UsageError(f"Give --entrant one of {', '.join(entries)}.")
    entry = entries[entrant or next(iter(entries))]
    kept = {key: value for key, value in entry.items() if key not in ("by_opponent", "pairings")}
    leads = [one for one in result["differences"] if entry["name"] in (one["first"], one["second"])]
    about = {"name": name, "after": after, "entrant": entry["name"], "setup": result["setup"]}
    return kept | about | {"differences": leads}


def _cell(figure: dict[str, Any] | None) -> str:
    return interval(Estimate(**figure), ".2f") if figure and figure["mean"] is not None else ""


def _lead(first: dict[str, float], second: dict[str, float]) -> str:
    """The difference, as if the two were independent."""
    return interval(mean_of([Estimate(**first), -Estimate(**second)]).times(2), ".2f")


def _stored(folder: str) -> dict[str, Row]:
    return {f.stem: json.loads(f.read_bytes()) for f in sorted((ROOT / folder).glob("*.json"))}


def _player(folder: str, file: str, row: Row) -> str:
    changed = f" (not standard: {', '.join(row['changed'])})" * bool(row["changed"])
    return f"[{row['name']}](../{folder}/{file}.json){changed}"


def _commands(row: Row) -> list[str]:
    lines = filter(None, (row["after"], row["setup"]["command"]))
    return [row["name"], ", then ".join(f"`{line}`" for line in lines)]


def tables() -> dict[str, str]:
    parts = _tables_1() | _tables_2() | {"baselines": _baselines()}
    return {name: table(*part) for name, part in parts.items()}


def _baselines() -> Table:
    """The study's variants, and their leads over its first."""
    study = json.loads((ROOT / BASELINES).read_bytes())
    contest, rows = study["arena"], []
    control = contest["results"][0]["name"]
    leads = {one["second"]: one for one in contest["differences"] if one["first"] == control}
    for entry in contest["results"]:
        name, lead = entry["name"], leads.get(entry["name"])
        behind = [lead["overall"], *lead["by_size"].values()] if lead else []
        ahead = (vars(-Estimate(**one)) for one in behind)
        figures = entry["overall"], entry["adaptation_gain"], *ahead
        steps = study["variants"][name]["runs"][0]["steps"]
        label = name + " (informed)" * entry["informed"]
        rows.append([label, f"{steps / 1e6:.1f} million", *map(_cell, figures)])
    sizes = (f"At {size} players" for size in contest["players"])
    return rows, ["Variant", "Steps", "`overall`", "`adaptation_gain`", "Lead", *sizes]


def _tables_2() -> dict[str, Table]:
    found = sorted(_stored(FOLDER_2).items(), key=lambda item: -item[1]["overall"]["mean"])
    standings, sizes = [], []
    for file, row in found:
        figures = row["overall"], *map(row["by_half"].get, HALVES), row["adaptation_gain"]
        standings.append([_player(FOLDER_2, file, row), *map(_cell, figures)])
        sizes.append([row["name"], *(_cell(row["by_size"].get(size)) for size in SIZES)])
    sizes += [
        [f"The reference minus {lead['second']}, paired", *map(_cell, lead["by_size"].values())]
        for lead in dict(found)[INFORMED]["differences"]
    ]
    sizes += [
        [f"`adaptation_gain` of {row['name']}", *map(_cell, row["gain_by_size"].values())]
        for file, row in found
        if file != INFORMED and row["adaptation_gain"]["mean"]
    ]
    keys = (f"`{key}`" for key in ("overall", *HALVES, "adaptation_gain"))
    return {
        "standings-2": (standings, ["Player", *keys]),
        "sizes-2": (sizes, ["Player", *(f"{size} players" for size in SIZES)]),
        "commands-2": ([_commands(row) for _, row in found], ["Player", "Command"]),
    }


def _tables_1() -> dict[str, Table]:
    found = _stored(FOLDER)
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
        return [_player(FOLDER, file, row), *map(_cell, figures)]

    def by_size(file: str, scenario: str) -> list[dict[str, float]]:
        return [found[file]["scenarios"][scenario]["by_size"][size] for size in SIZES]

    leads = []
    for scenario in SCORED[1:]:
        top = by_size(INFORMED, scenario)
        leads.append([f"`{scenario}`: the informed reference", *map(_cell, top)])
        leads += [
            [f"Its lead over {found[file]['name']}", *map(_lead, top, by_size(file, scenario))]
            for file in ("ppo-v0",)
        ]
    keys = (f"`{key}`" for key in ("overall", *SCORED, "rise", "best_challenger"))
    return {
        "standings": (list(map(standing, order)), ["Player", *keys]),
        "leads": (leads, ["", *(f"{size} players" for size in SIZES)]),
        "commands": ([_commands(found[file]) for file in order], ["Player", "Command"]),
    }


@click.command(help=__doc__)
@click.argument("name", required=False)
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--after", help="The command that makes the entrant, if it is not shipped.")
@click.option("--entrant", help="Its name in a file of benchmark 2 that holds several.")
def main(name: str | None, file: Any, after: str | None, entrant: str | None) -> None:
    if name:
        try:
            if (result := json.load(file)).get("interrupted"):
                raise click.UsageError("That run was stopped early. Run it again to finish it.")
            if result["benchmark_version"] == 2:
                folder, kept = FOLDER_2, summary_2(name, result, after, entrant)
            elif entrant:
                raise click.UsageError("--entrant is for benchmark 2. Leave it out.")
            else:
                folder, kept = FOLDER, summary(name, result, after)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise click.UsageError(
                "Give a file that --benchmark 1 or 2 wrote with --json."
            ) from error
        stem = "-".join(re.findall(r"[a-z0-9]+", name.lower()))
        write_atomic(ROOT / folder / f"{stem}.json", json.dumps(kept, indent=1) + "\n")
    fill(PAGE, tables())


if __name__ == "__main__":
    main()
