"""Write the table of opponents in docs/choosing.md, from the leaderboard and the timings."""

from typing import Any

from pages import ROOT, cell, fill, read, table

PAGE, RESULTS = ROOT / "docs/choosing.md", ROOT / "benchmarks/results/performance.json"
#: Each player, the name of its timing, and what it is for.
PLAYERS = (
    ("greedy", "a pick of greedy", "A first test that a method learns at all"),
    ("heuristic", "a pick of heuristic", "A strong scripted opponent, for every deck and variant"),
    ("ppo-v1", "a pick of ppo-v1", "A strong network to train against or to start from"),
    ("search", "a pick of search", "A hard test that needed no training"),
    (
        "adaptive-v1",
        "a guided pick, adaptive-v1",
        "The strongest player, which learns its opponents",
    ),
)


def blocks(timings: dict[str, Any]) -> dict[str, str]:
    costs = {one["name"]: one for one in timings["players"]}

    def row(name: str, timing: str, use: str) -> list[str]:
        overall = read(ROOT / f"benchmarks/results/leaderboard/{name}.json")["overall"]
        micro = costs[timing]["median"] * {"us": 1, "ms": 1000}[costs[timing]["unit"]]
        return [f"`{name}`", use, cell(overall), f"{float(f'{micro:.2g}'):,g}"]

    headers = "Player", "Use it as", "Strength", "Microseconds a pick"
    return {"players": table([row(*player) for player in PLAYERS], headers)}


if __name__ == "__main__":
    fill(PAGE, blocks(read(RESULTS)))
