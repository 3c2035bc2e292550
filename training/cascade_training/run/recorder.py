"""The callback that fills a run's folder between updates: snapshots, evaluations, saves, logs."""

import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import HumanOutputFormat, Logger, TensorBoardOutputFormat
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from cascade_env._support.seeding import derive_seed
from cascade_env.agents.network import NetworkPolicy
from cascade_env.bots import BOTS
from cascade_env.errors import plain
from cascade_env.policies.population import Opponent
from cascade_training.algorithms.learner import Learner
from cascade_training.isolation import isolated
from cascade_training.run.curves import draw_curves
from cascade_training.run.evaluation import column_names, evaluate
from cascade_training.run.folder import Progress, RunFolder, Start
from cascade_training.run.runtime import compile_clock, quiet_write_errors

#: The most work that a kill can lose, in seconds.
SAVE_INTERVAL = 30


class Recorder(BaseCallback):
    """It runs on rank 0, before the user's callbacks. `stack` closes what it opens."""

    model: Learner

    def __init__(
        self,
        folder: RunFolder,
        start: Start,
        judges: Mapping[str, Opponent],
        stack: ExitStack,
        show: bool,
        logger: Logger | None,
    ) -> None:
        super().__init__()
        self._folder, self._start, self._stack = folder, start, stack
        self._judges = {name: judges[spec] for spec, name in column_names(judges).items()}
        self._recipe, self._metrics, self._show = start.recipe, start.progress.metrics, show
        self._outputs = logger.output_formats if logger else []
        self._recorded = start.progress.steps
        self._compiling = stack.enter_context(compile_clock())
        self._began = self._saved = time.perf_counter()

    @property
    def seconds(self) -> float:
        return self._start.progress.seconds + time.perf_counter() - self._began - self._compiling()

    def _init_callback(self) -> None:
        stack, path = self._stack, self._folder.path
        stack.enter_context(quiet_write_errors())
        board = stack.enter_context(closing(_Board(path / "tensorboard", self._recorded)))
        for output in self._outputs:
            if isinstance(output, HumanOutputFormat):  # it fails if two cut keys are equal
                output.max_length = sys.maxsize
        self.model.set_logger(Logger(str(path), [board, *self._outputs]))
        self._bar = tqdm(
            total=self._recipe.steps,
            initial=self._recorded,
            unit=" steps",
            unit_scale=True,
            disable=None if self._show else True,
        )
        stack.enter_context(self._bar)

    def _on_training_start(self) -> None:
        if self._show and self._recorded < self._recipe.steps:
            rival = "scripted bot" if self._judges.keys() <= BOTS.keys() else "opponent"
            self._bar.write(
                f"Each line gives the agent's share of wins against copies of each named {rival}."
                f"\nAn equal player would win {self._recipe.par:.0%}.",
                sys.stderr,
            )
        if not self._start.tensors:
            self._folder.write_snapshot(self.model.checkpoint())
            self.save()
        elif self._is_due(self._metrics[-1]["steps"] if self._metrics else 0):
            self._evaluate()  # the one that failed

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        """Record the last update, if there is a new one."""
        model, before, steps = self.model, self._recorded, self.model.num_timesteps
        if steps == before:
            return
        self._recorded = steps
        self._bar.update(min(steps, self._recipe.steps) - before)
        if (newest := model.league.checkpoints()[-1]).steps == steps:
            self._folder.write_snapshot(newest)
        if is_due := self._is_due(before):
            self._evaluate()
        if is_due or time.perf_counter() - self._saved > SAVE_INTERVAL:
            self.save()
        model.dump_logs(model.updates)

    def _on_training_end(self) -> None:
        self._on_rollout_start()
        self.save()
        if self.model.num_timesteps >= self._recipe.steps:
            self._folder.write_snapshot(final := self.model.checkpoint())
            final.save(self._folder.path / "final.safetensors")
        if self._metrics:
            self._folder.write_metrics(self._metrics)
            with self._folder.unless_held("curves.png") as picture:
                draw_curves(self._metrics, self._recipe, picture)

    def save(self) -> None:
        """Make the model as it stands the point from which the run resumes."""
        model, league = self.model, self.model.league
        counts = model.updates, model.num_timesteps, self.seconds
        progress = Progress(*counts, list(league.snapshots), league.tallies, self._metrics)
        tensors, pool = model.policy.tensors(), league.checkpoints()
        self._folder.save(replace(self._start, progress=progress, tensors=tensors, snapshots=pool))
        self._saved = time.perf_counter()

    def _is_due(self, before: float) -> bool:
        """Whether an evaluation has fallen due since `before` steps."""
        steps, every = self.model.num_timesteps, self._recipe.eval_every
        is_first_or_last = steps > before and (before == 0 or steps >= self._recipe.steps)
        return is_first_or_last or steps // every > before // every

    def _evaluate(self) -> None:
        """With several table sizes, a share is the mean over them."""
        model, recipe, judges = self.model, self._recipe, self._judges
        steps, agent = model.num_timesteps, NetworkPolicy(model.checkpoint())
        with isolated(derive_seed(recipe.seed, "selection")):
            by_size = {one.players: evaluate(agent, judges, one) for one in recipe.by_size()}
        shares = {name: fmean(one[name].match for one in by_size.values()) for name in judges}
        worst = min(shares.values())
        if all(worst >= row["worst"] for row in self._metrics):
            agent.checkpoint.save(self._folder.path / "best.safetensors")
        results = {"worst": worst} | {f"win_share/{name}": s for name, s in shares.items()}
        if len(by_size) > 1:
            for size, found in by_size.items():
                results |= {f"win_share_{size}p/{name}": one.match for name, one in found.items()}
        if recipe.rounds > 1:
            rounds = zip(
                *(one.by_round for at in by_size.values() for one in at.values()), strict=True
            )
            results |= {f"round_share/{n}": fmean(round_) for n, round_ in enumerate(rounds, 1)}
        clock = {"steps": steps, "updates": model.updates, "seconds": round(self.seconds, 2)}
        self._metrics.append(clock | results | model.losses)
        self._folder.write_metrics(self._metrics)
        for name, value in results.items():
            self.logger.record(f"eval/{name}", value)
        if self._show:
            others = "  ".join(f"{plain(name)} {share:.0%}" for name, share in shares.items())
            self._bar.write(f"{steps:>11,} steps  worst {worst:5.1%} | {others}", sys.stderr)


class _Board(TensorBoardOutputFormat):
    def __init__(self, folder: Path, saved_steps: int) -> None:
        # Points logged after the last save are about to be made again.
        self.writer = SummaryWriter(str(folder), purge_step=saved_steps + 1)
        self._is_closed = False

    def close(self) -> None:
        with suppress(OSError):  # a full disk has been reported already, or costs only log points
            super().close()
