"""`cascade arena`."""

import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from cascade_env._support.files import check_writable, user_path, write_atomic
from cascade_env.cli.options import (
    continue_option,
    details_option,
    echo_result,
    game_options,
    json_option,
    latex_option,
    seed_option,
)
from cascade_env.cli.outputs import check_outputs, files_of
from cascade_env.cli.running import showing_what_is_finished
from cascade_env.cli.topics import by_topic
from cascade_env.cli.workers import workers_options
from cascade_env.errors import plain

if TYPE_CHECKING:
    from cascade_env.arena import Result

_LIMITS = "time_limit", "load_limit", "memory_limit"


@by_topic(
    {
        "To start with": "benchmark among players deals seed details",
        "Other contests": "table scenarios tournament time_limit load_limit memory_limit",
        "The game": "rounds deck max_hand face_up",
        "Output": "as_json report latex csv records record_deals",
        "The machine": "workers scheduler continue_unchecked",
    }
)
@click.command("arena")
@click.argument("entrants", nargs=-1)
@click.option("--table", metavar="A,B,C,...", help="Play this one line-up, a policy per seat.")
@click.option(
    "--benchmark",
    type=int,
    metavar="0|1|2",
    help="0 is the bot benchmark, 1 the held-out one, and 2 the adaptation one.  [default: 0]",
)
@click.option(
    "--among",
    metavar="POPULATION",
    help="Play one seat of each entrant among these opponents, or among copies of one policy.",
)
@click.option(
    "--scenario",
    "scenarios",
    multiple=True,
    metavar="NAME",
    help="Of --benchmark 1: bots, challengers, strangers, adaptation, exploitability, or standard "
    "for the first four. Repeatable.  [default: standard]",
)
@click.option(
    "--tournament",
    is_flag=True,
    help="Seat the entrants at mixed tables, each in a process of its own. One that fails forfeits "
    "those games. --deals counts each one's games, and the seed is drawn afresh unless given.",
)
@click.option("--time-limit", type=float, help="Tournament: seconds for one pick.  [default: 1]")
@click.option("--load-limit", type=float, help="Tournament: seconds to load.  [default: 30]")
@click.option("--memory-limit", type=int, help="Tournament: MiB for each entrant.  [default: 2048]")
@click.option(
    "--players",
    type=int,
    multiple=True,
    help="Table size; repeat it for a benchmark or --among.  [default: 4; benchmark: all]",
)
@click.option(
    "--deals",
    type=int,
    metavar="K",
    help="Deals at each table. A benchmark scales its own numbers by this.  [default: 1000, or 125 "
    "where a player is slow; --benchmark 2: 2400 or 100 at each table size]",
)
@seed_option
@game_options
@workers_options("Processes; changes no result.")
@continue_option
@details_option
@json_option
@click.option("--csv", metavar="FILE", help="Write every game as CSV; - for standard output.")
@click.option("--report", metavar="FILE.html", help="Write a page of charts.")
@latex_option
@click.option("--records", metavar="DIR", help="Write game records, for `cascade replay`.")
@click.option("--record-deals", type=int, help="Deals to record at each table.  [default: 1]")
def command(
    entrants: tuple[str, ...],
    table: str | None,
    benchmark: int | None,
    among: str | None,
    scenarios: tuple[str, ...],
    tournament: bool,
    players: tuple[int, ...],
    details: bool,
    as_json: bool,
    csv: str | None,
    report: str | None,
    latex: str | None,
    record_deals: int | None,
    **options: Any,
) -> None:
    """Measure policies against the bots or each other.

    \b
    cascade arena A --benchmark 1      strength against bots and held-out agents
    cascade arena A --benchmark 2      adaptation, in matches among hidden styles
    cascade arena A                    A against every bot, and the reverse
    cascade arena A B --among POOL     each among the same opponents, with differences
    cascade arena STUDY --benchmark 2  a study's folder: each variant, over its seeds
    cascade arena A B [C ...]          cross-play, and ratings from mixed tables
    cascade arena --table A,B,C,D      one exact line-up
    cascade arena *.py --tournament    standings, which no bad entrant can stop

    With --benchmark, several entrants play the same deals, and their differences are paired.

    An entrant is a bot, ppo-v1, a checkpoint, file.py, file.py:attribute, module:attribute or
    sb3:model.zip. It can also be a population, such as train-v1. LABEL=ENTRANT gives it a name.
    After Ctrl-C or a player's failure, the finished deals are reported. After those or a kill, the
    same command continues from them.
    """
    if csv == "-" and (as_json or details):
        flag = "--json" if as_json else "--details"
        raise click.UsageError(f"{flag} and --csv - both need standard output. Give --csv a file.")
    if report is not None and not report.lower().endswith((".html", ".htm")):
        raise click.UsageError("--report takes the name of a page, as in --report arena.html.")
    if record_deals is not None:
        if options["records"] is None:
            raise click.UsageError("--record-deals needs a folder to write to. Add --records DIR.")
        options["record_deals"] = record_deals
    for name in "rounds", "seed", *_LIMITS:  # some contests have defaults of their own
        if click.get_current_context().get_parameter_source(name) is ParameterSource.DEFAULT:
            del options[name]
        elif name in _LIMITS and not tournament:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --tournament. Add it.")
    if benchmark is not None or scenarios:
        names = ",".join(scenarios) if scenarios else None
        options |= {"version": benchmark or 0, "scenarios": names}
    contest = _contest(entrants, table, players, among, "version" in options, tournament)
    play = functools.partial(contest, progress=sys.stderr.isatty())
    outputs = {"--report": report, "--csv": csv, "--latex": latex, "--records": options["records"]}
    check_outputs(outputs, _inputs(entrants, table, among))
    for path in filter(None, (report, latex)):
        check_writable(path)

    def show(result: "Result") -> None:
        try:
            if csv != "-":
                echo_result(result)
        finally:  # neither output's failure costs the other
            if report:
                _save_report(result, user_path(report))
            if latex and result.interrupted:
                click.echo(f"{plain(latex)} is written once the run is finished.", err=True)
            elif latex:
                write_atomic(latex, result.to_latex())

    showing_what_is_finished(
        lambda output: play(csv=output if csv == "-" else csv, **options), show
    )


