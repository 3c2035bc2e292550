"""A checkpoint as a policy: through a kernel for `mlp`, and otherwise through onnxruntime."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from cascade_env.agents.checkpoint import Checkpoint, load_checkpoint
from cascade_env.agents.features import Encoded, encode_view, spread
from cascade_env.agents.graph import has_value, run_graph
from cascade_env.agents.layers import Layers, all_finite
from cascade_env.agents.recurrence import States
from cascade_env.agents.shipped import AGENTS, agent_path
from cascade_env.engine.bits import choose_from
from cascade_env.engine.policy import Traits
from cascade_env.engine.sampling import less_highest, normalised, sample_rows
from cascade_env.engine.view import View, require_view
from cascade_env.errors import CheckpointError, check_flag, plain
from cascade_env.game.layouts import WITH_PAST
from cascade_env.game.rules import Rules

ValueKind = Literal["win_share", "return"] | None


class Valued:
    """The base of policies whose network may or may not estimate a value."""

    name: str

    @property
    def value_kind(self) -> ValueKind:
        """What `value` estimates, among the opponents that the network trained with.

        It is "win_share" for its share of the win, "return" for the sum of its training rewards
        from here on, and None for a network without a value.
        """
        raise NotImplementedError

    @property
    def value(self) -> Callable[[View], np.ndarray]:
        """`value(view)` gives the (B,) estimates. A network without a value lacks this method."""
        if self.value_kind is None:
            raise AttributeError(f"{plain(self.name)} has no value: its network estimates none.")
        return self._value

    def _value(self, view: View) -> np.ndarray:
        raise NotImplementedError


class NetworkPolicy(Valued):
    """Plays a checkpoint at the table sizes and with the deck that it was trained for.

    Cards that its encoder merges into one choice are equally likely.

    Args:
        checkpoint: The network.
        argmax: Take the likeliest choice instead of sampling. A network of Q-values always does.
        name: What to call it in results and messages.
        any_size: Also play other table sizes and hand sizes, at which its strength is unknown.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        argmax: bool = False,
        name: str = "agent",
        *,
        any_size: bool = False,
    ) -> None:
        self.checkpoint, self.name, self.any_size = checkpoint, name, any_size
        self.argmax = check_flag("argmax", argmax) or checkpoint.argmax
        self._weights = {name: array.copy() for name, array in checkpoint.weights.items()}
        first = checkpoint.initial_state
        self._first, self._states = None if first is None else first.copy(), States()

    @property
    def traits(self) -> Traits:
        return Traits(
            mixes_seats=True,
            merges_kinds=self.checkpoint.encoder == "kinds",
            ignores_past=self._first is None and self.checkpoint.observation not in WITH_PAST,
            informed=self.checkpoint.informed,
        )

    @property
    def value_kind(self) -> ValueKind:
        """It is "win_share" for `mlp`, and "return" for any other network that has a value."""
        if self.checkpoint.graph:
            return "return" if has_value(self.checkpoint.graph) else None
        # That output starts at zero, and a user's algorithm may never train it.
        is_untrained = self.checkpoint.steps and not self._weights["head.weight"][-2].any()
        return None if is_untrained else "win_share"

    def check_rules(self, rules: Rules) -> None:
        """Raise `CheckpointError` for a game that the agent was not trained for.

        Args:
            rules: The game.
        """
        self.checkpoint.check_rules(rules, self.name, self.any_size)

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        require_view(view).require_pick()
        self.check_rules(view.rules)
        cards = view.hand
        if view.turn < view.rules.hand_size - 1:
            odds, choices = self._odds(view)
            cards &= choices[np.arange(len(view)), sample_rows(odds, rng.random(len(view)))]
        return choose_from(cards, rng.random(len(view)))

    def probabilities(self, view: View) -> np.ndarray:
        """The chance of each pick.

        Args:
            view: One seat of B games.

        Returns:
            (B, 52) probabilities, which are zero outside the hand.
        """
        require_view(view).require_pick()
        odds, choices = self._odds(view)
        return spread(normalised(odds), choices, view.hand)

    def outputs(self, view: View) -> tuple[np.ndarray, Encoded]:
        """Run the network, with no mask.

        Args:
            view: One seat of B games.

        Returns:
            A row per game, with an output for each choice and then the raw value; and the features.
        """
        self.check_rules(view.rules)
        encoded = self._encode(view)
        if self.checkpoint.graph:
            return self._graph_outputs(self.checkpoint.graph, view, encoded), encoded
        outputs = self._mlp(encoded.features)
        if not all_finite(outputs):
            raise self._diverged()
        return outputs, encoded

    def _odds(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """Unnormalised chances of the choices, and the choices' card sets."""
        outputs, (_, choices, legal) = self.outputs(view)
        logits = less_highest(outputs, legal)
        return (logits == 0).astype(np.float32) if self.argmax else np.exp(logits), choices

    def _value(self, view: View) -> np.ndarray:
        outputs, encoded = self.outputs(view)
        value = outputs[:, encoded.legal.shape[1]].astype(np.float64)
        return value if self.checkpoint.graph else 0.5 + 0.5 * np.tanh(value / 2)

    def _encode(self, view: View) -> Encoded:
        return encode_view(self.checkpoint.encoding, view)

    @functools.cached_property
    def _mlp(self) -> Layers:
        return Layers.of(self._weights, len(self.checkpoint.hidden), "head")

    def _graph_outputs(self, graph: bytes, view: View, encoded: Encoded) -> np.ndarray:
        if not len(view):
            return np.empty((0, encoded.legal.shape[1] + 1), np.float32)

        def step(seen: View, state: np.ndarray | None) -> tuple[list[np.ndarray], Any]:
            features = (encoded if seen is view else self._encode(seen)).features
            outputs = run_graph(graph, self._weights, features, state)
            return outputs[:2], outputs[-1]

        if (first := self._first) is None:
            logits, value = step(view, None)[0]
        else:
            logits, value = self._states.answer(view, lambda games: first.repeat(games, 0), step)
        fits = logits.shape == encoded.legal.shape and value.shape == (len(view),)
        if not (fits and np.isfinite(logits[encoded.legal]).all()):
            raise self._diverged()
        return np.column_stack([logits, value])

    def _diverged(self) -> CheckpointError:
        return CheckpointError(
            f"The agent {plain(self.name)} gave no finite output for each choice. Train it with a "
            "lower learning_rate, or export it again."
        )


class ShippedAgent:
    """One name for the networks that play each table size."""

    value_kind = "win_share"

    def __init__(self, name: str, argmax: bool = False, any_size: bool = False) -> None:
        self._agent, self.argmax, self.any_size = name, argmax, any_size
        self.name = name + ":argmax" * argmax + ":any-size" * any_size
        self._networks: dict[int, NetworkPolicy] = {}

    @property
    def traits(self) -> Traits:
        """Seeded results rest on `ppo-v0` being asked seat by seat."""
        mixes_seats = AGENTS.get(self._agent) != "ppo-v0"
        players = next(iter(self._networks), 4)
        return replace(self.network(players).traits, mixes_seats=mixes_seats)

    def network(self, num_players: int) -> NetworkPolicy:
        """The network for this table size, read on first use."""
        if num_players not in self._networks:
            checkpoint = load_checkpoint(agent_path(self._agent, num_players))
            self._networks[num_players] = NetworkPolicy(
                checkpoint, self.argmax, self.name, any_size=self.any_size
            )
        return self._networks[num_players]

    def check_rules(self, rules: Rules) -> None:
        self.network(rules.num_players).check_rules(rules)

    def probabilities(self, view: View) -> np.ndarray:
        """(B, 52) the chance of each pick."""
        return self.network(require_view(view).num_players).probabilities(view)

    def value(self, view: View) -> np.ndarray:
        """(B,) its expected share of the win, among the opponents that it trained with."""
        return self.network(require_view(view).num_players).value(view)

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        return self.network(require_view(view).num_players)(view, rng)
