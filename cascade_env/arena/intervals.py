"""Means with 95% intervals, from running sums over independent deals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

#: The chance left outside each end of an interval.
TAIL = 0.025


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. Without enough deals, ends are infinite or all is NaN."""

    mean: float
    low: float
    high: float

    def times(self, factor: float) -> "Estimate":
        """The same estimate in another unit.

        Args:
            factor: A positive number, such as 100 for per cent.

        Returns:
            The mean and both ends, each multiplied by it.
        """
        return type(self)(self.mean * factor, self.low * factor, self.high * factor)


class Minimum(Estimate):
    """The lowest of several means. It is biased downwards, which its high end allows for."""


UNKNOWN = Estimate(math.nan, math.nan, math.nan)


class Sample(NamedTuple):
    """Sums of one value per deal. Values count whole `1 / unit`s, so that means are exact."""

    size: float
    total: float
    squares: float
    unit: float = 1

    @classmethod
    def of(cls, values: Sequence[float] | np.ndarray) -> "Sample":
        return cls(len(values), float(np.sum(values)), float(np.square(values).sum()))

    def unbounded(self, unseen: float = 0) -> Estimate:
        """Student's t interval.

        It is too narrow where rare deals carry the mean. With `unseen`, each end is taken as if one
        deal had been that much further out than the mean, on that end's side.
        """
        from scipy.special import stdtrit

        size, total, squares, unit = map(float, self)
        if size == 0:
            return UNKNOWN
        mean, half = total / (size * unit), math.inf
        if size > 1:
            variance = (max(squares - total * total / size, 0) / unit**2 + unseen**2) / (size - 1)
            half = unseen / size + float(stdtrit(size - 1, 1 - TAIL)) * math.sqrt(variance / size)
        return Estimate(mean, mean - half, mean + half)

    def bounded(self, least: float, most: float, tail: float = TAIL) -> Estimate:
        """An interval for values in [least, most] that never trusts a run of equal values.

        Each end is a quantile of the Bayesian bootstrap with one more deal at that end's bound
        (Gaffke, 2005), taken from the beta distribution with its mean and variance. For plain wins
        and losses this is the Clopper-Pearson interval, and with many deals it tends to Student's.
        """
        size, total, squares, unit = map(float, self)
        if size == 0:
            return UNKNOWN
        mean, span = total / (size * unit), most - least

        def reach(bound: float) -> float:
            """How near the true mean can be to `bound`."""
            about = squares / unit**2 - 2 * bound * size * mean + size * bound**2
            return span * _least_mean(size, size * abs(mean - bound) / span, about / span**2, tail)

        return Estimate(mean, min(least + reach(least), mean), max(most - reach(most), mean))


def mean_of(parts: Sequence[Estimate]) -> Estimate:
    """The mean of independent estimates.

    Random errors partly cancel, so the distances to the parts' ends add in squares (Zou and Donner,
    2008). Biases do not cancel, so the distance to the high end of a `Minimum` is added whole.
    """
    if not parts:
        return UNKNOWN
    mean = fmean(part.mean for part in parts)
    below = math.hypot(*(part.mean - part.low for part in parts))
    biased = [part.high - part.mean for part in parts if isinstance(part, Minimum)]
    random = [part.high - part.mean for part in parts if not isinstance(part, Minimum)]
    above = sum(biased) + math.hypot(*random)
    kind = Minimum if biased else Estimate
    return kind(mean, mean - below / len(parts), mean + above / len(parts))


def _least_mean(size: float, total: float, squares: float, tail: float) -> float:
    """The low end for values from 0 to 1."""
    from scipy.special import betaincinv

    first = total / (size + 1)
    variance = (squares / (size + 1) - first**2) / (size + 2)
    if total < 1e-9 or variance <= 0:
        return 0.0
    weight = first * (1 - first) / variance - 1
    if_all_equal = total / size * tail ** (1 / size)  # where the beta falls short with few deals
    return min(float(betaincinv(first * weight, (1 - first) * weight, tail)), if_all_equal)
