"""A bot in ten lines. Try it: cascade arena examples/ten_line_bot.py:bot random greedy"""

import numpy as np

import cascade_env


@cascade_env.from_function
def bot(view: cascade_env.View, rng: np.random.Generator) -> int:
    """Take the card that would score most if the others' piles were empty."""
    hand = rng.permutation(np.flatnonzero(view.action_mask[0]))  # so that ties fall at random
    pile = view.picks[0].tolist()
    others: list[list[int]] = [[]] * (view.num_players - 1)
    return max(hand, key=lambda card: cascade_env.score([[*pile, card], *others])[0])
