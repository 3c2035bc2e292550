"""Checkpoint files: safetensors with a JSON description. Reading one runs no code."""

import functools
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from cascade_env._support.files import PathLike
from cascade_env.agents.encoders import Encoding
from cascade_env.agents.graph import check_graph
from cascade_env.agents.tensor_files import checking, checksum, read_tensors, write_tensors
from cascade_env.errors import (
    CheckpointError,
    InputError,
    check_choice,
    check_int,
    plain,
    quoted,
)
from cascade_env.game.cards import FULL_DECK, card_set, set_names
from cascade_env.game.rules import MAX_TURNS, STANDARD, Rules

#: Format 2 added graphs and the checksum, and format 3 `met`, `informed` and the variants.
FORMAT_VERSION = 3
#: The `head` layer has one output per choice, then these.
EXTRA_OUTPUTS = ("win", "return")
#: The fields that a file's description holds under their own names.
_LISTS = "table_sizes", "deck", "met"
_VALUES = "game_version", "max_hand", "argmax", "recipe", "seed", "steps"
_DESCRIBED = *Encoding._fields, *_VALUES, *_LISTS
#: What earlier formats lack.
_ADDED = {"argmax": False, "met": None, "informed": False, **STANDARD}
#: The tensors of a file that are no weights.
_GRAPH, _INITIAL_STATE = "cascade.graph", "cascade.initial_state"
_ANY_SIZE = " To seat a file as it is, add :any-size to its path."

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A network's weights, and what is needed to play them and to trace them."""

    #: The torch module's `state_dict`. For `mlp`: `hidden.0.weight` (out, in), `hidden.0.bias`,
    #: ..., `head.weight`, `head.bias`.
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
    #: The network's name: `mlp`, or that of one with a `graph`. Nothing is loaded by it.
    network: str = "mlp"
    #: An ONNX model, which takes the `weights` as inputs.
    graph: bytes | None = field(default=None, repr=False)
    #: (1, ...) what a recurrent network starts a match with.
    initial_state: np.ndarray | None = None
    #: Whether its outputs are values of picks, so that it always takes the highest.
    argmax: bool = False
    #: The shipped populations that it or an ancestor met, or None where that was not recorded.
    met: tuple[str, ...] | None = None
    #: Whether it must be shown its opponents' styles.
    informed: bool = False
    #: The limit on the hands that it trained with.
    max_hand: int = MAX_TURNS
    #: Whether it reads its opponents' piles, and so plays only face-up games.
    face_up: bool = False

    def __post_init__(self) -> None:
        if not self.table_sizes or not (self.hidden or self.graph):
            raise InputError("it lists no table size or no layer.")
        for players in self.table_sizes:
            self.rules(players)
        check_int("steps", self.steps, 0)
        self.__dict__.update(Encoding.checked(*attrgetter(*Encoding._fields)(self))._asdict())
        if self.graph:
            check_graph(self.graph, self.weights, recurrent=self.initial_state is not None)
        else:
            check_layers(self.weights, mlp_shapes(self.encoding, self.hidden))

    @functools.cached_property
    def encoding(self) -> Encoding:
        return Encoding._make(getattr(self, key) for key in Encoding._fields)

    @property
    def fingerprint(self) -> str:
        """A digest of the weights alone, which copying the file or saving it again keeps."""
        return checksum(self.weights, {})

    @functools.cached_property
    def deck_set(self) -> int:
        return FULL_DECK if self.deck is None else card_set(self.deck)

    def rules(self, players: int) -> Rules:
        """A round of its own game, at a table size."""
        return Rules(players, 1, self.deck, self.game_version, self.max_hand, self.face_up)

    def check_rules(self, rules: Rules, name: str, any_size: bool = False) -> None:
        """Raise `CheckpointError` for a game that the agent was not trained for.

        Args:
            rules: The game.
            name: What to call the agent in the message.
            any_size: Accept every table size and hand size.
        """
        sizes, other_fix = self.table_sizes, ""
        hand_size = rules.hand_size_under(self.max_hand)
        if rules.num_players not in sizes and not any_size:
            other_fix = _ANY_SIZE
            trained = f"{' or '.join(map(str, sizes))} players, not {rules.num_players}"
        elif rules.deck_set != self.deck_set:
            deck = "the full deck" if self.deck_set == FULL_DECK else set_names(self.deck_set)
            trained = f"{deck}, not this deck of {len(rules.deck)} cards"
        elif rules.hand_size != hand_size and not any_size:
            trained, other_fix = f"hands of {hand_size} cards, not {rules.hand_size}", _ANY_SIZE
        elif self.face_up and not rules.face_up:
            trained = "face-up picks, and this game hides them"
        elif rules.version != self.game_version:
            trained = f"game version {self.game_version}, not {rules.version}"
        else:
            return
        raise CheckpointError(
            f"The agent {plain(name)} was trained for {trained}. Play that game, or adapt "
            f"the agent with `cascade train --init`.{other_fix}"
        )

    def save(self, path: PathLike) -> None:
        """Write the checkpoint, atomically.

        Args:
            path: The file, which is replaced if it exists.
        """
        tensors = dict(self.weights)
        architecture = {"type": "mlp", "activation": "relu", "hidden": self.hidden}
        if self.graph:
            tensors[_GRAPH] = np.frombuffer(self.graph, np.uint8)
            architecture = {"type": "onnx", "name": self.network, "hidden": self.hidden}
        if self.initial_state is not None:
            tensors[_INITIAL_STATE] = self.initial_state
        description = {"format": "checkpoint", "format_version": FORMAT_VERSION}
        description |= {key: getattr(self, key) for key in _DESCRIBED}
        write_tensors(path, tensors, description | {"architecture": architecture})


