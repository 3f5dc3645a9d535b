"""Estimates with their 95% intervals, and the limits of what chance alone explains."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

Kind = Literal["rate", "count", "mean"]

# Spread below this is rounding error, and correlates with anything.
_LEAST_SPREAD = 1e-9

# Three standard deviations, as control charts have it.
_CONTROL_TAIL = 0.00135
# The lower tail of a 99.8% interval.
_BEYOND_CHANCE = 0.001
# A few procedures may agree by luck, or by rounding, so they are taken to vary at least as usual:
# polyp counts with twice their mean as variance, and withdrawals by a quarter of their length.
LEAST_DISPERSION = 2.0
LEAST_RELATIVE_SPREAD = 0.25
# With fewer expected than this, an event is rare, and the normal curve says little of it.
_FEWEST_EXPECTED = 5


# A large unit's page makes tens of thousands of these two, and freezing them triples the cost.
@dataclass(slots=True, unsafe_hash=True)
class Sums:
    """All that is needed of a set of values."""

    n: int = 0
    total: float = 0.0
    squares: float = 0.0

    def __add__(self, other: Self) -> "Sums":
        return Sums(self.n + other.n, self.total + other.total, self.squares + other.squares)

    @property
    def mean(self) -> float:
        return self.total / self.n

    @property
    def misses(self) -> "Sums":
        """Of a rate: the same procedures, with yes and no exchanged."""
        return Sums(self.n, self.n - self.total, self.n - self.total)

    @property
    def variance(self) -> float:
        """Between procedures. Needs two of them."""
        return max(self.squares - self.total**2 / self.n, 0.0) / (self.n - 1)


@dataclass
class Estimate:
    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0


@lru_cache
def _z(confidence: float) -> float:
    return float(scipy.special.ndtri(0.5 + confidence / 2))


@lru_cache(maxsize=4096)
def _t(n: int, confidence: float = 0.95) -> float:
    return float(scipy.special.stdtrit(n - 1, 0.5 + confidence / 2))


def wilson(sums: Sums, confidence: float = 0.95) -> Estimate:
    if not sums.n:
        return Estimate()
    n, hits, mean, z = sums.n, sums.total, sums.mean, _z(confidence)
    centre = (hits + z * z / 2) / (n + z * z)
    spread = z * math.sqrt(hits * (1 - mean) + z * z / 4) / (n + z * z)
    return Estimate(mean, centre - spread if hits else 0.0, centre + spread if hits < n else 1.0, n)


def mean_interval(sums: Sums, most: float = math.inf, confidence: float = 0.95) -> Estimate:
    """Student's t, for a measure that lies between 0 and `most`. One value gives no interval."""
    if sums.n < 2:
        return Estimate(sums.mean if sums.n else None, n=sums.n)
    mean, spread = sums.mean, _t(sums.n, confidence) * math.sqrt(sums.variance / sums.n)
    return Estimate(mean, max(mean - spread, 0.0), min(mean + spread, most), sums.n)


def count_interval(sums: Sums) -> Estimate:
    """For a mean count: the exact Poisson interval, widened by the variance between procedures.

    Unlike t it follows the skew of counts, and stays open when every count is the same.
    """
    if sums.n < 2:
        return Estimate(sums.mean if sums.n else None, n=sums.n)
    # The dispersion is itself an estimate, which costs as much as t costs over z.
    doubt = (_t(sums.n) / _z(0.95)) ** 2
    dispersion = max(doubt * sums.variance / sums.mean, 1.0) if sums.total else 1.0
    events, scale = sums.total / dispersion, dispersion / sums.n
    low = float(scipy.special.gammaincinv(events, 0.025)) * scale if events else 0.0
    return Estimate(
        sums.mean, low, float(scipy.special.gammaincinv(events + 1, 0.975)) * scale, sums.n
    )


def estimate(kind: Kind, sums: Sums, most: float = math.inf) -> Estimate:
    if kind == "mean":
        return mean_interval(sums, most)
    return wilson(sums) if kind == "rate" else count_interval(sums)


