from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from colonoq_web.audit.statistics.case_mix import CaseMix, Stratum
from colonoq_web.audit.statistics.intervals import (
    Sums,
    control_limits,
    count_interval,
    mean_interval,
    pearson,
    ratio_limits,
    wilson,
)

pytestmark = pytest.mark.one_database

SEXES = [Stratum(None, "female", ""), Stratum(None, "male", "")]


def sums(values):
    values = np.asarray(values, float)
    return Sums(len(values), values.sum(), values @ values)


@pytest.mark.parametrize(
    ("events", "confidence", "expected"),
    [
        (65, 0.95, (0.55254443, 0.73635752)),
        (1, 0.95, (0.00176743, 0.05448620)),
        (20, 0.95, (0.13336693, 0.28882917)),
        (65, 0.998, (0.49549466, 0.77835406)),
    ],
)
def test_wilson_matches_phe_indicator_methods(events, confidence, expected):
    found = wilson(Sums(100, events, events), confidence)
    assert (found.low, found.high) == pytest.approx(expected, abs=1e-8)


def test_counts_that_vary_less_than_poisson_get_funnelplotr_s_exact_limits():
    found = count_interval(sums([1] * 15))
    assert (found.low, found.high) == pytest.approx((0.5596924, 1.649348), abs=1e-6)


@given(st.lists(st.integers(20, 40), min_size=8, max_size=50).filter(lambda v: len(set(v)) > 1))
def test_a_means_interval_is_students(values):
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (mean_interval(sums(values)).low, mean_interval(sums(values)).high) == pytest.approx(
        expected
    )


@given(st.lists(st.integers(0, 12), min_size=2, max_size=40))
def test_an_interval_holds_its_value_and_is_never_a_point(counts):
    for found in (count_interval(sums(counts)), wilson(sums(np.sign(counts)))):
        assert 0 <= found.low <= found.value <= found.high
        assert found.low < found.high


def test_one_procedure_or_none_gives_no_interval():
    assert vars(count_interval(sums([3]))) == {"value": 3, "low": None, "high": None, "n": 1}
    assert vars(mean_interval(Sums())) == {"value": None, "low": None, "high": None, "n": 0}


@pytest.mark.parametrize("n", [10, 100])
def test_the_count_interval_covers_overdispersed_counts(n):
    # The mean and variance of polyp counts in REAL-Colon.
    mean, success = 2.18, 2.18 / 4.69
    draws = np.random.default_rng(n).negative_binomial(
        mean * success / (1 - success), success, (2000, n)
    )
    found = [count_interval(sums(counts)) for counts in draws]
    assert 0.94 <= np.mean([each.low <= mean <= each.high for each in found]) <= 0.98


def test_a_correlation_of_point_six_over_eight_physicians_says_little():
    x, noise = np.array([1, -1] * 4), np.array([1, 1, -1, -1] * 2)
    found = pearson(x, 0.6 * x + 0.8 * noise)
    assert (found.value, found.low, found.high) == pytest.approx((0.6, -0.18, 0.92), abs=0.005)
    assert pearson([1, 2, 3], [1, 2, 4]).value is None
    assert pearson([1, 2, 3, 4], [0.1] * 4).value is None


@pytest.mark.parametrize("kind", ["rate", "count", "mean"])
def test_a_stable_process_seldom_crosses_its_control_limits(kind):
    rng, shape = np.random.default_rng(1), (8000, 25)
    months = {
        "rate": rng.random(shape) < 0.3,
        "count": rng.negative_binomial(1, 0.45, shape),
        "mean": rng.normal(9, 2, shape),
    }[kind]
    low, high = control_limits(kind, sums(months.ravel()), 25, np.inf)
    assert 0.0003 < np.mean((months.mean(1) < low) | (months.mean(1) > high)) < 0.005


def test_expected_findings_follow_the_patients():
    women_and_men = [[(900, 180, 180), (100, 50, 50)], [(100, 20, 20), (900, 450, 450)]]
    cells = np.moveaxis(np.array(women_and_men, float), 2, 0)
    found = CaseMix("rate", [1, 2], SEXES, cells).expectations()
    assert (found[1].expected, found[2].expected) == pytest.approx((230, 470), abs=0.2)
    # Mantel and Haenszel's variance: n1 n2 / n times p (1 - p), summed over the strata.
    variance = 900 * 100 / 1000 * (0.2 * 0.8 + 0.5 * 0.5)
    assert (found[1].variance, found[2].variance) == pytest.approx((variance, variance), abs=0.2)


@pytest.mark.parametrize("kind", ["rate", "count"])
def test_funnel_limits_hold_their_level_in_a_unit_of_three(kind):
    rng, outside = np.random.default_rng(0), []
    for _ in range(500):
        cells = np.zeros((3, 3, 2))
        for who, sizes in enumerate([(300, 100), (60, 140), (50, 50)]):
            for sex, (mean, n) in enumerate(zip((0.3, 0.5), sizes, strict=True)):
                counts = rng.poisson(3 * mean * rng.gamma(1.5, 1 / 1.5, n))
                found = counts if kind == "count" else rng.random(n) < mean
                cells[:, who, sex] = astuple(sums(found))
        for each in CaseMix(kind, range(3), SEXES, cells).expectations().values():
            low, high = ratio_limits(kind, each.precision, 0.95)
            outside.append(not low <= each.observed / each.expected <= high)
    assert np.mean(outside) == pytest.approx(0.05, abs=0.02)
