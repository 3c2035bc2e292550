"""What SB3's users expect of a model besides its update: attributes, `load` and `predict`."""

import functools
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import FloatSchedule

from cascade_env.agents.features import encode
from cascade_env.errors import InputError, quoted
from cascade_env.game.layouts import observation_sections, size_of
from cascade_env.policies.modules import evaluating, restarted
from cascade_training.algorithms.batch import mask
from cascade_training.algorithms.ranks import Team
from cascade_training.algorithms.zips import read_zip
from cascade_training.isolation import sleeping_threads
from cascade_training.networks.policy import AgentPolicy
from cascade_training.recipe import Recipe, at
from cascade_training.rollout.buffer import Rollout
from cascade_training.rollout.league import copies_of, load_opponents
from cascade_training.rollout.learner_env import LearnerEnv, hidden_feature_size

#: SB3's attributes that stand for keys of the recipe.
_KEYS = {
    "learning_rate": "learning_rate",
    "lr_schedule": "learning_rate",
    "clip_range": "clip_range",
    "ent_coef": "entropy",
    "vf_coef": "value_weight",
    "max_grad_norm": "max_grad_norm",
    "n_epochs": "epochs",
    "batch_size": "minibatch",
    "gamma": "gamma",
    "gae_lambda": "gae_lambda",
}
_SETTABLE = *_KEYS, "normalize_advantage", "target_kl", "verbose", "tensorboard_log"
_FIXED = {"env", "n_steps", "n_envs", "rollout_buffer", "seed", "device", "policy", "policy_kwargs"}
_FIXED |= {"clip_range_vf", "use_sde", "sde_sample_freq", "action_noise"}


