"""Write the table of docs/results/coverage.md from benchmarks/results/coverage.json.

With --measure it first simulates every interval again, which takes a few CPU-minutes. It searches
the deals in searched-deals.json again only if that file is missing.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pages
from pages import ROOT, read, script

from cascade_env import Rules, load_policy
from cascade_env._support.files import write_atomic
from cascade_env.arena import comparing, paired
from cascade_env.arena.benchmarks import BENCHMARK_BOTS, overall, overall_lead
from cascade_env.arena.blocks import Block, Matchup, play_block
from cascade_env.arena.exploitability import DEFAULTS, default_budget
from cascade_env.arena.gain import searched_share
from cascade_env.arena.headlines import headline
from cascade_env.arena.intervals import Estimate, Sample, mean_of
from cascade_env.arena.options import DEALS, SEARCH_DEALS
from cascade_env.arena.playing import search
from cascade_env.arena.ratings import fit_ratings
from cascade_env.arena.run import Run
from cascade_env.arena.sums import PARTS, Outcomes, Sums
from cascade_env.engine.scoring import win_shares
from cascade_env.game.rules import TABLE_SIZES

RESULTS, PAGE = ROOT / "benchmarks/results/coverage.json", ROOT / "docs/results/coverage.md"
SEARCHES = ROOT / "benchmarks/results/searched-deals.json"

#: The members of a simulated population.
_OPPONENTS = 100
#: A simulation yields, run after run, each figure's name, its intervals and their true values.
Trials = Iterator[tuple[str, Sequence[Estimate], Sequence[float]]]


def real_games(
    deals: int,
    runs: int,
    *,
    rounds: int = 1,
    mixed: bool = False,
    rated: bool = False,
    last: str = "random",
) -> Trials:
    """Deals that are drawn from a pool of real ones, whose own figures are the truth."""
    bots = "heuristic", "spades", "greedy", last
    members, pool = tuple(range(len(bots))), 20_000 // rounds
    rules = Rules(3 if mixed else len(bots), rounds)
    table = Matchup("", rules, 0, pool, pool, members, None if mixed else members)
    games = play_block(Block(table, 0), list(map(load_policy, bots)), bots, 0)

    def figures(rows: np.ndarray, seed: int) -> dict[str, list[Any]]:
        by_deal = vars(games).keys() - {"records", "replies"}
        drawn = replace(games, **{name: getattr(games, name)[rows] for name in by_deal})
        sums = Sums.of(Block(replace(table, deals=len(rows), seed=seed), 0), drawn)
        if rated:
            ratings = sorted(fit_ratings(bots, sums.wins, seed), key=lambda one: one.name)
            return {"Rating": [one.rating for one in ratings]}
        summary = sums.summary(table, bots)
        found = {
            f"{label} {name.replace('_', ' ')}": [getattr(part, name) for part in parts]
            for label, parts in (("A", summary.entrants), ("A difference in", summary.differences))
            for name in ("win_share", "score", "margin")
        }
        if rounds > 1:
            found["A round's share"] = [r for one in summary.entrants for r in one.by_round]
            found["`rise`"] = [one.rise for one in summary.entrants]
        return found

    truths, rng = figures(np.arange(pool), 0), np.random.default_rng(0)
    for run in range(runs):
        for name, found in figures(rng.integers(pool, size=deals), run).items():
            yield name, found, [truth.mean for truth in truths[name]]


class _Binomial(NamedTuple):
    """In place of a table's `Sums`: a seat wins each of a deal's games with a fixed chance."""

    deals: int
    sample: Sample

    @classmethod
    def draw(
        cls, players: int, deals: int, times_par: float, rng: np.random.Generator
    ) -> "_Binomial":
        return cls(deals, Sample.of(rng.binomial(players, times_par / players, deals) / players))

    def win_share(self, table: object, member: int, tail: float) -> Estimate:
        return self.sample.bounded(0, 1, tail)


def benchmarks(deals: int, runs: int, *, others: float) -> Trials:
    """An entrant wins par against `search`, `others` against other bots, and 1.3 among test-v1."""
    rng, names = np.random.default_rng(0), ["", *BENCHMARK_BOTS]
    plan = {
        Matchup("", Rules(size), 0, 0, 0, (0, place), None): (
            (size, SEARCH_DEALS, 1) if bot == "search" else (size, deals, others)
        )
        for size in TABLE_SIZES
        for place, bot in enumerate(BENCHMARK_BOTS, 1)
    }
    by_size = [[table for table in plan if table.rules.num_players == size] for size in TABLE_SIZES]

    def held_out(count: int) -> Estimate:
        tables = {size: _Binomial.draw(size, count, 1.3, rng) for size in TABLE_SIZES}
        return mean_of([one.sample.bounded(0, 1).times(size) for size, one in tables.items()])

    def rise(size: int) -> Estimate:
        wins = rng.binomial(size, 1.3 / size, (5, deals))
        return Sample.of(wins[1:].mean(axis=0) - wins[0]).bounded(-size, size)

    for _ in range(runs):
        sums: Any = {
            table: _Binomial.draw(size, n, share, rng) for table, (size, n, share) in plan.items()
        }
        for name, pick in ("`worst_alone`", min), ("`best_challenger`", max):
            found = headline(names, list(plan), sums, lowest=pick is min).times_par
            yield name, [found], [pick(1, others)]
        worst = [headline(names, tables, sums, lowest=True).times_par for tables in by_size]
        rows = {
            "bots": mean_of(worst),
            "strangers": held_out(4 * deals),
            "adaptation": held_out(deals),
        }
        yield "`bots` at one size", worst, [1] * len(worst)
        yield "`bots`", [rows["bots"]], [1]
        yield "`strangers`", [rows["strangers"]], [1.3]
        yield "`adaptation`, or a round's share in it", [rows["adaptation"]], [1.3]
        yield "Its `rise`", [mean_of(list(map(rise, TABLE_SIZES)))], [0]
        yield "`overall`", [overall(rows)], [fmean([1, 1.3, 1.3])]


def _outcomes(players: int, chances: np.ndarray, rng: np.random.Generator) -> Outcomes:
    """Deals in each of whose games the seat wins with that deal's chance. A win also scores."""
    wins = rng.binomial(players, chances).astype(float)
    opponents = rng.integers(_OPPONENTS, size=(len(wins), players - 1))
    return Outcomes(PARTS * wins, players * wins, opponents)


