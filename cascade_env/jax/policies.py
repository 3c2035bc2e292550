"""Opponents inside compiled code: `random`, `greedy` and `mlp` checkpoints."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

import jax
from cascade_env._support.files import PathLike, user_path
from cascade_env.agents.checkpoint import Checkpoint, load_checkpoint
from cascade_env.agents.shipped import AGENTS, MEMBERS, agent_path, split_flags
from cascade_env.errors import CheckpointError, InputError, plain, quoted
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import HAND_AT, PILE_AT
from cascade_env.jax.features import encode, narrowed
from cascade_env.jax.game import Cascade, check_key
from cascade_env.jax.scoring import gains, join_suits
from jax import Array

#: No encoded feature is further from 0.
_LARGEST_FEATURE = 128.0


@dataclass(frozen=True)
class JaxPolicy:
    """Pure functions of (..., features) observations, for any seats of any number of games."""

    #: Observations -> (..., 52) the chance of each pick; all zero for an empty hand.
    probabilities: Callable[[Array], Array]

    def __call__(self, key: Array, observation: Array) -> Array:
        """Pick cards with those chances.

        Args:
            key: One random key.
            observation: (..., features).

        Returns:
            (...) cards.
        """
        return sample(key, self.probabilities(observation))


def sample(key: Array, weights: Array) -> Array:
    """Draw indices of the last axis, with one random number for each.

    Args:
        key: One random key.
        weights: (..., choices) relative odds.

    Returns:
        (...) indices, none of which has a weight of 0.
    """
    up_to = np.tri(weights.shape[-1], dtype=np.float32).T
    passed = jnp.matmul(weights.astype(jnp.float32), up_to, precision="highest")
    target = passed[..., -1:] * jax.random.uniform(
        check_key(key), (*weights.shape[:-1], 1), jnp.float32
    )
    possible = jnp.where(weights > 0, np.arange(weights.shape[-1], dtype=np.int32), 0)
    # Rounding must never choose a weight of zero.
    last = possible.max(-1, keepdims=True)
    return jnp.where((passed > target) & (weights > 0), possible, last).min(-1)


def load_policy(spec: PathLike, env: Cascade) -> JaxPolicy:
    """Load a policy that can play inside compiled code.

    Args:
        spec: `random`, `greedy`, a shipped agent or an `mlp` checkpoint. The last two take
            `:argmax` and `:any-size`.
        env: The game that it will play.

    Returns:
        A policy with the probabilities of `cascade_env.load_policy(spec)`.
    """
    if not isinstance(spec, str | os.PathLike) or not isinstance(env, Cascade):
        raise InputError(
            f"Give a name or path and a Cascade, not {quoted(spec)} and {quoted(env)}."
        )
    text = os.fspath(spec).strip()
    if text.lower() in _BOTS:
        bot = jnp.vectorize(_BOTS[text.lower()], signature="(f)->(c)")
        return JaxPolicy(lambda rows: _normalised(bot(narrowed(rows, "minimal"))))
    source, flags = split_flags(text)
    path = user_path(source)
    if source.lower() in (*AGENTS, *MEMBERS):
        path = agent_path(source.lower(), env.num_players)
    is_file = path.suffix.lower() == ".safetensors" or os.path.isfile(path)  # noqa: PTH113
    checkpoint = load_checkpoint(path) if is_file else None
    if checkpoint is None or checkpoint.graph or checkpoint.informed:
        raise InputError(
            f"{plain(text)} cannot play inside JAX. Use {', '.join(_BOTS)}, a shipped agent such "
            "as ppo-v1, or an uninformed checkpoint of the network mlp."
        )
    checkpoint.check_rules(env.rules, text, "any_size" in flags)
    narrowed(jnp.zeros(env.num_features, np.int8), checkpoint.observation)
    return JaxPolicy(_network(checkpoint, "argmax" in flags or checkpoint.argmax))


def _random(row: Array) -> Array:
    return row[HAND_AT : HAND_AT + NUM_CARDS] > 0


def _greedy(row: Array) -> Array:
    added = jnp.where(_random(row), join_suits(*gains(row[PILE_AT : PILE_AT + NUM_CARDS])), -1)
    return (added == added.max()) & _random(row)


_BOTS = {"random": _random, "greedy": _greedy}


def _network(checkpoint: Checkpoint, argmax: bool) -> Callable[[Array], Array]:
    layers = [*(f"hidden.{depth}" for depth in range(len(checkpoint.hidden))), "head"]
    reach = np.full(checkpoint.weights[f"{layers[0]}.weight"].shape[1], _LARGEST_FEATURE)
    for layer in layers:
        weight, bias = (abs(checkpoint.weights[f"{layer}.{part}"]) for part in ("weight", "bias"))
        reach = weight @ reach + bias
        if reach.max() > np.finfo(np.float32).max / 2:
            raise CheckpointError(
                "This agent's weights are so large that its outputs may overflow, which compiled "
                "code could not report. Train it with a lower learning_rate."
            )

    def probabilities(observation: Array) -> Array:
        form = checkpoint.observation, checkpoint.encoder
        encoded = encode(observation, *form, face_up=checkpoint.face_up)
        signal = encoded.features
        for depth, layer in enumerate(layers):
            weight, bias = (checkpoint.weights[f"{layer}.{part}"] for part in ("weight", "bias"))
            signal = jax.nn.relu(signal) if depth else signal
            signal = jnp.matmul(signal, weight.T, precision="highest") + bias
        logits = jnp.where(encoded.legal, signal[..., : encoded.legal.shape[-1]], -jnp.inf)
        logits -= logits.max(-1, keepdims=True)
        weights = encoded.legal & (logits == 0) if argmax else jnp.exp(logits)
        return encoded.spread(_normalised(jnp.where(encoded.legal, weights, 0)))

    return probabilities


def _normalised(weights: Array) -> Array:
    """The largest weight is 1, unless all are 0."""
    weights = weights.astype(jnp.float32)
    return weights / jnp.maximum(weights.sum(-1, keepdims=True), 1)
