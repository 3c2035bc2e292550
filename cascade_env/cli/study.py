"""`cascade study`."""

import sys
from pathlib import Path
from typing import Any

import click

from cascade_env._support.files import check_writable, user_path, write_atomic
from cascade_env.cli.options import (
    continue_option,
    details_option,
    echo_result,
    json_option,
    latex_option,
    repeat_line,
)
from cascade_env.cli.outputs import check_outputs
from cascade_env.cli.running import guarded_output, stopping_cleanly
from cascade_env.cli.workers import workers_options
from cascade_env.errors import check_choice, plain


@click.command("study")
@click.argument("file", metavar="FILE.toml|NAME")
@click.option("--out", metavar="DIR", help="The study's folder.  [default: runs/ and FILE's name]")
@workers_options("Runs at a time.")
@latex_option
@click.option("--curves", metavar="FILE", help="Write the learning curves as .svg, .pdf or .png.")
@click.option(
    "--by",
    type=click.Choice(["steps", "seconds"], case_sensitive=False),
    help="What --curves go by.  [default: the unit of the budget]",
)
@continue_option
@details_option
@json_option
def command(
    file: str,
    out: str | None,
    workers: Any,
    latex: str | None,
    curves: str | None,
    by: str | None,
    continue_unchecked: bool,
    **_: bool,
) -> None:
    """Train the variants in a study FILE over seeds, judge them in the arena and compare them.

    After a stop, the same command continues.
    """
    from cascade_training import study
    from cascade_training.studies.curves import FORMATS

    if by and not curves:
        raise click.UsageError("--by is for a picture. Add --curves FILE.svg.")
    kind = curves and check_choice("The type of --curves", Path(curves).suffix[1:], FORMATS)
    folder = Path(out or Path("runs", Path(file).stem))
    own = {"the study's own curves.png": folder / "curves.png"}
    outputs = {"--out": out, "--latex": latex, "--curves": curves}
    check_outputs(outputs | own, [file] if user_path(file).is_file() else [])
    for path in filter(None, (latex, curves)):
        check_writable(path)
    with stopping_cleanly(), guarded_output():
        try:
            result = study(
                file,
                folder,
                workers=workers,
                progress=sys.stderr.isatty(),
                continue_unchecked=continue_unchecked,
            )
        except KeyboardInterrupt as stop:
            stop.add_note("Stopped. The same command continues from each run's last save.")
            raise
    if latex:
        write_atomic(latex, result.to_latex())
    if curves and kind:
        write_atomic(curves, result.curves(by, kind))
    files = f"The runs, results.json and curves.png are in {plain(folder)}."
    echo_result(result, files, repeat_line())
