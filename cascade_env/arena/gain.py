"""What one seat's picks gained over its policy: an unbiased estimate with little variance.

By the performance difference lemma (Kakade and Langford, 2002), a player's value less a policy's
is the expected sum, over the player's own picks, of each pick's advantage under that policy. Picks
that the policy would have made too add exactly nothing, which is where the variance goes.
"""

import numpy as np

from cascade_env.engine.passing import picked_from_deals
from cascade_env.engine.policy import Policy
from cascade_env.engine.position import Position
from cascade_env.engine.scoring import win_shares
from cascade_env.engine.worlds import draw_keys
from cascade_env.game.cards import KIND_OF
from cascade_env.search.lines import Evidence, Lines
from cascade_env.search.models import OWN, NamedModels


def gains(played: Position, policy: Policy, playouts: int, rng: np.random.Generator) -> np.ndarray:
    """(N,) seat 0's gain in win share over `policy`, in finished games against copies of it.

    An advantage is the mean of `playouts` pairs of fresh playouts. They start from the true
    hidden cards as far as the seat had evidence of them, and draw the rest anew from its exact
    distribution. In a face-up game they start from the true deal. Nothing that the search believed
    or played out enters.
    """
    rules, size = played.rules, played.rules.hand_size
    games = np.arange(len(played)).repeat(playouts)
    picks, total = played.picks[:, games].astype(np.int64), np.zeros(len(games))
    models = NamedModels([policy], ["policy"], [1])
    who = np.full((len(games), rules.num_players), OWN)
    for first in range(0, rules.length, size):
        turns = picks[first : first + size]
        deals = picked_from_deals(turns)
        for turn in range(size - 1):
            evidence = Evidence(rules, games, picks[:first], deals, turns[:turn])
            lines = Lines.given(evidence, models, who, draw_keys(rng, len(games)))
            usual, made = lines.ask().cards, turns[turn, :, 0]
            differ = KIND_OF[usual[:, 0]] != KIND_OF[made] if models.merged else usual[:, 0] != made
            rows, seed = np.flatnonzero(differ), int(rng.integers(1 << 62))
            if len(rows):
                cards = usual[rows]
                total[rows] -= _win(lines.select(rows, seed), cards)
                cards[:, 0] = made[rows]
                total[rows] += _win(lines.select(rows, seed), cards)
    return total.reshape(-1, playouts).mean(axis=1)


def _win(lines: Lines, cards: np.ndarray) -> np.ndarray:
    """Seat 0's share of the win, if these cards are played and then all keep to their models."""
    lines.play(cards)
    while not lines.batch.done:
        lines.play(lines.ask().cards)
    return win_shares(lines.batch.scores)[:, 0]
