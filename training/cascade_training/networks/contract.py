"""Any torch module as the agent: making it, checking its shapes and running it over matches."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import nn

from cascade_env.errors import InputError, plain, quoted
from cascade_env.policies.torch_policy import evaluating
from cascade_training.networks.shipped import Attention, Gru
from cascade_training.plugins import blaming, find
from cascade_training.recipe import Recipe

_CONTRACT = (
    "A network is made as Net(features, choices). Its forward(x) returns logits and a value; with "
    "initial_state(batch), its forward(x, state) returns logits, a value and the next state. A "
    "dict of extras may follow."
)


class Passed(NamedTuple):
    """A network's outputs for (B, features), or with a time axis after B."""

    logits: torch.Tensor
    value: torch.Tensor
    #: What its submodule `head` was given, if it has one.
    latent: torch.Tensor | None
    #: The dict that it returned last, if it did.
    extras: dict[str, torch.Tensor]
    state: torch.Tensor | None = None


def split_extras(outputs: Any) -> tuple[Any, dict[str, Any]]:
    """A network's outputs without the dict that may end them, and that dict."""
    has_extras = isinstance(outputs, tuple | list) and outputs and isinstance(outputs[-1], Mapping)
    return (outputs[:-1], dict(outputs[-1])) if has_extras else (outputs, {})


def is_recurrent(network: nn.Module) -> bool:
    return hasattr(network, "initial_state")


def make_network(recipe: Recipe, features: int, choices: int) -> nn.Module:
    """The recipe's network, other than `mlp`. It draws from the global generators."""
    if recipe.network == "gru":
        return Gru(features, choices, recipe.hidden)
    if recipe.network == "attention":
        return Attention(features, choices, recipe.hidden, planes=recipe.encoding.planes)
    maker, arguments = find("network", recipe.network)
    with blaming("network", recipe.network, _CONTRACT):
        is_made = isinstance(maker, nn.Module)
        network = copy.deepcopy(maker) if is_made else maker(features, choices, **arguments)
    if not isinstance(network, nn.Module):
        raise InputError(
            f"The network {plain(recipe.network)} is {quoted(network)}, no torch module."
        )
    check_shapes(network, recipe.network, features, choices)
    with evaluating(network):
        logits = step(network, torch.zeros(2, features)).logits
    if logits.min() >= 0 and torch.allclose(logits.sum(1), logits.new_ones(2), atol=1e-4):
        raise InputError(
            f"The network {plain(recipe.network)} gives probabilities, where logits are needed. "
            "Remove its last softmax: the trainer masks the logits and then applies one."
        )
    return network


def check_shapes(network: Any, name: str, features: int, choices: int) -> None:
    """Raise an `InputError` unless the network keeps the contract, for one game and for several."""
    for batch in 3, 1:
        with blaming("network", name, _CONTRACT), evaluating(network):
            state = [network.initial_state(batch)] if is_recurrent(network) else []
            outputs, extras = split_extras(network(torch.zeros(batch, features), *state))
        for key, extra in extras.items():
            if not torch.is_tensor(extra) or extra.shape[:1] not in ((), (batch,)):
                raise InputError(
                    f"The extra {quoted(key)} of the network {plain(name)} is {_shapes(extra)} for "
                    f"a batch of {batch}. Give a tensor with a row for each game, or with no axis. "
                    "A loss finds weights in batch.network."
                )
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
    _check_routes(network, name, features)


