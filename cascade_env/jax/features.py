"""The encoders of `agents.features` in JAX, so that a network trained here is a checkpoint."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

import jax
from cascade_env.agents.encoders import ENCODERS, GROUP_SHARES, RAW
from cascade_env.errors import InputError, check_choice
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import (
    LAYOUTS,
    RIVAL_PILES,
    SIZES,
    TENTHS,
    TOTAL_BASE,
    WITH_PAST,
    check_kind,
    layout_of,
    size_of,
    slices,
)
from cascade_env.game.rules import MAX_PLAYERS, MAX_TURNS
from cascade_env.jax.meshes import look_up
from cascade_env.jax.scoring import gains, join_suits, own_points, split_suits
from jax import Array

_SUITS, _CARDS = np.arange(4, dtype=np.int32), np.arange(NUM_CARDS, dtype=np.int32)


class Encoded(NamedTuple):
    """A network's inputs, and what its outputs stand for."""

    #: (..., size) float32.
    features: Array
    #: (..., 52) the choice that each card in hand belongs to, and -1 for the other cards.
    choice_of: Array
    #: (..., choices) bool: whether the hand has a card of that choice.
    legal: Array

    def spread(self, chances: Array) -> Array:
        """Share each choice's chance equally among its cards.

        Args:
            chances: (..., choices).

        Returns:
            (..., 52) chances.
        """
        belongs = self.choice_of[..., None, :] == np.arange(self.legal.shape[-1])[:, None]
        each = chances / jnp.maximum(belongs.sum(-1), 1).astype(chances.dtype)
        return (belongs * each[..., None]).sum(-2)


def encode(
    observation: Array, kind: str = "memory", encoder: str = "kinds", *, face_up: bool = False
) -> Encoded:
    """Turn observations into the inputs of the shipped networks.

    Args:
        observation: (..., features), of this `kind` or of one that extends it.
        kind: The observation that the network reads.
        encoder: "kinds" merges cards of one class into one choice, "cards" keeps all 52, and
            "raw" passes the observation on.
        face_up: Whether the network reads the piles with which a face-up game's observations end.

    Returns:
        The features, and the choices that the network's outputs stand for.
    """
    kind, encoder = check_kind(kind), check_choice("encoder", encoder, ENCODERS)
    rows = narrowed(observation, kind, face_up)
    if encoder == RAW:
        held = rows[..., :NUM_CARDS] > 0
        return Encoded(rows.astype(jnp.float32), jnp.where(held, _CARDS, -1), held)
    one = functools.partial(_encode, kind=kind, face_up=face_up, merges=encoder == "kinds")
    encoded = jax.vmap(one)(rows.reshape(-1, rows.shape[-1]))
    return jax.tree.map(lambda part: part.reshape(*rows.shape[:-1], part.shape[-1]), encoded)


def narrowed(observation: Array, kind: str, face_up: bool = False) -> Array:
    """The part of (..., features) observations that makes up this `kind`."""
    rows, layout = jnp.asarray(observation), LAYOUTS[kind]
    kinds = [name for name, other in LAYOUTS.items() if other[: len(layout)] == layout]
    must_match = face_up or kind == "choices"  # which has more picks where they were shown
    games = [face_up] if must_match else [False, True]
    widths = [size_of(name, shown) for name in kinds for shown in games]
    if not rows.ndim or rows.shape[-1] not in widths:
        raise InputError(
            f"Observations of shape {rows.shape} do not hold the {size_of(kind, face_up)} features "
            f"of {kind!r}. Give step.observation, from a game with observation={kind!r}"
            f"{f' and face_up={face_up}' * must_match}."
        )
    if face_up:
        return jnp.concatenate([rows[..., : SIZES[kind]], rows[..., -RIVAL_PILES.size :]], -1)
    return rows[..., : SIZES[kind]]


