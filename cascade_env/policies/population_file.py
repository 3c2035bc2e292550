"""A population as a TOML file. It names bots, agents and checkpoints, and can run no code."""

import functools
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomli_w

from cascade_env._support.files import PathLike, read_text, user_path, write_atomic
from cascade_env.agents.shipped import shipped_files, split_flags
from cascade_env.errors import InputError, check_int, plain, quoted
from cascade_env.policies.spec import CheckpointSpec, Spec, StyledSpec
from cascade_env.policies.syntax import split_label

FORMAT_VERSION, MAX_BYTES = 1, 32 << 20


def write_members(path: PathLike, members: Iterable[tuple[Spec, float]]) -> None:
    """Write members and their weights. Checkpoints are named from the file's own folder."""
    if Path(path).suffix.lower() != ".toml":
        raise InputError(f"A population's file ends in .toml, which {plain(path)} does not.")
    folder, rows = user_path(path).resolve().parent, []
    for member, weight in members:
        (base,) = member.parts
        row: dict[str, Any] = {"policy": _stored(base, folder)}
        if isinstance(member, StyledSpec):
            row |= member.style.settings
        if member.label != member.text:
            row["name"] = member.label
        rows.append(row if weight == 1 else row | {"weight": weight})
    write_atomic(path, tomli_w.dumps({"format_version": FORMAT_VERSION, "members": rows}))


def read_members(path: PathLike) -> list[tuple[Spec, object]]:
    """The members of a file, and their weights."""
    try:
        stored = _lower_keys(tomllib.loads(read_text(path, MAX_BYTES, "population file")))
        if check_int("format_version", stored.pop("format_version", 1), 1) > FORMAT_VERSION:
            raise InputError("A later release wrote it. Upgrade cascade-env.")
        rows = stored.pop("members", None)
        if stored or not isinstance(rows, list) or not all(isinstance(r, dict) for r in rows):
            raise InputError('It must hold one list, as in: members = [{ policy = "greedy" }]')
        base = functools.cache(functools.partial(_base, user_path(path).resolve().parent))
        return [_member(_lower_keys(row), base) for row in rows]
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"In the population {plain(path)}: {error}") from None


@functools.cache
def shipped_members(part: str) -> dict[str, Spec]:
    """The members that one of the package's own files lists, by name."""
    return {member.label: member for member, _ in read_members(shipped_files(".toml")[part])}


def _lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}


def _member(row: dict[str, Any], base: Any) -> tuple[Spec, object]:
    policy, name, weight = row.pop("policy", None), row.pop("name", None), row.pop("weight", 1)
    if not isinstance(policy, str):
        raise InputError(f"Each member needs a policy, as text, and one has {quoted(policy)}.")
    member = StyledSpec.of(base(policy), row) if row else base(policy)
    return member if name is None else member.labelled(str(name)), weight


def _base(folder: Path, text: str) -> Spec:
    path = split_flags(text)[0]
    is_file = os.path.isfile(folder / user_path(path))  # noqa: PTH113
    if is_file or path.lower().endswith(".safetensors"):
        found = os.path.normpath(folder / user_path(path))
        text = _from(Path.cwd(), found) + text[len(path) :]
    if text.lower().endswith(".toml"):
        raise InputError(f"{plain(text)} is a population itself. List its members.")
    return _without_code(Spec.parse(text))


def _stored(base: Spec, folder: Path) -> str:
    text = split_label(_without_code(base).text or "")[1]
    if isinstance(base, CheckpointSpec):
        return _from(folder, user_path(base.source).resolve()) + text[len(base.source) :]
    if not base.loads_alike:
        raise InputError(f"{plain(base.label)} searches with a file. Keep it in a file of Python.")
    return text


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
