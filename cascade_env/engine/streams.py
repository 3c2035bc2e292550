"""Generators at a fraction of NumPy's price, for tables that make new ones at every turn."""

import functools
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from cascade_env.engine.jit import inline, kernel

_WORD = 0xFFFFFFFF


def generators(seeds: list[int]) -> list[np.random.Generator]:
    """`numpy.random.default_rng` of each 128-bit seed."""
    words = np.frombuffer(b"".join([seed.to_bytes(16, "little") for seed in seeds]), "<u4")
    mixed: Any = map(_Mixed, seeds, _mix(words))
    return [np.random.Generator(np.random.PCG64(one)) for one in mixed]


class _Mixed(ISpawnableSeedSequence):
    """A `SeedSequence` that is made only if more than a PCG64's state is asked of it."""

    def __init__(self, entropy: int, state: np.ndarray) -> None:
        self.entropy, self._state = entropy, state

    @functools.cached_property
    def _whole(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.entropy)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        is_known = n_words == 4 and dtype is np.uint64
        return self._state if is_known else self._whole.generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return self._whole.spawn(n_children)


@inline
def _hashed(word: int, constant: int, factor: int) -> tuple[int, int]:
    """The word's hash, and the next constant."""
    following = constant * factor & _WORD
    word = (word ^ constant) * following & _WORD
    return word ^ (word >> 16), following


@kernel
def _mix(words: np.ndarray) -> np.ndarray:
    """(seeds, 4) `SeedSequence(seed).generate_state(4, uint64)`, which NumPy promises to keep."""
    out, pool = np.zeros((len(words) // 4, 4), np.uint64), np.empty(4, np.int64)
    for row in range(len(out)):
        constant = 0x43B0D7E5
        for place in range(4):
            pool[place], constant = _hashed(np.int64(words[4 * row + place]), constant, 0x931E8875)
        for source in range(4):
            for place in range(4):
                if place != source:
                    word, constant = _hashed(pool[source], constant, 0x931E8875)
                    word = (0xCA01F9DD * pool[place] - 0x4973F715 * word) & _WORD
                    pool[place] = word ^ (word >> 16)
        constant = 0x8B51F9DD
        for half in range(8):
            word, constant = _hashed(pool[half % 4], constant, 0x58F38DED)
            out[row, half // 2] |= np.uint64(word << 32 * (half % 2))
    return out
