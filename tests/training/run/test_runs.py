import csv
import errno
import json
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numba
import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from cascade_env import BatchEnv, Population, load_policy
from cascade_env._support import resources
from cascade_env.agents.checkpoint import load_checkpoint
from cascade_env.agents.shipped import shipped_files
from cascade_env.cli import main
from cascade_env.errors import InputError
from cascade_training import Recipe, load_recipe
from places import FIXTURES
from recorded import random_batch

pytest.importorskip("sb3_contrib")

from cascade_training import exploit, resume, train
from cascade_training.algorithms import ranks
from cascade_training.algorithms.learner import Learner
from cascade_training.isolation import isolated, own_threads, sleeping_threads
from cascade_training.networks.devices import find_device
from cascade_training.run import exploiter
from cascade_training.run.folder import RunFolder
from cascade_training.run.runtime import compile_clock

FIXTURE = FIXTURES / "run-v1"
UPDATE = 13 * 40
TINY = Recipe(
    steps=4 * UPDATE,
    rollout=UPDATE,
    minibatch=200,
    hidden=(16,),
    threads=1,
    precision="float32",
    bots=("greedy",),
    snapshot_every=UPDATE,
    snapshot_pool=2,
    eval_against=("random", "greedy"),
    eval_every=UPDATE,
    eval_deals=20,
)
CASCADE = [sys.executable, "-m", "cascade_env"]


def final(folder):
    return (folder / "final.safetensors").read_bytes()


def metrics(folder):
    with (folder / "metrics.csv").open() as stream:
        return [row | {"seconds": ""} for row in csv.DictReader(stream)]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return train(TINY, tmp_path_factory.mktemp("whole")).folder


@pytest.mark.parametrize(("judge", "kind"), [("hearts", "scripted bot"), ("ppo-v1", "opponent")])
def test_a_run_first_says_what_its_figures_are(tmp_path, capsys, judge, kind):
    train(replace(TINY, steps=1, players=5, eval_against=[judge]), tmp_path, progress=True)
    said = capsys.readouterr().err
    assert re.search(f"copies of each named {kind}.\n.* win 20%.\n.*steps .*{judge} ", said)
    resume(tmp_path, progress=True)  # it has finished, so no figures follow
    assert "Each line" not in capsys.readouterr().err


def test_a_run_folder_has_its_parts(whole):
    assert load_recipe(whole / "recipe.toml") == TINY
    assert "torch" in json.loads((whole / "versions.json").read_text())
    assert (whole / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert b"eval/worst" in next((whole / "tensorboard").iterdir()).read_bytes()
    rows = metrics(whole)
    assert len(rows) >= 4
    assert len(list((whole / "snapshots").iterdir())) >= 4
    assert all(
        float(row["worst"]) == min(float(row[f"win_share/{bot}"]) for bot in TINY.eval_against)
        for row in rows
    )
    best = max(reversed(rows), key=lambda row: float(row["worst"]))
    assert load_checkpoint(whole / "best.safetensors").steps == int(best["steps"])


def test_a_run_resumes_exactly_in_a_new_process_after_its_files_move(tmp_path):
    outside = shutil.copy(FIXTURE / "best.safetensors", tmp_path / "rival.safetensors")
    recipe = replace(TINY, opponents=(str(outside),))
    straight = train(recipe, tmp_path / "straight").folder
    assert not train(recipe, tmp_path / "paused", pause_at=2 * UPDATE - 50).finished
    moved = (tmp_path / "paused").rename(tmp_path / "moved")
    outside.unlink()
    done = subprocess.run(
        [*CASCADE, "train", "--resume", moved, "--json"], capture_output=True, check=True
    )
    assert json.loads(done.stdout)["finished"]
    assert final(moved) == final(straight)
    assert metrics(moved) == metrics(straight)


def test_a_run_records_what_it_took_and_takes_it_again_on_another_machine(tmp_path, monkeypatch):
    def machine(cores, has_bfloat16):
        monkeypatch.setattr(ranks, "idle_cores", lambda: cores)
        monkeypatch.setattr(ranks, "own_threads", lambda: cores)
        monkeypatch.setattr(ranks, "has_bfloat16", lambda _: has_bfloat16)

    recipe = replace(TINY, steps=2 * UPDATE, threads=0, precision="auto")
    machine(2, True)
    straight = train(recipe, tmp_path / "straight")
    train(recipe, tmp_path / "paused", pause_at=1)
    taken = replace(recipe, threads=2, precision="bfloat16")
    assert load_recipe(tmp_path / "paused/recipe.toml") == straight.recipe == taken
    machine(64, False)
    assert final(resume(tmp_path / "paused").folder) == final(straight.folder)


@pytest.mark.parametrize(
    ("cores", "limit", "local_ranks", "threads"),
    [(64, 64, 1, 4), (2, 64, 1, 2), (8, 1, 1, 1), (8, 8, 4, 2), (2, 2, 4, 1)],
)
def test_a_run_takes_its_share_of_the_cores(monkeypatch, cores, limit, local_ranks, threads):
    monkeypatch.setattr(ranks, "idle_cores", lambda: cores)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(local_ranks))
    with isolated(0, limit):
        assert ranks.settled(Recipe(), ranks.Team(), find_device("cpu")).threads == threads


