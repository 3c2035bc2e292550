"""Worlds played on by models, with the searcher in seat 0."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cascade_env.engine.batch import BatchEnv, this_round
from cascade_env.engine.position import Position
from cascade_env.engine.view import View, elsewhere
from cascade_env.game.rules import Rules
from cascade_env.search import line_kernels as loops
from cascade_env.search.keys import distinct, first_keys
from cascade_env.search.models import Models

_NO_CARDS = np.empty((0, 0), np.int64)


class Evidence(NamedTuple):
    """The part of N worlds that seat 0's view bears on. The rest of these arrays is ignored.

    In a face-up game all of them count, and a deal holds at least the cards picked from it.
    """

    rules: Rules
    #: (N,) the game that each is a world of.
    games: np.ndarray
    #: (turns, N, players) the picks of the finished rounds.
    earlier: np.ndarray
    #: (N, players) this round's first hands, where they have reached seat 0.
    deals: np.ndarray
    #: (turns, N, players) this round's picks, where their hand has reached seat 0 since.
    picks: np.ndarray
    #: (N, rounds, players) the finished rounds' scores, where their picks are made up.
    scores: np.ndarray | None = None


class Turn(NamedTuple):
    """What the models make of a turn."""

    #: (N, seats) cards drawn from their chances.
    cards: np.ndarray
    #: (rows, cards in hand) the manners' chances by place, and (N, seats) the row of each seat.
    chances: np.ndarray
    rows: np.ndarray


@dataclass
class Lines:
    """N games in step, each with a model in every seat and luck of its own."""

    models: Models
    batch: BatchEnv
    #: (N, players) the model in each seat.
    who: np.ndarray
    #: (N, players) each seat's key.
    keys: np.ndarray
    #: (N,) random keys.
    streams: np.ndarray
    #: Each game's seats as the first round of the lines began, and (N,) each line's seat 0 among
    #: them. Views take the finished rounds from there, which spares reading those for each line.
    openings: View
    opening: np.ndarray

    @classmethod
    def given(
        cls, evidence: Evidence, models: Models, who: np.ndarray, streams: np.ndarray
    ) -> "Lines":
        """Whole worlds: the unseen hands are dealt, and the models make the unevidenced picks."""
        rules, games, earlier, deals, picks, scores = evidence
        players, now, deals = rules.num_players, len(picks), deals.copy()
        if not rules.face_up:
            deals[:, 1 : max(players - now, 1)] = 0
        loops.fill_deals(deals, rules.deck_set, rules.hand_size, streams)
        batch = BatchEnv.from_position(Position(rules, earlier, deals, scores), 0)
        keys = first_keys(games, players, batch.round)
        loops.advance_keys(keys, _NO_CARDS, deals, models.merged, rules.face_up)
        firsts, index = distinct(games)
        openings = batch.view(np.tile(np.arange(players), len(firsts)), firsts.repeat(players))
        lines = cls(models, batch, who, keys, streams, openings, index * players)
        for turn, cards in enumerate(picks.astype(np.int64, order="C")):
            last = turn + players - now  # seats 1 to `last` hold hands yet to arrive
            if last > 1 and not rules.face_up:
                cards[:, 1:last] = lines.ask(slice(1, last)).cards
            lines.play(cards)
        return lines

    def select(self, rows: np.ndarray, seed: int = 0) -> "Lines":
        """Copies of some lines. `seed` deals the later rounds."""
        batch = BatchEnv.from_position(self.batch.position()[rows], seed)
        arrays = {name: getattr(self, name)[rows] for name in ("who", "keys", "streams", "opening")}
        return replace(self, batch=batch, **arrays)

    def ask(self, seats: slice = slice(None)) -> Turn:
        """Ask the models in these seats, once for each distinct thing that they know."""
        batch, who = self.batch, self.who[:, seats]
        numbers, hands = np.arange(batch.num_players)[seats], batch.hands[:, seats].copy()
        manners = self.models.manners[who]
        firsts, index = distinct((self.keys[:, seats] + manners).ravel())
        chances = np.ones((len(firsts), batch.rules.hand_size - batch.turn))

        def view(rows: np.ndarray) -> View:
            lines, columns = np.divmod(rows, len(numbers))
            if batch.round > self.openings.round:
                return batch.view(numbers[columns], lines)
            now = this_round(batch, lines * batch.num_players + numbers[columns])
            return elsewhere(self.openings, self.opening[lines] + numbers[columns], **now)

        if chances.shape[1] > 1:
            chances = self.models.chances(manners.ravel()[firsts], firsts, view)
        index, turn = index.reshape(who.shape), batch.round * batch.rules.hand_size + batch.turn
        cards = loops.draw_picks(
            chances, index, hands, self.models.factors[who], self.streams, turn
        )
        return Turn(cards, chances, index)

    def play(self, cards: np.ndarray) -> None:
        batch = self.batch
        batch.advance(cards)
        if not batch.turn:  # shown piles tell the lines apart
            self.keys, cards = first_keys(np.arange(len(cards)), batch.num_players, 1), _NO_CARDS
        loops.advance_keys(self.keys, cards, batch.hands, self.models.merged, batch.rules.face_up)
