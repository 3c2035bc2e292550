"""A population as a TOML file. It names bots, agents and checkpoints, and can run no code."""

import functools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from cascade_env._support.files import PathLike, user_path, write_atomic
from cascade_env._support.toml_files import as_toml, by_key, plain_keys, read_toml
from cascade_env.agents.shipped import shipped_files, split_flags
from cascade_env.errors import InputError, plain, quoted, within
from cascade_env.game.rules import TABLE_SIZES
from cascade_env.policies.spec import Spec, StyledSpec
from cascade_env.policies.syntax import seen_from, with_paths

FORMAT_VERSION = 1
#: A member's search can model the population of another file, and so on up to this depth.
_MAX_DEPTH = 8
_OPEN_FILES: ContextVar[tuple[Path, ...]] = ContextVar("open_files", default=())


def write_members(path: PathLike, members: Iterable[tuple[Spec, float]]) -> None:
    """Write members and their weights. Checkpoints are named from the file's own folder."""
    if Path(path).suffix.lower() != ".toml":
        raise InputError(f"A population's file ends in .toml, which {plain(path)} does not.")
    rows, stored = [], dict[str | None, str]()
    with _inside(path) as folder:
        for member, weight in members:
            if (key := member.base.unlabelled) not in stored:
                stored[key] = _stored(member.base, folder)
            row: dict[str, Any] = {"policy": stored[key]}
            if isinstance(member, StyledSpec):
                row |= member.style.settings
            if member.label != member.text:
                row["name"] = member.label
            rows.append(row if weight == 1 else row | {"weight": weight})
    write_atomic(path, as_toml({"format_version": FORMAT_VERSION, "members": rows}, "population"))


def read_members(path: PathLike) -> list[tuple[Spec, object]]:
    """The members of a file, and their weights."""
    table = read_toml(path, "population")
    with _inside(path) as folder:
        stored = by_key(table, "file", FORMAT_VERSION)
        rows = stored.pop("members", None)
        if stored or not isinstance(rows, list) or not all(isinstance(r, dict) for r in rows):
            raise InputError('It must hold one list, as in: members = [{ policy = "greedy" }]')
        base = functools.cache(functools.partial(_base, folder))
        return [_member(plain_keys(row), base) for row in rows]


@functools.cache
def shipped_members(part: str) -> dict[str, Spec]:
    """The members that one of the package's own files lists, by name."""
    return {member.label: member for member, _ in read_members(shipped_files(".toml")[part])}


@contextmanager
def _inside(path: PathLike) -> Iterator[Path]:
    """Give the file's folder. Meanwhile errors name the file, and its members may not."""
    file, outer = user_path(path).resolve(), _OPEN_FILES.get()
    if file in outer or len(outer) == _MAX_DEPTH:
        cause = "names itself" if file in outer else f"lies over {_MAX_DEPTH} files deep"
        raise InputError(f"{plain(path)} {cause}. Remove the member that names it.")
    token = _OPEN_FILES.set((*outer, file))
    try:
        with within(f"In the population {plain(path)}"):
            yield file.parent
    finally:
        _OPEN_FILES.reset(token)


def _member(row: dict[str, Any], base: Any) -> tuple[Spec, object]:
    policy, name, weight = row.pop("policy", None), row.pop("name", None), row.pop("weight", 1)
    if not isinstance(policy, str):
        raise InputError(f"Each member needs a policy, as text, and one has {quoted(policy)}.")
    member = StyledSpec.of(base(policy), row) if row else base(policy)
    return member if name is None else member.labelled(str(name)), weight


def _base(folder: Path, text: str) -> Spec:
    """The policy that a file in `folder` names, with paths that hold from the current folder."""

    def from_here(path: str) -> str:
        found, here = seen_from(folder, path), Path.cwd()
        holds = found == seen_from(here, path)
        # Results record this text: a lone path in its plain form, and others as they were typed.
        return path if holds and path != split_flags(text)[0] else _from(here, found)

    spec = _without_code(Spec.parse(with_paths(text, folder, from_here)))
    if spec.base.kind == "population":
        raise InputError(f"{plain(text)} is a population itself. List its members.")
    return spec


def _stored(base: Spec, folder: Path) -> str:
    """The text from which `_base` gets the same policy."""
    typed = _without_code(base).unlabelled or ""
    text = with_paths(typed, "", lambda path: _from(folder, user_path(path).resolve()))
    if _content(_base(folder, text)) != _content(base):
        raise InputError(
            f"{plain(text)} would be read as another policy from there. Rename the file of that "
            "name, or save the population in another folder."
        )
    return text


def _content(spec: Spec) -> tuple[list[str], set[Path]]:
    files = spec.files(TABLE_SIZES).values()
    return [one.kind for one in spec.walk()], {file.resolve() for file in files}


def _from(folder: Path, path: PathLike) -> str:
    """A path from `folder`, or from the root if they have no more than that in common."""
    is_near = Path(path).parts[:2] == folder.parts[:2]
    return Path(os.path.relpath(path, folder) if is_near else path).as_posix()


def _without_code(spec: Spec) -> Spec:
    if spec.runs_code:
        raise InputError(
            f"{plain(spec.label)} is code, which a population's file may not run. Make the "
            "population in a file of Python, and name it as pool.py:POOL."
        )
    return spec
