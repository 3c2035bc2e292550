"""Policies made from a function of one game, from one with a state, or from an SB3 model."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from cascade_env.agents.recurrence import States, Step
from cascade_env.engine.asking import ask_probabilities
from cascade_env.engine.sampling import sample_rows
from cascade_env.engine.statefulness import picking, watch
from cascade_env.engine.view import View
from cascade_env.errors import InputError, PolicyError, plain, quoted, require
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


class RecurrentPolicy:
    """Draws from the probabilities of a function with a state."""

    def __init__(self, step: Step[Any], initial_state: Callable[[int], Any]) -> None:
        self.step, self.initial_state, self._states = step, initial_state, States()
        self.name = getattr(step, "__name__", type(step).__name__)

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        view.require_pick()
        return sample_rows(ask_probabilities(self, self.name, view), rng.random(len(view)))

    def probabilities(self, view: View) -> np.ndarray:
        """(B, 52) the chance of each pick."""
        view.require_pick()
        chances = self._states.answer(view, self.initial_state, self._step)
        is_torch = hasattr(chances, "detach")
        return np.array(chances.detach().cpu().double().numpy() if is_torch else chances, float)

    def _step(self, view: View, state: Any) -> tuple[Any, Any]:
        outputs = self.step(view, state)
        if not (isinstance(outputs, tuple | list) and len(outputs) == 2):
            raise PolicyError(
                f"{plain(self.name)} returned {quoted(outputs)}. Return a pair: the (games, 52) "
                "probabilities, and the next state."
            )
        return outputs[0], outputs[1]


def from_recurrent(step: Step[Any], initial_state: Callable[[int], Any]) -> RecurrentPolicy:
    """Make a policy from a function with a state, in torch, JAX or NumPy.

    Each seat gets its own state, at one step a turn. For a view from the middle of a match, the
    earlier turns are stepped through first. Make a new policy once the function's weights change.

    Args:
        step: `step(view, state)` returns (B, 52) probabilities, which are 0 outside the hand, and
            the next state. A state is an array or a tuple of arrays.
        initial_state: `initial_state(B)` returns the state of B games at the start of a match.

    Returns:
        A policy with `probabilities`.
    """
    if not (callable(step) and callable(initial_state)):
        raise InputError(
            f"from_recurrent takes two functions, not {quoted((step, initial_state))}. Give "
            "step(view, state), and initial_state(games) as in lambda games: np.zeros((games, 8))."
        )
    return RecurrentPolicy(step, initial_state)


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
