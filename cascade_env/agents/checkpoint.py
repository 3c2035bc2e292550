"""Checkpoint files: safetensors with a JSON description. Reading one runs no code."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from cascade_env._support.files import PathLike, read_limited, write_atomic
from cascade_env.agents.features import ENCODERS, feature_size
from cascade_env.errors import CheckpointError, InputError, check_choice, check_int, plain, shown
from cascade_env.game.layouts import check_kind
from cascade_env.game.rules import Rules

FORMAT_VERSION = 1
MAX_BYTES = 256 << 20
#: The `head` layer has one output per choice, then these.
EXTRA_OUTPUTS = ("win", "return")


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A ReLU network's float32 weights, and what is needed to play them and to trace them."""

    #: `hidden.0.weight` (out, in), `hidden.0.bias`, ..., `head.weight`, `head.bias`.
    weights: dict[str, np.ndarray]
    observation: str
    encoder: str
    hidden: tuple[int, ...]
    table_sizes: tuple[int, ...]
    #: None for all 52 cards.
    deck: tuple[int, ...] | None = None
    game_version: int = 0
    recipe: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    steps: int = 0

    def __post_init__(self) -> None:
        if not self.table_sizes or not self.hidden:
            raise InputError("it lists no table size or no layer.")
        for players in self.table_sizes:
            Rules(players, deck=self.deck, version=self.game_version)
        check_int("steps", self.steps, 0)
        self.__dict__["observation"] = check_kind(self.observation)
        self.__dict__["encoder"] = check_choice("encoder", self.encoder, ENCODERS)
        shapes = weight_shapes(self.encoder, self.observation, self.hidden)
        if unmatched := shapes.keys() ^ self.weights.keys():
            name = min(unmatched)
            problem = "is missing" if name in shapes else "has no place in the network"
            raise InputError(f"the tensor {shown(name)} {problem}.")
        for name, array in self.weights.items():
            if array.shape != shapes[name] or array.dtype != np.float32:
                raise InputError(
                    f"{name} is {array.dtype} of shape {array.shape}, where float32 of shape "
                    f"{shapes[name]} is needed."
                )
            if not np.isfinite(array).all():
                raise InputError(f"{name} has weights that are not finite.")

    def save(self, path: PathLike) -> None:
        description = {
            "format": "checkpoint",
            "format_version": FORMAT_VERSION,
            "game_version": self.game_version,
            "observation": self.observation,
            "encoder": self.encoder,
            "architecture": {"type": "mlp", "activation": "relu", "hidden": self.hidden},
            "table_sizes": self.table_sizes,
            "deck": self.deck,
            "recipe": self.recipe,
            "seed": self.seed,
            "steps": self.steps,
        }
        write_tensors(path, self.weights, description)


def weight_shapes(
    encoder: str, observation: str, hidden: tuple[int, ...]
) -> dict[str, tuple[int, ...]]:
    """Every tensor's shape, layer by layer, the weight before the bias."""
    names = [*(f"hidden.{layer}" for layer in range(len(hidden))), "head"]
    sizes = [feature_size(encoder, observation), *hidden, ENCODERS[encoder] + len(EXTRA_OUTPUTS)]
    shapes: dict[str, tuple[int, ...]] = {}
    for name, inputs, outputs in zip(names, sizes, sizes[1:], strict=False):
        check_int("a layer's width", outputs, 1)
        shapes[f"{name}.weight"], shapes[f"{name}.bias"] = (outputs, inputs), (outputs,)
    return shapes


def write_tensors(
    path: PathLike, tensors: dict[str, np.ndarray], description: dict[str, Any]
) -> None:
    """One metadata key, since safetensors orders several at random and equal files are useful."""
    arrays = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    write_atomic(path, safetensors.numpy.save(arrays, {"cascade": json.dumps(description)}))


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
            "`cascade train` writes agents as final.safetensors and best.safetensors."
        ) from error
    if version > newest:
        raise CheckpointError(
            f"{plain(path)} has {what} format {version}, newer than this release's {newest}. "
            "Upgrade cascade-env."
        )
    return tensors, description


def load_checkpoint(path: PathLike) -> Checkpoint:
    """Read and check a checkpoint. Whatever is wrong with it raises `CheckpointError`."""
    weights, about = read_tensors(path, "checkpoint", FORMAT_VERSION)
    try:
        architecture = about["architecture"]
        check_choice("architecture", architecture["type"], ["mlp"])
        check_choice("activation", architecture["activation"], ["relu"])
        return Checkpoint(
            weights,
            about["observation"],
            about["encoder"],
            tuple(architecture["hidden"]),
            tuple(about["table_sizes"]),
            None if about["deck"] is None else tuple(about["deck"]),
            about["game_version"],
            dict(about["recipe"]),
            about["seed"],
            about["steps"],
        )
    except (ValueError, KeyError, TypeError) as error:
        cause = error if isinstance(error, InputError) else f"its description is bad ({error!r})."
        raise CheckpointError(
            f"Cannot use the checkpoint {plain(path)}: {plain(cause)} Use an undamaged copy, or "
            "the release that wrote it."
        ) from error
