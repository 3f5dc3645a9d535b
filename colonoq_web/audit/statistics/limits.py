"""How far chance alone takes a total: the limits of funnel plots and control charts."""

import math

from scipy import special, stats

from colonoq_web.audit.statistics.intervals import Kind, Sums

# Three standard deviations, as control charts have it.
_CONTROL_TAIL = 0.00135


def ratio_limits(kind: Kind, precision: float, confidence: float) -> tuple[float, float]:
    """Limits of observed over expected, where precision is expected squared over its variance.

    Totals of overdispersed counts are skewed, so theirs come from a gamma distribution.
    """
    below, above = 0.5 - confidence / 2, 0.5 + confidence / 2
    if kind == "count":
        low, high = (special.gammaincinv(precision, tail) / precision for tail in (below, above))
    else:
        low, high = (1 + special.ndtri(tail) / math.sqrt(precision) for tail in (below, above))
    return max(float(low), 0.0), float(high)


def control_limits(kind: Kind, whole: Sums, n: int, most: float) -> tuple[float, float] | None:
    """Limits for the mean of n procedures, if they are drawn from the same process as `whole`."""
    if whole.n < 2 or not whole.variance:
        return None
    tails = [_CONTROL_TAIL, 1 - _CONTROL_TAIL]
    if kind == "rate":
        low, high = stats.binom.ppf(tails, n, whole.mean) / n
    elif kind == "mean":
        low, high = stats.norm.ppf(tails, whole.mean, math.sqrt(whole.variance / n))
    elif whole.variance > whole.mean:
        success = whole.mean / whole.variance
        low, high = stats.nbinom.ppf(tails, n * whole.mean * success / (1 - success), success) / n
    else:
        low, high = stats.poisson.ppf(tails, n * whole.mean) / n
    return max(float(low), 0.0), min(float(high), most)
