"""The rule of passing, for kernels and for arrays: each hand goes one seat to the left.

A row is one seat of one game, `game * players + seat`. Histories hold each turn's rows side by
side: `hands` is (hand_size + 1, rows) card sets and `picks` (hand_size, rows) cards. The
helpers that take a `row` take a view's arrays, which have the rows first.
"""

import numpy as np

from cascade_env.engine.bits import int64, uint64
from cascade_env.engine.jit import inline, kernel


@inline
def left_of(seat: int, players: int) -> int:
    """The seat that `seat` passes to."""
    return seat + 1 if seat + 1 < players else 0


@inline
def pick_and_pass(
    first: int, last: int, hands: np.ndarray, picks: np.ndarray, cards: np.ndarray, turn: int
) -> bool:
    """Play (games, players) cards in the games `first` to `last`; False if one is illegal.

    Only slots past `turn` are written, so nothing has happened until the caller moves its clock.
    """
    players, now, faults = cards.shape[1], uint64(turn), 0
    held, passed, flat = hands[now], hands[now + uint64(1)], cards.flat
    start, stop = uint64(first * players), uint64(last * players)
    for row in range(start, stop):
        faults |= (flat[row] >> 6) | (~(held[row] >> (flat[row] & 63)) & 1)
        picks[now, row] = flat[row]
    # This is `left_of` as vector code: all pass to the next row, and then last seats to the first.
    for row in range(start, stop - uint64(1)):
        passed[row + uint64(1)] = held[row] & ~(1 << (flat[row] & 63))
    for game in range(first, last):
        row = uint64((game + 1) * players - 1)
        passed[uint64(game * players)] = held[row] & ~(1 << (flat[row] & 63))
    return faults == 0


@inline
def follow_hand(
    picks: np.ndarray, game: int, players: int, seat: int, turn: int
) -> tuple[int, int]:
    """The cards picked from the hand that `seat` held at `turn`, and the seat that has the rest.

    A hand is the cards that are picked from it, so finished rounds keep only their picks.
    """
    cards = 0
    for later in range(turn, len(picks)):
        cards |= 1 << int64(picks[uint64(later), uint64(game * players + seat)])
        seat = left_of(seat, players)
    return cards, seat


@inline
def passed_on(hands: np.ndarray, picks: np.ndarray, row: int, turn: int) -> int:
    """What the seat handed to its neighbour after its pick at `turn`."""
    return hands[row, turn] & ~(1 << picks[row, turn])


@inline
def seen_cards(hands: np.ndarray, row: int) -> int:
    seen = 0
    for turn in range(hands.shape[1]):
        seen |= hands[row, turn]
    return seen


@inline
def lost_from(hands: np.ndarray, picks: np.ndarray, row: int, turn: int, players: int) -> int:
    """The cards passed on at `turn` that have not come back."""
    back = hands[row, turn + players] if turn + players < hands.shape[1] else 0
    return passed_on(hands, picks, row, turn) & ~back


@kernel
def load_hands(held: np.ndarray, picks: np.ndarray, now: int, hands: np.ndarray) -> None:
    """Fill in a round's hands up to the turn `now`, given the (games, players) sets then `held`."""
    games, players = held.shape
    for game in range(games):
        for dealt_to in range(players):
            hand, seat = follow_hand(picks[:now], game, players, dealt_to, 0)
            hand, seat = hand | held[game, seat], dealt_to
            for turn in range(now):
                row = uint64(game * players + seat)
                hands[uint64(turn), row] = hand
                hand &= ~(1 << int64(picks[uint64(turn), row]))
                seat = left_of(seat, players)
            hands[now, uint64(game * players + seat)] = hand


@kernel
def picked_from_deals(picks: np.ndarray) -> np.ndarray:
    """(turns, games, players) cards -> (games, players) those that came from each seat's deal."""
    turns, games, players = picks.shape
    by_row, out = picks.copy().reshape(turns, games * players), np.empty((games, players), np.int64)
    for game in range(games):
        for seat in range(players):
            out[game, seat] = follow_hand(by_row, game, players, seat, 0)[0]
    return out
