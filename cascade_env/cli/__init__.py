"""The `cascade` command. Each subcommand is the `command` of the module of its name."""

import importlib
import io
import shlex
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
#: The key under which a context's `meta` holds the command line.
TYPED = "cascade.typed"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"cascade_env.cli.{cmd_name}").command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        ctx.meta[TYPED] = shlex.join(["cascade", *args])
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            _refuse_repeats(click.Context(command, ctx, name, resilient_parsing=True), rest)
        return name, command, rest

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


def _refuse_repeats(ctx: click.Context, args: list[str]) -> None:
    """Click keeps an option's last value, and drops the others in silence."""
    *_, given = ctx.command.make_parser(ctx).parse_args(list(args))
    for option in given:
        if isinstance(option, click.Option) and given.count(option) > 1:
            has_one_meaning = option.is_flag and not option.secondary_opts
            if not (option.multiple or has_one_meaning):
                names = "/".join([*option.opts, *option.secondary_opts])
                raise click.UsageError(f"{names} takes one value. Give it once.", ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cascade-env")
def main() -> None:
    """The card game Cascade as a reinforcement-learning environment."""
