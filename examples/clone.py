"""Clone a player from its games, by supervised learning. It needs the `train` extra.

cascade collect ppo-v1 train-v1 train-v1 train-v1 --games 100000
python examples/clone.py games.safetensors ppo-v1
cascade arena runs/clone.safetensors ppo-v1 greedy
"""

import argparse
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

from cascade_env import Games
from cascade_training import export

OBSERVATION = "minimal"


def clone(games: Games, player: str, epochs: int) -> nn.Module:
    features = games.batches(1, observation=OBSERVATION)[0].observation.shape[1]
    network = nn.Sequential(nn.Linear(features, 256), nn.ReLU(), nn.Linear(256, 52))
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for epoch in range(epochs):
        batches, losses = (
            games.batches(512, observation=OBSERVATION, players=player, seed=epoch),
            [],
        )
        for batch in DataLoader(batches, batch_size=None):  # type: ignore[arg-type]
            logits = network(batch.observation.float()).masked_fill(batch.action_mask == 0, -1e9)
            loss = nn.functional.cross_entropy(logits, batch.action)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"Epoch {epoch}: a training loss of {sum(losses) / len(losses):.3f} nats a pick")
    return network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("games", type=Path, help="a file from cascade collect")
    parser.add_argument("player", nargs="?", help="its name; by default, the first seat's player")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--out", type=Path, default="runs/clone.safetensors", help="a new file")
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} holds an earlier result. Give --out a new file.")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    games = Games.load(args.games)
    network = clone(games, args.player or games.lineup[0, 0], args.epochs)
    rules = games.rules
    game = {"table_sizes": [rules.num_players], "deck": rules.deck, **rules.variant}
    export(network, args.out, observation=OBSERVATION, met=games.met, **game)
    print(f"Saved {args.out}.")
