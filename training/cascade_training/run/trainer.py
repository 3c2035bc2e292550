"""`train` and `resume`: SB3's `learn` on the trainer's model, with a run folder around it."""

import errno
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from cascade_env._support.files import PathLike
from cascade_env.errors import InputError, PolicyError, check_int, plain, quoted
from cascade_training.algorithms.learner import Learner
from cascade_training.algorithms.ranks import Team, join_team
from cascade_training.recipe import Recipe
from cascade_training.rollout.league import load_opponents
from cascade_training.run.folder import CHANGEABLE, RunFolder, Start
from cascade_training.run.inputs import check_code, read_inputs
from cascade_training.run.recorder import Recorder
from cascade_training.run.runtime import stop_requests

#: The settings that can hold objects from Python.
_CODE = "network", "loss", "algorithm"
_DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG, errno.EIO
Callbacks = BaseCallback | Sequence[BaseCallback]


@dataclass(frozen=True)
class RunResult:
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
    argmax: bool


#: The path that the reference has shown for it.
Result = RunResult


def train(
    recipe: Recipe,
    out: PathLike,
    *,
    pause_at: int | None = None,
    progress: bool = False,
    callbacks: Callbacks = (),
    logger: Logger | None = None,
) -> RunResult:
    """Start a run.

    Args:
        recipe: The settings. One that can have no effect is refused.
        out: A new or empty folder.
        pause_at: Save and return after this many steps.
        progress: Show a progress bar and the evaluations.
        callbacks: SB3 callbacks, which run on rank 0. One that returns False pauses the run after
            the current update.
        logger: An SB3 logger, whose outputs get all that TensorBoard gets.

    Returns:
        How the run ended.
    """
    recipe.check_used()
    folder = RunFolder(out)

    def begin() -> Start:
        folder.check_unused()
        return read_inputs(recipe)

    code = {key: getattr(recipe, key) for key in _CODE}
    return _run(folder, begin, code, pause_at, progress, callbacks, logger)


def resume(
    path: PathLike,
    *,
    pause_at: int | None = None,
    progress: bool = False,
    callbacks: Callbacks = (),
    logger: Logger | None = None,
    allow_changes: bool = False,
    **changes: Any,
) -> RunResult:
    """Continue a run from its last save.

    Args:
        path: The run's folder.
        pause_at: As for `train`.
        progress: As for `train`.
        callbacks: As for `train`. They are not saved with a run.
        logger: As for `train`.
        allow_changes: Go on although a file of code or of an opponent has changed.
        **changes: New `steps`, `device`, `threads` or `precision`. A `network`, `loss` or
            `algorithm` that cannot be imported by its name is given here again.

    Returns:
        How the run ended.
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
            return read_inputs(recipe)
        start = folder.load(recipe)
        if allow_changes:
            start.code.clear()
        return start

    code = {key: changes[key] for key in _CODE if key in changes}
    return _run(folder, begin, code, pause_at, progress, callbacks, logger)


def _run(
    folder: RunFolder,
    begin: Callable[[], Start],
    code: dict[str, Any],
    pause_at: int | None,
    progress: bool,
    callbacks: Callbacks,
    logger: Logger | None,
) -> RunResult:
    """Only rank 0 reads and writes the folder, and it writes nothing before the last check."""
    callbacks = list(callbacks) if isinstance(callbacks, Sequence) else [callbacks]
    if not all(isinstance(callback, BaseCallback) for callback in callbacks):
        raise InputError(f"callbacks must be SB3 callbacks, not {quoted(callbacks)}.")
    if not isinstance(logger, Logger | None):
        raise InputError(f"logger must be an SB3 Logger, not {quoted(logger)}.")
    if pause_at is not None:
        check_int("pause_at", pause_at, 1)
    with join_team() as team, ExitStack() as stack:
        stack.callback(folder.release)
        start = team.from_leader(lambda: _by_name(begin()))
        start.recipe = recipe = replace(start.recipe, **code)  # each rank's own objects
        judges = load_opponents(recipe.eval_against, start.opponents, recipe.sizes)
        model = _model(start, team, list(judges.values()))
        start.recipe = recipe = model.recipe  # with what it took, for resuming to take again
        is_ignored = recipe.sets("gae_lambda") and recipe.gae_lambda != model.gae_lambda
        if is_ignored and not start.tensors:
            raise InputError("The algorithm has a gae_lambda of its own. Leave the recipe's out.")
        signals = stack.enter_context(stop_requests(lambda: setattr(model, "stopping", True)))
        team.from_leader(lambda: folder.commit(recipe))
        recorder = Recorder(folder, start, judges, stack, progress, logger)
        steps = max(min(pause_at or recipe.steps, recipe.steps) - model.num_timesteps, 0)
        watchers = [recorder, *callbacks] if team.leads else []
        try:
            # The recorder writes the logs, since SB3 would do so before the update.
            model.learn(steps, watchers, log_interval=sys.maxsize, reset_num_timesteps=False)
        except Exception as error:
            if team.leads:
                _save_and_explain(error, recorder, folder.path)
            raise
        team.gather(None)  # no rank leaves before the files are whole
        return RunResult(
            folder=folder.path,
            recipe=recipe,
            finished=model.num_timesteps >= recipe.steps,
            steps=model.num_timesteps,
            seconds=recorder.seconds,
            metrics=start.progress.metrics,
            signal=signals[0] if signals else None,
            rank=team.rank,
            argmax=model.policy.argmax,
        )


def _by_name(start: Start) -> Start:
    """With names in place of the recipe's objects, so that it can be sent to other ranks."""
    return replace(start, recipe=Recipe.from_dict(start.recipe.as_dict()))


def _model(start: Start, team: Team, judges: list[Any]) -> Learner:
    recipe = start.recipe
    members = load_opponents(recipe.bots + recipe.opponents, start.opponents, recipe.sizes)
    model = Learner(recipe, members, team, start.init, [*judges, *start.snapshots, *start.met])
    check_code(start)
    if start.tensors:
        model.policy.restore(start.tensors)
        model.league.restore(start.snapshots, start.progress.tallies)
        model.updates, model.num_timesteps = start.progress.updates, start.progress.steps
    return model


def _save_and_explain(error: Exception, recorder: Recorder, folder: Path) -> None:
    """A failing opponent or callback costs no finished update."""
    is_ours = isinstance(error, OSError) and str(folder) in str(error.filename)
    if is_ours or getattr(error, "errno", 0) in _DISK_ERRORS:
        raise InputError(
            f"Cannot write to {plain(folder)}: {plain(error)}. The last save is intact: "
            f"make room, then continue with --resume {plain(folder)}."
        ) from error
    if recorder.model.is_whole:
        recorder.save()
    if isinstance(error, PolicyError):
        raise PolicyError(
            f"{error}\nThe run is saved at {recorder.model.num_timesteps:,} steps. Mend the "
            f"policy, then go on with cascade train --resume {plain(folder)} --allow-changes."
        ) from error
