"""The two lowest rungs of the ladder."""

import numpy as np

from cascade_env.bots.base import SCRIPTED, ScriptedBot
from cascade_env.engine.bits import lowest
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.scoring import own_points
from cascade_env.engine.view import View
from cascade_env.game.cards import KIND_CARDS, KIND_OF


class RandomBot(ScriptedBot):
    """Any card in hand."""

    traits = SCRIPTED

    def best_cards(self, view: View) -> np.ndarray:
        return view.hand


class GreedyBot(ScriptedBot):
    """The largest immediate gain in its own non-diamond points."""

    traits = SCRIPTED

    def best_cards(self, view: View) -> np.ndarray:
        return _greedy(view.hand, view.pile)


@inline
def largest_gain(hand: int, pile: int) -> int:
    """The cards of `hand` that add most to `pile` at once, diamonds counting for nothing."""
    best, most = 0, -1
    while hand:
        card = lowest(hand)
        alike = (hand & KIND_CARDS[KIND_OF[min(card, 51)]]) | (1 << card)
        hand &= ~alike
        points = own_points(pile | (1 << card))
        best = alike if points > most else best | alike if points == most else best
        most = max(most, points)
    return best


@kernel
def _greedy(hands: np.ndarray, piles: np.ndarray) -> np.ndarray:
    out = np.empty(len(hands), np.int64)
    for row in range(len(hands)):
        out[row] = largest_gain(hands[row], piles[row])
    return out
