"""`cascade fit`."""

import sys
from typing import Any

import click

from cascade_env.cli.options import repeat_line, seed_option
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
@click.option("--details", is_flag=True, help="Also print what the model rests on.")
def command(
    games: tuple[str, ...], out: str, named: tuple[str, ...], details: bool, **options: Any
) -> None:
    """Fit an opponent model to files that `cascade collect` wrote. Needs the train extra.

    \b
    cascade fit games.safetensors --init rivals-v1 --out model.safetensors
    cascade arena guided:rivals=model.safetensors:ppo-v1 heuristic

    After Ctrl-C, the best finished epoch is saved under a name with `.partial`.
    """
    from cascade_training import fit

    check_outputs({"--out": out}, games)
    with stopping_cleanly():
        model = fit(games, named=named or None, out=out, progress=sys.stderr.isatty(), **options)
    fitted, sizes = model.fitted, ", ".join(map(str, model.table_sizes))
    lines = [f"Saved a model for {sizes} players in {out}.", ""]
    lines += ["Log-loss on held-out games, in nats a pick:"]
    lines += [f"  {loss:.3f}  {name}" for name, loss in fitted["log_loss"].items()]
    lines += ["Lower is better: 0 foresees every pick, and 0.69 gives it an even chance.", ""]
    if model.met:
        lines.append(f"It has met {', '.join(model.met)}.")
    if details:
        lines.append(f"Fitted to {fitted['picks']:,} picks. Epoch {fitted['epochs']} was the best.")
    click.echo("\n".join(map(plain, [*lines, repeat_line()])))
