"""Process-wide settings that hold only while a run lasts."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event


@contextmanager
def stop_requests(stop: Callable[[], None]) -> Iterator[list[int]]:
    """A list that collects Ctrl-C and SIGTERM. Each calls `stop`, so that the run saves and ends.

    A third Ctrl-C does not wait. (Under torchrun, one key press arrives twice.)
    """
    received: list[int] = []

    def collect(number: int, _: object) -> None:
        received.append(number)
        stop()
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
def compile_clock() -> Iterator[Callable[[], float]]:
    """A function that gives the seconds that Numba has since spent compiling or loading kernels."""
    with event.install_listener("numba:compiler_lock", event.TimingListener()) as timer:
        yield lambda: timer.duration if timer.done else 0.0
