from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from inference.evaluation.held_out import (
    SENSITIVITY,
    auc_of,
    detection_bins,
    detection_curve,
    measure_skill,
)
from inference.quality.fitting import FOLDS, HeldOutWindows, deal_folds


def windows(q, positive, procedures):
    everywhere = np.ones(len(q), bool)
    return HeldOutWindows(np.arange(len(q)) % procedures, positive, everywhere, q, None)


@given(st.integers(0, 1000))
def test_the_weighted_auc_agrees_with_scikit_learn_even_with_ties(seed):
    rng = np.random.default_rng(seed)
    q, weight, positive = rng.random(30).round(1), rng.integers(1, 4, 30), np.arange(30) < 9
    expected = roc_auc_score(positive, q, sample_weight=weight)
    assert auc_of(q)(weight * positive, weight * ~positive) == pytest.approx(expected)


def test_more_windows_of_the_same_procedures_do_not_narrow_an_interval():
    q, positive = np.random.default_rng(0).random(200), np.arange(200) < 40
    once, often = windows(q, positive, 20), windows(np.tile(q, 9), np.tile(positive, 9), 20)
    first, second = (measure_skill(each, each.q, seed=0).auc for each in (once, often))
    assert (second.low, second.high) == pytest.approx((first.low, first.high))


def test_accuracy_weighs_both_kinds_of_window_alike():
    always_low = windows(np.full(200, 0.1), np.arange(200) < 20, 10)
    assert measure_skill(always_low, always_low.q, seed=0).accuracy.value == 0.5


def test_a_perfect_score_on_thirty_polyps_still_leaves_doubt():
    perfect = windows(1.0 * (np.arange(200) < 30), np.arange(200) < 30, 10)
    auc = measure_skill(perfect, perfect.q, seed=0).auc
    assert (auc.low, auc.value, auc.high) == pytest.approx((0.95, 1, 1))


def test_without_marked_withdrawals_there_is_no_auc_within_them():
    made = windows(np.linspace(0, 1, 100), np.arange(100) > 70, 10)
    untimed = replace(made, in_withdrawal=np.zeros(100, bool))
    assert measure_skill(untimed, untimed.q, seed=0).auc_in_withdrawal is None


@given(st.lists(st.integers(0, 6), min_size=10, max_size=60))
def test_folds_are_alike_in_size_and_share_the_procedures_with_polyps(polyps):
    fold = deal_folds(np.array(polyps), np.random.default_rng(0))
    for members in (fold, fold[np.array(polyps) > 0]):
        assert np.ptp(np.bincount(members, minlength=FOLDS)) <= 1


def test_equation_4_recovers_a_known_chance_of_detection():
    """Polyps lie anywhere, and are found with a chance that rises with Q."""
    rng = np.random.default_rng(0)

    def chance(q):
        return SENSITIVITY + 0.4 * (q - 0.5)

    at_polyps = rng.random(20_000)
    found = at_polyps[rng.random(20_000) < chance(at_polyps)]
    q = np.concatenate([found, rng.random(20_000)])
    bins = detection_bins(windows(q, np.arange(len(q)) < len(found), 500), seed=0)
    assert [b.chance.value for b in bins] == pytest.approx([chance(b.q) for b in bins], abs=0.07)
    assert sum(b.chance.low <= chance(b.q) <= b.chance.high for b in bins) >= 9


@given(st.integers(0, 20), st.sampled_from([0.0, 1.0]))
def test_chances_are_capped_and_the_curve_never_falls(seed, spread):
    made = windows(spread * np.random.default_rng(seed).beta(2, 2, 230), np.arange(230) < 30, 10)
    bins = detection_bins(made, seed=0)
    assert all(0 <= b.chance.low <= b.chance.value <= b.chance.high <= 1 for b in bins)
    assert all(b.chance.high > 0 for b in bins)
    curve = detection_curve(made, bins)
    assert list(curve.chance) == sorted(curve.chance)
    assert 0 < curve.chance[0] <= curve.chance[-1] <= 1
