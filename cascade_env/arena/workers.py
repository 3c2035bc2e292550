"""Playing blocks on several cores, with the results in block order.

The processes are loky's: they do not import the caller's script again, so it needs no main
guard, and they take closures and classes defined in a notebook.
"""

import contextlib
import os
import signal
import sys
import time
import warnings
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, Protocol, TypeVar

import cloudpickle
from threadpoolctl import threadpool_limits

from cascade_env._support.resources import ONE_THREAD, exit_with
from cascade_env.arena.blocks import Block, Games, play_block
from cascade_env.arena.entrants import Entrant
from cascade_env.arena.tally import Tally
from cascade_env.engine.policy import Policy
from cascade_env.errors import PolicyError, plain
from cascade_env.policies.population import load_opponent

#: About what it costs to start workers. Quicker runs of built-in policies do without them.
_START_SECONDS = 2.0
_BLOCKS_AHEAD_PER_WORKER = 4
T_co = TypeVar("T_co", covariant=True)


class Played(NamedTuple):
    block: Block
    tally: Tally
    #: Only where the caller asked to keep them.
    games: Games | None


class Work(Protocol[T_co]):
    """What is done with each block, given the entrants' policies."""

    @property
    def names(self) -> list[str]: ...

    def play(self, block: Block, policies: Sequence[Policy]) -> T_co: ...


class Job(NamedTuple):
    """What all blocks of a run share, the policies apart."""

    names: list[str]
    keep_games: bool
    record_deals: int

    def play(self, block: Block, policies: Sequence[Policy]) -> Played:
        games = play_block(block, policies, self.names, self.record_deals)
        return Played(block, Tally.of(block, games), games if self.keep_games else None)


class _NotPortableError(Exception):
    """An entrant cannot be copied into a worker."""


def play_blocks(
    blocks: Iterator[Block],
    job: Work[T_co],
    entrants: Sequence[Entrant],
    workers: int,
    *,
    eager: bool,
) -> Generator[T_co, None, None]:
    """Play `blocks` in order. Unless `eager`, workers start only once they seem worth it."""
    policies = [entrant.policy for entrant in entrants]
    unfinished: deque[Block] = deque()
    # One thread here as in the workers, since a network's last bits can depend on the count.
    with threadpool_limits(1):
        if workers > 1 and not eager and all(entrant.built_in for entrant in entrants):
            deadline = time.monotonic() + _START_SECONDS
            while time.monotonic() < deadline:
                if (block := next(blocks, None)) is None:
                    return
                yield job.play(block, policies)
        if workers > 1:
            try:
                yield from _play_in_workers(blocks, unfinished, job, entrants, workers)
            except _NotPortableError as error:
                warnings.warn(
                    f"{error} Playing on one core, with the same results. To use more, name it "
                    "as module:attribute or file.py:attribute.",
                    RuntimeWarning,
                    stacklevel=4,
                )
        for block in chain(unfinished, blocks):
            yield job.play(block, policies)


def _play_in_workers(
    blocks: Iterator[Block],
    unfinished: deque[Block],
    job: Work[T_co],
    entrants: Sequence[Entrant],
    workers: int,
) -> Iterator[T_co]:
    """Blocks that were taken from `blocks` and not yielded are left in `unfinished`."""
    import loky

    parcels = []
    for entrant in entrants:
        with _copying(entrant.name):
            parcels.append(cloudpickle.dumps(entrant.portable()))
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(job, parcels, os.getpid()), env=ONE_THREAD
    )
    futures: deque[Any] = deque()
    try:
        while True:
            while len(futures) < _BLOCKS_AHEAD_PER_WORKER * workers and (new := next(blocks, None)):
                unfinished.append(new)
                with _interrupts_held():
                    futures.append(pool.submit(_work, new))
            if not futures:
                return
            yield futures.popleft().result()
            unfinished.popleft()
    except loky.BrokenProcessPool as error:
        raise PolicyError(
            f"A worker process died while playing {plain(', '.join(job.names))}: a policy crashed "
            "it, or memory ran out. Run again with one worker (--workers 1) to see which."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


@contextlib.contextmanager
def _copying(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _NotPortableError(
            f"Policy {plain(name)} cannot be copied to a worker process ({plain(error)})."
        ) from None


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Workers started in here inherit a blocked Ctrl-C, which leaves it to us to stop them."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


#: In a worker: the run's job, and its pickled entrants until they are loaded as policies.
_worker: dict[str, Any] = {}


def _start_worker(job: Work[T_co], parcels: list[bytes], parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr  # a policy's prints must not end up in the caller's JSON
    exit_with(parent)
    _worker.update(job=job, parcels=parcels)


def _work(block: Block) -> Any:
    job = _worker["job"]
    if "policies" not in _worker:
        loaded: dict[bytes, Any] = {}
        for name, parcel in zip(job.names, _worker["parcels"], strict=True):
            if parcel not in loaded:
                with _copying(name):
                    loaded[parcel] = load_opponent(cloudpickle.loads(parcel))
        _worker["policies"] = [loaded[parcel] for parcel in _worker["parcels"]]
    return job.play(block, _worker["policies"])