def test_only_idle_cores_within_the_affinity_and_the_quota_count(monkeypatch):
    monkeypatch.setattr(psutil, "cpu_percent", lambda *_, percpu: [100, 10, 0, 0, 0, 0])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    for quota, idle in (4, 3), (2, 2):
        monkeypatch.setattr(resources, "available_cores", lambda quota=quota: quota)
        assert resources.idle_cores() == idle


@pytest.mark.skipif(sys.platform != "linux", reason="it is for GNU OpenMP")
def test_a_team_sleeps_beside_a_run_of_several_threads_on_a_crowded_machine(monkeypatch):
    def others():
        return {thread.id for thread in psutil.Process().threads()} - before

    before, own = set(), own_threads()
    before = others()
    monkeypatch.setattr("cascade_training.isolation.idle_cores", lambda: time.sleep(0.01) or 0)
    with sleeping_threads(2):
        for _ in range(2000):
            time.sleep(0.01 * (len(others()) <= os.cpu_count() + 1))
        assert len(others()) > os.cpu_count() + 1 and own_threads() == own


@pytest.mark.parametrize("writes", [2, 4, 7, 8, 12, 20])
def test_a_full_disk_at_any_write_leaves_a_run_that_resumes(whole, tmp_path, monkeypatch, writes):
    left = iter(range(writes))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"No space.*--resume"):
        patch.setattr(os, "fsync", fsync)
        train(TINY, tmp_path)
    assert not list(tmp_path.rglob("*.tmp"))
    resume(tmp_path)
    assert final(tmp_path) == final(whole)
    assert metrics(tmp_path) == metrics(whole)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_signals_leave_a_save_and_two_runs_cannot_share_a_folder(whole, tmp_path, number):
    out = tmp_path / "run"
    flags = ["--recipe", whole / "recipe.toml", "--steps", "1000M", "--out", out]
    process = subprocess.Popen([*CASCADE, "train", *flags], stdout=subprocess.PIPE, text=True)
    try:
        while not (out / "metrics.csv").exists() and process.poll() is None:
            time.sleep(0.05)
        with pytest.raises(InputError, match="Another run"):
            resume(out)
        process.send_signal(number)
        said = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    saved = RunFolder(out).load(load_recipe(out / "recipe.toml")).progress.steps
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert f"Saved at {saved:,} " in said
    assert resume(out, pause_at=saved + 1).steps > saved


