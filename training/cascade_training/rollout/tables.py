"""A batch of games in which some seats learn and the others are played for them."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.view import View
from cascade_env.errors import InputError, check_int
from cascade_env.policies.population import Opponent
from cascade_env.policies.seating import OPEN, Roster, Seating


def learners_per_table(games: int, players: int, mixed_share: float, learners: int) -> np.ndarray:
    """Mixed tables are spread evenly. With `learners` 0 they take turns at every count."""
    counts = np.full(games, players)
    mixed = round(games * mixed_share)
    turns = np.arange(mixed)
    counts[turns * games // max(mixed, 1)] = learners or 1 + turns % (players - 1)
    return counts


class Tables:
    """Each table keeps its number of learning seats; their places and opponents change per match.

    A *slot* is one learning seat. `rows[slot]` is its `game * players + seat` in this match, and
    `seating[game, seat]` is `OPEN` for a slot, or an index into the opponents. `lineup` is the same
    as an index into `lineup_names`, in which each population's members are told apart.
    """

    def __init__(self, batch: BatchEnv, mixed_share: float, learners: int) -> None:
        if not isinstance(mixed_share, int | float) or not 0 <= mixed_share <= 1:
            raise InputError(f"mixed_share must be from 0 to 1, not {mixed_share!r}.")
        check_int("learners", learners, 0, batch.num_players - 1)
        self.batch, self.mixed_share, self.learners = batch, mixed_share, learners
        self._counts = learners_per_table(batch.num_games, batch.num_players, mixed_share, learners)
        self.num_slots = int(self._counts.sum())
        self.roster, self._weights = Roster([]), np.empty(0)
        self.lineup_names: list[str] = []
        self.rows = self.seating = self.lineup = np.empty(0, np.int64)

    def set_opponents(
        self, opponents: Sequence[Opponent], weights: Any = None, labels: Iterable[str] = ()
    ) -> None:
        """Name those who fill the other seats from the next match on, and their relative odds."""
        roster = Roster(opponents, self.batch.rules, labels)
        pool = roster.opponents
        try:
            odds = np.ones(len(pool)) if weights is None else np.asarray(weights, float)
        except (TypeError, ValueError):
            odds = np.empty((0, 0))
        if not pool and self.num_slots < self.batch.num_games * self.batch.num_players:
            raise InputError("Some seats need an opponent. Name one, or set mixed_share=0.")
        are_odds = (odds >= 0).all() and 0 < odds.sum() < np.inf
        if odds.shape != (len(pool),) or (pool and not are_odds):
            raise InputError("Give one weight per opponent, none negative and not all zero.")
        self.roster, self._weights = roster, odds / odds.sum()

    def deal(self, seed: int, options: Any = None) -> None:
        """Start a match at every table. All that happens in it follows from `seed`."""
        games, players = self.batch.num_games, self.batch.num_players
        self.batch.start(derive_seed(seed, "train"), options)
        rng = derive_rng(seed, "seating")
        learning = rng.permuted(np.arange(players) < self._counts[:, None], axis=1)
        self.rows = np.flatnonzero(learning)
        self.seating = np.full((games, players), OPEN)
        if len(self._weights):
            drawn = rng.choice(len(self._weights), (games, players), p=self._weights)
            # Copies of one strategy compete for the same cards, so both kinds of table are needed.
            alike = rng.random((games, 1)) < 0.5
            self.seating = np.where(learning, OPEN, np.where(alike, drawn[:, :1], drawn))
        self.lineup_names = self.roster.names
        self.lineup = self.roster.draw(self.seating, rng.random)
        vars(self).pop("styles", None)
        streams = (derive_rng(seed, "opponent", call) for call in itertools.count())
        self._seated = Seating.by_member(self.roster, self.lineup, streams)

    def of_slots(self, array: np.ndarray) -> np.ndarray:
        """(games, players, ...) -> (slots, ...), as a copy."""
        return array.reshape(-1, *array.shape[2:]).take(self.rows, axis=0)

    def from_own_seat(self, array: np.ndarray) -> np.ndarray:
        """(games, players) -> (slots, players): each slot's own entry, then those to its left."""
        players = self.batch.num_players
        games, seats = np.divmod(self.rows[:, None], players)
        return array[games, (seats + np.arange(players)) % players]

    def rivals(self, array: np.ndarray) -> np.ndarray:
        """The same without the slot's own entry."""
        return self.from_own_seat(array)[:, 1:]

    def view(self, informed: bool = False) -> View:
        """What the slots know, and if they are `informed` the styles at their tables."""
        games, seats = np.divmod(self.rows, self.batch.num_players)
        view = self.batch.view(seats, games)
        return view.with_styles(self.styles) if informed else view

    @functools.cached_property
    def styles(self) -> np.ndarray:
        """(slots, players, 18) the rows of the styles at each slot's table, from its own seat."""
        return self.roster.styles[self.from_own_seat(self.lineup)]

    def play(self, cards: np.ndarray) -> np.ndarray:
        """Play the slots' cards beside the opponents' picks. Returns the slots' rewards."""
        #: (games, players) the cards of the last turn.
        self.picks = actions = self._seated.picks(self.batch)
        actions.ravel()[self.rows] = cards
        return self.of_slots(self.batch.advance(actions))
