"""A particle filter over the hidden picks of one round.

The evidence is in the hands that reach the seat, since each lacks one card per rival. Hands are
explained in the order in which they arrived, which is each rival's own order too: the one that
arrives at turn `a` was with the rival `j` seats to the left at turn `a - players + j`.

Given a particle's picks the posterior over the models is exact, so it carries that posterior in
place of a guess at one model. In a face-up game no pick is hidden, so one particle is enough.
"""

from dataclasses import dataclass

import numpy as np

from cascade_env.engine.view import View, elsewhere
from cascade_env.search import filter_kernels as loops
from cascade_env.search.filter_kernels import Guesses, Particles
from cascade_env.search.keys import distinct, first_keys
from cascade_env.search.models import Models, in_calls
from cascade_env.search.suspects import Answers, Posterior, Suspects, by_group, evidence, update

#: Per particle, how many guesses at a card that was never seen are put to the models.
_GUESSES = 2


@dataclass(frozen=True)
class Filter:
    """It keeps at most `size` particles a game, and is exact where they cover all possibilities."""

    models: Models
    suspects: Suspects
    size: int
    #: Row `game * players + seat` is that seat as the round begins, with any hand.
    views: View
    #: (games,) random keys.
    streams: np.ndarray
    #: (games, turns, players) the picks that were shown, with no columns in a face-down game.
    table: np.ndarray

    def start(self, held: np.ndarray, prior: Posterior) -> Particles:
        """One particle a game, given the hands that seat 0 has held and the earlier rounds."""
        rules, games = self.views.rules, np.arange(len(held))
        hands = np.zeros((len(games), rules.num_players, rules.hand_size + 1), np.int64)
        picks = np.zeros((len(games), rules.num_players, rules.hand_size), np.int8)
        pool = rules.deck_set & ~np.bitwise_or.reduce(held, axis=1)
        keys = first_keys(games, rules.num_players, self.views.round or rules.face_up)
        return Particles(games, np.ones(len(games)), hands, picks, pool, keys, prior)

    def follow(
        self,
        particles: Particles,
        held: np.ndarray,
        picked: np.ndarray,
        shown: np.ndarray,
        since: int = 0,
    ) -> Particles:
        """Explain seat 0's hands and picks, which `particles` do already up to the turn `since`.

        Each pile is within the (games, players) card sets `shown`.
        """
        players, size = self.views.num_players, self.views.rules.hand_size
        particles.hands[:, 0, : held.shape[1]] = held[particles.games]
        particles.picks[:, 0, : picked.shape[1]] = picked[particles.games]
        # After the last pick, the shown piles are evidence of the hands that never arrived.
        arrivals = picked.shape[1] + (players - 2) * (picked.shape[1] == size)
        for arrival in range(since + 1, arrivals + 1):
            seats = range(max(players - arrival, 1), min(players, size + players - arrival))
            for seat in reversed(seats) if arrival < players else seats:
                particles = self._explain(particles, seat, arrival - players + seat, shown)
        return particles

    def _explain(self, particles: Particles, seat: int, turn: int, shown: np.ndarray) -> Particles:
        """Extend the particles by one pick of one rival."""
        merged, step = self.models.merged, 2 * (turn * self.views.num_players + seat)
        if self.views.rules.face_up:
            shown = 1 << self.table[:, turn]
        guesses = Guesses(*loops.guess_picks(particles, seat, turn, shown, merged))
        if turn < seat:
            kept = self._thin(particles, guesses, _GUESSES * self.size, step)
            guesses = Guesses(*(array[kept] for array in guesses))
        answers = self._ask(particles, guesses, seat, turn)
        joint = evidence(particles.posterior, guesses.parents, self.suspects, answers, seat)
        explained = joint.sum(axis=1)
        guesses.weights[:] *= explained
        kept = self._thin(particles, guesses, self.size, step + 1)
        chances = particles.posterior.chances[guesses.parents[kept]]
        update(chances, kept, self.suspects, answers, seat)
        posterior = Posterior(chances, joint[kept, 0] / explained[kept])
        extended = loops.extend(particles, guesses, kept, seat, turn, merged)
        return Particles._make([*extended, posterior])

    def _thin(self, particles: Particles, guesses: Guesses, most: int, step: int) -> np.ndarray:
        games = particles.games[guesses.parents]
        return loops.thin(guesses.weights, games, most, self.streams, step)

    def _ask(self, particles: Particles, guesses: Guesses, seat: int, turn: int) -> Answers:
        """Ask the manners once for each distinct thing that the rival may have known."""
        games, (firsts, index) = particles.games[guesses.parents], distinct(guesses.keys)
        parts = []
        for some in in_calls(firsts):
            hands, picks = loops.histories(particles, guesses, some, seat, turn)
            rows = games[some] * self.views.num_players + seat
            now = {"hands": hands, "picks": picks}
            if self.views.rules.face_up:
                now["table_picks"] = np.roll(self.table[games[some], :turn], -seat, axis=2)
            parts.append(self.models.all_chances(elsewhere(self.views, rows, **now)))
        chances = np.concatenate(parts, axis=1)
        shares = by_group(chances, guesses.hands[firsts])
        return Answers(chances, shares, games, guesses.hands, guesses.cards, index)
