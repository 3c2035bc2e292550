"""Policies in the last seats of a PettingZoo table, for trainers that drive every agent."""

from collections.abc import Mapping, Sequence
from typing import Any

from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper

from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env.envs.aec import CascadeAECEnv
from cascade_env.envs.parallel import CascadeParallelEnv
from cascade_env.errors import InputError, shown
from cascade_env.policies import PolicySpec, check_rules, load_policy, policy_name
from cascade_env.policies.seating import Seated, ask_all


def with_opponents(env: CascadeAECEnv | CascadeParallelEnv, opponents: Sequence[PolicySpec]) -> Any:
    """`env` with its last seats played by `opponents`, so that only the others are agents.

    `env` comes straight from `cascade_env.env` or `parallel_env`, and keeps its form. The seed
    of `reset` fixes the opponents' random choices too.
    """
    if not isinstance(env, CascadeAECEnv | CascadeParallelEnv):
        raise InputError(
            f"Cannot seat opponents at {shown(env)}. Give the result of cascade_env.env() or "
            "cascade_env.parallel_env(), and add other wrappers afterwards."
        )
    seats = env.rules.num_players
    is_list = isinstance(opponents, Sequence) and not isinstance(opponents, str | bytes)
    if not is_list or len(opponents) >= seats:
        raise InputError(
            f"opponents must be a list of at most {seats - 1} policies, not {shown(opponents)}."
        )
    return (_AEC if isinstance(env, CascadeAECEnv) else _Parallel)(env, opponents)


class _Seated:
    """What both forms share: the opponents' picks, and their absence from all that is public."""

    def __init__(self, env: Any, opponents: Sequence[PolicySpec]) -> None:
        self.env: Any = env
        first = env.rules.num_players - len(opponents)
        self.possible_agents = env.possible_agents[:first]
        self.observation_spaces = self._own(env.observation_spaces)
        self.action_spaces = self._own(env.action_spaces)
        self._opponents = {
            seat: (load_policy(spec), policy_name(spec))
            for seat, spec in enumerate(opponents, first)
        }
        for policy, _ in self._opponents.values():
            check_rules(policy, env.rules)
        self._key: int | None = None

    @property
    def agents(self) -> list[str]:
        return [agent for agent in self.env.agents if agent in self.possible_agents]

    def _own(self, by_agent: Mapping[str, Any]) -> dict[str, Any]:
        return {agent: by_agent[agent] for agent in self.possible_agents if agent in by_agent}

    def _start(self, seed: int | None, options: dict[str, Any] | None) -> Any:
        result = self.env.reset(seed, options)
        self._key = derive_seed(self._key if seed is None else seed, "opponents")
        return result

    def _picks(self) -> dict[str, int]:
        """Each turn has its own generators, so a step that is then refused changes nothing."""
        batch = self.env._batch
        batch.require_live()
        seated = [
            Seated(name, policy, None, seat, derive_rng(self._key, seat, batch.round, batch.turn))
            for seat, (policy, name) in self._opponents.items()
        ]
        cards = ask_all(batch, seated)[0].tolist()
        return {f"player_{seat}": cards[seat] for seat in self._opponents}


class _Parallel(_Seated, BaseParallelWrapper):
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return tuple(map(self._own, self._start(seed, options)))

    def step(self, actions: dict[str, Any]) -> Any:
        if not isinstance(actions, Mapping) or set(actions) != set(self.possible_agents):
            self.env._batch.require_live()
            raise InputError(
                f"The actions are {shown(actions)}. Give a dict with one card for each of "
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
            answers = [None] * len(self._opponents)
        else:
            answers = [*self._picks().values()]
        for pick in action, *answers:
            env.step(pick)
