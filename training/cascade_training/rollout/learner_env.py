"""The tables of one size as the trainer's network meets it: features in, choices out."""

import bisect
import functools
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from cascade_env._support.resources import check_memory, keep_freed_memory
from cascade_env._support.seeding import derive_seed
from cascade_env.agents.features import court_order, encode_view, write_counts
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.bits import count
from cascade_env.engine.jit import kernel
from cascade_env.engine.passing import left_of
from cascade_env.engine.scoring import (
    diamond_counts,
    diamond_points,
    margins,
    own_points,
    own_points_of,
    win_shares,
)
from cascade_env.engine.winning import ROUND_SPREAD, smoothed_wins
from cascade_env.errors import InputError
from cascade_env.game.cards import DIAMONDS
from cascade_env.styles import style_features
from cascade_training.recipe import Recipe, at
from cascade_training.rollout.afterstates import SEAT_FEATURES, write_afterstates
from cascade_training.rollout.league import League
from cascade_training.rollout.tables import Tables, learners_per_table
from cascade_training.rollout.vec_env import SeatsVecEnv

#: Points that are worth one win at equal weights; the two then vary about equally.
POINTS_PER_WIN = 30
#: A very short run keeps this many tables, so that it still seats opponents.
_FEWEST_TABLES = 8
Step = tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]


def hidden_feature_size(recipe: Recipe) -> int:
    """The columns that follow the agent's own features, for a critic that sees all cards."""
    if recipe.critic != "all":
        return 0
    return (recipe.sizes[-1] - 1) * (2 * recipe.encoding.choices + 4)


def afterstate_size(recipe: Recipe) -> int:
    """The inputs of a critic that values every pick."""
    return recipe.sizes[-1] * SEAT_FEATURES if recipe.critic == "picks" else 0


