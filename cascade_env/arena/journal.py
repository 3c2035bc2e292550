"""An unfinished run's sums, kept in the user's cache folder so that the same run can continue."""

import contextlib
import functools
import hashlib
import time
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from cascade_env._support.files import atomic_writer
from cascade_env.arena.blocks import Matchup
from cascade_env.arena.findings import Setup
from cascade_env.arena.logs import Written
from cascade_env.arena.sums import Sums
from cascade_env.errors import InputError

_SAVE_SECONDS = 2.0
_KEEP_SECONDS = 30 * 24 * 3600


class Progress(NamedTuple):
    """What a run has finished. It is replaced whole, so Ctrl-C cannot leave it half updated."""

    sums: dict[Matchup, Sums]
    csv: Written = Written()

    @property
    def deals(self) -> int:
        return sum(sums.deals for sums in self.sums.values())


class Journal:
    """The saved progress of one run.

    Its file is named by a hash of the tables, the entrants' files, the libraries' versions and this
    package's code. A run with a policy object has no file, since nothing identifies an object.
    """

    def __init__(self, setup: Setup, tables: Sequence[Matchup], is_named: bool) -> None:
        self._empty = {table: Sums.empty(table) for table in tables}
        self.key = hashlib.sha256(repr((setup, tables, own_code())).encode()).hexdigest()
        self.path = cache_folder() / f"{self.key}.npz" if is_named else None
        self._due = time.monotonic() + _SAVE_SECONDS

    def load(self) -> Progress:
        """What was saved. Without a readable file, nothing is finished."""
        with contextlib.suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            if self.path:
                with self.path.open("rb") as stream, np.load(stream) as saved:
                    values, csv = iter(saved["sums"]), Written(*saved["csv"].tolist())
                return Progress({t: sums.filled(values) for t, sums in self._empty.items()}, csv)
        return Progress(self._empty)

    def save(self, progress: Progress, *, now: bool = False) -> None:
        """Keep `progress`, unless that was done a moment ago and `now` is false."""
        if self.path is None or not (now or time.monotonic() >= self._due):
            return
        parts = [part.ravel() for sums in progress.sums.values() for part in vars(sums).values()]
        try:
            with atomic_writer(self.path) as stream:
                np.savez(stream, sums=np.concatenate(parts), csv=progress.csv)
        except (InputError, OSError) as error:
            warnings.warn(f"This run could not continue after a stop. {error}", stacklevel=2)
            self.path = None
        self._due = time.monotonic() + _SAVE_SECONDS

    def discard(self) -> None:
        """Remove the file, and those of runs that were given up a month ago."""
        if self.path:
            with contextlib.suppress(OSError):
                self.path.unlink(missing_ok=True)
                for file in self.path.parent.iterdir():
                    if file.stat().st_mtime < time.time() - _KEEP_SECONDS:
                        file.unlink()


def cache_folder() -> Path:
    return platformdirs.user_cache_path("cascade-env", appauthor=False) / "arena"


@functools.cache
def own_code() -> str:
    """A hash of this package's source."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
