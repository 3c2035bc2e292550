"""The far side of `hosting`: a template process, and its forks, each of which plays one policy.

The template is a fresh interpreter, so it has never held a seed or a deal. Its forks share the
libraries and compiled kernels that it has loaded, which makes them small and quick to start.
"""

import contextlib
import faulthandler
import gc
import json
import os
import pickle
import random
import signal
import socket
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from cascade_env.engine.batch import BatchEnv
from cascade_env.engine.policy import check_rules
from cascade_env.errors import InputError
from cascade_env.game.cards import as_cards
from cascade_env.policies.seating import Seating
from cascade_env.policies.spec import load_policy

_MOST_CHARACTERS, _MOST_FRAMES = 2000, 8
_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


def main() -> None:
    """Fork for each socket that arrives on standard input. When that closes, end all the forks."""
    _load_kernels()
    gc.freeze()  # or a collection in a fork would copy every page
    control, forks = socket.socket(fileno=0), []
    with contextlib.suppress(OSError):
        while sockets := socket.recv_fds(control, 1, 1)[1]:
            if not (fork := os.fork()):
                try:
                    _serve(socket.socket(fileno=sockets[0]))
                finally:
                    os._exit(0)
            forks.append(fork)  # none is waited for until the end, so no other process gets its id
            with contextlib.suppress(OSError):
                os.setpgid(fork, fork)
            os.close(sockets[0])
            control.sendall(fork.to_bytes(8))
    end(os.getpid(), forks)
    for fork in forks:
        os.waitpid(fork, 0)


def end(ancestor: int, groups: Iterable[int]) -> None:
    """Kill a process's descendants, and these groups, which hold those that lost their parent."""
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(ancestor).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)


def _load_kernels() -> None:
    batch, rng = BatchEnv(num_games=1), np.random.default_rng(0)
    batch.start(0)
    batch.view(0).observe()
    Seating.of(["random", "greedy", "heuristic", "spades"], 1, [rng] * 4).play_out(batch)


def _serve(line: socket.socket) -> None:
    """Answer each view with its token and a line of JSON. All that is printed goes there too."""
    import resource  # which Windows lacks

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(line.fileno(), 1)
    os.dup2(line.fileno(), 2)
    faulthandler.enable()
    requests, policy, output = line.makefile("rb"), None, sys.stdout
    parcel, memory = pickle.load(requests)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if memory:
        most = psutil.Process().memory_info().data + (memory << 20)
        with contextlib.suppress(ValueError):  # a lower limit holds already
            resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    while True:
        token, view, seed = pickle.load(requests)
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        try:
            if policy is None:
                check_rules(loaded := load_policy(pickle.loads(parcel)), view.rules)
                policy = loaded
            shape, answer = (len(view),), policy(view, np.random.default_rng(seed))
            reply: dict[str, Any] = {"cards": as_cards(answer, shape, "Its picks").tolist()}
        except BaseException as error:
            reply = {"error": _told(error), "loaded": policy is not None}
        with contextlib.suppress(ValueError):  # the policy may have closed it
            output.flush()
        line.sendall(token + json.dumps(reply).encode() + b"\n")


def _told(error: BaseException) -> str:
    """The error, and then the lines of the policy's own code that led to it."""
    is_ours = isinstance(error, InputError)
    frames = traceback.extract_tb(((is_ours and error.__cause__) or error).__traceback__)
    own = [one for one in frames if not one.filename.startswith((_PACKAGE, "<"))]
    said = str(error) if is_ours else "".join(traceback.format_exception_only(error))
    places = "".join(traceback.format_list(own[-_MOST_FRAMES:]))
    return f"{said[:_MOST_CHARACTERS].rstrip()}\n{places[-_MOST_CHARACTERS:]}".rstrip()
