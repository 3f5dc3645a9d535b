"""Funnel plots: each physician's findings against what their case mix leads one to expect."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product, starmap

import numpy as np

from colonoq_web.audit.grouping import Grid, distinct
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.mirror.columns import Columns
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.case_mix import CaseMix, Expectation, Stratum
from colonoq_web.audit.statistics.limits import ratio_limits
from colonoq_web.procedures.models import Physician

FUNNEL_INDICATORS = ("ppc", "adr")
_AGE_BAND_YEARS = 5
_CURVE_POINTS = 40


@dataclass(frozen=True)
class FunnelPoint:
    id: int
    name: str
    n: int
    observed: float
    expected: float
    ratio: float
    # The number of average procedures that would give as precise a ratio as this physician's.
    weight: float
    limits_95: tuple[float, float]
    limits_998: tuple[float, float]
    position: str
    flagged: bool


@dataclass(frozen=True)
class Funnel:
    key: str
    label: str
    points: list[FunnelPoint]
    # Each is a weight, then the lower 99.8%, lower 95%, upper 95% and upper 99.8% limits.
    curve: list[tuple[float, float, float, float, float]]


def funnels_of(selection: Selection) -> list[Funnel]:
    return funnels_among(selection, selection.columns, FUNNEL_INDICATORS)


def funnels_among(selection: Selection, procedures: Columns, keys: Iterable[str]) -> list[Funnel]:
    grid = _by_physician_and_stratum(procedures)
    return [_funnel(selection, selection.indicators[key], procedures, grid) for key in keys]


def _funnel(
    selection: Selection, indicator: Indicator, procedures: Columns, grid: Grid[Stratum]
) -> Funnel:
    """It has no points where there is nothing to compare: one physician, or no findings."""
    counted = grid.sums(indicator.of(procedures))
    if not CaseMix.can_fit(indicator.kind, counted):
        return Funnel(indicator.key, indicator.label, [], [])
    case_mix = partial(CaseMix, indicator.kind, grid.physicians, grid.labels)
    expected = at_best = case_mix(counted).expectations()
    # Leaving out the procedures that await pathology lowers a physician's own rate, and so the
    # unit's. Counting them all as findings is the kindest reading of both.
    if (pending := indicator.pending_at_best(procedures)).counted.any():
        at_best = case_mix(counted + grid.sums(pending)).expectations()
    everyone = expected.values()
    per_procedure = sum(each.precision for each in everyone) / sum(each.n for each in everyone)
    fewest = selection.profile.fewest_for_verdict
    points = [
        _point(indicator, who, expected[who.pk], at_best[who.pk], per_procedure, fewest)
        for who in Physician.objects.filter(pk__in=expected)
    ]
    weights = [point.weight for point in points]
    curve = []
    for weight in np.geomspace(0.7 * min(weights), 1.1 * max(weights), _CURVE_POINTS).tolist():
        lowest, highest = ratio_limits(indicator.kind, weight * per_procedure, 0.998)
        low, high = ratio_limits(indicator.kind, weight * per_procedure, 0.95)
        curve.append((weight, lowest, low, high, highest))
    return Funnel(indicator.key, indicator.label, points, curve)


def _by_physician_and_stratum(procedures: Columns) -> Grid[Stratum]:
    bands, band = distinct(np.nan_to_num(np.floor(procedures["age"] / _AGE_BAND_YEARS), nan=-1))
    ages = [None if each < 0 else (each + 0.5) * _AGE_BAND_YEARS for each in bands]
    (sexes, sex), (indications, why) = procedures.labels("sex"), procedures.labels("indication")
    strata = [*starmap(Stratum, product(ages, sexes, indications))]
    return Grid(procedures, strata, (band * len(sexes) + sex) * len(indications) + why)


def _point(
    indicator: Indicator,
    physician: Physician,
    own: Expectation,
    at_best: Expectation,
    per_procedure: float,
    fewest: int,
) -> FunnelPoint:
    ratio = own.observed / own.expected
    inner = ratio_limits(indicator.kind, own.precision, 0.95)
    outer = ratio_limits(indicator.kind, own.precision, 0.998)
    position, flagged = "Within the limits", False
    if ratio < outer[0]:
        position = "Below the 99.8% limit"
        lowest_at_best = ratio_limits(indicator.kind, at_best.precision, 0.998)[0]
        if own.n < fewest:
            position += ", but too few procedures to judge"
        elif at_best.observed / at_best.expected >= lowest_at_best:
            position += ", but awaiting pathology"
        else:
            flagged = True
    elif ratio < inner[0]:
        position = "Below the 95% limit"
    elif ratio > inner[1]:
        position = f"Above the {'99.8' if ratio > outer[1] else '95'}% limit"
    return FunnelPoint(
        id=physician.pk,
        name=physician.name,
        n=own.n,
        observed=own.observed,
        expected=own.expected,
        ratio=ratio,
        weight=own.precision / per_procedure,
        limits_95=inner,
        limits_998=outer,
        position=position,
        flagged=flagged,
    )
