"""A recurrent network as an ordinary policy: its state is worked out again from the view."""

import hashlib
import threading
from collections.abc import Callable
from typing import Any

from cachetools import FIFOCache

from cascade_env.engine.view import View

#: How many earlier turns are searched for a kept state, and how many bytes of states are kept.
_LOOK_BACK, _BYTES_KEPT = 3, 64 << 20


class States:
    """The states that recent calls ended in, so that a match played in order costs a step a turn.

    A state is an array of any library. It is found by a digest of the whole batch's history, so
    keeping it changes no result.
    """

    def __init__(self) -> None:
        self._kept: FIFOCache[bytes, Any] = FIFOCache(_BYTES_KEPT, _room)
        self._lock = threading.Lock()
        self._version: object = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return States, ()

    def follow(self, version: object) -> None:
        """Forget the states that another version of a live network gave."""
        with self._lock:
            if version != self._version:
                self._kept.clear()
            self._version = version

    def before(self, view: View, state: Any, advance: Callable[[View, Any], Any]) -> Any:
        """The first `state`, after `advance(view, state)` at every turn but the view's own."""
        now = view.round * view.rules.hand_size + view.turn
        first = now - view.turn if view.withheld else 0
        for step in range(now - 1, max(now - _LOOK_BACK, first) - 1, -1):
            with self._lock:
                kept = self._kept.get(_digest(view, step))
            if kept is not None:
                first, state = step + 1, kept
                break
        for step in range(first, now):
            state = advance(view.earlier(step), state)
        return state

    def keep(self, view: View, state: Any) -> None:
        """Note the state after the view's own turn. The end of a match has no turn to follow."""
        if view.turn < view.rules.hand_size:
            with self._lock:
                self._kept[_digest(view, view.round * view.rules.hand_size + view.turn)] = state


def _room(state: Any) -> int:
    """Its bytes, counted so that at most 256 states are kept, and the newest always is."""
    return min(max(state.nbytes, _BYTES_KEPT // 256), _BYTES_KEPT)


def _digest(view: View, step: int) -> bytes:
    index, turn = divmod(step, view.rules.hand_size)
    digest = hashlib.sha256(f"{view.rules} {len(view)} {step}".encode())
    current = index == view.round
    hands = view.hands if current else view.past_hands[:, index]
    picks = view.picks if current else view.past_picks[:, index]
    table = view.table_picks if current else view.past_table_picks[:, index]
    earlier = (
        (view.past_hands, view.past_picks, view.past_piles, view.past_table_picks) if index else ()
    )
    for array in (
        hands[:, : turn + 1],
        picks[:, :turn],
        table[:, :turn],
        view.past_scores[:, :index],
        *(past[:, :index] for past in earlier),
    ):
        digest.update(array.tobytes())
    digest.update(b"" if view.styles is None else view.styles.tobytes())
    return digest.digest()
