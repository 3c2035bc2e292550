"""The kernels of playouts. A *line* is one imagined course of one world."""

import numpy as np

from cascade_env.engine.bits import count, lowest, nth
from cascade_env.engine.dealing import draw_hand, list_cards, random_unit, substream
from cascade_env.engine.jit import kernel
from cascade_env.engine.passing import left_of
from cascade_env.game.cards import TASTE_OF
from cascade_env.search.keys import key_after, mix


@kernel
def substreams(streams: np.ndarray, each: int) -> np.ndarray:
    """`each` random keys from every one of `streams`."""
    out = np.empty(len(streams) * each, np.int64)
    for row in range(len(out)):
        out[row] = mix(mix(streams[row // each], 0), row % each + 1)
    return out


@kernel
def fill_deals(deals: np.ndarray, deck: int, size: int, streams: np.ndarray) -> None:
    """Fill up the (lines, players) first hands with random cards that none of them has."""
    players, stock = deals.shape[1], np.empty(64, np.int8)
    for line in range(len(deals)):
        free, state = deck, np.uint64(streams[line])
        for seat in range(players):
            free &= ~deals[line, seat]
        left = list_cards(free, stock)
        for seat in range(players):
            lacking = size - count(deals[line, seat])
            state, cards = draw_hand(state, stock, left, lacking)
            deals[line, seat] |= cards
            left -= lacking


@kernel
def advance_keys(
    keys: np.ndarray, cards: np.ndarray, hands: np.ndarray, merged: bool, face_up: bool
) -> None:
    """Note in (lines, players) keys that the seats picked `cards`, if any, and now hold `hands`."""
    players = keys.shape[1]
    seen = 0 if not len(cards) else players if face_up else 1
    for line in range(keys.shape[0]):
        for seat in range(players):
            key, other = keys[line, seat], seat
            for _ in range(seen):
                key = key_after(key, 1 << cards[line, other], merged)
                other = left_of(other, players)
            keys[line, seat] = key_after(key, hands[line, seat], merged)


@kernel
def draw_picks(
    chances: np.ndarray,
    index: np.ndarray,
    hands: np.ndarray,
    factors: np.ndarray,
    streams: np.ndarray,
    turn: int,
) -> np.ndarray:
    """(lines, seats) cards, from `chances[index[line, seat]]` by place, times their `factors`.

    A seat's luck depends on the line's stream and the turn alone, so a world's lines share it.
    """
    cards, weights = np.empty(index.shape, np.int64), np.empty(chances.shape[1])
    for line in range(len(index)):
        state = substream(np.uint64(streams[line]), turn)
        for seat in range(index.shape[1]):
            row, left, total = np.uint64(index[line, seat]), hands[line, seat], 0.0
            for place in range(len(weights)):
                weights[place] = chances[row, place] * factors[line, seat, TASTE_OF[lowest(left)]]
                left, total = left & (left - 1), total + weights[place]
            state, target = random_unit(state)
            passed, chosen = 0.0, 0
            for place in range(len(weights)):
                chosen = place if (weights[place] > 0) & (passed <= target * total) else chosen
                passed += weights[place]
            cards[line, seat] = nth(hands[line, seat], chosen)
    return cards
