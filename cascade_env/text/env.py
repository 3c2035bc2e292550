"""PettingZoo's parallel form, with prompts as observations and replies as actions."""

import string
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Text

from cascade_env.engine.batch import BatchEnv
from cascade_env.envs.parallel import CascadeParallelEnv, Infos, Observations
from cascade_env.errors import IllegalPickError, InputError, quoted
from cascade_env.text.prompts import describe
from cascade_env.text.replies import parse_reply

#: The sizes of the spaces. The longest match's prompt fits, and longer replies are read too.
_PROMPT_LENGTH, _REPLY_LENGTH = 65_536, 4096


class _Unobserved(BatchEnv):
    """A game whose numeric observations are empty, since prompts are made from its views."""

    def _quick_step(self, packed: int) -> None:
        return None

    def _observe_rows(self, *arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (nothing := np.empty((self.num_players, 0), np.int8)), nothing


class TextParallelEnv(CascadeParallelEnv):
    """One game of Cascade, in which each agent reads a prompt and writes a reply.

    A reply without a card is an illegal pick, as is one with a card that is not in the hand.

    Args:
        num_players: The table size, from 2 to 6.
        **options: Those of `cascade_env.parallel_env`, but for `observation` and `mask_in`.
    """

    def __init__(self, num_players: int = 4, **options: Any) -> None:
        if idle := options.keys() & {"observation", "mask_in"}:
            raise InputError(f"Observations are prompts here, so leave {min(idle)} out.")
        super().__init__(num_players, **options)
        self._batch = _Unobserved.from_rules(self.rules, 1, reward=self.reward)
        for agent in self.possible_agents:
            self.observation_spaces[agent] = Text(_PROMPT_LENGTH, charset=string.printable)
            self.action_spaces[agent] = Text(_REPLY_LENGTH, min_length=0, charset=string.printable)

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Play the card of each agent's reply, and pass the hands.

        Args:
            actions: A reply for each agent, or a card's id. None is a reply without a card.

        Returns:
            Prompts, rewards, terminations, truncations and infos, each by agent.
        """
        self._batch.require_live()
        if isinstance(actions, Mapping):
            actions = {agent: self._card(agent, reply) for agent, reply in actions.items()}
        return super().step(actions)

    def _card(self, agent: str, reply: Any) -> Any:
        card = parse_reply(reply or "") if isinstance(reply, str | None) else reply
        if card is not None:
            return card
        if self._on_illegal == "raise":
            raise IllegalPickError(
                f"The reply of {agent}, {quoted(reply)}, names no card. End it as in [QH]."
            )
        return self.view(agent).action_mask.argmin()  # any card that is not in the hand

    def _per_agent(self, rows: np.ndarray, masks: np.ndarray) -> tuple[Observations, Infos]:
        seats = range(self._batch.num_players)
        prompts = describe(self._batch.view(seats, [0] * len(seats)))
        return dict(zip(self._seats, prompts, strict=True)), super()._per_agent(rows, masks)[1]


parallel_env = TextParallelEnv