def _inputs(entrants: tuple[str, ...], table: str | None, among: str | None) -> Iterator[Path]:
    from cascade_env.arena.seeds import Study
    from cascade_env.policies.spec import split_specs

    for entrant in (*(split_specs(table) if table else entrants), among):
        study = Study.named_by(entrant)
        yield from [study.folder] if study else files_of([entrant])


def _save_report(result: "Result", whole: Path) -> None:
    """The report of a stopped run gets its own name, so that a part never replaces a whole."""
    partial = whole.with_stem(f"{whole.stem}.partial")
    result.save_report(partial if result.interrupted else whole)
    if result.interrupted:
        click.echo(f"The report so far is in {plain(partial)}.", err=True)


def _contest(
    entrants: tuple[str, ...],
    table: str | None,
    players: tuple[int, ...],
    among: str | None,
    is_benchmark: bool,
    is_tournament: bool,
) -> Callable[..., "Result"]:
    if (table is None) == (not entrants):
        raise click.UsageError("Give either entrants (cascade arena A B) or --table A,B,C,D.")
    from cascade_env import arena
    from cascade_env.arena.seeds import Study
    from cascade_env.policies.spec import split_specs

    if is_tournament and (is_benchmark or table is not None or among is not None):
        raise click.UsageError("--tournament goes without --table, --benchmark and --among.")
    if table is not None:
        if is_benchmark or among is not None:
            raise click.UsageError("--table names every seat. Leave --benchmark and --among out.")
        lineup = split_specs(table)
        if set(players) - {len(lineup)}:
            raise click.UsageError(f"--table lists {len(lineup)} seats. Leave --players out.")
        return functools.partial(arena.play_table, lineup)
    if among is not None and not is_benchmark:
        return functools.partial(arena.compare, entrants, among=among, num_players=players or 4)
    if is_benchmark or (len(entrants) == 1 and not is_tournament):
        given = entrants if len(entrants) > 1 else entrants[0]
        return functools.partial(arena.benchmark, given, among=among, num_players=players or None)
    if any(map(Study.named_by, entrants)):
        raise click.UsageError("A study's folder has no cross-play. Add --benchmark or --among.")
    if len(set(players)) > 1:
        raise click.UsageError("Cross-play has one table size. Give --players once.")
    mixed = arena.tournament if is_tournament else arena.cross_play
    return functools.partial(mixed, entrants, num_players=players[0] if players else 4)
