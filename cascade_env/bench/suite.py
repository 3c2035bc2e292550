"""The measurements of `cascade bench`. Each part is a function of the same settings."""

import gc
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from subprocess import check_call

import psutil

from cascade_env.bench import workloads
from cascade_env.bench.timing import Figure, duration, race, rate, with_peak
from cascade_env.bench.workloads import GAMES, THREADED_GAMES, single
from cascade_env.engine.batch import BatchEnv
from cascade_env.errors import MissingExtraError


@dataclass(frozen=True)
class Settings:
    players: int = 4
    seed: int = 0
    #: The length of one timing, and how many of them each figure is the median of.
    seconds: float = 0.3
    repeats: int = 7


def engine(settings: Settings) -> list[Figure]:
    """`BatchEnv` beside the cost of its bytes alone, and on two cores with `out=`."""
    players, seed = settings.players, settings.seed
    contenders = {
        "BatchEnv": workloads.batch(GAMES, players, seed),
        "BatchEnv, packed": workloads.batch(GAMES, players, seed, packed=True),
        "filling the same bytes": workloads.fill(GAMES, players),
        "one thread": workloads.batch(THREADED_GAMES, players, seed, reuse=True),
        "two threads": workloads.batch(THREADED_GAMES, players, seed, threads=2, reuse=True),
    }
    ratios = [
        ("BatchEnv", "filling the same bytes"),
        ("two threads", "one thread"),
        ("two processes", "one thread"),
        ("two threads", "two processes"),
    ]
    with workloads.split(THREADED_GAMES, players, seed) as contenders["two processes"]:
        return race(contenders, ratios, settings.seconds, settings.repeats)


def envs(settings: Settings) -> list[Figure]:
    """The adapters. For one game, a ratio is what a turn costs in turns of `parallel_env`."""
    players, seed = settings.players, settings.seed
    contenders = {
        "parallel_env": workloads.parallel(players, seed),
        "Gymnasium vector env": workloads.vector(GAMES, players, seed),
        "the same against ppo-v1": workloads.vector(GAMES, players, seed, opponents="ppo-v1"),
        "SyncVectorEnv": workloads.vector(64, players, seed, "sync"),
    }
    one_game = {}
    for opponent in "greedy", "ppo-v1", "train-v2":
        one_game[f"Gymnasium against {opponent}"] = single(players, seed, opponents=opponent)
        one_game[f"with_opponents, {opponent}"] = workloads.parallel(players, seed, opponent)
    with suppress(MissingExtraError):
        from cascade_env.envs.openspiel import CascadeGame

        one_game["OpenSpiel game"] = workloads.openspiel(CascadeGame({"players": players}), seed)
    ratios = [("Gymnasium vector env", "SyncVectorEnv"), *(("parallel_env", n) for n in one_game)]
    return race(contenders | one_game, ratios, settings.seconds, settings.repeats)


def startup(settings: Settings) -> list[Figure]:
    """A new process's way to its first step, with a warm cache."""
    imports = "import numpy, numba, gymnasium, pettingzoo, safetensors"
    first_step = (
        f"import cascade_env; env = cascade_env.parallel_env(num_players={settings.players}); "
        "env.step({a: o['action_mask'].argmax() for a, o in env.reset(seed=0)[0].items()})"
    )
    ours, bare = (partial(check_call, [sys.executable, "-c", c]) for c in (first_step, imports))
    ours()
    laps = [(duration(ours), duration(bare)) for _ in range(settings.repeats)]
    return [
        Figure.of("import to first step", "s", [whole for whole, _ in laps]),
        Figure.of("  more than importing the dependencies", "s", [a - b for a, b in laps]),
    ]


def memory(settings: Settings) -> list[Figure]:
    """The engine's state, and the process's growth over many matches."""
    state = BatchEnv(GAMES, settings.players).nbytes / GAMES
    match, process = workloads.batch(GAMES, settings.players, settings.seed), psutil.Process()
    rate(match, settings.seconds)
    before = process.memory_info().rss
    rate(match, 5 * settings.seconds * settings.repeats)
    growth = (process.memory_info().rss - before) / 1024
    return [
        Figure.of("engine state per game", "B", [state]),
        Figure.of("growth of the process over a long run", "KiB", [growth]),
    ]


def scaling(settings: Settings) -> list[Figure]:
    """Speed and peak memory from 10,000 to 1,000,000 games, which need about 5 GB."""
    figures = []
    workloads.batch(1, settings.players, settings.seed)()  # loading the kernels takes memory too
    for games in 10_000, 100_000, 1_000_000:
        gc.collect()
        match, peak = with_peak(partial(workloads.batch, games, settings.players, settings.seed))
        rates = [rate(match, settings.seconds) for _ in range(min(settings.repeats, 3))]
        figures.append(Figure.of(f"BatchEnv of {games:,} games", "/s", rates))
        figures.append(Figure.of("  peak memory per game, outputs included", "B", [peak / games]))
        del match
    return figures + reusing(settings)


def reusing(settings: Settings) -> list[Figure]:
    """With `out=`, the time per game at 1,000,000 games over that at 10,000. It needs 5 GB."""
    contenders = {}
    ratios = [(f"{n}, 10,000 games", f"{n}, 1,000,000") for n in ("out=", "a plain fill")]
    for games, ours, plain in zip((10_000, 1_000_000), *ratios, strict=True):
        contenders[ours] = workloads.batch(games, settings.players, settings.seed, reuse=True)
        contenders[plain] = workloads.fill(games, settings.players, reuse=True)
    return race(contenders, ratios, settings.seconds, min(settings.repeats, 5))
