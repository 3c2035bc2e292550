"""Batches of transitions, rebuilt from finished games' picks by the engine's own writers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from cascade_env._support.resources import check_memory, keep_freed_memory
from cascade_env._support.seeding import derive_seed
from cascade_env.engine._kernels import pile_of, score_round
from cascade_env.engine._observing import SETS, write_observations, write_totals
from cascade_env.engine._shown import Shown, write_rival_piles
from cascade_env.engine.batch import read_round
from cascade_env.engine.bits import highest, int64
from cascade_env.engine.dealing import substream
from cascade_env.engine.jit import kernel
from cascade_env.engine.passing import follow_hand, left_of
from cascade_env.engine.position import Position
from cascade_env.engine.scoring import returns_of
from cascade_env.errors import check_choice, check_int
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import (
    HAND_AT,
    LAST_PILES_AT,
    WITH_PAST,
    Clock,
    check_kind,
    make_clock,
    size_of,
)
from cascade_env.game.rules import REWARDS

Batch = TypeVar("Batch")


class Transitions(NamedTuple):
    """B picks, each by one seat of one game. The arrays are new and the caller's."""

    #: (B, features) int8.
    observation: np.ndarray
    #: (B, 52) int8: 1 for the cards in hand.
    action_mask: np.ndarray
    #: (B,) int64: the card that was picked.
    action: np.ndarray
    #: (B,) float32.
    reward: np.ndarray
    #: (B, features) int8: the same seat's observation after the turn.
    next_observation: np.ndarray
    #: (B,) bool: whether the turn ended the match.
    done: np.ndarray
    #: (B,) int64: who picked, as an index into `Games.names`.
    player: np.ndarray
    #: (B,) int64: the game's index in its `Games`.
    game: np.ndarray
    #: (B,) int64, from 0.
    seat: np.ndarray
    #: (B,) int64, from 0.
    round: np.ndarray
    #: (B,) int64: the picks that the seat had made in this round.
    turn: np.ndarray


