"""`cascade collect`."""

import sys
from typing import Any

import click

from cascade_env.cli.options import continue_option, game_options, seed_option
from cascade_env.cli.outputs import check_outputs, files_of
from cascade_env.cli.running import stopping_cleanly
from cascade_env.cli.workers import workers_options
from cascade_env.errors import plain


@click.command("collect")
@click.argument("lineup", nargs=-1, required=True)
@click.option("--games", "--num-games", "num_games", default=10_000, show_default=True)
@click.option("--out", metavar="FILE", default="games.safetensors", show_default=True)
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@seed_option
@game_options
@workers_options("Processes; changes no game.")
@continue_option
def command(lineup: tuple[str, ...], out: str, **options: Any) -> None:
    """Play games and save them as data, for `cascade_env.Games.load`.

    \b
    cascade collect ppo-v1 train-v1 train-v1 train-v1 --games 100000

    LINEUP has a policy or a population for each of 2 to 6 seats, named as in `cascade arena`. After
    Ctrl-C or a player's failure, the finished games are saved under a name with `.partial`. After
    those or a kill, the same command continues from them.
    """
    from cascade_env.datasets.collecting import collect
    from cascade_env.policies.spec import split_specs

    seats = [spec for text in lineup for spec in split_specs(text)]
    check_outputs({"--out": out}, files_of(seats))
    with stopping_cleanly():
        games = collect(seats, out=out, progress=sys.stderr.isatty(), **options)
    click.echo(f"Saved {len(games):,} games in {plain(out)}.")
