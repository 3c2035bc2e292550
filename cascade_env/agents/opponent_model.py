"""`OpponentModel`: one network for the picks of many players, and its file."""

import functools
import math
import os
from dataclasses import dataclass, field
from typing import Any, TypeGuard

import numpy as np

from cascade_env._support.files import PathLike
from cascade_env.agents.checkpoint import check_layers, layer_shapes
from cascade_env.agents.encoders import Encoding
from cascade_env.agents.features import Encoded, encode
from cascade_env.agents.layers import Layers
from cascade_env.agents.shipped import model_path
from cascade_env.agents.tensor_files import checking, format_of, read_tensors, write_tensors
from cascade_env.engine.bits import count, lowest
from cascade_env.engine.jit import vector_kernel
from cascade_env.engine.policy import ByPlace, Traits
from cascade_env.engine.view import View
from cascade_env.errors import InputError, quoted
from cascade_env.game.cards import FULL_DECK, NUM_KINDS, TASTES, set_names
from cascade_env.game.layouts import PLAYERS_AT
from cascade_env.game.rules import MAX_PLAYERS, MAX_TURNS, Rules

FORMAT, FORMAT_VERSION = "opponent model", 1
#: What a belief calls any player that the model has no name for.
STRANGER = "stranger"
MAX_NAMED, MAX_STRANGERS, MAX_TEMPERATURES = 32, 65_536, 16
#: The features are those of the "kinds" encoder, and then one flag for each number of opponents.
TABLE_FLAGS = MAX_PLAYERS - 1
_MOST_NATS = 40
_LISTS = "hidden", "names", "prior", "table_sizes", "deck", "met"


@dataclass(frozen=True, eq=False, repr=False)
class OpponentModel:
    """The chance of each pick, from a view and a style. `cascade fit` makes one.

    The network has a head for each named player, and a last one for all others. A stranger
    plays that head in a `Style`, with a temperature and a taste for each group of cards.
    """

    #: The torch module's `state_dict`, as in a `Checkpoint`. Each head has 20 outputs.
    weights: dict[str, np.ndarray]
    hidden: tuple[int, ...]
    #: The players that have a head of their own.
    names: tuple[str, ...]
    #: The prior chance of each of them. Strangers have the rest.
    prior: tuple[float, ...]
    #: (N, 7) equally likely styles of strangers: the temperature, then the six tastes in nats.
    strangers: np.ndarray
    table_sizes: tuple[int, ...]
    deck: tuple[int, ...]
    #: The shipped populations whose games it, or a model that it refines, was fitted to.
    met: tuple[str, ...] = ()
    #: How it was fitted, with its `log_loss` on games that were held out.
    fitted: dict[str, Any] = field(default_factory=dict)
    #: The limit on the hands of its games.
    max_hand: int = MAX_TURNS

    def __post_init__(self) -> None:
        if not (self.table_sizes and self.hidden):
            raise InputError("it lists no table size or no layer.")
        for players in self.table_sizes:
            Rules(players, deck=self.deck, max_hand=self.max_hand)
        are_texts = all(isinstance(text, str) for text in (*self.names, *self.met))
        if not (are_texts and len({*self.names} - {STRANGER}) == len(self.names) <= MAX_NAMED):
            raise InputError(f"its names are {quoted(self.names)}.")
        if not (len(self.prior) == len(self.names) and min(self.prior, default=1) > 0):
            raise InputError(f"its prior is {quoted(self.prior)}.")
        if not sum(self.prior) < 1:
            raise InputError("its prior leaves nothing for strangers.")
        styles = self.strangers
        fits = styles.shape[1:] == (1 + len(TASTES),) and 0 < len(styles) <= MAX_STRANGERS
        if not (fits and (abs(styles) <= _MOST_NATS).all() and (styles[:, 0] > 0).all()):
            raise InputError("its strangers are no styles.")
        if len(np.unique(styles[:, 0])) > MAX_TEMPERATURES:
            raise InputError(f"its strangers have over {MAX_TEMPERATURES} temperatures.")
        outputs = NUM_KINDS * (len(self.names) + 1)
        check_layers(self.weights, layer_shapes(input_size(), *self.hidden, outputs))

    def __repr__(self) -> str:
        return f"<OpponentModel of {quoted([*self.names, STRANGER])}>"

    def covers(self, rules: Rules) -> bool:
        """Whether it was fitted to games with this deck, table size and hand size."""
        hand_size = rules.hand_size_under(self.max_hand)
        is_alike = rules.deck == self.deck and rules.hand_size == hand_size
        return is_alike and rules.num_players in self.table_sizes

    def check_rules(self, rules: Rules) -> None:
        """Raise an `InputError` for a game that it does not cover."""
        if not self.covers(rules):
            cards = Rules(self.table_sizes[0], deck=self.deck).deck_set
            raise InputError(
                f"The opponent model was fitted for {' or '.join(map(str, self.table_sizes))} "
                f"players with {'the full deck' if cards == FULL_DECK else set_names(cards)} and "
                f"hands of up to {self.max_hand}, not for {rules.num_players} with "
                f"{len(rules.deck)} cards and hands of {rules.hand_size}. Play that game, or fit a "
                "model to games of this one."
            )

    def by_place(self, view: View, heads: np.ndarray, temperatures: np.ndarray) -> np.ndarray:
        """(M, B, cards in hand) the chances of (M, B) heads at these temperatures, in one pass."""
        features, choices, _ = inputs(view._observe("memory", face_up=False))
        weight, bias = self.weights["head.weight"], self.weights["head.bias"]
        out = np.empty((len(heads), len(view), view.rules.hand_size - view.turn))
        _heads(self._trunk(features), weight, bias, choices, view.hand, heads, temperatures, out)
        return out

    def policy(self, name: str = STRANGER) -> "Head":
        """One head as a policy with `probabilities`, which `load_policy` can give a style.

        Args:
            name: One of `names`, or "stranger".

        Returns:
            The player as the model has learned it.
        """
        if name not in (known := (*self.names, STRANGER)):
            raise InputError(f"The model has no player {quoted(name)}. Use one of {quoted(known)}.")
        return Head(self, known.index(name), name)

    @functools.cached_property
    def _trunk(self) -> Layers:
        return Layers.of(self.weights, len(self.hidden))

    def save(self, path: PathLike) -> None:
        """Write the model, atomically.

        Args:
            path: The file, which is replaced if it exists.
        """
        about = {"format": FORMAT, "format_version": FORMAT_VERSION, "fitted": self.fitted}
        about |= {key: getattr(self, key) for key in (*_LISTS, "max_hand")}
        write_tensors(path, self.weights | {"strangers": self.strangers}, about)

    @staticmethod
    def load(source: PathLike) -> "OpponentModel":
        """Read and check a model. This runs no code.

        Args:
            source: "rivals-v1", or a file that `cascade fit` wrote.

        Returns:
            The model.

        Raises:
            CheckpointError: The file is missing, damaged, foreign or of a newer format.
        """
        weights, about = read_tensors(model_path(source), FORMAT, FORMAT_VERSION)
        with checking(source, FORMAT, "Fit it again."):
            lists: dict[str, Any] = {key: tuple(about[key]) for key in _LISTS}
            lists["max_hand"] = about.get("max_hand", MAX_TURNS)
            strangers = weights.pop("strangers")
            return OpponentModel(weights, strangers=strangers, fitted={**about["fitted"]}, **lists)


