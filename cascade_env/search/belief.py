"""What a seat can infer from its view: who its rivals are, and what they have picked."""

from dataclasses import dataclass

import numpy as np

from cascade_env.engine.bits import to_planes
from cascade_env.engine.passing import picked_from_deals
from cascade_env.engine.view import View
from cascade_env.game.cards import FULL_DECK, KIND_OF, NUM_CARDS, NUM_KINDS
from cascade_env.search import filter_kernels as loops
from cascade_env.search.line_kernels import substreams
from cascade_env.search.lines import Evidence, Lines
from cascade_env.search.reading import Reader, mean


@dataclass(frozen=True, eq=False)
class Belief:
    """What a seat believes in each of B games. Rival `j` sits `j + 1` seats to its left."""

    #: Who a rival may be. With an opponent model these are its named players and "stranger".
    #: With named rivals they are the own policy and those rivals.
    names: tuple[str, ...]
    #: (B, rivals, names) the chance that each rival is each of them.
    models: np.ndarray
    #: (B, rivals, 52) the chance that each card is in each rival's pile of this round.
    piles: np.ndarray
    #: (B, rivals, 6) each rival's expected tastes for clubs, diamonds, hearts, spades, faces and
    #: aces, in nats and centred on 0. An opponent model's named players have none.
    tastes: np.ndarray


class Inference:
    """The posterior of a view's games, as particles from which worlds are drawn."""

    def __init__(self, view: View, reader: Reader, particles: int, streams: np.ndarray) -> None:
        self._view, self._models, self._streams = view, reader.models, streams
        self._reading = reader.read(view, particles)

    def chances_of_models(self) -> np.ndarray:
        """(games, rivals, models)."""
        chances, alike = mean(self._reading.particles)
        games, rows, _ = np.indices(chances.shape)
        everyone = np.zeros((*chances.shape[:2], len(self._models.prior)))
        np.add.at(everyone, (games, rows, self._reading.suspects.models), chances)
        everyone /= everyone.sum(axis=2, keepdims=True)
        alike = alike[:, None, None]
        return alike * everyone[:, :1] + (1 - alike) * everyone[:, 1:]

    def chances_of_cards(self, worlds: int) -> np.ndarray:
        """(games, rivals, 52) the share of this many worlds in which a card is in a pile.

        Where kinds are merged, a particle takes the lowest of the cards that the seat cannot tell
        apart: those of one kind that it last saw at the same turn. They share their chances here.
        """
        view = self._view
        if view.finished > view.round:
            return _planes(view.past_piles[:, -1, 1:]).astype(np.float64)
        if view.rules.face_up:
            return _planes(view.piles[:, 1:]).astype(np.float64)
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
        view, particles = self._view, self._reading.particles
        self._streams = substreams(self._streams, 1)
        streams = self._streams[games]
        chosen, who = loops.draw(particles, self._reading.suspects.models, games, streams, worlds)
        games = games.repeat(worlds)
        earlier = self._reading.earlier.astype(np.int8).take(games, axis=1)
        picks = np.moveaxis(particles.picks[chosen, :, : view.turn], 2, 0)
        deals = particles.hands[chosen, :, 0]
        if view.rules.face_up:
            picks = view.table_picks[games].swapaxes(0, 1).copy()
            deals |= picked_from_deals(picks)
        scores = view.past_scores[games] if view.withheld else None
        evidence = Evidence(view.rules, games, earlier, deals, picks, scores)
        return Lines.given(evidence, self._models, who, substreams(streams, worlds))


def _planes(sets: np.ndarray) -> np.ndarray:
    return to_planes(sets.ravel()).reshape(*sets.shape, NUM_CARDS)
