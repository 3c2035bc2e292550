"""One match at every table of one size, as the tensors that an update learns from."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer

from cascade_env._support.resources import check_memory, keep_freed_memory
from cascade_env._support.seeding import derive_rng
from cascade_env.agents.encoders import ENCODERS, feature_size
from cascade_env.engine.sampling import sample_rows
from cascade_training.recipe import Recipe
from cascade_training.rollout.league import League
from cascade_training.rollout.learner_env import LearnerEnv, hidden_feature_size


class Acted(NamedTuple):
    """The learner's answer to one turn's features."""

    logits: torch.Tensor
    #: The chances with which it picks.
    probs: torch.Tensor
    value: torch.Tensor
    state: torch.Tensor | None


#: Features, the legal choices and the network's state -> its answer.
Act = Callable[[torch.Tensor, torch.Tensor, torch.Tensor | None], Acted]


class Collector:
    """Its arrays have the axes (turn, slot). With `everything` it also keeps the hidden cards."""

    def __init__(
        self, env: LearnerEnv, buffer: MaskableRolloutBuffer, device: torch.device, everything: bool
    ) -> None:
        self.env, self.buffer, self._device = env, buffer, device
        # Each seat's match lies in one piece, so that a minibatch is a slice and needs no copy.
        buffer.observations = np.empty_like(buffer.observations.swapaxes(0, 1), order="C").swapaxes(
            0, 1
        )
        self._more: dict[str, np.ndarray] = {}
        if everything:
            shape, rivals = buffer.action_masks.shape, env.recipe.players - 1
            self._more = {
                "old_logits": np.empty(shape, np.float32),
                "choices": np.empty(shape, np.int64),
            }
            for name in "hand_sets", "pile_sets", "opponents":
                self._more[name] = np.empty((*shape[:2], rivals), np.int64)

    def play(
        self, act: Act, league: League, seed: int, after_turn: Callable[[dict[str, Any]], None]
    ) -> None:
        """All that happens follows from `seed`. `after_turn` gets what SB3's callbacks look for."""
        env, buffer, state = self.env, self.buffer, None
        rng, slots = derive_rng(seed, "learner"), np.arange(env.num_envs)
        env.set_opponents(list(league.members().values()), league.odds())
        env.tables.deal(seed)
        for turn in range(buffer.buffer_size):
            features, legal = env.observe(), env.action_masks()
            logits, probs, values, state = act(self._tensor(features), self._tensor(legal), state)
            chances = probs.cpu().numpy()
            actions = sample_rows(chances, rng.random(env.num_envs))
            buffer.observations[turn], buffer.action_masks[turn] = features, legal
            buffer.actions[turn, :, 0] = actions
            buffer.log_probs[turn] = np.log(chances[slots, actions])
            buffer.values[turn] = values.cpu().numpy()
            if self._more:
                self._note(turn, logits, league)
            buffer.rewards[turn] = rewards = env.play_turn(actions)
            after_turn(
                {
                    "env": env,
                    "actions": actions,
                    "values": values,
                    "rewards": rewards,
                    "action_masks": legal,
                }
            )
        buffer.compute_returns_and_advantage(torch.zeros(env.num_envs), np.ones(env.num_envs, bool))

    def tensors(self) -> dict[str, torch.Tensor]:
        """The last match with the axes (slot, turn), under the names of a `Batch`."""
        buffer = self.buffer
        advantages = buffer.advantages - buffer.advantages.mean()
        advantages /= advantages.std() + 1e-8
        arrays = {
            "all_features": buffer.observations,
            "legal": buffer.action_masks != 0,
            "action": buffer.actions[..., 0].astype(np.int64),
            "old_log_prob": buffer.log_probs,
            "reward": buffer.rewards,
            "advantage": advantages,
            "returns": buffer.returns,
            "win_share": np.tile(self.env.final_shares, (buffer.buffer_size, 1)),
        }
        return {name: self._tensor(a).swapaxes(0, 1) for name, a in (arrays | self._more).items()}

    def _note(self, turn: int, logits: torch.Tensor, league: League) -> None:
        tables, more = self.env.tables, self._more
        more["old_logits"][turn], more["choices"][turn] = logits.cpu().numpy(), self.env.choices()
        more["hand_sets"][turn] = tables.rivals(tables.batch.hands)
        more["pile_sets"][turn] = tables.rivals(tables.batch.piles)
        more["opponents"][turn] = np.minimum(
            tables.rivals(tables.lineup) + 1, len(league.roles()) - 1
        )

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)


def make_env(recipe: Recipe, shares: int) -> LearnerEnv:
    """One of the `shares` of a rollout's tables, at the recipe's `players`."""
    has_league = recipe.bots or recipe.opponents or recipe.snapshot_share
    mixed = recipe.mixed_share if has_league else 0.0
    seats = (1 - mixed) * recipe.players + mixed * (recipe.learners or recipe.players / 2)
    games = max(round(recipe.rollout / shares / recipe.rules.length / seats), 1)
    width = feature_size(recipe.encoder, recipe.observation) + hidden_feature_size(recipe)
    samples = games * recipe.players * recipe.rules.length
    needed = samples * (width + ENCODERS[recipe.encoder] + 16)
    needed += min(samples, recipe.minibatch) * (width + 3 * sum(recipe.hidden))
    check_memory(4 * needed, f"A rollout of {recipe.rollout:,} steps", "Lower rollout.")
    keep_freed_memory(4 * needed)
    return LearnerEnv(recipe, games, mixed)
