"""Fill the pages on the shipped agents, populations, searches and examples from their JSON.

With --measure, play the populations' tables again first. The other files list their own commands.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import numpy as np
from make_populations import member_scores
from pages import ROOT, fill, store, table

from cascade_env import Population, arena
from cascade_env.agents.shipped import POPULATIONS, SEARCHES
from cascade_env.engine.scoring import win_shares
from cascade_env.game.rules import Rules

PAGES, RESULTS = ROOT / "docs/results", ROOT / "benchmarks/results/agents"
SIZES = 3, 4, 5, 6
WEAK_BOTS = "random", "greedy", "clubs", "diamonds", "hearts", "spades", "faces"
#: The entrants of each cross-play.
FIELDS = {name: [*members, "heuristic"] for name, members in POPULATIONS.items()}
MIXED = {"mixed": "ppo-v1", "mixed-search": "adaptive-v1"}
FIELDS |= {name: [player, "heuristic", "greedy"] for name, player in MIXED.items()}
GROUPS = "clubs", "diamonds", "hearts", "spades", "faces", "aces"
DEALS, SEARCH_DEALS = 1000, 150
#: Each member of these plays this many games against copies of a bot, at a table size.
STYLED, GAMES = ("train-v2", "valid-v2", "test-v2-familiar", "test-v2-novel"), 200
YARDSTICKS = ("greedy", 4), *(("heuristic", size) for size in SIZES)


def measure() -> None:
    found = {}
    for name, entrants in FIELDS.items():
        deals = SEARCH_DEALS if entrants[0] in SEARCHES else DEALS
        result = arena.cross_play(entrants, deals=deals, seed=0)
        found[name] = {
            "command": f"cascade arena {' '.join(entrants)} --deals {deals} --seed 0",
            "mixed": {
                one.name: {"times_par": vars(one.times_par), "early_picks": one.picks["early"]}
                for one in result.mixed.entrants
            },
            "times_par": {
                f"{pair.alone.name} against {pair.others.name}": vars(pair.alone.times_par)
                for pair in result.pairings
            },
        }
    rounded = json.loads(json.dumps(found), parse_float=lambda text: round(float(text), 4))
    store(RESULTS / "cross-play.json", rounded)
    store(RESULTS / "members.json", {name: strengths(name) for name in STYLED})


def strengths(name: str) -> dict[str, list[float]]:
    """For each yardstick, the 10th, 50th and 90th percentile of the members' results against it."""
    pool, found, rng = Population(name), {}, np.random.default_rng(0)
    for bot, players in YARDSTICKS:
        scores = member_scores(pool, bot, Rules(players), GAMES, rng)
        wins = players * win_shares(scores)[:, 0].reshape(-1, GAMES).mean(axis=1)
        found[f"`{bot}`, {players} players"] = np.quantile(wins, [0.1, 0.5, 0.9]).round(2).tolist()
    return found


def stored(name: str) -> dict[str, Any]:
    return json.loads((RESULTS / f"{name}.json").read_text("utf-8"))


def interval(figure: dict[str, float], digits: int) -> str:
    mean, low, high = (f"{figure[key]:.{digits}f}" for key in ("mean", "low", "high"))
    return f"{mean} ({low} to {high})".replace("-", "−")


def agents() -> dict[str, str]:
    found = stored("strength")["agents"]

    def by_size(others: Iterable[str]) -> str:
        rows = []
        for other in others:
            for agent in found:
                seats = {f"among-{other}": (agent, other), f"{other}-alone": (other, agent)}
                rows += [
                    [f"`{one}`", f"`{rest}`", *cells(found[agent][row])]
                    for row, (one, rest) in seats.items()
                    if row in found[agent]
                ]
        return table(rows, ["One seat of", "Against copies of", *heads])

    def cells(row: dict[str, Any]) -> list[str]:
        deals = "; ".join(f"{count:,}" for count in np.atleast_1d(row["deals"]))
        return [deals, *(interval(row[str(size)], 3) for size in SIZES)]

    heads = ["Deals", *(f"{size} players" for size in SIZES)]
    mixed = [stored("cross-play")[name]["mixed"] for name in MIXED]
    return {
        "strong": by_size(["ppo-v1", "ppo-v0", "heuristic", "search"]),
        "weak": by_size(WEAK_BOTS),
        "matches": table(
            (
                [f"`{agent}`", f"`{other}`", *cells(found[agent]["matches"])]
                for agent, other in (("ppo-v2", "ppo-v1"), ("ppo-v1", "ppo-v0"))
            ),
            ["One seat of", "Against copies of", *heads],
        ),
        "novel": table(
            (
                [label, *cells(found["adaptive-v1"][row])]
                for label, row in (("`adaptive-v1`", "novel"), ("Minus `ppo-v1`", "novel-lead"))
            ),
            ["Among `test-v2-novel`", *heads],
        ),
        "mixed": table(
            (
                [f"`{next(iter(row))}`", *(interval(one["times_par"], 2) for one in row.values())]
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
        picks = {one: found["mixed"][one]["early_picks"] for one in members}
        styles = ([short[one], *(f"{100 * picks[one][g]:.0f}" for g in GROUPS)] for one in members)
        shares = {pair: f"{one['mean']:.2f}" for pair, one in found["times_par"].items()}
        rows = ([short[a], *(shares.get(f"{a} against {b}", "") for b in short)] for a in short)
        reach = max(
            max(one["high"] - one["mean"], one["mean"] - one["low"])
            for one in found["times_par"].values()
        )
        blocks[name] = "\n\n".join(
            [
                table(styles, ["Early picks, %", *map(str.capitalize, GROUPS)]),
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
    found, heads = stored("exploits"), [f"{size} players" for size in SIZES]

    def bounds(row: dict[str, Any], key: str) -> list[str]:
        return [interval(row[str(n)][key], 2) if str(n) in row else "" for n in SIZES]

    known = [
        [label, *bounds(row, key)]
        for policy, row in found["policies"].items()
        for label, key in ((f"`{policy}`", "lower_bound"), ("Counted wins", "counted"))
    ]
    imitated = []
    for run in found["imitations"]:
        players, bound = run["players"], run["lower_bound"]
        best = found["policies"].get(run["policy"], {}).get(str(players))
        share = f"{(bound['mean'] - 1) / (best['lower_bound']['mean'] - 1):.0%}" if best else ""
        watched = f"{run['watched']:,}"
        imitated.append([f"`{run['policy']}`", str(players), watched, interval(bound, 2), share])
    columns = "Policy", "Players", "Games watched", "Counted wins", "Share of the known gain"
    return {"bounds": table(known, ["Policy", *heads]), "imitations": table(imitated, columns)}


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
