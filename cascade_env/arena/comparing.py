"""One seat of each of several entrants among the same opponents, and benchmark 2."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Unpack

from cascade_env.arena import paired
from cascade_env.arena.blocks import Matchup
from cascade_env.arena.entrants import MAX_ENTRANTS, Entrant, check_list
from cascade_env.arena.findings import Entry, Lead
from cascade_env.arena.intervals import mean_of
from cascade_env.arena.options import Options, rules_of
from cascade_env.arena.paired import Cell, Cells
from cascade_env.arena.results.comparisons import Comparison
from cascade_env.arena.run import Run
from cascade_env.arena.seeds import over_seeds
from cascade_env.arena.sizes import Sizes, choose_sizes, reusable
from cascade_env.engine.policy import traits_of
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
    entrants, sizes = check_list("the entrants", entrants, 1, MAX_ENTRANTS), reusable(num_players)
    of_study = over_seeds(compare, entrants, {"among": among, "num_players": sizes, **options})
    return of_study or _play(entrants, {"": among}, sizes, options, version=None)


def benchmark_2(
    entrants: Sequence[Opponent], among: Opponent | None, sizes: Sizes, options: Options
) -> Comparison:
    """Five-round matches, which each entrant plays again with the finished rounds withheld."""
    options = Options(rounds=ROUNDS) | options
    if rules_of(options, MIN_PLAYERS) != Rules(MIN_PLAYERS, ROUNDS):
        raise InputError(
            "Benchmark 2 sets its own rounds and deck, and has no variants. Leave them out."
        )
    return _play(entrants, HALVES if among is None else {"": among}, sizes, options, version=2)


def _play(
    entrants: Sequence[Opponent],
    parts: Mapping[str, Opponent],
    sizes: Sizes,
    options: Options,
    version: int | None,
) -> Comparison:
    listed = list(entrants)
    run = Run([*listed, *parts.values()], options, keeps_deals=True)
    if (run.options["deals"] or DEALS) < len(parts):
        raise InputError("Benchmark 2 divides its deals between two halves. Give at least 2.")
    pools = {part: place for place, part in enumerate(parts, len(listed))}
    plans = [_Plan(run, place, pools, sizes, version) for place in range(len(listed))]
    players = sorted({size for plan in plans for size in plan.sizes})
    for size, part, plan in product(players, pools, plans):  # so a stopped run has differences
        plan.add_tables(Cell(size, part))
    arguments: list[object] = [one.spec.text for one in run.entrants[: len(listed)]]
    arguments += ["--benchmark", version] if version else []
    arguments += ["--among", run.entrants[-1].spec.text] if "" in parts else []
    if sizes is not None or not version:
        arguments += [word for size in players for word in ("--players", size)]
    setup = run.play(arguments + (["--deals", deals] if (deals := run.options["deals"]) else []))
    results = [plan.entry() for plan in plans]
    result = Comparison(
        setup,
        run.interrupted,
        [],
        benchmark_version=version,
        standard=all(one.standard for one in results),
        changed=list(dict.fromkeys(setting for one in results for setting in one.changed)),
        players=players,
        among=run.names[len(listed) :],
        results=results,
        differences=[first.lead_over(second) for first, second in combinations(plans, 2)],
    )
    return run.deliver(result)


class _Plan:
    """One entrant's tables, and after the run its findings."""

    def __init__(
        self, run: Run, place: int, pools: Mapping[str, int], sizes: Sizes, version: int | None
    ) -> None:
        self._run, self._place, self._pools, self._version = run, place, pools, version
        self._entrant = entrant = run.entrants[place]
        self._opponents = {part: run.entrants[pool] for part, pool in pools.items()}
        self.sizes, self._unsupported = choose_sizes(run, [place, *pools.values()], sizes)
        is_slow = any(one.searches for one in (entrant, *self._opponents.values()))
        self._usual_deals = SEARCH_DEALS if is_slow else DEALS
        self._met = populations_met(entrant.policy, entrant.spec) if version else ()
        self._tables: dict[Cell, Matchup] = {}
        self._withheld: dict[Cell, Matchup] = {}

    def add_tables(self, cell: Cell) -> None:
        if cell.players not in self.sizes:
            return
        run, deals, stream = self._run, None, ""
        if self._version:
            total, number = (
                run.options["deals"] or self._usual_deals,
                [*self._pools].index(cell.part),
            )
            deals, stream = len(range(number, total, len(self._pools))), cell.part or "matches"
        rules, pool = run.rules(cell.players), self._pools[cell.part]
        table = run.add_pairing(rules, self._place, pool, deals, stream)
        self._tables[cell] = table
        if self._version and not _ignores_past(self._entrant, self._opponents[cell.part]):
            table = replace(table, name=f"{table.name} without past", withheld=True)
            run.tables.append(table)
        self._withheld[cell] = table

    def entry(self) -> Entry:
        cells, withheld = self._cells(self._tables), self._cells(self._withheld)
        gains = paired.minus(cells, withheld) if self._version else {}
        pairings, changed = self._run.pairings(self._tables.values()), self._changed()
        rises = [pairing.alone.rise for pairing in pairings if pairing.alone.rise]
        members = {part: one.members for part, one in self._opponents.items()}
        bases = {part: one.bases for part, one in self._opponents.items()}
        shares_bases = any(len(set(names)) < len(names) for names in bases.values())
        return Entry(
            name=self._entrant.name,
            informed=self._entrant.informed,
            standard=bool(self._version) and not changed,
            changed=changed,
            unsupported=self._unsupported,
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

    def lead_over(self, other: "_Plan") -> Lead:
        leads = paired.minus(self._cells(self._tables), self._cells(other._tables))
        withheld = paired.minus(self._cells(self._withheld), self._cells(other._withheld))
        return Lead(
            first=self._entrant.name,
            second=other._entrant.name,
            deals=_count(leads),
            overall=paired.times_par(leads, signed=True),
            by_size=paired.by_size(leads, signed=True),
            by_half=paired.by_part(leads, signed=True),
            score=paired.score(leads),
            without_past=paired.times_par(withheld, signed=True) if self._version else None,
        )

    def _cells(self, tables: Mapping[Cell, Matchup]) -> Cells:
        return {cell: self._run.sums[table].outcomes for cell, table in tables.items()}

    def _changed(self) -> list[str]:
        options = self._run.options
        settings = {
            "among": "" in self._pools,
            "players": self.sizes != list(TABLE_SIZES),
            "deals": options["deals"] not in (None, self._usual_deals),
            "seed": options["seed"] != 0,
            **{f"knows {name}": name in self._met for name in _HELD_OUT},
            "interrupted": self._run.interrupted,
        }
        changed = [setting for setting, differs in settings.items() if differs and self._version]
        return changed + ["informed"] * self._entrant.informed


def _ignores_past(entrant: Entrant, opponents: Entrant) -> bool:
    """Whether withholding the finished rounds is sure to change no game, and need not be played."""
    must_foresee_envy = entrant.informed and opponents.envies
    return traits_of(entrant.policy).ignores_past and not must_foresee_envy


def _count(cells: Cells) -> int:
    return sum(len(outcomes.wins) for outcomes in cells.values())
