"""Search on top of any policy that has `probabilities`."""

from cascade_env.planning.belief import Belief
from cascade_env.policies.guided import Analysis, Guided

__all__ = ["Analysis", "Belief", "Guided"]
