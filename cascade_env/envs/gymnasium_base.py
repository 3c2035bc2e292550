"""What the two Gymnasium forms share: a learner in seat 0, and policies in the other seats."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cascade_env._support.options import Settable
from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env.engine.arguments import check_deals
from cascade_env.engine.batch import view_of
from cascade_env.engine.view import View
from cascade_env.envs.base import BaseEnv, Observation
from cascade_env.errors import InputError, check_int
from cascade_env.policies.population import Opponent
from cascade_env.policies.seating import OPEN, Roster, Seating
from cascade_env.records import Record

Opponents = Opponent | Sequence[Opponent]


class GymnasiumBase(BaseEnv):
    """A batch in which the caller picks for seat 0 of every game."""

    #: As they were given, a list as a tuple. New ones sit down when the next match starts.
    opponents = Settable(lambda env: env._opponents, lambda env, new: env._invite(new))

    def _set_up(self, opponents: Opponents) -> None:
        #: Whether `reset` has been given a seed.
        self._was_seeded = False
        #: The learner's seats, as `view_of` takes them.
        self._rows = np.arange(self._batch.num_games) * self._batch.num_players
        self._invite(opponents)
        self._rngs: list[np.random.Generator] = []
        self._lineup_key = derive_seed(None)
        self._draw_lineup()

    def _invite(self, opponents: Opponents) -> None:
        others = self._batch.num_players - 1
        if not isinstance(opponents, Sequence) or isinstance(opponents, str | bytes):
            specs, seats = [opponents], [0] * others
        elif len(opponents) == others:
            specs, seats = list(opponents), list(range(others))
            opponents = tuple(specs)
        else:
            raise InputError(
                f"opponents lists {len(opponents)} policies. Give one policy, not in a list, or "
                f"a list with one for each of the {others} other seats."
            )
        self._next = Roster(specs, self._batch.rules), [OPEN, *seats]
        self._opponents = opponents

    @property
    def lineup_names(self) -> tuple[str, ...]:
        """All who can sit in this match: each opponent, or each member of a `Population`."""
        return tuple(self._seating.roster.names)

    def view(self) -> View:
        """What the learner knows, to hand to any policy."""
        return self._batch.view(0)

    def record(self, game: int = 0) -> Record:
        """The deals and picks so far, to save and replay.

        Args:
            game: The table, in a vector environment.
        """
        game = check_int("game", game, 0, self._batch.num_games - 1)
        return Record.from_batch(self._batch, game, self._seating.names(game, "learner"))

    def action_masks(self) -> np.ndarray:
        """52 int8 flags for each table, 1 for the cards in hand. MaskablePPO looks for this."""
        return self.view().action_mask[self._games]

    def lineup(self) -> np.ndarray:
        """Who sits in each seat of each table: an index into `lineup_names`, or -1 for the learner.

        Like `state()`, this is hidden information, for critics and auxiliary losses.
        """
        self._batch.require_start()
        return self._seating.lineup[self._games].copy()

    def _start(self, seed: int | None, options: dict | None) -> None:
        """Without a seed, `np_random` deals, unless the last seed is still in force."""
        own: Any = self  # Gymnasium sets the seed to -1 when a generator is assigned
        if is_drawn := seed is None and (own._np_random_seed == -1 or not self._was_seeded):
            check_deals(options, self._batch.rules, self._batch.num_games)
            seed = int(own.np_random.integers(1 << 63))
        self._batch.start(seed, options)
        self._was_seeded |= seed is not None and not is_drawn
        if seed is not None or not self._rngs:
            seats = range(1, self._batch.num_players)
            self._rngs = [derive_rng(seed, "opponent", seat) for seat in seats]
        self._lineup_key = derive_seed(self._lineup_key if seed is None else seed, "line-up")
        self._draw_lineup()

    def _draw_lineup(self) -> None:
        roster, seats = self._next
        places = np.array([seats]).repeat(self._batch.num_games, axis=0)
        lineup = roster.draw(places, lambda shape: derive_rng(self._lineup_key).random(shape))
        seat = Seating.of_one_table if len(lineup) == 1 else Seating.by_seat
        self._seating = seat(roster, lineup, dict(enumerate(self._rngs, 1)))

    def _play(self, cards: np.ndarray | int) -> np.ndarray:
        """Play the learner's legal cards and the opponents' answers. Returns (games,) rewards."""
        picks = self._seating.picks(self._batch)
        picks[:, 0] = cards
        return self._batch.advance(picks)[:, 0]

    def _observe(self, infos: dict[str, Any]) -> tuple[Observation, dict[str, Any]]:
        """The learner's observation, and `infos`. One of them gets the mask."""
        self._show()
        view, games = view_of(self._batch, self._rows), self._games
        features, mask = view.observe(self._batch.observation)[games], view.action_mask[games]
        if self._plain:
            return features, infos | {"action_mask": mask}
        return {"observation": features, "action_mask": mask}, infos
