"""Worker processes change no result, and leave nothing behind."""

import functools
import io
import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from arena_helpers import SMALL_DECK, Named, lowest, save_checkpoint
from cascade_env import arena
from cascade_env.arena import playing
from cascade_env.errors import PolicyError

COMMAND = [sys.executable, "-m", "cascade_env", "arena"]


def test_results_do_not_depend_on_the_workers(tmp_path):
    entrants = ["random", save_checkpoint(tmp_path / "agent.safetensors"), "arena_helpers:lowest"]

    def run(workers):
        stream, folder = io.BytesIO(), tmp_path / str(workers)
        result = arena.cross_play(entrants, deals=210, workers=workers, csv=stream, records=folder)
        return (
            result.to_dict(),
            stream.getvalue(),
            {p.name: p.read_text() for p in folder.iterdir()},
        )

    assert run(1) == run(3)


def test_a_run_that_moves_to_workers_midway_has_the_same_result(monkeypatch):
    monkeypatch.setattr(playing, "_for_seconds", lambda _, blocks: itertools.islice(blocks, 1))
    monkeypatch.setattr("cascade_env._support.workers.available_cores", lambda: 2)
    here, play = [], playing.play_block
    monkeypatch.setattr(playing, "play_block", lambda *args: here.append(1) or play(*args))
    lineup = ["greedy", "random", "random"]
    result = arena.play_table(lineup, deals=350)
    assert len(here) == 1
    assert result == arena.play_table(lineup, deals=350, workers=1)


def test_it_plays_inside_a_multiprocessing_pool():
    play = functools.partial(arena.play_table, ["greedy", "random", "random"], deals=200)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply_async(play, (), {"workers": 2}).get(timeout=300) == play(workers=1)


class Unloadable(Named):
    def __reduce__(self):
        return int, ("not a number",)


@pytest.mark.parametrize("kind", ["unpicklable", "unloadable"])
def test_a_policy_that_cannot_be_copied_is_played_on_one_core(kind):
    policy = Named("mine") if kind == "unpicklable" else Unloadable("mine")
    policy.lock = threading.Lock()
    options = {"deals": 1050, "deck": SMALL_DECK}
    with pytest.warns(RuntimeWarning, match="cannot be copied"):
        result = arena.play_table([policy, "random", lowest], workers=2, **options)
    assert result == arena.play_table([policy, "random", lowest], workers=1, **options)


def test_a_worker_that_dies_is_reported():
    with pytest.raises(PolicyError, match=r"worker process died.*--workers 1"):
        arena.play_table([lambda view, rng: os._exit(1)] * 3, deals=200, workers=2)


def test_a_script_without_a_main_guard_plays_its_own_policy_in_quiet_workers(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import json, os, threadpoolctl, cascade_env\n"
        "parent = os.getpid()\n"
        "def mine(view, rng):\n"
        "    assert os.getpid() != parent\n"
        "    assert {pool['num_threads'] for pool in threadpoolctl.threadpool_info()} <= {1}\n"
        "    print('thinking')\n"
        "    return view.action_mask.argmax(axis=1)\n"
        "result = cascade_env.arena.play_table([mine] * 3, deals=200, deck='2C 2D 2H', workers=2)\n"
        "print(json.dumps(result.entrants[0].win_share.mean))\n"
    )
    env = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == 1 / 3


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_stopping_a_run_stops_its_workers(how, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import pathlib, time\n"
        "def act(view, rng):\n"
        "    pathlib.Path('playing').touch()\n"
        "    time.sleep(3600)\n"
    )
    process = subprocess.Popen(
        [*COMMAND, "slow.py:act", "random", "--workers", "2", "--csv", "games.csv"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        while not (tmp_path / "playing").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        assert len(psutil.Process(process.pid).children()) >= 2
        if how == "kill":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=300)[1]  # the pipe closes when all children have gone
    except BaseException:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    if how == "ctrl-c":
        assert process.returncode == 130 and "It was waiting for slow.py:act." in errors
        assert "Traceback" not in errors
        assert not list(tmp_path.glob("*games.csv*"))
