"""A particle filter over the hidden picks of one round.

The evidence is in the hands that reach the seat, since each lacks one card per rival. Hands are
explained in the order in which they arrived, which is each rival's own order too: the one that
arrives at turn `a` was with the rival `j` seats to the left at turn `a - players + j`.

Given a particle's picks the posterior over the models is exact, so it carries a likelihood for
every model in place of a guess at one.
"""

from dataclasses import dataclass

import numpy as np

from cascade_env.engine.view import View
from cascade_env.planning import filter_kernels as loops
from cascade_env.planning.filter_kernels import Guesses, Particles
from cascade_env.planning.keys import distinct, first_keys
from cascade_env.planning.models import Models

#: Per particle, how many guesses at a card that was never seen are put to the models.
_GUESSES = 2


@dataclass(frozen=True)
class Filter:
    """It keeps at most `size` particles a game, and is exact where they cover all possibilities."""

    models: Models
    size: int
    #: Row `game * players + seat` is that seat as the round begins, with any hand.
    views: View
    #: (games,) random keys.
    streams: np.ndarray

    def follow(
        self, held: np.ndarray, picked: np.ndarray, shown: np.ndarray, likelihoods: np.ndarray
    ) -> Particles:
        """Explain seat 0's hands and picks so far. Each pile is within (games, players) `shown`.

        `likelihoods` is what earlier rounds said of (games, players, models).
        """
        players, size, merged = (
            self.views.num_players,
            self.views.rules.hand_size,
            self.models.merged,
        )
        particles = self._start(held, picked, likelihoods)
        # After the last pick, the shown piles are evidence of the hands that never arrived.
        arrivals = picked.shape[1] + (players - 2) * (picked.shape[1] == size)
        for arrival in range(1, arrivals + 1):
            seats = range(max(players - arrival, 1), min(players, size + players - arrival))
            for seat in reversed(seats) if arrival < players else seats:
                turn, step = arrival - players + seat, 2 * (arrival * players + seat)
                guesses = Guesses(*loops.guess_picks(particles, seat, turn, shown, merged))
                if arrival < players:
                    kept = self._thin(particles, guesses, _GUESSES * self.size, step)
                    guesses = Guesses(*(array[kept] for array in guesses))
                explained = self._weigh(particles, guesses, seat, turn)
                kept = self._thin(particles, guesses, self.size, step + 1)
                particles = Particles(
                    *loops.extend(particles, guesses, kept, explained, seat, turn, merged)
                )
        return particles

    def _start(self, held: np.ndarray, picked: np.ndarray, likelihoods: np.ndarray) -> Particles:
        rules, games = self.views.rules, np.arange(len(held))
        hands = np.zeros((len(games), rules.num_players, rules.hand_size + 1), np.int64)
        picks = np.zeros((len(games), rules.num_players, rules.hand_size), np.int8)
        hands[:, 0, : held.shape[1]], picks[:, 0, : picked.shape[1]] = held, picked
        pool = rules.deck_set & ~np.bitwise_or.reduce(held, axis=1)
        keys = first_keys(games, rules.num_players, self.views.round)
        return Particles(games, np.ones(len(games)), hands, picks, pool, keys, likelihoods)

    def _thin(self, particles: Particles, guesses: Guesses, most: int, step: int) -> np.ndarray:
        games = particles.games[guesses.parents]
        return loops.thin(guesses.weights, games, most, self.streams, step)

    def _weigh(self, particles: Particles, guesses: Guesses, seat: int, turn: int) -> np.ndarray:
        models, (firsts, index) = self.models, distinct(guesses.keys)
        hands, picks = loops.histories(particles, guesses, firsts, seat, turn)
        rows = particles.games[guesses.parents[firsts]] * self.views.num_players + seat

        def view(some: np.ndarray) -> View:
            return self.views._elsewhere(rows[some], hands[some], picks[some])

        chances = models.all_chances(guesses.hands[firsts], view)
        posterior = loops.posteriors(particles.likelihoods, seat, models.prior, models.alike)
        return loops.weigh(guesses, chances, index, posterior)
