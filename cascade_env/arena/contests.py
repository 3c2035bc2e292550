"""The three ways to measure policies: one line-up, cross-play, and the standard benchmark."""

from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import Any

from cascade_env._support.files import PathLike
from cascade_env.arena.blocks import Matchup
from cascade_env.arena.entrants import check_list, load_entrants
from cascade_env.arena.findings import Headline, Pairing
from cascade_env.arena.intervals import TAIL, Estimate
from cascade_env.arena.results import (
    BenchmarkResult,
    CrossPlayResult,
    TableResult,
)
from cascade_env.arena.run import DEALS, MAX_DEALS, SEARCH_DEALS, CsvTarget, Run
from cascade_env.arena.tally import Tally
from cascade_env.bots import LADDER, SPECIALISTS
from cascade_env.engine.policy import Policy
from cascade_env.errors import InputError, check_int
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS, Rules
from cascade_env.policies import PolicySpec, check_rules

#: Raised with any change to the standard benchmark's opponents, deals or headlines.
BENCHMARK_VERSION = 0
BENCHMARK_BOTS = (*LADDER, *SPECIALISTS)
MAX_ENTRANTS = 32


def play_table(
    lineup: Sequence[PolicySpec],
    *,
    deals: int | None = None,
    seed: int = 0,
    rounds: int = 1,
    deck: Any = None,
    workers: int | None = None,
    progress: bool = False,
    csv: CsvTarget = None,
    records: PathLike | None = None,
    record_deals: int = 1,
) -> TableResult:
    """Play one line-up: a policy, or anything that `load_policy` takes, for each seat.

    Each deal is played once per rotation of the line-up. `deals` defaults to 1,000, or to 125 at
    a table where `search` sits. `workers` (default: one per core) changes no result. `csv` is a
    path or binary file that gets every game, and `records` a folder that gets the games of each
    table's first `record_deals` deals. A policy that fails raises `PolicyError`.
    """
    specs = check_list("the line-up, one per seat", lineup, MIN_PLAYERS, MAX_PLAYERS)
    rules = Rules(len(specs), rounds, deck)
    run = Run(load_entrants(specs), seed, workers, progress, csv, records, record_deals)
    seats = tuple(range(len(specs)))
    table = run.add("line-up", rules, deals, seats, seats)
    listed = ",".join(str(entrant.spec) for entrant in run.entrants)
    setup = run.setup(["--table", listed, "--deals", table.deals])
    tallies = run.play(setup)
    return TableResult(setup, run.wins(tallies), **vars(tallies[table].summary(table, run.names)))


def cross_play(
    entrants: Sequence[PolicySpec],
    *,
    num_players: int = 4,
    deals: int | None = None,
    seed: int = 0,
    rounds: int = 1,
    deck: Any = None,
    workers: int | None = None,
    progress: bool = False,
    csv: CsvTarget = None,
    records: PathLike | None = None,
    record_deals: int = 1,
) -> CrossPlayResult:
    """Each entrant alone at a table of each other one, then all at mixed tables, for ratings.

    Every table plays the same deals. The other arguments are those of `play_table`.
    """
    specs = check_list("the entrants", entrants, 2, MAX_ENTRANTS)
    rules = Rules(num_players, rounds, deck)
    run = Run(load_entrants(specs), seed, workers, progress, csv, records, record_deals)
    everyone = range(len(specs))
    pairs = {pair: run.add_pairing(rules, deals, *pair) for pair in permutations(everyone, 2)}
    mixed = run.add("mixed", rules, deals, everyone, None)
    arguments = [*(entrant.spec for entrant in run.entrants), "--players", rules.num_players]
    setup = run.setup(arguments + ([] if deals is None else ["--deals", deals]))
    tallies = run.play(setup)
    pairings = {pair: _pairing(run, table, tallies[table]) for pair, table in pairs.items()}
    par = 1 / rules.num_players
    return CrossPlayResult(
        setup,
        run.wins({mixed: tallies[mixed]}),
        players=rules.num_players,
        matrix=[
            [par if i == j else pairings[i, j].alone.win_share.mean for j in everyone]
            for i in everyone
        ],
        pairings=list(pairings.values()),
        mixed=tallies[mixed].summary(mixed, run.names),
    )


