"""Bradley-Terry ratings from who won at whose table, with a bootstrap over deals.

Each resample gives every deal a random weight as it is played, so no deal need be kept.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cascade_env._support.seeding import derive_rng
from cascade_env.arena.intervals import TAIL, Estimate

RESAMPLES = 500
_ELO_POINTS = 400 / math.log(10)
#: Wins credited each way between entrants who met, which keeps a clean sweep's rating finite.
_PRIOR_WINS = 0.5


@dataclass(frozen=True)
class Rating:
    """400 more points mean ten times the wins at a shared table. Ratings average zero."""

    name: str
    rating: Estimate


def resample(wins: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(deals, n, n) wins of row over column -> their sum, then `RESAMPLES` reweighted sums."""
    weights = np.ones((len(wins), 1 + RESAMPLES))
    weights[:, 1:] = rng.standard_exponential((len(wins), RESAMPLES))
    return np.tensordot(weights, wins, axes=(0, 0))


def fit_ratings(names: Sequence[str], wins: np.ndarray, seed: int) -> list[Rating]:
    """Ratings of those who played, best first, from summed `resample` results."""
    import choix
    from scipy.sparse.csgraph import connected_components

    played = np.flatnonzero((wins[0] + wins[0].T).any(axis=0))
    if len(played) < 2:
        return []
    names, wins = [names[one] for one in played.tolist()], wins[:, played][:, :, played]
    others = ~np.eye(len(names), dtype=bool)
    met = (wins[0] + wins[0].T > 0) & others
    if connected_components(met)[0] > 1:  # so few deals that some never met: the prior links them
        met = others
    prior = derive_rng(seed, "arena", "prior").gamma(_PRIOR_WINS, size=wins.shape)
    prior[0] = _PRIOR_WINS
    counts = (wins + np.maximum(prior, 1e-3)) * met
    fits = _ELO_POINTS * np.array(
        [choix.ilsr_pairwise_dense(sample, max_iter=10_000, tol=1e-5) for sample in counts]
    )
    lows, highs = np.quantile(fits[1:], [TAIL, 1 - TAIL], axis=0, method="weibull").tolist()
    ratings = [
        Rating(name, Estimate(mean, min(low, mean), max(high, mean)))
        for name, mean, low, high in zip(names, fits[0].tolist(), lows, highs, strict=True)
    ]
    return sorted(ratings, key=lambda entry: -round(entry.rating.mean, 6))
