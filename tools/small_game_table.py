"""Write docs/results/small-games.md from its JSON. Measuring needs the train extra."""

import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pages import FROM_TO, PATHS, ROOT, cascade, cell, script, table, without

from cascade_env.bots import LADDER, SPECIALISTS
from cascade_env.exact import cfr
from cascade_env.policies import load_policy

PAGE, RESULTS = ROOT / "docs/results/small-games.md", ROOT / "benchmarks/results/small-games.json"
PLAYERS = 3
LOAD_TABLE = """import pathlib, pickle
policy = pickle.loads(pathlib.Path(__file__).with_suffix(".pickle").read_bytes())
"""


def entrants(deck: str, iterations: int, steps: int, folder: Path) -> Iterator[tuple[str, str]]:
    """Each row's name, and a spec of its policy."""
    for bot in (*LADDER, *SPECIALISTS):
        if hasattr(load_policy(bot), "probabilities"):
            yield bot, bot
    (folder / "solved.pickle").write_bytes(pickle.dumps(cfr(deck, iterations=iterations)))
    (folder / "solved.py").write_text(LOAD_TABLE)
    yield "CFR", f"{folder / 'solved.py'}:policy"
    game = "--players", PLAYERS, "--deck", deck
    recipe = "--recipe", "default-v1", "--steps", steps
    yield "PPO", cascade("train", *game, *recipe, "--out", folder / "ppo")["checkpoint"]


def measure(
    deck: str = "small",
    iterations: int = 1000,
    train_steps: int = 1_000_000,
    exploit_steps: int = 300_000,
    exploit_deals: int = 10_000,
    search_deals: int = 5000,
    exploited: tuple[str, ...] = ("greedy", "heuristic", "CFR", "PPO"),
    searched: tuple[str, ...] = ("heuristic", "PPO"),
) -> dict[str, Any]:
    """Each policy's exact values, and what a search and learned exploiters win from it."""
    rows: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, spec in entrants(deck, iterations, train_steps, Path(folder)):
            methods: dict[str, list[object]] = {"exact": []}
            if name in searched:
                methods["search"] = ["--deals", search_deals, "--worlds", 1024]
            if name in exploited:
                methods["learned"] = ["--deals", exploit_deals, "--steps", exploit_steps]
            attack = "exploit", spec, "--players", PLAYERS, "--deck", deck
            rows[name] = {one: cascade(*attack, f"--{one}", *rest) for one, rest in methods.items()}
    return without(rows, *PATHS, "name", "recipe")


def blocks(rows: dict[str, Any]) -> dict[str, str]:
    exact, attacks = [], []
    for name, row in rows.items():
        best = row["exact"]["best_response_value"]
        exact.append([name, f"{row['exact']['nash_conv']:.4f}", f"{best:.1%}"])
        shares = {"search": row["search"]["lower_bound"]} if "search" in row else {}
        for response in row["learned"]["responses"] if "learned" in row else ():
            shares[f"learned from {response['start']}"] = response
        attacks += [[name, k, cell(v, ".1%", FROM_TO), _found(v, best)] for k, v in shares.items()]
    return {
        "exact": table(exact, ["Policy", "NashConv", "Best response's win share"]),
        "attacks": table(attacks, ["Policy", "Attack", "Its win share", "Gain found"]),
    }


def _found(share: dict[str, float], best: float) -> str:
    """Nothing for a gain that is smaller than the interval, since play cannot measure it."""
    gain, found = best - 1 / PLAYERS, share["win_share"] - 1 / PLAYERS
    return f"{max(found, 0) / gain:.0%}" if gain > share["high"] - share["low"] else ""


if __name__ == "__main__":
    script(__doc__, PAGE, RESULTS, measure, blocks)
