"""What a run has finished: each table's sums, and its games where files are to hold them."""

import errno
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from cascade_env._support.store import Store
from cascade_env.arena.blocks import Matchup
from cascade_env.arena.sums import Sums


class Log(NamedTuple):
    """The games of some deals, as the files want them."""

    #: Lines of the CSV.
    rows: bytes
    #: The deal, the rotation and the data of each record.
    records: list[Any]


class _Finished(NamedTuple):
    """One table's part. It is replaced whole, so Ctrl-C cannot leave it half updated."""

    sums: Sums
    #: The deals that the store has, and the logs of the blocks after those.
    saved: int = 0
    logs: tuple[Log, ...] = ()


class Journal:
    """It keeps each table in the store under its name, and its logs too if the run `has_files`."""

    def __init__(self, store: Store, names: Mapping[Matchup, str], has_files: bool) -> None:
        self._store, self._names, self._has_files = store, names, has_files
        self._tables = {table: _Finished(Sums.empty(table)) for table in names}

    @property
    def sums(self) -> dict[Matchup, Sums]:
        return {table: one.sums for table, one in self._tables.items()}

    def earlier(self) -> dict[Matchup, Sums]:
        """The sums that the store has, of the tables whose logs are whole there too."""
        pieces = ((table, self._store.get(name)) for table, name in self._names.items())
        found = {table: Sums(**piece) for table, piece in pieces if piece}
        return {table: sums for table, sums in found.items() if self._has_logs(table, sums.deals)}

    def adopt(self, earlier: Mapping[Matchup, Sums]) -> None:
        self._tables |= {table: _Finished(sums, sums.deals) for table, sums in earlier.items()}

    def add(self, table: Matchup, sums: Sums, log: Log) -> None:
        """Count a table's next block."""
        before = self._tables[table]
        logs = (*before.logs, log) if self._has_files else ()
        self._tables[table] = _Finished(before.sums + sums, before.saved, logs)
        if self._store.is_due():
            self.save()

    def save(self) -> None:
        for table, (sums, saved, logs) in self._tables.items():
            if sums.deals == saved or not (logs or self._store.continues):
                continue
            name, rows = self._names[table], b"".join(log.rows for log in logs)
            records = json.dumps([record for log in logs for record in log.records])
            piece = {"end": sums.deals, "rows": np.frombuffer(rows, np.uint8), "records": records}
            if not logs or self._store.put((name, saved), **piece):
                self._store.put(name, **vars(sums))
                self._tables[table] = _Finished(sums, sums.deals)

    def logs(self) -> Iterator[tuple[Matchup, Log]]:
        """All finished games, in the order of the tables and the deals."""
        for table, (_, saved, logs) in self._tables.items():
            end = 0
            for piece in self._store.chain(self._names[table], saved):
                end = int(piece["end"])
                yield table, Log(piece["rows"].tobytes(), json.loads(piece["records"].item()))
            if end != saved:
                raise OSError(errno.ENOENT, "Finished games were deleted", str(self._store.folder))
            yield from ((table, log) for log in logs)

    def _has_logs(self, table: Matchup, deals: int) -> bool:
        ends = (int(piece["end"]) for piece in self._store.chain(self._names[table], deals))
        return not self._has_files or deals in ends