def test_an_existing_folder_is_never_overwritten(whole, tmp_path):
    before = final(whole)
    with pytest.raises(InputError, match="already holds a run"):
        train(TINY, whole)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        train(TINY, tmp_path)
    with pytest.raises(InputError, match="not a run folder"):
        resume(tmp_path)
    with pytest.raises(InputError, match="keeps its seed"):
        resume(whole, seed=5)
    assert final(whole) == before
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--players", "1"], "players"),
        (["--opponent", "gredy"], "opponents.*greedy"),
        (["--players", "5", "--opponent", FIXTURE / "best.safetensors"], "4 players, not 5"),
        (["--init", "greedy"], "no weights"),
        (["--init", FIXTURE / "best.safetensors", "--hidden", "2"], "hidden"),
        (["--device", "abacus"], "device"),
        (["--rollout", "1e13"], "memory"),
        (["--recipe", "defualt"], "default"),
    ],
)
def test_bad_settings_are_named_before_anything_is_written(tmp_path, flags, message):
    result = CliRunner().invoke(main, ["train", "--out", str(tmp_path / "run"), *map(str, flags)])
    assert result.exit_code == 1
    assert re.search(f"Error: .*{message}", result.output)
    assert not (tmp_path / "run").exists()


def test_init_starts_from_a_checkpoint_of_another_table_size(whole, tmp_path):
    source = whole / "final.safetensors"
    flags = ["--init", source, "--players", 5, "--steps", 1, "--rollout", 200, "--eval-deals", 5]
    result = CliRunner().invoke(main, ["train", "--out", str(tmp_path), *map(str, flags)])
    assert result.exit_code == 0, result.output
    first = load_checkpoint(min((tmp_path / "snapshots").iterdir()))
    assert first.table_sizes == (5,)
    for name, weights in load_checkpoint(source).weights.items():
        assert np.array_equal(first.weights[name], weights)


@pytest.mark.parametrize(
    ("game", "benchmark"),
    [
        ("--rounds 2", "Held-out"),
        ("--players 2", "Bot"),
        ("--players 3 --deck tiny", "Bot"),
        ("--max-hand 2 --face-up", "Bot"),
    ],
)
def test_the_command_that_a_run_suggests_measures_its_agent(tmp_path, monkeypatch, game, benchmark):
    monkeypatch.setattr("cascade_env.arena.benchmarks.BENCHMARK_BOTS", ("random",))
    quick = f"{game} --steps 1 --rollout 200 --eval-deals 5 --hidden 8".split()
    trained = CliRunner().invoke(main, ["train", "--out", str(tmp_path / "my run"), *quick])
    words = shlex.split(trained.stdout.partition("run: cascade ")[2])
    measured = CliRunner().invoke(main, [*words, "--deals", "2", "--workers", "1"])
    assert measured.stdout.startswith(f"{benchmark} benchmark"), measured.output


def test_commands_that_start_together_get_a_folder_each(tmp_path, monkeypatch):
    def after_another(recipe, folder, **options):
        monkeypatch.setattr("cascade_training.train", train)
        assert CliRunner().invoke(main, quick).exit_code == 0
        return train(recipe, folder, **options)

    monkeypatch.chdir(tmp_path)
    quick = ["train", "--steps", "1", "--rollout", "200", "--eval-deals", "5"]
    assert CliRunner().invoke(main, [*quick, "--init", "greedy"]).exit_code == 1
    monkeypatch.setattr("cascade_training.train", after_another)
    assert CliRunner().invoke(main, quick).exit_code == 0
    finished = tmp_path.glob("runs/*/final.safetensors")
    assert sorted(file.parent.name for file in finished) == ["run-1", "run-2"]


@pytest.mark.parametrize(("last", "is_told"), [(0.02, True), (0.28, False)])
def test_a_run_that_collapsed_names_its_best_agent(whole, monkeypatch, last, is_told):
    rows = [{"steps": n, "worst": x, "win_share/greedy": x} for n, x in ((5, 0.3), (9, last))]
    result = replace(resume(whole), metrics=rows)
    monkeypatch.setattr("cascade_training.resume", lambda *_, **__: result)
    said = CliRunner().invoke(main, ["train", "--resume", str(whole)]).stdout
    assert ("at 5 steps" in said and "best.safetensors" in said) == is_told and "seed" in said


