"""What commands that run users' policies for long share: a clean output, and a clean stop."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import IO, TypeVar

import click

from cascade_env.errors import PolicyError

#: The exit status after Ctrl-C.
INTERRUPTED = 130

R = TypeVar("R")


def showing_what_is_finished(work: Callable[[IO[bytes]], R], show: Callable[[R], None]) -> None:
    """Show the result of `work`, which gets the standard output. After a stop, show its part."""
    from cascade_env.arena.results.views import Tabular

    stop: BaseException | None = None
    with stopping_cleanly():
        try:
            with guarded_output() as output:
                result = work(output)
        except (KeyboardInterrupt, OSError, PolicyError) as error:
            if not isinstance(getattr(error, "result", None), Tabular):
                raise
            result, stop = vars(error)["result"], error
        show(result)
        if getattr(result, "interrupted", False):
            click.echo("Stopped early. The result holds the finished deals.", err=True)
            stop = stop or KeyboardInterrupt()
        if stop:
            raise stop


@contextlib.contextmanager
def stopping_cleanly() -> Iterator[None]:
    """After a stop, show its notes, such as where the finished work is."""
    try:
        with terminate_as_interrupt():
            yield
    except BaseException as stop:
        for note in getattr(stop, "__notes__", ()):
            click.echo(note, err=True)
        if isinstance(stop, KeyboardInterrupt):
            raise SystemExit(INTERRUPTED) from None
        raise


@contextlib.contextmanager
def guarded_output() -> Iterator[IO[bytes]]:
    """Send all that is printed to standard error, and yield the real standard output.

    Compiled libraries write to the descriptor, so that is moved too.
    """
    real, flush = sys.stdout, sys.stdout.flush
    flush()
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        if real is not sys.__stdout__:  # the caller has put a stream of its own there
            yield real.buffer
            return
        kept = stack.enter_context(os.fdopen(os.dup(1), "wb"))
        stack.callback(os.dup2, kept.fileno(), 1)
        stack.callback(_flush_c_streams)
        stack.callback(flush)
        os.dup2(2, 1)
        yield kept


def _flush_c_streams() -> None:
    import ctypes

    (ctypes.cdll.msvcrt if sys.platform == "win32" else ctypes.CDLL(None)).fflush(None)


@contextlib.contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """A scheduler's SIGTERM, or a closed terminal, should end the work as Ctrl-C does."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # nohup
    with contextlib.ExitStack() as stack:
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield
