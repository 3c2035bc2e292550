"""PettingZoo's parallel form: all seats pick at once."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from pettingzoo import ParallelEnv

from cascade_env.engine.batch import Step
from cascade_env.envs.base import check_action
from cascade_env.envs.pettingzoo_base import Observation, PettingZooBase
from cascade_env.errors import IllegalPickError, InputError, shown

Observations = dict[str, Observation]
Infos = dict[str, dict[str, Any]]


class CascadeParallelEnv(PettingZooBase, ParallelEnv):
    """One game of Cascade, in which each step takes one card from every agent.

    Stepping before `reset` or after the end raises `StateError`. A refused call changes nothing.
    Returned arrays are the caller's to keep or change.
    """

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, Infos]:
        """Start a match. `options["deal"]`, one list of cards per seat, fixes its first deal."""
        step = self._batch.reset(seed, options)
        self.agents = list(self._seats)
        self._show()
        return self._per_agent(step)

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Play one card for each agent, and pass the hands."""
        batch, agents, no_flags = self._batch, self._seats, self._no_flags
        batch.require_live()
        is_mapping = type(actions) is dict or isinstance(actions, Mapping)  # the first is quicker
        if not is_mapping or len(actions) != len(agents):
            self._refuse_agents(actions)
        cards = np.empty((1, len(agents)), np.int64)
        for agent, seat in agents.items():
            if agent not in actions:
                self._refuse_agents(actions)
            cards[0, seat] = check_action(actions[agent], agent)
        try:
            step = batch.step(cards)
        except IllegalPickError:
            step = None
        if step is not None:
            observations, infos = self._per_agent(step)
        else:
            played = list(map(self._legal_pick, cards[0].tolist(), batch.hands[0].tolist(), agents))
            step = batch.step([played])
            observations, infos = self._per_agent(step)
            for agent, seat in agents.items():
                infos[agent]["illegal_action"] = played[seat] != int(cards[0, seat])
        self._show()
        if step.done:
            self.agents = []
        elif batch.turn:  # only the end of a round pays, and copying a dict beats building one
            return observations, self._no_rewards.copy(), no_flags.copy(), no_flags.copy(), infos
        rewards = dict(zip(agents, step.reward[0].tolist(), strict=True))
        return observations, rewards, dict.fromkeys(agents, step.done), no_flags.copy(), infos

    def _per_agent(self, step: Step) -> tuple[Observations, Infos]:
        rows, masks, scores = step.observation, step.action_mask, step.scores.tolist()[0]
        observations: Observations = {}
        infos: Infos = {}
        if self._plain:
            for agent, seat in self._seats.items():
                observations[agent], mask = rows[0, seat], masks[0, seat]
                infos[agent] = {"score": scores[seat], "illegal_action": False, "action_mask": mask}
            return observations, infos
        for agent, seat in self._seats.items():
            observations[agent] = {"observation": rows[0, seat], "action_mask": masks[0, seat]}
            infos[agent] = {"score": scores[seat], "illegal_action": False}
        return observations, infos

    def _refuse_agents(self, actions: object) -> NoReturn:
        fix = f"Give a dict with one card for each of {', '.join(self._seats)}."
        if not isinstance(actions, Mapping):
            raise InputError(f"The actions are {shown(actions)}, not a dict. {fix}")
        for agent in actions:
            if agent not in self._seats:
                raise InputError(f"There is no agent {shown(agent)}. {fix}")
        missing = [agent for agent in self._seats if agent not in actions]
        raise InputError(f"The action of {', '.join(missing)} is missing. {fix}")


parallel_env = CascadeParallelEnv
