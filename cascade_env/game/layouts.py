"""The layouts of observations and of the state: int8, the same shape at every table size.

An observation is seat-relative. "memory" extends "minimal", "history" and "match" each extend
"memory", and "choices" extends "match". So a section stands at the same place in every kind that
has it. In a face-up game the opponents' piles follow the last section of any kind.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cascade_env.errors import check_choice, check_flag
from cascade_env.game.cards import GROUPS, NUM_CARDS
from cascade_env.game.rules import MAX_PLAYERS, MAX_ROUNDS, MAX_TURNS, TABLE_SIZES, Rules

#: A total is `TOTAL_BASE * high + low`.
TOTAL_BASE = 128


@dataclass(frozen=True)
class Section:
    """A named part of a flat vector, with the bounds of its entries."""

    name: str
    shape: tuple[int, ...]
    low: int = 0
    high: int = 1

    @property
    def size(self) -> int:
        return math.prod(self.shape)


CLOCK = (
    Section("turn", (1,), 0, MAX_TURNS),
    Section("hand_size", (1,), 1, MAX_TURNS),
    Section("num_players", (1,), TABLE_SIZES[0], MAX_PLAYERS),
    Section("round", (1,), 0, MAX_ROUNDS - 1),
    Section("rounds", (1,), 1, MAX_ROUNDS),
)
TOTALS = Section("totals", (MAX_PLAYERS, 2), -5 * MAX_ROUNDS // TOTAL_BASE, TOTAL_BASE - 1)
_MINIMAL = (Section("hand", (NUM_CARDS,)), Section("pile", (NUM_CARDS,)), *CLOCK)
_MEMORY = (
    *_MINIMAL,
    TOTALS,
    Section("passed", (MAX_PLAYERS - 1, NUM_CARDS)),
    Section("taken", (NUM_CARDS,)),
    Section("unseen", (NUM_CARDS,)),
)
_HISTORY = (
    *_MEMORY,
    Section("held", (MAX_TURNS, NUM_CARDS)),
    Section("picked", (MAX_TURNS, NUM_CARDS)),
)
#: Means over finished rounds are in tenths of a card. A group has at most nine.
TENTHS = 10
_MATCH = (
    *_MEMORY,
    Section("last_piles", (MAX_PLAYERS, NUM_CARDS)),
    Section("mean_piles", (MAX_PLAYERS, len(GROUPS)), 0, 9 * TENTHS),
    Section("mean_openings", (MAX_PLAYERS, len(GROUPS)), 0, MAX_PLAYERS * TENTHS),
)
#: The counts of "preferences" stop here.
MOST_COUNTED = 127
_CHOICES = (
    *_MATCH,
    Section("last_picks", (MAX_TURNS, MAX_PLAYERS), 0, NUM_CARDS),
    Section("preferences", (MAX_PLAYERS - 1, len(GROUPS), len(GROUPS)), 0, MOST_COUNTED),
)
LAYOUTS: dict[str, tuple[Section, ...]] = {
    "minimal": _MINIMAL,
    "memory": _MEMORY,
    "history": _HISTORY,
    "match": _MATCH,
    "choices": _CHOICES,
}
#: The kinds that tell of the finished rounds' cards.
WITH_PAST = "match", "choices"
RIVAL_PILES = Section("rival_piles", (MAX_PLAYERS - 1, NUM_CARDS))
#: The whole position, in absolute seat order.
STATE_LAYOUT = (
    Section("hands", (MAX_PLAYERS, NUM_CARDS)),
    Section("piles", (MAX_PLAYERS, NUM_CARDS)),
    Section("kitty", (NUM_CARDS,)),
    *CLOCK,
    TOTALS,
)


def slices(layout: tuple[Section, ...]) -> dict[str, slice]:
    """Where each section of a layout stands."""
    ends = np.cumsum([section.size for section in layout]).tolist()
    return {s.name: slice(end - s.size, end) for s, end in zip(layout, ends, strict=True)}


def bounds(
    layout: tuple[Section, ...], players: int = MAX_PLAYERS
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest value of every entry, as int8. Two `players` widen `num_players`."""
    sizes = [section.size for section in layout]
    low, high = np.repeat([[s.low for s in layout], [s.high for s in layout]], sizes, axis=1)
    return np.minimum(low, players).astype(np.int8), high.astype(np.int8)


def check_kind(kind: object) -> str:
    return check_choice("observation", kind, LAYOUTS)


def layout_of(kind: str, face_up: bool) -> tuple[Section, ...]:
    return LAYOUTS[kind] + (RIVAL_PILES,) * face_up


def size_of(kind: str, face_up: bool) -> int:
    return SIZES[kind] + RIVAL_PILES.size * face_up


def observation_sections(kind: str = "memory", *, face_up: bool = False) -> dict[str, slice]:
    """Where each part of an observation is, as in `obs[..., observation_sections()["hand"]]`.

    Args:
        kind: "minimal", "memory", "history", "match" or "choices".
        face_up: Whether the game's picks are face up, which adds "rival_piles" at the end.

    Returns:
        The slice of each section, by name.
    """
    return slices(layout_of(check_kind(kind), check_flag("face_up", face_up)))


def state_sections() -> dict[str, slice]:
    """The slice of each named section of `state()`."""
    return slices(STATE_LAYOUT)


SIZES = {kind: sum(section.size for section in layout) for kind, layout in LAYOUTS.items()}
_START = {name: place.start for name, place in (slices(_HISTORY) | slices(_CHOICES)).items()}
HAND_AT, PILE_AT = _START["hand"], _START["pile"]
TOTALS_AT, PASSED_AT, TAKEN_AT = _START["totals"], _START["passed"], _START["taken"]
PLAYERS_AT, ROUND_AT, ROUNDS_AT = _START["num_players"], _START["round"], _START["rounds"]
HAND_SIZE_AT, UNSEEN_AT, HELD_AT = _START["hand_size"], _START["unseen"], _START["held"]
LAST_PILES_AT, MEANS_AT = _START["last_piles"], _START["mean_piles"]
LAST_PICKS_AT, PREFERENCES_AT = _START["last_picks"], _START["preferences"]


class Clock(NamedTuple):
    """What all seats know alike, as kernels take it: the `CLOCK` entries, then the deck."""

    turn: int
    hand_size: int
    num_players: int
    round: int
    rounds: int
    deck: int


def clock_fields(rules: Rules, round_index: int, turn: int) -> tuple[int, ...]:
    """A `Clock` as a plain tuple, which a kernel takes two microseconds sooner."""
    return turn, rules.hand_size, rules.num_players, round_index, rules.rounds, rules.deck_set


def make_clock(rules: Rules, round_index: int, turn: int) -> Clock:
    return Clock(*clock_fields(rules, round_index, turn))
