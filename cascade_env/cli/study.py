"""`cascade study`."""

import sys
from pathlib import Path

import click

from cascade_env.cli.options import echo_json, json_option
from cascade_env.cli.running import INTERRUPTED, guarded_output, terminate_as_interrupt
from cascade_env.errors import plain


@click.command("study")
@click.argument("file", metavar="FILE.toml|NAME")
@click.option("--out", metavar="DIR", help="The study's folder.  [default: runs/ and FILE's name]")
@click.option("--workers", type=int, help="Runs at a time.  [default: all cores]")
@json_option
def command(file: str, out: str | None, workers: int | None, as_json: bool) -> None:
    """Train the variants in a study FILE over seeds, judge them in the arena and compare them.

    After a stop, the same command continues.
    """
    from cascade_training import study

    folder = Path(out or Path("runs", Path(file).stem))
    try:
        with guarded_output(), terminate_as_interrupt():
            result = study(file, folder, workers=workers, progress=sys.stderr.isatty())
    except KeyboardInterrupt:
        click.echo("Stopped. The same command continues from each run's last save.", err=True)
        raise SystemExit(INTERRUPTED) from None
    if as_json:
        echo_json(result.to_dict())
    else:
        click.echo(f"{result}\n\nThe runs, results.json and curves.png are in {plain(folder)}.")
