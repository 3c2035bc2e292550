"""Writing observations. It reads nothing but the seat's own rows and the public totals."""

import numpy as np

from cascade_env.engine.bits import int64, plane_size, store_bytes, store_plane, store_wide, uint64
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.passing import left_of
from cascade_env.game.layouts import CLOCK, TOTAL_BASE, TOTALS, Clock
from cascade_env.game.rules import MAX_PLAYERS, MAX_TURNS

#: Games that are worked on at once, so that their sets stay in the first-level cache.
BLOCK = 32
#: The rows of a block's sets: the pile, all cards seen, and then the hands passed on.
_PILE, _SEEN, _PASSED = range(3)
_RIVALS, _CLOCK_SIZE, _TOTALS_SIZE = MAX_PLAYERS - 1, len(CLOCK), TOTALS.size
SETS = _PASSED + _RIVALS


@inline
def _is_minimal(out: np.ndarray) -> bool:
    return out.shape[1] < memory_size(out)


@inline
def memory_size(out: np.ndarray) -> int:
    """The bytes of a "memory" observation in this array, which may be packed."""
    return (4 + _RIVALS) * plane_size(out) + _CLOCK_SIZE + _TOTALS_SIZE


@inline
def _gather_sets(
    sets: np.ndarray, hands: np.ndarray, picks: np.ndarray, first: int, last: int, clock: Clock
) -> None:
    """Each inner loop runs along the rows, which makes vector code of it."""
    start, size = uint64(first), uint64(last - first)
    for row in range(size):
        sets[_PILE, row] = sets[_SEEN, row] = 0
    for past in range(uint64(clock.turn)):
        for row in range(size):
            sets[_PILE, row] |= 1 << int64(picks[past, start + row])
    # Hands only shrink, so the first lap shows all.
    for past in range(uint64(min(clock.num_players, clock.turn + 1))):
        for row in range(size):
            sets[_SEEN, row] |= hands[past, start + row]
    for back in range(min(clock.num_players - 1, clock.turn)):
        past, line = uint64(clock.turn - 1 - back), uint64(_PASSED + back)
        for row in range(size):
            sets[line, row] = hands[past, start + row] & ~(1 << int64(picks[past, start + row]))


@inline
def write_observations(
    out: np.ndarray,
    sets: np.ndarray,
    hands: np.ndarray,
    picks: np.ndarray,
    first: int,
    last: int,
    clock: Clock,
) -> None:
    """Fill these rows of `out`, whose width tells the kind, from (turns, rows) histories.

    `sets` is (SETS, last - first) to work in, zeroed before its first use. The totals are written
    as zero, and the piles that were shown are left unwritten. Stores run from left to right,
    since the wide ones spill into the next section.
    """
    _gather_sets(sets, hands, picks, first, last, clock)
    width, plane, now, entries = out.shape[1], plane_size(out), uint64(clock.turn), 0
    for entry in range(_CLOCK_SIZE):
        entries |= clock[entry] << (8 * entry)
    beyond_history = width - memory_size(out) - 2 * MAX_TURNS * plane
    is_history = beyond_history in (0, _RIVALS * plane)  # face down, or face up
    for index in range(uint64(last - first)):
        row = uint64(first) + index  # unsigned indices need no wrap-around check
        at, hand, pile = int64(row) * width, hands[now, row], sets[_PILE, index]
        store_wide(out, at, hand)
        if _is_minimal(out):  # which ends with the clock, so nothing may spill over that
            store_bytes(out, at + 2 * plane + _CLOCK_SIZE - 8, entries << 24)
            store_plane(out, at + plane, pile)
            continue
        store_wide(out, at + plane, pile)
        store_bytes(out, at + 2 * plane, entries)
        at += 2 * plane + _CLOCK_SIZE + _TOTALS_SIZE
        store_bytes(out, at - _TOTALS_SIZE, 0)
        store_bytes(out, at - 8, 0)
        placed, seen = hand | pile, sets[_SEEN, index]
        for back in range(_RIVALS):
            passed = sets[_PASSED + back, index]
            placed |= passed
            store_wide(out, at, passed)
            at += plane
        store_wide(out, at, seen & ~placed)
        store_plane(out, at + plane, clock.deck & ~seen)
        for past in range(MAX_TURNS if is_history else 0):
            held = hands[past, row] if past <= clock.turn else 0
            picked = 1 << int64(picks[past, row]) if past < clock.turn else 0
            store_plane(out, at + (2 + past) * plane, held)
            store_plane(out, at + (2 + MAX_TURNS + past) * plane, picked)


@inline
def write_totals(out: np.ndarray, row: int, totals: np.ndarray, game: int, seat: int) -> None:
    """Into `out[row]`, where the kind has them. The seat's own total is `totals[game, seat]`."""
    first = 2 * plane_size(out) + _CLOCK_SIZE
    if not _is_minimal(out):
        for place in range(totals.shape[1]):
            total, at = totals[uint64(game), uint64(seat)], first + 2 * place
            out[uint64(row), uint64(at)] = total // TOTAL_BASE
            out[uint64(row), uint64(at + 1)] = total % TOTAL_BASE
            seat = left_of(seat, totals.shape[1])


@kernel
def observe_rows(
    hands: np.ndarray, picks: np.ndarray, totals: np.ndarray, fields: tuple[int, ...], width: int
) -> np.ndarray:
    """The observations of a view's arrays."""
    clock = Clock(*fields)
    out, sets = np.empty((len(hands), width), np.int8), np.zeros((SETS, BLOCK), np.int64)
    for first in range(0, len(hands), BLOCK):
        last = min(first + BLOCK, len(hands))
        write_observations(out, sets, hands.T, picks.T, first, last, clock)
        for row in range(first, last):
            write_totals(out, row, totals, row, 0)
    return out
