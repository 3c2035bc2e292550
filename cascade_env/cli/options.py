"""Options that several commands share."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

from cascade_env.game.rules import MAX_TURNS

F = TypeVar("F", bound=Callable[..., Any])

seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Seed of the run."
)
_GAME = (
    click.option("--rounds", type=int, default=1, show_default=True, help="Rounds in a match."),
    click.option(
        "--deck", help="A named deck, or cards such as '2C 3C JH ...'.  [default: all 52]"
    ),
    click.option(
        "--max-hand", default=MAX_TURNS, show_default=True, help="The most cards in a hand."
    ),
    click.option("--face-up", is_flag=True, help="Show each turn's picks."),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def game_options(command: F) -> F:
    """Add the options `rounds`, `deck`, `max_hand` and `face_up`."""
    for option in reversed(_GAME):
        command = option(command)
    return command


def echo_json(result: Any) -> None:
    click.echo(json.dumps(result, indent=2, allow_nan=False))


def _tex_file(_: click.Context, __: click.Parameter, path: str | None) -> str | None:
    if path is not None and not path.lower().endswith(".tex"):
        raise click.UsageError("--latex takes the name of a TeX file, as in --latex table.tex.")
    return path


latex_option = click.option(
    "--latex",
    metavar="FILE.tex",
    callback=_tex_file,
    help="Write the main figures as LaTeX tables.",
)
