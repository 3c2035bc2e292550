"""Measure the table of docs/small-games.md, and print it as Markdown. Needs the train extra."""

import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from cascade_env.bots import LADDER, SPECIALISTS
from cascade_env.exact import cfr, nash_conv
from cascade_env.policies import load_policy
from cascade_training import exploit, load_recipe, train

PLAYERS = 3
HEADER = (
    "| Policy | NashConv | Exact best response | Learned exploiter (95%) | Gain found |\n"
    "|---|---:|---:|---|---:|"
)
LOAD_TABLE = """import pathlib, pickle
policy = pickle.loads(pathlib.Path(__file__).with_suffix(".pickle").read_bytes())
"""


def entrants(
    deck: str, iterations: int, steps: int, seed: int, folder: Path
) -> Iterator[tuple[str, str]]:
    """Each row's name, and a spec of its policy."""
    for bot in (*LADDER, *SPECIALISTS):
        if hasattr(load_policy(bot), "probabilities"):
            yield bot, bot
    (folder / "solved.pickle").write_bytes(pickle.dumps(cfr(deck, iterations=iterations)))
    (folder / "solved.py").write_text(LOAD_TABLE)
    yield "CFR", f"{folder / 'solved.py'}:policy"
    train(load_recipe(players=PLAYERS, deck=deck, steps=steps, seed=seed), folder / "ppo")
    yield "PPO", str(folder / "ppo" / "final.safetensors")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--deck", default="small")
@click.option("--iterations", default=1000, help="Iterations of CFR.")
@click.option("--train-steps", default=1_000_000, help="Steps of self-play PPO.")
@click.option("--exploit-steps", default=300_000, help="Steps of each learned exploiter.")
@click.option("--exploit", "targets", default="greedy,heuristic,CFR,PPO", help="Rows to exploit.")
@click.option("--deals", default=10_000, help="Deals on which an exploiter is measured.")
@click.option("--seed", default=0)
def main(
    deck: str,
    iterations: int,
    train_steps: int,
    exploit_steps: int,
    targets: str,
    deals: int,
    seed: int,
) -> None:
    click.echo(HEADER)
    with tempfile.TemporaryDirectory() as folder:
        for name, spec in entrants(deck, iterations, train_steps, seed, Path(folder)):
            exact = nash_conv(spec, deck)
            learned = found = ""
            if name.lower() in targets.lower().replace(",", " ").split():
                runs = exploit(
                    spec, players=PLAYERS, deck=deck, steps=exploit_steps, deals=deals, seed=seed
                )
                learned = "; ".join(
                    f"{run.win_share:.1%} ({run.low:.1%} to {run.high:.1%}) from {run.start}"
                    for run in runs
                )
                gain = exact.best_response_value - exact.value
                best = max(runs, key=lambda run: run.win_share)
                # A gain smaller than the interval cannot be measured by play.
                if gain > best.high - best.low:
                    found = f"{(best.win_share - exact.value) / gain:z.0%}"
            cells = name, f"{exact.nash_conv:.4f}", f"{exact.best_response_value:.1%}"
            click.echo(f"| {' | '.join([*cells, learned, found])} |")


if __name__ == "__main__":
    main()
