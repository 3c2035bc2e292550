"""Batches of whole matches as a network meets them, played again from finished games' picks."""

from typing import Any, NamedTuple

import numpy as np

from cascade_env.agents.encoders import Encoding
from cascade_env.agents.features import encode_view
from cascade_env.datasets.transitions import Epoch
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.position import Position
from cascade_env.engine.scoring import win_shares
from cascade_env.styles import style_features


class Matches(NamedTuple):
    """N seats' whole matches of T turns, under the names of the trainer's `Batch`.

    C counts the encoder's choices, and R the opponents, from the seat's left.
    """

    #: (N, T, features) float32 inputs of a network.
    features: np.ndarray
    #: (N, T, C) the card set that each choice stands for, and whether it is in hand.
    choices: np.ndarray
    legal: np.ndarray
    #: (N, T) the choice that was made.
    action: np.ndarray
    #: (N, T, R) the card that each opponent picks in this turn, and the choice that has it.
    rival_cards: np.ndarray
    rival_actions: np.ndarray
    #: (N, T, R, 10) each opponent's style, as an informed network is shown it; NaN if unknown.
    rival_styles: np.ndarray
    #: (N, T, R) the opponents' hands and piles before the pick, as card sets.
    hand_sets: np.ndarray
    pile_sets: np.ndarray
    #: (N, T, R, C) how many cards of each choice those have.
    hands: np.ndarray
    piles: np.ndarray
    #: (N, T, R) each opponent, as an index into `Games.names`.
    opponents: np.ndarray
    #: (N, T) the round, from 0.
    round: np.ndarray
    #: (N, T, 1 + R) the points with which that round ends: the seat's own, then the opponents'.
    round_scores: np.ndarray
    #: (N, T) the seat's share of the match's win.
    win_share: np.ndarray
    #: (N,) who played, as an index into `Games.names`; the game's index; and the seat.
    player: np.ndarray
    game: np.ndarray
    seat: np.ndarray


class MatchBatches(Epoch[Matches]):
    """What `Games.matches` returns. `styles` has a row for each number in `players`."""

    def __init__(
        self,
        position: Position,
        players: np.ndarray,
        styles: np.ndarray,
        taken: np.ndarray,
        encoding: Encoding,
        *order: Any,
    ) -> None:
        self._position, self._players, self._styles = position, players, styles
        self._rows, self._encoding = np.flatnonzero(taken), encoding
        super().__init__(len(self._rows), *order)
        turn_bytes = 4 * encoding.size + 24 * players.shape[1] * encoding.choices
        self._make_room(turn_bytes * position.rules.length, "matches")

    def _build(self, places: np.ndarray) -> Matches:
        rules, size = self._position.rules, self._position.rules.hand_size
        games, seats = np.divmod(self._rows[places], rules.num_players)
        position, count = self._position[games], len(games)
        table = from_seats(seats, rules.num_players)
        players = self._players[games][table].astype(np.int64)
        styles = self._styles[players]
        features = np.empty((count, rules.length, self._encoding.size), np.float32)
        turns = []
        for now, picks in enumerate(position.picks):
            if now % size == 0:
                batch = BatchEnv.from_position(position.earlier(now), 0)
            view = batch.view(seats).with_styles(styles)
            features[:, now], *encoded = encode_view(self._encoding, view)
            shown = style_features(styles[:, 1:], batch.turn / size, batch.round)
            turns.append((*encoded, shown, batch.hands[table], batch.piles[table], picks[table]))
            batch.advance(picks)
        choices, legal, shown, *sets, cards = (np.stack(one, 1) for one in zip(*turns, strict=True))
        cards, rounds = cards.astype(np.int64), np.arange(rules.length) // size
        actions = ((choices[:, :, None] >> cards[..., None]) & 1).argmax(-1)
        hands, piles = (one[..., 1:] for one in sets)
        held, taken = (
            np.bitwise_count(one[..., None] & choices[:, :, None]).astype(np.float32)
            for one in (hands, piles)
        )
        end = batch.view(seats)
        return Matches(
            features=features,
            choices=choices,
            legal=legal,
            action=actions[..., 0],
            rival_cards=cards[..., 1:],
            rival_actions=actions[..., 1:],
            rival_styles=shown,
            hand_sets=hands,
            pile_sets=piles,
            hands=held,
            piles=taken,
            opponents=players[:, None, 1:].repeat(rules.length, 1),
            round=np.tile(rounds, (count, 1)),
            round_scores=end.past_scores[:, rounds].astype(np.float32),
            win_share=win_shares(end.totals)[:, :1].repeat(rules.length, 1).astype(np.float32),
            player=players[:, 0],
            game=games,
            seat=seats,
        )


def from_seats(seats: np.ndarray, players: int) -> tuple[np.ndarray, np.ndarray]:
    """The index that makes each row of a (games, players) array start at its seat."""
    return np.arange(len(seats))[:, None], (seats[:, None] + np.arange(players)) % players