@dataclass(frozen=True)
class Head(ByPlace):
    """One of a model's players."""

    model: OpponentModel
    index: int
    name: str
    traits = Traits(mixes_seats=True, merges_kinds=True, ignores_past=True)

    @property
    def met(self) -> tuple[str, ...]:
        return self.model.met

    def check_rules(self, rules: Rules) -> None:
        self.model.check_rules(rules)

    def _by_place(self, view: View) -> np.ndarray:
        view.require_pick()
        self.check_rules(view.rules)
        shape = 1, len(view)
        return self.model.by_place(view, np.full(shape, self.index), np.ones(shape))[0]


def names_a_model(source: object) -> TypeGuard[PathLike]:
    """Whether this is the name or the path of an opponent model, and not of a player."""
    return isinstance(source, str | os.PathLike) and format_of(model_path(source)) == FORMAT


def input_size() -> int:
    return Encoding().size + TABLE_FLAGS


def inputs(observations: np.ndarray) -> Encoded:
    """The network's features and choices, from (N, features) "memory" observations."""
    encoded = encode(Encoding(), observations, TABLE_FLAGS)
    opponents = observations[:, PLAYERS_AT, None] - 1
    encoded.features[:, -TABLE_FLAGS:] = opponents == np.arange(1, MAX_PLAYERS)
    return encoded


@vector_kernel
def _heads(
    hidden: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    choices: np.ndarray,
    hands: np.ndarray,
    heads: np.ndarray,
    temperatures: np.ndarray,
    out: np.ndarray,
) -> None:
    """Only the outputs of the choices in hand are computed, which is a small part of all."""
    size, signal = out.shape[2], np.empty(hidden.shape[1], np.float32)
    legal, firsts, copies = np.empty((3, size), np.int64)
    logits, odds = np.empty((2, size), np.float32)
    for row, hand in enumerate(hands):
        found = 0
        for unit in range(len(signal)):
            signal[unit] = max(hidden[row, unit], np.float32(0))
        for choice in range(choices.shape[1]):
            cards = hand & choices[row, choice]  # which lie next to each other in the hand
            if cards:
                legal[found], copies[found] = choice, count(cards)
                firsts[found] = count(hand & ((1 << lowest(cards)) - 1))
                found += 1
        for index in range(len(heads)):
            if not index or heads[index, row] != heads[index - 1, row]:
                for one in range(found):
                    output = np.uint64(heads[index, row] * choices.shape[1] + legal[one])
                    logit = bias[output]
                    for unit in range(len(signal)):
                        logit += weight[output, unit] * signal[unit]
                    logits[one] = logit
            highest, total = logits[0], np.float32(0)
            for one in range(found):
                highest = max(highest, logits[one])
            for one in range(found):
                odds[one] = math.exp((logits[one] - highest) / np.float32(temperatures[index, row]))
                total += odds[one] * np.float32(copies[one])
            for one in range(found):
                for place in range(firsts[one], firsts[one] + copies[one]):
                    out[index, row, place] = odds[one] / total
