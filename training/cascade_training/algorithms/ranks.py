"""The processes of a data-parallel run. A single process is a team of one."""

import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

import psutil
import torch
import torch.distributed as dist

from cascade_env._support.resources import idle_cores
from cascade_env.errors import CascadeError, plain
from cascade_training.isolation import own_threads
from cascade_training.networks.devices import has_bfloat16
from cascade_training.recipe import MOST_THREADS, Recipe

T = TypeVar("T")


class LostRankError(CascadeError, RuntimeError):
    """Another process of the job has died."""


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this process reads and writes the run folder."""
        return self.rank == 0

    def from_leader(self, work: Callable[[], T]) -> T:
        """Do `work` on rank 0 and give every rank its result, or its error."""
        result: Any = None
        try:
            result = work() if self.leads else None
        except (CascadeError, OSError) as error:
            self.gather((None, error))
            raise
        result, failure = self.gather((result, None))[0]
        if failure is not None:
            raise failure
        return result

    def gather(self, value: T) -> list[T]:
        """Every rank's value."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        _together(dist.all_gather_object, values, value)
        return values

    def share_buffers(self, module: torch.nn.Module) -> None:
        """Give every rank the leader's running statistics, as torch's own data parallelism does."""
        for buffer in module.buffers() if self.size > 1 else ():
            _together(dist.broadcast, buffer, 0)

    def average_gradients(self, parameters: Iterable[torch.nn.Parameter]) -> None:
        if self.size == 1:
            return
        gradients = []
        for parameter in parameters:
            if parameter.requires_grad:  # one that only some ranks used must still line up
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
                gradients.append(parameter.grad)
        flat = torch.cat([gradient.reshape(-1) for gradient in gradients])
        _together(dist.all_reduce, flat)
        parts = (flat / self.size).split([gradient.numel() for gradient in gradients])
        for gradient, part in zip(gradients, parts, strict=True):
            gradient.copy_(part.view_as(gradient))


def _together(collective: Callable[..., object], *arguments: object) -> None:
    try:
        collective(*arguments)
    except RuntimeError as error:
        raise LostRankError(
            f"Lost contact with another rank ({plain(error)[:200]}). Start the job again with "
            "--resume to continue from its last save."
        ) from error


@contextmanager
def join_team() -> Iterator[Team]:
    """Join the job that torchrun started, if it did: gloo for CPU tensors, NCCL for GPU ones."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Team()
    elif dist.is_initialized():
        yield Team(dist.get_rank(), dist.get_world_size())
    else:
        if interface := interface_towards(os.environ.get("MASTER_ADDR", "127.0.0.1")):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
        gpus = torch.cuda.is_available() and dist.is_nccl_available()
        dist.init_process_group(
            "cpu:gloo,cuda:nccl" if gpus else "gloo", timeout=timedelta(hours=1)
        )
        try:
            yield Team(dist.get_rank(), dist.get_world_size())
        finally:
            dist.destroy_process_group()


def interface_towards(host: str) -> str | None:
    """The network interface by which this machine reaches `host`, unless that is the loopback.

    Left to itself, gloo listens on the address of the machine's own name. That is often the
    loopback, where no other machine finds it.
    """
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((host, 1))  # which only chooses a route, and sends nothing
        own = probe.getsockname()[0]
        for name, addresses in psutil.net_if_addrs().items():
            if not own.startswith("127.") and own in (one.address for one in addresses):
                return name
    return None


def settled(recipe: Recipe, team: Team, device: torch.device) -> Recipe:
    """With the threads and the precision that all ranks can take, where it leaves them open."""
    threads = recipe.threads or min(own_threads(), MOST_THREADS)
    if threads > 1 and not recipe.threads:
        threads = min(threads, max(idle_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1))
    best = "bfloat16" if all(team.gather(has_bfloat16(device))) else "float32"
    precision = best if recipe.precision == "auto" else recipe.precision
    return replace(recipe, threads=min(team.gather(threads)), precision=precision)
