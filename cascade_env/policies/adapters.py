"""Policies made from a function of one game, or from an SB3 model."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from cascade_env.engine.statefulness import picking, watch
from cascade_env.engine.view import View
from cascade_env.errors import require
from cascade_env.game.cards import parse_card

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

    from cascade_env.policies.torch_policy import TorchPolicy

ALGORITHMS = "MaskablePPO, PPO, A2C, TRPO, DQN or QRDQN"
PickOne = Callable[[View, np.random.Generator], int | str]


class FunctionPolicy:
    """Calls a function once per game."""

    def __init__(self, function: PickOne) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        view.require_pick()
        picks = []
        for game in range(len(view)):
            watch(self.function, self.name, one := view[game], picking)
            picks.append(parse_card(self.function(one, rng)))
        return np.array(picks, np.int64)


def from_function(function: PickOne) -> FunctionPolicy:
    """Make a policy from a function of one game. This works as a decorator too.

    Args:
        function: Called as `function(view, rng)` with a view of one game. It returns one card, as
            an id or a name.

    Returns:
        A policy that calls it for each game of a view.
    """
    return FunctionPolicy(function)


def from_sb3(model: "BaseAlgorithm", argmax: bool = False) -> "TorchPolicy":
    """Make a policy from a live Stable-Baselines3 model.

    The model gets its observations as in training: as a dict, plain or flattened, and through its
    `VecNormalize`. A model whose observations were changed in any other way is refused.

    Args:
        model: A MaskablePPO, PPO, A2C, TRPO, DQN or QRDQN model.
        argmax: Take the likeliest card instead of sampling. A model of Q-values always does.

    Returns:
        A policy with `probabilities` and `value`, which follows the model's further training.
    """
    require("stable_baselines3", "train", "An SB3 policy")
    from cascade_env.policies.sb3 import SB3Policy

    return SB3Policy(model, argmax)
