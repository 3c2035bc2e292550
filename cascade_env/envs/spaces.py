"""The Gymnasium spaces of one seat. They are the same at every table size."""

import numpy as np
from gymnasium import spaces

from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import LAYOUTS, STATE_LAYOUT, bounds, check_kind


def observation_space(kind: str = "memory") -> spaces.Dict:
    return spaces.Dict(
        observation=spaces.Box(*bounds(LAYOUTS[check_kind(kind)]), dtype=np.int8),
        action_mask=spaces.Box(0, 1, (NUM_CARDS,), np.int8),
    )


def action_space() -> spaces.Discrete:
    return spaces.Discrete(NUM_CARDS)


def state_space() -> spaces.Box:
    return spaces.Box(*bounds(STATE_LAYOUT), dtype=np.int8)
