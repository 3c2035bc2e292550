"""Matches that follow one another, and the game under JaxMARL's method names."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

import jax
from cascade_env.errors import InputError, quoted
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import bounds, layout_of
from cascade_env.game.rules import MAX_ROUNDS
from cascade_env.jax.game import Cascade, State, check_key
from cascade_env.jax.meshes import placed_like, when
from cascade_env.jax.sets import flags
from jax import Array

ByAgent = dict[str, Array]


class AutoResetStep(NamedTuple):
    """A `Step` whose observation and mask are the next match's once it is `done`."""

    observation: Array
    action_mask: Array
    reward: Array
    scores: Array
    done: Array
    illegal_action: Array
    #: The observation before any new deal. Under `jit` it costs nothing unless it is used.
    final_observation: Array


@dataclass(frozen=True)
class AutoReset:
    """`env`, dealt again on the step that ends a match. That step keeps the reward and scores.

    Args:
        env: The game.
    """

    env: Cascade

    def __post_init__(self) -> None:
        _check_plain(self.env)

    def reset(self, key: Array, deal: Any = None) -> tuple[State, AutoResetStep]:
        """Start the first match.

        Args:
            key: One random key, from which all later matches follow.
            deal: As in `Cascade.reset`. It holds for the first match only.

        Returns:
            The state, and the first step.
        """
        state, step = self.env.reset(key, deal)
        return state, AutoResetStep(*step, step.observation)

    def step(self, state: State, cards: Any) -> tuple[State, AutoResetStep]:
        """Play a turn, and deal anew if that ends the match.

        Args:
            state: The game.
            cards: One card for each seat.

        Returns:
            The next state, and the step.
        """
        state, ending = self.env.step(state, cards)
        state = when(ending.done, lambda old: _next_match(self.env, old), state)
        seen = self.env.report(state, ending.reward, ending.illegal_action)
        return state, AutoResetStep(*seen[:2], *ending[2:], ending.observation)


def _check_plain(env: Any) -> None:
    if not isinstance(env, Cascade):
        raise InputError(
            f"Wrap a plain Cascade, not {quoted(env)}. Each wrapper deals anew itself."
        )


def _next_match(env: Cascade, state: State) -> State:
    fresh = env.start(jax.random.fold_in(state.key, MAX_ROUNDS))
    return fresh._replace(deals=jnp.zeros_like(state.deals))


def _same_kind(key: Array, other: Array) -> Array:
    """`key`, typed or as raw words as `other` is, since a state keeps its type."""
    if check_key(key).dtype == other.dtype:
        return key
    return jax.random.key_data(key) if other.ndim else jax.random.wrap_key_data(key)


@dataclass(frozen=True, eq=False)
class Space:
    """Whole numbers from `low` to `high`. It stands in for JaxMARL's `Box` where that is absent."""

    low: Any
    high: Any
    shape: tuple[int, ...]
    dtype: Any

    def sample(self, rng: Array) -> Array:
        return jax.random.randint(rng, self.shape, self.low, np.int32(self.high) + 1, self.dtype)

    def contains(self, x: Array) -> Array:
        return jnp.all((x >= self.low) & (x <= self.high))


class _Cards(Space):
    n = NUM_CARDS


class MultiAgent:
    """`env` with the methods of JaxMARL's `MultiAgentEnv`, for its wrappers and trainers.

    `step` deals again when a match ends, and `step_env` does not. The infos hold one entry per
    seat: `score`, `illegal_action`. JaxMARL need not be installed. Where it is, the spaces are
    of its classes, which its wrappers insist on.

    Args:
        env: The game, without `AutoReset`.
    """

    #: JaxMARL's `CTRolloutManager` asks for `get_legal_moves` only if this holds "hanabi".
    name = "Cascade (masked like Hanabi)"

    def __init__(self, env: Cascade) -> None:
        _check_plain(env)
        self.env, self.num_agents = env, env.num_players
        self.agents = [f"player_{seat}" for seat in range(self.num_agents)]
        self.agent_classes = {"players": list(self.agents)}
        box: Any = Space
        cards: Any = _Cards(0, NUM_CARDS - 1, (), np.int32)
        if find_spec("jaxmarl"):
            from jaxmarl.environments.spaces import Box, Discrete

            box, cards = Box, Discrete(NUM_CARDS)
        layout = layout_of(env.observation, env.rules.face_up)
        features = box(*bounds(layout, env.num_players), (env.num_features,), np.int8)
        self.action_spaces = dict.fromkeys(self.agents, cards)
        self.observation_spaces = dict.fromkeys(self.agents, features)

    def reset(self, key: Array) -> tuple[ByAgent, State]:
        state = self.env.start(key)
        return self.get_obs(state), state

    def step(
        self, key: Array, state: State, actions: Mapping[str, Any], reset_state: State | None = None
    ) -> tuple[ByAgent, State, ByAgent, ByAgent, ByAgent]:
        """After a match's end comes `reset_state`, or else a match dealt from `key`."""
        _, state, rewards, dones, infos = self.step_env(key, state, actions)

        def restart(old: State) -> State:
            if reset_state is not None:
                return reset_state._replace(key=_same_kind(reset_state.key, old.key))
            return _next_match(self.env, old._replace(key=_same_kind(key, old.key)))

        state = when(placed_like((key, reset_state), dones["__all__"]), restart, state)
        return self.get_obs(state), state, rewards, dones, infos

    def step_env(
        self, key: Array, state: State, actions: Mapping[str, Any]
    ) -> tuple[ByAgent, State, ByAgent, ByAgent, ByAgent]:
        """`key` is not used, since a match's shuffles follow from the key that started it."""
        if not isinstance(actions, Mapping) or actions.keys() != set(self.agents):
            raise InputError(
                f"The actions are {quoted(actions)}. Give a dict with one card for each of "
                f"{', '.join(self.agents)}."
            )
        state, step = self.env.step(state, [jnp.squeeze(actions[agent]) for agent in self.agents])
        dones = dict.fromkeys([*self.agents, "__all__"], step.done)
        infos = {"score": step.scores, "illegal_action": step.illegal_action}
        return self._by_agent(step.observation), state, self._by_agent(step.reward), dones, infos

    def get_obs(self, state: State) -> ByAgent:
        return self._by_agent(self.env.observe(state))

    def get_avail_actions(self, state: State) -> ByAgent:
        return self._by_agent(flags(state.hands) > 0)

    get_legal_moves = get_avail_actions

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def _by_agent(self, rows: Array) -> ByAgent:
        return {agent: rows[seat] for seat, agent in enumerate(self.agents)}
