"""Learning from a share of the steps, chosen so that little of the gradient is lost.

A step's gradient grows with its advantage, and with how unsure the policy was of its pick. Steps
are drawn in proportion to that, and weighted back, so each loss keeps its expected gradient.
"""

import numpy as np
import torch
from torch import Tensor

#: What a sure pick still teaches the critic, and what every step teaches whatever its advantage.
_SURE, _ANY = 0.2, 0.1


def thin(steps: dict[str, Tensor], share: float, rng: np.random.Generator) -> dict[str, Tensor]:
    """At most `share` of (N, 1, ...) steps, in their order, and a `weight` for each."""
    doubt = 1 - steps["old_log_prob"].exp()
    sizes = (steps["advantage"].abs() * (doubt**2 + _SURE**2).sqrt()).cpu().double().numpy().ravel()
    sizes += _ANY * (sizes.mean() or 1)
    expected = sizes * (np.ceil(share * len(sizes)) / sizes.sum())
    drawn = np.diff(np.floor(rng.random() + expected.cumsum()), prepend=0)
    rows = np.flatnonzero(drawn)
    weight = torch.from_numpy(drawn[rows] / expected[rows] * len(rows) / len(sizes))[:, None]
    kept = torch.from_numpy(rows).to(doubt.device)
    chosen = {name: values.index_select(0, kept) for name, values in steps.items()}
    return chosen | {"weight": weight.float().to(doubt.device)}


def weighted(output: Tensor, weight: Tensor) -> Tensor:
    """The same (N, 1, ...) values, with each step's gradient times its (N, 1) weight."""
    output = output.view_as(output)
    if output.requires_grad:
        output.register_hook(lambda grad: grad * weight.view(-1, *[1] * (grad.ndim - 1)))
    return output
