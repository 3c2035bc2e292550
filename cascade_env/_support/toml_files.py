"""Reading and writing TOML, with the same limits for recipes, studies and populations."""

import re
import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w

from cascade_env._support.files import PathLike, read_text
from cascade_env.errors import InputError, check_int, plain, quoted

MAX_BYTES = 32 << 20
#: tomllib needs memory in the square of a dotted key's length.
_MAX_DOTS = 32
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{_MAX_DOTS}}}")
#: The four kinds of string, and comments. Closing quotes are optional, so nothing is read twice.
_FREE_TEXT = re.compile(
    r'''"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?|'''
    r"""'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|#.*"""
)


def read_toml(path: PathLike, what: str) -> dict[str, Any]:
    """The table in a user's file. Errors call the file a `what`."""
    text = read_text(path, MAX_BYTES, what)
    if _DEEP_KEY.search(_FREE_TEXT.sub("x", text)):
        raise InputError(
            f"The {what} {plain(path)} has a key with {_MAX_DOTS} dots or more. Write one "
            "`key = value` per line."
        )
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"The {what} {plain(path)} is not valid TOML: {plain(error)}. Write one `key = value` "
            "per line, with text in quotes."
        ) from error


def as_toml(table: Mapping[str, Any], what: str) -> bytes:
    """The content of a file that `read_toml` reads back."""
    try:
        data = tomli_w.dumps(table).encode()
    except UnicodeEncodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end]
        raise InputError(
            f"The {what} has a name that is not Unicode, at {quoted(near)}. Rename it."
        ) from None
    if len(data) > MAX_BYTES:
        raise InputError(
            f"The {what} takes {len(data):,} bytes, and the limit is {MAX_BYTES:,}. Name fewer "
            "players in it, or give them shorter paths."
        )
    return data


def plain_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """The table with its keys in lower case, and with underscores for hyphens."""
    found: dict[str, Any] = {}
    for typed, value in table.items():
        if (key := typed.lower().replace("-", "_")) in found:
            raise InputError(f"{quoted(key)} is given twice, in two spellings. Keep one.")
        found[key] = value
    return found


def by_key(given: Mapping[str, Any], what: str, newest: int) -> dict[str, Any]:
    """`plain_keys`, without a `format_version`, which is checked."""
    found = plain_keys(given)
    if (version := check_int("format_version", found.pop("format_version", 1), 1)) > newest:
        raise InputError(
            f"The {what} has format {version}, newer than this release's {newest}. "
            "Upgrade cascade-env."
        )
    return found
