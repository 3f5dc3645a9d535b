"""How well two measurements of one thing agree, with intervals that hold for few procedures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from colonoq_web.audit.statistics.intervals import Estimate, Sums, wilson

# With fewer, the spread is so uncertain that limits would say nothing.
FEWEST_FOR_LIMITS = 5


@dataclass(frozen=True)
class Agreement:
    """Bland and Altman's summary of paired differences."""

    mean: Estimate
    limits: tuple[float, float] | None  # between which 95% of further differences should lie
    close: Estimate  # the share within the margin


def agreement(differences: Sequence[float], *, margin: float, resolution: float) -> Agreement:
    """`resolution` is the step to which the coarser of the two measurements is rounded."""
    values = np.asarray(differences, float)
    sums = Sums(len(values), float(values.sum()), float((values**2).sum()))
    close, limits = int((np.abs(values) <= margin).sum()), None
    if sums.n >= FEWEST_FOR_LIMITS:
        # A prediction interval. The usual 1.96 standard deviations are its limit for a large n.
        reach = _t(sums.n) * _deviation(sums, resolution) * math.sqrt(1 + 1 / sums.n)
        limits = sums.mean - reach, sums.mean + reach
    return Agreement(mean_difference(sums, resolution), limits, wilson(Sums(sums.n, close, close)))


def mean_difference(sums: Sums, resolution: float) -> Estimate:
    """With Student's interval. One difference gives none."""
    if sums.n < 2:
        return Estimate(sums.mean if sums.n else None, n=sums.n)
    reach = _t(sums.n) * _deviation(sums, resolution) / math.sqrt(sums.n)
    return Estimate(sums.mean, sums.mean - reach, sums.mean + reach, sums.n)


def side_beyond_chance(sums: Sums, *, margin: float, usual_deviation: float) -> int:
    """1 or -1 if the mean's whole 99.8% interval is above the margin or below its negative, else 0.

    A few differences may be alike by luck, so they are taken to vary at least as usual.
    """
    if sums.n < 2:
        return 0
    own = _t(sums.n, 0.998) * math.sqrt(sums.variance)
    reach = max(own, float(scipy.special.ndtri(0.999)) * usual_deviation) / math.sqrt(sums.n)
    return int(math.copysign(1, sums.mean)) if abs(sums.mean) - reach > margin else 0


def clustered_share(counts: Sequence[tuple[int, int]]) -> Estimate:
    """From each procedure's hits and trials. The polyps of one procedure tend to share their fate.

    It is Wilson's interval at the number of independent trials that the spread between procedures
    is worth, reduced because that spread is itself an estimate (after Korn and Graubard).
    """
    hits, trials = np.array([each for each in counts if each[1]], float).reshape(-1, 2).T
    if not (n := int(trials.sum())):
        return Estimate()
    share = float(hits.sum() / n)
    if len(trials) < 2:
        return Estimate(share, n=n)
    worth = least = _worth_if_alike(trials)
    if (variance := _jackknife_variance(hits, trials)) > 0:
        doubt = (_t(len(trials)) / float(scipy.special.ndtri(0.975))) ** 2
        worth = max(min(share * (1 - share) / variance, n) / doubt, least)
    rounded = round(worth)
    return replace(wilson(Sums(rounded, share * rounded)), value=share, n=n)


def clustered_mean(groups: Sequence[Sequence[float]], resolution: float) -> Estimate:
    """Of all the values, given by procedure. The interval counts procedures, and not values."""
    if not (groups := [each for each in groups if each]):
        return Estimate()
    totals, sizes = np.array([(sum(each), len(each)) for each in groups], float).T
    mean, n = float(totals.sum() / sizes.sum()), int(sizes.sum())
    if len(groups) < 2:
        return Estimate(mean, n=n)
    variance = max(_jackknife_variance(totals, sizes), resolution**2 / 12 / n)
    # A procedure with many polyps outweighs the others, which leaves fewer to judge the spread by.
    reach = _t(max(_worth_if_alike(sizes), 2)) * math.sqrt(variance)
    return Estimate(mean, mean - reach, mean + reach, n)


def _worth_if_alike(sizes: np.ndarray) -> float:
    """In independent values, if those of each procedure are all the same (Kish's formula)."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def _jackknife_variance(totals: np.ndarray, sizes: np.ndarray) -> float:
    """Of the ratio of their sums, by leaving out one procedure at a time."""
    without = (totals.sum() - totals) / (sizes.sum() - sizes)
    return float((len(sizes) - 1) * without.var()) if np.ptp(without) > 1e-12 else 0.0


def _deviation(sums: Sums, resolution: float) -> float:
    """At least what rounding alone would cause, so that equal differences prove no precision."""
    return math.sqrt(max(sums.variance, resolution**2 / 12))


def _t(n: float, confidence: float = 0.95) -> float:
    return float(scipy.special.stdtrit(n - 1, 0.5 + confidence / 2))
