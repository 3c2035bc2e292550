"""The native vector environment behind `gymnasium.make_vec("Cascade-v0")`."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from cascade_env._support.options import Fixed, Settable
from cascade_env.engine.batch import BatchEnv
from cascade_env.envs import spaces
from cascade_env.envs.base import Observation, check_action
from cascade_env.envs.gymnasium_base import GymnasiumBase, Opponents
from cascade_env.errors import InputError, check_choice, check_int
from cascade_env.game.cards import NUM_CARDS, as_cards, held_cards
from cascade_env.game.rules import MAX_TURNS, Rules

_MODES = {mode.name.lower(): mode for mode in AutoresetMode}
_SPELLINGS = {mode.value.lower(): mode for mode in AutoresetMode}


class CascadeVectorEnv(GymnasiumBase, VectorEnv):
    """`num_envs` tables of `CascadeEnv` in one batch. They all end on the same step.

    Args:
        num_envs: The number of tables. The options not listed here are those of `CascadeEnv`.
        autoreset_mode: What follows a match's last step. With "next_step", the following step
            ignores its cards and deals anew. With "same_step", the ending is in the infos'
            `final_obs` and `final_info`. With "disabled", stepping raises until `reset`.
    """

    metadata = GymnasiumBase.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    _games = slice(None)
    num_envs: Any = Fixed(lambda env: env._batch.num_games)
    autoreset_mode: Any = Settable(
        lambda env: env.metadata["autoreset_mode"],
        lambda env, mode: env.metadata.update(autoreset_mode=_check_mode(mode)),
    )

    def __init__(
        self,
        num_envs: int = 1,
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
        autoreset_mode: str | AutoresetMode = "next_step",
        mask_in: str = "observation",
        max_hand: int = MAX_TURNS,
        face_up: bool = False,
    ) -> None:
        num_envs = check_int("num_envs", num_envs, 1)
        rules = Rules(num_players, rounds, deck, version, max_hand, face_up)
        batch = BatchEnv.from_rules(rules, num_envs, reward=reward, observation=observation)
        super().__init__(batch, on_illegal, render_mode, render_seat, mask_in)
        self._set_up(opponents)
        self.autoreset_mode = autoreset_mode
        self.single_observation_space = self._observation_space()
        self.single_action_space = spaces.action_space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start a match at every table.

        Args:
            seed: One seed for all tables. None goes on to the next matches of the last seed.
            options: Those of `BatchEnv.reset`.

        Returns:
            The observations and the infos, with a first axis of tables.
        """
        mask = options.get("reset_mask") if isinstance(options, dict) else None
        if mask is not None and not (np.shape(mask) == (self.num_envs,) and np.all(mask)):
            raise InputError(
                "All tables share one clock, so they reset together. Leave out reset_mask, or "
                f"give {self.num_envs} times True."
            )
        self._start(seed, options)
        super().reset(seed=None if seed is None else int(seed))
        return self._report(self._flags(False))

    def step(
        self, actions: Any
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Play (num_envs,) cards while the opponents play theirs, and pass the hands.

        Args:
            actions: A card from 0 to 51 for each table.

        Returns:
            Observations, rewards, terminations, truncations and infos, by table.
        """
        batch = self._batch
        restart = batch.done and self.autoreset_mode is AutoresetMode.NEXT_STEP
        if not restart:
            batch.require_live()
        cards = as_cards(actions, (self.num_envs,), "actions")
        if (strange := (cards < 0) | (cards >= NUM_CARDS)).any():
            game = strange.argmax()
            check_action(np.asarray(actions)[game].item(), f"table {game}")
        if restart:
            self._start(None, None)
            rewards, illegal = np.zeros(self.num_envs), self._flags(False)
        else:
            cards, illegal = self._legal_picks(cards)
            rewards = self._play(cards).astype(np.float64) - self._cost * illegal
        done = batch.done
        observations, infos = self._report(illegal)
        if done and self.autoreset_mode is AutoresetMode.SAME_STEP:
            ending = {"final_obs": _per_table(observations), "final_info": infos}
            self._start(None, None)
            observations, infos = self._report(self._flags(False))
            infos |= self._at_all_tables(ending)
        return observations, rewards, self._flags(done), self._flags(False), infos

    def render(self) -> Any:
        """One frame per table. The "human" mode shows the first table alone."""
        if self.render_mode in (None, "human"):
            return self._draw()
        return tuple(self._draw(game) for game in range(self.num_envs))

    def close(self, **kwargs: Any) -> None:
        self._close_renderer()
        VectorEnv.close(self, **kwargs)

    def _legal_picks(self, cards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cards to play, and where they replace an illegal pick."""
        hands = self._batch.hands[:, 0]
        illegal = ~held_cards(hands, cards)
        if illegal.any():
            game = illegal.argmax()  # the first one raises or warns for all
            self._legal_pick(int(cards[game]), int(hands[game]), f"The learner of table {game}")
            cards = np.where(illegal, self.action_masks().argmax(axis=1), cards)
        return cards, illegal

    def _report(self, illegal: np.ndarray) -> tuple[Observation, dict[str, Any]]:
        scores = self._batch.scores
        infos = {"score": scores[:, 0].copy(), "scores": scores, "illegal_action": illegal}
        observations, infos = self._observe(infos)
        return observations, self._at_all_tables(infos)

    def _at_all_tables(self, infos: dict[str, Any]) -> dict[str, Any]:
        """Gymnasium pairs each key with `_key`, which says what tables have it."""
        return infos | {f"_{key}": self._flags(True) for key in infos}

    def _flags(self, value: bool) -> np.ndarray:
        return np.full(self.num_envs, value)


def _check_mode(mode: object) -> AutoresetMode:
    spelled = str(getattr(mode, "value", mode)).lower()
    return _SPELLINGS.get(spelled) or _MODES[check_choice("autoreset_mode", mode, _MODES)]


def _per_table(observations: Observation) -> np.ndarray:
    """An object array of single observations, the form of Gymnasium's `final_obs`."""
    if isinstance(observations, np.ndarray):
        return np.fromiter(observations, object, len(observations))
    pairs = zip(observations["observation"], observations["action_mask"], strict=True)
    return np.array([{"observation": row, "action_mask": mask} for row, mask in pairs], object)
