"""What a seat was shown: the sections that "match", "choices" and a face-up game add.

Running counts are all that is carried from round to round, so every round costs the same.
"""

from typing import Any, NamedTuple

import numpy as np

from cascade_env.engine._observing import memory_size
from cascade_env.engine.bits import count, lowest, plane_size, store_plane
from cascade_env.engine.jit import kernel
from cascade_env.engine.passing import lost_from, seen_cards
from cascade_env.game.cards import FULL_DECK, GROUPS, NUM_CARDS
from cascade_env.game.layouts import LAST_PICKS_AT, MEANS_AT, MOST_COUNTED, PREFERENCES_AT, TENTHS
from cascade_env.game.rules import MAX_PLAYERS

_GROUPS = np.array(list(GROUPS.values()))
_GROUP_OF = np.array([((_GROUPS >> card) & 1).argmax() for card in range(NUM_CARDS)])


class Shown(NamedTuple):
    """All that the observations of some seats hold of the finished rounds."""

    finished: int = 0
    #: The last round's piles, and the sum of `count_shown`.
    piles: Any = None
    counts: Any = 0
    #: For "choices": the last round's `deduce`, and the sum of `_count_preferences`.
    picks: Any = None
    preferences: Any = 0

    def after(self, kind: str, *known: np.ndarray) -> "Shown":
        """With one more round, which is `known` as `deduce` takes it."""
        hands, _, piles, _ = known
        shown = self.finished + 1, piles, count_shown(hands, piles) + self.counts
        if kind == "match":
            return Shown(*shown)
        preferences = _count_preferences(picks := deduce(*known)) + self.preferences
        return Shown(*shown, picks, preferences.clip(max=MOST_COUNTED))

    def select(self, rows: np.ndarray | slice) -> "Shown":
        return Shown._make(one[rows] if isinstance(one, np.ndarray) else one for one in self)

    def write(self, out: np.ndarray) -> None:
        """Into (rows, features) observations, whose sections for it are zero."""
        if self.finished:
            _write_piles(out, self.counts, self.piles, self.finished)
        if self.picks is not None:
            _write_picks(out, self.picks, self.preferences)


def deduce(
    hands: np.ndarray, picks: np.ndarray, piles: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """(rows, turns, players) int8: a finished round's picks, or -1 where the seat cannot tell.

    It takes a view's arrays for that round. The `table` of picks is empty in a face-down game.
    """
    if table.size:
        return np.where((piles[:, None] >> table) & 1, table, -1).astype(np.int8)
    return _deduce(hands, picks.astype(np.int8), piles)


@kernel
def _deduce(hands: np.ndarray, picks: np.ndarray, piles: np.ndarray) -> np.ndarray:
    """A player takes one of the cards that a hand lost on its way round, and its pile tells which.

    The rest of its pile came from hands that the seat had yet to hold, in an unknown order.
    """
    (rows, turns), players = hands.shape, piles.shape[1]
    out = np.empty((rows, turns, players), np.int8)
    for row in range(rows):
        unseen = ~seen_cards(hands, row)
        for turn in range(turns):
            for place in range(players):
                possible = 1 << picks[row, turn] if place == 0 else unseen
                if 0 < place <= turn:
                    possible = lost_from(hands, picks, row, turn - place, players)
                possible &= piles[row, place] & FULL_DECK
                out[row, turn, place] = lowest(possible) if count(possible) == 1 else -1
    return out


@kernel
def _count_preferences(picks: np.ndarray) -> np.ndarray:
    """(rows, opponents, groups, groups) int16: the deduced picks of a group beside each group.

    A hand is known to have held the cards that are deduced to have been picked from it since.
    """
    rows, turns, players = picks.shape
    out = np.zeros((rows, players - 1, len(_GROUPS), len(_GROUPS)), np.int16)
    for row in range(rows):
        for last_holder in range(players):
            place, held = last_holder, 0
            for turn in range(turns - 1, -1, -1):
                if 0 <= picks[row, turn, place] < NUM_CARDS:
                    taken = _GROUP_OF[picks[row, turn, place]]
                    held |= 1 << taken
                    for group in range(len(_GROUPS) if place else 0):
                        out[row, place - 1, taken, group] += (held >> group) & 1
                place = (place or players) - 1
    return out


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
def _write_piles(out: np.ndarray, counts: np.ndarray, piles: np.ndarray, finished: int) -> None:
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
def _write_picks(out: np.ndarray, picks: np.ndarray, preferences: np.ndarray) -> None:
    first = memory_size(out) + MAX_PLAYERS * plane_size(out) - MEANS_AT  # 0 unless packed
    for row in range(len(out)):
        for turn in range(picks.shape[1]):
            at = first + LAST_PICKS_AT + turn * MAX_PLAYERS
            for place in range(picks.shape[2]):
                out[row, at + place] = picks[row, turn, place] + 1
        for index, counted in enumerate(preferences[row].ravel()):
            out[row, first + PREFERENCES_AT + index] = counted


@kernel
def write_rival_piles(out: np.ndarray, piles: np.ndarray) -> None:
    """End (rows, features) observations with (rows, players) piles, which start with the own."""
    for row in range(len(out)):
        for place in range(1, MAX_PLAYERS):
            at = (row + 1) * out.shape[1] - (MAX_PLAYERS - place) * plane_size(out)
            store_plane(out, at, piles[row, place] if place < piles.shape[1] else 0)
