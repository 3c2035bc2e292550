"""Any torch module as the agent: making it, checking its shapes and running it over matches."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import nn

from cascade_env.errors import InputError, plain, shown
from cascade_training.networks.shipped import Attention, Gru
from cascade_training.plugins import blaming, find
from cascade_training.recipe import Recipe

_CONTRACT = (
    "A network is made as Net(features, choices). Its forward(x) returns logits and a value; with "
    "initial_state(batch), its forward(x, state) returns logits, a value and the next state."
)


class Passed(NamedTuple):
    """A network's outputs for (B, features), or with a time axis after B."""

    logits: torch.Tensor
    value: torch.Tensor
    #: What its submodule `head` was given, if it has one.
    latent: torch.Tensor | None
    state: torch.Tensor | None = None


def is_recurrent(network: nn.Module) -> bool:
    return hasattr(network, "initial_state")


def make_network(recipe: Recipe, features: int, choices: int) -> nn.Module:
    """The recipe's network, other than `mlp`. It draws from the global generators."""
    if recipe.network in ("gru", "attention"):
        return (Gru if recipe.network == "gru" else Attention)(features, choices, recipe.hidden)
    maker, arguments = find("network", recipe.network)
    with blaming("network", recipe.network, _CONTRACT):
        is_made = isinstance(maker, nn.Module)
        network = copy.deepcopy(maker) if is_made else maker(features, choices, **arguments)
    if not isinstance(network, nn.Module):
        raise InputError(
            f"The network {plain(recipe.network)} is {shown(network)}, no torch module."
        )
    check_shapes(network, recipe.network, features, choices)
    return network


def check_shapes(network: Any, name: str, features: int, choices: int) -> None:
    """Raise an `InputError` unless the network keeps the contract, for one game and for several."""
    for batch in 3, 1:
        with blaming("network", name, _CONTRACT), evaluating(network):
            state = [network.initial_state(batch)] if is_recurrent(network) else []
            outputs = network(torch.zeros(batch, features), *state)
        found = _shapes(outputs)
        kept = [(batch, *getattr(one, "shape", ())[1:]) for one in state]
        wanted = [(batch, choices), (batch,), *kept]
        if found != wanted or _shapes(state) != kept:
            raise InputError(
                f"For a batch of {batch}, the network {plain(name)} returned {found}"
                + (f" from the state {_shapes(state)[0]}" if state else "")
                + f", where the shapes {wanted} are needed. {_CONTRACT}"
            )


def _shapes(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return list(map(_shapes, value))
    return tuple(value.shape) if isinstance(value, torch.Tensor) else type(value).__name__


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """No gradients and no dropout. Each submodule gets its mode back."""
    modes = {module: module.training for module in network.modules()}
    try:
        with torch.no_grad():
            network.eval()
            yield
    finally:
        for module, training in modes.items():
            module.training = training


def step(network: Any, features: torch.Tensor, state: torch.Tensor | None) -> Passed:
    """One turn. A recurrent network without a `state` starts a match."""
    if is_recurrent(network) and state is None:
        state = network.initial_state(len(features)).to(features.device)
    with _latents(network) as latents:
        logits, value, *after = network(features) if state is None else network(features, state)
    return Passed(logits, value, latents[-1] if latents else None, *after)


def unroll(network: Any, features: torch.Tensor) -> Passed:
    """A recurrent network over whole matches, (B, T, features), with gradients through time."""
    state = network.initial_state(len(features)).to(features.device)
    with _latents(network) as latents:
        if hasattr(network, "unroll"):
            logits, value, _ = network.unroll(features, state)
            return Passed(logits, value, latents[-1] if latents else None)
    turns = []
    for turn in features.unbind(1):
        turns.append(step(network, turn, state))
        state = turns[-1].state
    logits, values, seen, _ = zip(*turns, strict=True)
    latent = None if seen[0] is None else torch.stack(seen, 1)
    return Passed(torch.stack(logits, 1), torch.stack(values, 1), latent)


@contextmanager
def _latents(network: nn.Module) -> Iterator[list[torch.Tensor]]:
    found: list[torch.Tensor] = []
    if not isinstance(head := getattr(network, "head", None), nn.Module):
        yield found
        return
    with head.register_forward_pre_hook(lambda _, inputs: found.extend(inputs[:1])):
        yield found