def benchmark(
    entrant: PolicySpec,
    *,
    num_players: int | Iterable[int] | None = None,
    deals: int | None = None,
    seed: int = 0,
    rounds: int = 1,
    deck: Any = None,
    workers: int | None = None,
    progress: bool = False,
    csv: CsvTarget = None,
    records: PathLike | None = None,
    record_deals: int = 1,
) -> BenchmarkResult:
    """`entrant` against every bot, in both directions, at each table size that it supports.

    The defaults are the standard setting. Tables where `search` sits play at most 125 of the
    `deals`, or an eighth of them if that is more. The other arguments are those of `play_table`.
    """
    deals = DEALS if deals is None else check_int("deals", deals, 1, MAX_DEALS)
    search_deals = min(deals, max(SEARCH_DEALS, deals * SEARCH_DEALS // DEALS))
    entrants = load_entrants([entrant, *BENCHMARK_BOTS])
    run = Run(entrants, seed, workers, progress, csv, records, record_deals)
    supported, unsupported = _table_sizes(entrants[0].policy, rounds, deck)
    sizes = _chosen_sizes(num_players, supported, unsupported)
    alone, challengers = [], []
    for size in sizes:
        for bot in range(1, len(entrants)):
            count = search_deals if run.searches([0, bot]) else deals
            alone.append(run.add_pairing(supported[size], count, 0, bot))
            challengers.append(run.add_pairing(supported[size], count, bot, 0))
    narrowed = sizes != list(supported)
    arguments: list[object] = [entrants[0].spec]
    arguments += [word for size in sizes if narrowed for word in ("--players", size)]
    setup = run.setup(arguments + ([] if deals == DEALS else ["--deals", deals]))
    changed = {
        "players": narrowed,
        "deals": deals != DEALS,
        "seed": setup.seed != 0,
        "rounds": setup.rounds != 1,
        "deck": setup.deck is not None,
    }
    tallies = run.play(setup)
    return BenchmarkResult(
        setup,
        run.wins(tallies),
        benchmark_version=BENCHMARK_VERSION,
        standard=not any(changed.values()),
        changed=[setting for setting, differs in changed.items() if differs],
        players=sizes,
        unsupported={size: str(error) for size, error in unsupported.items()},
        worst_alone=_headline(run, {table: tallies[table] for table in alone}, lowest=True),
        best_challenger=_headline(run, {t: tallies[t] for t in challengers}, lowest=False),
        alone=[_pairing(run, table, tallies[table]) for table in alone],
        challengers=[_pairing(run, table, tallies[table]) for table in challengers],
    )


def _table_sizes(
    policy: Policy, rounds: int, deck: Any
) -> tuple[dict[int, Rules], dict[int, InputError]]:
    """The rules of each size that `policy` plays, and the refusal of each other size."""
    cards = Rules(MIN_PLAYERS, rounds, deck).deck
    supported, unsupported = {}, {}
    for size in range(MIN_PLAYERS, MAX_PLAYERS + 1):
        try:
            check_rules(policy, rules := Rules(size, rounds, cards))
            supported[size] = rules
        except InputError as error:
            unsupported[size] = error
    return supported, unsupported


def _chosen_sizes(
    asked: Any, supported: dict[int, Rules], unsupported: dict[int, InputError]
) -> list[int]:
    if asked is None:
        asked = list(supported) or MIN_PLAYERS  # where it plays none, one refusal says why
    listed = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else []
    sizes = {check_int("num_players", n, MIN_PLAYERS, MAX_PLAYERS) for n in listed or [asked]}
    if refused := sizes & unsupported.keys():
        raise unsupported[min(refused)]
    return sorted(sizes)


def _pairing(run: Run, table: Matchup, tally: Tally) -> Pairing:
    summary = tally.summary(table, run.names)
    alone, others = summary.entrants
    return Pairing(summary.players, summary.deals, alone, others, summary.differences[0])


def _headline(run: Run, tallies: dict[Matchup, Tally], *, lowest: bool) -> Headline:
    """The lone seat's lowest or highest result over these tables.

    The true minimum is below all low ends only if its own interval misses, but any table's bad
    luck can pull the high end down. So that end shares its chance of error between the tables
    (Bonferroni). The maximum mirrors this.
    """

    def results(tail: float) -> dict[Matchup, Estimate]:
        return {
            table: tally.win_share(table, 0, tail).times(table.rules.num_players)
            for table, tally in tallies.items()
        }

    single, joint = results(TAIL), results(TAIL / len(tallies))
    extreme, lows, highs = (min, single, joint) if lowest else (max, joint, single)
    table = extreme(single, key=lambda table: single[table].mean)
    estimate = Estimate(
        single[table].mean,
        extreme(result.low for result in lows.values()),
        extreme(result.high for result in highs.values()),
    )
    return Headline(estimate, run.names[max(table.members)], table.rules.num_players)
