"""Choosing among a policy's likeliest picks by playing each to the end of the round."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cascade_env.engine.sampling import cards_at
from cascade_env.engine.winning import smoothed_wins
from cascade_env.planning.keys import distinct, likeliest_kinds
from cascade_env.planning.lines import Lines, Turn

#: What a pick must gain, in worlds won, over one that the policy finds e times as likely. Chances
#: below the second number count as it.
_ANCHOR, _LEAST_CHANCE = 0.3, 1e-4
#: The race starts with this many worlds and doubles them. After each stage it drops the picks that
#: trail the best by _DOUBT standard errors, or could not beat it by _TRIFLE of a win.
_FIRST_STAGE, _DOUBT, _TRIFLE = 32, 2.0, 0.001
#: A later pick is searched too, among this many kinds, where enough worlds look alike to the seat.
_LATER_OPTIONS, _ENOUGH_WORLDS = 3, 16


@dataclass(frozen=True)
class Lookahead:
    """Options are places in a hand, or -1 for none. All meet the same worlds and the same luck."""

    worlds: int
    #: How many of the seat's picks are searched, this one included.
    depth: int
    temperature: float

    def race(
        self, places: np.ndarray, chances: np.ndarray, draw: Callable[[np.ndarray, int], Lines]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each game's best of its (games, options) `places`, and each option's mean smoothed win.

        `draw(games, worlds)` gives that many new worlds for each of some games.
        """
        racing, merits = places >= 0, _anchors(places, chances)
        sums, counts = np.zeros((2, *places.shape))
        products, done = np.zeros((*places.shape, places.shape[1])), 0
        while done < self.worlds and len(games := np.flatnonzero(racing.sum(axis=1) > 1)):
            worlds = min(max(done, _FIRST_STAGE, self.worlds // 16), self.worlds - done)
            lines, groups = draw(games, worlds), np.arange(len(games)).repeat(worlds)
            tried = np.where(racing, places, -1)[games]
            wins = self._try(lines, lines.ask(), groups, tried, self.depth)
            sums[games] += wins.reshape(len(games), worlds, -1).sum(axis=1)
            counts[games] += worlds * racing[games]
            trusted = (wins * _trust(lines)[:, None]).reshape(len(games), worlds, -1)
            merits[games] += trusted.sum(axis=1)
            products[games] += trusted.swapaxes(1, 2) @ trusted
            done += worlds
            racing[games] &= _in_reach(
                merits[games], _anchors(places, chances)[games], products[games], done
            )
            merits[~racing] = -np.inf
        return merits.argmax(axis=1), sums / np.where(counts > 0, counts, np.nan)

    def _try(
        self, lines: Lines, turn: Turn, groups: np.ndarray, places: np.ndarray, depth: int
    ) -> np.ndarray:
        """(lines, options) smoothed wins after each of the `places` of a line's group, or 0."""
        rows, tried = np.nonzero(places[groups] >= 0)
        cells, cards = groups[rows] * places.shape[1] + tried, turn.cards[rows]
        cards[:, 0] = cards_at(lines.batch.hands[rows, 0], places.ravel()[cells])
        branches, wins = lines.select(rows), np.zeros((len(groups), places.shape[1]))
        branches.play(cards)
        wins[rows, tried] = self._finish(branches, cells, depth - 1)
        return wins

    def _finish(self, lines: Lines, cells: np.ndarray, depth: int) -> np.ndarray:
        """(lines,) smoothed wins at the round's end. Seat 0 takes its policy's likeliest kind.

        With `depth` left, it first takes the best for each group of worlds that look alike to it.
        That is never chosen for one world, so it uses no hidden card.
        """
        batch = lines.batch
        if depth and batch.rules.hand_size - batch.turn > 1:
            firsts, groups = distinct(lines.keys[:, 0] + cells)
            if (enough := np.bincount(groups) >= _ENOUGH_WORLDS).any():
                turn = lines.ask()
                own = turn.chances[turn.rows[firsts, 0]]
                places, chances = likeliest_kinds(own, batch.hands[firsts, 0], _LATER_OPTIONS)
                places[~enough, 1:] = -1
                wins, merits = (
                    self._try(lines, turn, groups, places, depth),
                    _anchors(places, chances),
                )
                np.add.at(merits, groups, wins)
                return wins[np.arange(len(wins)), merits.argmax(axis=1)[groups]]
        for _ in range(batch.rules.hand_size - batch.turn):
            turn, hands = lines.ask(), batch.hands[:, 0].copy()
            places = likeliest_kinds(turn.chances[turn.rows[:, 0]], hands, 1)[0]
            turn.cards[:, 0] = cards_at(hands, places.ravel())
            lines.play(turn.cards)
        return smoothed_wins(batch.scores, self.temperature)


def _anchors(places: np.ndarray, chances: np.ndarray) -> np.ndarray:
    return np.where(places >= 0, _ANCHOR * np.log(np.maximum(chances, _LEAST_CHANCE)), -np.inf)


def _trust(lines: Lines) -> np.ndarray:
    """(lines,) the share of rivals that a model explains. A gain against the others is no gain."""
    return (lines.who[:, 1:] != lines.models.unknown).mean(axis=1)


def _in_reach(
    merits: np.ndarray, anchors: np.ndarray, products: np.ndarray, worlds: int
) -> np.ndarray:
    """(games, options) whether each is the best so far, or might yet be."""
    games, best = np.arange(len(merits)), merits.argmax(axis=1)
    sums = np.where(merits > -np.inf, merits, 0) - np.where(merits > -np.inf, anchors, 0)
    squares = products.diagonal(axis1=1, axis2=2)
    paired = squares + squares[games, best, None] - 2 * products[games, best]
    spread = np.maximum(paired - (sums - sums[games, best, None]) ** 2 / worlds, 0)
    hopes = merits + _DOUBT * np.sqrt(spread + 0.25)  # a few equal results prove little
    return (hopes > merits[games, best, None] + _TRIFLE * worlds) | (
        np.arange(merits.shape[1]) == best[:, None]
    )
