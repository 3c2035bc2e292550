"""The files of a study's folder, beside its runs. None is replaced unless a study wrote it."""

import itertools
import json
from pathlib import Path
from typing import Any

from cascade_env._support.files import write_atomic
from cascade_env.errors import InputError, plain
from cascade_training.studies.results import FORMAT, FORMAT_VERSION, StudyResult

#: The first is written first, and shows that the others are a study's.
_RESULTS = "results.json", "results.md", "curves.png"


def check_results(root: Path) -> None:
    """Raise `InputError` if saving results would replace files that are not a study's."""
    if present := [root / name for name in _RESULTS if (root / name).exists()]:
        kept = _read(present[0], "format", "format_version")
        if kept["format"] != FORMAT or kept["format_version"] not in range(FORMAT_VERSION + 1):
            raise _foreign(present[0])


def save_results(result: StudyResult, root: Path) -> None:
    """Write the results. Earlier ones that differ are kept in `earlier.1`, `earlier.2`, ..."""
    check_results(root)
    texts = json.dumps(result.to_dict(), indent=2) + "\n", f"{result.details()}\n"
    new = dict(zip(_RESULTS, (*map(str.encode, texts), result.curves()), strict=True))
    old = {name: (root / name).read_bytes() for name in _RESULTS if (root / name).exists()}
    if old.items() - new.items():
        folders = (root / f"earlier.{number}" for number in itertools.count(1))
        earlier = next(folder for folder in folders if not folder.exists())
        for name, content in old.items():
            write_atomic(earlier / name, content)
    for name, content in new.items():
        write_atomic(root / name, content)


def read_budget(variant: Path) -> dict[str, Any] | None:
    """What `write_budget` wrote, if anything: the steps as `result`, and what they are `for`."""
    path = variant / "budget.json"
    return _read(path, "for", "result") if path.exists() else None


def write_budget(variant: Path, settings: object, steps: int) -> None:
    write_atomic(variant / "budget.json", json.dumps({"for": settings, "result": steps}) + "\n")


def _read(path: Path, *keys: str) -> dict[str, Any]:
    try:
        kept = json.loads(path.read_bytes())
        return {key: kept[key] for key in keys}
    except (OSError, ValueError, KeyError, TypeError):
        raise _foreign(path) from None


def _foreign(path: Path) -> InputError:
    return InputError(
        f"The study would replace {plain(path)}, which is not a file that this release's studies "
        "write. Move it away, or give --out a new folder."
    )
