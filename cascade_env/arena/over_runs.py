"""The one way to average a figure over a few training runs, with its 95% interval."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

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


def with_luck(over_runs: Estimate, luck: Estimate) -> Estimate:
    """Add the luck of the deals, which training runs on the same deals cannot show by differing.

    Each end's distance from the estimate is the root of the sum of the two distances' squares.
    """
    centre = over_runs.mean
    low = centre - math.hypot(centre - over_runs.low, luck.mean - luck.low)
    return Estimate(
        centre, low, centre + math.hypot(over_runs.high - centre, luck.high - luck.mean)
    )


def with_deals(over_runs: Estimate, by_deal: np.ndarray, most: float) -> Estimate:
    """`with_luck`, from the runs' (runs, deals) results, which lie from 0 to `most`."""
    means = by_deal.mean(axis=0)
    both = with_luck(over_runs, Sample.of(means).bounded(0, most))
    return Estimate(both.mean, *np.clip([both.low, both.high], 0, most).tolist())


def _trimmed(values: Sequence[float], cut: int) -> Estimate:
    """The mean without the `cut` lowest and highest, and a t interval from winsorised values."""
    from scipy.special import stdtrit

    kept = sorted(values)[cut : len(values) - cut]
    centre, freedom, half = fmean(kept), len(kept) - 1, math.nan
    if freedom:
        squares = len(values) * np.var(np.clip(values, kept[0], kept[-1]))
        half = float(stdtrit(freedom, 1 - TAIL)) * math.sqrt(squares / (len(kept) * freedom))
    return Estimate(centre, centre - half, centre + half)
