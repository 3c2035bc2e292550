"""Fill the pages on the shipped agents, populations, searches and examples from their JSON.

With --measure, play the populations' tables again first. The other files list their own commands.
"""

from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import click
import numpy as np
from make_populations import member_scores
from pages import BY_SIZE, FROM_TO, ROOT, SIZES, cascade, cell, fill, read, store, table

from cascade_env import Population
from cascade_env.agents.shipped import POPULATIONS, SEARCHES
from cascade_env.arena.report.text import MEAN_ONLY
from cascade_env.bots import SPECIALISTS
from cascade_env.engine.scoring import win_shares
from cascade_env.game.cards import TASTES
from cascade_env.game.rules import Rules

PAGES, RESULTS = ROOT / "docs/results", ROOT / "benchmarks/results/agents"
WEAK_BOTS = "random", "greedy", *SPECIALISTS
#: The entrants of each cross-play.
FIELDS = {name: [*members, "heuristic"] for name, members in POPULATIONS.items()}
MIXED = {"mixed": "ppo-v1", "mixed-search": "adaptive-v1"}
FIELDS |= {name: [player, "heuristic", "greedy"] for name, player in MIXED.items()}
DEALS, SEARCH_DEALS = 1000, 150
#: Each member of these plays this many games against copies of a bot, at a table size.
STYLED, GAMES = ("train-v2", "valid-v2", "test-v2-familiar", "test-v2-novel"), 200
YARDSTICKS = ("greedy", 4), *(("heuristic", int(size)) for size in SIZES)


def measure() -> None:
    found = {}
    for name, entrants in FIELDS.items():
        deals = SEARCH_DEALS if entrants[0] in SEARCHES else DEALS
        found[name] = cascade("arena", *entrants, "--deals", deals)
    store(RESULTS / "cross-play.json", found)
    store(RESULTS / "members.json", {name: strengths(name) for name in STYLED})


def strengths(name: str) -> dict[str, list[float]]:
    """For each yardstick, the 10th, 50th and 90th percentile of the members' results against it."""
    pool, found, rng = Population(name), {}, np.random.default_rng(0)
    for bot, players in YARDSTICKS:
        scores = member_scores(pool, bot, Rules(players), GAMES, rng)
        wins = players * win_shares(scores)[:, 0].reshape(-1, GAMES).mean(axis=1)
        found[f"`{bot}`, {players} players"] = np.quantile(wins, [0.1, 0.5, 0.9]).round(2).tolist()
    return found


def stored(name: str) -> Any:
    return read(RESULTS / f"{name}.json")


def interval(figure: dict[str, float] | None, digits: int, scale: int = 1) -> str:
    return cell(figure, f".{digits}f", FROM_TO, scale).replace("-", "−")


def agents() -> dict[str, str]:
    found = stored("strength")["agents"]

    def cells(row: dict[str, Any]) -> list[str]:
        deals = "; ".join(f"{count:,}" for count in np.atleast_1d(row["deals"]))
        return [deals, *(interval(row[size], 3) for size in SIZES)]

    def pairs(rows: Iterable[tuple[str, str, Any]]) -> str:
        lines = ([f"`{one}`", f"`{rest}`", *cells(row)] for one, rest, row in rows if row)
        return table(lines, ["One seat of", "Against copies of", "Deals", *BY_SIZE])

    def against(*others: str) -> Iterator[tuple[str, str, Any]]:
        for other, agent in product(others, found):
            yield agent, other, found[agent].get(f"among-{other}")
            yield other, agent, found[agent].get(f"{other}-alone")

    matches = ("ppo-v2", "ppo-v1"), ("ppo-v1", "ppo-v0")
    novel = {"`adaptive-v1`": "novel", "Minus `ppo-v1`": "novel-lead"}
    mixed = [stored("cross-play")[name]["mixed"]["entrants"] for name in MIXED]
    return {
        "strong": pairs(against("ppo-v1", "ppo-v0", "heuristic", "search")),
        "weak": pairs(against(*WEAK_BOTS)),
        "matches": pairs((agent, other, found[agent]["matches"]) for agent, other in matches),
        "novel": table(
            ([label, *cells(found["adaptive-v1"][row])] for label, row in novel.items()),
            ["Among `test-v2-novel`", "Deals", *BY_SIZE],
        ),
        "mixed": table(
            (
                [f"`{row[0]['name']}`", *(interval(one["times_par"], 2) for one in row)]
                for row in mixed
            ),
            ["Entrant", "Its win share", "That of `heuristic`", "That of `greedy`"],
        ),
    }


