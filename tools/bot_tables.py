"""Write docs/results/bots.md from its JSON."""

import json
from dataclasses import asdict
from typing import Any

import click
from pages import ROOT, fill, store, table

from cascade_env import arena

PAGE, RESULTS = ROOT / "docs/results/bots.md", ROOT / "benchmarks/results/bots.json"
SIZES = 3, 4, 5, 6
#: The bot in one seat, the bot in the others, and the deals.
PAIRS = [
    ("greedy", "random", 1000),
    ("heuristic", "random", 1000),
    ("heuristic", "greedy", 1000),
    ("search", "random", 50),
    ("search", "greedy", 50),
    ("search", "heuristic", 300),
    ("random", "greedy", 1000),
    ("greedy", "heuristic", 1000),
    ("heuristic", "search", 50),
    ("heuristic", "diamonds", 1000),
    ("heuristic", "spades", 1000),
]


def measure(one: str, others: str, deals: int) -> dict[str, Any]:
    tables = (arena.play_table([one] + [others] * (size - 1), deals=deals) for size in SIZES)
    figures = [asdict(result.entrants[0].times_par) for result in tables]
    return {"one": one, "others": others, "deals": deals, "times_par": figures}


def blocks(rows: list[dict[str, Any]]) -> dict[str, str]:
    cell = "{mean:.2f} ({low:.2f} to {high:.2f})".format_map
    cells = [
        (f"`{row['one']}`", f"`{row['others']}`", f"{row['deals']:,}", *map(cell, row["times_par"]))
        for row in rows
    ]
    headers = ["One seat", "Against copies of", "Deals", *(f"{size} players" for size in SIZES)]
    return {"pairs": table(cells, headers)}


@click.command(help=__doc__)
@click.option("--measure", "again", is_flag=True, help="First play all tables again.")
def main(again: bool) -> None:
    if again:
        store(RESULTS, [measure(*pair) for pair in PAIRS])
    fill(PAGE, blocks(json.loads(RESULTS.read_bytes())))


if __name__ == "__main__":
    main()
