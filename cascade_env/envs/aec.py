"""PettingZoo's AEC form: seats pick one after another, face down."""

from typing import Any

from pettingzoo import AECEnv

from cascade_env.engine.batch import Step
from cascade_env.envs.base import Observation, check_action
from cascade_env.envs.pettingzoo_base import PettingZooBase
from cascade_env.errors import InputError, quoted


class CascadeAECEnv(PettingZooBase, AECEnv):
    """One game of Cascade, in which each step takes the card of `agent_selection`.

    Picks wait outside the game until the last seat has made its own, so until then no
    observation, view, state, reward or rendering changes. After the last turn each agent leaves
    with `step(None)`. Stepping before `reset` or after that raises `StateError`. A refused call
    changes nothing. The arguments are those of `CascadeParallelEnv`.
    """

    agent_selection: str
    _position: Step
    _pending: list[int]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start a match.

        Args:
            seed: It fixes the shuffles. None goes on to the next match of the last seed.
            options: `options["deal"]`, one list of cards per seat, fixes the first round, and
                `options["deals"]` the first several.
        """
        step = self._batch.reset(seed, options)
        self.agents = list(self._seats)
        self._cumulative_rewards = self._no_rewards.copy()
        self._skip_agent_selection = None
        self.infos = {agent: {"illegal_action": False} for agent in self._seats}
        self._begin_turn(step)

    def observe(self, agent: str) -> Observation:
        """What `agent` saw at the start of this turn, in new arrays.

        Args:
            agent: Its name, such as "player_0".

        Returns:
            Its observation.
        """
        seat = self._seat_of(agent)
        self._batch.require_start()
        features = self._position.observation[0, seat].copy()
        if self._plain:
            return features
        return {"observation": features, "action_mask": self._position.action_mask[0, seat].copy()}

    def last(self, observe: bool = True) -> Any:
        """The observation, reward since its last pick, flags and info of `agent_selection`."""
        if not self.agents:
            self._batch.require_live()
        return super().last(observe)

    def step(self, action: Any) -> None:
        """Lay the card of `agent_selection` face down. The last seat's pick passes the hands.

        Args:
            action: A card from 0 to 51, or None once the match is over.
        """
        if self.agents and self._batch.done:
            if action is not None:
                raise InputError(
                    f"The game is over, so {self.agent_selection} cannot play {quoted(action)}. "
                    "Call step(None) to let it leave, or reset() to start another."
                )
            self._was_dead_step(action)
            return
        self._batch.require_live()
        agent, seat = self.agent_selection, len(self._pending)
        card = played = check_action(action, agent)
        if not self._position.action_mask[0, seat, card]:
            played = self._legal_pick(card, int(self._batch.hands[0, seat]), agent)
        self._pending.append(played)
        self._cumulative_rewards[agent] = 0.0
        self.infos = {**self.infos, agent: {**self.infos[agent], "illegal_action": played != card}}
        if seat + 1 < len(self._seats):
            self.rewards = self._no_rewards.copy()
            self.agent_selection = f"player_{seat + 1}"
        else:
            self._begin_turn(self._batch.step([self._pending]))

    def _deads_step_first(self) -> Any:
        """A wrapper that ends the game names only the agents that it sees, not seated opponents."""
        self.agents = [agent for agent in self.agents if agent in self.terminations]
        return super()._deads_step_first()

    def _begin_turn(self, step: Step) -> None:
        self._position, self._pending = step, []
        self.agent_selection = "player_0"
        self.rewards = {
            agent: reward - self._cost * self.infos[agent]["illegal_action"]
            for agent, reward in zip(self._seats, step.reward[0].tolist(), strict=True)
        }
        self.terminations = dict.fromkeys(self._seats, step.done)
        self.truncations = self._no_flags.copy()
        self.infos = {
            agent: {"score": score, "illegal_action": self.infos[agent]["illegal_action"]}
            for agent, score in zip(self._seats, step.scores[0].tolist(), strict=True)
        }
        if self._plain:
            for info, mask in zip(self.infos.values(), step.action_mask[0].copy(), strict=True):
                info["action_mask"] = mask
        self._accumulate_rewards()
        self._show()


env = CascadeAECEnv
