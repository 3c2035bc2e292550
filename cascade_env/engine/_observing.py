"""Writing observations. It reads nothing but the seat's own rows and the public totals."""

import numpy as np

from cascade_env.engine._bits import int64, store_plane
from cascade_env.engine._jit import inline, kernel
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import (
    CLOCK_AT,
    HAND_AT,
    HELD_AT,
    HISTORY_SIZE,
    PASSED_AT,
    PICKED_AT,
    PILE_AT,
    TAKEN_AT,
    TOTAL_BASE,
    TOTALS_AT,
    UNSEEN_AT,
    Clock,
)
from cascade_env.game.rules import MAX_PLAYERS, MAX_TURNS


@inline
def passed_on(hands: np.ndarray, picks: np.ndarray, row: int, turn: int) -> int:
    """What a seat passed on at an earlier turn, from (rows, turns) histories."""
    return hands[np.uint64(row), np.uint64(turn)] & ~(
        1 << int64(picks[np.uint64(row), np.uint64(turn)])
    )


@inline
def write_observation(
    out: np.ndarray,
    row: int,
    hands: np.ndarray,
    picks: np.ndarray,
    pile: int,
    totals: np.ndarray,
    game: int,
    seat: int,
    clock: Clock,
) -> None:
    """Fill `out[row]`, whose width tells the kind, from `hands[row]` and `picks[row]`.

    The seat's own total is `totals[game, seat]`. What finished rounds showed is left unwritten.
    """
    turn, players, deck = clock.turn, clock.num_players, clock.deck
    width = out.shape[1]
    at = row * width
    line = np.uint64(row)  # unsigned indices need no wrap-around check
    hand = hands[line, np.uint64(turn)]
    store_plane(out, at + HAND_AT, hand)
    store_plane(out, at + PILE_AT, pile)
    for entry in range(5):
        out[line, CLOCK_AT + entry] = clock[entry]
    if width == TOTALS_AT:
        return

    for place in range(MAX_PLAYERS):
        total = 0
        if place < players:
            other = seat + place - (players if seat + place >= players else 0)
            total = totals[np.uint64(game), np.uint64(other)]
        out[line, TOTALS_AT + 2 * place] = total // TOTAL_BASE
        out[line, TOTALS_AT + 2 * place + 1] = total % TOTAL_BASE
    placed = hand | pile
    for back in range(1, MAX_PLAYERS):
        passed = passed_on(hands, picks, row, turn - back) if back < min(players, turn + 1) else 0
        placed |= passed
        store_plane(out, at + PASSED_AT + (back - 1) * NUM_CARDS, passed)
    seen = 0
    for first in range(min(players, turn + 1)):  # hands only shrink, so the first lap shows all
        seen |= hands[line, np.uint64(first)]
    store_plane(out, at + TAKEN_AT, seen & ~placed)
    store_plane(out, at + UNSEEN_AT, deck & ~seen)
    if width != HISTORY_SIZE:
        return

    for past in range(MAX_TURNS):
        held = hands[row, past] if past <= turn else 0
        picked = 1 << int64(picks[row, past]) if past < turn else 0
        store_plane(out, at + HELD_AT + past * NUM_CARDS, held)
        store_plane(out, at + PICKED_AT + past * NUM_CARDS, picked)


@kernel
def observe_rows(
    hands: np.ndarray,
    picks: np.ndarray,
    piles: np.ndarray,
    totals: np.ndarray,
    clock: Clock,
    width: int,
) -> np.ndarray:
    """The observations of a view's arrays."""
    out = np.empty((len(hands), width), np.int8)
    for row in range(len(hands)):
        write_observation(out, row, hands, picks, piles[row], totals, row, 0, clock)
    return out
