"""One run of the arena: its tables, played from where an earlier try stopped."""

import copy
import os
import platform
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from importlib.metadata import version
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from cascade_env import __version__
from cascade_env._support.seeding import derive_seed
from cascade_env.arena.blocks import ARENA_VERSION, BLOCK_SIZE, SEARCH_BLOCK_SIZE, Block, Matchup
from cascade_env.arena.entrants import load_entrants
from cascade_env.arena.findings import Pairing, Setup
from cascade_env.arena.journal import Journal, Progress
from cascade_env.arena.logs import CsvFile, RecordFolder, Written, csv_header
from cascade_env.arena.options import DEALS, SEARCH_DEALS, Options, check_options, rules_of
from cascade_env.arena.playing import Job, Played, play_blocks
from cascade_env.arena.ratings import RESAMPLES
from cascade_env.arena.results.base import Result
from cascade_env.arena.sums import Sums
from cascade_env.engine.policy import Replies
from cascade_env.errors import PolicyError, heed_interrupt, is_interrupt, plain
from cascade_env.game.cards import FULL_DECK, set_names
from cascade_env.game.rules import Rules
from cascade_env.policies import check_rules
from cascade_env.policies.population import Opponent, distinct_names

_BAR = "Playing {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
_STARTING_AGAIN = "Starting again: an entrant now plays otherwise, or the CSV lacks those deals."
_UNCHECKED = (
    "A language model's deals are kept without a check. If the model has changed since, stop, "
    "delete {}, and run again."
)

R = TypeVar("R")


