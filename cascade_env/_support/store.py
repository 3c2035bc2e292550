"""The one store of finished work, from which a command that was stopped continues.

It is a cache. Its key holds the question, this package's code and the libraries' versions, so it
never answers another question. What no key can hold is checked by playing some of it again.
"""

import functools
import hashlib
import platform
import secrets
import shutil
import sys
import tempfile
import time
import warnings
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
import platformdirs

from cascade_env._support.files import atomic_writer, own_code
from cascade_env._support.locks import claim
from cascade_env.errors import InputError, plain

_SAVE_SECONDS, _KEEP_SECONDS = 2.0, 30 * 24 * 3600

Piece = dict[str, np.ndarray]


class Store:
    """The named pieces of one job, in a folder that is its own for the length of a `with`.

    Args:
        question: All that decides the work, with each input in its own place, and a `repr` that is
            the same in every process. It is None where nothing identifies the work, as with a
            policy object. The folder then goes at the end, as it does if the user has no cache
            folder or if the same command is running already.
        lasting: Whether the pieces outlive the job, by a month. Jobs then share the folder, so the
            name of a piece must hold all that decides it.
    """

    def __init__(self, question: object, *, lasting: bool = False) -> None:
        self._key = secrets.token_hex() if question is None else digest(question, _environment())
        #: Whether the same command will find the pieces.
        self.continues = question is not None
        self._lasting, self._due = lasting and self.continues, time.monotonic() + _SAVE_SECONDS
        self._exits, self._read = ExitStack(), set[Path]()
        self._unwritten: dict[Path, Piece] = {}
        self._trouble: Exception | None = None

    def __enter__(self) -> Self:
        try:
            root = platformdirs.user_cache_path("cascade-env", appauthor=False)
            self.folder = root / self._key
            self._exits.callback(_forget_old, self.folder if self._lasting else root)
            if not self._lasting:
                self._exits.enter_context(claim(self.folder, "command"))
        except (InputError, OSError, RuntimeError) as error:  # the last: no home folder
            self._trouble = error if self.continues else None
            self.folder = Path(tempfile.mkdtemp(prefix="cascade-"))
            self.continues = self._lasting = False
        return self

    def __exit__(self, *_: object) -> None:
        with self._exits:
            if not (self.continues and any(self.folder.glob("[!.]*"))):
                self.finish()

    def finish(self) -> None:
        """The job is done, and needs its pieces no more."""
        if not self._lasting:
            shutil.rmtree(self.folder, ignore_errors=True)

    def is_due(self) -> bool:
        """Whether it is time to `put` what was finished. That is so every two seconds."""
        if is_due := time.monotonic() >= self._due:
            self._due = time.monotonic() + _SAVE_SECONDS
        return is_due

    def put(self, name: object, /, **arrays: Any) -> None:
        """Keep a piece. If the disk fails it stays in memory, and the job goes on."""
        try:
            with atomic_writer(path := self._path(name), durable=False) as stream:
                np.savez(stream, **arrays)
        except (InputError, OSError) as error:
            self._trouble = error
            self._unwritten[path] = {key: np.asarray(one) for key, one in arrays.items()}

    def get(self, name: object) -> Piece | None:
        """The piece, unless it is missing or fails its checksum."""
        path, damage = self._path(name), (OSError, EOFError, ValueError, zipfile.BadZipFile)
        if path in self._unwritten:
            return self._unwritten[path]
        with suppress(*damage), path.open("rb") as stream, np.load(stream) as piece:
            self._read.add(path)
            return dict(piece)
        return None

    def confirm(self, what: str, replays: Iterable[bool], *, unchecked: bool = False) -> bool:
        """Whether the pieces that were read may be used. If not, they are dropped.

        Args:
            what: The work that they hold, as in "300 deals".
            replays: It plays parts of that work again, and tells for each whether it came out the
                same. A user's code can read files that no key covers.
            unchecked: Whether some of it cannot be replayed, and the user has not vouched for it.
        """
        if unchecked:
            raise InputError(
                f"A stopped run finished {what} with a language model, which need not repeat "
                "itself, so they cannot be checked. If the model is unchanged, add "
                f"continue_unchecked=True (--continue-unchecked). If not, delete "
                f"{plain(self.folder)}."
            )
        self._say(f"Checking {what} that a stopped run finished.")
        if not (holds := all(replays)):
            for path in self._read if self._lasting else self.folder.glob("[!.]*"):
                path.unlink(missing_ok=True)
        self._say("Continuing." if holds else "Starting again, since a player now picks otherwise.")
        return holds

    def note(self, stop: BaseException, what: str) -> None:
        """Tell the user of a stopped job whether the finished `what` are kept."""
        if self._trouble:
            warnings.warn(f"This run could not continue. {plain(self._trouble)}", stacklevel=2)
        elif self.continues:
            stop.add_note(f"The same command continues from the finished {what}.")

    def _say(self, line: str) -> None:
        """Lasting pieces come from no stopped run, so their use goes unannounced."""
        if not self._lasting:
            print(line, file=sys.stderr)

    def _path(self, name: object) -> Path:
        return self.folder / f"{digest(name)}.npz"


def digest(*values: object) -> str:
    """A short name for plain values."""
    return hashlib.sha256(repr(values).encode(errors="backslashreplace")).hexdigest()[:32]


@functools.cache
def _environment() -> tuple[str, ...]:
    return own_code(), platform.python_version(), *map(version, ("numpy", "numba"))


def _forget_old(folder: Path) -> None:
    """Remove what nobody has written to for a month."""
    for path in folder.glob("*"):
        with suppress(InputError, OSError):
            if path.stat().st_mtime >= time.time() - _KEEP_SECONDS:
                continue
            if path.is_file():
                path.unlink()
            else:
                with claim(path, "command"):
                    shutil.rmtree(path)
