"""Means with 95% intervals, from running sums over independent deals."""

import math
from dataclasses import dataclass
from typing import NamedTuple

#: The chance left outside each end of an interval.
TAIL = 0.025


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. Without enough deals, ends are infinite or all is NaN."""

    mean: float
    low: float
    high: float

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.mean * factor, self.low * factor, self.high * factor)


_UNKNOWN = Estimate(math.nan, math.nan, math.nan)


class Sample(NamedTuple):
    """Sums of one value per deal. Values count whole `1 / unit`s, so that means are exact."""

    size: float
    total: float
    squares: float
    unit: float = 1

    def unbounded(self) -> Estimate:
        """Student's t interval."""
        from scipy.special import stdtrit

        size, total, squares, unit = map(float, self)
        if size == 0:
            return _UNKNOWN
        mean, half = total / (size * unit), math.inf
        if size > 1:
            variance = max(squares - total * total / size, 0) / (size - 1)
            half = float(stdtrit(size - 1, 1 - TAIL)) * math.sqrt(variance / size) / unit
        return Estimate(mean, mean - half, mean + half)

    def bounded(self, least: float, most: float, tail: float = TAIL) -> Estimate:
        """An interval for values in [least, most] that never trusts a run of equal values.

        Half a deal is added at each bound, and the interval is that of the beta distribution with
        the mean and variance of the Bayesian bootstrap. For plain wins and losses this is the
        Jeffreys interval, and with many deals it tends to Student's. Where the total is within one
        deal of a bound, the interval reaches that bound: it would miss too often otherwise.
        """
        from scipy.special import betaincinv

        size, total, squares, unit = map(float, self)
        if size == 0:
            return _UNKNOWN
        mean, span = total / (size * unit), most - least
        first = (size * (mean - least) / span + 0.5) / (size + 1)
        about_least = squares / unit**2 - 2 * least * size * mean + size * least**2
        second = (about_least / span**2 + 0.5) / (size + 1)
        weight = first * (1 - first) * (size + 2) / (second - first**2) - 1
        low, high = (
            least + span * float(betaincinv(first * weight, (1 - first) * weight, chance))
            for chance in (tail, 1 - tail)
        )
        above = size * (mean - least) / span
        low = float(least) if above < 1 + 1e-9 else min(low, mean)
        high = float(most) if size - above < 1 + 1e-9 else max(high, mean)
        return Estimate(mean, low, high)
