"""The three ways to measure policies: one line-up, cross-play, and the standard benchmarks."""

from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import Any

from cascade_env._support.files import PathLike
from cascade_env.arena import card
from cascade_env.arena.entrants import check_list, load_entrants
from cascade_env.arena.headlines import headline
from cascade_env.arena.results import (
    BenchmarkResult,
    CardResult,
    CrossPlayResult,
    TableResult,
)
from cascade_env.arena.run import DEALS, MAX_DEALS, SEARCH_DEALS, CsvTarget, Run
from cascade_env.bots import LADDER, SPECIALISTS
from cascade_env.engine.policy import Policy
from cascade_env.errors import InputError, check_int
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS, Rules
from cascade_env.policies import check_rules
from cascade_env.policies.population import Opponent

#: The default version. Any change to one's opponents, deals or headlines makes a new one.
BENCHMARK_VERSION = 0
BENCHMARK_BOTS = (*LADDER, *SPECIALISTS)
MAX_ENTRANTS = 32


def play_table(
    lineup: Sequence[Opponent],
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
    """Play one line-up: a `Population`, or anything that `load_policy` takes, for each seat.

    Each deal is played once per rotation of the line-up. `deals` defaults to 1,000, or to 125 at
    a table where `search` sits. `workers` (default: one per core) changes no result. `csv` is a
    path or binary file that gets every game, and `records` a folder that gets the games of each
    table's first `record_deals` deals. A policy that fails raises `PolicyError`.

    After Ctrl-C, or an `OSError` in writing, the exception's `result` holds the finished deals.
    """
    specs = check_list("the line-up, one per seat", lineup, MIN_PLAYERS, MAX_PLAYERS)
    rules = Rules(len(specs), rounds, deck)
    run = Run(load_entrants(specs), seed, workers, progress, csv, records, record_deals)
    seats = tuple(range(len(specs)))
    table = run.add("line-up", rules, deals, seats, seats)
    listed = ",".join(str(entrant.spec) for entrant in run.entrants)
    setup = run.setup(["--table", listed, "--deals", table.deals])
    tallies = run.play(setup)
    summary = tallies[table].summary(table, run.names)
    return run.deliver(TableResult(setup, run.wins(tallies), **vars(summary)))


def cross_play(
    entrants: Sequence[Opponent],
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
    pairings = {pair: run.pairing(table, tallies[table]) for pair, table in pairs.items()}
    par = 1 / rules.num_players
    result = CrossPlayResult(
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
    return run.deliver(result)


def benchmark(
    entrant: Opponent,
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
    version: int = BENCHMARK_VERSION,
    scenarios: str | Iterable[str] | None = None,
) -> Any:
    """`entrant` against every bot, in both directions, at each table size that it supports.

    Version 0 returns a `BenchmarkResult`. Version 1 returns a `CardResult`, and plays these
    `scenarios`: by default "bots", "challengers", "strangers" and "adaptation", and on request
    "exploitability". "standard" stands for those four.

    The defaults are the standard setting. Tables where a search sits play at most 125 of the
    `deals`, or an eighth of them if that is more. The other arguments are those of `play_table`.
    """
    version = check_int("The benchmark's version", version, 0, 1)
    asked = card.check_scenarios(version, scenarios, rounds, deck)
    deals = DEALS if deals is None else check_int("deals", deals, 1, MAX_DEALS)
    search_deals = min(deals, max(SEARCH_DEALS, deals * SEARCH_DEALS // DEALS))
    entrants = load_entrants([entrant, *BENCHMARK_BOTS, *[card.STRANGERS] * version])
    run = Run(entrants, seed, workers, progress, csv, records, record_deals)
    supported, unsupported = _table_sizes(entrants[0].policy, rounds, deck)
    sizes = _chosen_sizes(num_players, supported, unsupported)
    games = [supported[size] for size in sizes]
    alone, challengers = [], []
    for rules in games:
        for bot in range(1, 1 + len(BENCHMARK_BOTS)):
            count = search_deals if run.searches([0, bot]) else deals
            if "bots" in asked:
                alone.append(run.add_pairing(rules, count, 0, bot))
            if "challengers" in asked:
                challengers.append(run.add_pairing(rules, count, bot, 0))
    plan = card.Card(run, asked, games, search_deals if run.searches([0]) else deals)
    arguments: list[object] = [entrants[0].spec, *["--benchmark", version] * version]
    if version and set(asked) != set(card.STANDARD):
        arguments += [word for name in asked for word in ("--scenario", name)]
    if sizes != list(supported):
        arguments += [word for size in sizes for word in ("--players", size)]
    setup = run.setup(arguments + ([] if deals == DEALS else ["--deals", deals]), games)
    tallies = run.play(setup)
    scored = plan.scenarios(tallies, alone, setup.seed, workers, progress)
    changed = {
        "players": len(sizes) < MAX_PLAYERS - MIN_PLAYERS + 1,
        "deals": deals != DEALS,
        "seed": setup.seed != 0,
        "rounds": setup.rounds != 1,
        "deck": setup.deck is not None,
        "scenarios": version and not set(asked) >= set(card.STANDARD),
        f"knows {card.STRANGERS}": version and card.knows_the_strangers(entrants[0]),
        "interrupted": run.stop is not None,
    }
    found: dict[str, Any] = {
        "benchmark_version": version,
        "standard": not any(changed.values()),
        "changed": [setting for setting, differs in changed.items() if differs],
        "players": sizes,
        "unsupported": {size: str(error) for size, error in unsupported.items()},
        "worst_alone": headline(run.names, alone, tallies, lowest=True),
        "best_challenger": headline(run.names, challengers, tallies, lowest=False),
        "alone": [run.pairing(table, tallies[table]) for table in alone],
        "challengers": [run.pairing(table, tallies[table]) for table in challengers],
    }
    if version:
        found |= {"overall": card.overall(scored), "scenarios": scored}
    return run.deliver(
        (CardResult if version else BenchmarkResult)(setup, run.wins(tallies), **found)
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
