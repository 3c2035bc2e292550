"""The recipe's algorithm and added losses, as one loss."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from cascade_env._support.seeding import derive_seed
from cascade_env.errors import InputError, plain, quoted
from cascade_env.policies.spec import CodeSpec, Spec
from cascade_training.algorithms.batch import Batch
from cascade_training.algorithms.rules import DMC, MMD, PPO, Algorithm
from cascade_training.plugins import blaming, find, seeded
from cascade_training.recipe import Code, Recipe

_SHIPPED = {"ppo": PPO, "mmd": MMD, "dmc": DMC}
_FIXES = {
    "algorithm": "Subclass cascade_training.Algorithm, and return one number from loss(batch).",
    "loss": "A loss is a function of a cascade_training.Batch, or a module, that gives one number.",
}


class Objective:
    def __init__(self, recipe: Recipe) -> None:
        with seeded(derive_seed(recipe.seed, "objective")):
            self.algorithm = _algorithm(recipe)
            self._terms = {text: _term(text) for text in recipe.loss}
        short = [_short_name(text) for text in recipe.loss]
        self._labels = dict(
            zip(recipe.loss, short if len(set(short)) == len(short) else recipe.loss, strict=True)
        )
        self._name = recipe.algorithm

    def modules(self) -> list[nn.Module]:
        """The parts that can have weights."""
        return [self.algorithm, *(t for t in self._terms.values() if isinstance(t, nn.Module))]

    def __call__(self, batch: Batch, rehearsing: bool = False) -> Tensor:
        """While `rehearsing`, each part must be finite and have a gradient by itself."""
        total = _scalar("algorithm", self._name, self.algorithm.loss, batch, rehearsing)
        for text, term in self._terms.items():
            value = _scalar("loss", text, term, batch, rehearsing)
            batch.log(f"loss/{self._labels[text]}", value)
            total = total + value
        return total


def _algorithm(recipe: Recipe) -> Algorithm:
    name = recipe.algorithm
    maker, arguments = (_SHIPPED[name], {}) if name in _SHIPPED else find("algorithm", name)
    if not (inspect.isclass(maker) and issubclass(maker, Algorithm)):
        raise InputError(f"The algorithm {plain(name)} is {quoted(maker)}. {_FIXES['algorithm']}")
    with blaming("algorithm", name, "It is made as Class(recipe)."):
        return maker(recipe, **arguments)


def _term(text: str) -> Any:
    found, arguments = find("loss", text)
    with blaming("loss", text, _FIXES["loss"]):
        if inspect.isclass(found):
            return found(**arguments)
        # A copy, or a second run in this process would start from the first one's weights.
        return (
            copy.deepcopy(found)
            if isinstance(found, nn.Module)
            else functools.partial(found, **arguments)
        )


def _scalar(
    what: str, name: str, compute: Callable[[Batch], Any], batch: Batch, rehearsing: bool
) -> Tensor:
    with blaming(what, name, _FIXES[what]):
        value = compute(batch)
    if not isinstance(value, torch.Tensor) or value.numel() != 1:
        given = (
            f"a tensor of shape {tuple(value.shape)}" if torch.is_tensor(value) else quoted(value)
        )
        raise InputError(f"The {what} {plain(name)} returned {given}. {_FIXES[what]}")
    if rehearsing and not value.isfinite():
        raise InputError(
            f"The {what} {plain(name)} is {value.item()} at the start. Mind the choices that are "
            "not batch.legal."
        )
    if rehearsing and (value.requires_grad or what == "algorithm"):
        with blaming(what, name, "Its gradient must be computable."):
            value.backward(retain_graph=True)
    return value.reshape(())


def _short_name(text: str) -> str:
    """Its label, or else its name within its file."""
    if isinstance(text, Code):
        return text.partition(":")[2].rpartition(".")[2]
    spec = Spec.parse(text)
    return spec.attribute if isinstance(spec, CodeSpec) and spec.label == spec.text else spec.label


def check_behaviour(name: str, probs: Tensor, legal: Tensor) -> None:
    fits = probs.shape == legal.shape and (probs >= 0).all() and (probs[~legal] == 0).all()
    if not (fits and ((probs.sum(1) - 1).abs() < 1e-3).all()):
        raise InputError(
            f"The behaviour of the algorithm {plain(name)} must give (N, choices) chances that "
            "sum to 1, and are 0 where a choice is not legal."
        )
