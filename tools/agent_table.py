"""Measure an agent's rows in checkpoints/README.md, in multiples of par. It needs no extra.

AGENT is a shipped name, or the path of an mlp's checkpoint in which {} stands for the table size.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from cascade_env import load_policy
from cascade_env.agents.encoders import round_features
from cascade_env.agents.network import NetworkPolicy
from cascade_env.agents.shipped import ShippedAgent
from cascade_env.arena import Estimate, play_table

SIZES = 3, 4, 5, 6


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


def _among(alone: Any, others: Any, players: int) -> list[Any]:
    return [alone] + [others] * (players - 1)


#: Each row's line-up for an agent and a table size, and its rounds. The first seat is measured.
ROWS: dict[str, tuple[Callable[[str, int], list[Any]], int]] = {
    "among-ppo-v0": (lambda agent, size: _among(agent, "ppo-v0", size), 1),
    "ppo-v0-alone": (lambda agent, size: _among("ppo-v0", agent, size), 1),
    "among-heuristic": (lambda agent, size: _among(agent, "heuristic", size), 1),
    "matches": (lambda agent, size: _among(agent, "ppo-v0", size), 5),
    "matches-without-totals": (
        lambda agent, size: _among(without_totals(agent, size), "ppo-v0", size),
        5,
    ),
    "among-search": (lambda agent, size: _among(agent, "search", size), 1),
    "search-alone": (lambda agent, size: _among("search", agent, size), 1),
}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("agent")
@click.option("--row", "rows", type=click.Choice(list(ROWS)), multiple=True, default=list(ROWS))
@click.option("--players", "sizes", type=click.IntRange(3, 6), multiple=True, default=SIZES)
@click.option("--deals", default=20_000)
@click.option("--search-deals", default=1000, help="The deals at a table where search sits.")
@click.option("--seed", default=0)
@click.option("--workers", type=int, help="Processes; all cores by default.")
def main(
    agent: str, rows: list[str], sizes: list[int], deals: int, search_deals: int, **more: Any
) -> None:
    def measure(row: str, size: int) -> Estimate:
        seats, rounds = ROWS[row]
        lineup = seats(agent.replace("{}", str(size)), size)
        count = search_deals if "search" in lineup else deals
        return play_table(lineup, deals=count, rounds=rounds, **more).entrants[0].times_par

    for row in rows:
        figures = (measure(row, size) for size in sizes)
        cells = (f"{one.mean:.3f} ({one.low:.3f}–{one.high:.3f})" for one in figures)
        click.echo(f"| {row} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
