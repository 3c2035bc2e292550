"""`cascade arena`."""

import contextlib
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cascade_env._support.files import atomic_writer
from cascade_env.cli.options import deck_option, echo_json, json_option, rounds_option, seed_option


@click.command("arena")
@click.argument("entrants", nargs=-1)
@click.option("--table", metavar="A,B,C,...", help="Play this one line-up, a policy per seat.")
@click.option(
    "--players",
    type=int,
    multiple=True,
    help="Table size; repeat it for the benchmark.  [default: 4; benchmark: all supported]",
)
@click.option("--deals", type=int, help="Deals per table.  [default: 1000; with search: 125]")
@seed_option
@rounds_option
@deck_option
@click.option("--workers", type=int, help="Processes; changes no result.  [default: all cores]")
@json_option
@click.option("--csv", metavar="FILE", help="Write every game as CSV; - for standard output.")
@click.option("--report", metavar="FILE.html", help="Write a page of charts.")
@click.option("--records", metavar="DIR", help="Write game records, for `cascade replay`.")
@click.option("--record-deals", type=int, help="Deals to record at each table.  [default: 1]")
def command(
    entrants: tuple[str, ...],
    table: str | None,
    players: tuple[int, ...],
    as_json: bool,
    csv: str | None,
    report: str | None,
    record_deals: int | None,
    **options: Any,
) -> None:
    """Measure policies against the bots or each other.

    \b
    cascade arena A                 the standard benchmark: A against every bot
    cascade arena A B [C ...]       cross-play, and ratings from mixed tables
    cascade arena --table A,B,C,D   one exact line-up

    An entrant is a bot, ppo, a checkpoint, module:attribute, file.py:attribute or sb3:model.zip.
    LABEL=ENTRANT gives it a name.
    """
    if csv == "-" and as_json:
        raise click.UsageError("--json and --csv - both need standard output. Give --csv a file.")
    if report is not None and not report.lower().endswith((".html", ".htm")):
        raise click.UsageError("--report takes the name of a page, as in --report arena.html.")
    if report and csv and Path(report).resolve() == Path(csv).resolve():
        raise click.UsageError("--report and --csv name the same file. Give each its own.")
    if record_deals is not None:
        if options["records"] is None:
            raise click.UsageError("--record-deals needs a folder to write to. Add --records DIR.")
        options["record_deals"] = record_deals
    play = _contest(entrants, table, players)
    options["csv"] = sys.stdout.buffer if csv == "-" else csv
    # The page is opened first, so that a bad path is found before the games are played.
    with atomic_writer(report) if report else contextlib.nullcontext() as page:
        with contextlib.redirect_stdout(sys.stderr):  # a policy's prints stay out of the result
            result = play(progress=sys.stderr.isatty(), **options)
        if page:
            page.write(result.to_html().encode())
    if as_json:
        echo_json(result.to_dict())
    elif csv != "-":
        click.echo(result)


def _contest(
    entrants: tuple[str, ...], table: str | None, players: tuple[int, ...]
) -> Callable[..., Any]:
    if (table is None) == (not entrants):
        raise click.UsageError("Give either entrants (cascade arena A B) or --table A,B,C,D.")
    from cascade_env import arena
    from cascade_env.policies.spec import split_specs

    if table is not None:
        lineup = split_specs(table)
        if set(players) - {len(lineup)}:
            raise click.UsageError(f"--table lists {len(lineup)} seats. Leave --players out.")
        return functools.partial(arena.play_table, lineup)
    if len(entrants) == 1:
        return functools.partial(arena.benchmark, entrants[0], num_players=players or None)
    if len(set(players)) > 1:
        raise click.UsageError("Cross-play has one table size. Give --players once.")
    return functools.partial(arena.cross_play, entrants, num_players=players[0] if players else 4)
