"""Costs that must not grow: loading positions, a turn late in a match, and a large population."""

import functools
import time
import tracemalloc
from collections.abc import Callable
from importlib.util import find_spec

import gymnasium
import numpy as np

from cascade_env.bench import workloads
from cascade_env.bench.suite import Settings
from cascade_env.bench.timing import Figure, race
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.worlds import sample_worlds
from cascade_env.policies import Population, load_policy
from cascade_env.policies.seating import Seating

WORLDS = 8192
SHORT, LONG = 10, 100
Match = Callable[[], object]


def positions(settings: Settings) -> list[Figure]:
    """Sampling worlds a third of the way through a round, loading them, and playing them out."""
    table, rng = BatchEnv(1, settings.players), np.random.default_rng(settings.seed)
    table.start(settings.seed)
    for _ in range(table.rules.hand_size // 3):
        table.advance(table.random_picks(rng))
    laps = []
    for _ in range(1 + 5 * settings.repeats):
        times = [time.perf_counter()]
        worlds = sample_worlds(table.view(0), WORLDS, rng)
        times.append(time.perf_counter())
        batch = BatchEnv.from_position(worlds.position, settings.seed)
        times.append(time.perf_counter())
        while not batch.done:
            batch.advance(batch.random_picks(rng))
        laps.append(1000 * np.diff([*times, time.perf_counter()]))
    sampling, loading, playing = np.transpose(laps[1:])
    return [
        Figure.of(f"sampling {WORLDS:,} worlds", "ms", sampling.tolist()),
        Figure.of("loading them", "ms", loading.tolist()),
        Figure.of("a random playout without observations", "ms", playing.tolist()),
        Figure.of("  loading / playout", "x", (loading / playing).tolist()),
    ]


def matches(settings: Settings) -> list[Figure]:
    """The time of a match of 100 rounds over that of 10, with the same number of games."""
    makers: dict[str, Callable[[int, int], Match]] = {
        "greedy": functools.partial(_table, "greedy", 512),
        "search:samples=8": functools.partial(_table, "search:samples=8", 2),
        "ppo": functools.partial(_table, "ppo", 32),
        "Gymnasium env": functools.partial(_gymnasium, 0),
        "Gymnasium vector env": functools.partial(_gymnasium, 256),
    }
    if find_spec("sb3_contrib"):
        from cascade_env.bench.training import one_update

        makers["training"] = one_update
    figures = []
    for name, make in makers.items():
        short, long = (make(settings.players, rounds) for rounds in (SHORT, LONG))
        short()
        laps = [
            _seconds(long) / np.median([_seconds(short) for _ in range(3)])
            for _ in range(min(settings.repeats, 3))
        ]
        figures.append(Figure.of(f"{LONG} rounds / {SHORT} rounds: {name}", "x", laps))
    return figures


def populations(settings: Settings) -> list[Figure]:
    """A population of 1,000 styled members over its eight bases alone, as opponents."""
    makers = {
        "1,000 members": lambda: Population.generate(["train-v1"], 1000, settings.seed),
        "their bases": lambda: Population("train-v1"),
    }
    contenders, sizes = {}, []
    workloads.vector(8, settings.players, 0, opponents=Population.generate(["train-v1"], 8))()
    for name, make in makers.items():
        tracemalloc.start()
        contenders[name] = workloads.vector(1024, settings.players, settings.seed, opponents=make())
        contenders[name]()
        sizes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    figures = race(
        contenders, [("their bases", "1,000 members")], settings.seconds, settings.repeats
    )
    return [*figures, Figure.of("  peak memory, members / bases", "x", [sizes[0] / sizes[1]])]


def _seconds(match: Match) -> float:
    began = time.perf_counter()
    match()
    return time.perf_counter() - began


def _table(spec: str, games: int, players: int, rounds: int) -> Match:
    batch, policy = BatchEnv(games, players, rounds=rounds), load_policy(spec)

    def match() -> None:
        batch.start(0)
        Seating.of([policy] * players, games, [np.random.default_rng(0)] * players).play_out(batch)

    return match


def _gymnasium(games: int, players: int, rounds: int) -> Match:
    """The single env for no `games`."""
    make = functools.partial(gymnasium.make_vec, num_envs=games) if games else gymnasium.make
    env = make("cascade_env:Cascade-v0", num_players=players, rounds=rounds)

    def match() -> None:
        observation, done = env.reset(seed=0)[0], False
        while not np.all(done):
            observation, _, done, _, _ = env.step(observation["action_mask"].argmax(-1))

    return match
