"""Settings from TOML files, flags or Python, checked by pydantic. Recipes and studies use this."""

import functools
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, TypeVar, dataclass_transform

import numpy as np
import pydantic
from pydantic import BeforeValidator, Field, PlainValidator

from cascade_env._support.files import PathLike, shipped_folder, user_path
from cascade_env.errors import InputError, check_choice, quoted, suggestion

T = TypeVar("T")
#: How an error of pydantic's begins -> what the value must be. Others keep pydantic's words.
_WANTED = {
    "int_": "be a whole number",
    "bool_": "be true or false",
    "float_": "be a number",
    "string_": "be text in quotes",
    "too_short": "list at least {min_length}",
    "too_long": "list at most {max_length}",
}


@dataclass_transform(frozen_default=True)
def settings(cls: type[T]) -> type[T]:
    """Make a frozen pydantic dataclass, in which a bad value raises one `InputError`."""
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)
    made: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=config)
    validate = made.__init__

    @functools.wraps(validate)
    def explaining(self: T, /, *values: object, **named: object) -> None:
        try:
            validate(self, *values, **named)
        except pydantic.ValidationError as error:
            raise _explained(error.errors()[0], [key.name for key in fields(made)]) from None

    made.__init__ = explaining
    return made


def _explained(error: Any, known: list[str]) -> InputError:
    about, key = error.get("ctx", {}), str(error["loc"][0]) if error["loc"] else ""
    if isinstance(about.get("error"), InputError):
        return about["error"]
    if error["type"] == "unexpected_keyword_argument":
        hint = suggestion(key, known) or f" The keys are {', '.join(known)}."
        return InputError(f"Unknown key {quoted(key)}.{hint}")
    ours = (
        text.format(**about) for kind, text in _WANTED.items() if error["type"].startswith(kind)
    )
    wanted = next(ours, re.sub("^(Input should|Value error,) ", "", error["msg"]))
    return InputError(f"{key} must {wanted}, not {quoted(error['input'])}.")


def _number(value: object) -> object:
    """A number may be typed as `5000000`, `5_000_000`, `5e6` or `5M`."""
    if isinstance(value, bool):
        raise ValueError("be a number")
    if isinstance(value, str):
        for convert in int, float:
            with suppress(ValueError):
                return convert(re.sub("m$", "e6", re.sub("k$", "e3", value.strip().lower())))
    return value


def items(value: Any) -> list[Any]:
    """A list from a list, a range or an array, from one value, or from text with commas."""
    if isinstance(value, str):
        return [item for item in value.split(",") if item.strip()]
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return list(value) if isinstance(value, list | tuple | range) else [value]


def one_of(choices: Collection[str]) -> PlainValidator:
    """For `Annotated[str, ...]`: one of the lower-case `choices`, typed in any letter case."""
    return checked_by(lambda key, value: check_choice(key, value, choices))


def checked_by(check: Callable[[str, Any], object]) -> PlainValidator:
    """For `Annotated`: `check(key, value)` gives the value to keep, or raises `InputError`."""
    return PlainValidator(lambda value, info: check(info.field_name, value))


Whole = Annotated[int, BeforeValidator(_number)]
Real = Annotated[float, BeforeValidator(_number)]
Weight = Annotated[Real, Field(ge=0, le=1_000_000)]
Share = Annotated[Real, Field(ge=0, le=1)]
Several = Annotated[tuple[T, ...], BeforeValidator(items)]


def find_toml(source: PathLike, installed: Path, in_checkout: str, what: str) -> Path:
    """A user's file, or a shipped one by its name."""
    path = user_path(source)
    if path.is_file() or path.suffix:
        return path
    files = sorted(shipped_folder(installed, in_checkout, "*.toml").glob("*.toml"))
    shipped = {file.stem: file for file in files}
    return shipped[check_choice(f"A {what} that is not a file", str(source), shipped)]
