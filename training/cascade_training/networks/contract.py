"""Any torch module as the agent: making it, checking its shapes and running it over matches."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import nn

from cascade_env.agents.encoders import plane_count
from cascade_env.errors import InputError, plain, quoted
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
    if recipe.network == "gru":
        return Gru(features, choices, recipe.hidden)
    if recipe.network == "attention":
        return Attention(features, choices, recipe.hidden, planes=plane_count(recipe.observation))
    maker, arguments = find("network", recipe.network)
    with blaming("network", recipe.network, _CONTRACT):
        is_made = isinstance(maker, nn.Module)
        network = copy.deepcopy(maker) if is_made else maker(features, choices, **arguments)
    if not isinstance(network, nn.Module):
        raise InputError(
            f"The network {plain(recipe.network)} is {quoted(network)}, no torch module."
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
    check_parameters(network, name)
    if is_recurrent(network) and hasattr(network, "unroll"):
        _check_unroll(network, name, features)


def _check_unroll(network: Any, name: str, features: int) -> None:
    """It learns through `unroll` and plays through `forward`, so the two must agree."""
    inputs = torch.rand(3, 4, features, generator=torch.Generator().manual_seed(0))
    with blaming("network", name, _CONTRACT), evaluating(network):
        at_once, by_turn = unroll(network, inputs), _turn_by_turn(network, inputs)
    for one, other in zip(at_once[:2], by_turn[:2], strict=True):
        if one.shape != other.shape or not torch.allclose(one, other, 1e-3, 1e-4):
            raise InputError(
                f"The unroll of the network {plain(name)} gives other outputs than its forward "
                "does turn by turn. Mend it, or remove it."
            )


def check_parameters(module: nn.Module, name: str) -> None:
    """Refuse what could be neither saved nor optimised."""
    for key, parameter in module.named_parameters():
        if nn.parameter.is_lazy(parameter):
            raise InputError(
                f"The lazy layer {plain(key)} of {plain(name)} was never called. Give it its sizes."
            )
        if parameter.grad is not None and parameter.grad.is_sparse:
            raise InputError(
                f"{plain(key)} of {plain(name)} has sparse gradients. Set sparse=False."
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
    return Passed(logits, value, _last(latents, features), *after)


def unroll(network: Any, features: torch.Tensor) -> Passed:
    """A recurrent network over whole matches, (B, T, features), with gradients through time."""
    if not hasattr(network, "unroll"):
        return _turn_by_turn(network, features)
    state = network.initial_state(len(features)).to(features.device)
    with _latents(network) as latents:
        logits, value, _ = network.unroll(features, state)
    return Passed(logits, value, _last(latents, features))


def _last(latents: list[Any], features: torch.Tensor) -> torch.Tensor | None:
    """The head's last input, if that is a tensor with the leading axes of the features."""
    axes = features.shape[:-1]
    fits = latents and torch.is_tensor(latents[-1]) and latents[-1].shape[: len(axes)] == axes
    return latents[-1] if fits else None


def _turn_by_turn(network: Any, features: torch.Tensor) -> Passed:
    turns, state = [], None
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
