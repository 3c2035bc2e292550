"""The piles that a seat was shown: the sections that "match" and a face-up game add.

Running counts are all that is carried from round to round, so every round costs the same.
"""

import numpy as np

from cascade_env.engine._observing import memory_size
from cascade_env.engine.bits import count, plane_size, store_plane
from cascade_env.engine.jit import kernel
from cascade_env.game.cards import GROUPS
from cascade_env.game.layouts import TENTHS
from cascade_env.game.rules import MAX_PLAYERS

_GROUPS = np.array(list(GROUPS.values()))


@kernel
def count_shown(hands: np.ndarray, piles: np.ndarray) -> np.ndarray:
    """(rows, 2, players, groups) int16: the cards in each pile of a round, and in each opening.

    It takes the (rows, turns) hands that a seat held and the (rows, players) piles that it was
    shown. An opening is a player's first `players` picks. The player `j` places to the left makes
    every later pick from a hand that this seat held at turn `players - j` or after.
    """
    rows, players = piles.shape
    out = np.empty((rows, 2, players, len(_GROUPS)), np.int16)
    for row in range(rows):
        later = 0
        for turn in range(players + 1, hands.shape[1]):
            later |= hands[row, turn]
        for place in range(players):
            if players - place < hands.shape[1]:
                later |= hands[row, players - place]
            for group, cards in enumerate(_GROUPS):
                out[row, 0, place, group] = count(piles[row, place] & cards)
                out[row, 1, place, group] = count(piles[row, place] & cards & ~later)
    return out


@kernel
def write_shown(out: np.ndarray, counts: np.ndarray, piles: np.ndarray, finished: int) -> None:
    """Finish zeroed (rows, features) observations from summed `count_shown` and the last piles."""
    groups, first, plane = len(_GROUPS), memory_size(out), plane_size(out)
    for row in range(len(out)):
        for place in range(piles.shape[1]):
            at = row * out.shape[1] + first + place * plane
            store_plane(out, at, piles[row, place])
            for part in range(2):
                at = first + MAX_PLAYERS * plane + (part * MAX_PLAYERS + place) * groups
                for group in range(groups):
                    tenths = TENTHS * counts[row, part, place, group]
                    out[row, at + group] = (tenths + finished // 2) // finished


@kernel
def write_rival_piles(out: np.ndarray, piles: np.ndarray) -> None:
    """End (rows, features) observations with (rows, players) piles, which start with the own."""
    for row in range(len(out)):
        for place in range(1, MAX_PLAYERS):
            at = (row + 1) * out.shape[1] - (MAX_PLAYERS - place) * plane_size(out)
            store_plane(out, at, piles[row, place] if place < piles.shape[1] else 0)
