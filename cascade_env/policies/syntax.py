"""The text of specs: labels, `key=value` arguments, and cuts that leave paths whole."""

import itertools
import os
import re
from collections.abc import Collection

from cascade_env._support.files import PathLike, user_path
from cascade_env.agents.shipped import split_flags

#: What an argument's text is read as.
Value = bool | int | float | str | None

_LABEL = re.compile(r"([^=:,/\\]+)=(.*)", re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None}
#: Quoted text, and the drive of a Windows path.
_UNCUT = re.compile(r"""(?<==)\s*(?:'[^']*'|"[^"]*")|(?<![^=+:,\s])[A-Za-z]:[\\/]""")
_BUDGET_KEY = re.compile(r"\s*(worlds|options|depth|rivals|informed)\s*=", re.IGNORECASE)
#: The colons of `file.py:NAME`, `population:` and `sb3:` are part of a search's `rivals`.
_BUDGET_END = r"(?i)(?<!\.py)(?<!=population)(?<!=sb3):|,"
_LONGEST_NAME = 255


def is_file(path: PathLike) -> bool:
    return os.path.isfile(user_path(path))  # noqa: PTH113 (Path.is_file raises for a long name)


def names_a_file(text: str) -> bool:
    """Whether all of `text` is a file's path, but for flags or one attribute."""
    return is_file(split_flags(text)[0]) or is_file(text.rpartition(":")[0])


def cut(separator: str, text: str) -> list[str]:
    """`text` cut at a pattern, except inside quotes, a drive, or the name of a file that exists."""
    uncut = {place for match in _UNCUT.finditer(text) for place in range(*match.span())}
    pieces, start = [], 0
    for match in re.finditer(separator, text):
        before, after = text[start : match.start()], text[match.start() :]
        if match.start() not in uncut and not _is_one_name(before, after):
            pieces.append(before)
            start = match.end()
    return [*pieces, text[start:]]


def _is_one_name(before: str, after: str) -> bool:
    """Whether a path that ends `before` goes on into `after`, as in `runs/lr=1,bs=2/w.npz`."""
    starts = [0, *(mark.end() for mark in re.finditer(r"[=:+]\s*", before))]
    name = re.split(r"[/\\]", after[:_LONGEST_NAME])[0]
    ends = [mark.end() for mark in re.finditer(r".(?=[:,+*]|$)", name)]
    paths = (before[start:] + name[:end] for start, end in itertools.product(starts, ends))
    return any(map(os.path.lexists, map(os.path.expanduser, paths)))


def split_label(text: str) -> tuple[str, str]:
    """The label and the rest of `label=rest`; `text` twice without one.

    A file or folder that exists keeps its name, as in `lr=0.1/final.safetensors`.
    """
    labelled = _LABEL.fullmatch(text)
    if labelled is None or os.path.lexists(re.split(r"[/\\]", text)[0]) or names_a_file(text):
        return text, text
    return labelled[1].strip(), labelled[2].strip()


def split_budget(text: str) -> tuple[dict[str, Value], str]:
    """What follows `guided:`, as the search's options and the spec of its policy."""
    options = {}
    while key := _BUDGET_KEY.match(text):
        option = cut(_BUDGET_END, text)[0]
        options[key[1].lower()] = read_value(option[key.end() :].strip())
        text = text[len(option) + 1 :]
    return options, text


def split_arguments(text: str, keys: Collection[str]) -> tuple[str, dict[str, Value]]:
    """A spec without its arguments of these lower-case keys, and those arguments."""
    rest, *pieces = cut("[:,]", text) if "=" in text else [text]
    found = {}
    for piece in pieces:
        key, equals, value = (part.strip() for part in piece.partition("="))
        if equals and key.lower() in keys:
            found[key.lower()] = read_value(value)
        else:
            rest += f":{piece}"
    return rest, found


def read_arguments(text: str) -> dict[str, Value]:
    """`key=value` pairs, separated by colons or commas."""
    pairs = filter(None, cut(r"[:,](?=\s*\w+\s*=)", text.strip(",: ")))
    parts = (pair.partition("=") for pair in pairs)
    return {key.strip(): read_value(value.strip()) for key, _, value in parts}


def read_value(text: str) -> Value:
    """A number, true, false or none; otherwise text, without its quotes and with `~` expanded."""
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else int(text)
    except ValueError:
        pass
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text, re.IGNORECASE):
        return float(text)
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    return os.path.expanduser(text)  # noqa: PTH111
