"""`cascade replay`: a record into a page."""

from pathlib import Path

import click

from cascade_env._support.files import check_writable, user_path, write_atomic
from cascade_env.agents.shipped import DEFAULT_AGENT, default_agent
from cascade_env.display.advice import Adviser
from cascade_env.display.replay import is_replay_page, replay_page
from cascade_env.errors import InputError, plain
from cascade_env.records import Record


@click.command()
@click.argument("record", type=click.Path(path_type=Path))
@click.option(
    "--out", type=click.Path(path_type=Path), help="The page.  [default: RECORD, ending in .html]"
)
@click.option(
    "--agent",
    metavar="POLICY",
    help=f"Whose chances, value and belief to show.  [default: {DEFAULT_AGENT}, where it can play]",
)
@click.option("--no-agent", is_flag=True, help="Show the game alone.")
def command(record: Path, out: Path | None, agent: str | None, no_agent: bool) -> None:
    """Turn a game RECORD into one HTML page that needs no server or network.

    The players' names in a record are only labels: nothing is loaded by them.
    """
    if agent is not None and no_agent:
        raise InputError("Give --agent or --no-agent, not both.")
    game = Record.load(record)
    out = user_path(out or record.with_suffix(".html"))
    if out.is_file() and not is_replay_page(out):
        raise InputError(f"{plain(out)} exists, and is no replay page. Give --out a new file.")
    if agent is None and not no_agent and (agent := default_agent(game.rules)) is None:
        note = f"{DEFAULT_AGENT} does not play this game. For probabilities, add --agent POLICY."
        click.echo(note, err=True)
    adviser = None if agent is None else Adviser.load(agent, game.rules)
    check_writable(out)  # now, since a search's advice takes minutes
    write_atomic(out, replay_page(game, adviser, record.name))
    click.echo(f"Wrote {plain(out)}. Open it in a browser.")
