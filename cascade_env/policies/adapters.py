"""Policies made from a function of one game, or from an SB3 model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cascade_env.engine.sampling import sample_rows
from cascade_env.engine.view import View
from cascade_env.errors import InputError, require
from cascade_env.game.cards import NUM_CARDS, parse_card
from cascade_env.game.layouts import SIZES


class FunctionPolicy:
    """Calls a function once per game."""

    def __init__(self, function: Callable[[View, np.random.Generator], Any]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        view.require_pick()
        picks = [parse_card(self.function(view[game], rng)) for game in range(len(view))]
        return np.array(picks, np.int64)


def from_function(function: Callable[[View, np.random.Generator], Any]) -> FunctionPolicy:
    """A policy from `function(view, rng)`, which sees a view of one game and returns one card.

    The card is an id or a name. This works as a decorator too.
    """
    return FunctionPolicy(function)


class SB3Policy:
    """An SB3 actor-critic model, masked to the hand and sampled with the caller's generator."""

    def __init__(self, model: Any, argmax: bool = False) -> None:
        self.model, self.argmax = model, argmax
        self.name = type(model).__name__
        space = model.observation_space
        self._takes_dict = hasattr(space, "spaces")
        shape = getattr(space.spaces.get("observation") if self._takes_dict else space, "shape", ())
        kinds = [kind for kind, size in SIZES.items() if shape == (size,)]
        if not kinds or getattr(model.action_space, "n", 0) != NUM_CARDS:
            raise InputError(
                "This model's spaces are not Cascade's. Train it on Cascade-v0 or SelfPlayVecEnv, "
                "with no wrapper that changes observations or actions."
            )
        self.observation = kinds[0]

    def _inputs(self, view: View) -> Any:
        observation: Any = view.observe(self.observation)
        if self._takes_dict:
            observation = {"observation": observation, "action_mask": view.action_mask}
        self.model.policy.set_training_mode(False)
        return self.model.policy.obs_to_tensor(observation)[0]

    def probabilities(self, view: View) -> np.ndarray:
        """(B, 52) the chance of each pick."""
        view.require_pick()
        with require("torch", "train", "An SB3 policy").no_grad():
            logits = self.model.policy.get_distribution(self._inputs(view)).distribution.logits
        logits = np.where(view.action_mask, logits.cpu().numpy().astype(np.float64), -np.inf)
        if self.argmax:
            return np.eye(NUM_CARDS)[logits.argmax(axis=1)]
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    def value(self, view: View) -> np.ndarray:
        """(B,) the model's estimate of its own training return."""
        with require("torch", "train", "An SB3 policy").no_grad():
            return self.model.policy.predict_values(self._inputs(view)).cpu().numpy()[:, 0]

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        return sample_rows(self.probabilities(view), rng.random(len(view)))


def from_sb3(model: Any, argmax: bool = False) -> SB3Policy:
    """A policy from a MaskablePPO, PPO or A2C model. It samples unless `argmax` is set."""
    return SB3Policy(model, argmax)