class Run:
    """Add tables, `play` them, make a result of the `sums`, and `deliver` it."""

    def __init__(
        self, entrants: Iterable[Opponent], options: Options, *, keeps_deals: bool = False
    ) -> None:
        """With `keeps_deals`, the tables are pairings that can be compared deal by deal."""
        self.options, self._keeps_deals = check_options(options), keeps_deals
        self.entrants = load_entrants(entrants)
        self.names = [entrant.name for entrant in self.entrants]
        if any(entrant.prompt_versions for entrant in self.entrants):
            self.options["workers"] = self.options["workers"] or 1  # each would load the model
        self._places: Sequence[int] = range(len(self.entrants))
        self.tables: list[Matchup] = []
        self.sums: dict[Matchup, Sums] = {}
        #: What ended `play` early, if anything did.
        self.stop: BaseException | None = None

    @property
    def interrupted(self) -> bool:
        return self.stop is not None

    def rules(self, players: int) -> Rules:
        return rules_of(self.options, players)

    def add(
        self,
        name: str,
        rules: Rules,
        members: Sequence[int],
        lineup: tuple[int, ...] | None,
        deals: int | None = None,
        stream: str = "",
    ) -> Matchup:
        """Plan a table, or raise if one of its members cannot play these rules.

        Tables of one size and `stream` play the same deals.
        """
        for member in members:
            check_rules(self.entrants[member].policy, rules)
        slow = any(self.entrants[member].searches for member in members)
        usual, size = (SEARCH_DEALS, SEARCH_BLOCK_SIZE) if slow else (DEALS, BLOCK_SIZE)
        deals = deals or self.options["deals"] or usual
        seed = derive_seed(self.options["seed"], stream) if stream else self.options["seed"]
        table = Matchup(name, rules, seed, deals, size, tuple(members), lineup)
        self.tables.append(replace(table, keeps_deals=self._keeps_deals))
        return self.tables[-1]

    def add_pairing(
        self, rules: Rules, alone: int, others: int, deals: int | None = None, stream: str = ""
    ) -> Matchup:
        name = f"{self.names[alone]} among {self.names[others]}" + f" ({stream})" * bool(stream)
        lineup = (0,) + (1,) * (rules.num_players - 1)
        return self.add(name, rules, (alone, others), lineup, deals, stream)

    def play(self, arguments: Sequence[object]) -> Setup:
        """Play every table, and write the CSV and the records on the way.

        `arguments` are those of `cascade arena` for this run, less the seed and the rules. After
        Ctrl-C, a player's failure or a failed write it returns if any deals were finished, and
        `deliver` raises.
        """
        setup = self.setup(arguments)
        playing = _Playing(self, setup)
        try:
            playing.play()
        except BaseException as error:
            stop = KeyboardInterrupt() if is_interrupt(error) else error
            has_result = playing.keep(stop) and not isinstance(stop, BrokenPipeError)
            if not (has_result and isinstance(stop, KeyboardInterrupt | PolicyError | OSError)):
                heed_interrupt(error)
                raise
            self.stop = stop
        self.sums = playing.progress.sums
        return setup

    def part(self, places: Sequence[int]) -> "Run":
        """A run of some entrants, as if there were no others. `play_parts` plays its tables."""
        part = copy.copy(self)
        first, *rest = entrants = [self.entrants[place] for place in places]
        part.names = distinct_names([first.name, *(one.spec.label for one in rest)])
        part.entrants = [replace(e, name=n) for e, n in zip(entrants, part.names, strict=True)]
        part.tables, part._places = [], places
        return part

    def play_parts(self, parts: Sequence["Run"], arguments: Sequence[object]) -> Setup:
        """`play` the parts' tables as one run, and give each part its sums."""

        def own(part: Run, table: Matchup) -> Matchup:
            return replace(table, members=tuple(part._places[one] for one in table.members))

        self.tables = [own(part, table) for part in parts for table in part.tables]
        setup = self.play(arguments)
        for part in parts:
            part.sums = {table: self.sums[own(part, table)] for table in part.tables}
            part.stop = self.stop
        return setup

    def wins(self, tables: Iterable[Matchup]) -> np.ndarray:
        """These tables' resampled wins together, indexed by the run's entrants."""
        wins = np.zeros((1 + RESAMPLES, len(self.names), len(self.names)))
        for table in tables:
            rows, columns = np.ix_(table.members, table.members)
            wins[:, rows, columns] += self.sums[table].wins
        return wins

    def pairings(self, tables: Iterable[Matchup]) -> list[Pairing]:
        return [self.sums[table].pairing(table, self.names) for table in tables]

    def deliver(self, result: R) -> R:
        """`result`, unless the run was stopped: then what stopped it is raised, with `.result`."""
        if isinstance(result, Result) and (replies := self._replies()):
            result = replace(result, replies=replies)
        if self.stop is None:
            return result
        self.stop.result = result  # type: ignore[attr-defined]
        raise self.stop

    def _replies(self) -> dict[str, Replies]:
        counts = np.zeros((len(self.names), 3), np.int64)
        for table, sums in self.sums.items():
            np.add.at(counts, list(table.members), sums.replies.astype(np.int64))
        rows = zip(self.names, counts.tolist(), strict=True)
        return {name: Replies(*row) for name, row in rows if row[0]}

    def setup(self, arguments: Sequence[object]) -> Setup:
        """What repeats the planned tables, given the arguments of `play`."""
        sizes = sorted({table.rules.num_players for table in self.tables})
        rules, seed = self.rules(sizes[0]), self.options["seed"]
        deck = None if rules.deck_set == FULL_DECK else set_names(rules.deck_set)
        words = ["cascade", "arena", *arguments, "--seed", seed]
        words += ["--rounds", rules.rounds] if rules.rounds > 1 else []
        words += ["--deck", deck] if deck else []
        words += ["--max-hand", rules.max_hand] * ("max_hand" in rules.variant)
        words += ["--face-up"] * rules.face_up
        versions: dict[str, str | int] = {
            "cascade_env": __version__,
            "game": rules.version,
            "arena": ARENA_VERSION,
            "python": platform.python_version(),
            **{name: version(name) for name in ("numpy", "numba", "choix")},
        }
        if prompts := [one for entrant in self.entrants for one in entrant.prompt_versions]:
            versions["prompt"] = max(prompts)
        identities = [entrant.identity(sizes) for entrant in self.entrants]
        command = shlex.join(map(str, words)) if all(one.spec for one in identities) else None
        return Setup(command, seed, rules.rounds, deck, identities, versions, rules.variant)


