"""Write docs/results/small-games.md from its JSON. Measuring needs the train extra."""

import json
import pickle
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from pages import ROOT, fill, store, table

from cascade_env.arena import exploit_by_search
from cascade_env.bots import LADDER, SPECIALISTS
from cascade_env.exact import cfr, nash_conv
from cascade_env.policies import load_policy

PAGE, RESULTS = ROOT / "docs/results/small-games.md", ROOT / "benchmarks/results/small-games.json"
PLAYERS = 3
LOAD_TABLE = """import pathlib, pickle
policy = pickle.loads(pathlib.Path(__file__).with_suffix(".pickle").read_bytes())
"""


def entrants(
    deck: str, iterations: int, steps: int, seed: int, folder: Path
) -> Iterator[tuple[str, str]]:
    """Each row's name, and a spec of its policy."""
    from cascade_training import load_recipe, train

    for bot in (*LADDER, *SPECIALISTS):
        if hasattr(load_policy(bot), "probabilities"):
            yield bot, bot
    (folder / "solved.pickle").write_bytes(pickle.dumps(cfr(deck, iterations=iterations)))
    (folder / "solved.py").write_text(LOAD_TABLE)
    yield "CFR", f"{folder / 'solved.py'}:policy"
    train(load_recipe(players=PLAYERS, deck=deck, steps=steps, seed=seed), folder / "ppo")
    yield "PPO", str(folder / "ppo" / "final.safetensors")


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
    from cascade_training import exploit

    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, spec in entrants(deck, iterations, train_steps, 0, Path(folder)):
            exact, attacks = nash_conv(spec, deck), {}
            if name in searched:
                bound = exploit_by_search(
                    spec, num_players=PLAYERS, deck=deck, deals=search_deals, worlds=1024
                )
                attacks["search"] = asdict(bound.win_share)
            if name in exploited:
                options: dict[str, Any] = {"steps": exploit_steps, "deals": exploit_deals}
                for run in exploit(spec, players=PLAYERS, deck=deck, **options):
                    share = {"mean": run.win_share, "low": run.low, "high": run.high}
                    attacks[f"learned from {run.start}"] = share
            best = exact.best_response_value
            rows[name] = {"nash_conv": exact.nash_conv, "best_response": best, "attacks": attacks}
    return rows


def blocks(rows: dict[str, Any]) -> dict[str, str]:
    exact = [
        (name, f"{row['nash_conv']:.4f}", f"{row['best_response']:.1%}")
        for name, row in rows.items()
    ]
    attacks = [
        (name, method, "{mean:.1%} ({low:.1%} to {high:.1%})".format(**share), _found(share, row))
        for name, row in rows.items()
        for method, share in row["attacks"].items()
    ]
    return {
        "exact": table(exact, ["Policy", "NashConv", "Best response's win share"]),
        "attacks": table(attacks, ["Policy", "Attack", "Its win share", "Gain found"]),
    }


def _found(share: dict[str, float], row: dict[str, Any]) -> str:
    """Nothing for a gain that is smaller than the interval, since play cannot measure it."""
    gain, found = row["best_response"] - 1 / PLAYERS, share["mean"] - 1 / PLAYERS
    return f"{max(found, 0) / gain:.0%}" if gain > share["high"] - share["low"] else ""


@click.command(help=__doc__)
@click.option("--measure", "again", is_flag=True, help="First measure everything again.")
def main(again: bool) -> None:
    if again:
        store(RESULTS, measure())
    fill(PAGE, blocks(json.loads(RESULTS.read_bytes())))


if __name__ == "__main__":
    main()
