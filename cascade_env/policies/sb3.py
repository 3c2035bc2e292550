"""An SB3 model as a torch module of plain observations, which repeats what it saw in training."""

import inspect
import warnings
from itertools import product
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import Tensor, nn

from cascade_env.errors import InputError, quoted
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import (
    HAND_AT,
    LAYOUTS,
    bounds,
    layout_of,
    observation_sections,
    size_of,
)
from cascade_env.game.rules import MIN_PLAYERS
from cascade_env.policies.torch_policy import TorchPolicy

_KEYS = ("observation", "action_mask")
#: Every number that an observation can hold.
_INT8 = np.arange(-128, 128).astype(np.int8)


class SB3Policy(TorchPolicy):
    """What `from_sb3` returns."""

    network: "SB3Network"

    def __init__(self, model: BaseAlgorithm, argmax: bool = False) -> None:
        if not isinstance(model, BaseAlgorithm):
            raise InputError(f"{quoted(model)} is no SB3 model. Give one such as a MaskablePPO.")
        network = SB3Network(model)
        argmax = argmax or network.gives_q_values
        name = type(model).__name__
        super().__init__(network, network.kind, argmax=argmax, name=name, face_up=network.face_up)
        #: The names of the opponents in its environment, if it still has one.
        self.opponent_names = {name for one in of_envs(model, "lineup_names") for name in one}


class SB3Network(nn.Module):
    """Gives logits or Q-values, and a value, through the policy's own methods."""

    def __init__(self, model: BaseAlgorithm) -> None:
        super().__init__()
        self.policy: Any = model.policy
        #: The form of its observations, and the keys that the policy gets, in their order.
        self.kind, self.face_up, self._keys = _form(model)
        self._is_dict = hasattr(model.observation_space, "spaces")
        wrapper = model.get_vec_normalize_env()
        self._normalizer = wrapper if wrapper is not None and wrapper.norm_obs else None
        self.gives_q_values = hasattr(self.policy, "q_net") or hasattr(self.policy, "quantile_net")
        actor = getattr(self.policy, "get_distribution", None)
        if hasattr(self.policy, "lstm_actor") or not (actor or self.gives_q_values):
            raise InputError(
                f"The algorithm of this model, with its {type(self.policy).__name__}, cannot be "
                "seated. Use MaskablePPO, PPO, A2C, TRPO, DQN or QRDQN, or train a recurrent "
                "network with cascade train."
            )
        self._takes_masks = actor and "action_masks" in inspect.signature(actor).parameters
        #: (N, features) the observations of its last step of training, if it kept them.
        self.last_observations = self._check_last_observations(model)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        seen, held = self._seen(x), x[:, HAND_AT : HAND_AT + NUM_CARDS] > 0
        if self.gives_q_values:
            network = getattr(self.policy, "q_net", None) or self.policy.quantile_net
            values = network(seen).unflatten(-1, (-1, NUM_CARDS)).flatten(1, -2).mean(1)
            best = values.masked_fill(~held, -torch.inf).amax(1)
            return values, best.where(held.any(1), 0)
        masks = {"action_masks": held} if self._takes_masks else {}
        logits = self.policy.get_distribution(seen, **masks).distribution.logits
        return logits, self.policy.predict_values(seen)[:, 0]

    def _seen(self, x: Tensor) -> Tensor | dict[str, Tensor]:
        """The observations as a dict, plain or flattened, and perhaps normalised."""
        both = dict(zip(_KEYS, (x, x[:, HAND_AT : HAND_AT + NUM_CARDS]), strict=True))
        parts = {key: both[key] for key in self._keys}
        if not self._is_dict:
            parts = {"flat": torch.cat(list(parts.values()), dim=1)}
        if self._normalizer:
            # The wrapper itself says what becomes of each number, in a table that can be exported.
            every = {key: _INT8[:, None].repeat(part.shape[1], 1) for key, part in parts.items()}
            normalize: Any = self._normalizer.normalize_obs
            tables = normalize(every) if self._is_dict else {"flat": normalize(every["flat"])}
            for key, part in parts.items():
                parts[key] = torch.tensor(tables[key]).to(x).gather(0, part.long() + 128)
        return parts if self._is_dict else parts["flat"]

    def _check_last_observations(self, model: BaseAlgorithm) -> np.ndarray | None:
        last, raw = model._last_obs, model._last_original_obs
        seen: Any = raw if self._normalizer or last is None else last
        # Loading with an env forgets `last`. On policy, only VecNormalize leaves `raw` behind.
        was_wrapped = raw is not None and not hasattr(model, "replay_buffer")
        if last is None and was_wrapped and model.get_vec_normalize_env() is None:
            warnings.warn(
                "This model learned inside a VecNormalize that it now lacks, and gets plain "
                "observations. Load it into that VecNormalize, or without an env to have it "
                "checked.",
                stacklevel=2,
            )
        if seen is None:
            return None
        first = NUM_CARDS * self._keys.index("observation")
        end = first + size_of(self.kind, self.face_up)
        rows = seen["observation"] if self._is_dict else seen[:, first:end]
        if not _could_be_observed(rows, self.kind, self.face_up):
            raise InputError(
                "This model learned from observations that VecNormalize or another wrapper had "
                "changed, and would be played on others. Load it into its VecNormalize and give it "
                "to from_sb3, train it on plain observations, or write a policy that repeats the "
                "wrapper."
            )
        return rows


def of_envs(model: BaseAlgorithm, attribute: str) -> list[Any]:
    """An attribute of each of the model's environments, if it has open ones with that attribute."""
    env = model.get_env()
    is_open = env is not None and not getattr(env.unwrapped, "closed", False)
    return env.get_attr(attribute) if env and is_open and env.has_attr(attribute) else []


def _form(model: BaseAlgorithm) -> tuple[str, bool, tuple[str, ...]]:
    space: Any = model.observation_space
    parts: dict[str, Space] = getattr(space, "spaces", {"observation": space})
    has_our_keys = isinstance(parts, dict) and {"observation"} <= parts.keys() <= set(_KEYS)
    if has_our_keys and getattr(model.action_space, "n", 0) == NUM_CARDS:
        for face_up, kind in product((False, True), LAYOUTS):
            if parts["observation"].shape == (size_of(kind, face_up),):
                return kind, face_up, tuple(parts)
            highs = bounds(layout_of(kind, face_up))[1], np.ones(NUM_CARDS)
            high = dict(zip(_KEYS, highs, strict=True))
            for keys in _KEYS, _KEYS[::-1]:  # if it is flattened, the bounds tell in which order
                if np.array_equal(getattr(space, "high", ()), np.hstack([high[k] for k in keys])):
                    return kind, face_up, keys
    raise InputError(
        "This model's spaces are not Cascade's, so a wrapper or another environment shaped them. "
        "Train it with no wrapper that stacks or adds to observations or changes actions, or write "
        "a policy that repeats the wrapper."
    )


def _could_be_observed(rows: np.ndarray, kind: str, face_up: bool) -> bool:
    (low, high), at = bounds(layout_of(kind, face_up), MIN_PLAYERS), observation_sections(kind)
    hand, pile, turn, size = (
        rows[:, at[key]].sum(1) for key in ("hand", "pile", "turn", "hand_size")
    )
    in_bounds = (rows == np.clip(np.round(rows), low, high)).all()
    return bool(in_bounds and (pile == turn).all() and (hand + pile == size).all())
