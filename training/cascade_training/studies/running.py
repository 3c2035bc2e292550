"""Training and judging a study's runs, several at once. All that is done stays in its folder."""

import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from tqdm import tqdm

from cascade_env._support.files import PathLike, user_path
from cascade_env._support.locks import claim
from cascade_env._support.store import Store
from cascade_env._support.workers import Outcome, Task, Workers, check_workers, map_in_workers
from cascade_env.agents.shipped import shipped_files
from cascade_env.arena import Options
from cascade_env.arena.seeds import Study, folder_name
from cascade_env.arena.sums import PARTS
from cascade_env.engine.policy import Replies
from cascade_env.errors import InputError, check_flag, plain
from cascade_env.exact import nash_conv
from cascade_env.game.rules import Rules
from cascade_env.policies import Spec
from cascade_training.recipe import Recipe, changed_key, load_recipe
from cascade_training.run.inputs import digests, read_inputs
from cascade_training.run.trainer import resume, train
from cascade_training.studies import folder
from cascade_training.studies.plan import Plan, lasting, load_plan, naming
from cascade_training.studies.results import Judged, StudyResult

#: With a budget in seconds: how long a variant is timed.
_TIMING_SECONDS = 5.0


def study(
    source: PathLike,
    out: PathLike,
    *,
    workers: Workers = None,
    progress: bool = False,
    continue_unchecked: bool = False,
) -> StudyResult:
    """Train every variant of a study file on every seed, judge the agents and compare them.

    The same call continues a study that was stopped.

    Args:
        source: A TOML file, or the name of a shipped study.
        out: It gets a folder for each run, `results.json`, `results.md` and `curves.png`.
        workers: How many runs train at a time. The default is one for each core. It may also be a
            `concurrent.futures.Executor`, whose workers all see the folder `out`.
        progress: Whether to show a progress bar.
        continue_unchecked: Whether to reuse the deals that a language model has played as a judge.

    Returns:
        Every run's figures, and their summaries.
    """
    plan, root, most = load_plan(source), user_path(out), check_workers(workers)
    vouched = check_flag("continue_unchecked", continue_unchecked)

    def each(work: Callable[[Task], Outcome], tasks: Sequence[Task], label: str) -> list[Outcome]:
        pool = min(most, len(tasks)) if isinstance(most, int) else most
        with closing(map_in_workers(work, tasks, pool)) as outcomes:
            return list(tqdm(outcomes, label, len(tasks), leave=False, disable=not progress))

    plan.check_judges()
    variants = {name: _VariantRuns.checked(plan, name, root) for name in plan.variants}
    folder.check_results(root)
    with claim(root, "study"):
        steps = {name: variant.earlier_steps() for name, variant in variants.items()}
        new = [name for name in steps if not steps[name]]
        trials = each(_VariantRuns.try_out, [variants[name] for name in new], "Checking")
        steps |= zip(new, trials, strict=True)
        for name, variant in variants.items():
            variant.record(steps[name])
        tasks = [(variants[n], seed, steps[n], vouched) for seed in plan.seeds for n in variants]
        judged = each(lambda task: _VariantRuns.train_and_judge(*task), tasks, "Training")
        runs = {name: judged[place :: len(variants)] for place, name in enumerate(variants)}
        options = Options(workers=workers, progress=progress, continue_unchecked=vouched)
        contest = plan.contest(Study(root, list(runs), plan.seeds), options)
        result = StudyResult(plan, runs, contest)
        folder.save_results(result, root)
    return result


