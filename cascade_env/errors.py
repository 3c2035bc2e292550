"""The errors that users see, and the checks of plain values that raise them."""

import difflib
import numbers
import operator
import reprlib
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


class CascadeError(Exception):
    """Base of every error whose message names a cause and a fix."""


class InputError(CascadeError, ValueError):
    """A bad option, card, deal, action or file. Nothing was changed."""


class IllegalPickError(InputError):
    """A real card that is not in the hand."""


class CheckpointError(InputError):
    """A checkpoint that cannot be read, or cannot play this game."""


class StateError(CascadeError, RuntimeError):
    """A call at the wrong time: before reset, or after the end."""


class PolicyError(CascadeError, RuntimeError):
    """A policy raised, or returned something that cannot be played."""


class MissingExtraError(CascadeError, ImportError):
    """An optional library is not installed."""


def quoted(value: object) -> str:
    """A user's value for a message: short, with control characters escaped."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = 80
    return short.repr(value)


def plain(text: object) -> str:
    """A user's name or path for a terminal: whole, with control characters escaped."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def check_int(name: str, value: Any, low: int, high: int | None = None) -> int:
    """`value` as a Python int within [low, high]. Bools and floats are refused."""
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or number < low or (high is not None and number > high):
        bounds = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be a whole number {bounds}, not {quoted(value)}.")
    return number


def check_flag(name: str, value: Any) -> bool:
    """`value` as a Python bool. Text is refused, since "false" would count as true."""
    if not isinstance(value, Hashable) or value not in (0, 1):
        raise InputError(f"{name} must be True or False, not {quoted(value)}.")
    return bool(value)


def check_weight(name: str, weight: Any, zero: bool = False) -> float:
    """The weight of one policy among others."""
    is_number = isinstance(weight, numbers.Real) and not isinstance(weight, bool)
    if not (is_number and (1e-9 <= weight <= 1e9 or (zero and weight == 0))):
        raise InputError(
            f"The weight of {plain(name)} is {quoted(weight)}. Give a number from 1e-9 to 1e9."
        )
    return float(weight)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """The member of the lower-case `choices` that `value` spells, in any letter case."""
    typed = value.strip().lower() if isinstance(value, str) else None
    if typed is not None and typed in choices:
        return typed
    raise InputError(
        f"{name} must be one of {', '.join(choices)}, not {quoted(value)}."
        + suggestion(typed or "", choices)
    )


def suggestion(typed: str, choices: Collection[str]) -> str:
    """A sentence offering the closest of `choices`, or nothing where none is close."""
    close = difflib.get_close_matches(typed[:100].lower(), list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


@contextmanager
def within(place: str, kind: type[CascadeError] = InputError) -> Iterator[None]:
    """Make an error of this kind an `InputError` that begins with the place where it arose."""
    try:
        yield
    except kind as error:
        made = type(error) if isinstance(error, InputError) else InputError
        raise made(f"{place}: {error}") from error.__cause__


def as_stop(error: BaseException) -> BaseException:
    """The Ctrl-C that caused `error`, or else `error`. Numba can make one a `SystemError`."""
    cause = error.__cause__ and as_stop(error.__cause__)
    return cause if isinstance(cause, KeyboardInterrupt) else error


def heed_interrupt(error: BaseException) -> None:
    """Raise `KeyboardInterrupt` if one caused `error`."""
    if isinstance(as_stop(error), KeyboardInterrupt):
        raise KeyboardInterrupt from None


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra ({error.name or module} is not installed). "
            f'In your clone of cascade-env, run: pip install ".[{extra}]"'
        ) from error
