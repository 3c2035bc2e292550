"""Drawing from rows of odds."""

import jax.numpy as jnp
import numpy as np

import jax
from cascade_env.jax.game import check_key
from jax import Array


def sample(key: Array, weights: Array) -> Array:
    """Draw indices of the last axis, with one random number for each.

    Args:
        key: One random key.
        weights: (..., choices) relative odds.

    Returns:
        (...) indices, none of which has a weight of 0.
    """
    up_to = np.tri(weights.shape[-1], dtype=np.float32).T
    passed = jnp.matmul(weights.astype(jnp.float32), up_to, precision="highest")
    target = passed[..., -1:] * jax.random.uniform(
        check_key(key), (*weights.shape[:-1], 1), jnp.float32
    )
    possible = jnp.where(weights > 0, np.arange(weights.shape[-1], dtype=np.int32), 0)
    # Rounding must never choose a weight of zero.
    last = possible.max(-1, keepdims=True)
    return jnp.where((passed > target) & (weights > 0), possible, last).min(-1)
