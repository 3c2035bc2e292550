"""Costs that must not grow: loading positions, a turn late in a match, and a large population."""

import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np

from cascade_env.bench import workloads
from cascade_env.bench.suite import Settings
from cascade_env.bench.timing import Figure, Workload, duration, race, with_peak
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.worlds import sample_worlds
from cascade_env.policies import Population, load_policy

WORLDS = 8192
SHORT, LONG = 10, 100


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
    players, seed = settings.players, settings.seed

    def copies(spec: str, games: int) -> Callable[..., Workload]:
        return partial(workloads.table, [load_policy(spec)] * players, games, seed)

    makers: dict[str, Callable[..., Workload]] = {
        "greedy": copies("greedy", 512),
        "search:samples=8": copies("search:samples=8", 2),
        "ppo": copies("ppo", 32),
        "Gymnasium env": partial(workloads.single, players, seed),
        "Gymnasium vector env": partial(workloads.vector, 256, players, seed),
    }
    if find_spec("sb3_contrib"):
        from cascade_env.bench.training import one_update

        makers["training"] = partial(one_update, players, seed)
    figures = []
    for name, make in makers.items():
        short, long = (make(rounds=rounds) for rounds in (SHORT, LONG))
        short()
        laps = [
            duration(long) / np.median([duration(short) for _ in range(3)])
            for _ in range(min(settings.repeats, 3))
        ]
        figures.append(Figure.of(f"{LONG} rounds / {SHORT} rounds: {name}", "x", laps))
    return figures


def populations(settings: Settings) -> list[Figure]:
    """A population of 1,000 styled members over its eight bases alone, as opponents."""
    seed, vector = settings.seed, partial(workloads.vector, players=settings.players)

    def among(size: int) -> Workload:
        pool = Population.generate(["train-v1"], size, seed) if size else Population("train-v1")
        return vector(1024, seed=seed, opponents=pool)

    vector(8, seed=0, opponents=Population.generate(["train-v1"], 8))()
    (members, more), (bases, less) = (with_peak(partial(among, size)) for size in (1000, 0))
    contenders = {"1,000 members": members, "their bases": bases}
    figures = race(
        contenders, [("their bases", "1,000 members")], settings.seconds, settings.repeats
    )
    return [*figures, Figure.of("  peak memory, members / bases", "x", [more / less])]
