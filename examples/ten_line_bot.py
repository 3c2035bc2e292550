"""A bot in ten lines. Try it: cascade arena examples/ten_line_bot.py:bot random greedy"""

import numpy as np

from cascade_env import View

# Rough points per card: 2 to 10, then J, Q, K, A, in clubs, diamonds, hearts and spades.
WORTH = np.ravel([[numbered] * 9 + [1, 2, 3, 2] for numbered in (3.3, 2.5, 2.5, 4.0)])
SPADES = range(39, 48)  # the numbered ones, whose count is squared


def bot(view: View, rng: np.random.Generator) -> np.ndarray:
    worth = WORTH + rng.random((len(view), 52)) / 10  # a row per game; the noise breaks ties
    worth[:, SPADES] += 2 * np.isin(view.picks, SPADES).sum(axis=1, keepdims=True)
    return np.where(view.action_mask, worth, -np.inf).argmax(axis=1)
