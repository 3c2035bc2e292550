"""The SB3 model: it plays matches among the league, and descends any algorithm's loss on them."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import update_learning_rate

from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env.agents.checkpoint import Checkpoint
from cascade_env.errors import InputError
from cascade_env.policies.population import Opponent
from cascade_training.algorithms.batch import Batch
from cascade_training.algorithms.objective import Objective, check_behaviour
from cascade_training.algorithms.predicting import predict_cards
from cascade_training.algorithms.ranks import Team, find_device
from cascade_training.algorithms.thinning import thin, weighted
from cascade_training.networks.contract import check_parameters, is_recurrent
from cascade_training.networks.policy import AgentPolicy, Outputs
from cascade_training.plugins import blaming, seeded
from cascade_training.recipe import Recipe, at
from cascade_training.rollout.collector import Acted, Collector, make_env
from cascade_training.rollout.league import League
from cascade_training.rollout.learner_env import LearnerEnv

Tensors = dict[str, torch.Tensor]


class Learner(MaskablePPO):
    """One update is one whole match at every table, and then the recipe's `epochs` on it.

    Its randomness comes from the seed, the rank and the update's number alone. So weights,
    optimiser and league are all the state there is, and a resumed run is the same run.
    """

    policy: AgentPolicy
    env: LearnerEnv
    rollout_buffer: MaskableRolloutBuffer

    def __init__(
        self,
        recipe: Recipe,
        members: Mapping[str, Opponent],
        team: Team | None = None,
        init: Checkpoint | None = None,
    ) -> None:
        self.recipe, self.team = recipe, team or Team()
        self.updates = 0
        #: The last update's means of all that was logged.
        self.losses: dict[str, float] = {}
        #: What watches `update`, and whether it asked to stop during the last one.
        self.callback: BaseCallback | None = None
        self.asked_to_stop = False
        #: False after an `update` that failed with its weights half changed.
        self.is_whole = True
        self._objective = Objective(recipe)
        gae_lambda = self._objective.algorithm.gae_lambda
        games = recipe.by_game()
        envs = [make_env(one, self.team.size * len(games)) for one in games]
        super().__init__(
            AgentPolicy,
            envs[0],
            learning_rate=lambda remaining: at(recipe.learning_rate, 1 - remaining),
            n_steps=envs[0].recipe.rules.length,
            batch_size=max(recipe.minibatch // self.team.size, 1),
            n_epochs=recipe.epochs,
            gamma=recipe.gamma,
            gae_lambda=recipe.gae_lambda if gae_lambda is None else gae_lambda,
            clip_range=recipe.clip_range,
            vf_coef=recipe.value_weight,
            max_grad_norm=recipe.max_grad_norm,
            policy_kwargs={"recipe": recipe, "extras": self._objective.modules()},
            device=find_device(recipe.device),
        )
        if recipe.keep < 1 and is_recurrent(self.policy.agent):
            raise InputError("A recurrent network learns from whole matches. Leave keep at 1.")
        # Plain PPO on a feed-forward network needs neither whole matches nor the hidden cards.
        self._by_match = bool(
            recipe.algorithm != "ppo" or recipe.loss or is_recurrent(self.policy.agent)
        )
        self._collectors = list(map(self._collector, envs))
        self.rollout_buffer, self._logger = self._collectors[0].buffer, Logger(None, [])
        if init is not None:
            self.policy.start_from(init)
        self.league = League(recipe, members, self.checkpoint())
        if self._by_match or self.policy.graph:
            self._rehearse()

    def checkpoint(self) -> Checkpoint:
        """A frozen copy of the agent, to `save` or to play."""
        return self.policy.export(self.num_timesteps)

    def update(self) -> None:
        """Play a match at every table and learn from it."""
        before, tallies = self.num_timesteps, dict(self.league.tallies)
        try:
            self.asked_to_stop = not self._play_match(self.callback)
        except BaseException:  # nothing was learned, so a second try is the same update
            self.num_timesteps, self.league.tallies = before, tallies
            raise
        self.is_whole = False
        self.train()
        self.is_whole = True

    def collect_rollouts(self, env: Any, callback: BaseCallback, *args: Any, **kwargs: Any) -> bool:
        """The hook of SB3's `learn`."""
        return self._play_match(callback)

    def train(self) -> None:
        """Learn from the last match, and give the league a snapshot when one is due."""
        recipe, rank = self.recipe, self.team.rank
        rate = at(recipe.learning_rate, self.env.progress)
        update_learning_rate(self.policy.optimizer, rate)
        steps = self._minibatches()
        rng, logged = derive_rng(recipe.seed, "shuffle", self.updates, rank), []
        parameters = list(self.policy.parameters())
        self.policy.set_training_mode(True)
        with seeded(derive_seed(recipe.seed, "update", self.updates, rank), self.device):
            for index in np.concatenate(
                [rng.permutation(len(steps)) for _ in range(self.n_epochs)]
            ):
                self.policy.optimizer.zero_grad()
                for tensors in steps[index]:
                    batch = self._batch(tensors)
                    loss = self._objective(batch)
                    with self._blaming_the_network():
                        (loss / len(steps[index])).backward()
                    logged.append(batch.logged)
                self.team.average_gradients(parameters)
                torch.nn.utils.clip_grad_norm_(parameters, self.max_grad_norm)
                self.policy.optimizer.step()
        self.policy.set_training_mode(False)
        self.team.share_buffers(self.policy)
        self.updates += 1
        self._n_updates += self.n_epochs
        self._record(logged, rate)
        every, played = recipe.snapshot_every, self.steps_per_update
        if self.num_timesteps // every > (self.num_timesteps - played) // every:
            self.league.add_snapshot(self.checkpoint())

    @property
    def steps_per_update(self) -> int:
        return self.team.size * sum(one.buffer.rewards.size for one in self._collectors)

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> Any:
        """Cards for observations of `Cascade-v0`, or choices for the trainer's own features."""
        if isinstance(observation, Mapping):
            return predict_cards(self.policy, observation["observation"], *args, **kwargs)
        return super().predict(observation, *args, **kwargs)

    @classmethod
    def load(cls, path: Any, *args: Any, **kwargs: Any) -> Self:
        """A model that `save` wrote, with its league. This unpickles the file: trust it first."""
        data, weights, _ = load_from_zip_file(path, device="cpu")
        if not data or "recipe" not in data:
            raise InputError(
                "That file was not saved by Cascade's trainer. Load it with its own class."
            )
        model = cls(data["recipe"], data["league"].fixed)
        model.set_parameters(weights)
        model.league, model.updates, model.num_timesteps = (
            data[key] for key in ("league", "updates", "num_timesteps")
        )
        return model

    def _excluded_save_params(self) -> list[str]:
        return [
            *super()._excluded_save_params(),
            "_collectors",
            "_objective",
            "callback",
            "policy_kwargs",
            "team",
        ]

    def _collector(self, env: LearnerEnv) -> Collector:
        spaces = env.observation_space, env.action_space
        discounts: dict[str, Any] = {"gamma": self.gamma, "gae_lambda": self.gae_lambda}
        buffer = MaskableRolloutBuffer(
            env.recipe.rules.length, *spaces, self.device, n_envs=env.num_envs, **discounts
        )
        return Collector(env, buffer, self.device, everything=self._by_match)

    def _rehearse(self) -> None:
        """Find the gradients on a few games, so that faults show and late layers get made."""

        def act(features: torch.Tensor, legal: torch.Tensor, state: torch.Tensor | None) -> Acted:
            acted = self._act(features, legal, state)
            check_behaviour(self.recipe.algorithm, acted.probs, legal)
            return acted

        with seeded(derive_seed(self.recipe.seed, "rehearsal"), self.device):
            for recipe in self.recipe.by_game():
                collector = self._collector(LearnerEnv(recipe, 2, 0.0))
                self.policy.set_training_mode(False)
                collector.play(act, self.league, 0, lambda _: None)
                self.policy.set_training_mode(True)
                self._objective(self._batch(collector.tensors()), rehearsing=True)
        self.policy.set_training_mode(False)
        check_parameters(self.policy, "the recipe's code")
        self.policy.zero_grad()
        self.policy.make_optimizer()

    def _play_match(self, callback: BaseCallback | None = None) -> bool:
        """A callback that asks to stop is heard once the match is over."""
        progress = min(self.num_timesteps / self.recipe.steps, 1.0)
        wishes: list[bool] = []
        seed = derive_seed(self.recipe.seed, "train", self.updates, self.team.rank)

        def after_turn(found: dict[str, Any]) -> None:
            env = found["env"]
            self.num_timesteps += env.num_envs * self.team.size
            if callback is not None:
                done = env.tables.batch.done
                infos = (
                    env.episodes(collector.buffer.rewards)
                    if done
                    else [{} for _ in range(env.num_envs)]
                )
                callback.update_locals(
                    found | {"dones": np.full(env.num_envs, done), "infos": infos}
                )
                wishes.append(callback.on_step())

        if callback is not None:
            callback.on_rollout_start()
        self.policy.set_training_mode(False)
        with seeded(derive_seed(seed, "network"), self.device):
            for index, collector in enumerate(self._collectors):
                collector.env.progress = progress
                collector.play(
                    self._act, self.league, derive_seed(seed, index) if index else seed, after_turn
                )
        self.league.record(
            self.team.total(np.sum([one.env.results for one in self._collectors], 0))
        )
        rewards = np.concatenate([one.buffer.rewards.sum(0) for one in self._collectors])
        self.logger.record("rollout/ep_rew_mean", float(rewards.mean()))
        if callback is not None:
            callback.on_rollout_end()
        return all(wishes)

    @torch.no_grad()
    def _act(
        self, features: torch.Tensor, legal: torch.Tensor, state: torch.Tensor | None
    ) -> Acted:
        with self._blaming_the_network():
            outputs = self.policy.outputs(features, state)
        with blaming("algorithm", self.recipe.algorithm, "Check its behaviour()."):
            probs = self._objective.algorithm.behaviour(outputs.logits, legal, self.env.progress)
        if not probs.sum().isfinite():
            raise InputError(_DIVERGED)
        return Acted(outputs.logits, probs, outputs.value, outputs.state)

    def _minibatches(self) -> list[list[Tensors]]:
        """For each gradient step, a slice of the matches of each table size and length."""
        matches = [collector.tensors() for collector in self._collectors]
        keep = self.recipe.keep
        if not self._by_match or keep < 1:
            matches = [{k: v.flatten(0, 1)[:, None] for k, v in match.items()} for match in matches]
        if keep < 1:
            rng = derive_rng(self.recipe.seed, "thinning", self.updates, self.team.rank)
            matches = [thin(match, keep, rng) for match in matches]
        parts = round(self.steps_per_update / self.team.size / (self.batch_size or 1))
        parts = max(min(parts, *(len(match["action"]) for match in matches)), 1)
        return [
            list(step) for step in zip(*(_slices(match, parts) for match in matches), strict=True)
        ]

    def _batch(self, tensors: Tensors) -> Batch:
        given: dict[str, Any] = dict(tensors)
        features = given.pop("all_features")
        with self._blaming_the_network():
            outputs = self.policy.outputs(features)
        if (weight := given.pop("weight", None)) is not None:
            outputs = Outputs._make(x if x is None else weighted(x, weight) for x in outputs)
        return Batch(
            logits=outputs.logits,
            value=outputs.own_value,
            critic_value=outputs.value,
            latent=outputs.latent,
            win_logit=outputs.win,
            features=features[..., : self.policy.own_features],
            network=self.policy.agent,
            progress=self.env.progress,
            opponent_names=self.league.roles(),
            **given,
        )

    def _record(self, logged: list[Tensors], rate: float) -> None:
        names = list(dict.fromkeys(name for one in logged for name in one))
        means = [
            torch.stack([one[name] for one in logged if name in one]).mean().item()
            for name in names
        ]
        self.losses = self.team.mean_by_name(dict(zip(names, means, strict=True)))
        if not all(parameter.isfinite().all() for parameter in self.policy.parameters()):
            raise InputError(_DIVERGED)
        for name, value in (self.losses | {"learning_rate": rate}).items():
            self.logger.record(f"train/{name}", value)

    def _blaming_the_network(self) -> Any:
        return blaming("network", self.recipe.network, "Mend it, and start a new run.")


_DIVERGED = "Training diverged. Start again with a lower learning_rate."


def _slices(match: Tensors, parts: int) -> Iterator[Tensors]:
    for tensors in zip(*(tensor.tensor_split(parts) for tensor in match.values()), strict=True):
        yield dict(zip(match, tensors, strict=True))
