"""A whole method: learn to guess opponents' tastes from games, then learn to use the guess.

It needs the `train` extra. `adapting.toml` compares it with its controls over five seeds.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cascade_env import arena, collect, feature_sections
from cascade_training import export, load_network, load_recipe, train

PLAYERS, TASTES, AT = 4, 6, feature_sections("kinds", "choices")


class Grafted(nn.Module):
    """`ppo-v1`, with the guess added to each layer through weights that start at zero."""

    def __init__(self, features: int = 0, choices: int = 0) -> None:
        super().__init__()
        base: Any = load_network("ppo-v1", PLAYERS)
        self.base, widths = base, [layer.out_features for layer in base.hidden]
        self.guess = nn.Sequential(nn.Linear(64 + 8 + 8, 64), nn.ReLU(), nn.Linear(64, TASTES))
        self.grafts = nn.ModuleList(nn.Linear((PLAYERS - 1) * TASTES, n, False) for n in widths)
        for weight in self.grafts.parameters():
            nn.init.zeros_(weight)

    def tastes(self, x: Tensor) -> Tensor:
        """(..., opponents, 6), each from that opponent's choices, piles and openings."""
        chose = x[..., AT["preferences"]].unflatten(-1, (5, 64))
        took = [x[..., AT[name]].unflatten(-1, (6, 8)) for name in ("mean_piles", "mean_openings")]
        seen = torch.cat([chose, *(means[..., 1:, :] for means in took)], -1)
        return self.guess(seen[..., : PLAYERS - 1, :])

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        hint = self.tastes(x).flatten(-2).detach()  # so that PPO leaves the guess as it is
        x = x[..., : self.base.hidden[0].in_features]
        for layer, graft in zip(self.base.hidden, self.grafts, strict=True):
            x = (layer(x) + graft(hint)).relu()
        outputs = self.base.head(x)
        return outputs[..., :-2], outputs[..., -1]


def pretrain(path: Path, num_games: int) -> None:
    games, network = collect(["train-v2"] * PLAYERS, num_games, rounds=5), Grafted()
    optimizer = torch.optim.Adam(network.guess.parameters(), 5e-3)
    starts = slice(None, None, games.rules.hand_size)  # the guess changes only between rounds
    for epoch in range(3):
        for batch in games.matches(64, observation="choices", seed=epoch):
            truth = torch.from_numpy(batch.rival_styles[:, starts, :, :TASTES])
            error = (network.tastes(torch.from_numpy(batch.features[:, starts])) - truth).square()
            optimizer.zero_grad()
            error.mean().backward()
            optimizer.step()
    print("R² after 0 to 4 rounds:", (1 - error.mean((0, 2, 3)) / truth.var()).detach().numpy())
    export(network, path, observation="choices", encoder="kinds", table_sizes=[PLAYERS])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--games", type=int, default=1500, help="matches to fit the guess to")
    parser.add_argument("--steps", type=int, default=2_000_000, help="of PPO; 0 stops before it")
    parser.add_argument("--deals", type=int, help="of benchmark 2; by default, the standard number")
    parser.add_argument("--out", type=Path, default="runs/grafted", help="a new folder")
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} holds an earlier result. Give --out a new folder.")
    torch.manual_seed(0)
    pretrain(start := args.out / "pretrained.safetensors", args.games)
    if args.steps:
        recipe = load_recipe("adapt", network=Grafted, init=start, steps=args.steps)
        run = train(recipe, args.out / "run", progress=True)
        print(arena.benchmark(run.folder / "final.safetensors", version=2, deals=args.deals))