def _check_routes(network: Any, name: str, features: int) -> None:
    """A game's outputs must be the same alone as in a batch, and through `unroll` as by turn."""
    generator = torch.Generator().manual_seed(0)
    inputs = torch.rand(5, 4, features, generator=generator)
    weights = copy.deepcopy(network.state_dict())
    with blaming("network", name, _CONTRACT), evaluating(network):
        for parameter in network.parameters():  # weights that start at zero would hide a fault
            parameter += 0.02 * torch.randn(parameter.shape, generator=generator)
        by_turn, alone = _turn_by_turn(network, inputs), _turn_by_turn(network, inputs[2:3])
        at_once = step(network, inputs) if is_recurrent(network) else by_turn
    network.load_state_dict(weights)
    if not _alike([output[2:3] for output in by_turn[:2]], alone[:2]):
        raise InputError(
            f"The network {plain(name)} gives a game other outputs alone than in a batch. Keep the "
            "rows apart, as batch_first=True does in torch's attention and recurrent layers, and "
            "use no randomness or counters in eval mode."
        )
    is_whole = _shapes(at_once.extras) == _shapes(by_turn.extras)
    if not (is_whole and _alike(at_once[:2], by_turn[:2])):
        raise InputError(
            f"The unroll of the network {plain(name)} gives other outputs than its forward "
            "does turn by turn. Mend it, or remove it."
        )


def _alike(ours: Sequence[torch.Tensor], theirs: Sequence[torch.Tensor]) -> bool:
    """Equal but for rounding, which grows with the size of a typical output."""
    for one, other in zip(ours, theirs, strict=True):
        rounding = 1e-4 * (1 + other.abs().nan_to_num(0, 0).median().item())
        if one.shape != other.shape or not torch.allclose(one, other, 1e-3, rounding, True):
            return False
    return True


def check_learns(what: str, name: str, output: torch.Tensor, trained: nn.Module) -> None:
    """Refuse an output whose gradient reaches no weight of `trained`, or reaches one outside it."""
    nodes, waiting = set(), [output.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in nodes:
            nodes.add(node)
            waiting += [before for before, _ in node.next_functions]
    leaves = {output, *(getattr(node, "variable", None) for node in nodes)}
    weights = {leaf for leaf in leaves if isinstance(leaf, nn.Parameter) and leaf.requires_grad}
    if weights - set(trained.parameters()):
        raise InputError(
            f"The {what} {plain(name)} uses weights that are not registered, so they would never "
            "be trained or saved. Make them attributes of its module, with nn.ModuleList or "
            "nn.ModuleDict for several. Call a frozen network under torch.no_grad()."
        )
    if not weights:
        raise InputError(
            f"The {what} {plain(name)} gives no gradient, so nothing would learn from it. Look "
            "for argmax, comparisons, detach, item and NumPy. For a term that is off for now, "
            "return 0 * batch.value.sum()."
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
    if isinstance(value, dict):
        return {key: _shapes(one) for key, one in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_shapes, value))
    return tuple(value.shape) if isinstance(value, torch.Tensor) else type(value).__name__


def step(network: Any, features: torch.Tensor, state: torch.Tensor | None = None) -> Passed:
    """One turn, or a recurrent network's whole matches as (B, T, features).

    A recurrent network without a `state` starts a match.
    """
    if features.ndim == 3 and not hasattr(network, "unroll"):
        return _turn_by_turn(network, features)
    if is_recurrent(network) and state is None:
        state = network.initial_state(len(features)).to(features.device)
    forward = network.unroll if features.ndim == 3 else network
    seen: list[Any] = [None]
    with ExitStack() as hooks:
        if isinstance(head := getattr(network, "head", None), nn.Module):
            hooks.enter_context(head.register_forward_pre_hook(lambda _, x: seen.extend(x[:1])))
        outputs = forward(features) if state is None else forward(features, state)
    (logits, value, *after), extras = split_extras(outputs)
    axes, latent = features.shape[:-1], seen[-1]
    fits = torch.is_tensor(latent) and latent.shape[: len(axes)] == axes
    return Passed(logits, value, latent if fits else None, extras, *after)


def _turn_by_turn(network: Any, features: torch.Tensor) -> Passed:
    turns, state = [], None
    for turn in features.unbind(1):
        turns.append(step(network, turn, state))
        state = turns[-1].state
    logits, values, seen, given, _ = zip(*turns, strict=True)
    by_turn = {key: [one[key] for one in given] for key in given[0]}
    extras = {
        k: torch.stack(v, 1) if v[0].ndim else torch.stack(v).mean() for k, v in by_turn.items()
    }
    latent = None if seen[0] is None else torch.stack(seen, 1)
    return Passed(torch.stack(logits, 1), torch.stack(values, 1), latent, extras)
