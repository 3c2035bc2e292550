"""Loops and look-ups that also work under `shard_map`, and on a mesh with explicit axes."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp

import jax
from jax import Array

T = TypeVar("T")


def when(condition: Array, change: Callable[[T], T], value: T) -> T:
    """`change(value)` if `condition` holds, and otherwise `value`.

    Under `vmap`, `lax.cond` would always run `change`. A loop runs only if some game needs it.
    """

    def once(loop: tuple[Array, T]) -> tuple[Array, T]:
        return placed_like(loop, (~loop[0], change(loop[1])))

    start = condition, value
    return jax.lax.while_loop(lambda loop: loop[0], once, placed_like(start, start))[1]


def placed_like(source: Any, value: T) -> T:
    """`value` unchanged, but typed as varying between devices wherever a part of `source` does.

    A constant belongs to no mesh, so it cannot start a carry that then takes in sharded arrays.
    This uses only the types of `source`, so `vmap` batches nothing more, and XLA removes it.
    """
    true = jnp.bool_(True)
    for part in jax.tree.leaves(source):
        true &= jax.lax.full_like(part, True, bool, ())
    return jax.tree.map(lambda part: jnp.where(true, part, part), value)


def look_up(table: Any, index: Array) -> Array:
    """`table[index]`, sharded as `index` is, which explicit axes need to be told."""
    return jnp.asarray(table).at[index].get(out_sharding=jax.typeof(index).sharding)
