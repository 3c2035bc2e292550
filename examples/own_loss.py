"""Losses of your own: cascade train --loss examples/own_loss.py:GuessPiles"""

import torch

from cascade_training import Batch


class GuessPiles(torch.nn.Module):
    """Predict the neighbour's hidden pile from the network's last layer."""

    def __init__(self, weight: float = 0.1, choices: int = 20) -> None:
        super().__init__()
        self.weight, self.guess = weight, torch.nn.LazyLinear(choices)

    def forward(self, batch: Batch) -> torch.Tensor:
        error = (self.guess(batch.latent) - batch.piles[:, :, 0]).square().mean()
        batch.log("pile_error", error)
        return self.weight * error


def small_logits(batch: Batch) -> torch.Tensor:
    """Keep the logits of the choices in hand near zero."""
    return 1e-4 * batch.logits[batch.legal].square().mean()
