"""One search with three kinds of knowledge of its opponents' styles, for `cascade arena`.

All three take `ppo-v0` for their own policy and for the base of every opponent.
"""

import numpy as np

from cascade_env import Population, Style, Traits, View, load_policy
from cascade_env.policies.rivals import DOUBT
from cascade_env.search import Guided

_WORLDS, _STYLES = 64, 64
_base = load_policy("ppo-v0")
_pool = Population("train-v2")
_styles = (Style(*row).softened(DOUBT) for row in _pool.styles[:_STYLES].tolist())
_rivals = Population([load_policy(_base, **style.settings) for style in _styles])

#: It is told the styles. This is `guided:worlds=64:informed=true:rivals=ppo-v0:ppo-v0`.
INFORMED = Guided(_base, _base, worlds=_WORLDS, informed=True)
#: It infers them, as one of 64 styles from `train-v2`, from all that it has seen of the match.
INFERRING = Guided(_base, _rivals, worlds=_WORLDS)


class Afresh:
    """The inferring search, which starts again in each round."""

    traits = Traits(mixes_seats=True, searches=True, ignores_past=True)

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        return INFERRING(view.without_past(), rng)
