"""The project's one pool of worker processes.

The processes are loky's: they do not import the caller's script again, so it needs no main guard,
and they take closures and classes defined in a notebook.
"""

import contextlib
import functools
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from multiprocessing import resource_tracker
from typing import TypeVar

import cloudpickle
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from cascade_env._support.resources import ONE_THREAD, available_cores, exit_with
from cascade_env.errors import CascadeError, PolicyError, check_int, plain

_TASKS_AHEAD_PER_WORKER = 4
#: In a worker: the pickled function that it applies to its tasks.
_parcel = b""

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


class NotPortableError(CascadeError):
    """The work cannot be pickled here, or unpickled in a worker."""


def check_workers(workers: int | None) -> int:
    """The number of processes that a user asked for. None is one for each core."""
    return available_cores() if workers is None else check_int("workers", workers, 1, 1024)


def map_in_workers(
    work: Callable[[Task], Outcome], tasks: Iterable[Task], workers: int
) -> Generator[Outcome, None, None]:
    """`map(work, tasks)` in processes of one thread each. Closing it kills them.

    Workers print to standard error, leave Ctrl-C to the caller, and end when the caller does.

    Args:
        work: It is sent to each worker once, so it may be large.
        tasks: They are drawn only a few ahead of the outcomes.
        workers: With 0, or in a daemon process, which can have no children, this process works.

    Raises:
        NotPortableError: `work` cannot be copied to a worker.
        PolicyError: A worker died.
    """
    if not workers or multiprocessing.current_process().daemon:
        with threadpool_limits(1):  # a network's last bits can depend on the number of threads
            yield from map(work, tasks)
        return
    import loky

    # loky replaces a worker that has grown, between two tasks, and nothing is lost.
    warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while some jobs")
    with _copying():
        start = cloudpickle.dumps(work), os.getpid()
    pool = loky.ProcessPoolExecutor(workers, initializer=_start, initargs=start, env=ONE_THREAD)
    futures: deque[Future[Outcome]] = deque()
    try:
        for task in tasks:
            with _interrupts_held():
                futures.append(pool.submit(_apply, task))
            if len(futures) >= _TASKS_AHEAD_PER_WORKER * workers:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
        pool.shutdown()
    except loky.BrokenProcessPool as error:
        raise PolicyError(
            "A worker process died: the code that it ran crashed it, or memory ran out. Run again "
            "with one worker (--workers 1) to see which."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


@contextlib.contextmanager
def _copying() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise NotPortableError(plain(error)) from None


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Workers started in here inherit a blocked Ctrl-C, which leaves it to us to stop them."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # on Python 3.11, starting it unblocks Ctrl-C
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _start(parcel: bytes, parent: int) -> None:
    global _parcel
    _parcel = parcel
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr  # a user's prints must not end up in the caller's JSON
    tqdm.set_lock(threading.RLock())  # its default is a semaphore, which a killed worker leaks
    exit_with(parent)


@functools.cache
def _work() -> Callable[[object], object]:
    """Unpickled with the first task, since an error in `_start` would not reach the caller."""
    with _copying():
        return cloudpickle.loads(_parcel)


def _apply(task: object) -> object:
    return _work()(task)
