"""What the two Gymnasium forms share: a learner in seat 0, and policies in the other seats."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cascade_env._support.seeding import derive_rng
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.view import View
from cascade_env.envs.base import BaseEnv
from cascade_env.errors import InputError
from cascade_env.policies import PolicySpec, check_rules, load_policy, policy_name
from cascade_env.policies.seating import ask_all, seat_by_seat

if TYPE_CHECKING:
    from cascade_env.records import Record

Opponents = PolicySpec | Sequence[PolicySpec]


class GymnasiumBase(BaseEnv):
    """A batch in which the caller picks for seat 0 of every game."""

    def __init__(
        self,
        batch: BatchEnv,
        opponents: Opponents,
        on_illegal: str,
        render_mode: str | None,
        render_seat: int | None,
    ) -> None:
        super().__init__(batch, on_illegal, render_mode, render_seat)
        others = batch.num_players - 1
        if not isinstance(opponents, Sequence) or isinstance(opponents, str | bytes):
            self._policies = [load_policy(opponents)] * others
            self._names = [policy_name(opponents)] * others
        elif len(opponents) == others:
            self._policies = [load_policy(spec) for spec in opponents]
            self._names = [policy_name(spec) for spec in opponents]
        else:
            raise InputError(
                f"opponents lists {len(opponents)} policies. Give one policy, not in a list, or "
                f"a list with one for each of the {others} other seats."
            )
        for policy in self._policies:
            check_rules(policy, batch.rules)
        self._rngs: list[np.random.Generator] = []

    def view(self) -> View:
        """What the learner knows, to hand to any policy."""
        return self._batch.view(0)

    def record(self, game: int = 0) -> "Record":
        """The deals and picks so far, to save and replay."""
        from cascade_env.records import Record

        return Record.from_batch(self._batch, game, ["learner", *self._names])

    def _start(self, seed: int | None, options: dict | None) -> None:
        self._batch.start(seed, options)
        if seed is not None or not self._rngs:
            seats = range(1, self._batch.num_players)
            self._rngs = [derive_rng(seed, "opponent", seat) for seat in seats]

    def _play(self, cards: np.ndarray | int) -> np.ndarray:
        """Play the learner's legal cards and the opponents' answers. Returns (games,) rewards."""
        picks = ask_all(self._batch, seat_by_seat(self._policies, self._names, self._rngs, 1))
        picks[:, 0] = cards
        return self._batch.advance(picks)[:, 0]

    def _observe(self) -> dict[str, np.ndarray]:
        view = self.view()
        return {
            "observation": view.observe(self._batch.observation_kind),
            "action_mask": view.action_mask,
        }
