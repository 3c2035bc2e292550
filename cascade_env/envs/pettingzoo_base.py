"""What the two PettingZoo forms share."""

from typing import Any

import gymnasium

from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.view import View
from cascade_env.envs import spaces
from cascade_env.envs.base import BaseEnv
from cascade_env.errors import InputError, quoted
from cascade_env.game.rules import MAX_TURNS, Rules
from cascade_env.records import Record


class PettingZooBase(BaseEnv):
    """One game, in which agent `player_i` holds seat `i`."""

    metadata = BaseEnv.metadata | {"name": "cascade_v0", "is_parallelizable": True}

    def __init__(
        self,
        num_players: int = 4,
        *,
        rounds: int = 1,
        deck: Any = None,
        reward: str = "win",
        observation: str = "memory",
        on_illegal: str = "penalize",
        render_mode: str | None = None,
        render_seat: int | None = None,
        version: int = 0,
        mask_in: str = "observation",
        max_hand: int = MAX_TURNS,
        face_up: bool = False,
    ) -> None:
        rules = Rules(num_players, rounds, deck, version, max_hand, face_up)
        batch = BatchEnv.from_rules(rules, 1, reward=reward, observation=observation)
        super().__init__(batch, on_illegal, render_mode, render_seat, mask_in)
        # Private, since callers and wrappers write into the public lists.
        self._seats = {f"player_{seat}": seat for seat in range(batch.num_players)}
        self._no_rewards = dict.fromkeys(self._seats, 0.0)
        self._no_flags = dict.fromkeys(self._seats, False)
        self.possible_agents = list(self._seats)
        self.agents: list[str] = []
        self.observation_spaces: dict[str, gymnasium.Space] = {
            agent: self._observation_space() for agent in self._seats
        }
        self.action_spaces: dict[str, gymnasium.Space] = {
            agent: spaces.action_space() for agent in self._seats
        }

    def observation_space(self, agent: str) -> gymnasium.Space:
        self._seat_of(agent)
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.Space:
        self._seat_of(agent)
        return self.action_spaces[agent]

    def view(self, agent: str) -> View:
        """What `agent` knows, as a view of one game to hand to any policy.

        Args:
            agent: Its name, such as "player_0".

        Returns:
            All that its seat has seen in this match.
        """
        return self._batch.view(self._seat_of(agent))

    def record(self) -> Record:
        """The deals and picks so far, to save and replay."""
        return Record.from_batch(self._batch, players=list(self._seats))

    def _seat_of(self, agent: object) -> int:
        if not isinstance(agent, str) or agent not in self._seats:
            raise InputError(f"There is no agent {quoted(agent)}. Use {', '.join(self._seats)}.")
        return self._seats[agent]
