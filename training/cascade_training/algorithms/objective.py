"""The recipe's algorithm and added losses, as one loss."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from cascade_env._support.seeding import derive_seed
from cascade_env.errors import InputError, plain, shown
from cascade_env.policies import policy_name
from cascade_training.algorithms.batch import Batch
from cascade_training.algorithms.rules import DMC, MMD, PPO, Algorithm
from cascade_training.plugins import blaming, find, seeded
from cascade_training.recipe import Recipe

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
        self._name = recipe.algorithm

    def modules(self) -> list[nn.Module]:
        """The parts that can have weights."""
        return [self.algorithm, *(t for t in self._terms.values() if isinstance(t, nn.Module))]

    def __call__(self, batch: Batch) -> Tensor:
        total = _scalar("algorithm", self._name, self.algorithm.loss, batch)
        for text, term in self._terms.items():
            value = _scalar("loss", text, term, batch)
            batch.log(f"loss/{policy_name(text)}", value)
            total = total + value
        return total


def _algorithm(recipe: Recipe) -> Algorithm:
    name = recipe.algorithm
    maker, arguments = (_SHIPPED[name], {}) if name in _SHIPPED else find("algorithm", name)
    if not (inspect.isclass(maker) and issubclass(maker, Algorithm)):
        raise InputError(f"The algorithm {plain(name)} is {shown(maker)}. {_FIXES['algorithm']}")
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


def _scalar(what: str, name: str, compute: Callable[[Batch], Any], batch: Batch) -> Tensor:
    with blaming(what, name, _FIXES[what]):
        value = compute(batch)
    if not isinstance(value, torch.Tensor) or value.numel() != 1:
        given = (
            f"a tensor of shape {tuple(value.shape)}" if torch.is_tensor(value) else shown(value)
        )
        raise InputError(f"The {what} {plain(name)} returned {given}. {_FIXES[what]}")
    return value.reshape(())
