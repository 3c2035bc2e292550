"""Tianshou's PPO, made to mask its picks and to pay every seat of the AEC environment."""

from typing import Any

import numpy as np
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.data import Batch, ReplayBuffer, to_numpy

from cascade_env.envs.spaces import action_space
from cascade_env.errors import InputError


class _Critic(torch.nn.Module):
    """A plain network on the `obs` entry of the observations of Tianshou's `PettingZooEnv`."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, obs: Batch) -> Any:
        return self.network(torch.as_tensor(obs.obs).to(next(self.parameters())))


class _Actor(_Critic):
    def forward(self, obs: Batch, state: Any = None, info: Any = None) -> Any:
        logits = super().forward(obs)
        held = torch.as_tensor(obs.mask, device=logits.device)
        return logits.masked_fill(~held, -torch.inf), state


class TianshouPPO(PPO):
    """One policy that learns from all seats of `PettingZooEnv(cascade_env.env())`.

    It needs whole games in its buffer.

    Args:
        actor: Maps (B, features) float observations to (B, 52) logits.
        critic: Maps them to (B, 1) values.
        **options: Those of Tianshou's `PPO`.
    """

    def __init__(self, *, actor: torch.nn.Module, critic: torch.nn.Module, **options: Any) -> None:
        masked: Any = _Actor(actor)
        policy = DiscreteActorPolicy(actor=masked, action_space=action_space())
        super().__init__(policy=policy, critic=_Critic(critic), **options)

    @staticmethod
    def compute_episodic_return(
        batch: Any,
        buffer: ReplayBuffer,
        indices: np.ndarray,
        v_s_: Any = None,
        v_s: Any = None,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns and advantages along each seat's own picks.

        In the buffer, the row after a seat's pick belongs to its neighbour, and only the last
        seat's row holds the turn's rewards and the end of the game. Taken as it stands, it would
        never pay the other seats.
        """
        if batch.rew.ndim != 2:
            raise InputError("TianshouPPO learns from PettingZooEnv(cascade_env.env(...)) only.")
        players = batch.rew.shape[1]
        seats = np.resize([f"player_{seat}" for seat in range(players)], len(batch))
        if len(buffer.unfinished_index()) or (batch.obs.agent_id != seats).any():
            raise InputError(
                "TianshouPPO learns from whole games. Set collection_step_num_episodes, with "
                "collection_step_num_env_steps=None, and give the buffer room for those games."
            )
        turn_ends = slice(players - 1, None, players)
        ends = {"terminated": batch.terminated[turn_ends], "truncated": batch.truncated[turn_ends]}
        values = to_numpy(v_s).reshape(-1, players)
        returns, advantages = np.empty((2, *values.shape))
        for seat, own in enumerate(values.T):
            turns: Any = Batch(rew=batch.rew[turn_ends, seat].astype(np.float64), **ends)
            returns[:, seat], advantages[:, seat] = PPO.compute_episodic_return(
                turns, buffer, indices[turn_ends], np.roll(own, -1), own.copy(), gamma, gae_lambda
            )
        return returns.ravel(), advantages.ravel()
