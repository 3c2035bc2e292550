"""Reading a view with the particle filter, round by round, and keeping what need not be read again.

The filter's random numbers follow from the view, so what is kept changes no result.
"""

import hashlib
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.position import Position
from cascade_env.engine.view import View
from cascade_env.engine.worlds import sample_worlds
from cascade_env.game.cards import FULL_DECK
from cascade_env.search import filter_kernels as loops
from cascade_env.search.filter import Filter
from cascade_env.search.filter_kernels import Particles
from cascade_env.search.line_kernels import substreams
from cascade_env.search.models import Models
from cascade_env.search.suspects import Posterior, Suspects

#: The prior chance that an opponent is drawn anew between two rounds.
_CHANGE = 0.05
#: Within a round, each row of a posterior is thinned to this many models.
_SUSPECTS = 128
#: A finished round hides few picks, so it is read with all models and these few particles. Games
#: are read together up to this many chances, which then stay in the CPU's cache.
_LATE_PARTICLES, _CHANCES_AT_ONCE = 32, 1 << 21
_BYTES_KEPT = 64 << 20
#: The least that an opening counts for, so that those of single games do not pile up.
_OVERHEAD = 1 << 16


class Reading(NamedTuple):
    """The posterior of a view's games."""

    particles: Particles
    suspects: Suspects
    #: (turns, games, players) the finished rounds' picks, with the rivals' order drawn at random.
    earlier: np.ndarray


