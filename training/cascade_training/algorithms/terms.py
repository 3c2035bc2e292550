"""The terms of a recipe's loss: its algorithm and its added losses, loaded and checked."""

import copy
import functools
import inspect
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cascade_env.errors import InputError, plain, quoted
from cascade_env.policies.spec import CodeSpec, Spec
from cascade_training.algorithms.batch import Batch
from cascade_training.algorithms.methods import DMC, MMD, PPO, Algorithm
from cascade_training.networks.contract import check_learns
from cascade_training.plugins import blaming, find
from cascade_training.recipe import Code, Recipe

DIVERGED = "Training diverged. Start again with a lower learning_rate."
_SHIPPED = {"ppo": PPO, "mmd": MMD, "dmc": DMC}
_FIXES = {
    "algorithm": "Subclass cascade_training.Algorithm, and return one number from loss(batch).",
    "loss": "A loss is a function of a cascade_training.Batch, or a module, that gives one number.",
}


class Term(NamedTuple):
    #: "algorithm" or "loss".
    what: str
    #: As the recipe names it.
    name: str
    #: The `Algorithm`, or the loss's function or module.
    code: Any
    #: What an added loss is logged as.
    label: str = ""

    def __call__(self, batch: Batch) -> Tensor:
        with blaming(self.what, self.name, _FIXES[self.what]):
            value = self.code(batch) if self.label else self.code.loss(batch)
        if not torch.is_tensor(value) or value.numel() != 1:
            is_tensor = torch.is_tensor(value)
            given = f"a tensor of shape {tuple(value.shape)}" if is_tensor else quoted(value)
            raise InputError(
                f"The {self.what} {plain(self.name)} returned {given}. {_FIXES[self.what]}"
            )
        if self.label:
            batch.log(f"loss/{self.label}", value)
        return value.reshape(())

    def rehearse(self, batch: Batch, trained: nn.Module) -> None:
        """Raise `InputError` unless it is finite, and by itself gives `trained` a gradient."""
        if not (value := self(batch)).isfinite():
            raise InputError(
                f"The {self.what} {plain(self.name)} is {value.item()} at the start. Mind the "
                "choices that are not batch.legal."
            )
        check_learns(self.what, self.name, value, trained)
        with blaming(self.what, self.name, "Its gradient must be computable."):
            value.backward(retain_graph=True)


def load_terms(recipe: Recipe) -> list[Term]:
    """The algorithm, and then the added losses. They draw from the global generators."""
    name = recipe.algorithm
    maker, arguments = (_SHIPPED[name], {}) if name in _SHIPPED else find("algorithm", name)
    if not (inspect.isclass(maker) and issubclass(maker, Algorithm)):
        raise InputError(f"The algorithm {plain(name)} is {quoted(maker)}. {_FIXES['algorithm']}")
    with blaming("algorithm", name, "It is made as Class(recipe)."):
        algorithm = Term("algorithm", name, maker(recipe, **arguments))
    losses = list(map(_load_loss, recipe.loss))
    short = list(map(_short_name, recipe.loss))
    labels = short if len(set(short)) == len(short) else recipe.loss
    added = zip(recipe.loss, losses, labels, strict=True)
    return [algorithm, *(Term("loss", *parts) for parts in added)]


def _load_loss(text: str) -> Any:
    found, arguments = find("loss", text)
    with blaming("loss", text, _FIXES["loss"]):
        if inspect.isclass(found):
            return found(**arguments)
        if isinstance(found, nn.Module):  # a copy, or a second run would start from these weights
            return copy.deepcopy(found)
        return functools.partial(found, **arguments)


def _short_name(text: str) -> str:
    """Its label, or else its name within its file."""
    if isinstance(text, Code):
        return text.partition(":")[2].rpartition(".")[2]
    spec = Spec.parse(text)
    return spec.attribute if isinstance(spec, CodeSpec) and spec.label == spec.text else spec.label


def behaviour(algorithm: Term, logits: Tensor, legal: np.ndarray, progress: float) -> np.ndarray:
    """The (N, choices) chances with which the algorithm picks, checked."""
    with blaming("algorithm", algorithm.name, "Check its behaviour()."):
        mask = torch.from_numpy(legal).to(logits.device)
        chances = algorithm.code.behaviour(logits, mask, progress).cpu().numpy()
    if not np.isfinite(chances.sum()):
        raise InputError(DIVERGED)
    if algorithm.name not in _SHIPPED and not (
        chances.shape == legal.shape
        and chances.min() >= 0
        and not chances[~legal].any()
        and np.allclose(chances.sum(1), 1, atol=1e-3)
    ):
        raise InputError(
            f"The behaviour of the algorithm {plain(algorithm.name)} must give (N, choices) "
            "chances that sum to 1, and are 0 where a choice is not legal."
        )
    return chances
