"""Sets of cards in 32-bit types: a last axis of two words, with 26 cards in each."""

import jax.numpy as jnp
import numpy as np

import jax
from cascade_env.game.cards import NUM_CARDS
from jax import Array

_HALF = NUM_CARDS // 2


def constant(cards: int) -> np.ndarray:
    """From the 52 bits of a Python int."""
    return np.array(divmod(cards, 1 << _HALF)[::-1], np.int32)


#: (2, 52) each card's bit in the two words. Masks make faster code on a CPU than shifts do.
_BITS = np.stack([constant(1 << card) for card in range(NUM_CARDS)], 1)


def single(cards: Array) -> Array:
    """(...) numbers -> (..., 2) sets of one card, which are empty for a number that is none."""
    bit = cards[..., None] - np.array([0, _HALF], np.int32)
    return ((bit >= 0) & (bit < _HALF)).astype(jnp.int32) << (bit & 31)


def union(sets: Array) -> Array:
    """Of (..., N, 2) sets that share no card."""
    return sets.sum(-2, dtype=jnp.int32)


def flags(sets: Array) -> Array:
    """(..., 2) -> (..., 52) int8. On a CPU it is several times slower for sets that XLA has
    yet to work out, which is why the state holds every set that an observation shows.
    """
    return ((sets[..., :1] & _BITS[0] | sets[..., 1:] & _BITS[1]) != 0).astype(jnp.int8)


def nth(sets: Array, n: Array) -> Array:
    """The card that has `n` lower cards in the set, by a binary search."""
    below = jax.lax.population_count(sets[..., 0])
    is_high = n >= below
    word, n = jnp.where(is_high, sets[..., 1], sets[..., 0]), n - below * is_high
    bit = jnp.zeros_like(word)
    for width in 16, 8, 4, 2, 1:
        below = jax.lax.population_count(word & ((1 << (bit + width)) - 1))
        bit += jnp.int32(width) * (n >= below)
    return bit + jnp.int32(_HALF) * is_high


def draw(sets: Array, bits: Array) -> Array:
    """One card of each set from 32 random bits, uniform to one part in 80 million."""
    size = jax.lax.population_count(sets).sum(-1, dtype=jnp.int32)
    return nth(sets, (bits % jnp.maximum(size, 1).astype(jnp.uint32)).astype(jnp.int32))
