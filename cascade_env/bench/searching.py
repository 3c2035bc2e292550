"""What a pick costs each shipped player."""

from threadpoolctl import threadpool_limits

from cascade_env.bench.suite import Settings
from cascade_env.bench.timing import Figure, Workload, rate
from cascade_env.bench.workloads import table
from cascade_env.policies import load_policy

_GAMES = 5  # a block of the arena


def players(settings: Settings) -> list[Figure]:
    """The time per pick at a table of copies, over whole games in a batch."""
    figures = []
    for name, games in ("greedy", 1024), ("heuristic", 1024), ("ppo-v1", 1024), ("search", 2):
        match = table([name] * settings.players, games, settings.seed)
        figures.append(Figure.of(f"a pick of {name}", "us", _per_pick(match, 1e6, settings)))
    return figures


def search(settings: Settings) -> list[Figure]:
    """The time per pick of one searching seat against copies of ppo-v1."""
    figures, others = [], [load_policy("ppo-v1")] * (settings.players - 1)
    for name, spec in ("adaptive-v1",) * 2, ("known opponents", "guided:rivals=ppo-v1:ppo-v1"):
        match = table([spec, *others], _GAMES, settings.seed)
        laps = _per_pick(match, 1000 * settings.players, settings)  # one seat bears all the time
        figures.append(Figure.of(f"a guided pick, {name}", "ms", laps))
    return figures


def _per_pick(match: Workload, scale: float, settings: Settings) -> list[float]:
    """The seconds of a pick in each match but the first, which compiles, times `scale`."""
    with threadpool_limits(1):
        return [scale / rate(match, 0) for _ in range(1 + settings.repeats)][1:]