def weight_shapes(encoder: str, observation: str, hidden: tuple[int, ...]) -> Shapes:
    """The `layer_shapes` of an uninformed `mlp` for the face-down game."""
    return mlp_shapes(Encoding(encoder, observation), hidden)


def mlp_shapes(encoding: Encoding, hidden: tuple[int, ...]) -> Shapes:
    return layer_shapes(encoding.size, *hidden, encoding.choices + len(EXTRA_OUTPUTS))


def layer_shapes(*sizes: int) -> Shapes:
    """Every tensor's shape, layer by layer, the weight before the bias."""
    names, shapes = [*(f"hidden.{layer}" for layer in range(len(sizes) - 2)), "head"], Shapes()
    for name, inputs, outputs in zip(names, sizes, sizes[1:], strict=False):
        check_int("a layer's width", outputs, 1)
        shapes[f"{name}.weight"], shapes[f"{name}.bias"] = (outputs, inputs), (outputs,)
    return shapes


def check_layers(weights: dict[str, np.ndarray], shapes: Shapes) -> None:
    """Refuse any but finite float32 tensors of these names and shapes."""
    if unmatched := shapes.keys() ^ weights.keys():
        name = min(unmatched)
        problem = "is missing" if name in shapes else "has no place in the network"
        raise InputError(f"the tensor {quoted(name)} {problem}.")
    for name, array in weights.items():
        if array.shape != shapes[name] or array.dtype != np.float32:
            raise InputError(
                f"{name} is {array.dtype} of shape {array.shape}, where float32 of shape "
                f"{shapes[name]} is needed."
            )
        if not np.isfinite(array).all():
            raise InputError(f"{name} has weights that are not finite.")


def load_checkpoint(path: PathLike) -> Checkpoint:
    """Read and check a checkpoint of any format so far. This runs no code.

    Args:
        path: The file.

    Returns:
        Its weights and description.

    Raises:
        CheckpointError: The file is missing, damaged, foreign or of a newer format.
    """
    weights, about = read_tensors(path, "checkpoint", FORMAT_VERSION)
    with checking(path, "checkpoint", "Use an undamaged copy, or the release that wrote it."):
        about = _ADDED | about
        given = {key: about[key] for key in _DESCRIBED}
        given["recipe"] = dict(given["recipe"])
        architecture = about["architecture"]
        if check_choice("architecture", architecture["type"], ["mlp", "onnx"]) == "mlp":
            check_choice("activation", architecture["activation"], ["relu"])
        else:
            given |= {"network": str(architecture["name"]), "graph": weights.pop(_GRAPH).tobytes()}
            given["initial_state"] = weights.pop(_INITIAL_STATE, None)
        given |= {key: tuple(given[key]) for key in _LISTS if given[key] is not None}
        return Checkpoint(weights, hidden=tuple(architecture["hidden"]), **given)