class _Playing:
    """The loop over a run's blocks, with the files that it writes."""

    def __init__(self, run: Run, setup: Setup) -> None:
        csv, records, self._options = run.options["csv"], run.options["records"], run.options
        is_named = all(entrant.spec.text for entrant in run.entrants)
        self._journal, deals = Journal(setup, run.tables, is_named), run.options["record_deals"]
        rounds = 0 if csv is None else max(table.rules.rounds for table in run.tables)
        self._header = csv_header(rounds, setup.variant)
        key, logged = self._journal.key[:8], [table for table in run.tables if not table.budget]
        self._file = CsvFile(csv, key, self._header) if isinstance(csv, str | os.PathLike) else None
        self._stream = None if isinstance(csv, str | os.PathLike) else csv
        self._folder = RecordFolder(records, key, logged, deals) if records is not None else None
        self._job = Job(run.entrants, setup, rounds, self._folder)
        self.progress = Progress({table: Sums.empty(table) for table in run.tables})

    def play(self) -> None:
        if (earlier := self._journal.load()).deals:
            print(f"Checking {earlier.deals:,} deals that a stopped run finished.", file=sys.stderr)
            if continues := self._can_continue(earlier):
                self.progress = earlier if self._file else Progress(earlier.sums)
            print("Continuing." if continues else _STARTING_AGAIN, file=sys.stderr)
            if continues and any(sums.replies.any() for sums in earlier.sums.values()):
                print(_UNCHECKED.format(plain(self._journal.path)), file=sys.stderr)
        if self._stream:
            self._stream.write(self._header)
        done = {table: sums.deals for table, sums in self.progress.sums.items()}
        blocks = (block for table in done for block in table.blocks(done[table]))
        bar = tqdm(
            total=sum(_work(table) * table.deals for table in done),
            initial=sum(_work(table) * done[table] for table in done),
            disable=not self._options["progress"],
            bar_format=_BAR,
            smoothing=0,
            leave=False,
        )
        with bar, self._played(blocks) as outcomes:
            for block, sums, rows in outcomes:
                totals, written = self.progress
                if self._stream:
                    self._stream.write(rows)
                written = self._file.add(rows, written) if self._file else Written()
                totals = totals | {block.table: totals[block.table] + sums}
                self.progress = Progress(totals, written)
                self._journal.save(self.progress)
                bar.update(_work(block.table) * block.size)
        if self._file:
            self._file.finish(self.progress.csv)
        if self._folder:
            self._folder.finish()
        self._journal.discard()

    def keep(self, stop: BaseException) -> bool:
        """Save the finished deals, if there are any, and say on `stop` where they are."""
        if not self.progress.deals:
            return False
        self._journal.save(self.progress, now=True)
        for path in [output.partial for output in (self._file, self._folder) if output]:
            stop.add_note(f"The finished games are in {plain(path)}.")
        if self._journal.path and not self._stream:
            stop.add_note("The same command continues from the finished deals.")
        return True

    def _can_continue(self, earlier: Progress) -> bool:
        """Whether the CSV so far is at hand, and the entrants still play as they did.

        A user's code can read files that no hash covers, so each table's first block is played
        again. So are the recorded deals, which makes the records complete. A language model need
        not repeat itself, so its tables are taken as they are.
        """
        if self._stream or (self._file and not self._file.holds(earlier.csv)):
            return False
        again, sums = self._folder.deals if self._folder else 1, earlier.sums
        asked = [table for table in sums if sums[table].replies.any()]
        if self._folder and not all(self._folder.holds(t, sums[t].deals) for t in asked):
            return False
        tables = (table for table in sums if table not in asked)
        blocks = (block for t in tables for block in t.blocks(0, min(again, sums[t].deals)))
        with self._played(blocks) as outcomes:
            return all(b.first or new.opening == sums[b.table].opening for b, new, _ in outcomes)

    def _played(self, blocks: Iterator[Block]) -> AbstractContextManager[Iterator[Played]]:
        return closing(play_blocks(self._job, blocks, self._options["workers"]))


def _work(table: Matchup) -> int:
    """The rough work in one deal, for the progress bar. Small blocks are those of searches."""
    return table.rules.num_players**2 * (200 if table.block_size == SEARCH_BLOCK_SIZE else 1)
