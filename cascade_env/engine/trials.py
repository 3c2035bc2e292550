"""Games on which a user's code is tried out. They are views alone, with no hidden cards behind."""

from typing import Any

import numpy as np

from cascade_env.engine.scoring import points_by_source
from cascade_env.engine.view import View
from cascade_env.game.rules import Rules


def trial_views(rules: Rules, games: int, seed: int = 0, styles: Any = None) -> list[View]:
    """A seat's view at each turn of a match of random picks, for at most two rounds.

    Every table shows the (players, 18) `styles`, if they are given.
    """
    players, size, last = rules.num_players, rules.hand_size, min(rules.rounds - 1, 1)
    decks = np.random.default_rng(seed).permuted(np.tile(rules.deck, (games, last + 1, 1)), axis=2)
    # Each hand is picked in the order in which it is dealt.
    dealt = decks[..., : players * size].reshape(games, last + 1, players, size)
    held = [np.roll(dealt, turn, axis=2)[..., turn:] for turn in range(size)]
    hands = np.stack([(1 << cards[:, :, 0]).sum(2) for cards in held], 2)
    picks = np.stack([cards[..., 0] for cards in held], 2)
    piles, shown = (1 << picks).sum(2)[:, :last], picks[..., : players * rules.face_up]
    scores = points_by_source(piles.reshape(-1, players).copy()).sum(2).reshape(piles.shape)
    now = hands[:, last], picks[:, last, :-1, 0], scores.sum(1)
    past = hands[:, :last], picks[:, :last, :, 0], piles, scores
    view = View(rules, last, *now, *past, shown[:, last, :-1], shown[:, :last])
    view = view if styles is None else view.with_styles(np.tile(styles, (games, 1, 1)))
    return [view.earlier(turn) for turn in range((last + 1) * size)]
