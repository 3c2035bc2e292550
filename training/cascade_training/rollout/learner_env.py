"""The self-play environment as the trainer's network meets it: features in, choices out."""

from typing import Any

import numpy as np
from gymnasium import spaces

from cascade_env.agents.encoders import ENCODERS, feature_size
from cascade_env.agents.features import court_order, encode, write_counts
from cascade_env.engine.bits import count
from cascade_env.engine.dealing import left_of
from cascade_env.engine.jit import kernel
from cascade_env.engine.scoring import (
    diamond_counts,
    diamond_points,
    margins,
    own_points,
    own_points_of,
    win_shares,
)
from cascade_env.game.cards import DIAMONDS
from cascade_training.recipe import Recipe, at
from cascade_training.rollout.vec_env import SelfPlayVecEnv

#: Points that are worth one win at equal weights; the two then vary about equally.
POINTS_PER_WIN = 30


def hidden_feature_size(recipe: Recipe) -> int:
    """The columns that follow the agent's own features, for a critic that sees all cards."""
    if recipe.critic == "own":
        return 0
    return (recipe.sizes[-1] - 1) * (2 * ENCODERS[recipe.encoder] + 4)


class LearnerEnv(SelfPlayVecEnv):
    """Observations are encoded, actions are the encoder's choices, and rewards are the recipe's.

    `progress` (0 to 1) sets the reward schedules. After a match, `final_shares` holds each slot's
    share of the win, and `results` each opponent's meetings with a learner and wins of them.
    """

    def __init__(self, recipe: Recipe, num_games: int, mixed_share: float) -> None:
        self.recipe, self.progress = recipe, 0.0
        super().__init__(
            num_games,
            opponents=["random"] if mixed_share else [],  # until the league names its members
            mixed_share=mixed_share,
            learners=recipe.learners,
            reward="score",
            observation=recipe.observation,
            **recipe.rules.options(),
        )
        self._points, self._bias = np.zeros(self.num_envs), np.array(recipe.bias_by_card, float)
        self.final_shares = np.zeros(self.num_envs, np.float32)
        self.results = np.zeros((2, 0))

    def action_masks(self) -> np.ndarray:
        """(num_envs, choices) bool."""
        return self._encoded.legal.copy()

    def choices(self) -> np.ndarray:
        """(num_envs, choices) the card set that each choice of the last observation stands for."""
        return self._encoded.choices

    def play_turn(self, choices: np.ndarray) -> np.ndarray:
        """`step` without the next observation, infos or a new deal. Returns the rewards."""
        return self._play(choices)

    def episodes(self, rewards: np.ndarray) -> list[dict[str, Any]]:
        """A match's last infos, as SB3's `Monitor` gives them, from (turns, slots) rewards."""
        results = zip(self._final_infos(), rewards.sum(0).tolist(), strict=True)
        return [info | {"episode": {"r": total, "l": len(rewards)}} for info, total in results]

    def observe(self) -> np.ndarray:
        """(num_envs, features) float32 for the current turn."""
        recipe, batch = self.recipe, self.tables.batch
        spare = hidden_feature_size(recipe)
        rows = self.tables.view().observe(recipe.observation)
        self._encoded = encode(recipe.encoder, recipe.observation, rows, spare)
        features, choices, _ = self._encoded
        if spare:
            _write_hidden(features, spare, choices, self.tables.rows, batch.hands, batch.piles)
        if batch.turn == 0:
            self._points = np.zeros(self.num_envs)
        return features

    _observe = observe

    def _spaces(self) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        recipe = self.recipe
        size = feature_size(recipe.encoder, recipe.observation) + hidden_feature_size(recipe)
        features = spaces.Box(-np.inf, np.inf, (size,), np.float32)
        return features, spaces.Discrete(ENCODERS[recipe.encoder])

    def _play(self, choices: np.ndarray) -> np.ndarray:
        tables, batch, recipe = self.tables, self.tables.batch, self.recipe
        held = self._hands() & self._encoded.choices[np.arange(self.num_envs), choices]
        totals = batch.scores
        cards = np.frexp(held)[1] - 1  # the highest card of the choice, or -1
        points = tables.play(cards)
        reward = self._bias[cards] / POINTS_PER_WIN
        if batch.done or batch.turn == 0:
            lead = tables.of_slots(margins(batch.scores - totals))
            reward += at(recipe.margin, self.progress) / POINTS_PER_WIN * lead
        else:
            points = own_points_of(tables.of_slots(batch.piles))
        reward += at(recipe.shaping, self.progress) / POINTS_PER_WIN * (points - self._points)
        self._points = points
        if batch.done:
            self._tally()
            reward += at(recipe.win, self.progress) * (self.final_shares - 1 / recipe.players)
        return reward.astype(np.float32)

    def _tally(self) -> None:
        tables = self.tables
        scores = tables.batch.scores
        self.final_shares = tables.of_slots(win_shares(scores)).astype(np.float32)
        games = tables.rows // self.recipe.players
        members = tables.seating[games]
        ahead = (1 + np.sign(scores[games] - tables.of_slots(scores)[:, None])) / 2
        met, size = members >= 0, len(tables.seated_names)
        self.results = np.array(
            [np.bincount(members[met], weights, size) for weights in (None, ahead[met])], float
        )

    def _final_infos(self) -> list[dict[str, Any]]:
        return [{"win_share": share} for share in self.final_shares.tolist()]


@kernel
def _write_hidden(
    out: np.ndarray,
    spare: int,
    choices: np.ndarray,
    rows: np.ndarray,
    hands: np.ndarray,
    piles: np.ndarray,
) -> None:
    """For each other seat, leftwards: its hand, its pile, and how it would stand if scored now."""
    players, width = hands.shape[1], choices.shape[1]
    for slot in range(len(rows)):
        game, seat = divmod(rows[slot], players)
        held, tied = diamond_counts(piles, game)
        diamonds = count(piles[game, seat] & DIAMONDS)
        points = own_points(piles[game, seat])
        bonus = diamond_points(diamonds, held, tied)
        column, order = out.shape[1] - spare, court_order(choices, slot)
        for _ in range(players - 1):
            seat = left_of(seat, players)
            pile = piles[game, seat]
            write_counts(out, slot, column, hands[game, seat], width, order)
            write_counts(out, slot, column + width, pile, width, order)
            column += 2 * width + 4
            theirs = count(pile & DIAMONDS)
            lead = points - own_points(pile)
            out[slot, column - 4] = lead / 15
            standing = lead + bonus - diamond_points(theirs, held, tied)
            out[slot, column - 3] = standing / (abs(standing) + 5)
            out[slot, column - 2] = (diamonds - theirs) / 2
            out[slot, column - 1] = np.sign(diamonds - theirs)
        for rest in range(column, out.shape[1]):  # the seats that a larger table would have
            out[slot, rest] = 0
