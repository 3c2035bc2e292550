"""Styles and populations inside compiled code. `cascade_env.styles` defines what a style does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

import jax
from cascade_env.errors import InputError
from cascade_env.game.cards import NUM_CARDS, TASTE_CARDS, TASTE_OF, TASTES
from cascade_env.game.layouts import observation_sections
from cascade_env.jax.features import narrowed
from cascade_env.jax.game import Cascade, check_key
from cascade_env.jax.meshes import look_up
from cascade_env.jax.sampling import sample
from cascade_env.jax.scoring import score
from jax import Array

_IN_GROUP = (np.arange(len(TASTES)) == TASTE_OF[:, None]).astype(np.int32)


@dataclass(frozen=True, eq=False)
class JaxPopulation:
    """A population as pure functions. Draw its members for each match, and keep them with it.

    Every base runs on every row, so the cost grows with the bases and not with the members.
    """

    env: Cascade
    #: The members' names, and their (members,) chances of a seat.
    names: tuple[str, ...]
    weights: np.ndarray
    #: Each setting of a `Style`, for all members.
    styles: dict[str, np.ndarray]
    #: The probabilities of the distinct policies, and the (members,) index of each one's own.
    bases: Sequence[Callable[[Array], Array]]
    base_of: np.ndarray

    def draw(self, key: Array, shape: Sequence[int] = ()) -> Array:
        """Draw members by their weights.

        Args:
            key: One random key.
            shape: That of the seats to fill.

        Returns:
            Indices into `names`.
        """
        # As `jax.random.choice` draws, whose own search fails on a mesh with explicit axes.
        passed = jnp.cumsum(jnp.asarray(self.weights, jnp.float32))
        target = passed[-1] * (1 - jax.random.uniform(check_key(key), tuple(shape), jnp.float32))
        return (passed < target[..., None]).sum(-1, dtype=jnp.int32)

    def __call__(
        self, key: Array, observation: Array, members: Array, last_pick: Array | None = None
    ) -> Array:
        """Pick (...) cards with one random key. The other arguments are as in `probabilities`."""
        return sample(key, self.probabilities(observation, members, last_pick))

    def probabilities(
        self, observation: Array, members: Array | int, last_pick: Array | None = None
    ) -> Array:
        """The chance of each pick.

        Args:
            observation: (..., features). A style with `envy` needs the kind "match".
            members: (...) who sits in each seat.
            last_pick: (...) each seat's previous card, for a style with `repeat`. The kind
                "history" holds it already.

        Returns:
            (..., 52) chances, which are all zero for an empty hand.
        """
        rows, at = narrowed(observation, "minimal"), observation_sections("minimal")
        members = jnp.broadcast_to(members, rows.shape[:-1])
        members += jnp.zeros_like(rows[..., 0], jnp.int32)  # sharded as the rows are
        style = {key: look_up(all_, members)[..., None] for key, all_ in self.styles.items()}
        base = look_up(self.base_of, members)[..., None]
        chances = sum((base == index) * one(observation) for index, one in enumerate(self.bases))
        turn, held = rows[..., at["turn"]], rows[..., at["hand"]] > 0
        has_changed = (turn >= style["change_turn"]) & (
            rows[..., at["round"]] >= style["change_round"]
        )
        tastes = [jnp.where(has_changed, style[f"later_{one}"], style[one]) for one in TASTES]
        bonus = jnp.concatenate(tastes, -1)
        if self.styles["repeat"].any():
            bonus += style["repeat"] * (turn > 0) * self._last_group(observation, last_pick)
        if self.styles["envy"].any():
            bonus += style["envy"] * self._envied(narrowed(observation, "match"))
        logits = jnp.log(chances) / style["temperature"] + bonus[..., TASTE_OF]
        tilted = jnp.where(held, jax.nn.softmax(jnp.where(held, logits, -jnp.inf)), 0)
        uniform = held / jnp.maximum(held.sum(-1, keepdims=True), 1)
        return (1 - style["epsilon"]) * tilted + style["epsilon"] * uniform

    def _last_group(self, observation: Array, last_pick: Array | None) -> Array:
        """(..., 6) flags of the group of the seat's previous pick."""
        if last_pick is None:
            if self.env.observation != "history":
                raise InputError(
                    "A style with repeat needs its previous pick. Make the game with "
                    "observation='history', or give a population its last_pick."
                )
            rows, at = narrowed(observation, "history"), observation_sections("history")
            picked = rows[..., at["picked"]].reshape(*rows.shape[:-1], -1, NUM_CARDS).argmax(-1)
            last_pick = jnp.take_along_axis(picked, rows[..., at["turn"]] - 1, -1)[..., 0]
        return look_up(_IN_GROUP, last_pick)

    def _envied(self, rows: Array) -> Array:
        """(..., 6) flags of the group of which the last round's best opponent took most."""
        piles = rows[..., observation_sections("match")["last_piles"]]
        piles = piles.reshape(*rows.shape[:-1], -1, NUM_CARDS)[..., : self.env.num_players, :]
        best = jnp.vectorize(score, signature="(p,c)->(p)")(piles)[..., 1:].argmax(-1) + 1
        counts = jnp.take_along_axis(piles, best[..., None, None], -2)[..., 0, :] @ _IN_GROUP
        shares = counts * (36 // np.bitwise_count(TASTE_CARDS).astype(np.int32))  # in 36ths
        return jax.nn.one_hot(shares.argmax(-1), len(TASTES)) * counts.any(-1, keepdims=True)


def style_columns(keys: Sequence[str], rows: np.ndarray, hand_size: int) -> dict[str, np.ndarray]:
    """(members, 18) `Style.row`s by setting, with `change_turn` as the first turn of the change."""
    columns = dict(zip(keys, rows.T, strict=True))
    never = columns["change_turn"] + columns["change_round"] == 0
    before = np.arange(hand_size) / hand_size < columns["change_turn"][:, None]
    columns["change_turn"] = np.where(never, np.inf, before.sum(axis=1))
    return {key: column.astype(np.float32) for key, column in columns.items()}