def test_resuming_never_loses_results(whole, tmp_path):
    run = shutil.copytree(whole, tmp_path / "run")
    with pytest.raises(InputError, match="steps already"):
        resume(run, steps=UPDATE)
    (run / "state.safetensors").unlink()
    with pytest.raises(InputError, match="cannot be resumed"):
        resume(run)
    assert metrics(run) == metrics(whole)
    assert load_recipe(run / "recipe.toml") == TINY


def test_a_kept_exploiter_is_reused_only_against_the_same_weights(whole, tmp_path):
    target = str(shutil.copy(whole / "final.safetensors", tmp_path / "target.safetensors"))
    call = {"start": "weights", "steps": 1, "rollout": 100, "deals": 5, "eval_deals": 5}
    call |= {"threads": 0, "precision": "auto"}
    assert exploit(target, out=tmp_path, **call) == exploit(target, out=tmp_path, **call)
    with pytest.raises(InputError, match="other settings: rollout was 100"):
        exploit(target, out=tmp_path, **call | {"rollout": 200})
    shutil.copy(min((whole / "snapshots").iterdir()), target)
    with pytest.raises(InputError, match="other weights"):
        exploit(target, out=tmp_path, **call)


def test_an_exploiter_trains_against_a_population_and_only_that_one(whole, tmp_path):
    pool, agent = tmp_path / "pool.toml", str(whole / "final.safetensors")
    Population({"greedy": 3, agent: 1}).save(pool)
    call = {"steps": 1, "rollout": 100, "deals": 50, "eval_deals": 5, "out": tmp_path / "runs"}
    (found,) = exploit(str(pool), **call)
    trained = str(tmp_path / "runs" / "scratch" / "final.safetensors")
    table = exploiter.play_table([trained, *[str(pool)] * 3], deals=50, workers=1)
    assert found.win_share == table.entrants[0].win_share.mean
    assert exploit(str(pool), **call) == [found]
    with pytest.raises(InputError, match="no weights to start from"):
        exploit(str(pool), start="weights", **call)
    for members, problem in ({"greedy": 1, agent: 1}, "has changed"), (["greedy"], "other weights"):
        Population(members).save(pool)
        with pytest.raises(InputError, match=problem):
            exploit(str(pool), **call)


def test_a_format_1_run_folder_resumes(tmp_path):
    shutil.copytree(FIXTURE, tmp_path / "run")
    result = resume(tmp_path / "run")
    assert result.finished
    for old, new in zip(metrics(FIXTURE), metrics(result.folder), strict=False):
        assert old.items() <= new.items()
    assert len(result.metrics) > len(metrics(FIXTURE))


def test_training_selection_and_reporting_use_different_deals(tmp_path, monkeypatch):
    from cascade_env.arena import play_table

    start, dealt = BatchEnv.start, {}

    def spy(batch, seed=None, options=None):
        start(batch, seed, options)
        purpose = Path(sys._getframe(1).f_code.co_filename).name
        dealt.setdefault(purpose, set()).update(map(frozenset, batch.hands.tolist()))

    monkeypatch.setattr(BatchEnv, "start", spy)
    train(TINY, tmp_path)
    play_table(["random"] * 4, deals=50, seed=TINY.seed, workers=1)
    assert len(dealt) == 3
    assert len(set().union(*dealt.values())) == sum(map(len, dealt.values()))


