"""Asking policies that cannot be trusted to behave, each in a process of its own.

A process gets its spec, views and seeds for its generator, and nothing that it returns is
unpickled. It runs only while it is asked. This is no sandbox for files or the network.
"""

import contextlib
import json
import os
import pickle
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from typing import Any, NamedTuple, Self

import cloudpickle
import numpy as np

from cascade_env._support.resources import ONE_THREAD
from cascade_env.engine.view import View
from cascade_env.errors import InputError, PolicyError, plain
from cascade_env.policies.hosted import end
from cascade_env.policies.spec import Spec

#: Seconds that a call has beyond its picks' own, for the system's delays.
_SLACK = 0.1
#: The bytes that may be printed for one pick, and while loading; and how many an error quotes.
_OUTPUT, _LOADING_OUTPUT, _QUOTED = 10_000, 1_000_000, 1500
_TEMPLATE = "from cascade_env.policies.hosted import main; main()"


class Limits(NamedTuple):
    #: Seconds for one pick in one game, and more of them for a process's first call.
    time: float
    load: float
    #: MiB beyond what the process starts with, or 0 for any amount.
    memory: int


class Host:
    """It starts the processes. They end when it is left, or when this process dies."""

    def __enter__(self) -> Self:
        import resource  # which Windows lacks

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError):  # each process takes a descriptor
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 1024), hard))
        self._lock, self._lines = threading.Lock(), list[socket.socket]()
        own = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONHASHSEED": "0"}
        self._control, theirs = socket.socketpair()
        with theirs:
            self._template = subprocess.Popen(
                [sys.executable, "-P", "-c", _TEMPLATE],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | ONE_THREAD | own,
                start_new_session=True,  # so that it outlives a kill of our group, to end its forks
            )
        return self

    def __exit__(self, *_: object) -> None:
        for line in self._control, *self._lines:
            with line, contextlib.suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)  # which wakes a thread that waits on it
        self._template.wait()

    def start(self) -> tuple[int, socket.socket]:
        """A new process's id, which is its group's too, and the line to it."""
        ours, theirs = socket.socketpair()
        self._lines.append(ours)
        with self._lock, theirs:
            socket.send_fds(self._control, [b"+"], [theirs.fileno()])
            if not (process := int.from_bytes(self._control.recv(8, socket.MSG_WAITALL))):
                raise OSError("The process that starts the entrants has died.")
        return process, ours


class Hosted:
    """One policy. Its process starts with the first call, and again after each stop."""

    def __init__(self, host: Host, spec: Spec, limits: Limits) -> None:
        try:
            self._parcel = cloudpickle.dumps(spec)
        except Exception as error:
            raise InputError(
                f"{plain(spec.label)} cannot be copied to a process of its own ({plain(error)}). "
                "Name it as file.py:attribute."
            ) from error
        self._host, self._limits = host, limits
        self._process: tuple[int, socket.socket] | None = None
        #: What a start may take, once one has shown what it needs.
        self._start_seconds: float | None = None
        #: Why it cannot be loaded, once that is known.
        self._broken = ""
        #: How many more processes it may have.
        self.starts = 1

    def pick(self, view: View, seed: int) -> np.ndarray:
        """(B,) its answers, which may be illegal; or a `PolicyError` that tells what it did."""
        if self._broken or not (self._process or self.starts):
            raise PolicyError(self._broken or "It was stopped too often.")
        token, limits = secrets.token_hex(16).encode(), self._limits
        request = pickle.dumps((token, view, seed))
        seconds, output = _SLACK + len(view) * limits.time, len(view) * _OUTPUT
        if not self._process:
            self._process, self.starts = self._host.start(), self.starts - 1
            request = pickle.dumps((self._parcel, limits.memory)) + request
            seconds, output = seconds + (self._start_seconds or limits.load), _LOADING_OUTPUT
        began = time.monotonic()
        try:
            reply = self._exchange(request, token, seconds, output)
        except TimeoutError:
            self.stop()
            if self._start_seconds is None:
                self._broken = f"It did not load and make its first picks in {seconds:.3g} seconds."
            late = f"It took longer than {limits.time:g} seconds a pick."
            raise PolicyError(self._broken or late) from None
        except PolicyError:
            self.stop()
            raise
        if self._start_seconds is None:
            self._start_seconds = min(2 * (time.monotonic() - began) + 1, limits.load)
        if "cards" in reply:
            return np.array(reply["cards"], np.int64)
        if not reply["loaded"]:
            self._broken = reply["error"]
        raise PolicyError(self._broken or reply["error"])

    def _exchange(self, request: bytes, token: bytes, seconds: float, output: int) -> Any:
        """The reply that follows the `token`, after at most `output` printed bytes."""
        assert self._process
        (process, line), heard, deadline = self._process, b"", time.monotonic() + seconds
        with contextlib.suppress(ConnectionError, ProcessLookupError, PermissionError):
            os.killpg(process, signal.SIGCONT)
            line.settimeout(seconds)
            line.sendall(request)
            while more := line.recv(1 << 16):
                printed, _, reply = (heard := heard + more).partition(token)
                if len(printed) > output:
                    raise PolicyError(f"It printed more than {_OUTPUT:,} bytes a pick.")
                if b"\n" in reply:
                    os.killpg(process, signal.SIGSTOP)  # or its threads would take others' time
                    return json.loads(reply.partition(b"\n")[0])
                line.settimeout(max(deadline - time.monotonic(), 1e-6))
        # A crash's traceback ends with a long list of modules.
        last_words = heard.partition(b"Extension modules:")[0][-_QUOTED:].decode(errors="replace")
        raise PolicyError(f"Its process exited or crashed.\n{last_words}".rstrip())

    def stop(self) -> None:
        """End its process, if it has one, and all that this started."""
        if self._process:
            (process, line), self._process = self._process, None
            line.close()
            end(process, [process])
