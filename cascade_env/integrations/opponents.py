"""Policies in the last seats of a PettingZoo table, for trainers that drive every agent."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper

from cascade_env._support.options import Fixed, GameOptions, Settable
from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env.engine.streams import generators
from cascade_env.envs.aec import CascadeAECEnv
from cascade_env.envs.parallel import CascadeParallelEnv
from cascade_env.errors import InputError, quoted
from cascade_env.policies import policy_name
from cascade_env.policies.population import Opponent, Population, load_opponent
from cascade_env.policies.seating import OPEN, Roster, Seating


def with_opponents(
    env: CascadeAECEnv | CascadeParallelEnv, opponents: Sequence[Opponent] | Population
) -> Any:
    """Give the last seats of a PettingZoo environment to policies.

    Args:
        env: Straight from `cascade_env.env` or `parallel_env`, with no wrapper.
        opponents: One for each of the last seats. A `Population` in the list fills that seat anew
            in each match, and one in place of the list fills every seat but the first.

    Returns:
        An environment of the same form, in which only the other seats are agents. The seed of its
        `reset` fixes the opponents' choices too, and setting its `opponents` seats others from the
        next match on. Its `lineup()` is hidden information: for each seat, an index into
        `lineup_names`, or -1 for an agent.
    """
    if not isinstance(env, CascadeAECEnv | CascadeParallelEnv):
        raise InputError(
            f"Cannot seat opponents at {quoted(env)}. Give the result of cascade_env.env() or "
            "cascade_env.parallel_env(), and add other wrappers afterwards."
        )
    return (_AEC if isinstance(env, CascadeAECEnv) else _Parallel)(env, opponents)


def _listed(opponents: Any, seats: int, most: int) -> list[Opponent]:
    """`opponents` as a list. A population fills `seats` of them."""
    pool = load_opponent(opponents) if isinstance(opponents, str | os.PathLike) else opponents
    if isinstance(pool, Population):
        return [pool] * seats
    is_list = isinstance(opponents, Sequence) and not isinstance(opponents, str | bytes)
    if not is_list or len(opponents) > most:
        raise InputError(
            f"opponents must be a list of at most {most} policies, not {quoted(opponents)}."
        )
    return list(opponents)


class _Seated(GameOptions):
    """What both forms share: the opponents' picks, and their absence from all that is public."""

    mask_in = Fixed(lambda wrapper: wrapper.env.mask_in)
    on_illegal = Fixed(lambda wrapper: wrapper.env.on_illegal)
    render_mode = Settable(
        lambda wrapper: wrapper.env.render_mode,
        lambda wrapper, mode: setattr(wrapper.env, "render_mode", mode),
    )
    render_seat = Fixed(lambda wrapper: wrapper.env.render_seat)

    def __init__(self, env: Any, opponents: Any) -> None:
        self.env: Any = env
        players = env.rules.num_players
        opponents = _listed(opponents, players - 1, players - 1)
        self._seats = range(players - len(opponents), players)
        self.possible_agents = env.possible_agents[: self._seats.start]
        self.observation_spaces = self._own(env.observation_spaces)
        self.action_spaces = self._own(env.action_spaces)
        self._invite(opponents)
        self._seat(*self._next)
        self._key: int | None = None

    @property
    def _batch(self) -> Any:
        return self.env._batch

    @property
    def opponents(self) -> tuple[Any, ...]:
        roster, places = self._next
        return tuple(roster.opponents[place] for place in places[0, self._seats])

    @opponents.setter
    def opponents(self, opponents: Any) -> None:
        seats = len(self._seats)
        if len(listed := _listed(opponents, seats, seats)) < seats:
            raise InputError(f"The agents stay as they are, so give {seats} opponents.")
        self._invite(listed)

    def _invite(self, opponents: Sequence[Opponent]) -> None:
        """Load those who sit from the next match on. One object in two seats is listed once."""
        loaded = list(map(load_opponent, opponents))
        distinct = {id(one): (one, spec) for one, spec in zip(loaded, opponents, strict=True)}
        labels = [policy_name(spec) for _, spec in distinct.values()]
        places = [OPEN] * self._seats.start + [list(distinct).index(id(one)) for one in loaded]
        roster = Roster([one for one, _ in distinct.values()], self.env.rules, labels)
        self._next = roster, np.array([places])

    @property
    def agents(self) -> list[str]:
        return [agent for agent in self.env.agents if agent in self.possible_agents]

    @property
    def lineup_names(self) -> tuple[str, ...]:
        return tuple(self._seating.roster.names)

    def lineup(self) -> np.ndarray:
        if self._key is None:
            self._batch.require_live()
        return self._seating.lineup[0].copy()

    def _own(self, by_agent: Mapping[str, Any]) -> dict[str, Any]:
        return {agent: by_agent[agent] for agent in self.possible_agents if agent in by_agent}

    def _start(self, seed: int | None, options: dict[str, Any] | None) -> Any:
        result = self.env.reset(seed, options)
        self._key = key = derive_seed(self._key if seed is None else seed, "opponents")
        roster, places = self._next
        self._seat(roster, roster.draw(places, lambda n: derive_rng(key, "line-up").random(n)))
        return result

    def _seat(self, roster: Roster, lineup: np.ndarray) -> None:
        self._seating = Seating.of_one_table(roster, lineup, dict.fromkeys(self._seats))

    def _picks(self) -> dict[str, int]:
        """Each turn has its own generators, so a step that is then refused changes nothing."""
        batch = self._batch
        clock = batch.round, batch.turn
        rngs = generators([derive_seed(self._key, seat, *clock) for seat in self._seats])
        cards = self._seating.picks(batch, dict(zip(self._seats, rngs, strict=True))).tolist()[0]
        return {f"player_{seat}": cards[seat] for seat in self._seats}


class _Parallel(_Seated, BaseParallelWrapper):
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return tuple(map(self._own, self._start(seed, options)))

    def step(self, actions: dict[str, Any]) -> Any:
        if not isinstance(actions, Mapping) or set(actions) != set(self.possible_agents):
            self._batch.require_live()
            raise InputError(
                f"The actions are {quoted(actions)}. Give a dict with one card for each of "
                f"{', '.join(self.possible_agents)}."
            )
        return tuple(map(self._own, self.env.step({**actions, **self._picks()})))


def _without_opponents(name: str) -> Any:
    return property(lambda self: self._own(getattr(self.env, name)))


class _AEC(_Seated, BaseWrapper):
    rewards = _without_opponents("rewards")
    _cumulative_rewards = _without_opponents("_cumulative_rewards")
    terminations = _without_opponents("terminations")
    truncations = _without_opponents("truncations")
    infos = _without_opponents("infos")

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._start(seed, options)

    def last(self, observe: bool = True) -> Any:
        return self.env.last(observe)

    def step(self, action: Any) -> None:
        env = self.env
        if not env.agents or env.agent_selection != self.possible_agents[-1]:
            answers: list[int | None] = []
        elif env.terminations[env.agent_selection]:
            answers = [None] * len(self._seats)
        else:
            answers = [*self._picks().values()]
        for pick in action, *answers:
            env.step(pick)
