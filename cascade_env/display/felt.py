"""The empty card table: where the seats are, and the felt, mats and arrows under the cards."""

import math
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from PIL import Image, ImageDraw

from cascade_env.display.art import Point, curve

WIDTH, HEIGHT = 1280, 720
GOLD = "#ffd166"
_MARGIN, _GAP, _MAT_HEIGHT = 30, 52, 268
_OVERSIZE = 2


class Mat(NamedTuple):
    """A seat's part of the table."""

    left: int
    top: int
    right: int
    bottom: int


@cache
def mats(players: int) -> tuple[Mat, ...]:
    """The seats clockwise, which is to the left, from the one nearest the viewer."""

    def row(count: int, top: int) -> list[Mat]:
        width = (WIDTH - 2 * _MARGIN + _GAP) // max(count, 2) - _GAP
        first = (WIDTH - count * (width + _GAP) + _GAP) // 2
        lefts = range(first, first + count * (width + _GAP), width + _GAP)
        return [Mat(left, top, left + width, top + _MAT_HEIGHT) for left in lefts]

    near = row(players // 2, HEIGHT - _MARGIN - _MAT_HEIGHT)[::-1]
    ring = near + row(players - len(near), _MARGIN)
    start = len(near) // 2
    return tuple(ring[start:] + ring[:start])


@cache
def empty_table(players: int) -> Image.Image:
    """The image is shared: copy it before drawing."""
    # Flat colours survive a GIF's palette, where a gradient would turn into bands.
    image = Image.new("RGB", (WIDTH * _OVERSIZE, HEIGHT * _OVERSIZE), "#3d2617")
    draw = ImageDraw.Draw(image, "RGBA")
    rim = _large((12, 12, WIDTH - 12, HEIGHT - 12))
    draw.rounded_rectangle(rim, 30 * _OVERSIZE, "#1a704b", "#8a6238", 2 * _OVERSIZE)
    ring = mats(players)
    for mat, following in pairwise([*ring, ring[0]]):
        draw.rounded_rectangle(_large(mat), 14 * _OVERSIZE, (0, 20, 10, 85), (255, 255, 255, 40), 2)
        _arrow(draw, _route(mat, following))
    return image.reduce(_OVERSIZE)


def _large(box: tuple[int, ...]) -> list[int]:
    return [value * _OVERSIZE for value in box]


def _route(start: Mat, end: Mat) -> list[Point]:
    """The path of a hand between neighbouring mats."""
    if start.top == end.top:
        y = start.top + 96
        if start.left < end.left:
            return [(start.right + 9, y), (end.left - 9, y)]
        return [(start.left - 9, y), (end.right + 9, y)]
    if start.top < end.top:  # down the right side, which mirrors the way up the left side
        return [(WIDTH - x, y) for x, y in _rise(WIDTH - end.right, end, start)][::-1]
    return _rise(start.left, start, end)


def _rise(left: int, near: Mat, far: Mat) -> list[Point]:
    x, top = _MARGIN + 56, far.bottom + 12
    if near.left == far.left > x:  # two lone seats, in the middle
        return curve(
            (left - 14, near.top + 96), (x, HEIGHT / 2), (left - 14, far.bottom - 96), steps=40
        )
    if left > x:  # a lone near seat
        return curve((left - 14, near.top + 96), (x, near.top + 96), (x, top), steps=40)
    return curve((x, near.top - 12), (x - 36, HEIGHT / 2), (x, top), steps=20)


def _arrow(draw: ImageDraw.ImageDraw, path: list[Point]) -> None:
    points = [(x * _OVERSIZE, y * _OVERSIZE) for x, y in path]
    tip, length = points[-1], 17 * _OVERSIZE
    shaft = [point for point in points if math.dist(point, tip) > length]
    reach = math.dist(shaft[-1], tip)
    dx, dy = ((t - s) / reach * length for s, t in zip(shaft[-1], tip, strict=True))
    x, y = tip[0] - dx, tip[1] - dy
    draw.line([*shaft, (x + dx / 4, y + dy / 4)], GOLD, 5 * _OVERSIZE, "curve")
    draw.polygon([tip, (x - 0.6 * dy, y + 0.6 * dx), (x + 0.6 * dy, y - 0.6 * dx)], GOLD)
