"""Bradley-Terry ratings from who won at whose table, with a bootstrap over deals.

Each resample gives every deal a random weight as it is played, so no deal need be kept.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from cascade_env._support.seeding import derive_rng
from cascade_env.arena.intervals import TAIL, Estimate
from cascade_env.game.rules import MAX_PLAYERS

RESAMPLES = 500
_ELO_POINTS = 400 / math.log(10)
#: Wins credited each way between entrants who met, which keeps a clean sweep's rating finite,
#: and the trace of a win that does the same for its interval.
_PRIOR_WINS, _LEAST_WINS = 0.5, 1e-3
#: More entrants than this share the same credit, which would otherwise outweigh their games.
_PRIOR_RIVALS = 48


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


def fit_ratings(
    names: Sequence[str], wins: np.ndarray, seed: int, anchors: np.ndarray | None = None
) -> list[Rating]:
    """Ratings of those who played, best first, from summed `resample` results.

    They average zero, or those of the (n,) `anchors` do.
    """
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

    def fit(counts: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        found = choix.ilsr_pairwise_dense(counts * met, 0, start, max_iter=10_000, tol=1e-5)
        return found if anchors is None else found - found[anchors[played]].mean()

    means = fit(wins[0] + _PRIOR_WINS * min(1, _PRIOR_RIVALS / len(names)))
    # A resample cannot show wins that did not happen. So each is fitted as it is, and with one more
    # game won by each entrant at the largest table, and the outer ends are taken.
    weights = derive_rng(seed, "arena", "prior").standard_exponential((RESAMPLES, len(names), 1))
    unseen = weights * (MAX_PLAYERS - 1) / met.sum(axis=1, keepdims=True)
    with threadpool_limits(1):  # threads make thousands of small solves far slower
        fits = [[fit(one + _LEAST_WINS, means) for one in wins[1:] + more] for more in (0, unseen)]
    ends = np.quantile(fits, [TAIL, 1 - TAIL], axis=1, method="weibull")
    figures = _ELO_POINTS * np.array([means, ends[0].min(axis=0), ends[1].max(axis=0)])
    ratings = [
        Rating(name, Estimate(mean, min(low, mean), max(high, mean)))
        for name, (mean, low, high) in zip(names, figures.T.tolist(), strict=True)
    ]
    return sorted(ratings, key=lambda entry: -round(entry.rating.mean, 6))
