"""Run the tests on the lowest versions that pyproject.toml admits, in a new .venv-lowest.

It pins the core dependencies and the extras in `EXTRAS`, so tests that need another extra skip.
The one exception is torch, whose builds are gigabytes: it stays at the version of constraints.txt,
which is the harder case for its exporter's companions. Arguments go to pytest.
"""

import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / ".venv-lowest"
#: Not `jax`, which needs a later SciPy than the lowest.
EXTRAS = "train", "pandas", "render", "openspiel", "test"


def lowest(text: str) -> str:
    """`numpy>=1.26,<3` -> `numpy==1.26`."""
    requirement = Requirement(text)
    floors = [one.version for one in requirement.specifier if one.operator in (">=", "~=", "==")]
    if len(floors) != 1:
        raise SystemExit(f"Give {text!r} one lower bound (>=) in pyproject.toml.")
    marker = f"; {requirement.marker}" if requirement.marker else ""
    return f"{requirement.name}=={floors[0]}{marker}"


def pins() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    wanted = project["dependencies"] + [one for extra in EXTRAS for one in extras[extra]]
    pinned = (ROOT / "constraints.txt").read_text(encoding="utf-8").split()
    torch = next(line for line in pinned if line.startswith("torch=="))
    return [torch if Requirement(one).name == "torch" else lowest(one) for one in wanted]


def main(pytest_arguments: list[str]) -> int:
    versions = pins()
    print("Installing", *versions, flush=True)
    venv.create(FOLDER, clear=True, symlinks=True, with_pip=True)
    python = FOLDER / "bin" / "python"
    if subprocess.call([python, "-m", "pip", "install", "--quiet", *versions, "-e", ROOT]):
        raise SystemExit("These versions do not install together. Raise a bound in pyproject.toml.")
    # Two Numba releases that shared a cache would keep overwriting each other's files.
    settings = {**os.environ, "NUMBA_CACHE_DIR": str(FOLDER / "numba-cache")}
    return subprocess.call([python, "-m", "pytest", *pytest_arguments], cwd=ROOT, env=settings)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
