"""Process-wide settings that hold only while a run lasts."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from numba.core import event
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
    """A list that collects Ctrl-C and SIGTERM, so that the loop can save before it ends.

    A third Ctrl-C does not wait. (Under torchrun, one key press arrives twice.)
    """
    received: list[int] = []

    def collect(number: int, _: object) -> None:
        received.append(number)
        if received.count(signal.SIGINT) >= 3:
            raise KeyboardInterrupt

    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
    before = {number: signal.signal(number, collect) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def quiet_write_errors() -> Iterator[None]:
    """Keep TensorBoard's writer thread from printing an error that the loop will report itself."""
    before = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        from_board = type(failure.thread).__module__.startswith("tensorboard")
        if not (from_board and issubclass(failure.exc_type, OSError)):
            before(failure)

    threading.excepthook = hook
    try:
        yield
    finally:
        threading.excepthook = before


@contextmanager
def float32_default() -> Iterator[None]:
    """Features, buffers and checkpoints are float32, whatever torch's default was set to."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def compile_clock() -> Iterator[Callable[[], float]]:
    """A function that gives the seconds that Numba has since spent compiling or loading kernels."""
    with event.install_listener("numba:compiler_lock", event.TimingListener()) as timer:
        yield lambda: timer.duration if timer.done else 0.0
