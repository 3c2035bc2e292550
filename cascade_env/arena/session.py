"""The loop over a run's blocks. It continues from where an earlier try stopped."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from cascade_env._support.store import Store, digest
from cascade_env.arena.blocks import SEARCH_BLOCK_SIZE, Block, Matchup
from cascade_env.arena.entrants import Entrant
from cascade_env.arena.findings import Setup
from cascade_env.arena.journal import Journal
from cascade_env.arena.logs import CsvFile, RecordFolder, csv_header
from cascade_env.arena.options import Options
from cascade_env.arena.playing import Job, Played, play_blocks
from cascade_env.arena.sums import Sums
from cascade_env.errors import InputError, PolicyError, as_stop, plain

_BAR = "Playing {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


class Session:
    """One try at a run's tables. Making it checks the files to write."""

    #: The class of what is kept of a table's blocks.
    _sums: Any = Sums

    def __init__(
        self,
        entrants: list[Entrant],
        tables: Sequence[Matchup],
        setup: Setup,
        options: Options,
        lasting: bool,
    ) -> None:
        csv, records = options["csv"], options["records"]
        logged = [table for table in tables if not table.budget]
        if not logged and (csv, records) != (None, None):
            raise InputError(
                "The games of exploitability are not kept. Leave --csv and --records out."
            )
        rounds = 0 if csv is None else max(table.rules.rounds for table in tables)
        record_deals = 0 if records is None else options["record_deals"]
        self._options, self._job = options, Job(entrants, setup, rounds, record_deals)
        self._header, key = csv_header(rounds, setup.variant), digest(setup, tables)[:8]
        self._files: list[CsvFile | RecordFolder] = []
        self._stream = None if isinstance(csv, str | os.PathLike) else csv
        if isinstance(csv, str | os.PathLike):
            self._files.append(CsvFile(csv, key, self._header))
        if records is not None:
            self._files.append(RecordFolder(records, key, logged, record_deals))
        self._lasting = lasting
        question = "finished tables" if lasting else (setup, tables, rounds, record_deals)
        is_named = (lasting or all(entrant.spec.text for entrant in entrants)) and not self._stream
        self._store = Store(question if is_named else None, lasting=lasting)
        players = [
            digest(replace(identity, name=""), one.spec.text or one.fingerprint()) if lasting else n
            for n, (one, identity) in enumerate(zip(entrants, setup.entrants, strict=True))
        ]
        names = {
            table: digest(replace(table, name="", members=()), [players[m] for m in table.members])
            for table in tables
        }
        self._journal = Journal(self._store, names, bool(self._files), self._sums)

    def play(self) -> tuple[dict[Matchup, Sums], BaseException | None]:
        """Each table's sums, and the stop or failure after which they hold only some deals."""
        with self._store:
            try:
                self._continue()
                self._play_rest()
                for file in self._files:
                    file.write(self._journal, whole=True)
            except BaseException as error:
                stop = as_stop(error)
                has_result = self._keep(stop) and not isinstance(stop, BrokenPipeError)
                if has_result and isinstance(stop, KeyboardInterrupt | PolicyError | OSError):
                    return self._journal.sums, stop
                raise stop from stop.__cause__
            if self._lasting:
                self._journal.save()
            self._store.finish()
        return self._journal.sums, None

    def _continue(self) -> None:
        """Take up the finished deals, if each table's first block is played as it was before."""
        earlier, vouched = self._journal.earlier(), self._options["continue_unchecked"]
        asked = {table for table, sums in earlier.items() if sums.replies.any()}
        if self._lasting and not vouched:  # no stop has left them, so there is nothing to refuse
            earlier, asked = {t: sums for t, sums in earlier.items() if t not in asked}, set()
        if earlier:
            blocks = (
                Block(t, 0) for t in earlier if t not in asked and self._may_differ(t, earlier)
            )
            with self._played(blocks) as outcomes:
                replays = (
                    new.opening == earlier[block.table].opening for block, new, _ in outcomes
                )
                deals = f"{sum(sums.deals for sums in earlier.values()):,} deals"
                if self._store.confirm(deals, replays, unchecked=bool(asked) and not vouched):
                    self._journal.sums |= earlier

    def _may_differ(self, table: Matchup, earlier: Mapping[Matchup, Sums]) -> bool:
        """Whether a replay is worth its time. A finished table is, only if a user's code plays."""
        runs_code = any(self._job.entrants[one].spec.runs_code for one in table.members)
        return runs_code or not self._lasting or earlier[table].deals < table.deals

    def _play_rest(self) -> None:
        if self._stream:
            self._stream.write(self._header)
        done = {table: sums.deals for table, sums in self._journal.sums.items()}
        blocks = (block for table in done for block in table.blocks(done[table]))
        bar = tqdm(
            total=sum(_work(table) * table.deals for table in done),
            initial=sum(_work(table) * done[table] for table in done),
            disable=not self._options["progress"],
            bar_format=_BAR,
            smoothing=0,
            leave=False,
        )
        try:
            with bar, self._played(blocks) as outcomes:
                for block, sums, log in outcomes:
                    if self._stream:
                        self._stream.write(log.rows)
                        log = log._replace(rows=b"")
                    self._journal.add(block, sums, log)
                    bar.update(_work(block.table) * block.size)
        except BaseException as error:
            stop = as_stop(error)
            if isinstance(stop, KeyboardInterrupt) and not hasattr(stop, "__notes__"):
                self._name_the_awaited(stop)  # which `Seating` has done, if it ran here
            raise

    def _name_the_awaited(self, stop: BaseException) -> None:
        """A worker's table is known, but not whose turn it is there. Quick players are left out."""
        for table in [t for t, sums in self._journal.sums.items() if sums.deals < t.deals][:1]:
            seated = [self._job.entrants[one] for one in dict.fromkeys(table.members)]
            likely = [one for one in seated if one.slow or not one.built_in] or seated
            stop.add_note(f"It was waiting for {' or '.join(plain(one.name) for one in likely)}.")

    def _keep(self, stop: BaseException) -> bool:
        """Save the finished deals, if there are any, and say on `stop` where they are."""
        if not any(sums.deals for sums in self._journal.sums.values()):
            return False
        self._journal.save()
        for file in self._files:
            try:
                file.write(self._journal, whole=False)
                stop.add_note(f"The finished games are in {plain(file.partial)}.")
            except (InputError, OSError) as error:
                stop.add_note(f"The finished games could not be written: {plain(error)}")
        self._store.note(stop, "deals")
        return True

    def _played(self, blocks: Iterator[Block]) -> AbstractContextManager[Iterator[Played]]:
        return closing(play_blocks(self._job, blocks, self._options["workers"]))


def _work(table: Matchup) -> int:
    """The rough work in one deal, for the progress bar. Small blocks are those of slow players."""
    return table.rules.num_players**2 * (200 if table.block_size == SEARCH_BLOCK_SIZE else 1)
