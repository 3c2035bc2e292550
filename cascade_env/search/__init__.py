"""Search on top of any policy that has `probabilities`."""

from cascade_env.search.belief import Belief
from cascade_env.search.guided import Analysis, Guided

__all__ = ["Analysis", "Belief", "Guided"]
