"""Write the tables of docs/leaderboard.md from benchmarks/results/leaderboard and leaderboard-2.

python tools/leaderboard.py
python tools/leaderboard.py NAME result.json [--after "cascade train ..."]

The second form first adds what `cascade arena SPEC --benchmark 1 --json` printed, or the same for
benchmark 2. There the file may hold several entrants, and --entrant says which to add.
--other-styles first measures ppo-v2's lead again, among styles that are made in another way.
"""

import json
import math
import re
from typing import Any

import click
from pages import BULK, BY_SIZE, PATHS, ROOT, SIZES, cell, fill, read, store, table, without

from cascade_env import Population, arena
from cascade_env.arena.benchmarks import SCORED, overall
from cascade_env.arena.comparing import HALVES
from cascade_env.arena.intervals import Estimate, Minimum, mean_of

FOLDER = "benchmarks/results/leaderboard"
FOLDER_2 = f"{FOLDER}-2"
PAGE = ROOT / "docs/leaderboard.md"
BASELINES = "benchmarks/results/studies/adapting.json"
OTHER_STYLES = "benchmarks/results/other-styles.json"
INFORMED = "informed-reference"

Row = dict[str, Any]
#: Rows of cells, and their header.
Table = tuple[list[list[str]], list[str]]


def summary(name: str, result: Row, after: str | None) -> Row:
    """A result without its single tables, which are most of its size.

    The means over worst cases are taken again, since the first release gave them narrow intervals.
    """
    kept = without(result, *BULK)
    rows = kept["scenarios"]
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
    leads = [one for one in result["differences"] if entry["name"] in (one["first"], one["second"])]
    own = {"results": [entry], "differences": leads, "name": name, "after": after}
    return without(result | own, *BULK)


def _lead(first: dict[str, float], second: dict[str, float]) -> str:
    """The difference, as if the two were independent."""
    return cell(vars(mean_of([Estimate(**first), -Estimate(**second)])), scale=2)


def _stored(folder: str) -> dict[str, Row]:
    """Each file's result. That of benchmark 2 is joined with the figures of its one entrant."""
    found = {file.stem: read(file) for file in sorted((ROOT / folder).glob("*.json"))}
    return {k: v | v.get("results", [{}])[0] | {"name": v["name"]} for k, v in found.items()}


def _player(folder: str, file: str, row: Row) -> str:
    changed = f" (not standard: {', '.join(row['changed'])})" * bool(row["changed"])
    return f"[{row['name']}](../{folder}/{file}.json){changed}"


def _commands(row: Row) -> list[str]:
    lines = filter(None, (row["after"], row["setup"]["command"]))
    return [row["name"], ", then ".join(f"`{line}`" for line in lines)]


def tables() -> dict[str, str]:
    parts = _tables_1() | _tables_2() | {"baselines": _baselines(), "other-styles": _other_styles()}
    return {name: table(*part) for name, part in parts.items()}


def among_other_styles(deals: int = 2400) -> Row:
    """Matches among generated styles of `test-v1`, whose networks neither agent has met."""
    pool = Population.generate(["test-v1"], 200, seed=0)
    game: Row = {"num_players": tuple(map(int, SIZES)), "rounds": 5, "deals": deals, "seed": 1}
    result = arena.compare(["ppo-v2", "ppo-v1"], among=pool, workers=1, **game)
    return without(result.to_dict(), *BULK, *PATHS)


def _other_styles() -> Table:
    leads = {
        "`test-v2`": read(ROOT / FOLDER_2 / "ppo-v2.json")["differences"][0],
        "Other styles": read(ROOT / OTHER_STYLES)["differences"][0],
    }
    rows = [
        [name, *map(cell, (lead["overall"], *lead["by_size"].values()))]
        for name, lead in leads.items()
    ]
    return rows, ["ppo-v2 minus ppo-v1, among", "`overall`", *BY_SIZE]


