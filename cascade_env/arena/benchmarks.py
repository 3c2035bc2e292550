"""The standard benchmarks. Any change to one's opponents, deals or headlines makes a new one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, groupby, product
from typing import Any, Literal, Unpack, overload

from cascade_env.arena import paired
from cascade_env.arena.blocks import Matchup
from cascade_env.arena.comparing import benchmark_2
from cascade_env.arena.entrants import MAX_ENTRANTS, check_list
from cascade_env.arena.exploitability import DEFAULTS, add_search, searched_share
from cascade_env.arena.findings import BenchmarkLead, Scenario
from cascade_env.arena.headlines import headline
from cascade_env.arena.intervals import UNKNOWN, Estimate, Sample, mean_of
from cascade_env.arena.options import DEALS, SEARCH_DEALS, Options
from cascade_env.arena.paired import Cell, Cells
from cascade_env.arena.results.base import Result
from cascade_env.arena.results.benchmarks import BenchmarkResult, CardResult
from cascade_env.arena.results.comparisons import Comparison, JointResult
from cascade_env.arena.run import Run
from cascade_env.arena.seeds import over_seeds
from cascade_env.arena.sizes import Sizes, choose_sizes, reusable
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


class _Settings(Options, total=False):
    num_players: Sizes
    scenarios: Names
    among: Opponent | None


@overload
def benchmark(
    entrant: Opponent | Several, *, version: Literal[2], **options: Unpack[_Settings]
) -> Comparison: ...
@overload
def benchmark(
    entrant: Several, *, version: Literal[0, 1] = 0, **options: Unpack[_Settings]
) -> JointResult: ...
@overload
def benchmark(
    entrant: Opponent, *, version: Literal[1], **options: Unpack[_Settings]
) -> CardResult: ...
@overload
def benchmark(
    entrant: Opponent, *, version: Literal[0] = 0, **options: Unpack[_Settings]
) -> BenchmarkResult: ...
@overload
def benchmark(
    entrant: Opponent | Several, *, version: int, **options: Unpack[_Settings]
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
    version, sizes = check_int("The benchmark's version", version, 0, 2), reusable(num_players)
    is_list = isinstance(entrant, list | tuple)
    entrants = check_list("the entrants", entrant if is_list else [entrant], 1, MAX_ENTRANTS)
    settings = {"version": version, "num_players": sizes, "scenarios": scenarios, "among": among}
    if of_study := over_seeds(benchmark, entrants, {**settings, **options}):
        return of_study
    if scenarios is not None and version != 1:
        raise InputError("Only benchmark 1 has scenarios. Add --benchmark 1.")
    if version == 2:
        return benchmark_2(entrants, among, sizes, options)
    if among is not None:
        raise InputError(
            f"Benchmark {version} has fixed opponents. Use --among alone, or with --benchmark 2."
        )
    run = Run([*entrants, *BENCHMARK_BOTS, *[HELD_OUT] * version], options, keeps_deals=is_list)
    asked = _check_scenarios(run, scenarios) if version else list(STANDARD[:2])
    opponents = range(len(entrants), len(run.entrants))
    plans = [
        _Plan(run.part([place, *opponents]), version, asked, sizes)
        for place in range(len(entrants))
    ]
    specs = [one.spec.text for one in run.entrants[: len(entrants)]]
    flags: list[object] = ["--benchmark", version] * (version or len(entrants) > 1)
    flags += sorted((plan.settings for plan in plans), key=len)[-1]
    setup = run.play_parts([plan.run for plan in plans], [*specs, *flags])
    results = [plan.result() for plan in plans]
    if not is_list:
        return run.deliver(results[0])
    leads = [first.lead_over(second) for first, second in combinations(plans, 2)]
    return run.deliver(JointResult(setup, run.interrupted, [], version, results, leads))


class _Plan:
    """One entrant's tables in benchmark 0 or 1, and after the run its findings."""

    def __init__(self, run: Run, version: int, asked: list[str], sizes: Sizes) -> None:
        self.run, self._version, self._asked = run, version, asked
        self._sizes, self._unsupported = choose_sizes(run, [0], sizes)
        entrant, self._deals = run.entrants[0], run.options["deals"] or DEALS
        self._tables = _add_tables(run, asked, self._sizes, self._deals)
        #: The flags that depart from the standard setting, less the seed and the rules.
        self.settings: list[object] = []
        if version and asked != list(STANDARD):
            self.settings += [word for name in asked for word in ("--scenario", name)]
        if {*self._sizes, *self._unsupported} != set(TABLE_SIZES):
            self.settings += [word for size in self._sizes for word in ("--players", size)]
        self.settings += [] if self._deals == DEALS else ["--deals", self._deals]
        flags = ["--benchmark", version] * version
        self._setup = run.setup([entrant.spec.text, *flags, *self.settings])
        self._knows = version and HELD_OUT in populations_met(entrant.policy, entrant.spec)

    def result(self) -> BenchmarkResult:
        run, setup, tables, asked = self.run, self._setup, self._tables, self._asked
        changed = {
            "players": self._sizes != list(TABLE_SIZES),
            "deals": self._deals != DEALS,
            "seed": setup.seed != 0,
            "rounds": setup.rounds != 1,
            "deck": setup.deck is not None,
            **dict.fromkeys(setup.variant, True),
            "scenarios": self._version and not set(asked) >= set(STANDARD),
            f"knows {HELD_OUT}": self._knows,
            "informed": run.entrants[0].informed,
            "interrupted": run.interrupted,
        }
        # The better player wins a match more often than a round, so ratings never pool the two.
        rounds = run.tables[0].rules.rounds
        result = BenchmarkResult(
            setup,
            run.interrupted,
            run.wins(t for t in run.tables if t.rules.rounds == rounds and not t.budget),
            benchmark_version=self._version,
            standard=not any(changed.values()),
            changed=[setting for setting, differs in changed.items() if differs],
            players=self._sizes,
            unsupported=self._unsupported,
            worst_alone=headline(run.names, tables["bots"], run.sums, lowest=True),
            best_challenger=headline(run.names, tables["challengers"], run.sums, lowest=False),
            alone=run.pairings(tables["bots"]),
            challengers=run.pairings(tables["challengers"]),
        )
        if not self._version:
            return result
        rows = {name: _scenario(run, name, tables[name]) for name in asked if name != "challengers"}
        mean = overall({name: row.times_par for name, row in rows.items()})
        return CardResult(**vars(result), overall=mean, scenarios=rows)

    def lead_over(self, other: "_Plan") -> BenchmarkLead:
        names = self.run.names[0], other.run.names[0]
        ours, theirs = self._cells("bots"), other._cells("bots")
        by_bot = paired.by_part(paired.minus(ours, theirs), signed=True)
        if not self._version:
            return BenchmarkLead(*names, paired.lead_in_worst_case(ours, theirs), {}, by_bot)
        rows = {"bots": paired.lead_in_worst_cases(ours, theirs)} if ours else {}
        for name in filter(self._asked.__contains__, SCORED[1:]):
            leads = paired.minus(self._cells(name), other._cells(name))
            rows[name] = paired.times_par(leads, signed=True)
        return BenchmarkLead(*names, overall_lead(rows), rows, by_bot)

    def _cells(self, scenario: str) -> Cells:
        run = self.run
        return {
            Cell(t.rules.num_players, run.entrants[t.members[1]].spec.label): run.sums[t].outcomes
            for t in self._tables[scenario]
        }


