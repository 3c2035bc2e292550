"""Independent random streams from one seed, without touching a global generator."""

import hashlib
import secrets

import numpy as np

from cascade_env.errors import InputError, check_int, quoted


def derive_seed(seed: int | None, *labels: str | int) -> int:
    """A 128-bit seed for the stream that `labels` name; a fresh one if `seed` is None.

    The hash is one-way, so a policy's generator says nothing of the dealer's, and streams with
    different labels ("train", "arena") are unrelated whatever seeds users choose.
    """
    if seed is None:
        return secrets.randbits(128)
    path = "/".join(map(str, (check_int("seed", seed, 0), *labels)))
    return int.from_bytes(hashlib.blake2b(path.encode(), digest_size=16).digest(), "little")


def derive_rng(seed: int | None, *labels: str | int) -> np.random.Generator:
    """A generator on the stream that `labels` name."""
    return np.random.Generator(np.random.PCG64(derive_seed(seed, *labels)))


def check_rng(rng: object) -> None:
    if not isinstance(rng, np.random.Generator):
        raise InputError(f"rng must come from numpy.random.default_rng, not {quoted(rng)}.")
