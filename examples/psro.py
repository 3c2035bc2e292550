"""PSRO on a small deck, with the exact NashConv of each iteration's mixture.

Needs the train and openspiel extras. The figures depend on TRAINING, on the recipe `best-response`,
on the trainer's defaults for the keys that both leave out, and on the processor's arithmetic.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from open_spiel.python.algorithms.projected_replicator_dynamics import projected_replicator_dynamics

from cascade_env import Population, arena
from cascade_env.exact import nash_conv
from cascade_training import load_recipe, train

PLAYERS, DECK = 3, "small"
TRAINING = {"players": PLAYERS, "deck": DECK, "rollout": 4096, "minibatch": 1024}
TRAINING |= {"critic": "all", "threads": 1, "precision": "float32"}


def solve(entrants: list[str], seed: int) -> Population:
    """The meta-game's solution. Only the line-ups that seat the newest entrant are played."""
    table = arena.payoffs(entrants, num_players=PLAYERS, deck=DECK, seed=seed, workers=1)
    by_seat = projected_replicator_dynamics(table.win_share, prd_iterations=2000, prd_dt=0.5)
    weights = by_seat[0].round(2)  # all seats are alike, and so are their mixtures
    return Population({one: w for one, w in zip(entrants, weights.tolist(), strict=True) if w})


def respond(mixture: Population, steps: int, seed: int, folder: Path) -> str:
    """Train a best response to seats that each draw from the mixture."""
    rivals = {"opponents": [mixture], "eval_against": [mixture]}
    train(load_recipe("best-response", steps=steps, seed=seed, **rivals, **TRAINING), folder)
    return str(folder / "final.safetensors")


def psro(iterations: int, steps: int, seed: int, folder: Path) -> Iterator[Population]:
    """Yield the first mixture, and the one after each new response."""
    entrants = ["random"]
    yield (mixture := solve(entrants, seed))
    for number in range(iterations):
        entrants.append(respond(mixture, steps, 1000 * seed + number, folder / str(number)))
        yield (mixture := solve(entrants, seed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=8)
    parser.add_argument("--steps", type=int, default=200_000, help="for each best response")
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as runs:
        for number, mixture in enumerate(psro(**vars(parser.parse_args()), folder=Path(runs))):
            found = nash_conv(mixture, DECK, num_players=PLAYERS).nash_conv
            print(f"Iteration {number}: NashConv {found:.4f}, mixing {len(mixture)}", flush=True)
