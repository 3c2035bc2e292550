"""Playing one line-up, cross-play, and every line-up."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations, product
from typing import Unpack

from cascade_env.arena.entrants import MAX_ENTRANTS, check_list
from cascade_env.arena.options import Options
from cascade_env.arena.results.payoffs import Lineup, Payoffs
from cascade_env.arena.results.tables import CrossPlayResult, TableResult
from cascade_env.arena.run import Run, one_among
from cascade_env.errors import InputError, check_int
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS
from cascade_env.policies.population import MAX_MEMBERS, Opponent

MAX_LINEUPS = 20_000


def play_table(lineup: Sequence[Opponent], **options: Unpack[Options]) -> TableResult:
    """Play one line-up. Each deal is played once for each rotation of it.

    After Ctrl-C, a `PolicyError` or an `OSError` in writing, the exception's `result` holds the
    finished deals. If every entrant was given as a spec, the same call continues from them, and
    does so after a kill too.

    Args:
        lineup: For each seat a `Population`, or anything that `load_policy` takes.
        **options: The deals, the seed, the game and the files to write.

    Returns:
        Each place's standing, and each pair's difference.

    Raises:
        PolicyError: An entrant raised, or picked illegally.
    """
    run = Run(check_list("the line-up, one per seat", lineup, MIN_PLAYERS, MAX_PLAYERS), options)
    seats = tuple(range(len(lineup)))
    table = run.add("line-up", run.rules(len(seats)), seats, seats)
    listed = ",".join(str(entrant.spec.text) for entrant in run.entrants)
    setup = run.play(["--table", listed, "--deals", table.deals])
    summary = run.sums[table].summary(table, run.names)
    return run.deliver(TableResult(setup, run.interrupted, run.wins([table]), **vars(summary)))


def cross_play(
    entrants: Sequence[Opponent], *, num_players: int = 4, **options: Unpack[Options]
) -> CrossPlayResult:
    """Play one seat of each entrant against copies of each other one, then all at mixed tables.

    Every table plays the same deals. It stops and continues as `play_table` does.

    Args:
        entrants: 2 to 32 populations, or anything that `load_policy` takes.
        num_players: The seats at each table.
        **options: The deals, the seed, the game and the files to write.

    Returns:
        The head-to-head results, and the ratings from the mixed tables.
    """
    run = Run(check_list("the entrants", entrants, 2, MAX_ENTRANTS), options)
    rules, everyone, deals = run.rules(num_players), range(len(entrants)), run.options["deals"]
    tables = {
        (i, j): run.add(f"{run.names[i]} among {run.names[j]}", rules, (i, j), one_among(rules))
        for i, j in permutations(everyone, 2)
    }
    mixed = run.add("mixed", rules, everyone, None)
    arguments = [*(entrant.spec.text for entrant in run.entrants), "--players", rules.num_players]
    setup = run.play(arguments + ([] if deals is None else ["--deals", deals]))
    shares = {pair: run.sums[table].win_share(table, 0).mean for pair, table in tables.items()}
    result = CrossPlayResult(
        setup,
        run.interrupted,
        run.wins([mixed]),
        players=rules.num_players,
        matrix=[[shares.get((i, j), 1 / rules.num_players) for j in everyone] for i in everyone],
        pairings=run.pairings(tables.values()),
        mixed=run.sums[mixed].summary(mixed, run.names),
    )
    return run.deliver(result)


def payoffs(
    entrants: Sequence[Opponent], *, num_players: int = 4, **options: Unpack[Options]
) -> Payoffs:
    """Play every line-up of the entrants, once up to rotation, all on the same deals.

    Finished line-ups are kept by what plays in them, so a call with one more entrant plays only the
    new ones. It stops and continues as `play_table` does.

    Args:
        entrants: Populations, or anything that `load_policy` takes.
        num_players: The seats at each table.
        **options: The deals, the seed and the game.

    Returns:
        Each seat's win share in each line-up.

    Raises:
        InputError: There are more than 20,000 line-ups. The message says how many.
    """
    count = len(check_list("the entrants", entrants, 1, MAX_MEMBERS))
    players = check_int("num_players", num_players, MIN_PLAYERS, MAX_PLAYERS)
    seats = tuple(range(players))
    size = sum(count ** math.gcd(shift, players) for shift in seats) // players  # Burnside's lemma
    if size > MAX_LINEUPS:
        raise InputError(
            f"{count:,} entrants at {players} players make {size:,} line-ups, and the limit is "
            f"{MAX_LINEUPS:,}. Give fewer entrants or players."
        )
    refuse_files(options, "A table of payoffs")
    run = Run(entrants, options, rated=False)
    rules = run.rules(players)
    for lineup in product(range(count), repeat=players):
        # Chosen by name, a line-up's rotation is the same in whatever order the entrants are given.
        names = [run.names[one] for one in lineup]
        if all(names <= names[shift:] + names[:shift] for shift in seats):
            run.add(", ".join(names), rules, lineup, seats)
    setup = replace(run.play([], lasting=True), command=None)
    lineups = [
        Lineup(list(table.members), sums.deals, [sums.win_share(table, seat) for seat in seats])
        for table, sums in run.sums.items()
    ]
    return run.deliver(Payoffs(setup, run.interrupted, [], players, lineups))


def refuse_files(options: Options, what: str) -> None:
    for key in "csv", "records":
        if options.get(key) is not None:
            raise InputError(f"{what} does not keep its games. Leave {key} out.")
