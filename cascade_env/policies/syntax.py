"""The text of specs: labels, `key=value` arguments, and cuts that leave paths whole."""

import bisect
import glob
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from cascade_env._support.files import PathLike
from cascade_env.agents.shipped import split_flags

#: What an argument's text is read as.
Value = bool | int | float | str | None

_NAME = r"[^=:,/\\]+"
_LABEL = re.compile(rf"({_NAME})=(.*)", re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None}
#: Quoted text, and the drive of a Windows path.
_UNCUT = re.compile(r"""(?<==)\s*(?:'[^']*'|"[^"]*")|(?<![^=+:,\s])[A-Za-z]:[\\/]""")
#: The options of `guided:`.
SEARCH_BUDGET, SEARCH_FLAGS = ("worlds", "options", "depth"), ("informed", "independent")
SEARCH_KEYS = *SEARCH_BUDGET, "rivals", *SEARCH_FLAGS
_BUDGET_KEY = re.compile(rf"\s*({'|'.join(SEARCH_KEYS)})\s*=", re.IGNORECASE)
#: The colons of `file.py:NAME`, `population:` and `sb3:` are part of a search's `rivals`.
_BUDGET_END = r"(?i)(?<!\.py)(?<!=population)(?<!=sb3):|,"
#: A path starts after one of these marks, and ends in a suffix or in a name after a slash.
_PATH_START = re.compile(r"^\s*|[=:+,]\s*")
_PATH_END = re.compile(r"(?:\.[A-Za-z]\w*+|[/\\][^/\\:,+*]++)(?=\s*(?:[:,+*]|$))")
#: Up to the suffix of weights or of a population, which tells a path even when its file is gone.
_DATA_FILE = re.compile(r".*?\.(?:safetensors|toml)(?=\s*(?:[:,]|$))", re.IGNORECASE | re.DOTALL)
#: The most marks that one path can hold.
_MOST_MARKS = 64


def is_file(path: PathLike, folder: PathLike = "") -> bool:
    return os.path.isfile(seen_from(folder, path))  # noqa: PTH113 (Path's raises for a long name)


def seen_from(folder: PathLike, path: PathLike) -> str:
    """A path that was typed in `folder`, which need not exist yet; in the current one if empty."""
    typed = os.path.expanduser(path)  # noqa: PTH111
    return os.path.normpath(Path(folder, typed)) if folder else typed


def names_a_file(text: str) -> bool:
    """Whether all of `text` is a file's path, but for flags or one attribute."""
    return is_file(split_flags(text)[0]) or is_file(text.rpartition(":")[0])


def cut(separator: str, text: str, folder: PathLike = "") -> list[str]:
    """`text` cut at a pattern, except inside quotes, a drive, or the path of a file that exists."""
    if not (marks := list(re.finditer(separator, text))):
        return [text]
    spans = [*(match.span() for match in _UNCUT.finditer(text)), *_files_in(text, folder)]
    uncut = {place for span in spans for place in range(*span)}
    pieces, start = [], 0
    for mark in marks:
        if mark.start() not in uncut:
            pieces.append(text[start : mark.start()])
            start = mark.end()
    return [*pieces, text[start:]]


def _files_in(text: str, folder: PathLike) -> Iterator[tuple[int, int]]:
    """The spans that name files which exist, as in `runs/lr=1,bs=2/w.npz`. Folders never count."""
    ends = [match.end() for match in _PATH_END.finditer(text)]
    starts, first = [mark.end() for mark in _PATH_START.finditer(text)] if ends else [], 0
    for end in ends:
        last = bisect.bisect_left(starts, end)
        tried = starts[max(first, last - _MOST_MARKS) : last]
        start = next((one for one in tried if _exists(text[one:end], folder)), None)
        if start is not None:
            yield start, end
        if start is not None or text.endswith(".safetensors", 0, end):
            first = last


def _exists(path: str, folder: PathLike) -> bool:
    """Whether it is a file, an SB3 model without its suffix, or a pattern of checkpoints."""
    if path.endswith(".safetensors") and set("*?[") & set(path) and not is_file(path, folder):
        return any(glob.iglob(seen_from(folder, path), recursive=True))  # noqa: PTH207
    may_be_zip = not path.endswith(".safetensors")
    return is_file(path, folder) or (may_be_zip and is_file(f"{path}.zip", folder))


def is_label(text: str) -> bool:
    """Whether `text=SPEC` is read as a label and a spec."""
    return bool(re.fullmatch(_NAME, text)) and text == text.strip()


def split_label(text: str) -> tuple[str, str]:
    """The label and the rest of `label=rest`; `text` twice without one.

    A file that exists keeps its name, as in `lr=0.1/final.safetensors`.
    """
    labelled = _LABEL.fullmatch(text)
    if labelled is None or _leading_file(text, ""):
        return text, text
    return labelled[1].strip(), labelled[2].strip()


def _leading_file(text: str, folder: PathLike) -> str:
    """The longest start of `text` that is a file's path, with only options after it; or nothing."""
    ends = itertools.islice(re.finditer(r"[:,]|$", text), _MOST_MARKS)
    paths = reversed([text[: end.start()].rstrip() for end in ends])
    return next((path for path in paths if is_file(path, folder)), "")


def with_paths(text: str, folder: PathLike, change: Callable[[str], str]) -> str:
    """A spec that was written in `folder`, with `change` made to each path of weights or data."""

    def changed(text: str) -> str:
        if path := _leading_file(text := text.strip(), folder):
            return change(path) + text[len(path) :]
        word, colon, rest = text.partition(":")
        if colon and word.lower() == "population":
            members = map(split_weight, cut(r"\+", rest, folder))
            return f"{word}:" + "+".join(changed(one) + weight for one, weight in members)
        if colon and word.lower() == "guided":
            options, guide = split_budget(rest, folder)
            head, rivals = text[: len(text) - len(guide)], str(options.get("rivals", ""))
            typed = rf"(?i)(rivals\s*=\s*['\"]?){re.escape(rivals)}"
            return re.sub(typed, lambda key: key[1] + changed(rivals), head) + changed(guide)
        label = _LABEL.fullmatch(text)
        if label and (":" in label[2] or _leading_file(label[2].strip(), folder)):
            return f"{label[1]}={changed(label[2])}"
        gone = _DATA_FILE.match(text)
        return change(gone[0]) + text[gone.end() :] if gone else text

    return changed(text)


def split_weight(text: str) -> tuple[str, str]:
    """A member and its weight with the star, as in `ppo-v0*3`. A pattern's star is no weight."""
    member, star, weight = text.rpartition("*")
    return (member, star + weight) if star and ".safetensors" not in weight else (text, "")


def split_budget(text: str, folder: PathLike = "") -> tuple[dict[str, Value], str]:
    """What follows `guided:`, as the search's options and the spec of its policy."""
    options = {}
    while key := _BUDGET_KEY.match(text):
        option = cut(_BUDGET_END, text, folder)[0]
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
