"""One run of the arena: its checked settings, and the playing of its tables."""

import contextlib
import io
import os
import platform
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from tqdm import tqdm

from cascade_env import __version__
from cascade_env._support.files import PathLike, atomic_writer
from cascade_env._support.resources import available_cores
from cascade_env._support.seeding import derive_seed
from cascade_env.arena.blocks import ARENA_VERSION, BLOCK_SIZE, SEARCH_BLOCK_SIZE, Block, Matchup
from cascade_env.arena.entrants import Entrant
from cascade_env.arena.findings import Pairing, Setup
from cascade_env.arena.logs import CsvLog, RecordFolder
from cascade_env.arena.ratings import RESAMPLES
from cascade_env.arena.tally import Tally
from cascade_env.arena.workers import Job, play_blocks
from cascade_env.errors import (
    InputError,
    PolicyError,
    check_int,
    heed_interrupt,
    is_interrupt,
    plain,
    quoted,
)
from cascade_env.game.cards import FULL_DECK, set_names
from cascade_env.game.rules import Rules
from cascade_env.policies import check_rules

#: Default deals at a table, and at a table where `search` sits.
DEALS, SEARCH_DEALS = 1000, 125
MAX_DEALS, MAX_WORKERS, MAX_RECORD_DEALS = 10**9, 1024, 1000
#: For the progress bar only: how many other moves take as long as one by `search`.
_SEARCH_COST = 500
_POLICY_SUFFIXES = (".safetensors", ".py", ".zip")

R = TypeVar("R")
CsvTarget = PathLike | IO[bytes] | None


