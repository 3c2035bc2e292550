"""What a seat can infer from its view: who its rivals are, and what they have picked."""

import hashlib
from dataclasses import dataclass

import numpy as np

from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.bits import to_planes
from cascade_env.engine.position import Position
from cascade_env.engine.view import View
from cascade_env.engine.worlds import sample_worlds
from cascade_env.game.cards import FULL_DECK, KIND_OF, NUM_CARDS, NUM_KINDS
from cascade_env.planning import filter_kernels as loops
from cascade_env.planning.filter import Filter
from cascade_env.planning.filter_kernels import Particles
from cascade_env.planning.line_kernels import substreams
from cascade_env.planning.lines import Evidence, Lines
from cascade_env.planning.models import Models

#: How many finished rounds are read for who the rivals are.
_ROUNDS_READ = 4
#: They rule no model out beyond this likelihood, since a particle filter can err.
_LEAST_LIKELIHOOD = 1e-4


@dataclass(frozen=True, eq=False)
class Belief:
    """What a seat believes in each of B games. Rival `j` sits `j + 1` seats to its left."""

    #: The models: first the own policy, and last "unknown", for any player that none explains.
    names: tuple[str, ...]
    #: (B, rivals, models) the chance that each rival is each model.
    models: np.ndarray
    #: (B, rivals, 52) the chance that each card is in each rival's pile of this round.
    piles: np.ndarray


class Inference:
    """The posterior of a view's games, as particles from which worlds are drawn."""

    def __init__(
        self,
        view: View,
        models: Models,
        particles: int,
        streams: np.ndarray,
        known: np.ndarray | None = None,
    ) -> None:
        """`known` is the model of each of the (games, players), where it need not be inferred."""
        self._view, self._models, self._size, self._streams = view, models, particles, streams
        # Models may remember finished rounds, so the rivals' side of those is drawn at random.
        # The draws are fixed, so that what is inferred from a finished round can be kept.
        self._background = sample_worlds(view, 1, np.random.default_rng(0))
        self._done = view.finished > view.round
        turn, anything = 0 if self._done else view.turn, np.full(view.totals.shape, FULL_DECK)
        likelihoods = self._so_far() if known is None else np.eye(len(models.prior))[known]
        self._particles = self._filter(view.round, streams).follow(
            view.hands[:, : turn + 1], view.picks[:, :turn], anything, likelihoods
        )

    def _so_far(self) -> np.ndarray:
        """(games, players, models) likelihoods from the finished rounds."""
        view = self._view
        likelihoods = np.ones((len(view), view.num_players, len(self._models.prior)))
        read = 0 if view.withheld else min(_ROUNDS_READ, view.finished)
        for index in range(view.finished - read, view.finished):
            likelihoods *= self._verdict(index)
            likelihoods /= likelihoods.max(axis=2, keepdims=True)
        return np.maximum(likelihoods, _LEAST_LIKELIHOOD)

    def chances_of_models(self) -> np.ndarray:
        """(games, rivals, models)."""
        likelihoods, seats = self._particles.likelihoods, range(1, self._view.num_players)
        by_seat = [
            loops.posteriors(likelihoods, seat, self._models.prior, self._models.alike)
            for seat in seats
        ]
        return _mean(self._particles, np.stack(by_seat, axis=1))

    def chances_of_cards(self, worlds: int) -> np.ndarray:
        """(games, rivals, 52) the share of this many worlds in which a card is in a pile.

        Where kinds are merged, a particle takes the lowest of the cards that the seat cannot tell
        apart: those of one kind that it last saw at the same turn. They share their chances here.
        """
        view = self._view
        if self._done:
            return _planes(view.past_piles[:, -1, 1:]).astype(np.float64)
        piles = self.worlds(np.arange(len(view)), worlds).batch.piles
        chances = _planes(piles.reshape(len(view), worlds, -1)[..., 1:]).mean(axis=1)
        if not self._models.merged:
            return chances
        last_seen = (_planes(view.hands) * np.arange(1, view.turn + 2)[:, None]).max(axis=1)
        nowhere = _planes(view.pile | (FULL_DECK ^ view.rules.deck_set))
        groups = np.where(nowhere, -1, last_seen * NUM_KINDS + KIND_OF)
        alike = groups[:, :, None] == groups[:, None]
        return chances @ alike / alike.sum(axis=1)[:, None]

    def worlds(self, games: np.ndarray, worlds: int) -> Lines:
        """This many new worlds for each of these games."""
        view, particles = self._view, self._particles
        self._streams = substreams(self._streams, 1)
        streams = self._streams[games]
        chosen, who = loops.draw(
            particles, self._models.prior, self._models.alike, games, streams, worlds
        )
        games = games.repeat(worlds)
        earlier = self._earlier(view.round).astype(np.int8).take(games, axis=1)
        picks = np.moveaxis(particles.picks[chosen, :, : view.turn], 2, 0)
        scores = view.past_scores[games] if view.withheld else None
        evidence = Evidence(
            view.rules, games, earlier, particles.hands[chosen, :, 0], picks, scores
        )
        return Lines.given(evidence, self._models, who, substreams(streams, worlds))

    def _earlier(self, round_index: int) -> np.ndarray:
        return self._background.picks[: round_index * self._view.rules.hand_size]

    def _filter(self, round_index: int, streams: np.ndarray) -> Filter:
        hands = np.bitwise_or.reduce(1 << self._background.deals[round_index], axis=2)
        scores = self._view.past_scores if self._view.withheld else None
        start = Position(self._view.rules, self._earlier(round_index), hands, scores)
        games, seats = np.divmod(np.arange(hands.size), self._view.num_players)
        views = BatchEnv.from_position(start, 0).view(seats, games)
        return Filter(self._models, self._size, views, streams)

    def _verdict(self, index: int) -> np.ndarray:
        """(games, players, models) likelihoods from one finished round, each rival by itself."""
        view, kept = self._view, self._models.verdicts
        known = view.past_hands, view.past_picks, view.past_piles
        digest = hashlib.blake2b(f"{len(view)} {self._size} ".encode())
        for array in known:
            digest.update(array[:, : index + 1].tobytes())
        if (verdict := kept.get(digest.digest())) is None:
            hands, picks, piles = (np.ascontiguousarray(array[:, index]) for array in known)
            even = np.ones((*piles.shape, len(self._models.prior)))
            end = self._filter(index, np.full(len(view), index)).follow(hands, picks, piles, even)
            verdict = _mean(
                end, end.likelihoods / (end.likelihoods @ self._models.prior)[..., None]
            )
            kept[digest.digest()] = verdict
        return verdict


def _mean(particles: Particles, values: np.ndarray) -> np.ndarray:
    """(particles, a, b) -> (games, a, b)."""
    firsts = np.flatnonzero(np.diff(particles.games, prepend=-1))
    return np.add.reduceat(values * particles.weights[:, None, None], firsts)


def _planes(sets: np.ndarray) -> np.ndarray:
    return to_planes(sets.ravel()).reshape(*sets.shape, NUM_CARDS)
