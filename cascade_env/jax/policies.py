"""Opponents inside compiled code: `random`, `greedy` and `mlp` checkpoints, in any style."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

import jax
from cascade_env._support.files import user_path
from cascade_env.agents.checkpoint import Checkpoint, load_checkpoint
from cascade_env.agents.shipped import AGENTS, MEMBERS, agent_path, split_flags
from cascade_env.errors import CheckpointError, InputError, plain, quoted
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import HAND_AT, PILE_AT
from cascade_env.jax.features import encode, narrowed
from cascade_env.jax.game import Cascade
from cascade_env.jax.populations import JaxPopulation, style_columns
from cascade_env.jax.sampling import sample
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


def load_policy(spec: Any, env: Cascade) -> Any:
    """Load a policy or a population that can play inside compiled code.

    Args:
        spec: `random`, `greedy`, a shipped agent or an `mlp` checkpoint. The last two take
            `:argmax` and `:any-size`. Or one of those in a style, or a population of them.
        env: The game that it will play.

    Returns:
        A `JaxPolicy` or a `JaxPopulation`, with the probabilities of the ordinary one.
    """
    if not isinstance(env, Cascade):
        raise InputError(f"Give the Cascade that the policy will play, not {quoted(env)}.")
    text = os.fspath(spec).strip() if isinstance(spec, str | os.PathLike) else ""
    source, flags = split_flags(text)
    if text.lower() in _BOTS:
        return JaxPolicy(_bot(text.lower()))
    if source.lower() in (*AGENTS, *MEMBERS):
        path = agent_path(source.lower(), env.num_players)
    elif source.lower().endswith(".safetensors") and os.path.isfile(user_path(source)):  # noqa: PTH113
        path = user_path(source)
    else:
        return _in_styles(spec, env)
    return JaxPolicy(_checked(load_checkpoint(path), env, text, **flags))


def _in_styles(spec: Any, env: Cascade) -> JaxPolicy | JaxPopulation:
    """Any other spec is loaded by the ordinary means, which import Numba."""
    from cascade_env.agents.network import NetworkPolicy, ShippedAgent
    from cascade_env.bots import BOTS
    from cascade_env.policies.population import Population, load_opponent
    from cascade_env.policies.spec import policy_name
    from cascade_env.styles import KEYS, envies, split_style

    def ported(base: Any) -> Callable[[Array], Array]:
        base = base.network(env.num_players) if isinstance(base, ShippedAgent) else base
        if type(base) is NetworkPolicy:
            return _checked(base.checkpoint, env, base.name, base.argmax, base.any_size)
        if (bot := next((name for name in BOTS if type(base) is BOTS[name]), "")) in _BOTS:
            return _bot(bot)
        raise _cannot_play(bot or policy_name(base))

    loaded = load_opponent(spec)
    pool = loaded if isinstance(loaded, Population) else Population([loaded])
    if envies(pool.styles):
        narrowed(jnp.zeros(env.num_features, np.int8), "match")
    places = {id(base): place for place, base in enumerate(pool.bases)}
    base_of = np.array([places[id(split_style(one)[0])] for one in pool.policies], np.int32)
    styles = style_columns(KEYS, pool.styles, env.rules.hand_size)
    bases = list(map(ported, pool.bases))
    members = JaxPopulation(env, pool.names, np.array(pool.weights), styles, bases, base_of)
    return members if pool is loaded else JaxPolicy(lambda rows: members.probabilities(rows, 0))


def _cannot_play(name: str) -> InputError:
    return InputError(
        f"{plain(name)} cannot play inside JAX. Use {', '.join(_BOTS)}, a shipped agent such as "
        "ppo-v1, or an uninformed checkpoint of the network mlp."
    )


def _checked(
    checkpoint: Checkpoint, env: Cascade, name: str, argmax: bool = False, any_size: bool = False
) -> Callable[[Array], Array]:
    if checkpoint.graph or checkpoint.informed:
        raise _cannot_play(name)
    checkpoint.check_rules(env.rules, name, any_size)
    narrowed(jnp.zeros(env.num_features, np.int8), checkpoint.observation, checkpoint.face_up)
    return _network(checkpoint, argmax or checkpoint.argmax)


def _bot(name: str) -> Callable[[Array], Array]:
    bot = jnp.vectorize(_BOTS[name], signature="(f)->(c)")
    return lambda rows: _normalised(bot(narrowed(rows, "minimal")))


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
