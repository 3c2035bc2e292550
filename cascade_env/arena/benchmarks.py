"""The standard benchmarks. Any change to one's opponents, deals or headlines makes a new one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any, Literal, Unpack, overload

from cascade_env.arena import paired
from cascade_env.arena.comparing import plan_benchmark_2
from cascade_env.arena.findings import BenchmarkLead, Headline, Scenario
from cascade_env.arena.gain import searched_share
from cascade_env.arena.headlines import headline
from cascade_env.arena.intervals import UNKNOWN, Estimate, Sample, mean_of
from cascade_env.arena.options import DEALS, SEARCH_DEALS, Options, check_options, rules_of
from cascade_env.arena.planning import ALL_SIZES, Layout, Schedule, Series, Sizes
from cascade_env.arena.results.base import Result
from cascade_env.arena.results.benchmarks import BenchmarkResult, CardResult
from cascade_env.arena.results.comparisons import Comparison, JointResult
from cascade_env.arena.seeds import Planned, Study, over_seeds
from cascade_env.bots import LADDER, SPECIALISTS
from cascade_env.errors import InputError, check_choice, check_int
from cascade_env.game.rules import MIN_PLAYERS, TABLE_SIZES, Rules
from cascade_env.policies.population import Opponent
from cascade_env.policies.provenance import populations_met

BENCHMARK_BOTS = (*LADDER, *SPECIALISTS)
HELD_OUT = "test-v1"
#: The scenarios that `overall` averages, the standard ones, and all.
SCORED = ("bots", "strangers", "adaptation")
STANDARD = ("bots", "challengers", "strangers", "adaptation")
SCENARIOS = (*STANDARD, "exploitability")

Names = str | Iterable[str] | None
Several = list[Any] | tuple[Opponent, ...]


class _Keywords(Options, total=False):
    num_players: Sizes
    scenarios: Names
    among: Opponent | None


@overload
def benchmark(
    entrant: Opponent | Several, *, version: Literal[2], **options: Unpack[_Keywords]
) -> Comparison: ...
@overload
def benchmark(
    entrant: Several, *, version: Literal[0, 1] = 0, **options: Unpack[_Keywords]
) -> JointResult: ...
@overload
def benchmark(
    entrant: Opponent, *, version: Literal[1], **options: Unpack[_Keywords]
) -> CardResult: ...
@overload
def benchmark(
    entrant: Opponent, *, version: Literal[0] = 0, **options: Unpack[_Keywords]
) -> BenchmarkResult: ...
@overload
def benchmark(
    entrant: Opponent | Several, *, version: int, **options: Unpack[_Keywords]
) -> Result: ...
def benchmark(
    entrant: Opponent | Several,
    *,
    version: int = 0,
    num_players: Sizes = None,
    scenarios: Names = None,
    among: Opponent | None = None,
    **options: Unpack[Options],
) -> Result:
    """Play one entrant, or several on the same deals, through a benchmark at each table size.

    The defaults are the standard setting. It stops and continues as `play_table` does.

    Args:
        entrant: A `Population`, or anything that `load_policy` takes; or a list of 1 to 32. A
            study's folder is a list of its variants, whose figures are means over training seeds.
        version: 0 plays every bot in both directions, and 1 adds play among `test-v1`. Version 2
            plays five-round matches among `test-v2`, and measures adaptation.
        num_players: One table size or several. The default is all that each entrant supports.
        scenarios: For version 1, some of "bots", "challengers", "strangers", "adaptation" and
            "exploitability". The default, "standard", stands for the first four.
        among: For version 2, the opponents to play in place of `test-v2`.
        **options: In version 2, `deals` are those of each table size. They scale the other
            versions: a table where a player searches plays at most 125 of them, or an eighth if
            that is more, and "strangers" plays four times as many.

    Returns:
        For version 2 a `Comparison`. Otherwise a `JointResult` for a list, and for one entrant a
        `BenchmarkResult`, which for version 1 is a `CardResult`.
    """
    is_list = isinstance(entrant, list | tuple)
    asked = {"version": version, "num_players": num_players, "scenarios": scenarios, "among": among}
    entrants, joint = entrant if is_list else [entrant], is_list or bool(Study.named_by(entrant))
    return over_seeds(plan_benchmark, entrants, options, joint=joint, **asked)


def plan_benchmark(
    entrants: Sequence[Opponent],
    options: Options,
    *,
    version: int,
    num_players: Sizes,
    scenarios: Names = None,
    among: Opponent | None,
    joint: bool = True,
) -> Planned:
    """Check and lay out `benchmark`, without playing it."""
    version = check_int("The benchmark's version", version, 0, 2)
    if scenarios is not None and version != 1:
        raise InputError("Only benchmark 1 has scenarios. Add --benchmark 1.")
    if version == 2:
        return plan_benchmark_2(entrants, among, num_players, options)
    if among is not None:
        raise InputError(
            f"Benchmark {version} has fixed opponents. Use --among alone, or with --benchmark 2."
        )
    options = check_options(options)
    asked = _check_scenarios(options, scenarios) if version else list(STANDARD[:2])
    stages = [[s for s in one if s.scenario in asked] for one in _stages(options["deals"] or DEALS)]
    opponents = {name: name for name in (*BENCHMARK_BOTS, *[HELD_OUT] * version)}
    layout = Layout(entrants, opponents, stages, num_players, options, fixed=True)
    return partial(_play, layout, version, asked, joint)


def _stages(deals: int) -> list[list[Series]]:
    """Every scenario of benchmarks 0 and 1."""
    few = min(deals, max(SEARCH_DEALS, deals * SEARCH_DEALS // DEALS))
    with_bots = []
    for bot in BENCHMARK_BOTS:
        sizes = TABLE_SIZES if bot.startswith("search") else ALL_SIZES  # it plays no two players
        alone = Series("bots", bot, (deals, few), sizes=sizes)
        with_bots += [alone, alone._replace(scenario="challengers", role="challenged")]
    return [
        with_bots,
        [Series("strangers", HELD_OUT, (4 * deals, 4 * few), stream="strangers")],
        [Series("adaptation", HELD_OUT, (deals, few), stream="adaptation", rounds=5)],
        [Series("exploitability", "", (deals, few), role="exploited")],
    ]


def _play(layout: Layout, version: int, asked: list[str], joint: bool, lasting: bool) -> Result:
    run, schedules = layout.run, layout.schedules
    flags: list[object] = ["--benchmark", version] * (version or len(schedules) > 1)
    flags += sorted((_flags(one, version, asked) for one in schedules), key=len)[-1]
    setup = run.play([*layout.specs, *flags], lasting=lasting)
    results = [_result(layout, one, version, asked) for one in schedules]
    if not joint:
        return run.deliver(results[0])
    leads = [_lead(*pair, version, asked) for pair in combinations(schedules, 2)]
    return run.deliver(JointResult(setup, run.interrupted, [], version, results, leads))


def _flags(one: Schedule, version: int, asked: list[str]) -> list[object]:
    """Those that depart from the standard setting, less the seed and the rules."""
    flags: list[object] = []
    if version and asked != list(STANDARD):
        flags += [word for name in asked for word in ("--scenario", name)]
    if {*one.sizes, *one.unsupported} != set(TABLE_SIZES):
        flags += [word for size in one.sizes for word in ("--players", size)]
    return flags + (
        [] if (deals := one.run.options["deals"]) in (None, DEALS) else ["--deals", deals]
    )


def _result(layout: Layout, one: Schedule, version: int, asked: list[str]) -> BenchmarkResult:
    """What the entrant would have got alone."""
    run, entrant, places = layout.run, one.entrant, [one.place, *layout.places.values()]
    arguments = [
        entrant.spec.text,
        *["--benchmark", version] * version,
        *_flags(one, version, asked),
    ]
    setup = run.setup(arguments, {place: one.names[place] for place in places}, one.sizes)
    changed = {
        "players": one.sizes != list(TABLE_SIZES),
        "deals": run.options["deals"] not in (None, DEALS),
        "seed": setup.seed != 0,
        "rounds": setup.rounds != 1,
        "deck": setup.deck is not None,
        **dict.fromkeys(setup.variant, True),
        "scenarios": version and not set(asked) >= set(STANDARD),
        f"knows {HELD_OUT}": version and HELD_OUT in populations_met(entrant.policy, entrant.spec),
        "informed": entrant.informed,
        "interrupted": run.interrupted,
    }
    # The better player wins a match more often than a round, so ratings never pool the two.
    own = [table for table in run.tables if one.place in table.members]
    wins = run.wins(t for t in own if t.rules.rounds == own[0].rules.rounds and not t.budget)
    result = BenchmarkResult(
        setup,
        run.interrupted,
        wins[:, places][:, :, places],
        benchmark_version=version,
        standard=not any(changed.values()),
        changed=[setting for setting, differs in changed.items() if differs],
        players=one.sizes,
        unsupported=one.unsupported,
        worst_alone=_headline(one, "bots"),
        best_challenger=_headline(one, "challengers"),
        alone=one.pairings("bots"),
        challengers=one.pairings("challengers"),
    )
    if not version:
        return result
    rows = {name: _scenario(one, name) for name in asked if name != "challengers"}
    mean = overall({name: row.times_par for name, row in rows.items()})
    return CardResult(**vars(result), overall=mean, scenarios=rows)


def _lead(first: Schedule, second: Schedule, version: int, asked: list[str]) -> BenchmarkLead:
    names = first.entrant.name, second.entrant.name
    ours, theirs = first.outcomes("bots"), second.outcomes("bots")
    by_bot = paired.by_part(paired.minus(ours, theirs), signed=True)
    if not version:
        return BenchmarkLead(*names, paired.lead_in_worst_case(ours, theirs), {}, by_bot)
    rows = {"bots": paired.lead_in_worst_cases(ours, theirs)} if ours else {}
    for name in filter(asked.__contains__, SCORED[1:]):
        leads = paired.minus(first.outcomes(name), second.outcomes(name))
        rows[name] = paired.times_par(leads, signed=True)
    return BenchmarkLead(*names, overall_lead(rows), rows, by_bot)


def overall_lead(rows: Mapping[str, Estimate]) -> Estimate:
    """`overall` for differences, of which that of two worst cases may be biased either way."""
    bots, *held_out = (rows.get(name, UNKNOWN) for name in SCORED)
    return paired.mean_end_by_end([bots, *[mean_of(held_out)] * len(held_out)])


def overall(rows: Mapping[str, Estimate]) -> Estimate:
    return mean_of([rows[name] for name in SCORED]) if rows.keys() >= set(SCORED) else UNKNOWN


def _check_scenarios(options: Options, scenarios: Names) -> list[str]:
    """The scenarios of benchmark 1 to play, in their order."""
    if rules_of(options, MIN_PLAYERS) != Rules(MIN_PLAYERS):
        raise InputError(
            "Benchmark 1 sets its own rounds and deck, and has no variants. Leave them out."
        )
    if isinstance(scenarios, str) or not isinstance(scenarios, Iterable):
        scenarios = ["standard"] if scenarios is None else str(scenarios).split(",")
    names = {check_choice("A scenario", name, ["standard", *SCENARIOS]) for name in scenarios}
    if not names:
        raise InputError(f"scenarios is empty. Name some of {', '.join(SCENARIOS)}.")
    names.update(STANDARD if "standard" in names else ())
    return [name for name in SCENARIOS if name in names]


def _headline(one: Schedule, scenario: str, sizes: Collection[int] = ALL_SIZES) -> Headline:
    tables = [table for cell, table in one.tables[scenario].items() if cell.players in sizes]
    return headline(one.names, tables, one.run.sums, lowest=scenario == "bots")


def _scenario(one: Schedule, name: str) -> Scenario:
    by_size = {}
    for size, table in {cell.players: table for cell, table in one.tables[name].items()}.items():
        sums = one.run.sums[table]
        if name == "bots":
            by_size[size] = _headline(one, name, [size]).times_par
        elif table.budget:
            by_size[size] = searched_share(size, Sample(*sums.searched)).times(size)
        else:
            by_size[size] = sums.win_share(table, 0).times(size)
    pairings = one.pairings(name) if name in ("strangers", "adaptation") else []
    rounds = zip(*(pairing.alone.by_round for pairing in pairings), strict=True)
    rises = [pairing.alone.rise for pairing in pairings if pairing.alone.rise]
    mean, rise = mean_of(list(by_size.values())), mean_of(rises) if rises else None
    return Scenario(mean, by_size, pairings, list(map(mean_of, rounds)), rise)
