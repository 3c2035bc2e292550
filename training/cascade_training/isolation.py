"""Lending a run the settings that a whole process shares."""

import functools
import os
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from cascade_env._support.resources import idle_cores

_TURN = threading.RLock()
_thread_pools = functools.cache(ThreadpoolController)


def own_threads() -> int:
    """How many threads torch has outside any run. `OMP_NUM_THREADS` limits them."""
    with _TURN:
        return torch.get_num_threads()


@contextmanager
def sleeping_threads(threads: int) -> Iterator[None]:
    """While the machine is crowded, make torch's `threads` sleep when they wait, and not spin.

    Spinning is faster on idle cores, and ten times slower on busy ones. GNU OpenMP reads
    `OMP_WAIT_POLICY` only when torch is imported, but it also stops spinning while it has more
    threads than there are cores. So this keeps a team of such threads asleep. No result changes.
    """
    if threads == 1 or os.environ.keys() & {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"}:
        yield
        return

    def start_team() -> None:
        with _TURN:
            before = torch.get_num_threads()
            torch.set_num_threads((os.cpu_count() or 1) + 1)
            torch.ones(1 << 16)  # large enough to be shared out
            torch.set_num_threads(before)

    def is_crowded() -> bool:
        used, began, idle = time.process_time(), time.perf_counter(), idle_cores()
        return idle + (time.process_time() - used) / (time.perf_counter() - began) < threads - 0.5

    def watch() -> None:
        while not done.is_set():
            if is_crowded():
                with ThreadPoolExecutor(1) as keeper:  # a team ends with the thread that started it
                    keeper.submit(start_team).result()
                    while not done.is_set() and is_crowded():
                        pass

    done = threading.Event()
    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


@contextmanager
def isolated(seed: int, threads: int = 1, device: torch.device | None = None) -> Iterator[None]:
    """Seed the global generators, fix torch's threads and default type, and then put all back.

    Rounding depends on the number of threads. Runs in different threads take turns here, so each
    ends as it would alone.
    """
    gpus = [device] if device is not None and device.type != "cpu" else []
    with _TURN, ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        undo.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        for gpu in gpus:
            backend = torch.get_device_module(gpu)
            undo.callback(backend.set_rng_state, backend.get_rng_state(gpu), gpu)
            backend.manual_seed(seed >> 65)
        random.seed(seed)
        np.random.seed(seed >> 96)  # noqa: NPY002
        torch.default_generator.manual_seed(seed >> 65)
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)
        yield
