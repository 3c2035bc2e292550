"""The whole position as one vector, for a centralised critic. It is in absolute seat order."""

import numpy as np

from cascade_env.engine.bits import to_planes
from cascade_env.game.layouts import TOTAL_BASE, Clock
from cascade_env.game.rules import MAX_PLAYERS


def encode_state(
    hands: np.ndarray, piles: np.ndarray, totals: np.ndarray, clock: Clock
) -> np.ndarray:
    """(games, players) hands, piles and totals -> (games, features) int8."""
    games, players = hands.shape
    *entries, deck = clock
    sets = np.zeros((games, 2 * MAX_PLAYERS + 1), np.int64)
    sets[:, :players] = hands
    sets[:, MAX_PLAYERS : MAX_PLAYERS + players] = piles
    sets[:, -1] = deck & ~np.bitwise_or.reduce(hands | piles, axis=1)
    digits = np.zeros((games, MAX_PLAYERS, 2), np.int8)
    digits[:, :players, 0], digits[:, :players, 1] = np.divmod(totals, TOTAL_BASE)
    parts = to_planes(sets.ravel()), np.tile(np.array(entries, np.int8), (games, 1)), digits
    return np.concatenate([part.reshape(games, -1) for part in parts], axis=1)
