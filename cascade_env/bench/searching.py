"""What a pick costs each shipped player, and where a guided search spends its time."""

import time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from cascade_env.bench.suite import Settings
from cascade_env.bench.timing import Figure
from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.policy import traits_of
from cascade_env.engine.view import View
from cascade_env.policies import load_policy
from cascade_env.policies.rivals import DEFAULT_RIVALS, IMITATION_FILE
from cascade_env.policies.seating import Seating
from cascade_env.search import Guided

_GAMES = 5  # a block of the arena


class _Timed:
    """A model that adds the time inside its `probabilities` to a shared account."""

    def __init__(self, spec: Any, account: list[float]) -> None:
        self._policy: Any = load_policy(spec)
        self._account, self.traits = account, traits_of(self._policy)

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        return self._policy(view, rng)

    def probabilities(self, view: View) -> np.ndarray:
        began = time.perf_counter()
        chances = self._policy.probabilities(view)
        self._account[0] += time.perf_counter() - began
        return chances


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
    """ppo-v0 with the default budget against its copies: knowing that, and by default models."""
    account, players = [0.0], settings.players
    specs = {name: IMITATION_FILE if name == "search" else name for name in DEFAULT_RIVALS}
    timed = {name: _Timed(spec, account) for name, spec in specs.items()}
    own, everyone = timed["ppo-v0"], {timed[name]: w for name, w in DEFAULT_RIVALS.items()}
    batch, figures = BatchEnv(_GAMES, players), []
    for name, rivals in ("known opponents", [own]), ("default models", everyone):
        lineup, laps = [Guided(own, rivals), *[load_policy("ppo-v0")] * (players - 1)], []
        for lap in range(1 + settings.repeats):
            batch.start(settings.seed + lap)
            account[0], began = 0.0, time.perf_counter()
            with threadpool_limits(1):
                Seating.of(lineup, _GAMES, [np.random.default_rng(lap)] * players).play_out(batch)
            laps.append((time.perf_counter() - began, account[0]))
        seconds, inside = np.transpose(laps[1:])
        picks = _GAMES * batch.rules.hand_size
        figures.append(Figure.of(f"a guided pick, {name}", "ms", (1000 * seconds / picks).tolist()))
        figures.append(Figure.of("  share inside the models", "x", (inside / seconds).tolist()))
    return figures
