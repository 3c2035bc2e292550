"""Training and judging a study's runs, several at once. All that is done stays in its folder."""

import json
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import as_completed
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import loky
from filelock import FileLock, Timeout
from tqdm import tqdm

from cascade_env._support.files import PathLike, user_path, write_atomic
from cascade_env._support.resources import ONE_THREAD, available_cores, exit_with
from cascade_env.arena import play_table
from cascade_env.arena.entrants import load_entrants
from cascade_env.errors import CascadeError, InputError, check_int, plain
from cascade_env.exact import nash_conv
from cascade_training.algorithms.learner import Learner
from cascade_training.recipe import Recipe, load_recipe
from cascade_training.run.inputs import policies, read_inputs
from cascade_training.run.runtime import learner_threads
from cascade_training.run.trainer import resume, train
from cascade_training.studies.plan import Plan, folder_name, load_plan
from cascade_training.studies.results import Judged, StudyResult

#: With a budget in seconds: how long a variant is timed, and its evaluations and snapshots.
_TIMING_SECONDS, _POINTS = 5.0, 10


def study(
    source: PathLike, out: PathLike, *, workers: int | None = None, progress: bool = False
) -> StudyResult:
    """Train every variant of a study file on every seed, judge the agents and compare them.

    The same call continues a study that was stopped. `out` gets a folder for each run,
    `results.json`, `results.md` and `curves.png`.
    """
    plan, root = load_plan(source), user_path(out)
    workers = available_cores() if workers is None else check_int("workers", workers, 1, 1024)
    for name, recipe in plan.variants.items():
        try:
            read_inputs(replace(recipe, eval_against=recipe.eval_against + plan.against))
        except InputError as error:
            raise InputError(f"In the variant {plain(name)}: {error}") from error
    root.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(root / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another study is using {plain(root)}. Stop it first.") from None
    pool = loky.ProcessPoolExecutor(
        min(workers, len(plan.variants) * len(plan.seeds)),
        initializer=_start_worker,
        initargs=(os.getpid(),),
        env=ONE_THREAD,
    )
    try:
        with lock, warnings.catch_warnings():
            # loky replaces a worker that has grown, between two tasks, and nothing is lost.
            warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while some jobs")
            tasks = {
                name: (recipe, plan, root / folder_name(name))
                for name, recipe in plan.variants.items()
            }
            recipes = _gather(pool, _budgeted, tasks, "Checking", progress)
            runs = {
                (name, seed): (
                    replace(recipe, seed=seed),
                    plan,
                    root / folder_name(name) / f"seed-{seed}",
                )
                for seed in plan.seeds
                for name, recipe in recipes.items()
            }
            judged = _gather(pool, _train_and_judge, runs, "Training", progress)
            result = StudyResult(
                plan, {name: [judged[name, seed] for seed in plan.seeds] for name in recipes}
            )
            result.save(root)
            pool.shutdown()
            return result
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr
    exit_with(parent)


def _gather(
    pool: Any, work: Callable[..., Any], tasks: dict[Any, Any], label: str, progress: bool
) -> dict[Any, Any]:
    """Each task's result, in the tasks' order."""
    futures = {pool.submit(work, *arguments): key for key, arguments in tasks.items()}
    for future in tqdm(as_completed(futures), label, len(tasks), leave=False, disable=not progress):
        try:
            future.result()
        except (CascadeError, loky.BrokenProcessPool) as error:
            raise InputError(f"In the study's {plain(futures[future])}: {error}") from None
    return {key: future.result() for future, key in futures.items()}


def _budgeted(recipe: Recipe, plan: Plan, folder: Path) -> Recipe:
    """Check that the variant runs. With a budget, give it the steps that fit, measured once."""
    key = {"recipe": recipe.as_dict(), "seconds": plan.seconds}

    def measure() -> int:
        inputs = read_inputs(recipe)
        with learner_threads(recipe.threads):
            model = Learner(recipe, policies(recipe.bots + recipe.opponents, inputs, *recipe.sizes))
            if not plan.seconds:
                return recipe.steps
            model.update()
            first, began = model.num_timesteps, time.process_time()
            while model.num_timesteps == first or time.process_time() - began < min(
                _TIMING_SECONDS, plan.seconds
            ):
                model.update()
            return round(
                plan.seconds * (model.num_timesteps - first) / (time.process_time() - began)
            )

    steps = _remembered(folder / "budget.json", key, measure)
    if not plan.seconds:
        return recipe
    return replace(
        recipe,
        steps=steps,
        eval_every=max(steps // _POINTS, 1),
        snapshot_every=max(steps // _POINTS, 1),
    )


def _train_and_judge(recipe: Recipe, plan: Plan, folder: Path) -> Judged:
    if not (folder / "recipe.toml").exists():
        run = train(recipe, folder)
    elif load_recipe(folder / "recipe.toml") == recipe:
        run = resume(folder)
    else:
        raise InputError(
            f"{plain(folder)} holds a run with other settings. Rename the variant, or give --out "
            "a new folder."
        )
    if not run.finished:
        raise InputError("A signal stopped the run. The same command continues it.")
    agent = folder / "final.safetensors"

    def judge() -> dict[str, float]:
        game: dict[str, Any] = {
            "deals": plan.deals,
            "seed": plan.arena_seed,
            "rounds": recipe.rounds,
            "deck": recipe.deck or None,
        }
        scores = {}
        for rival in plan.against:
            tables = (
                play_table([agent, *[rival] * (n - 1)], workers=1, **game) for n in recipe.sizes
            )
            scores[rival] = fmean(table.entrants[0].times_par.mean for table in tables)
        return scores

    def solve() -> float:
        return nash_conv(agent, recipe.rules.deck, num_players=recipe.players).nash_conv

    rivals = [one.identity(recipe.sizes).sha256 for one in load_entrants(plan.against)]
    key = [run.steps, plan.against, rivals, plan.deals, plan.arena_seed]
    scores = _remembered(folder / "arena.json", key, judge)
    exact = _remembered(folder / "nash_conv.json", run.steps, solve) if plan.nash_conv else None
    par = fmean(1 / size for size in recipe.sizes)
    curve = [(row["seconds"], row["worst"] / par) for row in run.metrics]
    return Judged(recipe.seed, run.steps, run.metrics[-1]["seconds"], scores, exact, curve)


def _remembered(path: Path, key: Any, work: Callable[[], Any]) -> Any:
    """The result of `work`, from a file if that holds it for the same `key`."""
    key = json.loads(json.dumps(key))
    try:
        kept = json.loads(path.read_bytes())
        if kept["for"] == key:
            return kept["result"]
    except (OSError, ValueError, KeyError, TypeError):
        pass
    result = work()
    write_atomic(path, json.dumps({"for": key, "result": result}, indent=2) + "\n")
    return result