class SB3Model(MaskablePPO):
    """Its attributes start from the recipe. Setting one takes effect, or raises `InputError`.

    Schedules run over the recipe's `steps`, whatever number is given to `learn`.
    """

    policy: AgentPolicy
    env: LearnerEnv
    rollout_buffer: Rollout
    ep_info_buffer: deque[dict[str, float]]
    team: Team

    def __init__(
        self, recipe: Recipe, envs: Sequence[LearnerEnv], modules: list[Any], device: torch.device
    ) -> None:
        self.recipe, self.updates, own_lambda = recipe, 0, modules[0].gae_lambda
        super().__init__(
            AgentPolicy,
            envs[0],
            learning_rate=functools.partial(_by_remaining, recipe.learning_rate),
            n_steps=1,
            batch_size=recipe.minibatch,
            n_epochs=recipe.epochs,
            gamma=recipe.gamma,
            gae_lambda=recipe.gae_lambda if own_lambda is None else own_lambda,
            clip_range=recipe.clip_range,
            vf_coef=recipe.value_weight,
            max_grad_norm=recipe.max_grad_norm,
            stats_window_size=sum(env.num_envs for env in envs),
            policy_kwargs={"recipe": recipe, "extras": modules},
            device=device,
        )
        self.rollout_buffer = buffer = Rollout(envs, device, self.gamma, self.gae_lambda)
        self.n_steps, self.n_envs, self.seed = buffer.buffer_size, buffer.n_envs, recipe.seed
        self.ep_info_buffer, self.ep_success_buffer = deque(maxlen=self._stats_window_size), deque()
        self._logger = Logger(None, [])
        #: The attributes that have been set since, in their order.
        self._changed: dict[str, Any] = {}
        self._set_progress(0.0)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_changed" in vars(self) and name in _FIXED and value != getattr(self, name):
            raise InputError(
                f"The trainer cannot change {name}. Start a new run from another recipe, or use "
                "stock MaskablePPO on SelfPlayVecEnv."
            )
        if "_changed" in vars(self) and name in _SETTABLE:
            self._changed.pop(name, None)
            self._changed[name] = value = self._adopted(name, value)
        super().__setattr__(name, value)

    def _adopted(self, name: str, value: Any) -> Any:
        """Check an attribute's new value, and pass it on to where SB3 keeps it."""
        if name in ("learning_rate", "lr_schedule", "clip_range"):
            value = FloatSchedule(value)
        if key := _KEYS.get(name):
            number: Any = value(1 - self.progress) if isinstance(value, FloatSchedule) else value
            replace(self.recipe, **{key: number}).check_used([key])
        if key == "learning_rate":
            vars(self).update(learning_rate=value, lr_schedule=value)
        if name in ("gamma", "gae_lambda"):
            setattr(self.rollout_buffer, name, float(value))
        return value

    def _set_progress(self, progress: float) -> None:
        """Move the schedules to this share of the run."""
        self.progress, self._current_progress_remaining = progress, 1 - progress
        if "ent_coef" not in self._changed and self.recipe.algorithm != "dmc":
            vars(self)["ent_coef"] = at(self.recipe.entropy, progress)

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        """A match is learned from at the progress at which it began."""

    def _settings_in_force(self) -> tuple[Recipe, bool, float | None]:
        """The recipe with the attributes' values, `normalize_advantage` and `target_kl`.

        Callbacks run on rank 0, so all ranks take its values.
        """

        def read() -> tuple[dict[str, float], bool, float | None]:
            names = [name for name in (*self._changed, "lr_schedule") if name in _KEYS]
            found = {_KEYS[name]: getattr(self, name) for name in names}
            remaining = self._current_progress_remaining
            numbers = {key: x(remaining) if callable(x) else x for key, x in found.items()}
            return numbers, self.normalize_advantage, self.target_kl

        numbers, normalize, target_kl = self.team.from_leader(read)
        return replace(self.recipe, **numbers), normalize, target_kl  # type: ignore[arg-type]

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        """SB3's loop, with threads that do not hold up a busy machine."""
        with sleeping_threads(self.recipe.threads):
            return super().learn(*args, **kwargs)

    def set_random_seed(self, seed: int | None = None) -> None:
        """The seed is the recipe's, so another is refused."""
        if seed is not None:
            self.seed = seed

    @classmethod
    def load(
        cls: Any,
        path: Any,
        env: Any = None,
        device: torch.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **attributes: Any,
    ) -> Any:
        """Read what `save` wrote, with its league. This unpickles the file, so trust it first.

        Args:
            path: The zip file.
            env: Refused, since the trainer makes its own tables.
            device: With "auto", a run that was on a GPU takes one if there is one.
            custom_objects: Attributes to set, as for `attributes`. Their saved values are not read.
            print_system_info: Print where the file was saved.
            force_reset: Every update deals afresh, whatever this says.
            **attributes: SB3's attributes to set, such as `ent_coef` or `learning_rate`.

        Returns:
            The model, which goes on as the saved one would have.
        """
        recipe, league = read_zip(path)
        skipped = dict.fromkeys(["recipe", "league", "learning_rate", "lr_schedule"])
        skipped |= custom_objects or {}
        data, weights, _ = load_from_zip_file(
            path, custom_objects=skipped, device="cpu", print_system_info=print_system_info
        )
        assert data is not None
        if (device, recipe.device) != ("auto", "cpu"):
            recipe = replace(recipe, device=str(device))
        members = load_opponents(league.fixed, copies_of(league.fixed), recipe.sizes)
        model = cls(recipe, members, others=league.checkpoints())
        model.set_parameters(weights)
        model.league.restore(league.checkpoints(), league.tallies)
        for name in "updates", "num_timesteps", "_n_updates":
            setattr(model, name, data[name])
        given = (custom_objects or {}) | attributes | ({} if env is None else {"env": env})
        if unknown := given.keys() - {*_SETTABLE, *_FIXED}:
            raise InputError(f"load sets {', '.join(_SETTABLE)}, not {quoted(min(unknown))}.")
        for name, value in [*data.get("_changed", {}).items(), *given.items()]:
            setattr(model, name, value)
        return model

    def _excluded_save_params(self) -> list[str]:
        made_again = ["_envs", "_terms", "_last_obs", "policy_kwargs", "team"]
        return [*super()._excluded_save_params(), *made_again]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """Cards for observations of `Cascade-v0`, or choices for the trainer's own features."""
        if not isinstance(observation, Mapping):
            return super().predict(observation, state, episode_start, deterministic, action_masks)
        recipe, policy, observation = self.recipe, self.policy, observation["observation"]
        if recipe.informed:
            raise InputError(
                "An informed model needs its opponents' styles, which no observation holds. Judge "
                "model.checkpoint() in the arena."
            )
        rows = np.ascontiguousarray(np.atleast_2d(observation), np.int8)
        if rows.shape[1:] != (size_of(recipe.observation, recipe.face_up),):
            raise InputError(
                f"This model learns from observation={recipe.observation!r} and "
                f"face_up={recipe.face_up}. Make its env so."
            )
        features, choices, legal = encode(recipe.encoding, rows)
        features = np.pad(features, [(0, 0), (0, hidden_feature_size(recipe))])
        with evaluating(policy):
            if state is not None:
                starts = np.broadcast_to(
                    False if episode_start is None else episode_start, len(rows)
                )
                state = restarted(policy.agent, state[0], torch.tensor(starts, dtype=torch.bool))
            outputs = policy.outputs(torch.from_numpy(features).to(self.device), state)
        logits = mask(outputs.logits.cpu(), torch.from_numpy(legal))
        takes_best = deterministic or policy.argmax
        chosen = logits.argmax(1) if takes_best else logits.softmax(1).multinomial(1)[:, 0]
        sets = choices[np.arange(len(rows)), chosen.numpy()]
        held = rows[:, observation_sections(recipe.observation)["hand"]]
        cards = (held & (sets[:, None] >> np.arange(held.shape[1]))).argmax(axis=1)
        state = None if outputs.state is None else (outputs.state,)
        return cards.reshape(np.shape(observation)[:-1]), state


def _by_remaining(schedule: tuple[float, float], remaining: float) -> float:
    return at(schedule, 1 - remaining)
