"""A tournament: many entrants at mixed tables, none of which can stop it."""

import functools
import math
import os
import secrets
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import permutations
from typing import Any, Unpack, cast

import numpy as np

from cascade_env._support.seeding import derive_rng
from cascade_env._support.store import Store
from cascade_env._support.workers import check_workers
from cascade_env.arena.blocks import Block, Matchup
from cascade_env.arena.contests import refuse_files
from cascade_env.arena.entrants import check_list
from cascade_env.arena.intervals import UNKNOWN, Sample
from cascade_env.arena.journal import Log
from cascade_env.arena.options import DEALS, Options
from cascade_env.arena.ratings import Rating, fit_ratings, resample
from cascade_env.arena.refereeing import STRIKES, Tally, referee
from cascade_env.arena.results.tournament import Failure, Placing, TournamentResult
from cascade_env.arena.run import Run
from cascade_env.arena.session import Session
from cascade_env.arena.sums import PARTS
from cascade_env.errors import InputError, check_int, plain, quoted
from cascade_env.policies import PolicySpec
from cascade_env.policies.hosting import Host, Hosted, Limits

MAX_ENTRANTS, MAX_GAMES, MEMORY = 256, 100_000, 2048
#: The most games in one call of an entrant. A hang wastes the time limit of each.
_GAMES_AT_ONCE = 40
#: The ratings' bootstrap resamples this many groups of games, which bounds its memory.
_GROUPS = 200


