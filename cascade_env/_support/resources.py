"""The machine's memory and cores."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cascade_env.errors import InputError

#: For the environment of worker processes.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_ALWAYS_FITS = 64 << 20


def available_cores() -> int:
    """The cores that this process may use, within its affinity and a container's quota."""
    import loky

    return int(loky.cpu_count())


def idle_cores() -> int:
    """How many of the `available_cores` other programs leave idle over the next 0.1 seconds."""
    import psutil

    busy = dict(enumerate(psutil.cpu_percent(0.1, percpu=True)))
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else busy
    return min(round(sum(1 - busy.get(core, 0) / 100 for core in allowed)), available_cores())


def available_memory() -> int:
    """Free bytes, or what this process has left of a container's limit where that is less."""
    import psutil

    free = psutil.virtual_memory().available
    for limit in "memory.max", "memory/memory.limit_in_bytes":  # cgroups 2 and 1
        with contextlib.suppress(OSError, ValueError):
            allowed = int(Path("/sys/fs/cgroup", limit).read_text())
            free = min(free, max(allowed - psutil.Process().memory_info().rss, 0))
    return free


def check_memory(needed: int, what: str, fix: str) -> None:
    """Refuse work that the system would otherwise kill halfway."""
    if needed > _ALWAYS_FITS and needed > (free := available_memory()):
        raise InputError(
            f"{what} needs about {needed >> 20:,} MiB of memory, and {free >> 20:,} MiB is free. "
            + fix
        )


def keep_freed_memory(size: int) -> None:
    """Make glibc reuse freed blocks of up to `size` bytes rather than fault in new pages.

    It hands large blocks back to the system until it has seen a larger one freed (32 MiB at most),
    and a page fault costs several times as much as filling the page.
    """
    np.empty(min(size, 31 << 20), np.int8)


@functools.cache
def _helpers(count: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child inherits a pool but none of its threads."""
    return ThreadPoolExecutor(count, thread_name_prefix="cascade")


def run_split(loop: Callable[..., Any], size: int, threads: int, *args: Any) -> bool:
    """Run `loop(first, last, *args)` over `range(size)`; False if any part returned False."""
    if threads == 1:
        return loop(0, size, *args) is not False
    pool = _helpers(threads - 1, os.getpid())
    cuts = [size * part // threads for part in range(threads + 1)]
    others = [pool.submit(loop, cuts[i], cuts[i + 1], *args) for i in range(1, threads)]
    try:
        own = loop(0, cuts[1], *args)
    finally:
        results = [other.result() for other in others]
    return own is not False and False not in results


def exit_with(parent: int) -> None:
    """Make this process end when its parent does, so that a kill leaves no worker behind."""
    import psutil

    def watch() -> None:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
