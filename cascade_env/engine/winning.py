"""A smoothed chance of winning, which tells playouts apart where plain wins would not."""

import math

import numpy as np

from cascade_env.engine.jit import inline, kernel
from cascade_env.engine.view import View

_MAX_LEAD = 256
#: The temperature of a lead with one round to come. Those of several rounds add in squares.
ROUND_SPREAD = 7


def match_temperature(view: View, in_round: float) -> float:
    """The points of a lead that may be error (`in_round`), or be undone by the later rounds."""
    return math.sqrt(in_round**2 + ROUND_SPREAD**2 * (view.rules.rounds - 1 - view.round))


@kernel
def threats_at(temperature: float) -> np.ndarray:
    """A rival's odds of finishing ahead, by its lead from -_MAX_LEAD on."""
    threats = np.ones(2 * _MAX_LEAD + 1)
    for lead in range(1, _MAX_LEAD + 1):
        threats[_MAX_LEAD + lead] = threats[_MAX_LEAD + lead - 1] * (1 + 1 / temperature)
        threats[_MAX_LEAD - lead] = 1 / threats[_MAX_LEAD + lead]
    return threats


@inline
def write_chances(
    scores: np.ndarray, totals: np.ndarray, threats: np.ndarray, out: np.ndarray
) -> float:
    """Write seat 0's smoothed chance p of winning each match, and return the sum of p (1 - p)."""
    openness = 0.0
    for world in range(len(scores)):
        against = 0.0
        for place in range(1, len(totals)):
            lead = totals[place] + scores[world, place] - totals[0] - scores[world, 0]
            against += threats[_MAX_LEAD + min(max(lead, -_MAX_LEAD), _MAX_LEAD)]
        chance = out[world] = 1 / (1 + against)
        openness += against * chance * chance
    return openness


@kernel
def smoothed_wins(totals: np.ndarray, temperature: float) -> np.ndarray:
    """(worlds, players) totals -> seat 0's chances. At temperature 0 they are its shares."""
    out, nothing = np.empty(len(totals)), np.zeros(totals.shape[1], np.int64)
    write_chances(totals, nothing, threats_at(temperature), out)
    return out
