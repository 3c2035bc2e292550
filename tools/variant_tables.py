"""Write the results in docs/variants.md from their JSON."""

import json
from pathlib import Path
from typing import Any

import click
import tomli_w
from pages import ROOT, fill, store, table

from cascade_env import arena
from cascade_env._support.files import write_atomic
from cascade_env.arena.report.text import interval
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
    from cascade_training import load_recipe, study

    results: dict[str, Any] = {"rows": {}}
    for name, plan in STUDIES.items():
        write_atomic(file := folder / f"{name}.toml", tomli_w.dumps(plan | {"deals": 4000}))
        found = study(file, folder / name, workers=workers).to_dict()
        if found["arena"]:
            results["seeing"] = found["arena"]["differences"][0]["overall"]
        for variant, figures in found["variants"].items():
            run = folder / name / folder_name(variant) / "seed-0"
            recipe = load_recipe(run / "recipe.toml")
            game = {"num_players": recipe.players, "deals": BOUND_DEALS, **recipe.game}
            bound = arena.exploit_by_search(run / "final.safetensors", workers=workers, **game)
            results["rows"][variant] = figures["times_par"] | {
                "steps": recipe.steps,
                "bound": vars(bound.win_share.times(recipe.players)),
            }
    return results


def blocks(results: dict[str, Any]) -> dict[str, str]:
    def cell(figure: dict[str, float], form: str = ".2f") -> str:
        return interval(arena.Estimate(**figure), form)

    rows = (
        [name, f"{row['steps']:,}", *(cell(row[key]) for key in (*BOTS, "bound"))]
        for name, row in sorted(results["rows"].items(), key=lambda row: row[0] != "Standard")
    )
    return {
        "variants": table(rows, ["Game", "Steps", *(f"`{bot}`" for bot in BOTS), "Search bound"]),
        "seeing": "Against `heuristic`, seeing the picks changes the default recipe's result by "
        f"{cell(results['seeing'], '+.2f')} times par, paired by seed and deal.",
    }


@click.command(help=__doc__)
@click.option("--measure", "folder", type=Path, help="First run or continue the studies here.")
@click.option("--workers", type=int, help="Processes.  [default: all cores]")
def main(folder: Path | None, workers: int | None) -> None:
    if folder:
        store(RESULTS, measure(folder, workers))
    fill(PAGE, blocks(json.loads(RESULTS.read_bytes())))


if __name__ == "__main__":
    main()
