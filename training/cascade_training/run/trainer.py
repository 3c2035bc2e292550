"""The training loop: update, snapshot, evaluate, save."""

import errno
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from tqdm import tqdm

from cascade_env._support.files import PathLike
from cascade_env.agents.network import NetworkPolicy
from cascade_env.errors import InputError, PolicyError, check_int, plain, quoted
from cascade_training.algorithms.learner import Learner
from cascade_training.algorithms.ranks import Team, join_team
from cascade_training.recipe import Recipe
from cascade_training.run.board import Board
from cascade_training.run.curves import draw_curves
from cascade_training.run.evaluation import evaluate
from cascade_training.run.folder import CHANGEABLE, Progress, RunFolder, Start
from cascade_training.run.inputs import check_code, policies, read_inputs
from cascade_training.run.runtime import (
    compile_clock,
    float32_default,
    learner_threads,
    quiet_write_errors,
    stop_requests,
)

#: The most work that a kill can lose, in seconds.
SAVE_INTERVAL = 30
#: The settings that can hold objects from Python.
_CODE = "network", "loss", "algorithm"
_DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG, errno.EIO


@dataclass(frozen=True)
class Result:
    """How a call of `train` or `resume` ended."""

    folder: Path
    recipe: Recipe
    #: False if the run was paused or stopped, and can be resumed.
    finished: bool
    steps: int
    #: Time spent in the loop over all sittings: with evaluations and saves, without compiling.
    seconds: float
    #: The rows of metrics.csv, on rank 0.
    metrics: list[dict[str, float]]
    #: The signal that stopped the run, if one did.
    signal: int | None
    rank: int
    #: Whether the agent takes its best pick, as that of `dmc` does, and does not sample.
    argmax: bool = False


Callbacks = BaseCallback | Sequence[BaseCallback]


class _Watchers(NamedTuple):
    progress: bool
    callbacks: Callbacks
    logger: Logger | None

    def listed(self) -> list[Any]:
        return list(self.callbacks) if isinstance(self.callbacks, Sequence) else [self.callbacks]

    def check(self) -> None:
        if not all(isinstance(callback, BaseCallback) for callback in self.listed()):
            raise InputError(f"callbacks must be SB3 callbacks, not {quoted(self.callbacks)}.")
        if not isinstance(self.logger, Logger | None):
            raise InputError(f"logger must be an SB3 Logger, not {quoted(self.logger)}.")


def train(
    recipe: Recipe,
    out: PathLike,
    *,
    pause_at: int | None = None,
    progress: bool = False,
    callbacks: Callbacks = (),
    logger: Logger | None = None,
) -> Result:
    """Run `recipe` in the new folder `out`. With `pause_at`, save and return after those steps.

    `callbacks` are SB3's, and run on rank 0. One that returns False pauses the run after the
    current update. An SB3 `logger` gets all that TensorBoard gets.
    """
    folder = RunFolder(out)

    def begin() -> Start:
        recipe.check_used()
        folder.check_unused()
        return Start(recipe, read_inputs(recipe))

    code = {key: getattr(recipe, key) for key in _CODE}
    return _run(
        folder, begin, code, folder.create, pause_at, _Watchers(progress, callbacks, logger)
    )


def resume(
    path: PathLike,
    *,
    pause_at: int | None = None,
    progress: bool = False,
    callbacks: Callbacks = (),
    logger: Logger | None = None,
    allow_changes: bool = False,
    **changes: Any,
) -> Result:
    """Continue a run from its last save. `changes` may set `steps`, `device` and `threads`.

    A `network`, `loss` or `algorithm` that cannot be imported by its name is given again. If
    a file of code or of an opponent has changed, the run stops, unless `allow_changes` is set.
    """
    if fixed := changes.keys() - {*CHANGEABLE, *_CODE}:
        raise InputError(
            f"A resumed run keeps its {min(fixed)}; only {', '.join(CHANGEABLE)} can change. To "
            "change more, start a new run with --init."
        )
    folder = RunFolder(path)

    def begin() -> Start:
        recipe = replace(folder.open(), **changes)
        if not folder.has_save:  # it was stopped before its first update
            return Start(recipe, read_inputs(recipe))
        start = folder.load(recipe)
        if allow_changes:
            start.inputs.code.clear()
        return start

    code = {key: changes[key] for key in _CODE if key in changes}
    return _run(
        folder,
        begin,
        code,
        lambda start: folder.write_recipe(start.recipe),
        pause_at,
        _Watchers(progress, callbacks, logger),
    )


