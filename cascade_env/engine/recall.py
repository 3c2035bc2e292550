"""What seats remember of finished rounds, kept so that a view costs the same in every round.

A finished round is read once for each selection of seats that gets views. The result holds only
what those seats know, in memory that nobody can write to, so the engine and views may share it.
"""

from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from cascade_env.engine._shown import Shown
from cascade_env.game.rules import Rules

#: The table's picks in a face-down game.
NO_PICKS = np.empty(0, np.int64)


class Past(NamedTuple):
    """Some finished rounds of a view, oldest first. The fields are as the view's `past_` ones."""

    hands: np.ndarray
    picks: np.ndarray
    piles: np.ndarray
    scores: np.ndarray


class Round(NamedTuple):
    """One finished round: the fields of `Past` without the axis of rounds, and one more."""

    hands: np.ndarray
    picks: np.ndarray
    piles: np.ndarray
    scores: np.ndarray
    table_picks: np.ndarray


def shape_of(field: str, rules: Rules) -> tuple[int, ...]:
    """The shape of a field of `Round` for one game."""
    if field == "table_picks":
        return rules.hand_size, rules.num_players * rules.face_up
    return (rules.hand_size if field in ("hands", "picks") else rules.num_players,)


class Recall(NamedTuple):
    """The finished rounds of a view's games."""

    rounds: tuple[Round, ...] = ()
    #: The totals after these rounds, if there are any.
    totals: np.ndarray | None = None
    #: The rows of these arrays that are the view's games.
    rows: np.ndarray | slice = slice(None)
    #: What `shown` has worked out, for these rounds or for the first of them.
    worked_out: dict[tuple[str, bool], Shown] | None = None

    def read(self, field: str, rules: Rules, games: int, last: int) -> np.ndarray:
        """A new int64 array of one field of `Round`, for the `last` rounds."""
        out = np.empty((games, last, *shape_of(field, rules)), np.int64)
        for index, past in enumerate(self.rounds[len(self.rounds) - last :]):
            out[:, index] = getattr(past, field)[self.rows]
        return out

    def shown(self, kind: str, face_up: bool) -> Shown:
        """What an observation holds of these rounds. Each is read once for all views."""
        assert self.worked_out is not None
        shown = self.worked_out.get((kind, face_up), Shown())
        for past in self.rounds[shown.finished :]:
            shown = shown.after(kind, *past[:3], past.table_picks if face_up else NO_PICKS)
            shown = Shown._make(frozen(a) if isinstance(a, np.ndarray) else a for a in shown)
            self.worked_out[kind, face_up] = shown
        return shown.select(self.rows)

    def select(self, rows: np.ndarray) -> "Recall":
        return self._replace(rows=rows if isinstance(self.rows, slice) else self.rows[rows])

    def extended(self, past: Round) -> "Recall":
        totals = past.scores.astype(np.int64) + (0 if self.totals is None else self.totals)
        rounds = *self.rounds, Round(*map(frozen, past))
        return Recall(rounds, frozen(totals), worked_out=dict(self.worked_out or {}))


NOTHING = Recall()


class Recalls:
    """The recall of the selections of seats that were last asked for, up to `limit` seats."""

    def __init__(self, limit: int) -> None:
        self._kept: LRUCache[bytes, tuple[Recall, int]] = LRUCache(limit, itemgetter(1))

    def of(self, rows: np.ndarray, finished: int, read: Callable[[int], Round]) -> Recall:
        """The first `finished` rounds of these int64 `rows`. `read` gives a round by number."""
        key = rows.tobytes()
        recall, _ = self._kept.get(key, (NOTHING, 0))
        for index in range(len(recall.rounds), finished):
            recall = recall.extended(read(index))
            self._kept[key] = recall, min(len(rows), int(self._kept.maxsize))
        return recall


def frozen(array: np.ndarray) -> np.ndarray:
    """A copy that cannot be made writable again."""
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)
