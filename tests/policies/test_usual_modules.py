"""Modules as other libraries make them, which the check of a module must let through."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from cascade_env.integrations import TorchPolicy


class Squeezed(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).squeeze()


class Masked(torch.nn.Linear):
    def forward(self, x, action_mask=None):
        logits = super().forward(x)
        return (logits if action_mask is None else logits * action_mask), 2 * logits


def quantised(*sizes):
    layers = torch.nn.Linear(sizes[0], 64), torch.nn.ReLU(), torch.nn.Linear(64, sizes[1])
    return torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(*layers), {torch.nn.Linear})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [Squeezed, Masked, quantised])
def test_it_plays_by_its_own_logits(make, view):
    torch.manual_seed(0)
    network = make(485, 52).requires_grad_(False)
    outputs = network(torch.tensor(view.observe("memory")).float())
    logits = outputs[0] if isinstance(outputs, tuple) else outputs
    wanted = logits.masked_fill(torch.tensor(view.action_mask == 0), -torch.inf).softmax(1)
    assert np.allclose(TorchPolicy(network).probabilities(view), wanted, atol=1e-5)