class Epoch(ABC, Generic[Batch]):
    """A sequence of batches that hold `count` items once, each batch built when it is read.

    It has a length and takes an index, so a torch `DataLoader` with `batch_size=None` shares its
    batches among any number of workers.
    """

    def __init__(self, count: int, size: int, seed: int | None, shuffle: bool) -> None:
        self._count, self._size = count, check_int("size", size, 1)
        self._key, self._shuffle = derive_seed(seed, "batches") >> 65, shuffle

    def __len__(self) -> int:
        return -(-self._count // self._size)

    def __iter__(self) -> Iterator[Batch]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Batch:
        first = self._size * (check_int("index", index, -len(self), len(self) - 1) % len(self))
        places = np.arange(first, min(first + self._size, self._count))
        if self._shuffle:
            _permute(places, self._count, self._key)
        return self._build(places)

    @abstractmethod
    def _build(self, places: np.ndarray) -> Batch: ...

    def _make_room(self, item_bytes: int, items: str) -> None:
        needed = item_bytes * min(self._size, self._count)
        check_memory(needed, f"A batch of {self._size:,} {items}", "Lower its size.")
        keep_freed_memory(needed)


class Batches(Epoch[Transitions]):
    """What `Games.batches` returns."""

    def __init__(
        self,
        position: Position,
        players: np.ndarray,
        taken: np.ndarray,
        size: int,
        observation: str,
        reward: str,
        seed: int | None,
        shuffle: bool,
    ) -> None:
        self._rules = rules = position.rules
        self._kind = check_kind(observation)
        self._width = size_of(self._kind, rules.face_up)
        self._reward = check_choice("reward", reward, REWARDS)
        #: The seats to read, as the engine numbers its rows: `game * players + seat`.
        self._rows, self._players = np.flatnonzero(taken), players.ravel()
        super().__init__(len(self._rows) * rules.length, size, seed, shuffle)
        self._make_room(4 * self._width, "transitions")
        self._picks = position.picks.reshape(rules.rounds, rules.hand_size, players.size)
        #: (rounds + 1, games, players) the totals after each number of finished rounds.
        self._totals = np.zeros((rules.rounds + 1, *players.shape), np.int16)
        for index, played in enumerate(self._picks):
            score_round(0, len(players), played, self._totals[index + 1])
            self._totals[index + 1] += self._totals[index]

    def _build(self, places: np.ndarray) -> Transitions:
        rules = self._rules
        rows, times = self._rows[places // rules.length], places % rules.length
        games, seats = np.divmod(rows, rules.num_players)
        rounds, turns = np.divmod(times, rules.hand_size)
        observation, done = self._observe(rows, times), times + 1 == rules.length
        totals = self._totals[(times + 1) // rules.hand_size, games].astype(np.int64)
        if self._reward == "win":
            rewards = returns_of(totals, "win") * done[:, None]
        else:
            rewards = returns_of(totals - self._totals[rounds, games], self._reward)
        return Transitions(
            observation=observation,
            action_mask=observation[:, HAND_AT : HAND_AT + NUM_CARDS].copy(),
            action=self._picks[rounds, turns, rows].astype(np.int64),
            reward=rewards[np.arange(len(rows)), seats].astype(np.float32),
            next_observation=self._observe(rows, times + 1),
            done=done,
            player=self._players[rows].astype(np.int64),
            game=games,
            seat=seats,
            round=rounds,
            turn=turns,
        )

    def _observe(self, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        """What these seats observed after `times` turns of the match."""
        out = np.empty((len(rows), self._width), np.int8)
        _write_rows(out, self._picks, self._totals, rows, times, make_clock(self._rules, 0, 0))
        if self._kind in WITH_PAST:
            self._add_shown(out, rows, times // self._rules.hand_size)
        if self._rules.face_up:
            write_rival_piles(out, _piles_at(self._picks, rows, times, self._rules.num_players))
        return out

    def _add_shown(self, out: np.ndarray, rows: np.ndarray, finished: np.ndarray) -> None:
        out[:, LAST_PILES_AT:] = 0
        shown, later = Shown(), np.arange(len(rows))
        for index in range(finished.max()):
            goes_on = finished[later] > index
            shown, later = shown.select(goes_on), later[goes_on]
            past = read_round(self._rules, self._picks[index], self._totals[index], rows[later])
            shown = shown.after(self._kind, *past[:3], past.table_picks)
            is_last = finished[later] == index + 1
            complete = out[later[is_last]]
            shown.select(is_last).write(complete)
            out[later[is_last]] = complete


@kernel
def _write_rows(
    out: np.ndarray,
    picks: np.ndarray,
    totals: np.ndarray,
    rows: np.ndarray,
    times: np.ndarray,
    start: Clock,
) -> None:
    """Write observations that each have their own clock, from (rounds, turns, rows) picks."""
    _, size, players, _, rounds, deck = start
    hands, own = np.zeros((len(rows), size + 1), np.int64).T, np.empty((len(rows), size), np.int8).T
    for index, row in enumerate(rows):
        current, (game, seat) = min(times[index] // size, rounds - 1), divmod(row, players)
        seen = min(times[index] - current * size + 1, size)
        for turn in range(seen - 1, -1, -1):
            # A hand is what comes back round the table, and the cards that are picked on the way.
            back = turn + players if turn + players < seen else size
            picked = follow_hand(picks[current, :back], game, players, seat, turn)[0]
            hands[turn, index] = hands[back, index] | picked
            own[turn, index] = picks[current, turn, row]
    sets = np.empty((SETS, 1), np.int64)
    for index, row in enumerate(rows):
        finished = times[index] // size
        current = min(finished, rounds - 1)
        clock = Clock(times[index] - current * size, size, players, current, rounds, deck)
        sets[:] = 0
        write_observations(out, sets, hands, own, index, index + 1, clock)
        write_totals(out, index, totals[finished], row // players, row % players)


@kernel
def _piles_at(picks: np.ndarray, rows: np.ndarray, times: np.ndarray, players: int) -> np.ndarray:
    """(rows, players) the piles after `times` turns, from the seat of each row leftwards."""
    rounds, size, _ = picks.shape
    piles = np.zeros((len(rows), players), np.int64)
    for index, row in enumerate(rows):
        current, (game, seat) = min(times[index] // size, rounds - 1), divmod(row, players)
        for place in range(players):
            turn = times[index] - current * size
            piles[index, place] = pile_of(picks[current], game * players + seat, turn)
            seat = left_of(seat, players)
    return piles


@kernel
def _permute(places: np.ndarray, count: int, key: int) -> None:
    """Send each place through one random permutation of `range(count)`, which needs no memory.

    A Feistel network permutes the numbers of an even count of bits. Applied again until the result
    is below `count`, it permutes those.
    """
    half = highest(count) // 2 + 1
    mask = (1 << half) - 1
    for index, place in enumerate(places):
        while True:
            high, low = place >> half, place & mask
            for stage in range(4):
                high, low = low, high ^ (int64(substream(np.uint64(key), 4 * low + stage)) & mask)
            place = (high << half) | low
            if place < count:
                break
        places[index] = place
