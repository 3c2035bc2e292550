"""One check of a user's module, for the trainer, `TorchPolicy` and `export`."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from cascade_env import load_policy, observation_sections
from cascade_env.errors import InputError
from recorded import random_batch

torch = pytest.importorskip("torch")
pytest.importorskip("sb3_contrib")
pytest.importorskip("onnxscript")

from torch import nn

from cascade_env.integrations import TorchPolicy
from cascade_training import export, load_recipe
from cascade_training.networks.contract import make_network

AT = observation_sections("minimal")


class Outputs(nn.Module):
    def __init__(self, shape, idle=None):
        super().__init__()
        self.layer, self.shape, self.idle = nn.Linear(109, 52), shape, idle

    def forward(self, x):
        return self.shape(self.layer(x), x)


class Unannounced(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head, self.calls = nn.GRUCell(109, 8), nn.Linear(8, 52), 0

    def forward(self, x, state=None):
        self.calls += 1
        state = self.cell(x, state)
        return 5 * self.head(state), state


class Recurrent(Unannounced):
    def initial_state(self, batch):
        return torch.zeros(batch, 8)


class BatchAsTime(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory, self.head = nn.LSTM(109, 8), nn.Linear(8, 52)
        nn.init.zeros_(self.head.weight)

    def forward(self, x):
        return self.head(self.memory(x)[0])


class SharedState(Recurrent):
    def initial_state(self, batch):
        return torch.zeros(batch, 8), torch.zeros(8)


def with_one_hot(logits, x):
    """It fails on zeros and on noise."""
    seats = nn.functional.one_hot(x[:, AT["num_players"].start].long() - 3, 4)
    return logits, seats[:, 1].float()


def test_the_trainer_tries_a_network_only_on_what_can_occur():
    recipe = load_recipe(
        network=Outputs(with_one_hot), encoder="raw", observation="minimal", table_sizes=[5, 6]
    )
    assert isinstance(make_network(recipe, 109, 52), Outputs)


@pytest.mark.parametrize(
    ("make", "has_value"),
    [
        (lambda: Outputs(with_one_hot), True),
        (lambda: Outputs(lambda y, x: (y, None, {"note": "text"})), False),
        (lambda: Outputs(lambda y, x: [y, y[:, :1].squeeze(), y[:, :5]]), True),
        (lambda: Outputs(lambda y, x: (y, y.mean())), False),
        (Recurrent, False),
        (lambda: Outputs(lambda y, x: y, idle=nn.LazyLinear(1)), False),
    ],
    ids=["one-hot", "None", "three outputs", "a scalar", "recurrent", "a lazy critic"],
)
def test_export_takes_what_a_torch_policy_takes(make, has_value, tmp_path):
    torch.manual_seed(0)
    network, view = make(), random_batch(4, 15, games=3, rounds=2).view(1)
    live = TorchPolicy(network, "minimal")
    assert hasattr(live, "value") == has_value
    export(network, tmp_path / "a.safetensors", observation="minimal")
    saved = load_policy(tmp_path / "a.safetensors")
    np.testing.assert_allclose(saved.probabilities(view), live.probabilities(view), atol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (BatchAsTime, "alone than in a batch"),
        (lambda: Outputs(lambda y, x: y - y.mean(0)), "alone than in a batch"),
        (Unannounced, "has no initial_state"),
        (SharedState, "one axis of games"),
    ],
)
def test_both_refuse_alike_and_leave_the_weights_alone(make, message, tmp_path):
    network = make()
    before = [weight.clone() for weight in network.parameters()]
    with pytest.raises(InputError, match=message):
        TorchPolicy(network, "minimal").probabilities(random_batch(4, 0).view(0))
    with pytest.raises(InputError, match=message):
        export(network, tmp_path / "a.safetensors", observation="minimal")
    assert all(map(torch.equal, before, network.parameters()))


def test_a_recurrent_module_has_its_memory_in_every_seat_and_follows_its_weights():
    def by_hand(view):
        state = None
        for turn in range(view.round * 13 + view.turn + 1):
            logits, state = network(
                torch.tensor(view.earlier(turn).observe("minimal")).float(), state
            )
        return (
            logits.masked_fill(torch.tensor(view.action_mask == 0), -torch.inf).softmax(1).detach()
        )

    network, batch = Recurrent(), random_batch(4, 0, games=2, rounds=2)
    policy, rng = TorchPolicy(network, "minimal"), np.random.default_rng(0)
    policy.probabilities(batch.view(0))
    network.calls = 0
    for _ in range(15):
        batch.advance(np.stack([policy(batch.view(seat), rng) for seat in range(4)], 1))
    assert network.calls == 15 * 4
    for player in policy, pickle.loads(pickle.dumps(policy)):
        np.testing.assert_allclose(
            player.probabilities(batch.view(2)), by_hand(batch.view(2)), atol=1e-6
        )
    network.cell.weight_hh.data *= 3
    np.testing.assert_allclose(
        policy.probabilities(batch.view(1)), by_hand(batch.view(1)), atol=1e-6
    )


def test_the_check_leaves_a_backward_pass_valid_and_takes_half_precision():
    network, view = nn.Sequential(nn.Linear(109, 64), nn.Linear(64, 52)), random_batch(4, 1).view(0)
    nn.init.zeros_(network[1].weight)
    loss = network(torch.ones(1, 109)).sum()
    chances = TorchPolicy(network, "minimal").probabilities(view)
    loss.backward()
    rough = TorchPolicy(network.bfloat16(), "minimal").probabilities(view)
    np.testing.assert_allclose(rough, chances, atol=1e-2)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_plays_and_its_export_names_the_fix(tmp_path):
    network = torch.jit.script(nn.Linear(485, 52))
    assert TorchPolicy(network).probabilities(random_batch(4, 1).view(0)).sum() == pytest.approx(1)
    with pytest.raises(InputError, match="module that was scripted"):
        export(network, tmp_path / "a.safetensors")


def test_an_export_works_with_tf32_off_and_changes_no_setting(tmp_path):
    script = """
import torch, cascade_training
from torch.backends import cudnn
torch.backends.fp32_precision = "ieee"
before = cudnn.rnn.fp32_precision
cascade_training.export(torch.nn.Linear(485, 52), "a.safetensors")
assert cudnn.rnn.fp32_precision == before and cudnn.enabled
torch.backends.fp32_precision = "tf32"
assert cudnn.fp32_precision == cudnn.conv.fp32_precision == "tf32"
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
