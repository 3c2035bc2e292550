"""A network of your own: cascade train --network examples/own_network.py:Residual"""

import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, features: int, choices: int, width: int = 128, depth: int = 2) -> None:
        super().__init__()
        self.stem = nn.Linear(features, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Dropout(0.02))
            for _ in range(depth)
        )
        self.head = nn.Linear(width, choices + 1)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x = self.stem(x).relu()
        for block in self.blocks:
            x = x + block(x)
        outputs = self.head(x)
        return outputs[:, :-1], outputs[:, -1]
