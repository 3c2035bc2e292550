"""Gymnasium's `Cascade-v0`: one learning seat at one table."""

from typing import Any

import gymnasium

from cascade_env.engine.batch import BatchEnv
from cascade_env.envs import spaces
from cascade_env.envs.base import Observation, check_action
from cascade_env.envs.gymnasium_base import GymnasiumBase, Opponents
from cascade_env.game.rules import MAX_TURNS, Rules


class CascadeEnv(GymnasiumBase, gymnasium.Env):
    """One game of Cascade, in which the caller holds seat 0 and policies hold the others.

    Stepping before `reset` or after the end raises `StateError`. A refused call changes nothing.
    Returned arrays are the caller's to keep or change.

    Args:
        num_players: The table size, from 2 to 6.
        opponents: One policy or `Population` for all other seats, or a list with one for each.
        rounds: The rounds of a match.
        deck: None for all 52 cards, a list of cards, or the name of a small deck.
        reward: "win", "score" or "margin".
        observation: "minimal", "memory", "history", "match" or "choices".
        on_illegal: What follows a card that is not in the hand. "penalize" plays the lowest card
            and charges 1 under the reward "win", or 30 under the others. "substitute" plays it
            at no charge. "raise" raises `IllegalPickError`.
        render_mode: None, "ansi", "rgb_array" or "human".
        render_seat: Render only what this seat knows. None shows every card.
        version: The version of the game.
        mask_in: "observation" gives a dict of features and mask. "info" gives the features
            alone, and puts the mask into the info.
        max_hand: The most cards in a hand, from 1 to 17.
        face_up: Whether each turn's picks are shown, so that observations end with the piles.
    """

    def __init__(
        self,
        num_players: int = 4,
        *,
        opponents: Opponents = "greedy",
        rounds: int = 1,
        deck: Any = None,
        reward: str = "win",
        observation: str = "memory",
        on_illegal: str = "penalize",
        render_mode: str | None = None,
        render_seat: int | None = None,
        version: int = 0,
        mask_in: str = "observation",
        max_hand: int = MAX_TURNS,
        face_up: bool = False,
    ) -> None:
        rules = Rules(num_players, rounds, deck, version, max_hand, face_up)
        batch = BatchEnv.from_rules(rules, 1, reward=reward, observation=observation)
        super().__init__(batch, on_illegal, render_mode, render_seat, mask_in)
        self._set_up(opponents)
        self.observation_space = self._observation_space()
        self.action_space = spaces.action_space()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start a match.

        Args:
            seed: It fixes the shuffles. None goes on to the next match of the last seed.
            options: `options["deal"]`, one list of cards per seat, fixes the first round, and
                `options["deals"]` the first several.

        Returns:
            The observation and the info.
        """
        self._start(seed, options)
        super().reset(seed=None if seed is None else int(seed))
        return self._report(illegal=False)

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Play one card while the opponents play theirs, and pass the hands.

        Args:
            action: A card from 0 to 51.

        Returns:
            The observation, the reward, whether the match is over, False, and the info.
        """
        self._batch.require_live()
        card = check_action(action, "the learner")
        played = self._legal_pick(card, int(self._batch.hands[0, 0]), "The learner")
        reward = float(self._play(played)[0]) - self._cost * (played != card)
        observation, info = self._report(illegal=played != card)
        return observation, reward, self._batch.done, False, info

    def _report(self, illegal: bool) -> tuple[Observation, dict[str, Any]]:
        scores = self._batch.scores[0]
        info = {"score": int(scores[0]), "scores": scores, "illegal_action": illegal}
        return self._observe(info)
