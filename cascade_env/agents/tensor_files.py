"""Safetensors files with a JSON description, and a checksum over both."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from cascade_env._support.files import PathLike, read_limited, user_path, write_atomic
from cascade_env.errors import CheckpointError, InputError, check_int, plain

MAX_BYTES = 256 << 20
#: The formats and versions that were written without a checksum.
_UNCHECKED = ("checkpoint", 1), ("run state", 1)


def write_tensors(
    path: PathLike, tensors: dict[str, np.ndarray], description: dict[str, Any]
) -> None:
    """One metadata key, since safetensors orders several at random and equal files are useful."""
    arrays = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    about = json.loads(json.dumps(description))  # as a reader will find it
    about["sha256"] = checksum(arrays, about)
    write_atomic(path, safetensors.numpy.save(arrays, {"cascade": json.dumps(about)}))


def format_of(path: PathLike) -> object:
    """What a file says that it is, from its header alone. None where it is not one of ours."""
    with (
        suppress(
            safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError, RecursionError
        ),
        safetensors.safe_open(user_path(path), "numpy") as file,
    ):
        return json.loads(file.metadata()["cascade"])["format"]
    return None


def read_tensors(
    path: PathLike, what: str, newest: int, limit: int = MAX_BYTES
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The tensors and description of a file whose format is `what`, at most version `newest`."""
    try:
        data = read_limited(path, limit, what)
    except InputError as error:
        raise CheckpointError(str(error)) from error
    if data.startswith(b"PK\x03\x04"):
        raise CheckpointError(
            f"{plain(path)} is a zip, not a Cascade {what}. If it is an SB3 model that you trust "
            f"(opening it runs its code), use sb3:{plain(path)}."
        )
    try:
        tensors = safetensors.numpy.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise CheckpointError(
            f"{plain(path)} is cut short or is not a Cascade {what} ({plain(error)}). "
            "Copy or download it again."
        ) from error
    try:
        description = json.loads(header["__metadata__"]["cascade"])
        version = description["format_version"] if description["format"] == what else None
        version = check_int("format_version", version, 1)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise CheckpointError(
            f"{plain(path)} holds tensors, but is not a Cascade {what}. "
            "`cascade train` writes agents as final.safetensors and best.safetensors, "
            "`cascade collect` writes games, and `cascade fit` writes an opponent model, which "
            "plays as in guided:rivals=model.safetensors:ppo-v1."
        ) from error
    if version > newest:
        raise CheckpointError(
            f"{plain(path)} has {what} format {version}, newer than this release's {newest}. "
            "Upgrade cascade-env."
        )
    if "sha256" not in description and (what, version) not in _UNCHECKED:
        raise CheckpointError(f"{plain(path)} is damaged: it has no checksum. Copy it again.")
    if "sha256" in description and description["sha256"] != checksum(tensors, description):
        raise CheckpointError(
            f"{plain(path)} is damaged: its content does not match its checksum. Copy or download "
            "it again."
        )
    return tensors, description


@contextmanager
def checking(path: PathLike, what: str, fix: str) -> Iterator[None]:
    """Name the file and the `fix` when what `read_tensors` gave proves to be no sound `what`."""
    try:
        yield
    except (ValueError, KeyError, TypeError) as error:
        cause = error if isinstance(error, InputError) else f"its content is bad ({error!r})."
        raise CheckpointError(
            f"Cannot use the {what} {plain(path)}: {plain(cause)} {fix}"
        ) from error


def checksum(tensors: dict[str, np.ndarray], description: dict[str, Any]) -> str:
    """The SHA-256 of tensors and their description."""
    about = {key: value for key, value in description.items() if key != "sha256"}
    digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
