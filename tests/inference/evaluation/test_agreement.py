import numpy as np
import pytest

from inference.evaluation.agreement import onset_agreement, pair_onsets


def test_each_onset_is_paired_once_with_the_polyp_that_it_falls_near():
    assert pair_onsets([(10, 14), (22, 30), (300, 400)], [23, 380, 700]) == [(1, 0), (2, 1)]
    assert pair_onsets([(10, 14), (28, 30)], [27, 45]) == [(0, 0), (1, 1)]
    assert pair_onsets([], [5]) == pair_onsets([(1, 2)], []) == []


def test_missed_and_unanswered_polyps_are_counted():
    found = onset_agreement(
        [([(10, 40), (100, 140)], [12, 120]), ([(10, 20)], [200]), ([(5, 9)], None), ([], [])]
    )
    assert (found.procedures, found.unanswered) == (3, 1)
    assert (found.marked, found.automatic, found.paired) == (3, 3, 2)
    assert (found.same_polyp.value, found.close.value) == pytest.approx((2 / 3, 1 / 3))
    assert found.lag_s is None
    assert onset_agreement([]).close is None


def test_perfect_agreement_on_a_few_polyps_leaves_doubt():
    found = onset_agreement([([(10, 20)], [11 + number / 10]) for number in range(6)])
    assert found.close.low < 0.65
    assert (found.lag_s.low, found.lag_s.high) == pytest.approx((1, 1.5))


def test_intervals_cover_the_truth_when_a_procedures_polyps_go_alike():
    rng, covered = np.random.default_rng(0), []
    marks = [(100.0 * number, 100.0 * number + 60) for number in range(1, 5)]
    for _ in range(25):
        lags_s = rng.uniform(0, 10, 20)
        found = onset_agreement([(marks, [start + lag for start, _ in marks]) for lag in lags_s])
        covered += [
            found.close.low < 0.5 < found.close.high,
            found.lag_s.low < 5 < found.lag_s.high,
        ]
    assert np.mean(covered) > 0.85
