"""PettingZoo's parallel form: all seats pick at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from cascade_env.envs.base import Observation, check_action
from cascade_env.envs.pettingzoo_base import PettingZooBase
from cascade_env.errors import InputError, quoted
from cascade_env.game.cards import NUM_CARDS

Observations = dict[str, Observation]
Infos = dict[str, dict[str, Any]]


class CascadeParallelEnv(PettingZooBase, ParallelEnv):
    """One game of Cascade, in which each step takes one card from every agent.

    Stepping before `reset` or after the end raises `StateError`. A refused call changes nothing.
    Returned arrays are the caller's to keep or change.

    Args:
        num_players: The table size, from 2 to 6.
        rounds: The rounds of a match.
        deck: None for all 52 cards, a list of cards, or the name of a small deck.
        reward: "win", "score" or "margin".
        observation: "minimal", "memory", "history", "match" or "choices".
        on_illegal: What follows a card that is not in the hand. "penalize" plays the lowest card
            and charges 1 under the reward "win", or 30 under the others. "substitute" plays it
            at no charge. "raise" raises `IllegalPickError`.
        render_mode: None, "ansi", "rgb_array" or "human".
        render_seat: Render only what this seat knows. None shows every card.
        version: The version of the game.
        mask_in: "observation" gives a dict of features and mask. "info" gives the features
            alone, and puts the mask into the info.
        max_hand: The most cards in a hand, from 1 to 17.
        face_up: Whether each turn's picks are shown, so that observations end with the piles.
    """

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, Infos]:
        """Start a match.

        Args:
            seed: It fixes the shuffles. None goes on to the next match of the last seed.
            options: `options["deal"]`, one list of cards per seat, fixes the first round, and
                `options["deals"]` the first several.

        Returns:
            Each agent's observation, and each agent's info.
        """
        self._batch.start(seed, options)
        self.agents = list(self._seats)
        self._show()
        return self._per_agent(*self._batch._observe_rows())

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Play one card for each agent, and pass the hands.

        Args:
            actions: A card from 0 to 51 for each agent.

        Returns:
            Observations, rewards, terminations, truncations and infos, each by agent.
        """
        batch, agents, no_flags = self._batch, self._seats, self._no_flags
        if type(actions) is not dict or len(actions) != len(agents):
            self._check_agents(actions)
        packed = 0
        for agent, seat in agents.items():
            card = actions.get(agent)
            if type(card) is not int or not 0 <= card < NUM_CARDS:
                if card is None or not self.agents:
                    self._check_agents(actions)
                card = check_action(card, agent)
            packed |= card << (6 * seat)
        if seen := batch._quick_step(packed):  # nothing is paid, and copying a dict beats building
            observations, infos = self._per_agent(*seen)
            if self._renderer:
                self._show()
            return observations, self._no_rewards.copy(), no_flags.copy(), no_flags.copy(), infos
        batch.require_live()
        cards = [(packed >> (6 * seat)) & 63 for seat in agents.values()]
        played = list(map(self._legal_pick, cards, batch.hands[0].tolist(), agents))
        reward = batch.advance([played])
        observations, infos = self._per_agent(*batch._observe_rows())
        rewards = dict(zip(agents, reward.tolist()[0], strict=True))
        for agent, seat in agents.items():
            if played[seat] != cards[seat]:
                infos[agent]["illegal_action"] = True
                rewards[agent] -= self._cost
        self._show()
        if done := batch.done:
            self.agents = []
        return observations, rewards, dict.fromkeys(agents, done), no_flags.copy(), infos

    def _per_agent(self, rows: np.ndarray, masks: np.ndarray) -> tuple[Observations, Infos]:
        observations: Observations = {}
        infos: Infos = {}
        scores = self._batch._totals.tolist()[0]
        for agent, seat in self._seats.items():
            info = infos[agent] = {"score": scores[seat], "illegal_action": False}
            if self._plain:
                observations[agent], info["action_mask"] = rows[seat], masks[seat]
            else:
                observations[agent] = {"observation": rows[seat], "action_mask": masks[seat]}
        return observations, infos

    def _check_agents(self, actions: object) -> None:
        self._batch.require_live()
        fix = f"Give a dict with one card for each of {', '.join(self._seats)}."
        if not isinstance(actions, Mapping):
            raise InputError(f"The actions are {quoted(actions)}, not a dict. {fix}")
        for agent in actions:
            if agent not in self._seats:
                raise InputError(f"There is no agent {quoted(agent)}. {fix}")
        if missing := [agent for agent in self._seats if agent not in actions]:
            raise InputError(f"The action of {', '.join(missing)} is missing. {fix}")


parallel_env = CascadeParallelEnv
