"""Options that several commands share."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

from cascade_env.cli import TYPED
from cascade_env.errors import plain
from cascade_env.game.rules import MAX_TURNS

F = TypeVar("F", bound=Callable[..., Any])

seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Seed of the run."
)
continue_option = click.option(
    "--continue-unchecked",
    is_flag=True,
    help="Continue from a language model's finished games, which no replay can check. Say so only "
    "if the model is unchanged.",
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


def _one_form(ctx: click.Context, _: click.Parameter, given: bool) -> bool:
    if given and (ctx.params.get("as_json") or ctx.params.get("details")):
        raise click.UsageError("--json has every figure already. Leave --details out.")
    return given


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_one_form, help="Print the result as JSON."
)
details_option = click.option(
    "--details", is_flag=True, callback=_one_form, help="Print every table, not just the answer."
)


def game_options(command: F) -> F:
    """Add the options `rounds`, `deck`, `max_hand` and `face_up`."""
    for option in reversed(_GAME):
        command = option(command)
    return command


def echo_json(result: Any) -> None:
    click.echo(json.dumps(result, indent=2, allow_nan=False))


def echo_result(result: Any, *notes: str) -> None:
    """Print a result in the form that the command's flags ask for. Text ends with the `notes`."""
    flags = click.get_current_context().params
    if flags["as_json"]:
        echo_json(result.to_dict())
    elif flags["details"]:
        click.echo("\n\n".join([result.details(), *["\n".join(notes)] * bool(notes)]))
    else:
        click.echo("\n".join([result.answer(), *notes, "For more, add --details."]))


def repeat_line() -> str:
    """For a result that does not hold its own command."""
    return f"Repeat with: {plain(click.get_current_context().meta[TYPED])}"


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