def _baselines() -> Table:
    """The study's variants, and their leads over its first."""
    study = read(ROOT / BASELINES)
    contest, rows = study["arena"], []
    control = contest["results"][0]["name"]
    leads = {one["second"]: one for one in contest["differences"] if one["first"] == control}
    for entry in contest["results"]:
        name, lead = entry["name"], leads.get(entry["name"])
        ahead = lead and vars(-Estimate(**lead["overall"]))
        figures = entry["overall"], entry["adaptation_gain"], ahead
        steps = study["variants"][name]["runs"][0]["steps"]
        label = name + " (informed)" * entry["informed"]
        rows.append([label, f"{steps / 1e6:.1f} million", *map(cell, figures)])
    return rows, ["Variant", "Steps", "`overall`", "`adaptation_gain`", "Lead"]


def _tables_2() -> dict[str, Table]:
    found = sorted(_stored(FOLDER_2).items(), key=lambda item: -item[1]["overall"]["mean"])
    standings, sizes = [], []
    for file, row in found:
        figures = row["overall"], *map(row["by_half"].get, HALVES), row["adaptation_gain"]
        standings.append([_player(FOLDER_2, file, row), *map(cell, figures)])
        sizes.append([row["name"], *(cell(row["by_size"].get(size)) for size in SIZES)])
    sizes += [
        [f"The reference minus {lead['second']}, paired", *map(cell, lead["by_size"].values())]
        for lead in dict(found)[INFORMED]["differences"]
    ]
    sizes += [
        [f"`adaptation_gain` of {row['name']}", *map(cell, row["gain_by_size"].values())]
        for file, row in found
        if file != INFORMED and row["adaptation_gain"]["mean"]
    ]
    keys = (f"`{key}`" for key in ("overall", *HALVES, "adaptation_gain"))
    return {
        "standings-2": (standings, ["Player", *keys]),
        "sizes-2": (sizes, ["Player", *BY_SIZE]),
        "commands-2": ([_commands(row) for _, row in found], ["Player", "Command"]),
    }


def _sized(row: Row) -> list[str]:
    """What the held-out benchmark gives as `overall` when it is played at one table size."""
    cells = []
    for size in SIZES:
        parts = {
            name: (Minimum if name == "bots" else Estimate)(**one["by_size"][size])
            for name, one in row["scenarios"].items()
            if size in one["by_size"]
        }
        mean = overall(parts)
        cells.append("" if math.isnan(mean.mean) else cell(vars(mean)))
    return [row["name"], *cells]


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
        return [_player(FOLDER, file, row), *map(cell, figures)]

    def by_size(file: str, scenario: str) -> list[dict[str, float]]:
        return [found[file]["scenarios"][scenario]["by_size"][size] for size in SIZES]

    leads = []
    for scenario in SCORED[1:]:
        top = by_size(INFORMED, scenario)
        leads.append([f"`{scenario}`: the informed reference", *map(cell, top)])
        leads.append(["Its lead over ppo-v0", *map(_lead, top, by_size("ppo-v0", scenario))])
    keys = (f"`{key}`" for key in ("overall", *SCORED, "rise", "best_challenger"))
    return {
        "standings": (list(map(standing, order)), ["Player", *keys]),
        "sizes": ([_sized(found[f]) for f in order if f != INFORMED], ["Player", *BY_SIZE]),
        "leads": (leads, ["", *BY_SIZE]),
        "commands": ([_commands(found[file]) for file in order], ["Player", "Command"]),
    }


@click.command(help=__doc__)
@click.argument("name", required=False)
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--after", help="The command that makes the entrant, if it is not shipped.")
@click.option("--entrant", help="Its name in a file of benchmark 2 that holds several.")
@click.option("--other-styles", "again", is_flag=True, help="Measure that table again.")
def main(name: str | None, file: Any, after: str | None, entrant: str | None, again: bool) -> None:
    if again:
        store(ROOT / OTHER_STYLES, among_other_styles())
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
        store(ROOT / folder / f"{stem}.json", kept)
    fill(PAGE, tables())


if __name__ == "__main__":
    main()
