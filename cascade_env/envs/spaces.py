"""The Gymnasium spaces of one seat. They are the same from three to six players."""

import numpy as np
from gymnasium import spaces

from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import STATE_LAYOUT, bounds, check_kind, layout_of
from cascade_env.game.rules import Rules


def observation_space(kind: str = "memory", rules: Rules | None = None) -> spaces.Dict:
    rules = rules or Rules()
    low, high = bounds(layout_of(check_kind(kind), rules.face_up), rules.num_players)
    return spaces.Dict(
        observation=spaces.Box(low, high, dtype=np.int8),
        action_mask=spaces.Box(0, 1, (NUM_CARDS,), np.int8),
    )


def action_space() -> spaces.Discrete:
    return spaces.Discrete(NUM_CARDS)


def state_space(players: int = 4) -> spaces.Box:
    return spaces.Box(*bounds(STATE_LAYOUT, players), dtype=np.int8)