def _encode(row: Array, kind: str, face_up: bool, merges: bool) -> Encoded:
    layout = layout_of(kind, face_up)
    part = {
        section.name: row[place].reshape(section.shape).astype(jnp.int32)
        for section, place in zip(layout, slices(layout).values(), strict=True)
    }
    planes, hand = _planes(part), part["hand"]
    numbered, courts = split_suits(planes)
    # (suits,) where each suit's court cards stand among the choices
    place = _court_places(courts[:9]) if merges else _SUITS

    def by_choice(numbered: Array, courts: Array) -> Array:
        moved = ((place == _SUITS[:, None])[:, :, None] * courts[..., None, :, :]).sum(-2)
        return jnp.concatenate([numbered, moved.reshape(*numbered.shape[:-1], 16)], -1)

    def counts(cards: Array) -> Array:
        if not merges:
            return cards
        numbered, courts = split_suits(cards)
        return by_choice(numbered * np.float32(1 / 3), courts)

    more, better = gains(part["pile"])
    if merges:
        added = by_choice(more * (numbered[1] > 0), better * courts[1])
        choice_of = join_suits(jnp.asarray(_SUITS), jnp.asarray(4 + 4 * place[:, None] + _SUITS))
    else:
        added, choice_of = join_suits(more, better) * hand, jnp.asarray(_CARDS)
    features = [counts(planes), added * np.float32(0.2), *_extras(part, numbered, courts)]
    if kind in WITH_PAST:
        means = jnp.concatenate([part["mean_piles"], part["mean_openings"]])
        excess = means - means.sum(1, keepdims=True) * GROUP_SHARES
        features += [counts(part["last_piles"]), excess / (2 * TENTHS)]
    if kind == "choices":
        left = part["hand_size"] - np.arange(MAX_TURNS)[:, None, None]
        picks = ((part["last_picks"][..., None] == _CARDS + 1) * left).sum(0)
        logs = jnp.log1p(part["preferences"])
        against = logs.swapaxes(1, 2) * (1 - np.eye(len(GROUP_SHARES)))
        features += [counts(picks) / part["hand_size"], (logs - against) / 4]
    if face_up:
        features.append(counts(part["rival_piles"]))
    flat = jnp.concatenate([one.astype(jnp.float32).ravel() for one in features])
    return Encoded(flat, jnp.where(hand > 0, choice_of, -1), counts(hand) > 0)


def _planes(part: dict[str, Array]) -> Array:
    """Pile, hand, the other hands in the order in which they will arrive, then the rest."""
    planes = [part["pile"], part["hand"]]
    if "passed" in part:
        back = part["num_players"] - 2 - np.arange(MAX_PLAYERS - 1)
        arriving = (back[:, None] >= 0) * look_up(part["passed"], jnp.maximum(back, 0))
        planes += [arriving, part["taken"], part["unseen"]]
    return jnp.vstack(planes + [part[name] for name in ("held", "picked") if name in part])


def _court_places(courts: Array) -> Array:
    """The suits by their (planes, 4, 4) court cards, highest first; the first plane counts most."""
    digits = jnp.vstack([(courts << _SUITS).sum(-1), _SUITS])
    signs = jnp.sign(digits[:, None, :] - digits[:, :, None])
    weights = 1 << np.arange(len(digits), dtype=np.int32)[::-1, None, None]
    return ((signs * weights).sum(0) > 0).sum(1, dtype=jnp.int32)


def _extras(part: dict[str, Array], numbered: Array, courts: Array) -> list[Array]:
    clubs, diamonds, hearts, spades = numbered[0]
    steps = (hearts % 2, 1), (clubs % 3, 2), (spades, 8), (diamonds, 6), (numbered[1, :, None], 4)
    totals = jnp.zeros(MAX_PLAYERS, jnp.int32)
    if "totals" in part:
        totals = TOTAL_BASE * part["totals"][:, 0] + part["totals"][:, 1]
    leads = (totals[0] - totals[1:]) * (np.arange(1, MAX_PLAYERS) < part["num_players"])
    return [
        *(value > np.arange(flags) for value, flags in steps),
        part["hand"].sum() == np.arange(2, MAX_TURNS + 1),
        own_points(numbered[0], courts[0]) / 30,
        jnp.minimum(part["rounds"] - 1 - part["round"], 8) / 4,
        leads / (abs(leads) + 30) * 2,
    ]