def _run(
    folder: RunFolder,
    begin: Callable[[], Start],
    code: dict[str, Any],
    commit: Callable[[Start], None],
    pause_at: int | None,
    watchers: _Watchers,
) -> Result:
    if pause_at is not None:
        check_int("pause_at", pause_at, 1)
    with ExitStack() as stack:
        team = stack.enter_context(join_team())
        stack.callback(folder.release)
        start = team.from_leader(lambda: _by_name(begin()))
        start.recipe = replace(start.recipe, **code)  # each rank's own objects
        stack.enter_context(learner_threads(start.recipe.threads))
        stack.enter_context(float32_default())
        run = _Run(folder, start, team, stack)  # the last checks, so nothing is written before it
        watchers.check()
        signals = stack.enter_context(stop_requests())
        team.from_leader(lambda: commit(start))
        try:
            if team.leads:
                run.open_logs(stack, watchers)
            with run.saving_on_failure():
                return run.loop(signals, pause_at or start.recipe.steps)
        except OSError as error:
            if error.errno not in _DISK_ERRORS and str(folder.path) not in str(error.filename):
                raise  # a callback's own
            raise InputError(
                f"Cannot write to {plain(folder.path)}: {plain(error)}. The last save is intact: "
                f"make room, then continue with --resume {plain(folder.path)}."
            ) from error


def _by_name(start: Start) -> Start:
    return replace(start, recipe=Recipe.from_dict(start.recipe.as_dict()))


