"""Executors in place of the pool's own processes, and a real Dask cluster."""

import json
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest
from click.testing import CliRunner

from arena_helpers import Named, save_checkpoint
from cascade_env import Games, arena, collect
from cascade_env._support import workers
from cascade_env.cli import main
from cascade_env.errors import InputError, PolicyError

LOWEST = "def act(view, rng):\n    return view.action_mask.argmax(axis=1)\n"
#: It ends its process once, in the last block of 450 deals.
MORTAL = """
import os, pathlib

def act(view, rng):
    if len(view) == 50 and pathlib.Path("doomed").exists():
        pathlib.Path("doomed").unlink()
        os._exit(1)
    return view.action_mask.argmax(axis=1)
"""
STUDY = """
seeds = [0, 1]
against = ["random"]
among = "greedy"
deals = 10
[base]
players = 3
deck = "tiny"
steps = 600
rollout = 300
hidden = [8]
eval_against = ["random"]
eval_deals = 10
[variants.plain]
"""


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cascade(line):
    result = CliRunner().invoke(main, line)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_threads_give_the_local_results_and_files():
    Path("bot.py").write_text(LOWEST)
    lineup = ["bot.py:act", save_checkpoint(Path("a.safetensors"), (3,)), Named("mine")]
    search = {"num_players": 3, "deck": "tiny", "deals": 12, "worlds": 4}

    def results(name, workers):
        table = arena.play_table(lineup, deals=250, csv=f"{name}.csv", workers=workers)
        games = collect(lineup, 2100, workers=workers)
        bound = arena.exploit_by_search("greedy", workers=workers, **search)
        return table, Path(f"{name}.csv").read_bytes(), games, bound

    with ThreadPoolExecutor(3) as threads:
        assert results("lent", threads) == results("own", 1)
        assert threads.submit(int).result() == 0  # it is left running


@pytest.mark.parametrize("differs", ["bot.py", "version", "lock"])
def test_work_that_a_worker_cannot_repeat_is_refused(differs, monkeypatch):
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, *task):
            if differs == "version":
                monkeypatch.setattr(workers, "own_code", lambda: "another")
            Path("bot.py").write_text(LOWEST + "# another\n" * (differs == "bot.py"))
            return super().submit(*task)

    Path("bot.py").write_text(LOWEST)
    mine = Named("mine")
    mine.lock = threading.Lock() if differs == "lock" else None
    with Elsewhere(1) as executor, pytest.raises(InputError, match=differs):
        arena.play_table(["bot.py:act", mine], deals=5, workers=executor)


@pytest.mark.slow
def test_a_broken_executor_loses_no_finished_deal(capsys):
    Path("bot.py").write_text(MORTAL)
    lineup = ["bot.py:act", "random", "random"]
    whole = arena.play_table(lineup, deals=450, workers=1)
    Path("doomed").touch()
    processes = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with processes, pytest.raises(PolicyError, match="executor failed") as stop:
        arena.play_table(lineup, deals=450, workers=processes)
    assert stop.value.result.deals == 400
    assert arena.play_table(lineup, deals=450, workers=1) == whole
    assert "Checking 400 deals" in capsys.readouterr().err


@pytest.mark.slow
def test_a_worker_that_outlives_a_run_reads_a_modules_files_again():
    Path("bot.py").write_text(
        "import pathlib, cascade_env\n"
        "act = cascade_env.load_policy(pathlib.Path('plays.txt').read_text())\n"
    )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        for bot in "greedy", "hearts":
            Path("plays.txt").write_text(bot)
            found = arena.play_table(["bot.py:act", "random"], deals=5, workers=processes)
            wanted = arena.play_table([bot, "random"], deals=5, workers=1)
            assert found.entrants[0].score == wanted.entrants[0].score


@pytest.mark.slow
def test_every_command_gives_its_local_result_on_a_cluster_that_loses_a_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    pytest.importorskip("sb3_contrib")
    Path("bot.py").write_text(MORTAL)
    Path("study.toml").write_text(STUDY)
    lines = [
        "arena --table bot.py:act,random,random --deals 450 --json",
        "exploit greedy --players 3 --deck tiny --deals 12 --worlds 4 --json",
        "collect bot.py:act greedy random --games 2100 --out {}.safetensors",
        "study study.toml --out {} --json",
    ]
    here = [cascade(f"{line.format('here')} --workers 1") for line in lines]
    Path("doomed").touch()
    place = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **place) as cluster:
        flag = f"--scheduler {cluster.scheduler_address}"
        there = []
        for line in lines:
            before = cluster.scheduler.n_tasks
            there.append(cascade(f"{line.format('there')} {flag}"))
            assert cluster.scheduler.n_tasks > before
        refused = CliRunner().invoke(main, f"exploit greedy --exact {flag}")
        assert "--scheduler has no effect" in refused.stderr
    assert there[:2] == here[:2] and not Path("doomed").exists()
    assert Games.load("there.safetensors") == Games.load("here.safetensors")
    assert json.loads(there[3])["arena"]["by_seed"] == json.loads(here[3])["arena"]["by_seed"]
    agent = "plain/seed-1/final.safetensors"
    assert Path("there", agent).read_bytes() == Path("here", agent).read_bytes()


def test_a_scheduler_beside_workers_is_refused():
    result = CliRunner().invoke(main, "arena greedy --workers 2 --scheduler tcp://127.0.0.1:1")
    assert result.exit_code == 2 and "Leave --workers out" in result.stderr
