"""Write the results in docs/variants.md from their JSON."""

from pathlib import Path
from typing import Any

import click
import tomli_w
from pages import BULK, PATHS, ROOT, cascade, cell, fill, read, store, table, without

from cascade_env._support.files import write_atomic
from cascade_env.arena.seeds import folder_name

PAGE, RESULTS = ROOT / "docs/variants.md", ROOT / "benchmarks/results/variants.json"
BOTS, BOUND_DEALS = ("greedy", "heuristic"), 60
#: Each study's base, and its variants. The bots ignore the piles, so an agent that does not see
#: them plays the standard game even at a face-up table.
STUDIES: dict[str, dict[str, Any]] = {
    "face-up": {
        "among": "heuristic",
        "base": {"face_up": True},
        "variants": {"Face up": {}, "Standard": {"face_up": False}},
    },
    "two": {"base": {"players": 2}, "variants": {"Two players": {}}},
    "short": {"base": {"max_hand": 8}, "variants": {"Hands of eight": {}}},
    "medium": {"base": {"deck": "medium", "steps": 1_500_000}, "variants": {"Medium deck": {}}},
}


def measure(folder: Path, workers: int | None) -> dict[str, Any]:
    results, cores = {}, ["--workers", workers] if workers else []
    for name, plan in STUDIES.items():
        write_atomic(file := folder / f"{name}.toml", tomli_w.dumps({"deals": 4000} | plan))
        study, bounds = cascade("study", file, "--out", folder / name, *cores), {}
        for variant, found in study["variants"].items():
            agent, game = folder / name / folder_name(variant) / "seed-0", found["recipe"]
            flags = [f"--{key.replace('_', '-')}={game[key]}" for key in ("players", "max_hand")]
            flags += ["--deck", game["deck"], *["--face-up"] * game["face_up"]]
            attack = "exploit", f"agent={agent}/final.safetensors", "--deals", BOUND_DEALS
            bounds[variant] = without(cascade(*attack, *flags, *cores), *PATHS)
        results[name] = {"study": without(study, *BULK, *PATHS), "bounds": bounds}
    return results


def blocks(results: dict[str, Any]) -> dict[str, str]:
    rows = []
    for found in results.values():
        for name, variant in found["study"]["variants"].items():
            bound = found["bounds"][name]
            figures = [cell(variant["times_par"][bot]) for bot in BOTS]
            figures.append(cell(bound["lower_bound"], scale=bound["players"]))
            rows.append([name, f"{variant['recipe']['steps']:,}", *figures])
    rows.sort(key=lambda row: row[0] != "Standard")
    seeing = results["face-up"]["study"]["arena"]["differences"][0]["overall"]
    return {
        "variants": table(rows, ["Game", "Steps", *(f"`{bot}`" for bot in BOTS), "Search bound"]),
        "seeing": "Against `heuristic`, seeing the picks changes the result of `default-v1` by "
        f"{cell(seeing, '+.2f')} times par, paired by seed and deal.",
    }


@click.command(help=__doc__)
@click.option("--measure", "folder", type=Path, help="First run or continue the studies here.")
@click.option("--workers", type=int, help="Processes.  [default: all cores]")
def main(folder: Path | None, workers: int | None) -> None:
    if folder:
        store(RESULTS, measure(folder, workers))
    fill(PAGE, blocks(read(RESULTS)))


if __name__ == "__main__":
    main()
