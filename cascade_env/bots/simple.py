"""The two lowest rungs of the ladder, and the specialists, which probe an agent's blind spots."""

import numpy as np

from cascade_env.bots.base import SCRIPTED, ScriptedBot
from cascade_env.engine.bits import lowest
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.scoring import face_points, own_points
from cascade_env.engine.view import View
from cascade_env.game.cards import ACE, CLUBS, COURTS, DIAMONDS, HEARTS, KIND_CARDS, KIND_OF, SPADES


class RandomBot(ScriptedBot):
    """Any card in hand."""

    traits = SCRIPTED

    def best_cards(self, view: View) -> np.ndarray:
        return view.hand


class GreedyBot(ScriptedBot):
    """The largest immediate gain in its own non-diamond points.

    A specialist first takes one of its `wanted` cards, whenever it can.
    """

    wanted, traits = 0, SCRIPTED

    def best_cards(self, view: View) -> np.ndarray:
        return _greedy(view.hand, view.pile, self.wanted)


class ClubsBot(GreedyBot):
    wanted, traits = CLUBS, SCRIPTED


class DiamondsBot(GreedyBot):
    wanted, traits = DIAMONDS, SCRIPTED


class HeartsBot(GreedyBot):
    wanted, traits = HEARTS, SCRIPTED


class SpadesBot(GreedyBot):
    wanted, traits = SPADES, SCRIPTED


class FacesBot(GreedyBot):
    wanted, traits = COURTS, SCRIPTED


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


@inline
def chase(hand: int, pile: int, wanted: int) -> int:
    """A `GreedyBot`'s best cards. Among courts an ace counts 3.5 points more than it gains now."""
    offered = hand & wanted
    if not offered:
        return largest_gain(hand, pile)
    if wanted != COURTS:
        return offered
    best, most = 0, -1
    while offered:
        card = lowest(offered)
        offered &= offered - 1
        worth = 2 * face_points(pile | (1 << card)) + 7 * (card % 13 == ACE)
        best = 1 << card if worth > most else best | (1 << card) if worth == most else best
        most = max(most, worth)
    return best


@kernel
def _greedy(hands: np.ndarray, piles: np.ndarray, wanted: int) -> np.ndarray:
    out = np.empty(len(hands), np.int64)
    for row in range(len(hands)):
        out[row] = chase(hands[row], piles[row], wanted)
    return out