class LearnerEnv(SeatsVecEnv):
    """Observations are encoded, actions are the encoder's choices, and rewards are the recipe's.

    After a match, `final_shares` holds each slot's share of the win, and `results` each league
    member's meetings with a learner and wins of them.
    """

    render_mode = None

    def __init__(self, recipe: Recipe, league: League, num_games: int, mixed_share: float) -> None:
        self.recipe, self.league, self.turns = recipe, league, recipe.rules.length
        batch = BatchEnv.from_rules(recipe.rules, num_games, reward="score")
        self.tables = Tables(batch, mixed_share, recipe.learners)
        self._progress, self._bias = 0.0, np.array(recipe.bias_by_card, float)
        features = spaces.Box(-np.inf, np.inf, (_width(recipe),), np.float32)
        super().__init__(self.tables.num_slots, features, spaces.Discrete(recipe.encoding.choices))

    def deal(self, seed: int, progress: float) -> np.ndarray:
        """Start a match among the league, with the reward schedules at `progress`."""
        members = self.league.members()
        self.tables.set_opponents(list(members.values()), self.league.odds(), members)
        self.tables.deal(seed)
        self._progress, self._points = progress, np.zeros(self.num_envs)
        self._returns = np.zeros(self.num_envs)
        self._round_scores: list[np.ndarray] = []
        #: The part of the win that has been paid for.
        self._chances: np.ndarray | float = 1 / self.recipe.players
        return self._observe()

    def play(self, choices: np.ndarray) -> Step:
        """`step` without a new deal. A match's last turn returns its features again."""
        tables, batch, recipe = self.tables, self.tables.batch, self.recipe
        sets = self._encoded.choices[np.arange(self.num_envs), choices]
        hands, totals, rounds_left = batch.hands, batch.scores, recipe.rounds - 1 - batch.round
        cards = np.frexp(tables.of_slots(hands) & sets)[1] - 1  # the choice's highest card
        self._before = self._encoded.choices, hands, batch.piles, totals, rounds_left
        points = tables.play(cards)
        rewards = self._bias[cards] / POINTS_PER_WIN
        if round_ended := batch.done or batch.turn == 0:
            self._round_scores.append(scores := batch.scores - totals)
            lead = tables.of_slots(margins(scores))
            rewards += at(recipe.margin, self._progress) / POINTS_PER_WIN * lead
        else:
            points = own_points_of(tables.of_slots(batch.piles))
        rewards += at(recipe.shaping, self._progress) / POINTS_PER_WIN * (points - self._points)
        self._points = np.zeros(self.num_envs) if round_ended else points
        if batch.done:
            self._note_results()
        if batch.done or (round_ended and recipe.by_round):
            before, self._chances = self._chances, self._chances_of_winning()
            rewards += at(recipe.win, self._progress) * (self._chances - before)
        self._returns += rewards
        features = self._encoded.features if batch.done else self._observe()
        return features, rewards.astype(np.float32), np.full(len(cards), batch.done), self._infos()

    def action_masks(self) -> np.ndarray:
        """(num_envs, choices) bool."""
        return self._encoded.legal.copy()

    def hidden(self) -> dict[str, np.ndarray]:
        """The fields of a `Batch` that tell what the opponents hold and who they are."""
        tables, batch, snapshot = self.tables, self.tables.batch, len(self.league.roles) - 1
        clock = batch.turn / batch.rules.hand_size, batch.round
        return {
            "choices": self._encoded.choices,
            "hand_sets": tables.rivals(batch.hands),
            "pile_sets": tables.rivals(batch.piles),
            "rival_styles": style_features(tables.styles[:, 1:], *clock),
            "opponents": np.minimum(tables.rivals(tables.lineup) + 1, snapshot),
        }

    def afterstates(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For the `count` legal choices of the turn just played: features, and sure rewards.

        The features end with blank rows, since torch compiles bfloat16 anew for every shape.
        """
        recipe, tables = self.recipe, self.tables
        features = np.empty((count + -count % 256, afterstate_size(recipe)), np.float32)
        features[count:], points = 0, np.empty((count, 3))
        write_afterstates(features, points, tables.rows, tables.picks, *self._before)
        cards, gains, leads = points.T
        sure = self._bias[cards.astype(int)] + at(recipe.shaping, self._progress) * gains
        sure += at(recipe.margin, self._progress) * leads
        return features, (sure / POINTS_PER_WIN).astype(np.float32)

    def outcomes(self) -> dict[str, np.ndarray]:
        """After a match: the fields of a `Batch` on its rounds, as (turns, slots, ...)."""
        rounds = np.arange(self.turns) // self.recipe.rules.hand_size
        scores = np.array(list(map(self.tables.from_own_seat, self._round_scores)), np.float32)
        return {"round": np.tile(rounds[:, None], self.num_envs), "round_scores": scores[rounds]}

    def reset(self) -> np.ndarray:
        seed = derive_seed(self._seeds[0], "tables")
        self._reset_seeds()
        return self.deal(seed, self._progress)

    def step_wait(self) -> Step:
        features, rewards, dones, infos = self.play(self._actions)
        return self.reset() if dones[0] else features, rewards, dones, infos

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise InputError(f"The trainer's tables follow its recipe, so {attr_name} cannot be set.")

    def _observe(self) -> np.ndarray:
        recipe, batch, spare = self.recipe, self.tables.batch, hidden_feature_size(self.recipe)
        self._encoded = encode_view(recipe.encoding, self.tables.view(recipe.informed), spare)
        features, choices, _ = self._encoded
        if spare:
            _write_hidden(features, spare, choices, self.tables.rows, batch.hands, batch.piles)
        return features

    def _chances_of_winning(self) -> np.ndarray:
        """Between rounds they are estimated from the totals alone."""
        batch = self.tables.batch
        if batch.done:
            return self.final_shares
        temperature = ROUND_SPREAD * math.sqrt(batch.rules.rounds - batch.round)
        return smoothed_wins(self.tables.from_own_seat(batch.scores), temperature)

    def _note_results(self) -> None:
        tables, scores = self.tables, self.tables.batch.scores
        self.final_shares = tables.of_slots(win_shares(scores)).astype(np.float32)
        members = tables.rivals(tables.seating)
        ahead = (1 + np.sign(tables.rivals(scores) - tables.of_slots(scores)[:, None])) / 2
        met, size = members >= 0, len(self.league.members())
        self.results = np.array(
            [np.bincount(members[met], weights, size) for weights in (None, ahead[met])], float
        )

    def _infos(self) -> list[dict[str, Any]]:
        """At the end of a match, they have what SB3's `Monitor` would add."""
        if not self.tables.batch.done:
            return [{} for _ in range(self.num_envs)]
        return [
            {"win_share": share, "episode": {"r": total, "l": self.turns}}
            for share, total in zip(self.final_shares.tolist(), self._returns.tolist(), strict=True)
        ]


def make_envs(recipe: Recipe, league: League, ranks: int) -> list[LearnerEnv]:
    """One rank's tables for each table size and match length, with equal shares of the rollout.

    Where whole rollouts would overshoot the recipe's `steps` by more than half, they shrink to fit.
    """
    mixed = recipe.mixed_share if recipe.has_league else 0.0
    games = recipe.by_game()
    shares = ranks * len(games)
    width = _width(recipe) + 2 * afterstate_size(recipe)
    needed = 4 * recipe.rollout // ranks * (width + recipe.encoding.choices + 16)
    needed += 4 * min(recipe.rollout, recipe.minibatch) * (width + 3 * sum(recipe.hidden))
    check_memory(needed, f"A rollout of {recipe.rollout:,} steps", "Lower rollout.")
    keep_freed_memory(needed)

    def tables(game: Recipe) -> int:
        seats = (1 - mixed) * game.players + mixed * (game.learners or game.players / 2)
        return max(round(recipe.rollout / shares / game.rules.length / seats), 1)

    def steps(game: Recipe, count: int) -> int:
        seats = learners_per_table(count, game.players, mixed, game.learners)
        return game.rules.length * int(seats.sum())

    counts = list(map(tables, games))
    size = ranks * sum(map(steps, games, counts))
    if (updates := math.ceil(recipe.steps / size)) * size > 1.5 * recipe.steps:
        share = recipe.steps / updates / shares
        for index, (game, usual) in enumerate(zip(games, counts, strict=True)):
            fewest = min(usual, _FEWEST_TABLES) if updates == 1 else 1
            played = functools.partial(steps, game)
            counts[index] = bisect.bisect_left(range(2 * usual + 2), share, fewest, key=played)
    return [LearnerEnv(g, league, count, mixed) for g, count in zip(games, counts, strict=True)]


def _width(recipe: Recipe) -> int:
    return recipe.encoding.size + hidden_feature_size(recipe)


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
