"""Reading users' files and writing ours."""

import functools
import hashlib
import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from cascade_env.errors import InputError, plain

PathLike = str | os.PathLike[str]
_CHUNK = 1 << 20


def user_path(path: PathLike) -> Path:
    """A typed path with `~` expanded. Unlike `Path.expanduser`, it leaves an unknown user be."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def atomic_writer(path: PathLike, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path` when the block ends well, and vanishes otherwise.

    Unless it is `durable`, a power cut may damage it.
    """
    target = user_path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {plain(path)}: it is not a file. Give a file's name.")
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        stream = draft.open("xb")
    except OSError as error:
        raise InputError(
            f"Cannot write {plain(path)}: {error.strerror}. Choose a folder that you can write to."
        ) from error
    try:
        with stream:
            with suppress(OSError):  # a file that was private stays so
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            if durable:
                os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: PathLike) -> None:
    """Raise now what `atomic_writer` would raise after long work."""
    with suppress(_Rehearsal), atomic_writer(path):
        raise _Rehearsal


class _Rehearsal(Exception):
    pass


def write_atomic(path: PathLike, content: str | bytes) -> None:
    """Write a whole file, text as UTF-8. A reader sees the old content or the new."""
    with atomic_writer(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def read_limited(source: PathLike | IO[bytes], limit: int, what: str) -> bytes:
    """The bytes of a file or stream, refused without reading on once they pass `limit`."""
    if isinstance(source, str | os.PathLike):
        try:
            with user_path(source).open("rb") as stream:
                return read_limited(stream, limit, what)
        except OSError as error:
            raise InputError(
                f"Cannot read the {what} {plain(source)}: {error.strerror}. Check the path."
            ) from error
    data = io.BytesIO()
    while chunk := source.read(min(limit + 1, _CHUNK)):  # `read` allocates all that it is asked for
        data.write(chunk)
        if data.tell() > limit:
            raise InputError(
                f"The {what} is larger than the limit of {limit:,} bytes. Is it the right file?"
            )
    return data.getvalue()


def read_text(source: PathLike | IO[bytes], limit: int, what: str) -> str:
    """Text as editors and spreadsheets save it (UTF-8, UTF-16, Windows-1252), with LF endings."""
    from bs4.dammit import UnicodeDammit

    data = read_limited(source, limit, what)
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup if data else ""
    return io.StringIO(text, newline=None).read()


@functools.cache
def shipped_folder(installed: Path, in_checkout: str, pattern: str = "*") -> Path:
    """The folder of the files that a wheel holds at `installed` and a checkout at `in_checkout`."""
    return installed if any(installed.glob(pattern)) else Path(__file__).parents[2] / in_checkout


@functools.cache
def own_code() -> str:
    """A hash of this package's source, less `bench`, where a wheel differs from a checkout."""
    files = sorted(Path(__file__).parents[1].glob("**/*.py"))
    sources = (file.read_text("utf-8") for file in files if "bench" not in file.parts[-2:])
    return hashlib.sha256("".join(sources).encode()).hexdigest()
