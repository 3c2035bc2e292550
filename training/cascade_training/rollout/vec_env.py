"""Self-play as a Stable-Baselines3 `VecEnv`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from cascade_env._support.options import Fixed, GameOptions, Settable
from cascade_env._support.seeding import derive_seed
from cascade_env.display import Rendered
from cascade_env.engine.arguments import check_deals
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.bits import to_planes
from cascade_env.engine.scoring import win_shares
from cascade_env.envs.spaces import action_space, observation_space
from cascade_env.errors import IllegalPickError, InputError, quoted
from cascade_env.game.cards import as_cards, held_cards, set_names
from cascade_env.game.rules import STANDARD
from cascade_env.policies.population import Opponent
from cascade_env.policies.seating import OPEN
from cascade_training.rollout.tables import Tables

_GAME_OPTIONS = ("rounds", "deck", "reward", "observation", "version", "threads", *STANDARD)


class SeatsVecEnv(VecEnv):
    """A `VecEnv` whose environments are the learning seats of one object, and share its state."""

    _actions: Any = None

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name)] * len(list(self._get_indices(indices)))

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> Any:
        """Call a method once for all seats. `action_masks` gives one array with a row for each."""
        result = getattr(self, method_name)(*args, **kwargs)
        if isinstance(result, np.ndarray):
            return result if indices is None else result[list(self._get_indices(indices))]
        return [result] * len(list(self._get_indices(indices)))

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


class SelfPlayVecEnv(GameOptions, Rendered, SeatsVecEnv):
    """`num_games` tables on one `BatchEnv`, with one SB3 environment per learning seat.

    Without `opponents` every seat learns. With them, `mixed_share` of the tables have `learners`
    learning seats (0: every count in turn), and the other seats are drawn from `opponents` for
    each match. At half of those tables one opponent takes them all, though a `Population` still
    draws for each seat.

    Observations are those of `Cascade-v0`. All matches end on the same step and are dealt again
    at once; that step's infos have `terminal_observation`, `score` and `win_share`. An illegal
    pick raises and changes nothing.

    Args:
        num_games: The number of tables.
        num_players: The seats at each table.
        opponents: Policies or populations for the seats that do not learn.
        mixed_share: The share of tables with opponents: by default 0.5 if there are any.
        learners: The learning seats at those tables.
        seed: The seed of the series of matches.
        render_mode: How `render` shows the first table.
        **game: `rounds`, `deck`, `reward`, `observation`, `version`, `threads`, `max_hand` and
            `face_up`, as for `BatchEnv`.
    """

    mixed_share = Fixed(lambda env: env.tables.mixed_share)
    learners = Fixed(lambda env: env.tables.learners)
    threads = Fixed(lambda env: env._batch.threads)
    num_games = Fixed(lambda env: env._batch.num_games)
    opponents = Settable(
        lambda env: tuple(env.tables.roster.opponents), lambda env, new: env.set_opponents(new)
    )

    def __init__(
        self,
        num_games: int = 256,
        num_players: int = 4,
        *,
        opponents: Opponent | Sequence[Opponent] = (),
        mixed_share: float | None = None,
        learners: int = 0,
        seed: int | None = None,
        render_mode: str | None = None,
        **game: Any,
    ) -> None:
        if unknown := game.keys() - _GAME_OPTIONS:
            raise InputError(
                f"SelfPlayVecEnv has no option {quoted(min(unknown))}. For the game it takes "
                f"{', '.join(_GAME_OPTIONS)}; for PettingZoo's others, use PettingZooVecEnv."
            )
        self._set_render_mode(render_mode)
        if mixed_share is None:
            mixed_share = 0.5 if opponents else 0.0
        self.tables = Tables(BatchEnv(num_games, num_players, **game), mixed_share, learners)
        self.set_opponents(opponents)
        spaces = observation_space(self._batch.observation, self._batch.rules), action_space()
        super().__init__(self.tables.num_slots, *spaces)
        self.seed(seed)

    @property
    def _batch(self) -> BatchEnv:
        return self.tables.batch

    def set_options(self, options: Any = None) -> None:
        """Give the next `reset` the options of `BatchEnv.reset`, such as a deal for each table."""
        if isinstance(options, list) and all(one == options[0] for one in options):
            options = options[0] if options else None
        check_deals(options, self._batch.rules, self._batch.num_games)
        super().set_options(options)

    def set_opponents(
        self, opponents: Opponent | Sequence[Opponent], weights: Sequence[float] | None = None
    ) -> None:
        """Replace the opponents, from the next match on.

        Args:
            opponents: One policy or population, or a list of them.
            weights: Their relative odds of a seat; equal by default.
        """
        if isinstance(opponents, str) or not isinstance(opponents, Sequence):
            opponents = [opponents]
        if opponents and self.tables.num_slots == self.num_games * self.num_players:
            raise InputError(
                "These opponents would have no seat, since every seat learns. Make the env with "
                "opponents=..., and with a mixed_share that covers at least one table."
            )
        self.tables.set_opponents(opponents, weights)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Make the next `reset` start the series of matches that `seed` names."""
        self._seed, self._match = derive_seed(seed, "tables"), 0
        return [seed] * self.num_envs

    def reset(self) -> Any:
        options = self._options[0]
        self._reset_options()
        return self._next_match(options)

    def _next_match(self, options: Any = None) -> Any:
        self.tables.deal(derive_seed(self._seed, self._match), options)
        self._match += 1
        return self._observe()

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        self._batch.require_live()
        cards, hands = as_cards(self._actions, (self.num_envs,), "actions"), self._hands()
        if not (legal := held_cards(hands, cards)).all():
            env = legal.argmin()
            raise IllegalPickError(
                f"Environment {env} picked {quoted(int(cards[env]))}, which is not a card in its "
                f"hand ({set_names(hands[env])}). Pick from action_masks()."
            )
        rewards, done = self.tables.play(cards), self._batch.done
        infos = self._final_infos() if done else [{} for _ in range(self.num_envs)]
        observation = self._next_match() if done else self._observe()
        if self._renderer and self._renderer.mode == "human":
            self.render()
        return observation, rewards, np.full(self.num_envs, done), infos

    def action_masks(self) -> np.ndarray:
        """(num_envs, 52) bool."""
        return to_planes(self._hands()).view(np.bool_)

    def state(self) -> np.ndarray:
        """(num_envs, features): `BatchEnv.state` of each learning seat's game, for a critic."""
        return self.tables.batch.state()[self.tables.rows // self.tables.batch.num_players]

    def lineup(self) -> np.ndarray:
        """(num_envs, players) who sits 0, 1, ... seats to each learning seat's left.

        An entry is an index into `lineup_names`, or -1 for a learning seat. Like `state()`, this
        is hidden information.
        """
        self.tables.batch.require_live()
        return np.insert(self.tables.rivals(self.tables.lineup), 0, OPEN, axis=1)

    @property
    def lineup_names(self) -> tuple[str, ...]:
        """All who can sit in this match: each opponent, or each member of a `Population`."""
        return tuple(self.tables.lineup_names)

    def render(self, mode: str | None = None) -> Any:
        """The first table, with every card, as text, as RGB or in a window."""
        if self._renderer is None or mode not in (None, self.render_mode):
            return super().render(mode)  # which warns
        return self._renderer.render(self._batch)

    def get_images(self) -> list[Any]:
        return [self.render("rgb_array")]

    def close(self) -> None:
        self._close_renderer()

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if indices is not None:
            raise InputError("All seats share one environment. Call set_attr without indices.")
        if attr_name in ("mask_in", "on_illegal", "render_seat"):
            raise InputError(f"SelfPlayVecEnv has no {attr_name}. For that, use PettingZooVecEnv.")
        setattr(self, attr_name, value)

    def _hands(self) -> np.ndarray:
        return self.tables.of_slots(self.tables.batch.hands)

    def _observe(self) -> Any:
        view, kind = self.tables.view(), self.tables.batch.observation
        return {"observation": view.observe(kind), "action_mask": view.action_mask}

    def _final_infos(self) -> list[dict[str, Any]]:
        observations, masks = self._observe().values()
        scores = self.tables.batch.scores
        results = (self.tables.of_slots(array).tolist() for array in (scores, win_shares(scores)))
        return [
            {
                "terminal_observation": {"observation": observation, "action_mask": mask},
                "TimeLimit.truncated": False,
                "score": score,
                "win_share": share,
            }
            for observation, mask, score, share in zip(observations, masks, *results, strict=True)
        ]
