"""A run's folder: what it holds, and how it is claimed, saved and read back.

`state.safetensors` is the one file that says how far a run has come. It is replaced atomically,
and only after the copies in `league` that it names are on disk, so the last save is always whole.
"""

import csv
import io
import json
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

import numpy as np
from filelock import AcquireReturnProxy

import cascade_env
from cascade_env._support.files import PathLike, user_path, write_atomic
from cascade_env._support.locks import claim
from cascade_env._support.toml_files import as_toml
from cascade_env.agents.checkpoint import Checkpoint, load_checkpoint
from cascade_env.agents.tensor_files import read_tensors, write_tensors
from cascade_env.errors import InputError, plain
from cascade_env.policies.provenance import populations_met
from cascade_training.recipe import Recipe, load_recipe
from cascade_training.rollout.league import snapshot_name

FORMAT_VERSION = 2
#: The settings that may change when a run is resumed.
CHANGEABLE = "steps", "device", "threads", "precision"
_MAX_STATE_BYTES = 4 << 30
_FILES = "recipe.toml", "versions.json", "metrics.csv", "curves.png", "*.safetensors"
_LIBRARIES = ("numpy", "numba", "torch", "stable-baselines3", "sb3-contrib")


@dataclass
class Progress:
    """The plain part of a save."""

    updates: int = 0
    steps: int = 0
    seconds: float = 0.0
    #: The league's snapshots, oldest first, and its members' results.
    snapshots: list[str] = field(default_factory=list)
    tallies: dict[str, list[float]] = field(default_factory=dict)
    #: One row per evaluation.
    metrics: list[dict[str, float]] = field(default_factory=list)


@dataclass
class Start:
    """All that a rank needs to begin or continue a run, with no checkpoint left to read."""

    recipe: Recipe
    init: Checkpoint | None = None
    #: Spec -> checkpoint, for the opponents that are files.
    opponents: dict[str, Checkpoint] = field(default_factory=dict)
    #: File -> SHA-256, for the recipe's own code and for opponents that are not copied.
    code: dict[str, str] = field(default_factory=dict)
    #: The shipped populations that the run's files show it to have met.
    met: tuple[str, ...] = ()
    progress: Progress = field(default_factory=Progress)
    #: Weights and optimiser state; empty before the first save.
    tensors: dict[str, np.ndarray] = field(default_factory=dict)
    snapshots: list[Checkpoint] = field(default_factory=list)


