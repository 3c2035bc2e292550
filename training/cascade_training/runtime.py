"""Process-wide settings that hold only while a run lasts."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits


@contextmanager
def learner_threads(threads: int) -> Iterator[None]:
    """Fix torch's threads, on which rounding depends, and keep NumPy's from fighting them."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """A list that collects Ctrl-C and SIGTERM, so that the loop can save before it ends."""
    received: list[int] = []
    on_main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, lambda caught, _: received.append(caught))
        for number in ((signal.SIGINT, signal.SIGTERM) if on_main else ())
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
