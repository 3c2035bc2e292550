"""Shuffling and dealing, for use inside kernels."""

import numpy as np

from cascade_env.engine.bits import int64, lowest
from cascade_env.engine.jit import inline
from cascade_env.game.cards import NUM_CARDS


@inline
def holds(hand: int, card: int) -> bool:
    """Whether `card`, any integer, may be picked from `hand`."""
    return 0 <= card < NUM_CARDS and ((hand >> card) & 1) == 1


@inline
def next_random(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """One step of SplitMix64: the next state, and 64 random bits."""
    state += np.uint64(0x9E3779B97F4A7C15)
    z = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, z ^ (z >> np.uint64(31))


@inline
def random_below(state: np.uint64, bound: int) -> tuple[np.uint64, int]:
    """The next state, and a number in [0, bound), uniform to 1 part in 2**50 for bound <= 64."""
    state, bits = next_random(state)
    return state, int64(((bits >> np.uint64(7)) * np.uint64(bound)) >> np.uint64(57))


@inline
def random_unit(state: np.uint64) -> tuple[np.uint64, float]:
    """The next state, and a number in [0, 1)."""
    state, bits = next_random(state)
    return state, float(np.int64(bits >> np.uint64(11)) * 2.0**-53)


@inline
def substream(key: np.uint64, index: int) -> np.uint64:
    """The state that starts stream number `index` under `key`."""
    return next_random(key ^ next_random(np.uint64(index))[1])[1]


@inline
def list_cards(cards: int, out: np.ndarray) -> int:
    """Write a set's cards to `out`, lowest first, and return how many there are."""
    size = 0
    while cards:
        out[size] = lowest(cards)
        cards &= cards - 1
        size += 1
    return size


@inline
def draw_hand(state: np.uint64, stock: np.ndarray, left: int, size: int) -> tuple[np.uint64, int]:
    """The next state, and `size` random cards of `stock[:left]`, which keeps the rest in front."""
    hand = 0
    for last in range(left - 1, left - 1 - size, -1):
        state, place = random_below(state, last + 1)
        hand |= 1 << int64(stock[np.uint64(place)])
        stock[np.uint64(place)] = stock[np.uint64(last)]
    return state, hand
