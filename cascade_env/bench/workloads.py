"""Our environments as workloads: random legal picks, dealing included, arrays that may be kept."""

import itertools
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np

import cascade_env
from cascade_env._support.workers import own_pool
from cascade_env.bench.timing import Workload
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.bits import choose_from, load_plane
from cascade_env.engine.jit import kernel
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import SIZES
from cascade_env.integrations import with_opponents
from cascade_env.policies.population import Opponent, load_opponent
from cascade_env.policies.seating import Seating

#: Games per batch: the outputs of a step then stay near the CPU's caches.
GAMES = 1024
#: Games per batch where threads are compared, which need more work per hand-over.
THREADED_GAMES = 16_384


@kernel
def _to_sets(masks: np.ndarray) -> np.ndarray:
    sets = np.empty(len(masks), np.int64)
    for row in range(len(masks)):
        sets[row] = load_plane(masks, row * NUM_CARDS)
    return sets


def _random_picks(masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(N,) legal cards from (N, 52) masks."""
    masks = np.ascontiguousarray(masks, np.int8).reshape(-1, NUM_CARDS)
    return choose_from(_to_sets(masks), rng.random(len(masks)))


def batch(games: int, players: int, seed: int, reuse: bool = False, **options: Any) -> Workload:
    """With `reuse`, every step writes into the same arrays."""
    env, rng = BatchEnv(games, players, **options), np.random.default_rng(seed)
    env.start(seed)
    out = env.reset() if reuse else None

    def match() -> int:
        step = env.reset(out=out)
        while not step.done:
            step = env.step(env.random_picks(rng), out=out)
        return games * players * env.rules.length

    return match


@contextmanager
def split(games: int, players: int, seed: int) -> Iterator[Workload]:
    """Half of the games here and half in another process: what two cores give with no hand-over."""
    match = batch(games // 2, players, seed, reuse=True)

    def half(matches: int) -> int:
        return sum(match() for _ in range(matches))

    def both() -> int:
        theirs = submit(10)
        return half(10) + theirs.result()

    with own_pool(half, 1) as (submit, _):
        yield both


def table(lineup: Sequence[Opponent], games: int, seed: int, rounds: int = 1) -> Workload:
    """A policy in each seat, and no observations."""
    env, seeds = BatchEnv(games, len(lineup), rounds=rounds), itertools.count(seed)
    seating = Seating.of(lineup, games, [np.random.default_rng(seed)] * len(lineup))

    def match() -> int:
        env.start(next(seeds))
        seating.play_out(env)
        return games * len(lineup) * env.rules.length

    return match


def fill(games: int, players: int, reuse: bool = False) -> Workload:
    """No game at all: allocate and fill as many observations and masks as a match returns."""
    turns = NUM_CARDS // players

    def allocate() -> list[np.ndarray]:
        return [np.empty((games, players, n), np.int8) for n in (SIZES["memory"], NUM_CARDS)]

    out = allocate() if reuse else None

    def match() -> int:
        for _ in range(turns + 1):
            for array in out or allocate():
                array.fill(1)
        return games * players * turns

    return match


def pick_from_mask(mask: np.ndarray, draw: float) -> int:
    """How every single-game workload picks, ours and the peers'."""
    legal = mask.nonzero()[0]
    return int(legal[int(draw * len(legal))])


def parallel(players: int, seed: int, opponent: str | None = None) -> Workload:
    """An `opponent` holds all seats but one. Its decisions count too."""
    env, draw = cascade_env.parallel_env(num_players=players), random.Random(seed).random
    if opponent:
        env = with_opponents(env, [load_opponent(opponent)] * (players - 1))
    env.reset(seed=seed)

    def match() -> int:
        observations, decisions = env.reset()[0], 0
        while env.agents:
            picks = {a: pick_from_mask(o["action_mask"], draw()) for a, o in observations.items()}
            observations = env.step(picks)[0]
            decisions += players
        return decisions

    return match


def single(players: int, seed: int, **options: Any) -> Workload:
    """Gymnasium's one table. The opponents' decisions count too."""
    env = gymnasium.make("cascade_env:Cascade-v0", num_players=players, **options)
    draw, turns = random.Random(seed).random, NUM_CARDS // players * options.get("rounds", 1)
    env.reset(seed=seed)

    def match() -> int:
        observation = env.reset()[0]
        for _ in range(turns):
            observation = env.step(pick_from_mask(observation["action_mask"], draw()))[0]
        return players * turns

    return match


def openspiel(game: Any, seed: int) -> Workload:
    """Any simultaneous game of OpenSpiel, with an observation for each decision."""
    from open_spiel.python.observation import make_observation

    observer, rng, players = make_observation(game), random.Random(seed), game.num_players()

    def match() -> int:
        state, decisions = game.new_initial_state(), 0
        while not state.is_terminal():
            if state.is_chance_node():
                state.apply_action(rng.choice(state.legal_actions()))
                continue
            kept, picks = [], []
            for player in range(players):
                observer.set_from(state, player)
                kept.append(observer.tensor.copy())
                picks.append(rng.choice(state.legal_actions(player)))
            state.apply_actions(picks)
            decisions += players
        return decisions

    return match


def vector(
    games: int, players: int, seed: int, mode: str = "vector_entry_point", **options: Any
) -> Workload:
    """The learning seat's decisions against opponents. Steps that only reset do not count."""
    env = gymnasium.make_vec("cascade_env:Cascade-v0", games, mode, num_players=players, **options)
    rng, turns = np.random.default_rng(seed), NUM_CARDS // players * options.get("rounds", 1)
    env.reset(seed=seed)

    def match() -> int:
        observations = env.reset()[0]
        for _ in range(turns):
            observations = env.step(_random_picks(observations["action_mask"], rng))[0]
        return games * turns

    return match