class Reader:
    """Reads views with one set of models. `told` replaces all that finished rounds would say."""

    def __init__(self, models: Models, told: Posterior | None = None) -> None:
        self.models, self._told = models, told
        self._rounds: LRUCache[bytes, Posterior] = LRUCache(_BYTES_KEPT, _bytes_of)
        self._turns: LRUCache[bytes, Particles] = LRUCache(_BYTES_KEPT, _bytes_of)
        #: Drawing an opening checks every finished round, and gives the same at each turn.
        self._openings: LRUCache[bytes, Position] = LRUCache(_BYTES_KEPT, _bytes_of)

    def part(self, games: slice) -> "Reader":
        """The reader for some games of a view."""
        if self._told is None:
            return self
        return Reader(self.models, Posterior(*(array[games] for array in self._told)))

    def read(self, view: View, size: int) -> Reading:
        """With at most `size` particles a game."""
        turn = 0 if view.finished > view.round else view.turn
        held, picked = view.hands[:, : turn + 1], view.picks[:, :turn]
        streams = view.hands[:, 0].copy()
        suspects, prior = _thinned(self._told or self.after_rounds(view), self.models, streams)
        table, settings = view.table_picks, np.array([size, view.withheld])
        finished = view.past_scores, *view.recent(view.finished), view.past_table_picks
        past = _digest(settings, *finished)
        key = past + _digest(streams)
        if (opening := self._openings.get(key)) is None:
            opening = _opening(view, view.round)
            _keep(self._openings, key, opening)
        follower = Filter(self.models, suspects, size, _seats(opening), streams, table)
        before, now = (
            past + _digest(held[:, : t + 1], picked[:, :t], table[:, :t]) for t in (turn - 1, turn)
        )
        if (particles := self._turns.get(now)) is None:
            # Until every hand has come by, a new one rules out guesses, so the filter starts again.
            start, since = self._turns.pop(before, None), turn - 1
            if start is None or turn < view.num_players:
                start, since = follower.start(held, prior), 0
            anything = np.full(view.totals.shape, FULL_DECK)
            particles = follower.follow(start, held, picked, anything, since)
            _keep(self._turns, now, particles)
        return Reading(particles, suspects, opening.picks)

    def after_rounds(self, view: View) -> Posterior:
        """The posterior over all models, as the view's round begins or when its match is over."""
        if view.withheld or not view.finished:
            return self._prior(view)
        chances = _LATE_PARTICLES * view.num_players * len(self.models.prior)
        size = max(_CHANCES_AT_ONCE // chances, 1)
        parts = (self._update(view[first : first + size]) for first in range(0, len(view), size))
        return Posterior(*map(np.concatenate, zip(*parts, strict=True)))

    def _prior(self, view: View) -> Posterior:
        chances = np.tile(self.models.prior.astype(np.float32), (*view.totals.shape, 1))
        return Posterior(chances, np.full(len(view), float(self.models.alike)))

    def _update(self, view: View) -> Posterior:
        """Condition the prior on each finished round, from the last whose posterior was kept."""
        known = view.past_hands, view.past_picks, view.past_piles, view.past_table_picks
        last, now = (
            _digest(*(a[:, :n] for a in known)) for n in (view.finished - 1, view.finished)
        )
        if (posterior := self._rounds.get(now)) is not None:
            return posterior
        prior, kept = self._prior(view), self._rounds.pop(last, None)
        posterior, first = (kept, view.finished - 1) if kept else (prior, 0)
        everyone = all_suspects(self.models, prior)
        for index in range(first, view.finished):
            hands, picks, piles, table = (np.ascontiguousarray(array[:, index]) for array in known)
            seats, streams = _seats(_opening(view, index)), hands[:, 0].copy()
            follower = Filter(self.models, everyone, _LATE_PARTICLES, seats, streams, table)
            posterior = mean(follower.follow(follower.start(hands, posterior), hands, picks, piles))
            if index + 1 < view.rules.rounds:
                for learned, at_first in zip(posterior, prior, strict=True):
                    learned += _CHANGE * (at_first - learned)
        _keep(self._rounds, now, posterior)
        return posterior


def mean(particles: Particles) -> Posterior:
    """Each game's posterior, over its particles."""
    chances, alike = particles.posterior
    firsts = np.flatnonzero(np.diff(particles.games, prepend=-1))
    # A row counts as far as its case holds. The floor keeps it whole where that case is ruled out.
    cases = np.where(np.arange(chances.shape[1]), 1 - alike[:, None], alike[:, None]) + 1e-12
    weights = cases * particles.weights[:, None]
    weights /= np.add.reduceat(weights, firsts)[particles.games]
    means = np.add.reduceat(chances * weights.astype(np.float32)[..., None], firsts)
    return Posterior(means, np.add.reduceat(alike * particles.weights, firsts).clip(0, 1))


def _opening(view: View, round_index: int) -> Position:
    """Games as one of the view's rounds began. Models may remember the rounds before it, so the
    rivals' side of those is drawn at random."""
    opening = view.earlier(round_index * view.rules.hand_size)
    return sample_worlds(opening, 1, np.random.default_rng(0)).position


def _seats(position: Position) -> View:
    games, seats = np.divmod(np.arange(position.hands.size), position.rules.num_players)
    return BatchEnv.from_position(position, 0).view(seats, games)


def _digest(*arrays: np.ndarray) -> bytes:
    return hashlib.blake2b(b"".join(repr(a.shape).encode() + a.tobytes() for a in arrays)).digest()


def _bytes_of(kept: Posterior | Particles | Position) -> int:
    if isinstance(kept, Position):
        return kept.picks.nbytes + kept.hands.nbytes + _OVERHEAD
    if isinstance(kept, Posterior):
        return kept.chances.nbytes
    return kept.hands.nbytes + kept.posterior.chances.nbytes


def _keep(cache: LRUCache, key: bytes, value: Posterior | Particles | Position) -> None:
    if _bytes_of(value) <= cache.maxsize:
        cache[key] = value


def all_suspects(models: Models, posterior: Posterior) -> Suspects:
    return _suspects(models, np.broadcast_to(np.arange(len(models.prior)), posterior.chances.shape))


def _suspects(models: Models, listed: np.ndarray) -> Suspects:
    """From (games, players, suspects) rising models, each row ending with any -1."""
    manners = models.manners[-1] + 1
    rows = np.arange(listed[..., 0].size).reshape(*listed.shape[:2], 1)
    cells = (rows * manners + models.manners[listed])[listed >= 0]
    counts = np.bincount(cells, minlength=rows.size * manners).reshape(*listed.shape[:2], manners)
    factors = np.ascontiguousarray(models.factors[listed].swapaxes(2, 3))
    return Suspects(np.ascontiguousarray(listed.clip(0)), factors, counts.cumsum(axis=2))


def _thinned(
    posterior: Posterior, models: Models, streams: np.ndarray
) -> tuple[Suspects, Posterior]:
    """At most `_SUSPECTS` models for each row, with chances that are right on average."""
    games, players, size = posterior.chances.shape
    if size <= _SUSPECTS:
        return all_suspects(models, posterior), posterior
    weights = posterior.chances.astype(np.float64).ravel()
    rows, most = np.arange(games * players).repeat(size), _SUSPECTS - 1  # rounding may add one
    kept = loops.thin(weights, rows, most, substreams(streams, players), 0)
    rows, shape = rows[kept], (games, players, _SUSPECTS)
    cells = rows * _SUSPECTS + np.arange(len(kept)) - np.searchsorted(rows, rows)
    listed, chances = np.full(shape, -1), np.zeros(shape, np.float32)
    listed.flat[cells], chances.flat[cells] = kept % size, weights[kept]
    return _suspects(models, listed), Posterior(chances, posterior.alike)
