"""The interface of everything that plays."""

from typing import Protocol

import numpy as np

from cascade_env.engine.view import View


class Policy(Protocol):
    """Anything that plays: a view of B games and a generator in, (B,) cards out.

    A view has perfect recall, so a policy keeps no state. It may also offer
    `probabilities(view)` (B, 52), `value(view)` (B,), and `check_rules(rules)`, which raises an
    `InputError` for a game that it cannot play.
    """

    def __call__(self, view: View, rng: np.random.Generator, /) -> np.ndarray: ...
