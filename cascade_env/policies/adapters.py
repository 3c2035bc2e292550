"""Policies made from a function of one game, or from an SB3 model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cascade_env.engine.sampling import sample_rows
from cascade_env.engine.view import View
from cascade_env.errors import InputError, PolicyError, quoted, require
from cascade_env.game.cards import NUM_CARDS, parse_card
from cascade_env.policies.model_inputs import ModelInputs

ALGORITHMS = "MaskablePPO, PPO, A2C, TRPO, DQN or QRDQN"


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
    """An SB3 model, masked to the hand and sampled with the caller's generator."""

    def __init__(self, model: Any, argmax: bool = False) -> None:
        self.model, self.name = model, type(model).__name__
        if not hasattr(model, "policy") or not hasattr(model, "observation_space"):
            raise InputError(f"{quoted(model)} is no SB3 model. Give one such as a MaskablePPO.")
        self.inputs = ModelInputs(model)
        self.observation = self.inputs.kind
        policy = model.policy
        self._values = getattr(policy, "q_net", getattr(policy, "quantile_net", None))
        if hasattr(policy, "lstm_actor") or not (
            self._values or hasattr(policy, "get_distribution")
        ):
            raise InputError(
                f"The algorithm of this model, with its {type(policy).__name__}, cannot be seated. "
                f"Use {ALGORITHMS}, or train a recurrent network with cascade train."
            )
        self.argmax = argmax or self._values is not None

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, state["model"], state["argmax"])
        self.name = state["name"]

    def probabilities(self, view: View) -> np.ndarray:
        """(B, 52) the chance of each pick."""
        view.require_pick()
        logits = self._logits(view)
        if self.argmax:
            return np.eye(NUM_CARDS)[logits.argmax(axis=1)]
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    def value(self, view: View) -> np.ndarray:
        """(B,) the model's estimate of its own training return."""
        if self._values is not None:
            return self._logits(view).max(axis=1)
        return self._run(self.model.policy.predict_values, view)[:, 0]

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        return sample_rows(self.probabilities(view), rng.random(len(view)))

    def _logits(self, view: View) -> np.ndarray:
        def forward(inputs: Any) -> Any:
            if self._values is None:
                return self.model.policy.get_distribution(inputs).distribution.logits
            return self._values(inputs).reshape(len(view), -1, NUM_CARDS).mean(1)

        try:
            logits = self._run(forward, view).astype(np.float64)
        except ValueError as error:  # torch's own check of the logits
            if "constraint" not in str(error):
                raise
            logits = np.array(np.nan)
        if np.isnan(logits).any() or np.isposinf(logits).any():
            raise PolicyError(
                f"The outputs of the {self.name} model are not finite. If training diverged, lower "
                "its learning rate."
            )
        return np.where(view.action_mask, logits, -np.inf)

    def _run(self, forward: Callable[[Any], Any], view: View) -> np.ndarray:
        policy = self.model.policy
        policy.set_training_mode(False)
        with require("torch", "train", "An SB3 policy").no_grad():
            return forward(policy.obs_to_tensor(self.inputs.of(view))[0]).cpu().numpy()


def from_sb3(model: Any, argmax: bool = False) -> SB3Policy:
    """A policy from a MaskablePPO, PPO, A2C, TRPO, DQN or QRDQN model.

    It samples unless `argmax` is set, or the model learned Q-values. It gets its observations as
    in training: as a dict, plain or flattened, and through a live model's `VecNormalize`. A model
    whose last observations in training were changed in any other way is refused.
    """
    return SB3Policy(model, argmax)
