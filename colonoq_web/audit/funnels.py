"""Funnel plots: each physician's findings against what their case mix leads one to expect."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product, starmap

import numpy as np

from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.mirror.columns import Columns
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.case_mix import CaseMix, Expectation, Stratum
from colonoq_web.audit.statistics.intervals import (
    exact_ratio_limits,
    ratio_limits,
    total_is_beyond_chance,
)
from colonoq_web.audit.tallies import MOST_UNKNOWN_SHARE, Grid, Tally, as_tallies, distinct
from colonoq_web.procedures.models import Physician

FUNNEL_INDICATORS = ("ppc", "adr")
_AGE_BAND_YEARS = 5
_CURVE_POINTS = 40
_ROUNDING = 1e-9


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
    flagged: bool  # beyond the 99.8% limit on the wrong side
    # Eligible procedures that are not in n. None in a signed-off audit that did not count them.
    unknown: int | None = None
    undecided: bool = False  # whether a flag hangs on outcomes that are unknown

    @property
    def in_doubt(self) -> bool:
        """Whether unknown outcomes could move it far. A flag holds however they fall."""
        unknown = self.unknown or 0
        much = unknown > MOST_UNKNOWN_SHARE * (self.n + unknown)
        return not self.flagged and (self.undecided or much)


@dataclass(frozen=True)
class Funnel:
    key: str
    label: str
    points: list[FunnelPoint]
    # Each is a weight, then the lower 99.8%, lower 95%, upper 95% and upper 99.8% limits.
    curve: list[tuple[float, float, float, float, float]]
    local: bool = False  # Then its flags do not make a physician need attention.
    higher_is_better: bool = True

    @classmethod
    def of(
        cls,
        indicator: Indicator,
        points: Iterable[FunnelPoint] = (),
        curve: Iterable[tuple[float, float, float, float, float]] = (),
    ) -> "Funnel":
        key, label, higher_is_better = indicator.key, indicator.label, indicator.higher_is_better
        return cls(key, label, [*points], [*curve], indicator.local, higher_is_better)


def funnels_of(
    selection: Selection, *, local_too: bool = False, only: Physician | None = None
) -> list[Funnel]:
    """Those that can make a physician need attention, and then perhaps the local measures'.

    With `only`, they are fitted to everyone all the same, but hold that physician's point alone.
    """
    usual = [selection.indicators[key] for key in FUNNEL_INDICATORS]
    local = [each for each in selection.indicators.values() if each.local and local_too]
    return _funnels(selection, usual + local, only)


def local_funnels_of(selection: Selection, keys: Collection[str] | None = None) -> list[Funnel]:
    """Of every local measure, or of those among these keys."""
    local = [each for each in selection.indicators.values() if each.local]
    return _funnels(selection, [each for each in local if keys is None or each.key in keys])


def _funnels(
    selection: Selection, indicators: list[Indicator], only: Physician | None = None
) -> list[Funnel]:
    if not indicators:
        return []
    grid = _by_physician_and_stratum(selection.columns)
    shown = [only.pk] if only else grid.physicians
    names = dict(Physician.objects.filter(pk__in=shown).values_list("pk", "name"))
    return [_funnel(selection, each, grid, names) for each in indicators]


def _funnel(
    selection: Selection, indicator: Indicator, grid: Grid[Stratum], names: dict[int, str]
) -> Funnel:
    """It has no points where there is nothing to compare: one physician, or no findings."""
    outcomes = indicator.of(selection.columns).where_recorded()
    counted = grid.sums(outcomes.known)
    if not CaseMix.can_fit(indicator.kind, counted):
        return Funnel.of(indicator)
    expected = CaseMix(indicator.kind, grid.physicians, grid.labels, counted).expectations()
    by_row = as_tallies(outcomes.sums_in(grid.rows, len(grid.physicians)))
    tallies = dict(zip(grid.physicians, by_row, strict=True))
    unit = sum((tallies[who] for who in expected), Tally())
    per_procedure = sum(each.precision for each in expected.values()) / unit.known.n
    fewest = selection.profile.fewest_for_verdict
    points = []
    for who in filter(expected.__contains__, names):
        own = tallies[who]
        findings = Findings(indicator, expected[who], own, partial(_level, own, unit))
        points.append(point_of(who, names[who], findings, per_procedure, fewest))
    weights = [each.precision / per_procedure for each in expected.values()]
    curve = []
    for weight in np.geomspace(0.7 * min(weights), 1.1 * max(weights), _CURVE_POINTS).tolist():
        lowest, highest = _limits(indicator, unit.known.mean, weight * per_procedure, 0.998)
        low, high = _limits(indicator, unit.known.mean, weight * per_procedure, 0.95)
        curve.append((weight, lowest, low, high, highest))
    return Funnel.of(indicator, points, curve)


def _limits(
    indicator: Indicator, mean: float, precision: float, confidence: float
) -> tuple[float, float]:
    if indicator.local:
        return exact_ratio_limits(min(mean, 1 - _ROUNDING), precision, confidence)
    return ratio_limits(indicator.kind, precision, confidence)


def _by_physician_and_stratum(procedures: Columns) -> Grid[Stratum]:
    bands, band = distinct(np.fmax(np.floor(procedures["age"] / _AGE_BAND_YEARS), -1))
    ages = [None if each < 0 else (each + 0.5) * _AGE_BAND_YEARS for each in bands]
    (sexes, sex), (indications, why) = procedures.labels("sex"), procedures.labels("indication")
    strata = [*starmap(Stratum, product(ages, sexes, indications))]
    return Grid(procedures, strata, (band * len(sexes) + sex) * len(indications) + why)


def _level(own: Tally, unit: Tally, own_hits: bool, others_hits: bool) -> float:
    gained = own.unknown.total * own_hits
    by_others = (unit.unknown.total - own.unknown.total) * others_hits
    return (unit.known.total + gained + by_others) / unit.eligible / unit.known.mean


@dataclass(frozen=True)
class Findings:
    """One physician's, among others'."""

    indicator: Indicator
    fitted: Expectation  # of the procedures whose outcome is known
    own: Tally
    # The factor on what is expected, by whether their own and others' unknown outcomes are hits.
    level: Callable[[bool, bool], float]

    def supposing(self, *, own_hits: bool, others_hits: bool) -> Expectation:
        """With every unknown outcome a hit or a miss, in patients like the known ones."""
        fitted, own, level = self.fitted, self.own, self.level(own_hits, others_hits)
        gained = own.unknown.total * own_hits
        before = fitted.expected / fitted.n
        after, dispersion = before * level, fitted.variance / fitted.expected
        if self.indicator.local:  # Its limits are binomial, so its variance must stay so.
            after = min(after, 1 - _ROUNDING)
            dispersion *= (1 - after) / max(1 - before, _ROUNDING)
        else:  # Procedures without findings add to the variance what they take from the mean.
            dispersion += max(before - after, 0)
        expected = after * own.eligible
        return Expectation(own.eligible, fitted.observed + gained, expected, dispersion * expected)

    def limits(self, found: Expectation, confidence: float) -> tuple[float, float]:
        return _limits(self.indicator, found.expected / found.n, found.precision, confidence)

    def is_beyond(self, found: Expectation, side: int, confidence: float) -> bool:
        on_that_side = side * (found.observed - found.expected) > 0
        return on_that_side and _side(found, self.limits(found, confidence)) == side


def _side(found: Expectation, limits: tuple[float, float]) -> int:
    """-1 below the limits, 0 within them, 1 above."""
    ratio = found.observed / found.expected
    return (ratio > limits[1] * (1 + _ROUNDING)) - (ratio < limits[0])


def _position(
    findings: Findings, limits: dict[float, tuple[float, float]], fewest: int
) -> tuple[str, bool, bool]:
    """In words; whether it is flagged; and whether that cannot be told.

    A place outside the limits must hold however the unknown outcomes fall, colleagues' too.
    """
    confidence = 0.998 if _side(findings.fitted, limits[0.998]) else 0.95
    side = _side(findings.fitted, limits[confidence])
    position = "Within the limits"
    if side:
        position = f"{'Below' if side < 0 else 'Above'} the {100 * confidence:g}% limit"
    indicator = findings.indicator
    wrong_side = -1 if indicator.higher_is_better else 1
    alarming = side == wrong_side and confidence == 0.998
    if not alarming and findings.own.unknown.n:
        all_bad = findings.supposing(own_hits=wrong_side > 0, others_hits=wrong_side > 0)
        if findings.is_beyond(all_bad, wrong_side, 0.998):
            return f"{position}, but too much is unknown to rule out a flag", False, True
    if not side:
        return position, False, False
    found = findings.supposing(own_hits=side < 0, others_hits=side > 0)
    if not findings.is_beyond(found, side, confidence):
        return f"{position}, but unknown outcomes could explain that", False, alarming
    # Unless they are exact, the limits are smooth, and a small total is not.
    if alarming and found.n < fewest and not indicator.local:
        dispersion = found.variance / found.expected
        observed, expected = found.observed, found.expected
        if not total_is_beyond_chance(indicator.kind, found.n, observed, expected, dispersion):
            return f"{position}, but too few procedures to judge", False, False
    return position, alarming, False


def point_of(
    physician_id: int, name: str, findings: Findings, per_procedure: float, fewest: int
) -> FunnelPoint:
    own = findings.fitted
    limits = {confidence: findings.limits(own, confidence) for confidence in (0.95, 0.998)}
    position, flagged, undecided = _position(findings, limits, fewest)
    return FunnelPoint(
        id=physician_id,
        name=name,
        n=own.n,
        observed=own.observed,
        expected=own.expected,
        ratio=own.observed / own.expected,
        weight=own.precision / per_procedure,
        limits_95=limits[0.95],
        limits_998=limits[0.998],
        position=position,
        flagged=flagged,
        unknown=findings.own.unknown.n,
        undecided=undecided,
    )
