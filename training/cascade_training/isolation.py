"""Lending a run the settings that a whole process shares."""

import functools
import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

_TURN = threading.RLock()
_thread_pools = functools.cache(ThreadpoolController)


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