class _Run:
    def __init__(self, folder: RunFolder, start: Start, team: Team, stack: ExitStack) -> None:
        self.folder, self.start, self.team = folder, start, team
        self.recipe = recipe = start.recipe
        self.judges = policies(recipe.eval_against, start.inputs, *recipe.sizes)
        members = policies(recipe.bots + recipe.opponents, start.inputs, *recipe.sizes)
        self.model = model = Learner(recipe, members, team, start.inputs.init)
        check_code(start)
        if start.tensors:
            model.policy.restore(start.tensors)
            model.league.restore(start.snapshots, start.progress.tallies)
            model.updates, model.num_timesteps = start.progress.updates, start.progress.steps
        self.metrics = start.progress.metrics
        self._compiling = stack.enter_context(compile_clock())
        self._began = self._saved = time.perf_counter()

    @property
    def seconds(self) -> float:
        return self.start.progress.seconds + time.perf_counter() - self._began - self._compiling()

    def open_logs(self, stack: ExitStack, watchers: _Watchers) -> None:
        model, steps, self.show = self.model, self.model.num_timesteps, watchers.progress
        stack.enter_context(quiet_write_errors())
        board = stack.enter_context(closing(Board(self.folder.path / "tensorboard", steps)))
        theirs = watchers.logger.output_formats if watchers.logger else []
        model.set_logger(Logger(str(self.folder.path), [board, *theirs]))
        hidden = None if self.show else True
        bar = tqdm(
            total=self.recipe.steps, initial=steps, unit=" steps", unit_scale=True, disable=hidden
        )
        self.bar = stack.enter_context(bar)
        if callbacks := watchers.listed():
            model.callback = model._setup_learn(self.recipe.steps - steps, callbacks, False)[1]
            model.callback.on_training_start(
                {"self": model, "total_timesteps": self.recipe.steps}, {}
            )

    @contextmanager
    def saving_on_failure(self) -> Iterator[None]:
        """A failing opponent or callback costs no finished update."""
        try:
            yield
        except Exception as error:
            if (
                self.team.leads
                and self.model.is_whole
                and getattr(error, "errno", 0) not in _DISK_ERRORS
            ):
                self._save()
                if isinstance(error, PolicyError):
                    raise PolicyError(
                        f"{error}\nThe run is saved at {self.model.num_timesteps:,} steps. Mend "
                        "the policy, then go on with cascade train --resume "
                        f"{plain(self.folder.path)} --allow-changes."
                    ) from error
            raise

    def loop(self, signals: list[int], until: int) -> Result:
        model, recipe, team = self.model, self.recipe, self.team
        if team.leads and not self.start.tensors:
            self.folder.write_snapshot(model.checkpoint())
            self._save()
        elif team.leads and self._is_due(self.metrics[-1]["steps"] if self.metrics else 0):
            self._evaluate()  # the one that failed
        while model.num_timesteps < min(until, recipe.steps):
            if team.total(np.array([len(signals) + model.asked_to_stop]))[0]:
                break
            before = model.num_timesteps
            model.update()
            if team.leads:
                self._log(before)
        finished = model.num_timesteps >= recipe.steps
        if team.leads:
            self._save()
            if finished:
                self.folder.write_snapshot(final := model.checkpoint())
                final.save(self.folder.path / "final.safetensors")
            if self.metrics:
                self.folder.write_metrics(self.metrics)
                with self.folder.unless_held("curves.png") as picture:
                    draw_curves(self.metrics, recipe.sizes, picture)
            if model.callback:
                model.callback.on_training_end()
        team.total(np.zeros(1))  # no rank leaves before the files are whole
        stop = signals[0] if signals else None
        steps, path = model.num_timesteps, self.folder.path
        return Result(
            path,
            recipe,
            finished,
            steps,
            self.seconds,
            self.metrics,
            stop,
            team.rank,
            model.policy.argmax,
        )

    def _log(self, before: int) -> None:
        """Rank 0's work after an update that began at `before` steps."""
        model, steps = self.model, self.model.num_timesteps
        self.bar.update(min(steps, self.recipe.steps) - before)
        if (newest := [*model.league.snapshots.values()][-1].checkpoint).steps == steps:
            self.folder.write_snapshot(newest)
        if self._is_due(before):
            self._evaluate()
            self._save()
        elif time.perf_counter() - self._saved > SAVE_INTERVAL:
            self._save()
        model.logger.record("time/fps", steps / self.seconds)
        model.logger.record("time/total_timesteps", steps, exclude="tensorboard")
        model.logger.dump(steps)

    def _is_due(self, before: float) -> bool:
        """Whether an evaluation has fallen due since `before` steps."""
        steps, every = self.model.num_timesteps, self.recipe.eval_every
        is_first_or_last = steps > before and (before == 0 or steps >= self.recipe.steps)
        return is_first_or_last or steps // every > before // every

    def _evaluate(self) -> None:
        """With several table sizes, a share is the mean over them."""
        steps, checkpoint = self.model.num_timesteps, self.model.checkpoint()
        agent = NetworkPolicy(checkpoint)
        by_size = {one.players: evaluate(agent, self.judges, one) for one in self.recipe.by_size()}
        shares = {name: fmean(one[name] for one in by_size.values()) for name in self.judges}
        worst = min(shares.values())
        if all(worst >= row["worst"] for row in self.metrics):
            checkpoint.save(self.folder.path / "best.safetensors")
        results = {"worst": worst} | {f"win_share/{name}": s for name, s in shares.items()}
        if len(by_size) > 1:
            for size, found in by_size.items():
                results |= {f"win_share_{size}p/{name}": share for name, share in found.items()}
        clock = {"steps": steps, "updates": self.model.updates, "seconds": round(self.seconds, 2)}
        self.metrics.append(clock | results | self.model.losses)
        self.folder.write_metrics(self.metrics)
        for name, value in results.items():
            self.model.logger.record(f"eval/{name}", value)
        if self.show:
            others = "  ".join(f"{plain(name)} {share:.0%}" for name, share in shares.items())
            self.bar.write(f"{steps:>11,} steps  worst {worst:5.1%} | {others}", sys.stderr)

    def _save(self) -> None:
        model, league = self.model, self.model.league
        counts = model.updates, model.num_timesteps, self.seconds
        progress = Progress(*counts, list(league.snapshots), league.tallies, self.metrics)
        tensors, pool = model.policy.tensors(), [s.checkpoint for s in league.snapshots.values()]
        self.folder.save(replace(self.start, progress=progress, tensors=tensors, snapshots=pool))
        self._saved = time.perf_counter()
