"""What piles are worth."""

from typing import Any

import numpy as np

from cascade_env.engine.bits import count, highest, lowest
from cascade_env.engine.jit import inline, kernel
from cascade_env.errors import check_int
from cascade_env.game.cards import CLUBS, DIAMONDS, HEARTS, JACK, SPADES, disjoint_sets
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS

#: The columns of a breakdown.
SOURCES = ("hearts", "clubs", "spades", "diamonds", "faces")


@inline
def court_points(held: int) -> int:
    """Points for one suit's jack, queen, king and ace, given as bits 0 to 3."""
    faces = (held & 1) + (held & 2) + 3 * ((held >> 2) & 1)
    return faces * (1 + 2 * ((held >> 3) & 1))


@inline
def face_points(pile: int) -> int:
    points = 0
    for suit in range(4):
        points += court_points(pile >> (13 * suit + JACK))
    return points


@inline
def heart_points(hearts: int) -> int:
    return 5 * (hearts // 2)


@inline
def club_points(clubs: int) -> int:
    return 10 * (clubs // 3)


@inline
def spade_points(spades: int) -> int:
    return spades * spades


@inline
def own_points(pile: int) -> int:
    """All of a pile's points but those for diamonds, which depend on the other piles."""
    return (
        heart_points(count(pile & HEARTS))
        + club_points(count(pile & CLUBS))
        + spade_points(count(pile & SPADES))
        + face_points(pile)
    )


@inline
def diamond_counts(piles: np.ndarray, game: int) -> tuple[int, int]:
    """The diamond counts that some pile of the game has, and that several have, as bit sets."""
    held = tied = 0
    for seat in range(piles.shape[1]):
        bit = 1 << count(piles[game, seat] & DIAMONDS)
        tied |= held & bit
        held |= bit
    return held, tied


@inline
def diamond_points(diamonds: int, held: int, tied: int) -> int:
    """Points for a count of `diamonds`, given the table's `diamond_counts`."""
    most = highest(held)
    if diamonds == 0:
        return -5
    if diamonds == most:
        return 10
    if diamonds == lowest(held):
        return -5
    if diamonds == highest(held ^ (1 << most)) and not (tied >> diamonds) & 1:
        return 5
    return 0


@inline
def score_game(piles: np.ndarray, game: int, out: np.ndarray) -> None:
    """Write the scores of `piles[game]`, (games, players) card sets, to `out[game]`."""
    held, tied = diamond_counts(piles, game)
    for seat in range(piles.shape[1]):
        pile = piles[game, seat]
        out[game, seat] = own_points(pile) + diamond_points(count(pile & DIAMONDS), held, tied)


@inline
def win_share(totals: np.ndarray, game: int, seat: int) -> float:
    """A seat's share of the win, from (games, players) final totals."""
    level = 0
    for other in range(totals.shape[1]):
        if totals[game, other] > totals[game, seat]:
            return 0.0
        level += totals[game, other] == totals[game, seat]
    return 1.0 / level


@kernel
def win_shares(totals: np.ndarray) -> np.ndarray:
    """(games, players) final totals -> each seat's share of the win."""
    out = np.empty(totals.shape, np.float64)
    for game in range(totals.shape[0]):
        for seat in range(totals.shape[1]):
            out[game, seat] = win_share(totals, game, seat)
    return out


def margins(scores: np.ndarray) -> np.ndarray:
    """(..., players) scores -> each score less the mean of the others."""
    players = scores.shape[-1]
    return (scores * players - scores.sum(-1, keepdims=True)) / (players - 1)


def returns_of(totals: np.ndarray, reward: str) -> np.ndarray:
    """(games, players) final totals -> each seat's sum of rewards, in double precision."""
    if reward == "win":
        return win_shares(totals)
    return totals.astype(np.float64) if reward == "score" else margins(totals)


@kernel
def own_points_of(piles: np.ndarray) -> np.ndarray:
    """(N,) card sets -> (N,) `own_points`."""
    out = np.empty(len(piles), np.int64)
    for row in range(len(piles)):
        out[row] = own_points(piles[row])
    return out


@kernel
def points_by_source(piles: np.ndarray) -> np.ndarray:
    """(games, players) card sets -> (games, players, 5) points in the order of `SOURCES`."""
    out = np.empty((piles.shape[0], piles.shape[1], 5), np.int64)
    for game in range(piles.shape[0]):
        held, tied = diamond_counts(piles, game)
        for seat in range(piles.shape[1]):
            pile = piles[game, seat]
            out[game, seat, 0] = heart_points(count(pile & HEARTS))
            out[game, seat, 1] = club_points(count(pile & CLUBS))
            out[game, seat, 2] = spade_points(count(pile & SPADES))
            out[game, seat, 3] = diamond_points(count(pile & DIAMONDS), held, tied)
            out[game, seat, 4] = face_points(pile)
    return out


def breakdown(piles: Any) -> list[dict[str, int]]:
    """Score the piles of one round, by source.

    Args:
        piles: One list of cards, as ids or names, per seat.

    Returns:
        Each seat's points for hearts, clubs, spades, diamonds and faces.
    """
    sets = disjoint_sets(piles, "pile")
    check_int("The number of piles", len(sets), MIN_PLAYERS, MAX_PLAYERS)
    points = points_by_source(np.array([sets], np.int64))[0]
    return [dict(zip(SOURCES, row, strict=True)) for row in points.tolist()]


def score(piles: Any) -> list[int]:
    """Score the piles of one round.

    Args:
        piles: One list of cards, as ids or names, per seat.

    Returns:
        Each seat's points.
    """
    return [sum(points.values()) for points in breakdown(piles)]