def comparisons(deals: int, runs: int, *, times_par: float) -> Trials:
    """Benchmark 2 for two entrants. The line-up moves both chances, and the second has 2% less."""
    rng = np.random.default_rng(0)
    cells = [paired.Cell(size, half) for size in TABLE_SIZES for half in comparing.HALVES]
    names = dict.fromkeys(comparing.HALVES, tuple(map(str, range(_OPPONENTS))))
    for _ in range(runs):
        first, second, nearly = {}, {}, {}
        for cell in cells:
            share = times_par / cell.players
            chances = rng.beta(2 * share, 2 * (1 - share), deals // 2)
            one = first[cell] = _outcomes(cell.players, chances, rng)
            second[cell] = _outcomes(cell.players, 0.98 * chances, rng)
            nearly[cell] = one._replace(wins=one.wins * (rng.random(len(chances)) > 0.01))
        for name, found, truth in (
            ("`overall`", first, times_par),
            ("A difference, or `adaptation_gain`", paired.minus(first, second), 0.02 * times_par),
            ("One that rests on 1% of deals", paired.minus(first, nearly), 0.01 * times_par),
        ):
            signed = found is not first
            yield name, [paired.times_par(found, signed=signed)], [truth]
            parts = paired.by_size(found, signed=signed), paired.by_part(found, signed=signed)
            estimates = [estimate for part in parts for estimate in part.values()]
            yield f"{name}, by size or half", estimates, [truth] * len(estimates)
        scores = paired.score(paired.minus(first, second))
        yield "A difference in score", [scores], [0.02 * times_par]
        if deals <= comparing.SEARCH_DEALS:  # more deals are slow to count, and only easier
            yield "By opponent", [paired.by_opponent(first, names)[0].times_par], [times_par]


def worst_cases(deals: int, runs: int) -> Trials:
    """Two entrants that win 1.3 among test-v1. One wins par from every bot, the other from one."""
    rng = np.random.default_rng(0)

    def play(times_par: dict[str, float], count: int) -> paired.Cells:
        return {
            paired.Cell(size, name): _outcomes(size, np.full(count, share / size), rng)
            for size in TABLE_SIZES
            for name, share in times_par.items()
        }

    level = dict.fromkeys(BENCHMARK_BOTS, 1.0)
    for _ in range(runs):
        bots = play(level, deals), play(dict.fromkeys(level, 1.5) | {"search": 1.0}, deals)
        rows = {"bots": paired.lead_in_worst_cases(*bots)}
        for name, count in ("strangers", 4 * deals), ("adaptation", deals):
            leads = paired.minus(play({"": 1.3}, count), play({"": 1.3}, count))
            rows[name] = paired.times_par(leads, signed=True)
        yield "A difference in `worst_alone`", [paired.lead_in_worst_case(*bots)], [0]
        yield "A difference in `bots`", [rows["bots"]], [0]
        yield "A difference in `overall`", [overall_lead(rows)], [0]


def searched_deals(
    policy: str, players: int, deals: int = 0, deck: str | None = None, seed: int = 0
) -> dict[str, list[float]]:
    """The values by deal behind `cascade exploit`."""
    run = Run([policy], {"seed": seed})
    budget = default_budget(rules := Rules(players, deck=deck))
    table = run.add_search(rules, 0, deals or DEFAULTS[players][0], budget, None)
    estimated, counted = [], []
    for block in table.blocks():
        games, shares = search(block, run.entrants[0].policy, policy)
        wins = win_shares(games.scores.reshape(-1, players))[games.seated.reshape(-1, players) == 0]
        estimated += shares
        counted += wins.reshape(-1, players).mean(axis=1).tolist()
    return {"estimated": np.round(estimated, 6).tolist(), "counted": np.round(counted, 6).tolist()}


def searches(runs: int, *, source: str) -> Trials:
    """Deals that are drawn from measured searches, or from one that gains only in rare games."""
    rng, measured = np.random.default_rng(0), read(SEARCHES)
    if source == "rare":
        gains = {size: rng.binomial(size, 0.01, 100_000) / size for size in TABLE_SIZES}
        pools = {size: {"estimated": 1 / size + gains[size]} for size in TABLE_SIZES}
    elif source == "small deck":
        pools = {3: measured[source]}
    else:
        pools = {size: measured[f"{source} {size}"] for size in TABLE_SIZES}
    values = {n: {key: np.array(row) for key, row in pool.items()} for n, pool in pools.items()}
    truths = [size * pool["estimated"].mean() for size, pool in values.items()]

    def draw(size: int, column: str) -> Sample:
        return Sample.of(rng.choice(values[size][column], DEFAULTS[size][0]))

    for _ in range(runs):
        bounds = [searched_share(size, draw(size, "estimated")).times(size) for size in values]
        yield "The search bound", bounds, truths
        if len(values) > 1:
            yield "`exploitability`", [mean_of(bounds)], [fmean(truths)]
        if source != "rare":
            counted = [draw(size, "counted").bounded(0, 1) for size in values]
            yield "Its counted wins", counted, [pool["counted"].mean() for pool in values.values()]


def learned(deals: int, runs: int) -> Trials:
    """Two exploiters that are equally good, and the better one as measured."""
    rng = np.random.default_rng(0)
    for _ in range(runs):
        both = [_Binomial.draw(4, deals, 1.06, rng).sample.bounded(0, 1).times(4) for _ in "ab"]
        yield "A learned exploiter", both, [1.06] * 2
        yield "The better of two", [max(both, key=lambda one: one.mean)], [1.06]


#: Each case, with its simulation and number of runs.
CASES: dict[str, tuple[Callable[[int], Trials], int]] = {
    f"{label}, {deals:,} deals": (partial(simulate, deals, **options), runs)
    for label, simulate, options, runs in (
        ("One line-up", real_games, {}, 2000),
        ("Mixed tables", real_games, {"mixed": True}, 2000),
        ("Five-round matches", real_games, {"rounds": 5}, 1000),
        ("Ratings where one hardly wins", real_games, {"mixed": True, "rated": True}, 400),
        ("Ratings where all win", real_games, {"mixed": True, "rated": True, "last": "faces"}, 400),
        ("A benchmark where all bots tie", benchmarks, {"others": 1.0}, 1000),
        ("A benchmark where `search` is hardest", benchmarks, {"others": 1.5}, 1000),
        ("Two entrants on benchmark 1", worst_cases, {}, 200),
    )
    for deals in (DEALS, SEARCH_DEALS)
}
CASES |= {
    f"Benchmark 2 at {times_par} x par, {deals:,} deals": (
        partial(comparisons, deals, times_par=times_par),
        1000,
    )
    for times_par in (1.0, 2.8)
    for deals in (comparing.DEALS, comparing.SEARCH_DEALS)
}
CASES |= {
    "Search against `ppo-v1`": (partial(searches, source="ppo-v1"), 4000),
    "Search against `heuristic` on the deck `small`": (
        partial(searches, source="small deck"),
        4000,
    ),
    "Search that gains in 1% of games": (partial(searches, source="rare"), 4000),
    "Learned exploiters that tie, 10,000 deals": (partial(learned, 10_000), 4000),
}


def coverage(trials: Trials) -> dict[str, list[float]]:
    """For each figure, the share of runs in which each of its intervals held the truth."""
    hits = defaultdict(list)
    for name, found, truths in trials:
        hits[name].append(
            [e.low <= truth <= e.high for e, truth in zip(found, truths, strict=True)]
        )
    return {name: np.mean(runs, axis=0).tolist() for name, runs in hits.items()}


def tables(results: dict[str, Any]) -> dict[str, str]:
    rows = [
        [
            *(("", "") if place else (case, f"{found['runs']:,}")),
            name,
            f"{fmean(shares):.1%}",
            f"{min(shares):.1%}" * (len(shares) > 1),
        ]
        for case, found in results.items()
        for place, (name, shares) in enumerate(found["coverage"].items())
    ]
    return {"coverage": pages.table(rows, ["Case", "Runs", "Interval", "Coverage", "Lowest"])}


def measure() -> dict[str, Any]:
    if not SEARCHES.exists():
        pools = {f"ppo-v1 {size}": searched_deals("ppo-v1", size) for size in TABLE_SIZES}
        pools["small deck"] = searched_deals("heuristic", 3, 3000, "small", seed=1)
        write_atomic(SEARCHES, json.dumps(pools) + "\n")
    return {
        case: {"runs": runs, "coverage": coverage(simulate(runs))}
        for case, (simulate, runs) in CASES.items()
    }


if __name__ == "__main__":
    script(__doc__, PAGE, RESULTS, measure, tables)
