"""The files that a command writes, checked against each other and against those that it reads."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations, product
from pathlib import Path

import click

from cascade_env._support.files import PathLike, user_path
from cascade_env.errors import plain
from cascade_env.game.rules import TABLE_SIZES


def check_outputs(outputs: Mapping[str, PathLike | None], inputs: Iterable[PathLike]) -> None:
    """Refuse outputs, by their flags, that would replace each other or an input."""
    given = {flag: path for flag, path in outputs.items() if path is not None}
    for flag in (flag for flag, path in given.items() if path == ""):
        raise click.UsageError(f"{flag} is empty. Give it a name, or leave it out.")
    for first, second in combinations(given, 2):
        if _is_same(given[first], given[second]):
            raise click.UsageError(f"{first} and {second} name the same file. Give each its own.")
    existing = [flag for flag, path in given.items() if user_path(path).exists()]
    for flag, path in product(existing, inputs) if existing else ():
        if _is_same(given[flag], path):
            raise click.UsageError(
                f"{flag} names {plain(path)}, which this command reads. Give it another file."
            )


def files_of(specs: Iterable[str | None]) -> Iterator[Path]:
    """The files that these policies and populations play from."""
    from cascade_env.policies import Spec
    from cascade_env.policies.syntax import is_file, split_label

    for spec in filter(None, specs):
        yield from map(user_path, filter(is_file, [split_label(spec)[1]]))  # a population's own
        yield from Spec.parse(spec).files(TABLE_SIZES).values()


def _is_same(first: PathLike, second: PathLike) -> bool:
    one, other = user_path(first).resolve(), user_path(second).resolve()
    return one.samefile(other) if one.exists() and other.exists() else one == other
