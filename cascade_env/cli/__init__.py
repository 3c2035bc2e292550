"""The `cascade` command. Each subcommand is the `command` of the module of its name."""

import importlib
import io
import sys
from typing import Any

import click

from cascade_env import __version__
from cascade_env.errors import CascadeError, plain

#: Kept here so that `cascade --help` imports none of the commands.
COMMANDS = {
    "train": "Train an agent by self-play.",
    "study": "Compare variants of a recipe over seeds.",
    "arena": "Measure policies against the bots or each other.",
    "exploit": "Measure how far a policy can be exploited.",
    "collect": "Play games and save them as data.",
    "fit": "Fit an opponent model to collected games.",
    "play": "Take a seat and play in the terminal.",
    "replay": "Turn a game record into a page to step through.",
    "score": "Score the piles of a real table.",
    "bench": "Measure speed and memory on this machine.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"cascade_env.cli.{cmd_name}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def main(self, *args: Any, **options: Any) -> Any:
        for stream in sys.stdout, sys.stderr:  # a name that a console cannot show is no failure
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CascadeError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(plain(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cascade-env")
def main() -> None:
    """The card game Cascade as a reinforcement-learning environment."""
