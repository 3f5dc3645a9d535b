"""The intervals of the checks, against a worked example and in seeded simulations."""

import numpy as np
import pytest

from colonoq_web.audit.statistics.agreement import (
    agreement,
    clustered_mean,
    clustered_share,
    side_beyond_chance,
)
from colonoq_web.audit.statistics.intervals import Estimate, Sums, wilson

pytestmark = pytest.mark.one_database


def covers(estimate, truth):
    return estimate.low is None or estimate.low <= truth <= estimate.high


def test_the_mean_has_students_interval_and_the_limits_tend_to_bland_and_altmans():
    few = agreement([-70, -10, 0, 20, 60], margin=60, resolution=1)
    # A deviation of 47.43, and a t of 2.776 with four degrees of freedom.
    assert (few.mean.value, few.mean.high) == (0, pytest.approx(58.9, abs=0.05))
    assert few.limits == pytest.approx((-144.3, 144.3), abs=0.05)
    assert few.close == wilson(Sums(5, 4, 4))
    many = agreement([-10, 30] * 5000, margin=60, resolution=1)
    assert many.limits == pytest.approx((10 - 1.96 * 20, 10 + 1.96 * 20), abs=0.02)


def test_a_few_differences_claim_no_precision():
    assert agreement([], margin=60, resolution=1).mean == Estimate()
    assert agreement([5], margin=60, resolution=1).mean == Estimate(5, n=1)
    alike = agreement([0, 0, 0], margin=60, resolution=60)
    assert alike.limits is None
    assert alike.mean.high > 30
    assert alike.close.low < 0.5


def test_limits_from_six_differences_hold_95_percent_of_further_ones():
    draws = np.random.default_rng(0).normal(20, 40, (1000, 7))
    limits = [agreement(each[1:], margin=60, resolution=1).limits for each in draws]
    held = [low <= each[0] <= high for each, (low, high) in zip(draws, limits, strict=True)]
    assert 0.93 < np.mean(held) < 0.97


@pytest.mark.parametrize("procedures", [5, 30])
def test_polyp_intervals_hold_when_a_procedures_polyps_are_alike(procedures):
    random, share, mean, naive = np.random.default_rng(procedures), [], [], []
    for _ in range(400):
        sizes = random.geometric(0.35, procedures)
        hits = random.binomial(sizes, random.beta(0.7, 0.3, procedures))
        share.append(covers(clustered_share(list(zip(hits, sizes, strict=True))), 0.7))
        naive.append(covers(wilson(Sums(sizes.sum(), hits.sum())), 0.7))
        lags = [list(random.normal(random.normal(2, 4), 1, size)) for size in sizes]
        mean.append(covers(clustered_mean(lags, 1), 2))
    assert np.mean(share) > 0.93 > 0.88 > np.mean(naive)
    assert np.mean(mean) > 0.92


def test_many_polyps_in_few_procedures_prove_little():
    assert clustered_share([(20, 20)]) == Estimate(1, n=20)
    assert clustered_share([(10, 10), (10, 10), (0, 0)]).low == wilson(Sums(2, 2)).low
    assert clustered_share([(0, 0)]) == clustered_mean([[]], 1) == Estimate()
    assert clustered_mean([[1, 2, 3]], 1) == Estimate(2, n=3)


def test_only_a_mean_that_is_clearly_beyond_the_margin_has_a_side():
    def side(values):
        sums = Sums(len(values), sum(values), sum(each**2 for each in values))
        return side_beyond_chance(sums, margin=1, usual_deviation=1)

    assert [side([3] * 5), side([-3] * 5), side([2] * 5), side([9])] == [1, -1, 0, 0]
    assert side([0.9] * 10_000) == 0