def populations() -> dict[str, str]:
    blocks = {}
    for name, members in POPULATIONS.items():
        found = stored("cross-play")[name]
        short = {one: f"`{one.removeprefix(name + '-')}`" for one in FIELDS[name]}
        picks = {one["name"]: one["picks"]["early"] for one in found["mixed"]["entrants"]}
        styles = ([short[one], *(f"{100 * picks[one][g]:.0f}" for g in TASTES)] for one in members)
        shares = {
            (one["alone"]["name"], one["others"]["name"]): one["alone"]["times_par"]
            for one in found["pairings"]
        }
        rows = (
            [short[a], *(cell(shares.get((a, b)), style=MEAN_ONLY) for b in short)] for a in short
        )
        reach = max(
            abs(one[end] - one["mean"]) for one in shares.values() for end in ("low", "high")
        )
        blocks[name] = "\n\n".join(
            [
                table(styles, ["Early picks, %", *map(str.capitalize, TASTES)]),
                table(rows, ["Win share, x par", *short.values()]),
                f"No 95% interval reaches further than {reach:.3f} from its figure.",
            ]
        )
    strength = stored("members")
    cells = (
        [f"`{name}`", *(f"{mid:.2f} ({low:.2f} to {high:.2f})" for low, mid, high in row.values())]
        for name, row in strength.items()
    )
    return blocks | {"members": table(cells, ["Population", *strength[STYLED[0]]])}


def search() -> dict[str, str]:
    runs = stored("exploits")
    found = {(run["policy"], str(run["players"])): run for run in runs if not run["watched"]}
    known = [
        [label, *(interval(found.get((policy, n), {}).get(key), 2, int(n)) for n in SIZES)]
        for policy in dict.fromkeys(policy for policy, _ in found)
        for label, key in ((f"`{policy}`", "lower_bound"), ("Counted wins", "counted"))
    ]

    def gain(run: dict[str, Any]) -> float:
        return run["lower_bound"]["win_share"] - 1 / run["players"]

    imitated = []
    for run in (run for run in runs if run["watched"]):
        best = found.get((run["policy"], str(run["players"])))
        figures = (
            interval(run["lower_bound"], 2, run["players"]),
            f"{gain(run) / gain(best):.0%}" if best else "",
        )
        imitated.append([f"`{run['policy']}`", run["players"], f"{run['watched']:,}", *figures])
    columns = "Policy", "Players", "Games watched", "Counted wins", "Share of the known gain"
    return {"bounds": table(known, ["Policy", *BY_SIZE]), "imitations": table(imitated, columns)}


def examples() -> dict[str, str]:
    bots = "random", "greedy"
    rows = (
        [f"`{run['command']}`", f"{run['steps']:,}", *(interval(run[b], 1) for b in bots)]
        for run in stored("examples")["runs"]
    )
    return {"examples": table(rows, ["Command", "Steps", "Against `random`", "Against `greedy`"])}


def blocks_by_page() -> dict[Path, dict[str, str]]:
    return {
        PAGES / f"{make.__name__}.md": make() for make in (agents, populations, search, examples)
    }


@click.command(help=__doc__)
@click.option("--measure", "measures", is_flag=True, help="Play the cross-play tables again.")
def main(measures: bool) -> None:
    if measures:
        measure()
    for page, blocks in blocks_by_page().items():
        fill(page, blocks)


if __name__ == "__main__":
    main()
