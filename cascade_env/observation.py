"""A seat's observation: int8, seat-relative, the same shape at every table size.

Each kind extends the one before it, so a section stands at the same place in every kind that has
it. The writer reads nothing but the seat's own rows and the public totals.
"""

from dataclasses import dataclass

import numpy as np

from cascade_env.bits import int64, store_plane
from cascade_env.cards import NUM_CARDS
from cascade_env.errors import check_choice
from cascade_env.jit import inline, kernel
from cascade_env.rules import MAX_PLAYERS, MAX_ROUNDS, MAX_TURNS, MIN_PLAYERS, Rules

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
        return int(np.prod(self.shape))


CLOCK = (
    Section("turn", (1,), 0, MAX_TURNS),
    Section("hand_size", (1,), 1, MAX_TURNS),
    Section("num_players", (1,), MIN_PLAYERS, MAX_PLAYERS),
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
LAYOUTS: dict[str, tuple[Section, ...]] = {
    "minimal": _MINIMAL,
    "memory": _MEMORY,
    "history": _HISTORY,
}


def slices(layout: tuple[Section, ...]) -> dict[str, slice]:
    """Where each section of a layout stands."""
    ends = np.cumsum([section.size for section in layout]).tolist()
    return {s.name: slice(end - s.size, end) for s, end in zip(layout, ends, strict=True)}


def bounds(layout: tuple[Section, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest value of every entry of a layout, as int8."""
    sizes = [section.size for section in layout]
    low, high = np.repeat([[s.low for s in layout], [s.high for s in layout]], sizes, axis=1)
    return low.astype(np.int8), high.astype(np.int8)


def check_kind(kind: object) -> str:
    return check_choice("observation", kind, LAYOUTS)


def observation_sections(kind: str = "memory") -> dict[str, slice]:
    """The slice of each named section: `obs[..., observation_sections()["hand"]]`."""
    return slices(LAYOUTS[check_kind(kind)])


SIZES = {kind: sum(section.size for section in layout) for kind, layout in LAYOUTS.items()}
_START = {name: place.start for name, place in slices(_HISTORY).items()}
HAND_AT, PILE_AT, CLOCK_AT = _START["hand"], _START["pile"], _START["turn"]
TOTALS_AT, PASSED_AT, TAKEN_AT = _START["totals"], _START["passed"], _START["taken"]
UNSEEN_AT, HELD_AT, PICKED_AT = _START["unseen"], _START["held"], _START["picked"]


def make_clock(rules: Rules, round_index: int, turn: int) -> tuple[int, ...]:
    """What all seats know alike, as kernels take it: the `CLOCK` entries, then the deck."""
    return turn, rules.hand_size, rules.num_players, round_index, rules.rounds, rules.deck_set


@inline
def passed_on(hands: np.ndarray, picks: np.ndarray, row: int, turn: int) -> int:
    """What a seat passed on at an earlier turn, from (rows, turns) histories."""
    return hands[np.uint64(row), np.uint64(turn)] & ~(
        1 << int64(picks[np.uint64(row), np.uint64(turn)])
    )


@inline
def write_observation(
    out: np.ndarray,
    row: int,
    hands: np.ndarray,
    picks: np.ndarray,
    pile: int,
    totals: np.ndarray,
    game: int,
    seat: int,
    clock: tuple[int, ...],
) -> None:
    """Fill `out[row]`, whose width tells the kind, from `hands[row]` and `picks[row]`.

    The seat's own total is `totals[game, seat]`.
    """
    turn, _, players, _, _, deck = clock
    width = out.shape[1]
    at = row * width
    line = np.uint64(row)  # unsigned indices need no wrap-around check
    hand = hands[line, np.uint64(turn)]
    store_plane(out, at + HAND_AT, hand)
    store_plane(out, at + PILE_AT, pile)
    for entry in range(5):
        out[line, CLOCK_AT + entry] = clock[entry]
    if width == TOTALS_AT:
        return

    for place in range(MAX_PLAYERS):
        total = 0
        if place < players:
            other = seat + place - (players if seat + place >= players else 0)
            total = totals[np.uint64(game), np.uint64(other)]
        out[line, TOTALS_AT + 2 * place] = total // TOTAL_BASE
        out[line, TOTALS_AT + 2 * place + 1] = total % TOTAL_BASE
    placed = hand | pile
    for back in range(1, MAX_PLAYERS):
        passed = passed_on(hands, picks, row, turn - back) if back < min(players, turn + 1) else 0
        placed |= passed
        store_plane(out, at + PASSED_AT + (back - 1) * NUM_CARDS, passed)
    seen = 0
    for first in range(min(players, turn + 1)):  # hands only shrink, so the first lap shows all
        seen |= hands[line, np.uint64(first)]
    store_plane(out, at + TAKEN_AT, seen & ~placed)
    store_plane(out, at + UNSEEN_AT, deck & ~seen)
    if width == HELD_AT:
        return

    for past in range(MAX_TURNS):
        held = hands[row, past] if past <= turn else 0
        picked = 1 << int64(picks[row, past]) if past < turn else 0
        store_plane(out, at + HELD_AT + past * NUM_CARDS, held)
        store_plane(out, at + PICKED_AT + past * NUM_CARDS, picked)


@kernel
def observe_rows(
    hands: np.ndarray,
    picks: np.ndarray,
    piles: np.ndarray,
    totals: np.ndarray,
    clock: tuple[int, ...],
    width: int,
) -> np.ndarray:
    """The observations of a view's arrays."""
    out = np.empty((len(hands), width), np.int8)
    for row in range(len(hands)):
        write_observation(out, row, hands, picks, piles[row], totals, row, 0, clock)
    return out
