"""What a pick costs each shipped player."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from cascade_env.bench.suite import Settings
from cascade_env.bench.timing import Figure
from cascade_env.engine.batch import BatchEnv
from cascade_env.policies import load_policy
from cascade_env.policies.seating import Seating

_GAMES = 5  # a block of the arena


def players(settings: Settings) -> list[Figure]:
    """The time per pick at a table of copies, over whole games in a batch."""
    figures, rngs = [], [np.random.default_rng(settings.seed)] * settings.players
    for name, games in ("greedy", 1024), ("heuristic", 1024), ("ppo-v1", 1024), ("search", 2):
        batch, laps = BatchEnv(games, settings.players), []
        seating = Seating.of([name] * settings.players, games, rngs)
        for lap in range(1 + settings.repeats):
            batch.start(settings.seed + lap)
            with threadpool_limits(1):
                began = time.perf_counter()
                seating.play_out(batch)
                laps.append((time.perf_counter() - began) / batch.position().picks.size)
        figures.append(Figure.of(f"a pick of {name}", "us", [1e6 * lap for lap in laps[1:]]))
    return figures


def search(settings: Settings) -> list[Figure]:
    """The time per pick of one searching seat against copies of ppo-v1."""
    players, batch, figures = settings.players, BatchEnv(_GAMES, settings.players), []
    for name, spec in ("adaptive-v1",) * 2, ("known opponents", "guided:rivals=ppo-v1:ppo-v1"):
        lineup, laps = [load_policy(spec), *[load_policy("ppo-v1")] * (players - 1)], []
        for lap in range(1 + settings.repeats):
            batch.start(settings.seed + lap)
            seating = Seating.of(lineup, _GAMES, [np.random.default_rng(lap)] * players)
            with threadpool_limits(1):
                began = time.perf_counter()
                seating.play_out(batch)
                laps.append(1000 * (time.perf_counter() - began) / _GAMES / batch.rules.hand_size)
        figures.append(Figure.of(f"a guided pick, {name}", "ms", laps[1:]))
    return figures
