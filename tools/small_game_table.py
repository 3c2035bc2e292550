"""Measure the table of docs/small-games.md, and print it as Markdown. Needs the train extra."""

import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from cascade_env.arena import Estimate, exploit_by_search
from cascade_env.bots import LADDER, SPECIALISTS
from cascade_env.exact import NashConv, cfr, nash_conv
from cascade_env.policies import load_policy
from cascade_training import exploit, load_recipe, train

PLAYERS = 3
HEADER = (
    "| Policy | NashConv | Exact best response | Search (95%) | Gain found "
    "| Learned exploiter (95%) | Gain found |\n|---|---:|---:|---|---:|---|---:|"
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
@click.option("--search", "searched", default="heuristic,PPO", help="Rows to search against.")
@click.option("--search-deals", default=5000)
@click.option("--seed", default=0)
def main(
    deck: str,
    iterations: int,
    train_steps: int,
    exploit_steps: int,
    targets: str,
    deals: int,
    searched: str,
    search_deals: int,
    seed: int,
) -> None:
    click.echo(HEADER)
    with tempfile.TemporaryDirectory() as folder:
        for name, spec in entrants(deck, iterations, train_steps, seed, Path(folder)):
            exact, learned, search = nash_conv(spec, deck), ["", ""], ["", ""]
            if _is_among(name, targets):
                runs = exploit(
                    spec, players=PLAYERS, deck=deck, steps=exploit_steps, deals=deals, seed=seed
                )
                shares = {run.start: Estimate(run.win_share, run.low, run.high) for run in runs}
                learned[0] = "; ".join(f"{_shown(s)} from {start}" for start, s in shares.items())
                learned[1] = _found(max(shares.values(), key=lambda share: share.mean), exact)
            if _is_among(name, searched):
                share = exploit_by_search(
                    spec, num_players=PLAYERS, deck=deck, deals=search_deals, worlds=1024, seed=seed
                ).win_share
                search = [_shown(share), _found(share, exact)]
            cells = name, f"{exact.nash_conv:.4f}", f"{exact.best_response_value:.1%}"
            click.echo(f"| {' | '.join([*cells, *search, *learned])} |")


def _is_among(name: str, names: str) -> bool:
    return name.lower() in names.lower().replace(",", " ").split()


def _shown(share: Estimate) -> str:
    return f"{share.mean:.1%} ({share.low:.1%} to {share.high:.1%})"


def _found(share: Estimate, exact: NashConv) -> str:
    """Nothing for a gain that is smaller than the interval, since play cannot measure it."""
    gain = exact.best_response_value - exact.value
    return f"{(share.mean - exact.value) / gain:z.0%}" if gain > share.high - share.low else ""


if __name__ == "__main__":
    main()
