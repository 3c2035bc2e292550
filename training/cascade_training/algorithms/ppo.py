"""MaskablePPO with a league, schedules, and batched loops in place of the per-environment ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import update_learning_rate
from torch.nn import functional

from cascade_env._support.resources import check_memory, keep_freed_memory
from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env.agents.checkpoint import Checkpoint
from cascade_env.agents.features import ENCODERS, feature_size
from cascade_env.engine.sampling import sample_rows
from cascade_env.errors import InputError
from cascade_env.policies import PolicySpec
from cascade_training.algorithms.ranks import Team, find_device
from cascade_training.networks.policy import AgentPolicy
from cascade_training.recipe import Recipe, at
from cascade_training.rollout.league import League
from cascade_training.rollout.learner_env import LearnerEnv, hidden_feature_size

LOSSES = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")


class LeaguePPO(MaskablePPO):
    """One update is one whole match at every table.

    Its randomness comes from the seed, the rank and the update's number alone. So weights,
    optimiser and league are all the state there is, and a resumed run is the same run.
    """

    policy: AgentPolicy
    env: LearnerEnv
    rollout_buffer: MaskableRolloutBuffer

    def __init__(
        self,
        recipe: Recipe,
        members: Mapping[str, PolicySpec],
        team: Team | None = None,
        init: Checkpoint | None = None,
    ) -> None:
        self.recipe, self.team = recipe, team or Team()
        self.updates = 0
        self.losses: dict[str, float] = {}
        super().__init__(
            AgentPolicy,
            _make_env(recipe, self.team.size),
            learning_rate=lambda remaining: at(recipe.learning_rate, 1 - remaining),
            n_steps=recipe.rules.length,
            batch_size=max(recipe.minibatch // self.team.size, 1),
            n_epochs=recipe.epochs,
            gamma=recipe.gamma,
            gae_lambda=recipe.gae_lambda,
            clip_range=recipe.clip_range,
            vf_coef=recipe.value_weight,
            max_grad_norm=recipe.max_grad_norm,
            policy_kwargs={"recipe": recipe},
            device=find_device(recipe.device),
        )
        # Each seat's match lies in one piece, so that a minibatch is a slice and needs no copy.
        by_turn = self.rollout_buffer.observations
        self.rollout_buffer.observations = np.empty_like(
            by_turn.swapaxes(0, 1), order="C"
        ).swapaxes(0, 1)
        self.set_logger(Logger(None, []))
        if init is not None:
            self.policy.start_from(init)
        self.league = League(recipe, members, self.policy.export(0))

    def update(self) -> None:
        """Play a match at every table and learn from it."""
        self._play_match()
        self.train()

    def collect_rollouts(self, env: Any, callback: BaseCallback, *args: Any, **kwargs: Any) -> bool:
        """The hook of SB3's `learn`. Callbacks get one `on_step` per match."""
        callback.on_rollout_start()
        self._play_match()
        carry_on = callback.on_step()
        callback.on_rollout_end()
        return carry_on

    def _play_match(self) -> None:
        env, buffer = self.env, self.rollout_buffer
        env.progress = min(self.num_timesteps / self.recipe.steps, 1.0)
        seed = derive_seed(self.recipe.seed, "train", self.updates, self.team.rank)
        rng, slots = derive_rng(seed, "learner"), np.arange(env.num_envs)
        env.set_opponents(list(self.league.members().values()), self.league.odds())
        env.tables.deal(seed)
        for turn in range(self.n_steps):
            features, legal = env.observe(), env.action_masks()
            with torch.no_grad():
                outputs = self.policy.outputs(self._tensor(features))
                probs = _mask(outputs.logits, self._tensor(legal).float()).softmax(1).cpu().numpy()
            choices = sample_rows(probs, rng.random(env.num_envs))
            buffer.observations[turn], buffer.action_masks[turn] = features, legal
            buffer.actions[turn, :, 0] = choices
            buffer.log_probs[turn] = np.log(probs[slots, choices])
            buffer.values[turn] = outputs.value.cpu().numpy()
            buffer.rewards[turn] = env.play_turn(choices)
        buffer.compute_returns_and_advantage(torch.zeros(env.num_envs), np.ones(env.num_envs, bool))
        self.league.record(self.team.total(env.results))
        self.num_timesteps += self.n_steps * env.num_envs * self.team.size

    def train(self) -> None:
        """PPO's clipped update on the last match."""
        buffer, progress = self.rollout_buffer, self.env.progress
        self.ent_coef = at(self.recipe.entropy, progress)
        update_learning_rate(self.policy.optimizer, at(self.recipe.learning_rate, progress))
        advantages = buffer.advantages - buffer.advantages.mean()
        advantages /= advantages.std() + 1e-8
        shares = np.tile(self.env.final_shares, (self.n_steps, 1))
        arrays = buffer.observations, buffer.action_masks, buffer.actions.astype(np.int64)
        columns = [
            self._tensor(array).swapaxes(0, 1).flatten(0, 1)
            for array in (*arrays, buffer.log_probs, advantages, buffer.returns, shares)
        ]
        rng = derive_rng(self.recipe.seed, "shuffle", self.updates, self.team.rank)
        parts = max(round(advantages.size / (self.batch_size or 1)), 1)
        minibatches = list(zip(*(column.tensor_split(parts) for column in columns), strict=True))
        parameters = list(self.policy.parameters())
        reports = []
        for _ in range(self.n_epochs):
            for part in rng.permutation(parts):
                loss, report = self._loss(*minibatches[part])
                self.policy.optimizer.zero_grad()
                loss.backward()
                self.team.average_gradients(parameters)
                torch.nn.utils.clip_grad_norm_(parameters, self.max_grad_norm, foreach=True)
                self.policy.optimizer.step()
                reports.append(report)
        self.updates += 1
        means = self.team.total(torch.stack(reports).mean(0).cpu().numpy()) / self.team.size
        if not np.isfinite(means).all():
            raise InputError("Training diverged. Start again with a lower learning_rate.")
        self.losses = dict(zip(LOSSES, means.tolist(), strict=True))

    def _loss(
        self,
        features: torch.Tensor,
        legal: torch.Tensor,
        choices: torch.Tensor,
        old_log_prob: torch.Tensor,
        advantages: torch.Tensor,
        returns: torch.Tensor,
        shares: torch.Tensor,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """A minibatch's loss, and its `LOSSES`."""
        outputs = self.policy.outputs(features)
        logits = _mask(outputs.logits, legal)
        log_probs = logits.log_softmax(1)
        log_ratio = log_probs.gather(1, choices).squeeze(1) - old_log_prob
        ratio, clip = log_ratio.exp(), self.recipe.clip_range
        clipped = ratio.clamp(1 - clip, 1 + clip)
        policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
        entropy = -(logits.softmax(1) * log_probs).sum() / len(features)
        value_loss = functional.mse_loss(outputs.value, returns)
        estimates = value_loss + 0.5 * functional.binary_cross_entropy_with_logits(
            outputs.win, shares
        )
        if self.policy.critic is not None:
            estimates = estimates + functional.mse_loss(outputs.own_value, returns)
        loss = policy_loss - self.ent_coef * entropy + self.vf_coef * estimates
        with torch.no_grad():
            drift = (ratio - 1 - log_ratio).mean(), (ratio != clipped).float().mean()
            return loss, torch.stack([policy_loss, value_loss, entropy, *drift])

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)


def _mask(logits: torch.Tensor, legal: torch.Tensor) -> torch.Tensor:
    return torch.add(logits, legal - 1, alpha=1e8)


def _make_env(recipe: Recipe, ranks: int) -> LearnerEnv:
    """This rank's share of the tables that make up a rollout."""
    has_league = recipe.bots or recipe.opponents or recipe.snapshot_share
    mixed = recipe.mixed_share if has_league else 0.0
    seats = (1 - mixed) * recipe.players + mixed * (recipe.learners or recipe.players / 2)
    games = max(round(recipe.rollout / ranks / recipe.rules.length / seats), 1)
    width = feature_size(recipe.encoder, recipe.observation) + hidden_feature_size(recipe)
    samples = games * recipe.players * recipe.rules.length
    needed = samples * (width + ENCODERS[recipe.encoder] + 16)
    needed += min(samples, recipe.minibatch) * (width + 3 * sum(recipe.hidden))
    check_memory(4 * needed, f"A rollout of {recipe.rollout:,} steps", "Lower rollout.")
    keep_freed_memory(4 * needed)
    return LearnerEnv(recipe, games, mixed)