def tournament(
    entrants: Sequence[PolicySpec],
    *,
    num_players: int = 4,
    time_limit: float = 1,
    load_limit: float = 30,
    memory_limit: int | None = None,
    **options: Unpack[Options],
) -> TournamentResult:
    """Seat the entrants at mixed tables, each equally often and in a process of its own.

    An entrant that fails forfeits those games, and one that keeps failing is out. This is no
    sandbox for files or the network. It stops and continues as `play_table` does.

    Args:
        entrants: Up to 256 of anything that `load_policy` takes.
        num_players: The seats at each table.
        time_limit: Seconds for one pick in one game.
        load_limit: Seconds for an entrant to load and make its first picks.
        memory_limit: MiB for each entrant, on Linux. The default is 2,048.
        **options: `deals` is the least number of games for each entrant, and `workers` how many
            think at once. The `seed` is drawn afresh unless it is given.

    Returns:
        The standings, with each entrant's failures.
    """
    _check_options(options)
    limits, seed = _check_limits(time_limit, load_limit, memory_limit), options.pop("seed", None)
    run = Run(check_list("the entrants", entrants, 1, MAX_ENTRANTS), options, loads=False)
    for entrant in (one for one in run.entrants if one.spec.kind == "population"):
        raise InputError(f"{plain(entrant.name)} is a population. Enter its members one by one.")
    rules, specs = run.rules(num_players), [entrant.spec.text for entrant in run.entrants]
    games, players = (
        check_int("deals", run.options["deals"] or DEALS, 1, MAX_GAMES),
        rules.num_players,
    )
    words: list[object] = [*specs, "--tournament", "--players", players, "--deals", games]
    words += ["--time-limit", limits.time, "--load-limit", limits.load]
    words += ["--memory-limit", limits.memory] * bool(memory_limit)
    with Store(run.setup(words, sizes=[players]) if seed is None and all(specs) else None) as store:
        run.options["seed"] = _drawn(store) if seed is None else check_int("seed", seed, 0)
        copies = math.ceil(players / len(specs))
        cycle, everyone = copies * len(specs), tuple(range(len(specs)))
        sizes = cycle * math.ceil(games / (copies * players)), cycle * (_GAMES_AT_ONCE // players)
        run.tables.append(table := Matchup("", rules, run.options["seed"], *sizes, everyone, None))
        setup = run.play(words, session=functools.partial(_Sitting, limits, copies))
        if not run.interrupted:
            store.finish()
    tally = cast(Tally, run.sums[table])
    ratings = _ratings(tally, run.names, setup.seed)
    standings = _standings(tally, run.names, ratings)
    result = TournamentResult(setup, run.interrupted, ratings, players, limits.time, standings)
    return run.deliver(result)


def _drawn(store: Store) -> int:
    """A new seed, or the one that a stopped try at the same tournament drew."""
    kept = store.get("seed")
    store.put("seed", seed=(seed := int(kept["seed"]) if kept else secrets.randbits(63)))
    return seed


class _Sitting(Session):
    """A session whose blocks are played here, one after another, by the entrants' processes."""

    _sums = Tally

    def __init__(self, limits: Limits, copies: int, *session: Any) -> None:
        super().__init__(*session)
        self._limits, self._specs = limits, [one.spec for one in self._job.entrants] * copies

    @contextmanager
    def _played(self, blocks: Iterator[Block]) -> Iterator[Iterator[Any]]:
        at_once = cast(int, check_workers(self._options["workers"]))
        with ThreadPoolExecutor(at_once) as threads, Host() as host:
            processes = [Hosted(host, spec, self._limits) for spec in self._specs]
            yield (self._refereed(block, processes, threads) for block in blocks)

    def _refereed(self, block: Block, processes: list[Hosted], threads: Executor) -> Any:
        before = cast(Tally, self._journal.sums[block.table])
        return block, referee(block, processes, before, threads), Log(b"", [])

    def _name_the_awaited(self, stop: BaseException) -> None:
        """No entrant can keep it waiting."""


def _check_options(options: Options) -> None:
    if not hasattr(os, "fork"):
        raise InputError("A tournament needs Linux or macOS. On Windows, run it under WSL.")
    refuse_files(options, "A tournament")
    if isinstance(options.get("workers"), Executor):
        raise InputError("A tournament starts its own processes. Give workers as a number.")
    if options.get("continue_unchecked"):
        raise InputError("A tournament checks what it continues. Leave continue_unchecked out.")


def _check_limits(time: Any, load: Any, memory: int | None) -> Limits:
    for name, seconds in ("time_limit", time), ("load_limit", load):
        if not (isinstance(seconds, int | float) and 0 < seconds <= 3600):
            raise InputError(
                f"{name} must be above 0 and up to 3,600 seconds, not {quoted(seconds)}."
            )
    if sys.platform != "linux" and memory is not None:
        raise InputError("Only Linux can limit an entrant's memory. Leave memory_limit out.")
    memory = check_int("memory_limit", MEMORY if memory is None else memory, 16, 1 << 30)
    return Limits(float(time), float(load), memory * (sys.platform == "linux"))


def _ratings(tally: Tally, names: list[str], seed: int) -> list[Rating]:
    wins, groups = np.zeros((_GROUPS, len(names), len(names))), np.arange(tally.deals) % _GROUPS
    for seat, other in permutations(range(tally.seated.shape[1]), 2):
        cells = groups, tally.seated[:, seat], tally.seated[:, other]
        np.add.at(wins, cells, tally.shares[:, seat] / PARTS)
    # Those with hardly a win have no firm rating, and would blur the zero for all the others.
    anchors = wins.any(axis=(0, 2)) & (tally.strikes < STRIKES)
    resampled = resample(wins, derive_rng(seed, "tournament", "resample"))
    return fit_ratings(names, resampled, seed, anchors if anchors.any() else None)


def _standings(tally: Tally, names: list[str], ratings: list[Rating]) -> list[Placing]:
    """Best first. Those whom no win gives a rating come last."""
    rated, places = {one.name: one.rating for one in ratings}, {}
    for entrant, name in enumerate(names):
        own = tally.seated == entrant
        places[name] = Placing(
            name=name,
            rating=rated.get(name, UNKNOWN),
            win_share=Sample.of(tally.shares[own].astype(float), PARTS).bounded(0, 1),
            games=int(own.sum()),
            forfeits=int(tally.forfeits[own].sum()),
            out=bool(tally.strikes[entrant] >= STRIKES),
            failures=[Failure(*told) for told in tally.failures_of(entrant)],
        )
    return [places[name] for name in rated | places]
