"""Measure an agent's rows of docs/results/agents.md, in multiples of par. It needs no extra.

AGENT is a shipped name, or the path of an mlp's checkpoint in which {} stands for the table size.
"""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from cascade_env import load_policy
from cascade_env._support.files import write_atomic
from cascade_env.agents.encoders import round_features
from cascade_env.agents.network import NetworkPolicy, ShippedAgent
from cascade_env.arena import Estimate, play_table
from cascade_env.arena.intervals import Sample

SIZES = 3, 4, 5, 6
WEAK_BOTS = "random", "greedy", "clubs", "diamonds", "hearts", "spades", "faces"
RESULTS = Path(__file__).resolve().parents[1] / "benchmarks" / "results" / "agents"


def without_totals(agent: str, players: int) -> NetworkPolicy:
    """The same network, to which every total looks equal to its own. It still knows the round."""
    policy: Any = load_policy(agent)
    checkpoint = (
        policy.network(players) if isinstance(policy, ShippedAgent) else policy
    ).checkpoint
    first = checkpoint.weights["hidden.0.weight"].copy()
    first[:, round_features(checkpoint.encoder, checkpoint.observation) + 1 :] = 0
    return NetworkPolicy(
        replace(checkpoint, weights={**checkpoint.weights, "hidden.0.weight": first})
    )


def times_par(alone: Any, others: Any, size: int, **settings: Any) -> Estimate:
    return play_table([alone] + [others] * (size - 1), **settings).entrants[0].times_par


def gain_from_totals(agent: str, size: int, **settings: Any) -> Estimate:
    """Matches among ppo-v0, less the same without the totals: deal by deal, with the same luck."""

    def by_deal(entrant: Any) -> np.ndarray:
        games = io.BytesIO()
        table = play_table([entrant] + ["ppo-v0"] * (size - 1), csv=games, **settings)
        wins = np.zeros(table.deals)
        for row in csv.DictReader(games.getvalue().decode().splitlines()):
            if row["seat"] == row["rotation"]:
                wins[int(row["deal"])] += float(row["win_share"])
        return wins

    gains = by_deal(agent) - by_deal(without_totals(agent, size))
    return Sample(len(gains), gains.sum(), gains @ gains).unbounded()


def against(other: str, is_alone: bool = True) -> Callable[..., Estimate]:
    """The agent in one seat against copies of `other`, or the other way round."""
    if is_alone:
        return lambda agent, **more: times_par(agent, other, **more)
    return lambda agent, **more: times_par(other, agent, **more)


_OTHERS = "ppo-v0", "heuristic", "search", *WEAK_BOTS
#: Each row's measure of an agent at a table size.
ROWS: dict[str, Callable[..., Estimate]] = {
    **{f"among-{other}": against(other) for other in _OTHERS},
    **{f"{other}-alone": against(other, is_alone=False) for other in _OTHERS},
    "matches": partial(against("ppo-v0"), rounds=5),
    "gain-from-totals": partial(gain_from_totals, rounds=5),
}


def save_row(agent: str, row: str, entry: dict[str, Any]) -> None:
    path = RESULTS / "strength.json"
    stored = json.loads(path.read_text("utf-8"))
    stored["agents"].setdefault(agent, {})[row] = entry
    write_atomic(path, json.dumps(stored, indent=1) + "\n")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("agent")
@click.option("--row", "rows", type=click.Choice(list(ROWS)), multiple=True, default=list(ROWS))
@click.option("--players", "sizes", type=click.IntRange(3, 6), multiple=True, default=SIZES)
@click.option("--deals", default=20_000)
@click.option("--search-deals", default=1000, help="The deals at a table where search sits.")
@click.option("--seed", default=0)
@click.option("--workers", type=int, help="Processes; all cores by default.")
@click.option("--save", is_flag=True, help="Put each row into the committed results.")
def main(
    agent: str,
    rows: list[str],
    sizes: list[int],
    deals: int,
    search_deals: int,
    save: bool,
    **more: Any,
) -> None:
    if save and tuple(sizes) != SIZES:
        raise click.UsageError("A saved row has every table size. Leave --players out.")
    for row in rows:
        flag, more["deals"] = (
            ("search-deals", search_deals) if "search" in row else ("deals", deals)
        )
        figures = [ROWS[row](agent.replace("{}", str(size)), size=size, **more) for size in sizes]
        cells = (f"{one.mean:.3f} ({one.low:.3f}–{one.high:.3f})" for one in figures)
        click.echo(f"| {row} | {' | '.join(cells)} |")
        if save:
            flags = f"--row {row} --{flag} {more['deals']} --seed {more['seed']}"
            entry: dict[str, Any] = {"command": f"python tools/agent_table.py {agent} {flags}"}
            for size, one in zip(sizes, figures, strict=True):
                entry[str(size)] = {key: round(value, 3) for key, value in vars(one).items()}
            save_row(agent, row, entry | {"deals": more["deals"]})


if __name__ == "__main__":
    main()
