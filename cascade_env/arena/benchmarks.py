"""The standard benchmarks. Any change to one's opponents, deals or headlines makes a new one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, product
from typing import Literal, Unpack, overload

from cascade_env.arena.blocks import Matchup
from cascade_env.arena.exploitability import DEFAULTS, add_search, searched_share
from cascade_env.arena.findings import Scenario
from cascade_env.arena.headlines import headline
from cascade_env.arena.intervals import UNKNOWN, Estimate, Sample, mean_of
from cascade_env.arena.options import DEALS, SEARCH_DEALS, Options
from cascade_env.arena.results.benchmarks import BenchmarkResult, CardResult
from cascade_env.arena.run import Run
from cascade_env.bots import LADDER, SPECIALISTS
from cascade_env.errors import InputError, check_choice, check_int
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS, Rules
from cascade_env.policies import check_rules
from cascade_env.policies.population import Opponent
from cascade_env.policies.provenance import populations_met

BENCHMARK_BOTS = (*LADDER, *SPECIALISTS)
HELD_OUT = "test-v1"
SIZES = range(MIN_PLAYERS, MAX_PLAYERS + 1)
#: The scenarios that `overall` averages, the standard ones, and all.
SCORED = ("bots", "strangers", "adaptation")
STANDARD = ("bots", "challengers", "strangers", "adaptation")
SCENARIOS = (*STANDARD, "exploitability")

Sizes = int | Iterable[int] | None
Names = str | Iterable[str] | None


class _BenchmarkOptions(Options, total=False):
    num_players: Sizes
    scenarios: Names


@overload
def benchmark(
    entrant: Opponent, *, version: Literal[1], **options: Unpack[_BenchmarkOptions]
) -> CardResult: ...
@overload
def benchmark(
    entrant: Opponent, *, version: int = 0, **options: Unpack[_BenchmarkOptions]
) -> BenchmarkResult: ...
def benchmark(
    entrant: Opponent,
    *,
    version: int = 0,
    num_players: Sizes = None,
    scenarios: Names = None,
    **options: Unpack[Options],
) -> BenchmarkResult:
    """Play `entrant` against every bot, in both directions, at each table size.

    The defaults are the standard setting. It stops and continues as `play_table` does.

    Args:
        entrant: A `Population`, or anything that `load_policy` takes.
        version: 0, or 1 to add play among held-out opponents.
        num_players: One table size or several. The default is all that the entrant supports.
        scenarios: For version 1, some of "bots", "challengers", "strangers", "adaptation" and
            "exploitability". The default, "standard", stands for the first four.
        **options: `deals` scales the benchmark. A table where a player searches plays at most 125
            of them, or an eighth if that is more, and "strangers" plays four times as many.

    Returns:
        A `BenchmarkResult`, which for version 1 is a `CardResult`.
    """
    version = check_int("The benchmark's version", version, 0, 1)
    run = Run([entrant, *BENCHMARK_BOTS, *[HELD_OUT] * version], options)
    asked, first = _check_scenarios(run, version, scenarios), run.entrants[0]
    refusals = _refusals(run)
    sizes, deals = _chosen_sizes(num_players, refusals), run.options["deals"] or DEALS
    tables = _add_tables(run, asked, sizes, deals)
    arguments: list[object] = [first.spec.text, *["--benchmark", version] * version]
    if version and asked != list(STANDARD):
        arguments += [word for name in asked for word in ("--scenario", name)]
    if len(sizes) + len(refusals) < len(SIZES):
        arguments += [word for size in sizes for word in ("--players", size)]
    knows = version and HELD_OUT in populations_met(first.policy, first.spec)
    setup = run.play(arguments + ([] if deals == DEALS else ["--deals", deals]))
    changed = {
        "players": len(sizes) < len(SIZES),
        "deals": deals != DEALS,
        "seed": setup.seed != 0,
        "rounds": setup.rounds != 1,
        "deck": setup.deck is not None,
        "scenarios": version and not set(asked) >= set(STANDARD),
        f"knows {HELD_OUT}": knows,
        "interrupted": run.interrupted,
    }
    # A match is won more often by the better player than a round is, so ratings never pool the two.
    rated = [t for t in run.tables if t.rules.rounds == run.tables[0].rules.rounds and not t.budget]
    result = BenchmarkResult(
        setup,
        run.interrupted,
        run.wins(rated),
        benchmark_version=version,
        standard=not any(changed.values()),
        changed=[setting for setting, differs in changed.items() if differs],
        players=sizes,
        unsupported={size: str(error) for size, error in refusals.items()},
        worst_alone=headline(run.names, tables["bots"], run.sums, lowest=True),
        best_challenger=headline(run.names, tables["challengers"], run.sums, lowest=False),
        alone=run.pairings(tables["bots"]),
        challengers=run.pairings(tables["challengers"]),
    )
    if version:
        rows = {name: _scenario(run, name, tables[name]) for name in asked if name != "challengers"}
        mean = overall({name: row.times_par for name, row in rows.items()})
        result = CardResult(**vars(result), overall=mean, scenarios=rows)
    return run.deliver(result)


def overall(rows: Mapping[str, Estimate]) -> Estimate:
    return mean_of([rows[name] for name in SCORED]) if rows.keys() >= set(SCORED) else UNKNOWN


def _check_scenarios(run: Run, version: int, scenarios: Names) -> list[str]:
    """The scenarios to play, in their order."""
    if not version:
        if scenarios is not None:
            raise InputError("Only benchmark 1 has scenarios. Add --benchmark 1.")
        return list(STANDARD[:2])
    if run.rules(MIN_PLAYERS) != Rules(MIN_PLAYERS):
        raise InputError("Benchmark 1 sets its own rounds and deck. Leave them out.")
    if isinstance(scenarios, str) or not isinstance(scenarios, Iterable):
        scenarios = ["standard"] if scenarios is None else str(scenarios).split(",")
    names = {check_choice("A scenario", name, ["standard", *SCENARIOS]) for name in scenarios}
    if not names:
        raise InputError(f"scenarios is empty. Name some of {', '.join(SCENARIOS)}.")
    names.update(STANDARD if "standard" in names else ())
    return [name for name in SCENARIOS if name in names]


def _refusals(run: Run) -> dict[int, InputError]:
    """Why the entrant cannot play some table sizes."""
    refusals = {}
    for size in SIZES:
        try:
            check_rules(run.entrants[0].policy, run.rules(size))
        except InputError as error:
            refusals[size] = error
    return refusals


def _chosen_sizes(asked: Sizes, refusals: dict[int, InputError]) -> list[int]:
    if asked is None:  # where it plays none, one refusal says why
        asked = [size for size in SIZES if size not in refusals] or MIN_PLAYERS
    listed = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else []
    given: Sequence[object] = listed or [asked]
    sizes = {check_int("num_players", size, MIN_PLAYERS, MAX_PLAYERS) for size in given}
    if refused := sizes & refusals.keys():
        raise refusals[min(refused)]
    return sorted(sizes)


def _add_tables(
    run: Run, asked: Sequence[str], sizes: Sequence[int], deals: int
) -> dict[str, list[Matchup]]:
    """Each scenario's tables. The run's entrants are the entrant, the bots and `HELD_OUT`."""
    few = min(deals, max(SEARCH_DEALS, deals * SEARCH_DEALS // DEALS))
    own = few if run.entrants[0].searches else deals
    tables: dict[str, list[Matchup]] = {name: [] for name in SCENARIOS}
    games, held_out = [run.rules(size) for size in sizes], len(run.names) - 1
    for rules, bot in product(games, range(1, 1 + len(BENCHMARK_BOTS))):
        count = few if run.entrants[bot].searches else own
        for name, pair in ("bots", (0, bot)), ("challengers", (bot, 0)):
            if name in asked:
                tables[name].append(run.add_pairing(rules, *pair, count))
    for name, rounds, count in ("strangers", 1, 4 * own), ("adaptation", 5, own):
        if name in asked:
            matches = (replace(rules, rounds=rounds) for rules in games)
            tables[name] = [run.add_pairing(rules, 0, held_out, count, name) for rules in matches]
    for rules in games if "exploitability" in asked else ():
        count = min(own, DEFAULTS[rules.num_players][0])
        tables["exploitability"].append(add_search(run, rules, count))
    return tables


def _scenario(run: Run, name: str, tables: list[Matchup]) -> Scenario:
    by_size = {}
    for size, group in groupby(tables, lambda table: table.rules.num_players):
        table, *others = group
        if name == "bots":
            by_size[size] = headline(run.names, [table, *others], run.sums, lowest=True).times_par
        elif table.budget:
            by_size[size] = searched_share(size, Sample(*run.sums[table].searched)).times(size)
        else:
            by_size[size] = run.sums[table].win_share(table, 0).times(size)
    pairings = run.pairings(tables) if name in ("strangers", "adaptation") else []
    rounds = zip(*(pairing.alone.by_round for pairing in pairings), strict=True)
    rises = [pairing.alone.rise for pairing in pairings if pairing.alone.rise]
    mean, rise = mean_of(list(by_size.values())), mean_of(rises) if rises else None
    return Scenario(mean, by_size, pairings, list(map(mean_of, rounds)), rise)
