"""The project's one pool of workers: processes of its own, or a user's executor.

The processes are loky's: they do not import the caller's script again, so it needs no main guard,
and they take closures and classes defined in a notebook.
"""

import contextlib
import functools
import multiprocessing
import os
import platform
import secrets
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from cascade_env._support.files import own_code
from cascade_env._support.neighbours import forget_folders
from cascade_env._support.resources import ONE_THREAD, available_cores, exit_with
from cascade_env.errors import CascadeError, InputError, PolicyError, check_int, plain

_TASKS_AHEAD_PER_WORKER = 4
#: An executor does not tell its size. It gets so many tasks ahead, within so many bytes.
_TASKS_AHEAD, _BYTES_AHEAD = 1024, 1 << 29
#: In a process of our own: the pickled function that it applies to its tasks.
_parcel = b""
#: Players and the trainer have state, so the threads of a process take turns.
_TURN = threading.Lock()

#: As a user gives them: a number of processes, an executor, or None for one for each core.
Workers = int | Executor | None
Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


class NotPortableError(CascadeError):
    """The work cannot be pickled here, or unpickled in a worker."""


def check_workers(workers: Workers) -> int | Executor:
    if isinstance(workers, Executor):
        return workers
    if hasattr(workers, "get_executor"):
        raise InputError("workers is a Dask client. Give its executor: client.get_executor().")
    return available_cores() if workers is None else check_int("workers", workers, 1, 1024)


def at_most(workers: int | Executor, tasks: int) -> int | Executor:
    """No more processes than tasks, and this process in place of a single other."""
    if isinstance(workers, Executor):
        return workers
    return min(workers, tasks) if min(workers, tasks) > 1 else 0


def map_in_workers(
    work: Callable[[Task], Outcome], tasks: Iterable[Task], workers: int | Executor
) -> Generator[Outcome, None, None]:
    """`map(work, tasks)` in processes of one thread each. Closing it kills them.

    Workers print to standard error, leave Ctrl-C to the caller, and end when the caller does.

    Args:
        work: Each worker unpickles it once, so it may be large.
        tasks: They are drawn only a few ahead of the outcomes.
        workers: With 0, or in a daemon process, which can have no children, this process works.
            An executor is left running, and only the tasks that have not begun are cancelled.

    Raises:
        NotPortableError: `work` cannot be copied to a process of our own.
        InputError: It cannot be copied to an executor's.
        PolicyError: A worker died.
    """
    is_lent = isinstance(workers, Executor)
    if not (is_lent or (workers and not multiprocessing.current_process().daemon)):
        with threadpool_limits(1):  # a network's last bits can depend on the number of threads
            yield from map(work, tasks)
        return
    futures: deque[Future[Outcome]] = deque()
    pool = _lent(work, workers) if isinstance(workers, Executor) else own_pool(work, workers)
    with pool as (submit, ahead):
        try:
            for task in tasks:
                futures.append(submit(task))
                if len(futures) >= ahead:
                    yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()
        finally:
            for future in futures if is_lent else ():
                future.cancel()


#: A function that submits a task, and how many tasks to have under way.
_Pool = tuple[Callable[[Any], Future[Any]], int]


@contextlib.contextmanager
def own_pool(work: object, workers: int) -> Iterator[_Pool]:
    """Processes that apply `work` to each task that is submitted."""
    import loky

    def submit(task: object) -> Future[Any]:
        with _interrupts_held():
            return pool.submit(_apply, task)

    # loky replaces a worker that has grown, between two tasks, and nothing is lost.
    warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while some jobs")
    with _copying():
        start = cloudpickle.dumps(work), os.getpid()
    pool = loky.ProcessPoolExecutor(workers, initializer=_start, initargs=start, env=ONE_THREAD)
    try:
        yield submit, _TASKS_AHEAD_PER_WORKER * workers
        pool.shutdown()
    except loky.BrokenProcessPool as error:
        raise PolicyError(
            "A worker process died: the code that it ran crashed it, or memory ran out. Run again "
            "with one worker (--workers 1) to see which."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


@contextlib.contextmanager
def _lent(work: object, executor: Executor) -> Iterator[_Pool]:
    """Every task carries the work, since workers may join at any time."""
    try:
        with _copying():
            parcel = cloudpickle.dumps(work) + secrets.token_bytes()  # so that no cache knows it
        visit = functools.partial(_visit, own_code(), Path.cwd(), _process())
        ahead = min(_TASKS_AHEAD, _BYTES_AHEAD // len(parcel) + 1)
        yield functools.partial(executor.submit, visit, parcel), ahead
    except NotPortableError as error:
        raise InputError(
            f"The work cannot go to the executor's workers ({error}). Each needs this version of "
            "cascade-env, and the same files of code under the same paths. Name a policy object "
            "that cannot be pickled as file.py:attribute."
        ) from None
    except (CascadeError, OSError):
        raise
    except Exception as error:
        raise PolicyError(
            f"The executor failed ({type(error).__name__}: {plain(error)}). If it lost its "
            "workers, start it again. Otherwise run with --workers 1 to see the cause."
        ) from error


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


@functools.lru_cache(1)
def _opened(parcel: bytes, afresh: bool = False) -> Any:
    """Unpickled with the first task, since an error in `_start` would not reach the caller."""
    if afresh:
        forget_folders()
    with _copying():
        return cloudpickle.loads(parcel)


def _process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _apply(task: object) -> object:
    return _opened(_parcel)(task)


def _visit(code: str, folder: Path, caller: object, parcel: bytes, task: object) -> object:
    """Do a task in an executor's worker, from the caller's folder if this machine has that."""
    if code != own_code():
        raise NotPortableError("a worker has another version")
    with _TURN, contextlib.chdir(folder if folder.is_dir() else Path.cwd()):
        work = _opened(parcel, afresh=caller != _process())  # a worker outlives many commands
        with threadpool_limits(1):
            return work(task)
