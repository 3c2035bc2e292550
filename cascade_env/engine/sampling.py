"""Drawing from rows of probabilities."""

import numpy as np

from cascade_env.engine.bits import lowest, nth
from cascade_env.engine.jit import kernel


@kernel
def sample_rows(weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """(N, choices) weights and (N,) draws in [0, 1) -> (N,) choices, none of weight zero."""
    out = np.zeros(len(weights), np.int64)
    for row in range(len(weights)):
        total = 0.0
        for choice in range(weights.shape[1]):
            total += weights[row, choice]
        target, passed, chosen = draws[row] * total, 0.0, 0
        for choice in range(weights.shape[1]):
            reached = (weights[row, choice] > 0) & (passed <= target)
            chosen = choice if reached else chosen
            passed += weights[row, choice]
        out[row] = chosen
    return out


@kernel
def less_highest(logits: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """(N, choices) each legal logit less its row's highest, and -inf for the others."""
    out = np.empty(legal.shape, logits.dtype)
    for row in range(len(legal)):
        highest = -np.inf
        for choice in range(legal.shape[1]):
            out[row, choice] = logits[row, choice] if legal[row, choice] else -np.inf
            highest = max(highest, out[row, choice])
        for choice in range(legal.shape[1]):
            out[row, choice] -= highest
    return out


@kernel
def normalised(weights: np.ndarray) -> np.ndarray:
    """(N, choices) float64 shares of each row's sum."""
    out = np.empty(weights.shape)
    for row in range(len(weights)):
        total = 0.0
        for choice in range(weights.shape[1]):
            total += weights[row, choice]
        for choice in range(weights.shape[1]):
            out[row, choice] = weights[row, choice] / total
    return out


@kernel
def by_place(chances: np.ndarray, hands: np.ndarray, out: np.ndarray) -> bool:
    """(N, 52) chances -> (N, cards in hand); False unless each hand's are a distribution."""
    for row in range(len(hands)):
        cards, total = hands[row], 0.0
        for place in range(out.shape[1]):
            chance = out[row, place] = chances[row, lowest(cards)]
            total += chance if chance >= 0 else np.nan
            cards &= cards - 1
        if not abs(total - 1) <= 1e-4:
            return False
    return True


@kernel
def cards_at(hands: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(N,) the card at each place of a hand, counted from its lowest."""
    out = np.empty(len(hands), np.int64)
    for row in range(len(hands)):
        out[row] = nth(hands[row], places[row])
    return out
