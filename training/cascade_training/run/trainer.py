"""The training loop: update, snapshot, evaluate, save."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from cascade_env._support.files import PathLike
from cascade_env.agents.network import NetworkPolicy
from cascade_env.errors import InputError, check_int, plain
from cascade_training.algorithms.ppo import LeaguePPO
from cascade_training.algorithms.ranks import Team, join_team
from cascade_training.recipe import Recipe
from cascade_training.run.curves import draw_curves
from cascade_training.run.evaluation import evaluate
from cascade_training.run.folder import CHANGEABLE, Progress, RunFolder, Start
from cascade_training.run.inputs import policies, read_inputs
from cascade_training.run.runtime import learner_threads, quiet_write_errors, stop_requests

#: The most work that a kill can lose, in seconds.
SAVE_INTERVAL = 30


@dataclass(frozen=True)
class Result:
    """How a call of `train` or `resume` ended."""

    folder: Path
    recipe: Recipe
    #: False if the run was paused or stopped, and can be resumed.
    finished: bool
    steps: int
    #: Time spent in the loop, evaluations and saves included, over all sittings.
    seconds: float
    #: The rows of metrics.csv, on rank 0.
    metrics: list[dict[str, float]]
    #: The signal that stopped the run, if one did.
    signal: int | None
    rank: int


def train(
    recipe: Recipe, out: PathLike, *, pause_at: int | None = None, progress: bool = False
) -> Result:
    """Run `recipe` in the new folder `out`. With `pause_at`, save and return after those steps."""
    folder = RunFolder(out)

    def begin() -> Start:
        folder.check_unused()
        return Start(recipe, read_inputs(recipe))

    return _run(folder, begin, folder.create, pause_at, progress)


def resume(
    path: PathLike, *, pause_at: int | None = None, progress: bool = False, **changes: Any
) -> Result:
    """Continue a run from its last save. `changes` may set `steps`, `device` and `threads`."""
    if fixed := changes.keys() - set(CHANGEABLE):
        raise InputError(
            f"A resumed run keeps its {min(fixed)}; only {', '.join(CHANGEABLE)} can change. To "
            "change more, start a new run with --init."
        )
    folder = RunFolder(path)

    def begin() -> Start:
        recipe = replace(folder.open(), **changes)
        if not folder.has_save:  # it was stopped before its first update
            return Start(recipe, read_inputs(recipe))
        return folder.load(recipe)

    return _run(folder, begin, lambda start: folder.write_recipe(start.recipe), pause_at, progress)


def _run(
    folder: RunFolder,
    begin: Callable[[], Start],
    commit: Callable[[Start], None],
    pause_at: int | None,
    show: bool,
) -> Result:
    if pause_at is not None:
        check_int("pause_at", pause_at, 1)
    with ExitStack() as stack:
        team = stack.enter_context(join_team())
        stack.callback(folder.release)
        start = team.from_leader(begin)
        stack.enter_context(learner_threads(start.recipe.threads))
        run = _Run(folder, start, team)  # the last checks, so nothing is written before it
        signals = stack.enter_context(stop_requests())
        team.from_leader(lambda: commit(start))
        try:
            if team.leads:
                run.open_logs(stack, show)
            return run.loop(signals, pause_at or start.recipe.steps)
        except OSError as error:
            raise InputError(
                f"Cannot write to {plain(folder.path)}: {plain(error)}. The last save is intact: "
                f"make room, then continue with --resume {plain(folder.path)}."
            ) from error


class _Run:
    def __init__(self, folder: RunFolder, start: Start, team: Team) -> None:
        self.folder, self.start, self.team = folder, start, team
        self.recipe = recipe = start.recipe
        members = policies(recipe.bots + recipe.opponents, start.inputs, recipe.players)
        self.judges = policies(recipe.eval_against, start.inputs, recipe.players)
        self.model = model = LeaguePPO(recipe, members, team, start.inputs.init)
        if start.tensors:
            model.policy.restore(start.tensors)
            model.league.restore(start.snapshots, start.progress.tallies)
            model.updates, model.num_timesteps = start.progress.updates, start.progress.steps
        self.metrics = start.progress.metrics
        self._began = self._saved = time.perf_counter()

    @property
    def seconds(self) -> float:
        return self.start.progress.seconds + time.perf_counter() - self._began

    def open_logs(self, stack: ExitStack, show: bool) -> None:
        steps = self.model.num_timesteps
        # Points logged after the last save are about to be made again.
        self.board = SummaryWriter(str(self.folder.path / "tensorboard"), purge_step=steps + 1)
        stack.enter_context(quiet_write_errors())
        stack.callback(self._close_board)
        self.show = show
        self.bar = stack.enter_context(
            tqdm(
                total=self.recipe.steps,
                initial=steps,
                unit=" steps",
                unit_scale=True,
                disable=None if show else True,
            )
        )

    def loop(self, signals: list[int], until: int) -> Result:
        model, recipe, team = self.model, self.recipe, self.team
        if team.leads and not self.start.tensors:
            self.folder.write_snapshot(model.policy.export(0))
            self._save()
        while model.num_timesteps < min(until, recipe.steps):
            if team.total(np.array([len(signals)]))[0]:
                break
            before = model.num_timesteps
            model.update()
            if model.num_timesteps // recipe.snapshot_every > before // recipe.snapshot_every:
                snapshot = model.policy.export(model.num_timesteps)
                model.league.add_snapshot(snapshot)
                if team.leads:
                    self.folder.write_snapshot(snapshot)
            if team.leads:
                self._log(before)
        finished = model.num_timesteps >= recipe.steps
        if team.leads:
            self._save()
            if finished:
                model.policy.export(model.num_timesteps).save(
                    self.folder.path / "final.safetensors"
                )
            if self.metrics:
                self.folder.write_metrics(self.metrics)
                draw_curves(self.metrics, recipe.players, self.folder.path / "curves.png")
        team.total(np.zeros(1))  # no rank leaves before the files are whole
        stop = signals[0] if signals else None
        steps, path = model.num_timesteps, self.folder.path
        return Result(path, recipe, finished, steps, self.seconds, self.metrics, stop, team.rank)

    def _log(self, before: int) -> None:
        """Rank 0's work after an update that began at `before` steps."""
        steps, every = self.model.num_timesteps, self.recipe.eval_every
        self.bar.update(min(steps, self.recipe.steps) - before)
        for name, value in self.model.losses.items():
            self.board.add_scalar(f"train/{name}", value, steps)
        if before == 0 or steps >= self.recipe.steps or steps // every > before // every:
            self._evaluate()
            self._save()
        elif time.perf_counter() - self._saved > SAVE_INTERVAL:
            self._save()

    def _evaluate(self) -> None:
        steps = self.model.num_timesteps
        checkpoint = self.model.policy.export(steps)
        shares = evaluate(NetworkPolicy(checkpoint), self.judges, self.recipe)
        hardest = min(shares, key=shares.__getitem__)
        if all(shares[hardest] >= row["worst"] for row in self.metrics):
            checkpoint.save(self.folder.path / "best.safetensors")
        results = {"worst": shares[hardest]} | {f"win_share/{n}": s for n, s in shares.items()}
        clock = {"steps": steps, "updates": self.model.updates, "seconds": round(self.seconds, 2)}
        self.metrics.append(clock | results | self.model.losses)
        self.folder.write_metrics(self.metrics)
        for name, value in results.items():
            self.board.add_scalar(f"eval/{name}", value, steps)
        if self.show:
            others = "  ".join(f"{plain(name)} {share:.0%}" for name, share in shares.items())
            line = f"{steps:>11,} steps  worst {shares[hardest]:5.1%} | {others}"
            self.bar.write(line, sys.stderr)

    def _save(self) -> None:
        model, league = self.model, self.model.league
        counts = model.updates, model.num_timesteps, self.seconds
        progress = Progress(*counts, list(league.snapshots), league.tallies, self.metrics)
        self.folder.save(replace(self.start, progress=progress, tensors=model.policy.tensors()))
        self._saved = time.perf_counter()

    def _close_board(self) -> None:
        with suppress(OSError):  # a full disk has been reported already, or costs only log points
            self.board.close()