@dataclass(frozen=True)
class _VariantRuns:
    """All runs in its folder share one recipe, one number of steps, and the same files."""

    plan: Plan
    name: str
    recipe: Recipe
    path: Path
    #: File -> SHA-256 when the study started: of what it trains with, and of those who judge it.
    files: dict[str, str]
    judges: dict[str, str]

    @classmethod
    def checked(cls, plan: Plan, name: str, root: Path) -> "_VariantRuns":
        recipe = plan.recipes[name]
        with naming(f"the variant {name}"):
            read_inputs(recipe)
            files, judges = (digests(one, whole=True) for one in (recipe, plan.game))
        return cls(plan, name, recipe, root / folder_name(name), files, judges)

    def earlier_steps(self) -> int:
        """The steps of the runs that it has, or 0 without any. Raises if it has changed since."""
        kept = folder.read_budget(self.path)
        if kept is None or not any(self.path.glob("seed-*/recipe.toml")):
            return 0
        was = kept["for"]
        with naming(f"the variant {self.name}"):
            self._check_settings(
                Recipe.from_dict(was["recipe"]), self.recipe, was["seconds"], self.path
            )
            self._check_files(was.get("files", self.files), self.files)
        return kept["result"]

    def try_out(self) -> int:
        """Check that it trains, and return its steps: with a budget, those that fit into it."""
        seconds, steps = self.plan.seconds, self.recipe.steps
        trial = lasting(replace(self.recipe, eval_deals=1), 10**15)
        with naming(f"the variant {self.name}"), tempfile.TemporaryDirectory() as scratch:
            watch = _Stopwatch(min(seconds, _TIMING_SECONDS))
            train(trial, scratch, callbacks=watch, pause_at=None if seconds else 1)
        return max(round(seconds * watch.rate), 1) if seconds else steps

    def record(self, steps: int) -> None:
        key = {"recipe": self.recipe.as_dict(), "seconds": self.plan.seconds, "files": self.files}
        folder.write_budget(self.path, key, steps)

    def train_and_judge(self, seed: int, steps: int, vouched: bool) -> Judged:
        plan, path = self.plan, self.path / f"seed-{seed}"
        agent = Spec.parse(path / "final.safetensors")
        recipe = replace(plan.trained(self.name, steps), seed=seed)
        with naming(f"the variant {self.name}, seed {seed}"):
            self._check_unedited()
            if not folder.read_budget(self.path):
                raise InputError(
                    f"A worker does not see {plain(self.path)}. Put it on a shared disk."
                )
            if has_begun := (path / "recipe.toml").exists():
                self._check_settings(load_recipe(path / "recipe.toml"), recipe, plan.seconds, path)
            run = resume(path) if has_begun else train(recipe, path)
            if not run.finished:
                raise InputError("A signal stopped the run. The same command continues it.")
            self._check_unedited()
            found = [_results_by_deal(agent, one, plan, vouched) for one in plan.against]
            exact = _nash_conv(agent, plan.game.rules) if plan.nash_conv else None
        by_deal = [results for results, _ in found]
        return Judged(
            seed=seed,
            steps=run.steps,
            seconds=run.metrics[-1]["seconds"],
            times_par=dict(zip(plan.against, map(fmean, by_deal), strict=True)),
            nash_conv=exact,
            curve=[(row["seconds"], row["worst"] / recipe.par) for row in run.metrics],
            by_deal=by_deal,
            metrics=run.metrics,
            budget=steps,
            replies={name: counts for _, asked in found for name, counts in asked.items()},
        )

    def _check_settings(self, was: Recipe, now: Recipe, seconds: int, path: Path) -> None:
        key = "seconds" if seconds != self.plan.seconds else changed_key(was, now)
        if key:
            before = vars(was) | {"seconds": seconds}
            raise InputError(
                f"{plain(path)} was trained with other settings: {key} was {plain(before[key])}. "
                "Set it back, rename the variant, or give --out a new folder."
            )

    def _check_unedited(self) -> None:
        self._check_files(self.files, digests(self.recipe, whole=True))
        self._check_files(self.judges, digests(self.plan.game, whole=True))

    def _check_files(self, was: dict[str, str], now: dict[str, str]) -> None:
        was = {_anywhere(name): digest for name, digest in was.items()}
        if edited := [name for name, digest in now.items() if digest != was.get(_anywhere(name))]:
            raise InputError(
                f"{plain(edited[0])} has changed since the variant's first run, so its seeds would "
                f"differ. Put the file back, rename the variant, or delete {plain(self.path)}."
            )


def _anywhere(name: str) -> str:
    """A file's name, without the place of the installation if it is a shipped agent's."""
    path = Path(name)
    return path.name if path.is_absolute() and path.stem in shipped_files() else name


class _Stopwatch(BaseCallback):
    """Stops a run after some seconds of CPU time. The first update compiles, and is left out."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds
        self._marks: list[tuple[float, int]] = []

    @property
    def rate(self) -> float:
        """Steps per second."""
        seconds, steps = np.subtract(self._marks[-1], self._marks[1])
        return float(steps / seconds)

    def _on_rollout_start(self) -> None:
        self._marks.append((time.process_time(), self.model.num_timesteps))

    def _on_step(self) -> bool:
        return len(self._marks) < 3 or self._marks[-1][0] - self._marks[1][0] < self._seconds


def _results_by_deal(
    agent: Spec, opponent: str, plan: Plan, vouched: bool
) -> tuple[list[float], dict[str, Replies]]:
    """Multiples of par: a deal's win shares summed over its rotations, as a mean over sizes.

    With them come the opponent's replies, if it asks a language model.
    """
    layout = plan.lay_out(agent, opponent, Options(workers=1, continue_unchecked=vouched))
    layout.run.play([], lasting=True)
    if layout.run.stop:
        raise layout.run.stop
    wins = [one.wins for one in layout.schedules[0].outcomes("alone").values()]
    return (np.mean(wins, axis=0) / PARTS).tolist(), layout.run.replies()


def _nash_conv(agent: Spec, rules: Rules) -> float:
    name = sorted(agent.digests([rules.num_players]).values()), rules
    with Store("NashConv", lasting=True) as store:
        if kept := store.get(name):
            return float(kept["value"])
        found = nash_conv(agent, rules.deck, num_players=rules.num_players, **rules.variant)
        store.put(name, value=found.nash_conv)
    return found.nash_conv
