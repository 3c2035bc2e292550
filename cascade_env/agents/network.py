"""A checkpoint as a policy: through a kernel for `mlp`, and otherwise through onnxruntime."""

import functools

import numpy as np

from cascade_env.agents.checkpoint import Checkpoint
from cascade_env.agents.features import Encoded, encode, spread
from cascade_env.agents.graph import run_graph
from cascade_env.agents.layers import Layers
from cascade_env.agents.recurrence import States
from cascade_env.engine.bits import choose_from
from cascade_env.engine.policy import Traits
from cascade_env.engine.sampling import less_highest, sample_rows
from cascade_env.engine.view import View
from cascade_env.errors import CheckpointError, plain
from cascade_env.game.rules import Rules


class NetworkPolicy:
    """Plays a checkpoint at the table sizes and with the deck that it was trained for.

    It samples its picks unless `argmax` is set. Either way, cards that its encoder merges into
    one choice are equally likely. It holds its own copy of the weights. With `any_size` it
    also plays the other table sizes, for which its strength is unknown.
    """

    any_size = False
    _states: States | None = None

    def __init__(
        self,
        checkpoint: Checkpoint,
        argmax: bool = False,
        name: str = "agent",
        *,
        any_size: bool = False,
    ) -> None:
        self.checkpoint, self.argmax, self.name, self.any_size = checkpoint, argmax, name, any_size
        self.argmax = argmax or checkpoint.argmax
        weights = checkpoint.weights
        if checkpoint.graph:
            self._inputs = {name: array.copy() for name, array in weights.items()}
            if checkpoint.initial_state is not None:
                self._states = States(checkpoint.initial_state.copy())
            return
        self._layers = [
            (weights[f"{layer}.weight"].T.copy(), weights[f"{layer}.bias"].copy())
            for layer in [*(f"hidden.{i}" for i in range(len(checkpoint.hidden))), "head"]
        ]

    @functools.cached_property
    def _mlp(self) -> Layers:
        return Layers(self._layers)

    @property
    def traits(self) -> Traits:
        return Traits(mixes_seats=True, merges_kinds=self.checkpoint.encoder == "kinds")

    def check_rules(self, rules: Rules) -> None:
        """Raise `CheckpointError` for a game that the agent was not trained for."""
        self.checkpoint.check_rules(rules, self.name, self.any_size)

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        view.require_pick()
        self.check_rules(view.rules)
        cards = view.hand
        if view.turn < view.rules.hand_size - 1:
            weights, choices = self._weights(view)
            cards &= choices[np.arange(len(view)), sample_rows(weights, rng.random(len(view)))]
        return choose_from(cards, rng.random(len(view)))

    def probabilities(self, view: View) -> np.ndarray:
        """(B, 52) the chance of each pick."""
        view.require_pick()
        weights, choices = self._weights(view)
        return spread(weights / weights.sum(1, np.float64, keepdims=True), choices, view.hand)

    def value(self, view: View) -> np.ndarray:
        """(B,) for `mlp`, its expected share of the win among those it trained with.

        For any other network it is the network's own value: its expected return in training.
        """
        outputs, encoded = self._forward(view)
        value = outputs[:, encoded.legal.shape[1]].astype(np.float64)
        return value if self.checkpoint.graph else 0.5 + 0.5 * np.tanh(value / 2)

    def _forward(self, view: View) -> tuple[np.ndarray, Encoded]:
        """An output per choice and then the value, and the features that they came from."""
        self.check_rules(view.rules)
        encoded = self._encode(view)
        if self.checkpoint.graph:
            return self._graph_outputs(view, encoded), encoded
        signal = self._mlp(encoded.features)
        if not np.isfinite(signal).all():
            raise self._diverged()
        return signal, encoded

    def _diverged(self) -> CheckpointError:
        return CheckpointError(
            f"The agent {plain(self.name)} gave no finite output for each choice. Train it with a "
            "lower learning_rate, or export it again."
        )

    def _encode(self, view: View) -> Encoded:
        kind = self.checkpoint.observation
        return encode(self.checkpoint.encoder, kind, view.observe(kind))

    def _graph_outputs(self, view: View, encoded: Encoded) -> np.ndarray:
        if not len(view):
            return np.empty((0, encoded.legal.shape[1] + 1), np.float32)
        run = functools.partial(run_graph, self.checkpoint.graph or b"", self._inputs)

        def advance(earlier: View, state: np.ndarray) -> np.ndarray:
            return run(self._encode(earlier).features, state)[2]

        state = self._states.before(view, advance) if self._states else None
        logits, value, *after = run(encoded.features, state)
        if self._states:
            self._states.keep(view, after[0])
        fits = logits.shape == encoded.legal.shape and value.shape == (len(view),)
        if not (fits and np.isfinite(logits[encoded.legal]).all()):
            raise self._diverged()
        return np.column_stack([logits, value])

    def _weights(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """Unnormalised chances of the choices, and the choices' card sets."""
        outputs, (_, choices, legal) = self._forward(view)
        logits = less_highest(outputs, legal)
        return (logits == 0).astype(np.float32) if self.argmax else np.exp(logits), choices