class RunFolder:
    """Only one process at a time holds a folder, from `commit` or `open` until `release`."""

    def __init__(self, path: PathLike) -> None:
        self.path = user_path(path)
        self._lock: AcquireReturnProxy | None = None
        #: The league's files that this process has written.
        self._in_league: set[Path] = set()

    def check_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{plain(self.path)} is a file. Give --out a new folder.")
        files = self.path.iterdir() if self.path.is_dir() else ()
        if any(not (file.match(".lock*") or file.match(".recipe.toml.*.tmp")) for file in files):
            is_run = (self.path / "recipe.toml").exists()
            raise InputError(
                f"{plain(self.path)} {'already holds a run' if is_run else 'is not empty'}. Give "
                "--out a new folder"
                + (f", or continue with --resume {plain(self.path)}." if is_run else ".")
            )

    def commit(self, recipe: Recipe) -> None:
        """Write the recipe. A new run first makes its folder and claims it."""
        content = as_toml(recipe.as_dict(), "recipe")
        if is_new := self._lock is None:
            self._lock = claim(self.path, "run")
            self.check_unused()  # another run may have come and gone since the first look
        write_atomic(self.path / "recipe.toml", content)
        if is_new:
            versions = {"format_version": FORMAT_VERSION, "cascade-env": cascade_env.__version__}
            versions |= {"python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}}
            write_atomic(self.path / "versions.json", json.dumps(versions, indent=2) + "\n")

    def open(self) -> Recipe:
        """Claim an existing run, and return its recipe."""
        if not (self.path / "recipe.toml").is_file():
            raise InputError(
                f"{plain(self.path)} is not a run folder: it has no recipe.toml. Give --resume "
                "the folder that --out named."
            )
        self._lock = claim(self.path, "run")
        results = "metrics.csv", "best.safetensors", "final.safetensors"
        if not self.has_save and any((self.path / name).exists() for name in results):
            raise InputError(
                f"{plain(self.path)} has results but no state.safetensors, so it cannot be "
                "resumed. Restore that file, or start a new run from its agent with --init."
            )
        for name in _FILES:  # a kill in the middle of a write leaves a draft
            for draft in self.path.rglob(f".{name}.*.tmp"):
                draft.unlink()
        return load_recipe(self.path / "recipe.toml")

    def release(self) -> None:
        if self._lock is not None:
            self._lock.lock.release()

    @property
    def has_save(self) -> bool:
        return (self.path / "state.safetensors").exists()

    def load(self, recipe: Recipe) -> Start:
        """The last save."""
        path = self.path / "state.safetensors"
        tensors, about = read_tensors(path, "run state", FORMAT_VERSION, _MAX_STATE_BYTES)
        try:
            progress, saved = Progress(**about["progress"]), Recipe.from_dict(about["recipe"])
            specs = list(about["opponents"])
        except (KeyError, TypeError) as error:
            raise InputError(f"{plain(path)} is damaged ({error!r}). Restore a copy.") from error
        for key, value in saved.as_dict().items():
            if key not in CHANGEABLE and value != recipe.as_dict()[key]:
                raise InputError(
                    f"recipe.toml in {plain(self.path)} has another {key} than the run was saved "
                    f"with. Set it back to {value!r}, or start a new run with --init."
                )
        if recipe.steps != saved.steps and recipe.steps <= progress.steps:
            raise InputError(
                f"The run has made {progress.steps:,} steps already. Give --steps more than that."
            )
        opponents = {spec: load_checkpoint(self._opponent(i)) for i, spec in enumerate(specs)}
        snapshots = [load_checkpoint(self._member(name)) for name in progress.snapshots]
        code, met = about.get("code", {}), populations_met(self._snapshot(f"step-{0:012d}"))
        return Start(recipe, None, opponents, code, met, progress, tensors, snapshots)

    def save(self, start: Start) -> None:
        """Make `start` the point from which the run resumes."""
        for index, checkpoint in enumerate(start.opponents.values()):
            if not self.has_save:
                checkpoint.save(self._opponent(index))
        kept = {self._snapshot(snapshot_name(one), "league"): one for one in start.snapshots}
        for path, checkpoint in kept.items():
            if path not in self._in_league:
                checkpoint.save(path)
        about = {
            "format": "run state",
            "format_version": FORMAT_VERSION,
            "recipe": start.recipe.as_dict(),
            "opponents": list(start.opponents),
            "code": start.code,
            "progress": asdict(start.progress),
        }
        write_tensors(self.path / "state.safetensors", start.tensors, about)
        self._in_league = set(kept)
        for path in set(self.path.glob("league/step-*.safetensors")) - self._in_league:
            path.unlink()

    def write_snapshot(self, checkpoint: Checkpoint) -> None:
        checkpoint.save(self._snapshot(snapshot_name(checkpoint)))

    def write_metrics(self, rows: list[dict[str, float]]) -> None:
        text, columns = io.StringIO(), dict.fromkeys(key for row in rows for key in row)
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        with self.unless_held("metrics.csv") as path:
            write_atomic(path, text.getvalue())

    @contextmanager
    def unless_held(self, name: str) -> Iterator[Path]:
        """For a file that the next save makes again: Windows will not replace one that is open."""
        try:
            yield self.path / name
        except PermissionError:
            warnings.warn(
                f"{plain(self.path / name)} was not updated, since another program holds it open. "
                "Close it there. After the run's end, --resume writes it again.",
                stacklevel=1,
            )

    def _snapshot(self, name: str, folder: str = "snapshots") -> Path:
        return self.path / folder / f"{name}.safetensors"

    def _member(self, name: str) -> Path:
        """A snapshot that plays in the league. Format 1 had no copies apart from `snapshots`."""
        for path in self._snapshot(name, "league"), self._snapshot(name):
            if path.exists():
                return path
        raise InputError(
            f"The league's member {plain(self._snapshot(name))} is gone. Put it back, or start a "
            "new run from this one's best.safetensors with --init."
        )

    def _opponent(self, index: int) -> Path:
        return self.path / "opponents" / f"{index}.safetensors"
