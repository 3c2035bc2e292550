"""Means with 95% intervals, from running sums over independent deals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BeforeValidator

#: The chance left outside each end of an interval.
TAIL = 0.025


def _null_is(value: float) -> BeforeValidator:
    return BeforeValidator(lambda read: value if read is None else read)


#: Floats that JSON holds as null where too few deals leave them unknown or infinite.
Number = Annotated[float, _null_is(math.nan)]
_Low = Annotated[float, _null_is(-math.inf)]
_High = Annotated[float, _null_is(math.inf)]


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. Without enough deals, ends are infinite or all is NaN."""

    mean: Number
    low: _Low
    high: _High

    def times(self, factor: float) -> "Estimate":
        """The same estimate in another unit.

        Args:
            factor: A positive number, such as 100 for per cent.

        Returns:
            The mean and both ends, each multiplied by it.
        """
        return type(self)(self.mean * factor, self.low * factor, self.high * factor)

    def __neg__(self) -> "Estimate":
        return Estimate(-self.mean, -self.high, -self.low)


class Minimum(Estimate):
    """The lowest of several means. It is biased downwards, which its high end allows for."""

    def __eq__(self, other: object) -> bool:
        """It is read back from JSON as a plain `Estimate`, which it still equals."""
        return isinstance(other, Estimate) and vars(self) == vars(other)

    __hash__ = Estimate.__hash__


def point(value: float) -> Estimate:
    """A figure that has no interval."""
    return Estimate(value, math.nan, math.nan)


UNKNOWN = point(math.nan)


class Sample(NamedTuple):
    """Sums of one value per deal. Values count whole `1 / unit`s, so that means are exact."""

    size: float
    total: float
    squares: float
    unit: float = 1

    @classmethod
    def of(cls, values: Sequence[float] | np.ndarray, unit: float = 1) -> "Sample":
        return cls(len(values), float(np.sum(values)), float(np.square(values).sum()), unit)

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


def mean_of_strata(
    strata: Sequence[Sample], least: float, most: float, tail: float = TAIL
) -> Estimate:
    """The mean of independent samples' means, for values in [least, most].

    They are taken as one sample with that mean and its variance, so the interval allows for one
    unseen deal in all, where `mean_of` allows for one in each.
    """
    count = len(strata)
    if count < 2 or min(one.size for one in strata) < 2:
        return mean_of([one.bounded(least, most, tail) for one in strata])
    sizes, totals, squares, units = np.transpose(strata)
    variances = (squares - totals**2 / sizes) / (units**2 * (sizes - 1))
    mean, variance = (totals / (sizes * units)).mean(), (variances / sizes).sum() / count**2
    size = count**2 / (1 / sizes).sum()
    pooled = Sample(size, size * mean, size * mean**2 + size * (size - 1) * variance)
    return pooled.bounded(least, most, tail)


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
