"""The deck's artwork as shapes on a card of 100 by 140 units, for pictures and pages alike."""

import math
from itertools import pairwise
from typing import NamedTuple

from cascade_env.game.cards import ACE, JACK, KING, QUEEN, RANKS

CARD_WIDTH, CARD_HEIGHT, CARD_RADIUS = 100, 140, 9
PAPER, EDGE = "#fffdf7", "#8d9490"
BLACK, RED = "#1b1e26", "#c81e32"
SUIT_COLORS = BLACK, RED, RED, BLACK
#: One per seat, told apart with the common kinds of colour blindness too.
SEAT_COLORS = "#ffd166", "#6cc5f5", "#ff8f70", "#c9a7ff", "#7fe3b5", "#f5f5f0"
_GOLD, _BLUE, _SKIN, _BACK = "#e3aa2c", "#27508f", "#f6d5b4", "#24457f"

Point = tuple[float, float]


class Shape(NamedTuple):
    points: list[Point]
    color: str


class Pip(NamedTuple):
    """A suit's symbol, by its centre and height."""

    suit: int
    x: float
    y: float
    size: float
    color: str


class Rank(NamedTuple):
    """A rank, by its centre and font size."""

    text: str
    x: float
    y: float
    size: float
    color: str


Mark = Shape | Pip | Rank


class Art(NamedTuple):
    #: Drawn as given, and again turned upside down.
    twice: list[Mark]
    #: Drawn on top, as given.
    once: list[Mark]


def _oval(x: float, y: float, across: float, down: float, corners: int = 24) -> list[Point]:
    angles = (math.tau * step / corners for step in range(corners))
    return [(x + across * math.cos(angle), y + down * math.sin(angle)) for angle in angles]


def _box(left: float, top: float, right: float, bottom: float) -> list[Point]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def curve(*controls: Point, steps: int = 10) -> list[Point]:
    """Points along a Bézier curve."""
    points = []
    for step in range(steps + 1):
        level, t = list(controls), step / steps
        while len(level) > 1:
            level = [(a + (c - a) * t, b + (d - b) * t) for (a, b), (c, d) in pairwise(level)]
        points.append(level[0])
    return points


def _mirrored(half: list[Point], axis: float = 0) -> list[Point]:
    return half + [(2 * axis - x, y) for x, y in reversed(half)]


_LOBE = curve((0, -0.24), (0.07, -0.58), (0.47, -0.56), (0.47, -0.2))
_HEART = _mirrored(_LOBE + curve((0.47, -0.2), (0.47, 0.06), (0.16, 0.24), (0, 0.5)))
_STEM = _mirrored(curve((0.03, 0), (0.04, 0.38), (0.19, 0.5)))
#: Each suit's symbol as polygons in a square of side 1 about the origin.
SUIT_OUTLINES = (
    [
        *(_oval(x, y, 0.225, 0.225) for x, y in ((0, -0.275), (-0.255, 0.1), (0.255, 0.1))),
        _oval(0, 0, 0.14, 0.14, 8),
        _STEM,
    ],
    [
        _mirrored(
            curve((0, -0.52), (0.17, -0.22), (0.4, 0)) + curve((0.4, 0), (0.17, 0.22), (0, 0.52))
        )
    ],
    [_HEART],
    [[(0.94 * x, -0.84 * y - 0.09) for x, y in _HEART], _STEM],
)

_LEFT, _MIDDLE, _RIGHT = 36.5, 50, 63.5
_CORNERS = [(_LEFT, 27), (_RIGHT, 27)]
_WAIST = [(_LEFT, 70), (_RIGHT, 70)]
_RIBS = [(_LEFT, 55.5), (_RIGHT, 55.5)]
_CENTRE = [(_MIDDLE, 70)]
#: For ranks 2 to 10, the pips that are drawn twice and those drawn once.
_PIP_PLACES: list[tuple[list, list]] = [
    ([(_MIDDLE, 27)], []),
    ([(_MIDDLE, 27)], _CENTRE),
    (_CORNERS, []),
    (_CORNERS, _CENTRE),
    (_CORNERS, _WAIST),
    (_CORNERS, [*_WAIST, (_MIDDLE, 48.5)]),
    ([*_CORNERS, (_MIDDLE, 48.5)], _WAIST),
    ([*_CORNERS, *_RIBS], _CENTRE),
    ([*_CORNERS, *_RIBS, (_MIDDLE, 41.2)], []),
]


