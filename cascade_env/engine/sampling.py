"""Drawing from rows of probabilities."""

import numpy as np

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
