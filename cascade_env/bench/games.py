"""The size of collected games, and the cost of reading them."""

import tempfile
from functools import partial
from itertools import chain, repeat
from pathlib import Path

from cascade_env.bench.suite import Settings
from cascade_env.bench.timing import Figure, Workload, race, with_peak
from cascade_env.datasets.collecting import collect
from cascade_env.datasets.games import Games
from cascade_env.game.layouts import SIZES

GAMES, BATCH = 100_000, 4096


def games(settings: Settings) -> list[Figure]:
    """A file of random games, read as shuffled transitions with each kind of observation."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "games.safetensors")
        collect(["random"] * settings.players, GAMES, seed=settings.seed, out=path)
        size, stored = path.stat().st_size, Games.load(path)
    readers = {f"transitions with {kind} observations": _reader(stored, kind) for kind in SIZES}
    figures = [Figure.of(f"a file of {GAMES:,} games", "MB", [size / 1e6])]
    figures += race(readers, [], settings.seconds, settings.repeats)
    for part in stored[: GAMES // 10], stored:
        peak = with_peak(partial(_one_pass, part))[1]  # beside the games themselves
        figures.append(Figure.of(f"peak memory to read {len(part):,} games", "MB", [peak / 1e6]))
    return figures


def _reader(stored: Games, observation: str) -> Workload:
    batches = stored.batches(BATCH, observation=observation)
    endless = chain.from_iterable(repeat(batches))
    return lambda: len(next(endless).action)


def _one_pass(stored: Games) -> Workload:
    return lambda: sum(len(batch.action) for batch in stored.batches(BATCH))
