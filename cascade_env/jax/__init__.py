"""Cascade as pure JAX functions, for `jit`, `vmap` and `scan`. It needs the `jax` extra.

This is the one place where the rules are written a second time. Tests hold every array to
`BatchEnv`'s. It never imports torch, and Numba only to load a style or a population.
"""

from cascade_env.errors import require

require("jax", "jax", "cascade_env.jax")

from cascade_env.jax.features import Encoded, encode
from cascade_env.jax.game import Cascade, State, Step
from cascade_env.jax.policies import JaxPolicy, load_policy
from cascade_env.jax.populations import JaxPopulation
from cascade_env.jax.sampling import sample
from cascade_env.jax.wrappers import AutoReset, AutoResetStep, MultiAgent

__all__ = [
    "AutoReset",
    "AutoResetStep",
    "Cascade",
    "Encoded",
    "JaxPolicy",
    "JaxPopulation",
    "MultiAgent",
    "State",
    "Step",
    "encode",
    "load_policy",
    "sample",
]
