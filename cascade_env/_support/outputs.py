"""The one guard of the files in which long work ends: no other file is lost, and no work."""

from collections.abc import Callable
from itertools import count
from typing import Protocol, TypeVar

from cascade_env._support.files import PathLike, check_writable, user_path
from cascade_env.errors import InputError, as_stop, plain


class Saved(Protocol):
    def save(self, path: PathLike) -> None: ...


R = TypeVar("R", bound=Saved)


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


def work_towards(
    out: PathLike | None,
    work: Callable[[], object],
    so_far: Callable[[], tuple[R, str] | None],
    save: Callable[[R, PathLike], None],
) -> R:
    """Do the `work`, and `save` its result if there is an `out`.

    `so_far` gives the result as it stands and its name in a message, or None before there is one.
    If the work or the saving fails, that result is on the exception, and in a file beside `out`
    that is not mistaken for it.
    """
    try:
        work()
        found = so_far()
        assert found
        if out is not None:
            save(found[0], out)
        return found[0]
    except BaseException as error:
        stop = as_stop(error)
        if found := so_far():
            _keep(*found, stop, out)
        raise stop from stop.__cause__


def _keep(result: Saved, what: str, stop: BaseException, out: PathLike | None) -> None:
    stop.result = result  # type: ignore[attr-defined]
    note = f"{what} are in this exception's `result`."
    if out is not None:
        whole = user_path(out)
        paths = (whole.with_stem(f"{whole.stem}.partial-{number}") for number in count(1))
        try:
            result.save(path := next(path for path in paths if not path.exists()))
            note = f"{what} are in {plain(path)}."
        except (InputError, OSError) as error:
            note = f"{what} could not be saved: {plain(error)}"
    stop.__notes__ = [note, *getattr(stop, "__notes__", ())]
