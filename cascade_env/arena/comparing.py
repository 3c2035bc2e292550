"""One seat of each of several entrants among the same opponents, and benchmark 2."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Unpack

from cascade_env.arena import options as usual
from cascade_env.arena import paired
from cascade_env.arena.findings import Entry, Lead
from cascade_env.arena.intervals import mean_of
from cascade_env.arena.options import Options, check_options, rules_of
from cascade_env.arena.paired import Cells
from cascade_env.arena.planning import Layout, Schedule, Series, Sizes
from cascade_env.arena.results.comparisons import Comparison
from cascade_env.arena.seeds import Planned, over_seeds
from cascade_env.errors import InputError
from cascade_env.game.rules import MIN_PLAYERS, TABLE_SIZES, Rules
from cascade_env.policies.population import Opponent
from cascade_env.policies.provenance import populations_met

#: Benchmark 2: its opponents, its rounds, and its deals at each size, also for a searching entrant.
HALVES: Mapping[str, Opponent] = {"familiar": "test-v2-familiar", "novel": "test-v2-novel"}
ROUNDS, DEALS, SEARCH_DEALS = 5, 2400, 100
#: The bases of `test-v2` descend from a member of `test-v1`.
_HELD_OUT = "test-v1", "test-v2"


def compare(
    entrants: Sequence[Opponent],
    *,
    among: Opponent,
    num_players: Sizes = 4,
    **options: Unpack[Options],
) -> Comparison:
    """Play one seat of each entrant among the same opponents, on the same deals and line-ups.

    No entrant's result depends on the others. It stops and continues as `play_table` does.

    Args:
        entrants: 1 to 32 populations, or anything that `load_policy` takes. A study's folder
            stands for its variants, whose figures are then means over the training seeds.
        among: The population that the other seats are drawn from, or one policy for all of them.
        num_players: One table size or several. None is all that each entrant supports.
        **options: The deals, the seed, the game and the files to write.

    Returns:
        Each entrant's result, by table size, round and opponent, and each pair's difference.
    """
    return over_seeds(plan_comparison, entrants, options, among=among, num_players=num_players)


def plan_comparison(
    entrants: Sequence[Opponent], options: Options, *, among: Opponent, num_players: Sizes
) -> Planned:
    """Check and lay out `compare`, without playing it."""
    return partial(_play, lay_out_among(entrants, among, num_players, options), None, True)


def lay_out_among(
    entrants: Sequence[Opponent], among: Opponent, sizes: Sizes, options: Options
) -> Layout:
    """The tables of `compare`, as the scenario "alone"."""
    deals = (options := check_options(options))["deals"]
    series = Series("alone", "", (deals or usual.DEALS, deals or usual.SEARCH_DEALS))
    return Layout(entrants, {"": among}, [[series]], sizes, options)


def plan_benchmark_2(
    entrants: Sequence[Opponent], among: Opponent | None, sizes: Sizes, options: Options
) -> Planned:
    """Five-round matches, which each entrant plays again with the finished rounds withheld."""
    options = check_options(Options(rounds=ROUNDS) | options)
    if rules_of(options, MIN_PLAYERS) != Rules(MIN_PLAYERS, ROUNDS):
        raise InputError(
            "Benchmark 2 sets its own rounds and deck, and has no variants. Leave them out."
        )
    parts, stage = HALVES if among is None else {"": among}, []
    if (options["deals"] or DEALS) < len(parts):
        raise InputError("Benchmark 2 divides its deals between two halves. Give at least 2.")
    for number, part in enumerate(parts):
        many, few = (
            len(range(number, options["deals"] or n, len(parts))) for n in (DEALS, SEARCH_DEALS)
        )
        alone = Series("alone", part, (many, few), stream=part or "matches")
        stage += [alone, alone._replace(scenario="withheld", role="withheld")]
    return partial(_play, Layout(entrants, parts, [stage], sizes, options), 2, sizes is not None)


def _play(layout: Layout, version: int | None, names_sizes: bool, lasting: bool) -> Comparison:
    run = layout.run
    arguments: list[object] = [*layout.specs, *["--benchmark", version] * bool(version)]
    arguments += ["--among", run.entrants[-1].spec.text] * ("" in layout.places)
    arguments += [word for size in layout.sizes for word in ("--players", size)] * names_sizes
    arguments += ["--deals", deals] if (deals := run.options["deals"]) else []
    setup = run.play(arguments, lasting=lasting)
    results = [_entry(layout, one, version) for one in layout.schedules]
    result = Comparison(
        setup,
        run.interrupted,
        [],
        benchmark_version=version,
        standard=all(one.standard for one in results),
        changed=list(dict.fromkeys(setting for one in results for setting in one.changed)),
        players=layout.sizes,
        among=run.names[len(results) :],
        results=results,
        differences=[_lead(*pair) for pair in combinations(layout.schedules, 2)],
    )
    return run.deliver(result)


def _entry(layout: Layout, one: Schedule, version: int | None) -> Entry:
    cells, pairings = one.outcomes("alone"), one.pairings("alone")
    gains = paired.minus(cells, one.outcomes("withheld"))
    changed = [*(_changed(layout, one) if version else ()), *["informed"] * one.entrant.informed]
    rises = [pairing.alone.rise for pairing in pairings if pairing.alone.rise]
    opponents = {part: layout.run.entrants[place] for part, place in layout.places.items()}
    members = {part: pool.members for part, pool in opponents.items()}
    bases = {part: pool.bases for part, pool in opponents.items()}
    shares_bases = any(len(set(names)) < len(names) for names in bases.values())
    return Entry(
        name=one.entrant.name,
        informed=one.entrant.informed,
        standard=bool(version) and not changed,
        changed=changed,
        unsupported=one.unsupported,
        deals=_count(cells),
        overall=paired.times_par(cells),
        by_size=paired.by_size(cells),
        by_half=paired.by_part(cells),
        adaptation_gain=paired.times_par(gains, signed=True) if gains else None,
        gain_by_size=paired.by_size(gains, signed=True),
        gain_by_half=paired.by_part(gains, signed=True),
        by_round=list(map(mean_of, zip(*(p.alone.by_round for p in pairings), strict=True))),
        rise=mean_of(rises) if rises else None,
        by_opponent=paired.by_opponent(cells, members),
        by_base=paired.by_opponent(cells, bases) if shares_bases else [],
        pairings=pairings,
    )


def _lead(first: Schedule, second: Schedule) -> Lead:
    leads = paired.minus(first.outcomes("alone"), second.outcomes("alone"))
    withheld = paired.minus(first.outcomes("withheld"), second.outcomes("withheld"))
    return Lead(
        first=first.entrant.name,
        second=second.entrant.name,
        deals=_count(leads),
        overall=paired.times_par(leads, signed=True),
        by_size=paired.by_size(leads, signed=True),
        by_half=paired.by_part(leads, signed=True),
        score=paired.score(leads),
        without_past=paired.times_par(withheld, signed=True) if first.tables["withheld"] else None,
    )


def _changed(layout: Layout, one: Schedule) -> list[str]:
    """The settings in which an entrant's result departs from the standard benchmark 2."""
    run, met = layout.run, populations_met(one.entrant.policy, one.entrant.spec)
    is_slow = any(run.entrants[place].slow for place in (one.place, *layout.places.values()))
    settings = {
        "among": "" in layout.places,
        "players": one.sizes != list(TABLE_SIZES),
        "deals": run.options["deals"] not in (None, SEARCH_DEALS if is_slow else DEALS),
        "seed": run.options["seed"] != 0,
        **{f"knows {name}": name in met for name in _HELD_OUT},
        "interrupted": run.interrupted,
    }
    return [setting for setting, differs in settings.items() if differs]


def _count(cells: Cells) -> int:
    return sum(len(outcomes.wins) for outcomes in cells.values())