def test_the_exploiter_beats_a_weak_policy_and_starts_from_weights_where_there_are_some(whole):
    small = {"rollout": 2048, "minibatch": 512, "eval_deals": 10}
    (found,) = exploit("random", steps=100_000, deals=200, hidden=(64,), **small)
    assert (found.start, found.steps >= 100_000) == ("scratch", True)
    assert 0.45 < found.low < found.win_share < found.high
    target = str(whole / "final.safetensors")
    result = CliRunner().invoke(main, ["exploit", target, "--steps", "1", "--deals", "9", "--json"])
    report = json.loads(result.stdout)
    assert [row["start"] for row in report["responses"]] == ["scratch", "weights"]
    assert report["lower_bound"]["win_share"] == max(r["win_share"] for r in report["responses"])


def test_a_format_2_run_folder_resumes_and_its_graph_gives_its_recorded_outputs(tmp_path):
    run = shutil.copytree(FIXTURES / "run-v2", tmp_path / "run")
    recorded = json.loads((FIXTURES / "checkpoint-v2.json").read_text())
    agent, view = load_policy(run / "best.safetensors"), random_batch(4, 18, rounds=2).view(0)
    assert np.allclose(agent.probabilities(view), recorded["probabilities"], atol=1e-5)
    assert np.allclose(agent.value(view), recorded["value"], atol=1e-5)
    before = metrics(run)
    assert resume(run).finished and metrics(run)[: len(before)] == before


def test_compiling_is_left_out_of_the_seconds():
    with compile_clock() as compiling:
        assert compiling() == 0
        numba.njit(lambda: 1)()
        assert compiling() > 0


@pytest.mark.parametrize("rollout", [900, 1000, 1300, 2500, 32_768])
@pytest.mark.parametrize(
    "more", [{}, {"table_sizes": (3, 5)}, {"learners": 1, "rounds": 3}], ids=str
)
def test_a_short_run_keeps_near_its_budget(rollout, more):
    size = Learner(replace(TINY, steps=1000, rollout=rollout, **more), {}).steps_per_update
    assert math.ceil(1000 / size) * size <= 1500


def test_a_stored_run_with_a_key_that_has_no_effect_resumes_but_a_new_one_is_refused(tmp_path):
    run = shutil.copytree(FIXTURE, tmp_path / "run")
    (run / "state.safetensors").unlink()
    for result in "metrics.csv", "best.safetensors":
        (run / result).unlink()
    with (run / "recipe.toml").open("a") as stream:
        stream.write("kl_weight = 5\n")
    assert resume(run).finished
    with pytest.raises(InputError, match="kl_weight has no effect"):
        train(load_recipe(run / "recipe.toml"), tmp_path / "new")


def test_checkpoints_record_a_population_met_through_a_copy_a_resume_and_init(whole, tmp_path):
    copy = shutil.copy(shipped_files()["test-v1-base"], tmp_path / "copy.safetensors")
    train(replace(TINY, eval_against=[copy]), tmp_path / "first", pause_at=1)
    copy.unlink()
    first = resume(tmp_path / "first").folder / "final.safetensors"
    second = train(replace(TINY, init=first, steps=1), tmp_path / "second").folder
    shutil.rmtree(tmp_path / "first")
    assert load_checkpoint(second / "final.safetensors").met == ("test-v1",)
    assert load_checkpoint(whole / "final.safetensors").met == ()


def test_an_exploiter_without_a_folder_keeps_its_work_until_it_succeeds(whole, monkeypatch):
    target = str(whole / "final.safetensors")
    call = {"steps": 300, "rollout": 100, "deals": 5, "eval_deals": 5}
    wanted, play, played = exploit(target, **call), exploiter.play_table, []

    def second_fails(lineup, **options):
        if lineup[0] != target:
            played.append(Path(lineup[0]).parent)
            if len(played) == 2:
                raise KeyboardInterrupt
        return play(lineup, **options)

    monkeypatch.setattr(exploiter, "play_table", second_fails)
    with pytest.raises(KeyboardInterrupt):
        exploit(target, **call)
    monkeypatch.delattr(exploiter, "train")
    assert exploit(target, **call) == wanted
    assert [folder.name for folder in played] == ["scratch", "weights"] * 2
    assert not played[0].parent.exists()
