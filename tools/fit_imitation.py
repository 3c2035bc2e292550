"""Fit the network with which `Guided` models the `search` bot, which has no probabilities.

It starts from ppo-v0-base and learns the bot's picks at tables of its own copies, at all table
sizes together. Needs the train extra, and about twenty CPU-minutes.
"""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import torch
from torch.nn import functional

from cascade_env import BatchEnv
from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env.agents.checkpoint import Checkpoint, load_checkpoint
from cascade_env.agents.features import encode
from cascade_env.agents.shipped import shipped_files
from cascade_env.policies.seating import Seating
from cascade_training.networks.shipped import Perceptron

SIZES = (3, 4, 5, 6)


def watch(bot: str, players: int, games: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The observations and cards of every pick that had a choice, game by game."""
    batch, rng = BatchEnv(games, players), derive_rng(seed, "imitation", players)
    batch.start(derive_seed(seed, "imitation deals", players))
    seating = Seating.of([bot] * players, games, [rng] * players)
    seen, picked = [], []
    for _ in range(batch.rules.hand_size - 1):
        seen.append(batch.observe()[0])
        picked.append(seating.picks(batch))
        batch.advance(picked[-1])
    return np.stack(seen, 1).reshape(-1, seen[0].shape[-1]), np.stack(picked, 1).ravel()


def fit(watched: list[tuple[np.ndarray, np.ndarray]], epochs: int, seed: int) -> Checkpoint:
    """Train on all but the last twentieth of each table size's picks, and report on those."""
    base = load_checkpoint(shipped_files()["ppo-v0-base"])
    rows, cards = map(np.concatenate, zip(*watched, strict=True))
    held_out = np.concatenate([np.arange(len(c)) >= 0.95 * len(c) for _, c in watched])
    features, choices, legal = map(torch.from_numpy, encode(base.encoder, base.observation, rows))
    made = ((choices >> torch.from_numpy(cards)[:, None]) & 1).argmax(1)
    generator = torch.Generator().manual_seed(seed)
    network = Perceptron((features.shape[1], *base.hidden), legal.shape[1] + 2, generator)
    weights = {k: v / 3 if k.startswith("head") else v for k, v in base.weights.items()}
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})

    def logits(some: torch.Tensor) -> torch.Tensor:
        return network(features[some])[0][:, :-2].masked_fill(~legal[some], -torch.inf)

    taught, tested = (torch.from_numpy(np.flatnonzero(mask)) for mask in (~held_out, held_out))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    steps = epochs * len(taught.split(512))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, steps, pct_start=0.1)
    for epoch in range(epochs):
        for some in taught[torch.randperm(len(taught), generator=generator)].split(512):
            optimizer.zero_grad()
            functional.cross_entropy(logits(some), made[some]).backward()
            optimizer.step()
            schedule.step()
        loss = functional.cross_entropy(guess := logits(tested).detach(), made[tested])
        right = (guess.argmax(1) == made[tested]).float().mean()
        click.echo(f"epoch {epoch + 1}: {loss:.3f} nats and {right:.1%} right on held-out picks")
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    about = {"imitates": "search", "init": "ppo-v0-base", "epochs": epochs}
    return replace(
        base, weights=weights, table_sizes=SIZES, recipe=about, seed=seed, steps=len(taught)
    )


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--out", type=click.Path(path_type=Path), required=True)
@click.option("--bot", default="search")
@click.option("--games", default=3000, help="Games at each table size.")
@click.option("--epochs", default=3)
@click.option("--seed", default=0)
def main(out: Path, bot: str, games: int, epochs: int, seed: int) -> None:
    fit([watch(bot, players, games, seed) for players in SIZES], epochs, seed).save(out)


if __name__ == "__main__":
    main()
