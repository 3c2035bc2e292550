"""Search for any policy that has `probabilities`: beliefs over cards and rivals, and playouts."""

from cascade_env.search.belief import Belief
from cascade_env.search.guided import Analysis, Guided

__all__ = ["Analysis", "Belief", "Guided"]
