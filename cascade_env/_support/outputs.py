"""The file in which long work ends, and what becomes of the work if it stops."""

from itertools import count
from typing import Protocol

from cascade_env._support.files import PathLike, check_writable, user_path
from cascade_env.errors import InputError, plain


class Saved(Protocol):
    def save(self, path: PathLike) -> None: ...


def check_out(out: PathLike | None, overwrite: bool) -> None:
    """Refuse now what would fail, or lose a file, after the work."""
    if out is not None:
        check_writable(out)
        if not overwrite:
            check_new(out)
    elif overwrite:
        raise InputError("overwrite needs a file to replace. Give out=, or leave overwrite out.")


def check_new(path: PathLike) -> None:
    if user_path(path).is_file():
        raise InputError(
            f"{plain(path)} exists. Choose a new name, or replace it with overwrite=True "
            "(--overwrite)."
        )


def keep_partial(result: Saved, what: str, stop: BaseException, out: PathLike | None) -> None:
    """Put finished work on the exception, and in a file that is not mistaken for the whole."""
    stop.result = result  # type: ignore[attr-defined]
    place = "this exception's `result`"
    if out is not None:
        whole = user_path(out)
        paths = (whole.with_stem(f"{whole.stem}.partial-{number}") for number in count(1))
        try:
            result.save(path := next(path for path in paths if not path.exists()))
            place = plain(path)
        except (InputError, OSError) as error:
            stop.add_note(f"{what} could not be saved: {plain(error)}")
            return
    stop.add_note(f"{what} are in {place}.")
