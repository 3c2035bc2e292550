"""Collect the games of `rivals-v1` in a folder, and fit the model there.

It needs the train extra and about 45 CPU-minutes, and keeps the games that it finds. Rounding
differs between processors, so a repeat gives a similar model but not the same bytes.
"""

from pathlib import Path

import click

from cascade_env import Games, Population, collect
from cascade_env.bots import SPECIALISTS
from cascade_training import fit

SIZES = 3, 4, 5, 6

#: The players with an output of their own, and their weights at mixed tables.
NAMED = {"ppo-v1": 9, "ppo-v0": 6, "heuristic": 10, "greedy": 3, "random": 1}
NAMED |= dict.fromkeys(SPECIALISTS, 1)
UNNAMED = {"train-v2": 50, "train-v1": 16}
#: At each table size: the rounds played at mixed tables, and by copies of the slow `search` bot.
MIXED_ROUNDS, SEARCH_ROUNDS = 300_000, 3_000
#: The games of `search` count this many times.
SEARCH_REPEATS = 5


def mixed_pool() -> Population:
    pools = {name: Population(name).names for name in UNNAMED}
    shares = {one: UNNAMED[name] / len(pool) for name, pool in pools.items() for one in pool}
    return Population(NAMED | shares)


def games_in(folder: Path, players: int, rounds: int, searching: bool) -> Games:
    path = folder / f"{'search' if searching else 'mixed'}-{players}p-{rounds}r.safetensors"
    if not path.exists():
        seat = "search" if searching else mixed_pool()
        games = SEARCH_ROUNDS if searching else MIXED_ROUNDS // 2 // rounds
        collect([seat] * players, games, rounds=rounds, seed=rounds, out=path, progress=True)
    return Games.load(path)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    mixed = [games_in(folder, players, rounds, False) for players in SIZES for rounds in (1, 5)]
    searched = [games_in(folder, players, 1, True) for players in SIZES]
    games, named = mixed + searched * SEARCH_REPEATS, [*NAMED, "search"]
    model = fit(games, named=named, epochs=1, out=folder / "rivals-v1.safetensors", progress=True)
    click.echo(model.fitted)


if __name__ == "__main__":
    main()