def face(card: int) -> Art:
    suit, rank = divmod(card, 13)
    color = SUIT_COLORS[suit]
    corner: list[Mark] = [
        Rank(RANKS[rank], 15, 17, 22 if len(RANKS[rank]) > 1 else 27, color),
        Pip(suit, 14.5, 42, 18, color),
    ]
    if rank == ACE:
        return Art(corner, [Pip(suit, 50, 70, 50, color)])
    if rank >= JACK:
        return Art(corner + _figure(suit, rank), [Pip(suit, 50, 70, 12, color)])
    twice, once = _PIP_PLACES[rank]
    size = 21 if rank < 5 else 18.5 if rank < 7 else 16.5
    return Art(
        corner + [Pip(suit, x, y, size, color) for x, y in twice],
        [Pip(suit, x, y, size, color) for x, y in once],
    )


def _figure(suit: int, rank: int) -> list[Mark]:
    """The upper half of a jack, queen or king."""
    robe, trim = (RED, _BLUE) if SUIT_COLORS[suit] == RED else (_BLUE, RED)
    hair = {JACK: "#8a5526", QUEEN: "#b9651f", KING: "#9aa0a8"}[rank]
    shoulders = _mirrored([*curve((55, 48), (71, 50), (72, 62)), (72, 70.2)], 50)
    shapes = [
        Shape(_box(28, 9, 72, 70.2), _GOLD),
        Shape(_box(29.2, 10.2, 70.8, 70.2), "#fbf1d3"),
        Shape(_oval(50, 40, 15, 16) if rank == QUEEN else _oval(50, 36, 13.5, 12), hair),
        Shape(shoulders, robe),
        Shape(_mirrored([(59, 48.6), (64, 50.5), (56, 70.2)], 50), _GOLD),
        Shape(_mirrored([(58, 48.4), (52, 70.2)], 50), trim),
        Shape(_oval(50, 38, 9.5, 12), _SKIN),
    ]
    if rank == KING:
        crown = _mirrored([(50, 12), (54, 21), (57.5, 14), (60, 21), (65, 15), (61.5, 30)], 50)
        beard = _mirrored([(50, 42), (55, 42.5), (59.5, 39), (58, 50), (50, 58)], 50)
        shapes += [Shape(beard, "#e4e6ea"), Shape(crown, _GOLD), Shape(_box(38, 26, 62, 30), robe)]
    elif rank == QUEEN:
        crown = _mirrored([(50, 18), (54, 24), (61, 20), (59, 30)], 50)
        shapes.append(Shape(crown, _GOLD))
        shapes += [Shape(_oval(x, y, 2, 2, 10), robe) for x, y in ((39, 19), (50, 16.5), (61, 19))]
    else:
        feather = curve((54, 24), (55, 12), (69, 12)) + curve((69, 12), (66, 23), (54, 24))
        shapes += [Shape(feather, trim), Shape(_oval(48.5, 25, 15, 6), robe)]
        shapes.append(Shape(_box(39, 28, 61, 31), _GOLD))
    shapes += [Shape(_oval(x, 36.5, 1.3, 1.3, 8), BLACK) for x in (46, 54)]
    shapes += [Shape(_oval(50, 44.5, 2.6, 1, 8), RED), Shape(_oval(50, 70, 9, 9), PAPER)]
    return list(shapes)


def back() -> Art:
    lattice = [
        Shape(_oval(x, y, 6, 8, 4), "#4a6fb0") for x in range(20, 81, 15) for y in (22, 41, 60)
    ]
    rings = (21, _BACK), (15, _GOLD), (12, _BACK), (5, _GOLD)
    medal: list[Mark] = [Shape(_oval(50, 70, radius, radius), color) for radius, color in rings]
    return Art([Shape(_box(7, 7, 93, 70.2), _BACK), *lattice], medal)