class Run:
    """Add tables, then `play` them. The arguments are those of `play_table`."""

    def __init__(
        self,
        entrants: list[Entrant],
        seed: int,
        workers: int | None,
        progress: bool,
        csv: CsvTarget,
        records: PathLike | None,
        record_deals: int,
    ) -> None:
        self.entrants = entrants
        self.names = [entrant.name for entrant in entrants]
        self.tables: list[Matchup] = []
        #: What ended `play` early, if anything did.
        self.stop: BaseException | None = None
        self._seed = check_int("seed", seed, 0)
        self._workers = None if workers is None else check_int("workers", workers, 1, MAX_WORKERS)
        self._record_deals = check_int("record_deals", record_deals, 1, MAX_RECORD_DEALS)
        binary = hasattr(csv, "write") and not isinstance(csv, io.TextIOBase)
        if not (csv is None or isinstance(csv, str | os.PathLike) or binary):
            raise InputError(f"csv must be a path or a binary file, not {quoted(csv)}.")
        if isinstance(csv, str | os.PathLike) and Path(csv).suffix.lower() in _POLICY_SUFFIXES:
            raise InputError(
                f"{plain(csv)} is named like a policy's file, so no CSV is written over it. "
                "Name the CSV file, as in games.csv."
            )
        if not (records is None or isinstance(records, str | os.PathLike)):
            raise InputError(f"records must be the path of a folder, not {quoted(records)}.")
        self._progress, self._csv, self._records = progress, csv, records

    def searches(self, members: Iterable[int]) -> bool:
        return any(self.entrants[member].searches for member in members)

    def add(
        self,
        name: str,
        rules: Rules,
        deals: int | None,
        members: Iterable[int],
        lineup: tuple[int, ...] | None,
        stream: str = "",
    ) -> Matchup:
        """Plan a table, or raise if one of its members cannot play these rules.

        Tables of one size and `stream` play the same deals.
        """
        members = tuple(members)
        for member in members:
            check_rules(self.entrants[member].policy, rules)
        slow = self.searches(members)
        default, size = (SEARCH_DEALS, SEARCH_BLOCK_SIZE) if slow else (DEALS, BLOCK_SIZE)
        deals = default if deals is None else check_int("deals", deals, 1, MAX_DEALS)
        seed = derive_seed(self._seed, stream) if stream else self._seed
        self.tables.append(Matchup(name, rules, seed, deals, size, members, lineup))
        return self.tables[-1]

    def add_pairing(
        self, rules: Rules, deals: int | None, alone: int, others: int, stream: str = ""
    ) -> Matchup:
        name = f"{self.names[alone]} among {self.names[others]}" + f" ({stream})" * bool(stream)
        lineup = (0,) + (1,) * (rules.num_players - 1)
        return self.add(name, rules, deals, (alone, others), lineup, stream)

    def pairing(self, table: Matchup, tally: Tally) -> Pairing:
        summary = tally.summary(table, self.names)
        alone, others = summary.entrants
        return Pairing(summary.players, summary.deals, alone, others, summary.differences[0])

    def setup(self, arguments: Sequence[object], games: Sequence[Rules] = ()) -> Setup:
        """`arguments` are those of `cascade arena` for this run, less the seed and the rules.

        `games` are the rules that it was asked for, where they are not its tables'.
        """
        games = games or [table.rules for table in self.tables]
        rules, sizes = games[0], sorted({game.num_players for game in games})
        deck = None if rules.deck_set == FULL_DECK else set_names(rules.deck_set)
        words = ["cascade", "arena", *arguments, "--seed", self._seed]
        words += ["--rounds", rules.rounds] if rules.rounds > 1 else []
        words += ["--deck", deck] if deck else []
        named = all(entrant.spec is not None for entrant in self.entrants)
        versions: dict[str, Any] = {
            "cascade_env": __version__,
            "game": rules.version,
            "arena": ARENA_VERSION,
            "python": platform.python_version(),
        }
        return Setup(
            command=shlex.join(map(str, words)) if named else None,
            seed=self._seed,
            rounds=rules.rounds,
            deck=deck,
            entrants=[entrant.identity(sizes) for entrant in self.entrants],
            versions=versions | {name: version(name) for name in ("numpy", "numba", "choix")},
        )

    def play(self, setup: Setup) -> dict[Matchup, Tally]:
        """Play every table, and write the CSV and the records on the way.

        After Ctrl-C, a player's failure or a failed write it returns what was finished, if anything
        was, and `deliver` raises. The CSV is kept too, unless a write failed.
        """
        tallies = {table: Tally.empty(table) for table in self.tables}
        try:
            self._play(setup, tallies)
        except OSError as error:
            if isinstance(error, BrokenPipeError) or not any(t.deals for t in tallies.values()):
                raise
            self.stop = error
        return tallies

    def deliver(self, result: R) -> R:
        """`result`, unless the run was stopped: then what stopped it is raised, with `.result`."""
        if self.stop is None:
            return result
        self.stop.result = replace(result, interrupted=True)  # type: ignore[attr-defined, type-var]
        raise self.stop

    def _play(self, setup: Setup, tallies: dict[Matchup, Tally]) -> None:
        starts = {table: range(0, table.deals, table.block_size) for table in self.tables}
        blocks = (Block(table, first) for table in self.tables for first in starts[table])
        workers = min(self._workers or available_cores(), sum(map(len, starts.values())))
        numbers = {table: number for number, table in enumerate(self.tables)}
        with contextlib.ExitStack() as stack:
            log = folder = None
            if isinstance(self._csv, str | os.PathLike):
                log = CsvLog(stack.enter_context(atomic_writer(self._csv)), setup)
            elif self._csv is not None:
                log = CsvLog(self._csv, setup)
            if self._records is not None:
                folder = RecordFolder(self._records, self.tables, self._record_deals)
            job = Job(self.names, bool(log or folder), self._record_deals if folder else 0)
            bar = tqdm(
                total=sum(table.deals * self._cost(table) for table in self.tables),
                disable=not self._progress,
                bar_format="Playing {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
                smoothing=0,
                leave=False,
            )
            stack.enter_context(bar)
            played = play_blocks(blocks, job, self.entrants, workers, eager=bool(self._workers))
            try:
                for block, tally, games in stack.enter_context(contextlib.closing(played)):
                    table = block.table
                    summed = tallies[table] + tally
                    if log and games:
                        log.add(block, games)
                    tallies[table] = summed
                    if folder and games:
                        folder.add(numbers[table], block, games)
                    bar.update(block.size * self._cost(table))
            except BaseException as error:
                stop = KeyboardInterrupt() if is_interrupt(error) else error
                has_deals = any(tally.deals for tally in tallies.values())
                if not (has_deals and isinstance(stop, KeyboardInterrupt | PolicyError)):
                    heed_interrupt(error)
                    raise
                self.stop = stop

    def wins(self, tallies: dict[Matchup, Tally]) -> np.ndarray:
        """These tables' resampled wins together, indexed by the run's entrants."""
        wins = np.zeros((1 + RESAMPLES, len(self.names), len(self.names)))
        for table, tally in tallies.items():
            rows, columns = np.ix_(table.members, table.members)
            wins[:, rows, columns] += tally.wins
        return wins

    def _cost(self, table: Matchup) -> int:
        """The rough work in one deal."""
        costs = [_SEARCH_COST if self.searches([member]) else 1 for member in table.members]
        seats = costs if table.lineup is None else [costs[member] for member in table.lineup]
        return table.rules.length * table.rules.num_players**2 * sum(seats) // len(seats)
