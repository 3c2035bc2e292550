"""Write the calibration table of docs/results/search.md from its JSON."""

import itertools
import json
from typing import Any

import click
import numpy as np
from pages import ROOT, fill, store, table

from cascade_env import BatchEnv
from cascade_env.engine.bits import to_planes
from cascade_env.policies.seating import Seating
from cascade_env.search import Guided

RESULTS, PAGE = ROOT / "benchmarks/results/calibration.json", ROOT / "docs/results/search.md"
SIZES, BANDS = (3, 4, 5, 6), (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.001)


def calibration(players: int, games: int = 300) -> dict[str, list[list[float] | None]]:
    """By band: the mean chance that guided:ppo-v0 states, and how often the thing is true."""
    player, rng = Guided("ppo-v0"), np.random.default_rng(0)
    found: dict[str, list[np.ndarray]] = {"cards": [], "models": []}
    for opponent in "ppo-v0", "heuristic", "greedy":
        names, batch = ["ppo-v0"] + [opponent] * (players - 1), BatchEnv(games // 3, players)
        seating = Seating.of(names, batch.num_games, [rng] * players)
        batch.start(int(rng.integers(1 << 62)))
        for _ in range(3 * batch.rules.hand_size // 4):
            batch.advance(seating.picks(batch))
        belief = player.belief(batch.view(0), rng)
        is_it = np.broadcast_to(np.equal(belief.names, opponent), belief.models.shape)
        held = to_planes(batch.piles[:, 1:].ravel())
        found["cards"].append(np.array([belief.piles.ravel(), held.ravel()]))
        found["models"].append(np.array([belief.models.ravel(), is_it.ravel()]))
    means = {}
    for name, parts in found.items():
        said, _ = pairs = np.hstack(parts)
        bands = [(said > 0) & (said >= a) & (said < b) for a, b in itertools.pairwise(BANDS)]
        means[name] = [
            pairs[:, band].mean(axis=1).tolist() if band.any() else None for band in bands
        ]
    return means


def tables(results: dict[str, Any]) -> dict[str, str]:
    rows = [
        [label, size, *("{:.0%}: {:.0%}".format(*pair) if pair else "" for pair in found[key])]
        for label, key in (("A card is in a pile", "cards"), ("An opponent is a model", "models"))
        for size, found in results.items()
    ]
    bands = (f"{low:.0%} to {high:.0%}" for low, high in itertools.pairwise(BANDS))
    return {"calibration": table(rows, ["Belief", "Players", *bands])}


@click.command(help=__doc__)
@click.option("--measure", is_flag=True, help="Play the games again first.")
def main(measure: bool) -> None:
    if measure:
        store(RESULTS, {size: calibration(size) for size in SIZES})
    fill(PAGE, tables(json.loads(RESULTS.read_bytes())))


if __name__ == "__main__":
    main()
