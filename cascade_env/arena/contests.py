"""Playing one line-up, and cross-play."""

from collections.abc import Sequence
from itertools import permutations
from typing import Unpack

from cascade_env.arena.entrants import MAX_ENTRANTS, check_list
from cascade_env.arena.options import Options
from cascade_env.arena.results.tables import CrossPlayResult, TableResult
from cascade_env.arena.run import Run, one_among
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS
from cascade_env.policies.population import Opponent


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
