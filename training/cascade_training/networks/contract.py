"""Any torch module as the agent: making it, and checking that it can learn."""

import copy
from dataclasses import replace

import torch
from torch import nn

from cascade_env.errors import InputError, plain, quoted
from cascade_env.policies.modules import CONTRACT, check_module
from cascade_training.networks.shipped import Attention, Gru
from cascade_training.plugins import blaming, find
from cascade_training.recipe import Recipe


def make_network(recipe: Recipe, features: int, choices: int) -> nn.Module:
    """The recipe's network, other than `mlp`. It draws from the global generators."""
    if recipe.network == "gru":
        return Gru(features, choices, recipe.hidden)
    if recipe.network == "attention":
        return Attention(features, choices, recipe.hidden, planes=recipe.encoding.planes)
    maker, arguments = find("network", recipe.network)
    with blaming("network", recipe.network, f"It is made as Net(features, choices). {CONTRACT}"):
        is_made = isinstance(maker, nn.Module)
        network = copy.deepcopy(maker) if is_made else maker(features, choices, **arguments)
    if not isinstance(network, nn.Module):
        raise InputError(
            f"The network {plain(recipe.network)} is {quoted(network)}, no torch module."
        )
    rules = replace(recipe.rules, num_players=recipe.sizes[0])
    logits = check_module(network, recipe.network, recipe.encoding, rules).logits
    check_parameters(network, recipe.network)
    if logits.min() >= 0 and (logits.sum(-1) - 1).abs().max() < 1e-4:
        raise InputError(
            f"The network {plain(recipe.network)} gives probabilities, where logits are needed. "
            "Remove its last softmax: the trainer masks the logits and then applies one."
        )
    return network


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