def pearson(x: ArrayLike, y: ArrayLike, means_removed: int = 1) -> Estimate:
    """With Fisher's interval. Each group mean taken out of the values costs one physician."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    freedom = len(x) - 2 - means_removed
    if freedom < 1 or min(x.std(), y.std()) < _LEAST_SPREAD:
        return Estimate(n=len(x))
    r = float(np.corrcoef(x, y)[0, 1])
    centre = math.atanh(min(max(r, -1 + 1e-12), 1 - 1e-12))
    spread = float(scipy.special.ndtri(0.975)) / math.sqrt(freedom)
    return Estimate(r, math.tanh(centre - spread), math.tanh(centre + spread), len(x))


def below_beyond_chance(kind: Kind, sums: Sums, level: float) -> bool:
    """Whether the whole 99.8% interval is below the level, however few the procedures."""
    if not sums.n or sums.mean >= level:
        return False
    if kind == "mean":
        high = mean_interval(sums, confidence=0.998).high
        usual = (
            -scipy.special.ndtri(_BEYOND_CHANCE) * LEAST_RELATIVE_SPREAD * level / math.sqrt(sums.n)
        )
        return high is not None and bool(max(high, sums.mean + usual) < level)
    # Wilson's interval alone would flag one missed cecum in one procedure.
    if kind == "rate" and (wilson(sums, 0.998).high or 0) >= level:
        return False
    dispersion = sums.variance / sums.mean if sums.n > 1 and sums.total else 0.0
    return total_is_beyond_chance(kind, sums.n, sums.total, sums.n * level, dispersion)


def rare_misses_may_be_chance(sums: Sums, level: float) -> bool:
    """By the exact tail. Wilson puts 99 of 100 below 99.9%, where luck puts one in ten."""
    rare = sums.n * (1 - level) < _FEWEST_EXPECTED
    return rare and bool(scipy.special.bdtr(round(sums.total), sums.n, level) >= 0.025)


def total_is_beyond_chance(
    kind: Kind, n: int, total: float, expected: float, dispersion: float
) -> bool:
    """By the exact lower tail. A count's `dispersion` is its variance over its mean."""
    if kind == "rate":
        return bool(scipy.special.bdtr(round(total), n, min(expected / n, 1)) < _BEYOND_CHANCE)
    dispersion = max(dispersion, LEAST_DISPERSION)
    tail = scipy.special.betainc(expected / (dispersion - 1), round(total) + 1, 1 / dispersion)
    return bool(tail < _BEYOND_CHANCE)  # of a negative binomial


def ratio_limits(kind: Kind, precision: float, confidence: float) -> tuple[float, float]:
    """Limits of observed over expected, where precision is expected squared over its variance.

    Totals of overdispersed counts are skewed, so theirs come from a gamma distribution.
    """
    if kind == "count":
        tails = 0.5 - confidence / 2, 0.5 + confidence / 2
        low, high = scipy.special.gammaincinv(precision, tails).tolist()
        return low / precision, high / precision
    spread = _z(confidence) / math.sqrt(precision)
    return max(1 - spread, 0.0), 1 + spread


def exact_ratio_limits(rate: float, precision: float, confidence: float) -> tuple[float, float]:
    """Likewise, from the binomial tails, for a rate that may be close to 0 or to 1.

    By the normal curve, two complications where 0.3 were expected would be beyond chance.
    """
    n, tail = precision * (1 - rate) / rate, 0.5 - confidence / 2

    def fewest(share: float) -> float:
        return 0.0 if (1 - share) ** n >= tail else float(scipy.special.bdtrik(tail, n, share))

    return fewest(rate) / (n * rate), (n - fewest(1 - rate)) / (n * rate)


def control_limits(kind: Kind, whole: Sums, n: int, most: float) -> tuple[float, float] | None:
    """Limits for the mean of n procedures, if they are drawn from the same process as `whole`."""
    if whole.n < 2 or not whole.variance:
        return None
    tails = [_CONTROL_TAIL, 1 - _CONTROL_TAIL]
    if kind == "rate":
        low, high = scipy.stats.binom.ppf(tails, n, whole.mean) / n
    elif kind == "mean":
        low, high = scipy.stats.norm.ppf(tails, whole.mean, math.sqrt(whole.variance / n))
    elif whole.variance > whole.mean:
        success = whole.mean / whole.variance
        low, high = (
            scipy.stats.nbinom.ppf(tails, n * whole.mean * success / (1 - success), success) / n
        )
    else:
        low, high = scipy.stats.poisson.ppf(tails, n * whole.mean) / n
    return max(float(low), 0.0), min(float(high), most)
