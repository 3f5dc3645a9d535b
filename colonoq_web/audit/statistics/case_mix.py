"""What each physician would be expected to find, given their patients' age, sex and indication."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from colonoq_web.audit.statistics.intervals import Kind

_Numbers = NDArray[np.float64]

# Procedures' worth of the overall mean, spread over the strata, so that a rare category with no
# findings gets a small expectation rather than none.
_PRIOR_PROCEDURES = 2.0
# Someone whose kind of patient nobody else sees is compared mostly with themselves. Their limits
# must not close in on the little that is left.
_LEAST_VARIANCE_SHARE = 0.1
_LEAST_RATE = 1e-6  # or a rate could have no variance


class Stratum(NamedTuple):
    age: float | None
    sex: str
    indication: str


@dataclass(frozen=True)
class Expectation:
    n: int
    observed: float
    expected: float
    variance: float  # of observed less expected, for a physician who is just like the others

    @property
    def precision(self) -> float:
        return self.expected**2 / self.variance


class CaseMix:
    """A logistic model of a rate, or a negative binomial model of a count.

    `sums` holds n, total and squares, each shaped (physicians, strata).
    """

    def __init__(
        self,
        kind: Kind,
        physicians: Sequence[int],
        strata: Sequence[Stratum],
        sums: Sequence[_Numbers],
    ) -> None:
        rows, columns = (np.flatnonzero(sums[0].sum(axis)).tolist() for axis in (1, 0))
        self._kind, self._physicians = kind, [physicians[row] for row in rows]
        self._n, self._total, self._squares = (each.take(columns, 1).take(rows, 0) for each in sums)
        self._design = _design([strata[column] for column in columns], self._n.sum(axis=0))
        self._overdispersion = 0.0
        self._means = self._fit()
        if kind == "count":
            self._overdispersion = self._overdispersion_within_physicians()
            self._means = self._fit()

    @staticmethod
    def can_fit(kind: Kind, sums: Sequence[_Numbers]) -> bool:
        n, total = sums[0].sum(axis=1), sums[1].sum()
        varies = total > 0 and (kind == "count" or total < n.sum())
        return bool(varies and np.count_nonzero(n) > 1)

    def expectations(self) -> dict[int, Expectation]:
        """A physician's own findings pull the fit towards them, and more so in a small unit.

        So the variance is that of the total, less g' inverse(I) g, where I is the information of
        the fit and g the gradient of the physician's expected total.
        """
        n, mean, design = self._n, self._means, self._design
        growth = self._overdispersion if self._kind == "count" else -1.0
        variance = mean * (1 + growth * mean)  # of one procedure
        slope = mean if self._kind == "count" else variance
        information = (design.T * n.sum(axis=0) * slope**2 / variance) @ design
        own, gradient = n @ variance, (n * slope) @ design
        fitted = ((gradient @ np.linalg.pinv(information, hermitian=True)) * gradient).sum(axis=1)
        left = np.maximum(own - fitted, _LEAST_VARIANCE_SHARE * own)
        rows = np.column_stack([n.sum(axis=1), self._total.sum(axis=1), n @ mean, left])
        return {
            who: Expectation(int(row[0]), *row[1:])
            for who, row in zip(self._physicians, rows.tolist(), strict=True)
        }

    def _fit(self) -> _Numbers:
        n, total = self._n.sum(axis=0), self._total.sum(axis=0)
        prior = _PRIOR_PROCEDURES / len(n)
        means: _Numbers = (total + prior * total.sum() / n.sum()) / (n + prior)
        if self._design.shape[1] < len(n):
            if self._kind == "rate":
                means = _fitted_rates(self._design, means, n + prior)
            else:
                means = _fitted_counts(self._design, means, n + prior, self._overdispersion)
        # Expected and observed then agree over the whole unit, so the funnel is centred on 1.
        if self._kind == "count":
            means = means * total.sum() / (means @ n)
        return means

    def _overdispersion_within_physicians(self) -> float:
        """The alpha in variance = mean + alpha * mean**2, by moments.

        It is measured around each physician's own level, or else real differences between
        physicians would widen the limits that are there to show them.
        """
        n, total = self._n, self._total
        mean = np.outer(total.sum(axis=1) / (n @ self._means), self._means)
        residual = (self._squares - 2 * mean * total + n * mean**2).sum()
        unbiased = residual * n.sum() / max(n.sum() - len(n), 1)
        return max(float((unbiased - (n * mean).sum()) / (n * mean**2).sum()), 0.0)


def _fitted_counts(design: _Numbers, means: _Numbers, n: _Numbers, alpha: float) -> _Numbers:
    # statsmodels brings pandas, and only the funnels need either.
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    family = families.NegativeBinomial(alpha=alpha) if alpha else families.Poisson()
    with warnings.catch_warnings(action="ignore"):  # It takes a close fit for separation.
        fitted: _Numbers = GLM(means, design, family, var_weights=n).fit().fittedvalues
    return fitted


def _fitted_rates(design: _Numbers, rates: _Numbers, n: _Numbers) -> _Numbers:
    """Within a trust region, since the plain Newton steps of a GLM diverge on a rare event."""
    expit = scipy.special.expit

    def loss(weights: _Numbers) -> tuple[float, _Numbers]:
        odds = design @ weights
        gradient = (n * (expit(odds) - rates)) @ design
        return float(n @ (np.logaddexp(0, odds) - rates * odds)), gradient

    def curvature(weights: _Numbers) -> _Numbers:
        odds = design @ weights
        information: _Numbers = (design.T * (n * expit(odds) * expit(-odds))) @ design
        return information

    # The design's columns are orthonormal, so this start gives everyone the overall rate.
    start = design.sum(axis=0) * scipy.special.logit(np.average(rates, weights=n))
    options = {"gtol": 1e-6, "initial_trust_radius": len(n) ** 0.5}
    found = scipy.optimize.minimize(
        loss, start, method="trust-exact", jac=True, hess=curvature, options=options
    )
    fitted: _Numbers = expit(design @ found.x).clip(_LEAST_RATE, 1 - _LEAST_RATE)
    return fitted


def _design(strata: list[Stratum], n: _Numbers) -> _Numbers:
    """Independent columns that span a curve in age and a level for each category.

    An unknown value counts as the average patient. With a level of its own, a physician who
    records no indications would be compared with nobody but themselves.
    """
    age = np.array([np.nan if each.age is None else (each.age - 60) / 20 for each in strata])
    columns = [np.ones(len(strata)), age, age**2]
    for labels in ([each.sex for each in strata], [each.indication for each in strata]):
        for level in sorted(set(labels) - {""}):
            columns.append(np.array([float(each == level) if each else np.nan for each in labels]))
    for column in columns:
        known = ~np.isnan(column)
        column[~known] = np.average(column[known], weights=n[known]) if known.any() else 0.0
    basis, strengths, _ = np.linalg.svd(np.array(columns, float).T, full_matrices=False)
    independent: _Numbers = basis[:, strengths > 1e-9 * strengths[0]]
    return independent
