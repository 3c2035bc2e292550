"""What a run has finished: each table's sums, and its games where files are to hold them."""

import errno
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from cascade_env._support.store import Store
from cascade_env.arena.blocks import Block, Matchup
from cascade_env.arena.sums import Sums


class Log(NamedTuple):
    """The games of a block, as the files want them."""

    #: Lines of the CSV.
    rows: bytes
    #: The deal, the rotation and the data of each record.
    records: list[Any]


class Journal:
    """It keeps each table in the store under its name, and its logs too if the run `has_files`."""

    def __init__(
        self, store: Store, names: Mapping[Matchup, str], has_files: bool, kind: type[Sums]
    ) -> None:
        self._store, self._names, self._has_files, self._kind = store, names, has_files, kind
        self.sums = {table: kind.empty(table) for table in names}
        self._unsaved: set[Matchup] = set()

    def earlier(self) -> dict[Matchup, Sums]:
        """The sums that the store has, of the tables whose logs are whole there too."""
        pieces = ((table, self._store.get(name)) for table, name in self._names.items())
        found = {table: self._kind(**piece) for table, piece in pieces if piece}
        return {table: sums for table, sums in found.items() if all(self._logs(table, sums))}

    def add(self, block: Block, sums: Sums, log: Log) -> None:
        """Count a table's next block."""
        if self._has_files:
            rows, records = np.frombuffer(log.rows, np.uint8), json.dumps(log.records)
            self._store.put((self._names[block.table], block.first), rows=rows, records=records)
        self._unsaved.add(block.table)
        self.sums[block.table] += sums
        if self._store.is_due():
            self.save()

    def save(self) -> None:
        for table in self._unsaved if self._store.continues else ():
            self._store.put(self._names[table], **vars(self.sums[table]))
        self._unsaved.clear()

    def logs(self) -> Iterator[tuple[Matchup, Log]]:
        """All finished games, in the order of the tables and the deals."""
        for table, sums in self.sums.items():
            for log in self._logs(table, sums):
                if log is None:
                    folder = str(self._store.folder)
                    raise OSError(errno.ENOENT, "Finished games were deleted", folder)
                yield table, log

    def _logs(self, table: Matchup, sums: Sums) -> Iterator[Log | None]:
        for block in table.blocks(0, sums.deals * self._has_files):
            piece = self._store.get((self._names[table], block.first))
            yield (
                Log(piece["rows"].tobytes(), json.loads(piece["records"].item())) if piece else None
            )