def overall_lead(rows: Mapping[str, Estimate]) -> Estimate:
    """`overall` for differences, of which that of two worst cases may be biased either way."""
    bots, *held_out = (rows.get(name, UNKNOWN) for name in SCORED)
    return paired.mean_end_by_end([bots, *[mean_of(held_out)] * len(held_out)])


def overall(rows: Mapping[str, Estimate]) -> Estimate:
    return mean_of([rows[name] for name in SCORED]) if rows.keys() >= set(SCORED) else UNKNOWN


def _check_scenarios(run: Run, scenarios: Names) -> list[str]:
    """The scenarios of benchmark 1 to play, in their order."""
    if run.rules(MIN_PLAYERS) != Rules(MIN_PLAYERS):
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


def _add_tables(
    run: Run, asked: Sequence[str], sizes: Sequence[int], deals: int
) -> dict[str, list[Matchup]]:
    """Each scenario's tables. The run's entrants are the entrant, the bots and `HELD_OUT`."""
    few = min(deals, max(SEARCH_DEALS, deals * SEARCH_DEALS // DEALS))
    own = few if run.entrants[0].searches else deals
    tables: dict[str, list[Matchup]] = {name: [] for name in SCENARIOS}
    games, held_out = [run.rules(size) for size in sizes], len(run.names) - 1
    for rules, bot in product(games, range(1, 1 + len(BENCHMARK_BOTS))):
        if rules.num_players not in TABLE_SIZES and run.entrants[bot].searches:
            continue  # the bot `search` does not play two players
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
