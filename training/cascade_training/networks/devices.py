"""The device on which a network computes, and its precision."""

import functools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from llvmlite.binding import get_host_cpu_features

from cascade_env.errors import InputError, plain, quoted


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


@contextmanager
def in_precision(name: str, device: torch.device) -> Iterator[None]:
    """Under autocast, cuDNN's recurrent layers take float16 whatever is asked, so it is off."""
    low = name == "bfloat16"
    with torch.autocast(device.type, torch.bfloat16, low), ExitStack() as undo:
        if low and device.type == "cuda":  # `cudnn.flags` fails once `fp32_precision` has been set
            undo.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
            torch.backends.cudnn.enabled = False
        yield


@functools.cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the processor has instructions for bfloat16. Emulating them is slow."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = get_host_cpu_features() if device.type == "cpu" else {}
    return any(features.get(name) for name in ("avx512bf16", "amx-bf16", "bf16"))
