"""Measure the tables of docs/search.md that no command prints. It needs no extra."""

import itertools

import click
import numpy as np

from cascade_env import BatchEnv, Rules, load_policy
from cascade_env.arena import Estimate, play_table
from cascade_env.arena.exploitability import play_and_judge, search_blocks
from cascade_env.arena.intervals import Sample
from cascade_env.engine.bits import to_planes
from cascade_env.policies.seating import Seating
from cascade_env.search import Guided

players_option = click.option("--players", default=4)
seed_option = click.option("--seed", default=0)
BANDS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.001)


@click.group(help=__doc__, context_settings={"show_default": True})
def main() -> None:
    pass


@main.command()
@click.argument("rival")
@click.option("--policy", default="ppo-v0")
@click.option("--deals", default=100)
@players_option
@seed_option
def gain(rival: str, policy: str, deals: int, players: int, seed: int) -> None:
    """What guided:POLICY, told nothing, adds to POLICY alone among RIVAL, in multiples of par."""
    search, table = Guided(policy), load_policy(rival)
    blocks = search_blocks(Rules(players), seed, deals)
    results = np.hstack([play_and_judge(block, search, table, rival) for block in blocks])
    gained, counted = (Sample(len(row), row.sum(), row @ row) for row in results)
    lineup = [policy] + [rival] * (players - 1)
    alone = play_table(lineup, deals=40 * deals, seed=seed, workers=1).entrants[0].win_share
    figures = {"policy": alone, "gain": gained.unbounded(), "counted": counted.bounded(0, 1)}
    click.echo("  ".join(f"{name} {_shown(f.times(players))}" for name, f in figures.items()))


@main.command()
@click.option("--games", default=300)
@players_option
@seed_option
def calibration(games: int, players: int, seed: int) -> None:
    """How often what guided:ppo-v0 believes is true, after three quarters of a round.

    Each game's rivals are all ppo-v0, all heuristic or all greedy.
    """
    search, rng = Guided("ppo-v0"), np.random.default_rng(seed)
    found: dict[str, list[np.ndarray]] = {"cards": [], "models": []}
    for rival in "ppo-v0", "heuristic", "greedy":
        names, batch = ["ppo-v0"] + [rival] * (players - 1), BatchEnv(games // 3, players)
        seating = Seating.of(names, batch.num_games, [rng] * players)
        batch.start(int(rng.integers(1 << 62)))
        for _ in range(3 * batch.rules.hand_size // 4):
            batch.advance(seating.picks(batch))
        belief = search.belief(batch.view(0), rng)
        is_it = np.broadcast_to(np.equal(belief.names, rival), belief.models.shape)
        held = to_planes(batch.piles[:, 1:].ravel())
        found["cards"].append(np.array([belief.piles.ravel(), held.ravel()]))
        found["models"].append(np.array([belief.models.ravel(), is_it.ravel()]))
    for name, parts in found.items():
        said, true = np.hstack(parts)
        bands = [(said > 0) & (said >= a) & (said < b) for a, b in itertools.pairwise(BANDS)]
        cells = (f"{said[b].mean():.0%}: {true[b].mean():.0%}" if b.any() else "-" for b in bands)
        click.echo(f"| {name} | {players} | {' | '.join(cells)} |")


def _shown(figure: Estimate) -> str:
    return f"{figure.mean:.3f} ({figure.low:.3f} to {figure.high:.3f})"


if __name__ == "__main__":
    main()
