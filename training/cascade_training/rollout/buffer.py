"""SB3's rollout buffer, holding one whole match of every learning seat."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer

from cascade_training.rollout.learner_env import LearnerEnv


class Rollout(MaskableRolloutBuffer):
    """With one env the axes are SB3's usual (turn, seat).

    Several envs have matches of several lengths. The axes are then (step, 1), with one seat's
    match after another, and `episode_starts` marks where each begins.
    """

    def __init__(
        self, envs: Sequence[LearnerEnv], device: torch.device, gamma: float, gae_lambda: float
    ) -> None:
        self._envs = list(envs)
        self._bounds = [0, *itertools.accumulate(env.turns * env.num_envs for env in envs)]
        first = envs[0]
        steps, width = (first.turns, first.num_envs) if len(envs) == 1 else (self._bounds[-1], 1)
        spaces = first.observation_space, first.action_space
        super().__init__(steps, *spaces, device, gae_lambda, gamma, width)
        self.full, self.pos = True, steps
        # Each seat's match lies in one piece, so that a minibatch is a slice and needs no copy.
        self.observations = np.empty((width, steps, *self.obs_shape), np.float32).swapaxes(0, 1)
        #: For each env, further (turn, seat, ...) arrays by name.
        self.extras: dict[LearnerEnv, dict[str, np.ndarray]] = {env: {} for env in envs}
        for env in envs:
            self.store(env, 0, episode_starts=np.ones(env.num_envs))

    def store(self, env: LearnerEnv, turn: int, **arrays: np.ndarray) -> None:
        """Write one turn into the buffer's arrays of these names."""
        for name, array in arrays.items():
            self._part(env, name)[turn] = array

    def store_extras(self, env: LearnerEnv, turn: int, arrays: dict[str, np.ndarray]) -> None:
        """Write one turn into `extras`."""
        for name, array in arrays.items():
            if name not in (kept := self.extras[env]):
                shape = env.num_envs, env.turns, *array.shape[1:]
                kept[name] = np.empty(shape, array.dtype).swapaxes(0, 1)
            kept[name][turn] = array

    def compute_returns_and_advantage(self, last_values: Any = None, dones: Any = None) -> None:
        """GAE. Every match has ended, so there is no last value to add."""
        for env in self._envs:
            rewards, values = self._part(env, "rewards"), self._part(env, "values")
            episode = env.recipe.rules.hand_size if env.recipe.by_round else env.turns
            for turn in reversed(range(env.turns)):
                if (turn + 1) % episode == 0:
                    advantage = next_value = np.zeros(env.num_envs, np.float32)
                error = rewards[turn] + self.gamma * next_value - values[turn]
                advantage = error + self.gamma * self.gae_lambda * advantage
                self.store(env, turn, advantages=advantage, returns=advantage + values[turn])
                next_value = values[turn]
        self._as_computed = self.advantages.copy()

    def get(self, batch_size: int | None = None) -> Any:
        """SB3's minibatches. It flattens the arrays of its buffer, so it is given a copy."""
        return MaskableRolloutBuffer.get(copy.copy(self), batch_size)

    def tensors(self, env: LearnerEnv, normalize: bool = True) -> dict[str, torch.Tensor]:
        """One env's match with the axes (seat, turn), under the names of a `Batch`."""

        def take(name: str) -> np.ndarray:
            return np.ascontiguousarray(self._part(env, name))

        advantages, scale = take("advantages"), 1.0
        if normalize:
            advantages = advantages - advantages.mean()
            advantages /= (scale := advantages.std() + 1e-8)
        arrays = {
            "all_features": self._part(env, "observations"),
            "legal": take("action_masks") != 0,
            "action": take("actions")[..., 0].astype(np.int64),
            "old_log_prob": take("log_probs"),
            "reward": take("rewards"),
            "advantage": advantages,
            "returns": take("returns"),
            "win_share": np.tile(env.final_shares, (env.turns, 1)),
            **self.extras[env],
        }
        if "pick_values" in arrays:
            arrays["critic_value"] = values = take("values")
            if np.array_equal(self.advantages, self._as_computed):  # no callback changed them
                gains = arrays["pick_values"] - values[..., None]
                arrays["pick_advantages"] = gains * arrays["legal"] / scale
        if "opponents" in arrays:
            arrays |= env.outcomes()
        return {k: torch.from_numpy(v).to(self.device).swapaxes(0, 1) for k, v in arrays.items()}

    def _part(self, env: LearnerEnv, name: str) -> np.ndarray:
        """A (turn, seat, ...) view of one env's part of an array."""
        array, index = getattr(self, name), self._envs.index(env)
        if len(self._envs) == 1:
            return array
        part = array[self._bounds[index] : self._bounds[index + 1], 0]
        return part.reshape(env.num_envs, env.turns, *part.shape[1:]).swapaxes(0, 1)
