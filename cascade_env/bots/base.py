"""What scripted bots share."""

from abc import ABC, abstractmethod

import numpy as np

from cascade_env.engine.bits import choose_from, to_planes
from cascade_env.engine.policy import Traits
from cascade_env.engine.view import View, require_view

SCRIPTED = Traits(mixes_seats=True, merges_kinds=True, ignores_past=True)


class ScriptedBot(ABC):
    """A bot that names its best cards and picks among them uniformly."""

    @abstractmethod
    def best_cards(self, view: View) -> np.ndarray:
        """(B,) non-empty card sets, each a part of the current hand."""

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        require_view(view).require_pick()
        return choose_from(self.best_cards(view), rng.random(len(view)))

    def probabilities(self, view: View) -> np.ndarray:
        """(B, 52) the chance of each pick."""
        require_view(view).require_pick()
        best = to_planes(self.best_cards(view))
        return best / best.sum(axis=1, keepdims=True)
