"""Cascade's PettingZoo parallel env, in any wrappers, as a Stable-Baselines3 `VecEnv`."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from pettingzoo import ParallelEnv
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from cascade_env._support.seeding import derive_seed
from cascade_env.envs.pettingzoo_base import PettingZooBase
from cascade_env.errors import InputError, StateError, check_int, quoted
from cascade_env.game.cards import as_cards


class _Seen(NamedTuple):
    """What one agent is handed."""

    observation: Any
    mask: np.ndarray
    info: dict[str, Any]
    reward: float = 0.0
    done: bool = False


def _at_every_table(name: str) -> Any:
    """An attribute that is read at the first table, and set at all."""
    return property(lambda env: env.get_attr(name)[0], lambda env, new: env.set_attr(name, new))


class PettingZooVecEnv(VecEnv):
    """`num_games` tables made by `make_env()`, with one SB3 environment for each of their agents.

    `make_env` returns a new `cascade_env.parallel_env`, perhaps in `with_opponents` and other
    wrappers. Tables may differ in their numbers of agents, but not in their spaces. Each deals
    its own cards, from `seed`, and is dealt again when its match ends. That step's infos are the
    ended match's, with its `score` and the `terminal_observation`.

    If a table raises, those before it have played. A second try, which repeats their actions, goes
    on from the one that raised.

    Args:
        make_env: A function that makes one table.
        num_games: The number of tables.
        seed: The seed of all tables' deals.
    """

    opponents = _at_every_table("opponents")
    render_mode = _at_every_table("render_mode")

    def __init__(
        self, make_env: Callable[[], ParallelEnv], num_games: int = 8, seed: int | None = None
    ) -> None:
        if not callable(make_env):
            raise InputError(f"make_env is {quoted(make_env)}. Give a function that makes an env.")
        self.envs = [make_env() for _ in range(check_int("num_games", num_games, 1))]
        #: The table and the agent of each SB3 environment.
        self.slots = [
            (t, a) for t, env in enumerate(_checked(self.envs)) for a in env.possible_agents
        ]
        pairs = [
            (self.envs[t].observation_space(a), self.envs[t].action_space(a)) for t, a in self.slots
        ]
        if any(pair != pairs[0] for pair in pairs):
            raise InputError("The agents' spaces differ. Give every table the same wrappers.")
        self._seen: list[_Seen] = []
        #: The picks and their results at the tables that have played a step that then failed.
        self._played: list[tuple[dict[str, int], list[_Seen]]] = []
        super().__init__(len(self.slots), *pairs[0])
        self.seed(seed)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Give each table a seed of its own for the next `reset`."""
        self._seeds = [derive_seed(seed, "table", table) >> 65 for table, _ in self.slots]
        return list(self._seeds)

    def reset(self) -> Any:
        """A table takes the seed and the options of its first agent's environment."""
        firsts = {table: slot for slot, (table, _) in reversed(list(enumerate(self.slots)))}
        self._seen = [
            seen
            for table, env in enumerate(self.envs)
            for seen in _deal(env, self._seeds[firsts[table]], self._options[firsts[table]] or None)
        ]
        self.reset_infos, self._played = [seen.info for seen in self._seen], []
        self._reset_seeds()
        self._reset_options()
        return self._observations()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        self._require_reset()
        picks = as_cards(self._actions, (self.num_envs,), "actions").tolist()
        by_table: list[dict[str, int]] = [{} for _ in self.envs]
        for (table, agent), pick in zip(self.slots, picks, strict=True):
            by_table[table][agent] = pick
        played = len(self._played)
        if [picks for picks, _ in self._played] != by_table[:played]:
            raise StateError(
                f"The last step failed at table {played}, and the tables before it have played. "
                "Repeat their actions, or call reset()."
            )
        for env, cards in zip(self.envs[played:], by_table[played:], strict=True):
            self._played.append((cards, _play(env, cards)))
        self._seen, self._played = [seen for _, table in self._played for seen in table], []
        _, _, infos, rewards, dones = zip(*self._seen, strict=True)
        return self._observations(), np.array(rewards, np.float32), np.array(dones), list(infos)

    def action_masks(self) -> np.ndarray:
        """(num_envs, 52) bool."""
        self._require_reset()
        return np.array([seen.mask for seen in self._seen], bool)

    def get_images(self) -> Sequence[Any]:
        """One picture for each table."""
        return [env.render() for env in self.envs]

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        tables = self._tables(indices)
        if attr_name == "action_masks":  # MaskablePPO asks whether there is one
            return [self.action_masks] * len(tables)
        return [getattr(_owner(self.envs[table], attr_name), attr_name) for table in tables]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set it on the wrapper or env that has it, at these environments' tables."""
        owners = [_owner(self.envs[t], attr_name) for t in dict.fromkeys(self._tables(indices))]
        if not all(hasattr(owner, attr_name) for owner in owners):
            raise InputError(
                f"A table has no {quoted(attr_name)}, so setting it would change nothing. Check "
                "the name, and the wrappers in make_env."
            )
        for owner in owners:
            setattr(owner, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> Any:
        """Call a method once at each of these environments' tables."""
        if method_name == "action_masks":
            return self.action_masks()[list(self._get_indices(indices))]
        tables = self._tables(indices)
        results = {
            table: getattr(_owner(self.envs[table], method_name), method_name)(*args, **kwargs)
            for table in dict.fromkeys(tables)
        }
        return [results[table] for table in tables]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [
            any(isinstance(layer, wrapper_class) for layer in _layers(self.envs[table]))
            for table in self._tables(indices)
        ]

    def _tables(self, indices: VecEnvIndices) -> list[int]:
        return [self.slots[index][0] for index in self._get_indices(indices)]

    def _observations(self) -> Any:
        space = self.observation_space
        rows = [seen.observation for seen in self._seen]
        out: Any = create_empty_array(space, self.num_envs, np.empty)
        return concatenate(space, rows, out)

    def _require_reset(self) -> None:
        if not self._seen:
            raise StateError("No cards are dealt yet. Call reset() first.")


def _checked(envs: list[Any]) -> list[Any]:
    for env in envs:
        if not (isinstance(env, ParallelEnv) and isinstance(env.unwrapped, PettingZooBase)):
            raise InputError(
                f"make_env returned {quoted(env)}. Return cascade_env.parallel_env(), in any "
                "wrappers that keep it a parallel env."
            )
    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise InputError("make_env returned one env twice. Make a new one in each call.")
    return envs


def _layers(env: Any) -> list[Any]:
    """An env's wrappers from the outside in, and then the env itself."""
    inner = vars(env).get("env", vars(env).get("aec_env"))
    return [env] if inner is None else [env, *_layers(inner)]


def _owner(env: Any, name: str) -> Any:
    """The outermost layer that has an attribute itself. Wrappers pass reads on, but no writes."""
    layers = _layers(env)
    has_it = (one for one in layers if inspect.getattr_static(one, name, env) is not env)
    return next(has_it, layers[-1])


def _mask(env: Any, agent: str, info: Mapping[str, Any]) -> np.ndarray:
    """A wrapper may have delayed, stacked or dropped the mask in the observation."""
    return (
        info["action_mask"] if "action_mask" in info else env.unwrapped.view(agent).action_mask[0]
    )


def _deal(env: Any, seed: int | None = None, options: Any = None) -> list[_Seen]:
    observations, infos = env.reset(seed=seed, options=options)
    return [
        _Seen(observations[agent], _mask(env, agent, infos[agent]), infos[agent])
        for agent in env.possible_agents
    ]


def _play(env: Any, picks: dict[str, int]) -> list[_Seen]:
    observations, rewards, ends, cuts, infos = env.step(picks)
    if not any(ends[agent] or cuts[agent] for agent in picks):
        return [
            _Seen(observations[a], _mask(env, a, infos[a]), dict(infos[a]), rewards[a])
            for a in picks
        ]
    endings = [
        infos[agent]
        | {
            "terminal_observation": copy.deepcopy(observations[agent]),  # wrappers reuse arrays
            "TimeLimit.truncated": cuts[agent] and not ends[agent],
        }
        for agent in picks
    ]
    return [
        seen._replace(info=ending, reward=rewards[agent], done=True)
        for agent, ending, seen in zip(picks, endings, _deal(env), strict=True)
    ]
