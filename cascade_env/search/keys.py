"""Kernels for asking a model only once about each thing that a seat might know.

A *key* is a 64-bit hash of all that a seat knows. Chances are kept by *place*: a card's index in
its hand, lowest first. Hands that hold the same kinds hold them in the same places, so for models
that merge kinds one answer serves them all.
"""

import numpy as np

from cascade_env.engine.bits import count, int64, lowest, tally
from cascade_env.engine.dealing import next_random
from cascade_env.engine.jit import inline, kernel
from cascade_env.game.cards import KIND_CARDS, KIND_OF


@inline
def mix(key: int, value: int) -> int:
    return int64(next_random(np.uint64(key) ^ np.uint64(value))[1])


@inline
def key_after(key: int, cards: int, merged: bool) -> int:
    """The key of a seat that has next seen, or picked, this card set."""
    return mix(key, tally(cards) if merged else cards)


@inline
def kind_in(cards: int, card: int) -> int:
    """The part of a set that is of the same kind as `card`."""
    return cards & KIND_CARDS[KIND_OF[card]]


@inline
def place_of(hand: int, card: int) -> int:
    return count(hand & ((1 << card) - 1))


@kernel
def distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row with each key, and each row's index among those."""
    size = 64
    while size < 2 * len(keys):
        size *= 2
    slots = np.full(size, -1, np.int32)
    firsts, index, found = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64), 0
    for row, key in enumerate(keys):
        slot = key & (size - 1)
        while slots[slot] >= 0 and keys[firsts[slots[slot]]] != key:
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot], firsts[found] = found, row
            found += 1
        index[row] = slots[slot]
    return firsts[:found], index


@kernel
def likeliest_kinds(
    chances: np.ndarray, hands: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` kinds of each hand, likeliest first: (N, most) places or -1, and chances.

    A kind's place is that of its likeliest card.
    """
    places, sums = np.full((len(hands), most), -1), np.full((len(hands), most), -1.0)
    for row in range(len(hands)):
        cards, place = hands[row], 0
        while cards:
            alike = kind_in(cards, lowest(cards))
            best, total = place, 0.0
            for other in range(place, place + count(alike)):
                total += chances[row, other]
                best = other if chances[row, other] > chances[row, best] else best
            cards, place = cards ^ alike, place + count(alike)
            for rank in range(most):
                if total > sums[row, rank] or places[row, rank] < 0:
                    total, sums[row, rank] = sums[row, rank], total
                    best, places[row, rank] = places[row, rank], best
                    if best < 0:
                        break
    return places, sums


def first_keys(games: np.ndarray, players: int, round_index: int) -> np.ndarray:
    """(games, players) keys before a round's deal. In the first round all seats know the same."""
    rows = games[:, None] * players + np.arange(players) + 1
    return rows * (round_index > 0) * 0x2545_F491_4F6C_DD1D
