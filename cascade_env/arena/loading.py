"""Reading a result back from its JSON."""

import importlib
import json
import pkgutil
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cascade_env._support.files import PathLike, read_text
from cascade_env.arena.results import base, bound
from cascade_env.arena.results.benchmarks import BenchmarkResult, CardResult
from cascade_env.arena.results.bound import SearchBound
from cascade_env.arena.results.study import StudySummary
from cascade_env.errors import InputError, check_int, plain

_MAX_BYTES = 1 << 30
#: The newest version of each format that this release reads.
_VERSIONS = {
    base.FORMAT: base.FORMAT_VERSION,
    bound.FORMAT: bound.FORMAT_VERSION,
    "cascade-study": 2,
}


def load(source: PathLike | Mapping[str, Any]) -> Any:
    """Read a result that this release or an earlier one wrote. No code is run.

    Args:
        source: A file with the `--json` output of `cascade arena`, `cascade exploit --search` or
            `cascade study`, or the data from a result's `to_dict`.

    Returns:
        The `Result` or `SearchBound`, or for a study a `StudySummary`.

    Raises:
        InputError: It is no such result, or is damaged.
    """
    is_data = isinstance(source, Mapping)
    name = "The data" if is_data else plain(source)
    text = "" if isinstance(source, Mapping) else read_text(source, _MAX_BYTES, "result")
    try:
        return _parse(source if is_data else json.loads(text))
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except KeyError as error:
        problem = f"it lacks {error}"
    except (TypeError, ValueError, RecursionError) as error:
        problem = str(error).rstrip(".")
    raise InputError(
        f"{name} is no result that this release reads ({plain(problem)}). Give the --json output "
        "of cascade arena, cascade exploit --search or cascade study."
    )


def _parse(data: Any) -> Any:
    if not isinstance(data, Mapping) or data.get("format") not in _VERSIONS:
        raise ValueError(f"its format is none of {', '.join(_VERSIONS)}")
    check_int("its format_version", data["format_version"], 1, _VERSIONS[data["format"]])
    if data["format"] == bound.FORMAT:
        return TypeAdapter(SearchBound).validate_python(bound.fields_from(data))
    if data["format"] != base.FORMAT:
        contest = data.get("arena") and _parse(data["arena"])
        return TypeAdapter(StudySummary).validate_python({**data, "arena": contest})
    kind = _kinds()[data["kind"]]
    kind = CardResult if kind is BenchmarkResult and "scenarios" in data else kind
    return TypeAdapter(kind).validate_python({"interrupted": False, **data})


def _kinds() -> dict[str, type[base.Result]]:
    """Every class in the package `results` that names a `kind`."""
    package = importlib.import_module("cascade_env.arena.results")
    names = (one.name for one in pkgutil.iter_modules(package.__path__, f"{package.__name__}."))
    found = (one for name in names for one in vars(importlib.import_module(name)).values())
    classes = (one for one in found if isinstance(one, type) and issubclass(one, base.Result))
    return {one.kind: one for one in classes if "kind" in vars(one)}
