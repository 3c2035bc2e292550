"""`load_network`: a checkpoint as the torch module that it came from."""

from typing import Any

import torch
from torch import nn

from cascade_env._support.files import PathLike
from cascade_env.agents.checkpoint import EXTRA_OUTPUTS, Checkpoint
from cascade_env.errors import InputError, plain
from cascade_env.policies.weights import load_weights
from cascade_training.isolation import isolated
from cascade_training.networks.contract import make_network
from cascade_training.networks.shipped import Perceptron
from cascade_training.recipe import NETWORKS, Recipe


class Mlp(Perceptron):
    """The network `mlp` with the outputs of any other: logits, and the value of the return."""

    def forward(self, signal: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = super().forward(signal)[0]
        return outputs[..., : -len(EXTRA_OUTPUTS)], outputs[..., -1]


def load_network(source: PathLike, num_players: int = 4, *, network: Any = None) -> nn.Module:
    """Open a checkpoint as a torch module, from the features of `encode` to logits and a value.

    Args:
        source: A checkpoint's file, or a shipped network's name.
        num_players: The table size, since a shipped agent has a network for each.
        network: The class, or its `file.py:Name`, if the network is not one of the shipped kinds.

    Returns:
        A new module on the CPU. It and its layers keep the checkpoint, by which `export`, the
        trainer and the arena know the populations that it has met.
    """
    checkpoint = load_weights(source, num_players)
    encoding = checkpoint.encoding
    if network is None and checkpoint.network not in NETWORKS:
        raise InputError(
            f"{plain(source)} holds the weights of {plain(checkpoint.network)}, and a file runs no "
            "code. Give its class, as in load_network(path, network=Net)."
        )
    if network is None and not checkpoint.graph:
        sizes, outputs = (encoding.size, *checkpoint.hidden), encoding.choices + len(EXTRA_OUTPUTS)
        module: nn.Module = Mlp(sizes, outputs, torch.Generator())
    else:
        rules = checkpoint.rules(checkpoint.table_sizes[0])
        settings: dict[str, Any] = {"players": rules.num_players, "deck": rules.deck}
        settings |= rules.variant | encoding._asdict()
        settings |= {"hidden": checkpoint.hidden} if checkpoint.hidden else {}
        recipe = Recipe(network=network or checkpoint.network, **settings)
        with isolated(0):
            module = make_network(recipe, encoding.size, encoding.choices)
    fill(module, state_of(checkpoint), checkpoint, type(module).__name__)
    for part in module.modules():
        vars(part)["from_checkpoint"] = checkpoint
    return module


def state_of(checkpoint: Checkpoint) -> dict[str, torch.Tensor]:
    """Its module's `state_dict`. `export` wraps a module, and records no recipe."""
    prefix = "inner." if checkpoint.graph and not checkpoint.recipe else ""
    return {
        name.removeprefix(prefix): torch.tensor(one) for name, one in checkpoint.weights.items()
    }


def fill(module: nn.Module, state: dict[str, Any], checkpoint: Checkpoint, name: str) -> None:
    """Load weights that came from the checkpoint into the network of this name."""
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(
            f"The weights of the network {plain(checkpoint.network)} do not fit {plain(name)}. "
            "Give network (--network) the one that they came from."
        ) from error
