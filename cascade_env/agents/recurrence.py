"""A recurrent network as an ordinary policy: its state is worked out again from the view."""

import copy
import hashlib
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from cachetools import FIFOCache

from cascade_env.engine.view import View

#: How many earlier turns are searched for a kept state, and how many bytes of states are kept.
_LOOK_BACK, _BYTES_KEPT = 3, 64 << 20
Answer = TypeVar("Answer")
#: A view and the state before its turn -> an answer, and the state after.
Step = Callable[[View, Any], tuple[Answer, Any]]


class States:
    """The states that recent calls ended in, so that a match played in order costs a step a turn.

    A state is an array of any library, or a tuple of them. It is found by a digest of the whole
    batch's history, so keeping it changes no result.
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

    def answer(self, view: View, first: Callable[[int], Any], step: Step[Answer]) -> Answer:
        """What `step` gives at the view's turn, once it has been through the turns before.

        `first(games)` is the state at the start of a match, or of a round whose past is withheld.
        """
        now = view.round * view.rules.hand_size + view.turn
        start = now - view.turn if view.withheld else 0
        for turn in range(now - 1, max(now - _LOOK_BACK, start) - 1, -1):
            with self._lock:
                state = self._kept.get(_digest(view, turn), self)
            if state is not self:
                start = turn + 1
                break
        else:
            state = first(len(view))
        for turn in range(start, now):
            state = step(view.earlier(turn), _copied(state))[1]
        name = _digest(view, now) if view.turn < view.rules.hand_size else None
        answer, state = step(view, _copied(state))
        if name:  # the end of a match has no turn to follow
            with self._lock:
                self._kept[name] = _copied(state)
        return answer


def _copied(state: Any) -> Any:
    """A step may write into the state that it is given, or into one that it has returned."""
    if isinstance(state, tuple | list):
        return getattr(state, "_make", type(state))(map(_copied, state))
    if type(state) is dict:
        return {key: _copied(part) for key, part in state.items()}
    return state.detach().clone() if hasattr(state, "detach") else copy.deepcopy(state)


def _bytes(state: Any) -> int:
    if isinstance(state, tuple | list | dict):
        return sum(map(_bytes, state.values() if isinstance(state, dict) else state))
    return getattr(state, "nbytes", 0)


def _room(state: Any) -> int:
    """Its bytes, counted so that at most 256 states are kept, and the newest always is."""
    return min(max(_bytes(state), _BYTES_KEPT // 256), _BYTES_KEPT)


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
