"""Muon for hidden matrices and Adam for the rest, as one optimiser.

`torch.optim.Muon` always works in bfloat16, which many CPUs emulate slowly, and takes
matrices only.
"""

from typing import Any

import torch
from torch import nn

_MOMENTUM = 0.9


class Muon(torch.optim.Adam):
    """Moves the `matrices` along their orthogonalised momentum, by steps the size of Adam's."""

    def __init__(
        self,
        module: nn.Module,
        matrices: list[Any],
        lr: float,
        decay: float,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        others = [p for p in module.parameters() if not any(p is matrix for matrix in matrices)]
        super().__init__([{"params": others}, {"params": matrices}], lr, eps=1e-5)
        self.param_groups[1]["decay"], self._dtype = decay, dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[1]
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            if "momentum" not in self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            momentum = self.state[matrix]["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
            size = 0.2 * max(matrix.shape) ** 0.5 * group["lr"]
            matrix.mul_(1 - group["lr"] * group["decay"])
            direction = matrix.grad.lerp(momentum, _MOMENTUM).to(self._dtype)
            matrix.sub_(_orthogonalise(direction), alpha=size)
            matrix.grad = None  # so that Adam leaves it alone
        return super().step(closure)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """`load_state_dict` calls this. Adam's own expects a step counter for the matrices too."""
        torch.optim.Optimizer.__setstate__(self, state)


def _orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    """Push all singular values towards 1 by a Newton-Schulz iteration (Jordan et al., 2024)."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x
