"""`cascade fit`."""

import sys
from typing import Any

import click

from cascade_env.cli.options import seed_option
from cascade_env.cli.outputs import check_outputs
from cascade_env.cli.running import stopping_cleanly
from cascade_env.errors import plain


@click.command("fit")
@click.argument("games", nargs=-1, required=True)
@click.option("--out", metavar="FILE", default="model.safetensors", show_default=True)
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@click.option("--init", metavar="MODEL", help="Refine this model, such as rivals-v1.")
@click.option(
    "--name",
    "named",
    multiple=True,
    help="A player to give a head of its own; repeatable.  [default: those with 5% of the picks]",
)
@click.option("--epochs", type=int, help="Passes over the games.  [default: 2 to 20]")
@seed_option
def command(games: tuple[str, ...], out: str, named: tuple[str, ...], **options: Any) -> None:
    """Fit an opponent model to files that `cascade collect` wrote. Needs the train extra.

    \b
    cascade fit games.safetensors --init rivals-v1 --out model.safetensors
    cascade arena guided:rivals=model.safetensors:ppo-v1 heuristic

    After Ctrl-C, the best finished epoch is saved under a name with `.partial`.
    """
    from cascade_training import fit

    check_outputs({"--out": out}, filter(None, [*games, options["init"]]))
    with stopping_cleanly():
        model = fit(games, named=named or None, out=out, progress=sys.stderr.isatty(), **options)
    click.echo("Log-loss on held-out games, in nats a pick:")
    for name, loss in model.fitted["log_loss"].items():
        click.echo(f"  {loss:.3f}  {plain(name)}")
    click.echo(f"Saved the model in {plain(out)}.")
