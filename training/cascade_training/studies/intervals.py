"""95% intervals for a figure that each of a few training runs gives."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy.special import stdtrit

from cascade_env.arena.intervals import TAIL, Estimate, Sample


def mean(values: Sequence[float]) -> Estimate:
    """The mean of independent runs, with Student's interval. One run gives no interval."""
    return _trimmed(values, 0)


def iqm(values: Sequence[float]) -> Estimate:
    """The mean of the middle half of the runs, which with fewer than four is their mean.

    Tukey and McLaughlin's interval alone covers 93% with few runs, so it is never narrower here
    than that of the mean.
    """
    middle, whole = _trimmed(values, len(values) // 4), mean(values)
    half = max(middle.high - middle.mean, whole.high - whole.mean)
    return Estimate(middle.mean, middle.mean - half, middle.mean + half)


def with_deals(over_runs: Estimate, by_deal: np.ndarray, most: float) -> Estimate:
    """Add the luck of the deals, which runs that play the same deals cannot show by differing.

    Each end's distance from the estimate is the root of the sum of two squares: that of
    `over_runs`, and that of the arena's interval for the runs' mean on each deal.

    Args:
        over_runs: The estimate from the runs' own means.
        by_deal: (runs, deals) results, from 0 to `most`.
        most: The largest result that a deal can have.
    """
    means, centre = by_deal.mean(axis=0), over_runs.mean
    luck = Sample(len(means), means.sum(), means @ means).bounded(0, most)
    low = centre - math.hypot(centre - over_runs.low, luck.mean - luck.low)
    high = centre + math.hypot(over_runs.high - centre, luck.high - luck.mean)
    return Estimate(centre, *np.clip([low, high], 0, most).tolist())


def _trimmed(values: Sequence[float], cut: int) -> Estimate:
    """The mean without the `cut` lowest and highest, and a t interval from winsorised values."""
    kept = sorted(values)[cut : len(values) - cut]
    centre, freedom, half = fmean(kept), len(kept) - 1, math.nan
    if freedom:
        squares = len(values) * np.var(np.clip(values, kept[0], kept[-1]))
        half = float(stdtrit(freedom, 1 - TAIL)) * math.sqrt(squares / (len(kept) * freedom))
    return Estimate(centre, centre - half, centre + half)
