"""The compiled game, and what a seat may know of it. Modules with an underscore hold kernels."""

from cascade_env.engine.batch import MAX_THREADS, REWARDS, BatchEnv, Step
from cascade_env.engine.position import Position

__all__ = ["MAX_THREADS", "REWARDS", "BatchEnv", "Position", "Step"]
