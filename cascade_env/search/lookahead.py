"""Choosing among a policy's likeliest picks by playing each to the end of the round."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cascade_env.engine.sampling import cards_at
from cascade_env.engine.winning import smoothed_wins
from cascade_env.search.keys import distinct, likeliest_kinds
from cascade_env.search.lines import Lines, Turn

#: What a pick must gain over one that the policy finds e times as likely: in standard errors, and
#: for a later pick in worlds won. Chances below the last number count as it.
_ANCHOR, _LATER_ANCHOR, _LEAST_CHANCE = 0.2, 0.3, 1e-4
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
        self,
        places: np.ndarray,
        logs: np.ndarray,
        noise: np.ndarray,
        draw: Callable[[np.ndarray, int], Lines],
    ) -> tuple[np.ndarray, ...]:
        """Each game's best of its (games, options) `places`, their mean wins, and their chances.

        `logs` favour options, in nats, and the Gumbel `noise` makes the best one a draw. An option
        that drops out keeps the chance that it then had. `draw(games, worlds)` gives that many new
        worlds for each of some games.
        """
        leanings, chances = logs + noise, softmax(logs)
        racing, best, done = places >= 0, leanings.argmax(axis=1), 0
        wins, counts = np.zeros((*places.shape, self.worlds)), np.zeros(places.shape)
        while done < self.worlds and len(games := np.flatnonzero(racing.sum(axis=1) > 1)):
            worlds = min(max(done, _FIRST_STAGE, self.worlds // 16), self.worlds - done)
            lines, groups = draw(games, worlds), np.arange(len(games)).repeat(worlds)
            tried = np.where(racing, places, -1)[games]
            found = self._try(lines, lines.ask(), groups, tried, self.depth)
            wins[games, :, done : done + worlds] = found.reshape(len(games), worlds, -1).mT
            counts[games] += worlds * racing[games]
            done += worlds
            ran, before = racing[games], chances[games]
            best[games], racing[games], nats = self._judge(
                wins[games, :, :done], ran, leanings[games]
            )
            share = (before * ran).sum(axis=1, keepdims=True)
            chances[games] = np.where(ran, share * softmax(nats + logs[games]), before)
        return best, wins.sum(axis=2) / np.where(counts > 0, counts, np.nan), chances

    def _judge(
        self, wins: np.ndarray, racing: np.ndarray, leanings: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """From (games, options, worlds) wins: the best, those that might yet be, means in nats."""
        games, worlds = np.arange(len(wins)), wins.shape[2]
        means = np.where(racing, wins.mean(axis=2), -np.inf)

        def variances(others: np.ndarray) -> np.ndarray:
            return (wins - wins[games, others, None]).var(axis=2) * racing / worlds

        usual = variances(means.argmax(axis=1)).sum(axis=1) / (racing.sum(axis=1) - 1)
        nat = _ANCHOR * np.sqrt(usual + 1e-12)[:, None]
        merits = means + nat * leanings
        best = merits.argmax(axis=1)
        unseen = 0.5 / (1 + self.temperature / 3) / worlds  # a few equal results prove little
        hopes = merits + _DOUBT * np.sqrt(variances(best) + unseen**2)
        in_reach = hopes > merits[games, best, None] + _TRIFLE
        in_reach[games, best] = True
        return best, in_reach, means / nat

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
                wins = self._try(lines, turn, groups, places, depth)
                merits = _LATER_ANCHOR * log_chances(places, chances)
                np.add.at(merits, groups, wins)
                return wins[np.arange(len(wins)), merits.argmax(axis=1)[groups]]
        for _ in range(batch.rules.hand_size - batch.turn):
            turn, hands = lines.ask(), batch.hands[:, 0].copy()
            places = likeliest_kinds(turn.chances[turn.rows[:, 0]], hands, 1)[0]
            turn.cards[:, 0] = cards_at(hands, places.ravel())
            lines.play(turn.cards)
        return smoothed_wins(batch.scores, self.temperature)


def softmax(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))


def log_chances(places: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The options' leanings, by the policy's chances of them."""
    return np.where(places >= 0, np.log(np.maximum(chances, _LEAST_CHANCE)), -np.inf)
