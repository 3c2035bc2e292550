"""What piles are worth. A set of cards is a last axis of 52 flags."""

import jax.numpy as jnp
import numpy as np

from cascade_env.game.cards import JACK
from cascade_env.jax.meshes import look_up
from jax import Array

#: No two scores of a round are further apart.
_WIDEST_LEAD = 133


def split_suits(cards: Array) -> tuple[Array, Array]:
    """(..., 52) flags -> (..., 4) numbered cards of each suit, and (..., 4, 4) flags of J to A."""
    suits = cards.reshape(*cards.shape[:-1], 4, 13).astype(jnp.int32)
    return suits[..., :JACK].sum(-1, dtype=jnp.int32), suits[..., JACK:]


def join_suits(numbered: Array, courts: Array) -> Array:
    """(4,) values of the numbered cards and (4, 4) of the others -> one for each of the 52."""
    return jnp.concatenate([jnp.repeat(numbered[:, None], JACK, 1), courts], 1).ravel()


def numbered_points(counts: Array) -> Array:
    """Points by suit. Diamonds get none here, since theirs depend on the other piles."""
    clubs, diamonds, hearts, spades = jnp.moveaxis(counts, -1, 0)
    return jnp.stack([10 * (clubs // 3), 0 * diamonds, 5 * (hearts // 2), spades * spades], -1)


def court_points(courts: Array) -> Array:
    jack, queen, king, ace = jnp.moveaxis(courts, -1, 0)
    return (jack + 2 * queen + 3 * king) * (1 + 2 * ace)


def own_points(counts: Array, courts: Array) -> Array:
    return (numbered_points(counts) + court_points(courts)).sum(-1, dtype=jnp.int32)


def gains(pile: Array) -> tuple[Array, Array]:
    """The own points that one more card would add to a pile, in the form of `split_suits`."""
    counts, courts = split_suits(pile)
    with_each = court_points(courts[:, None] | np.eye(4, dtype=np.int32))
    return (
        numbered_points(counts + 1) - numbered_points(counts),
        with_each - court_points(courts)[:, None],
    )


def score(piles: Array) -> Array:
    """(players, 52) piles -> (players,) scores."""
    counts, courts = split_suits(piles)
    diamonds = counts[:, 1]
    most = diamonds.max()
    is_second = diamonds == jnp.where(diamonds < most, diamonds, -1).max()
    bonus = jnp.where(is_second & (is_second.sum() == 1), 5, 0)
    bonus = jnp.where(diamonds == most, 10, jnp.where(diamonds == diamonds.min(), -5, bonus))
    return own_points(counts, courts) + jnp.where(diamonds == 0, -5, bonus).astype(jnp.int32)


def win_shares(totals: Array) -> Array:
    is_winner = totals == totals.max()
    shares = np.array([0, *1 / np.arange(1, len(totals) + 1)], np.float32)
    return look_up(shares, is_winner * is_winner.sum())


def margins(scores: Array) -> Array:
    """It looks the quotients up, since XLA's division can be one bit off NumPy's."""
    others = len(scores) - 1
    reach = _WIDEST_LEAD * others
    quotients = jnp.asarray(np.arange(-reach, reach + 1) / others, jnp.float32)
    return look_up(quotients, scores * len(scores) - scores.sum() + reach)
