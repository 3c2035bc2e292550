"""One-track players, as probes for an agent's blind spots."""

import numpy as np

from cascade_env.bots.base import SCRIPTED, ScriptedBot
from cascade_env.bots.simple import largest_gain
from cascade_env.engine.bits import lowest
from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.scoring import face_points
from cascade_env.engine.view import View
from cascade_env.game.cards import ACE, CLUBS, COURTS, DIAMONDS, HEARTS, SPADES


class Specialist(ScriptedBot):
    """Takes one of its `wanted` cards whenever it can, and otherwise plays as `greedy` does."""

    wanted: int
    traits = SCRIPTED

    def best_cards(self, view: View) -> np.ndarray:
        return _specialist(view.hand, view.pile, self.wanted)


class ClubsBot(Specialist):
    wanted, traits = CLUBS, SCRIPTED


class DiamondsBot(Specialist):
    wanted, traits = DIAMONDS, SCRIPTED


class HeartsBot(Specialist):
    wanted, traits = HEARTS, SCRIPTED


class SpadesBot(Specialist):
    wanted, traits = SPADES, SCRIPTED


class FacesBot(Specialist):
    wanted, traits = COURTS, SCRIPTED


@inline
def chase(hand: int, pile: int, wanted: int) -> int:
    """A specialist's best cards. Among courts an ace counts 3.5 points more than it gains now."""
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
def _specialist(hands: np.ndarray, piles: np.ndarray, wanted: int) -> np.ndarray:
    out = np.empty(len(hands), np.int64)
    for row in range(len(hands)):
        out[row] = chase(hands[row], piles[row], wanted)
    return out
