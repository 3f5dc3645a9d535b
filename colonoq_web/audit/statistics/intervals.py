"""Estimates with their 95% intervals."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Self

from scipy.special import gammaincinv, ndtri, stdtrit

Kind = Literal["rate", "count", "mean"]


@dataclass(frozen=True)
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
    def variance(self) -> float:
        """Between procedures. Needs two of them."""
        return max(self.squares - self.total**2 / self.n, 0.0) / (self.n - 1)


@dataclass(frozen=True)
class Estimate:
    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0


@lru_cache
def _z(confidence: float) -> float:
    return float(ndtri(0.5 + confidence / 2))


@lru_cache(maxsize=4096)
def _t(n: int, confidence: float = 0.95) -> float:
    return float(stdtrit(n - 1, 0.5 + confidence / 2))


def wilson(sums: Sums, confidence: float = 0.95) -> Estimate:
    if not sums.n:
        return Estimate()
    z = _z(confidence)
    centre = (sums.total + z**2 / 2) / (sums.n + z**2)
    spread = z * math.sqrt(sums.total * (1 - sums.mean) + z**2 / 4) / (sums.n + z**2)
    low = centre - spread if sums.total else 0.0
    high = centre + spread if sums.total < sums.n else 1.0
    return Estimate(sums.mean, low, high, sums.n)


def mean_interval(sums: Sums, most: float = math.inf, confidence: float = 0.95) -> Estimate:
    """Student's t, for a measure that lies between 0 and `most`. One value gives no interval."""
    if sums.n < 2:
        return Estimate(sums.mean if sums.n else None, n=sums.n)
    spread = _t(sums.n, confidence) * math.sqrt(sums.variance / sums.n)
    return Estimate(sums.mean, max(sums.mean - spread, 0.0), min(sums.mean + spread, most), sums.n)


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
    low = float(gammaincinv(events, 0.025)) * scale if events else 0.0
    return Estimate(sums.mean, low, float(gammaincinv(events + 1, 0.975)) * scale, sums.n)


def estimate(kind: Kind, sums: Sums, most: float = math.inf) -> Estimate:
    if kind == "mean":
        return mean_interval(sums, most)
    return wilson(sums) if kind == "rate" else count_interval(sums)
