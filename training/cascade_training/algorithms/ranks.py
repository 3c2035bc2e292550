"""The processes of a data-parallel run. A single process is a team of one."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist

from cascade_env.errors import CascadeError, InputError, plain, quoted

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
        if self.size == 1:
            return work()
        box: list[Any] = [None, None]
        if self.leads:
            try:
                box[0] = work()
            except (CascadeError, OSError) as error:
                box[1] = error
        with _watching():
            dist.broadcast_object_list(box, device=torch.device("cpu"))
        if box[1] is not None:
            raise box[1]
        return box[0]

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum of an array over the ranks."""
        if self.size == 1:
            return values
        tensor = torch.tensor(values)
        with _watching():
            dist.all_reduce(tensor)
        return tensor.numpy()

    def mean_by_name(self, values: dict[str, float]) -> dict[str, float]:
        """Each value's mean over the ranks that have it."""
        if self.size == 1:
            return values
        everyones: list[Any] = [None] * self.size
        with _watching():
            dist.all_gather_object(everyones, values)
        names = dict.fromkeys(name for theirs in everyones for name in theirs)
        return {name: fmean(one[name] for one in everyones if name in one) for name in names}

    def share_buffers(self, module: torch.nn.Module) -> None:
        """Give every rank the leader's running statistics, as torch's own data parallelism does."""
        if self.size > 1:
            with _watching():
                for buffer in module.buffers():
                    dist.broadcast(buffer, 0)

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
        with _watching():
            dist.all_reduce(flat)
        parts = (flat / self.size).split([gradient.numel() for gradient in gradients])
        for gradient, part in zip(gradients, parts, strict=True):
            gradient.copy_(part.view_as(gradient))


@contextmanager
def _watching() -> Iterator[None]:
    try:
        yield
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
        gpus = torch.cuda.is_available() and dist.is_nccl_available()
        dist.init_process_group(
            "cpu:gloo,cuda:nccl" if gpus else "gloo", timeout=timedelta(hours=1)
        )
        try:
            yield Team(dist.get_rank(), dist.get_world_size())
        finally:
            dist.destroy_process_group()


def find_device(name: str) -> torch.device:
    """A device that works here. Plain `cuda` is each rank's own GPU."""
    name = name.lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', '0')}"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"device {quoted(name)} is not usable here ({plain(error)[:100]}). Use --device cpu."
        ) from error
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device
