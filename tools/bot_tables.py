"""Write docs/results/bots.md from its JSON."""

from typing import Any

from pages import BULK, BY_SIZE, FROM_TO, ROOT, SIZES, cascade, cell, script, table, without

PAGE, RESULTS = ROOT / "docs/results/bots.md", ROOT / "benchmarks/results/bots.json"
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
    sizes = (f"--players={size}" for size in SIZES)
    return without(cascade("arena", one, "--among", others, *sizes, "--deals", deals), *BULK)


def blocks(results: list[dict[str, Any]]) -> dict[str, str]:
    rows = []
    for result in results:
        (entry,), (others,) = result["results"], result["among"]
        figures = (cell(entry["by_size"][size], style=FROM_TO) for size in SIZES)
        deals = f"{entry['deals'] // len(SIZES):,}"
        rows.append([f"`{entry['name']}`", f"`{others}`", deals, *figures])
    return {"pairs": table(rows, ["One seat", "Against copies of", "Deals", *BY_SIZE])}


if __name__ == "__main__":
    script(__doc__, PAGE, RESULTS, lambda: [measure(*pair) for pair in PAIRS], blocks)
