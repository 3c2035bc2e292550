"""The pool of worker processes."""

import contextlib
import itertools
import multiprocessing
import os
import subprocess
import sys
import threading

import pytest

from cascade_env._support.workers import NotPortableError, map_in_workers
from cascade_env.errors import InputError, PolicyError


def test_outcomes_come_in_order_from_other_processes_and_tasks_are_drawn_lazily():
    offset = 100
    outcomes = map_in_workers(lambda task: (task + offset, os.getpid()), itertools.count(), 2)
    with contextlib.closing(outcomes):
        values, processes = zip(*itertools.islice(outcomes, 20), strict=True)
    assert values == tuple(range(100, 120))
    assert os.getpid() not in processes
    assert not multiprocessing.active_children()


def test_an_error_follows_the_outcomes_before_it():
    def work(task):
        if task == 2:
            raise InputError("two")
        return task

    outcomes = map_in_workers(work, range(5), 1)
    assert [next(outcomes), next(outcomes)] == [0, 1]
    with pytest.raises(InputError, match="two"):
        next(outcomes)


def test_a_worker_that_dies_is_reported():
    with pytest.raises(PolicyError, match=r"worker process died.*--workers 1"):
        list(map_in_workers(os._exit, [1], 1))


@pytest.mark.skipif(sys.platform == "win32", reason="needs signal masks")
def test_ctrl_c_cannot_reach_the_workers_of_the_first_pool():
    script = """
from signal import SIG_BLOCK, SIGINT, pthread_sigmask
from cascade_env._support.workers import map_in_workers
def is_blocked(_):
    return SIGINT in pthread_sigmask(SIG_BLOCK, ())
print(*map_in_workers(is_blocked, range(2), 2), is_blocked(0))
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout.split() == ["True", "True", "False"], run.stderr


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


@pytest.mark.parametrize("held", [threading.Lock(), Unloadable()])
def test_work_that_cannot_be_copied_says_why(held):
    with pytest.raises(NotPortableError, match=r"lock|not a number"):
        list(map_in_workers(lambda task: held, [1], 1))
    assert list(map_in_workers(lambda task: held, [1], 0)) == [held]


def test_a_daemon_process_does_the_work_itself():
    """The work is text, since the child cannot always import this file."""
    work = "list(spread(abs, [-1, -2], 2))", {"spread": map_in_workers}
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply_async(eval, work).get(timeout=300) == [1, 2]
