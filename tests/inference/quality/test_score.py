"""Q(t) and Q_offline against values worked out by hand, and against plain loops."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.encoder_id import EncoderId
from inference.errors import ModelError, RefusedInputError
from inference.quality.model import QualityModel, soft_assign
from inference.quality.moments import best_and_worst
from inference.quality.score import score_procedure
from inference.quality.timeline import build_timeline
from inference.quality.withdrawal import WithdrawalSource, choose_withdrawal, withdrawal_between
from tests.made_features import features_of, never_parked

# A good sample alone gives Q = 3/4, a poor one 1/4, and equal numbers of each 1/2.
MODEL = QualityModel(
    name="by-hand",
    kind="fitted",
    encoder=EncoderId("none", "0" * 64, 1),
    fitted_on={},
    cue_names=(),
    cue_mean=np.zeros(0),
    cue_scale=np.zeros(0),
    centres=np.eye(2),
    cluster_names=("Good", "Poor"),
    weights=np.array([math.log(3), -math.log(3)]),
    bias=0.0,
)
scripts = st.text("GGPPOMF", min_size=3, max_size=60).filter(lambda s: "G" in s)


def timeline(*parts):
    made = [features_of(script, MODEL) for script in parts]
    return build_timeline(made, MODEL, by_default=never_parked(made))


def q_by_loop(script):
    values = []
    for now, letter in enumerate(script):
        window = script[max(now - 9, 0) : now + 1]
        good, poor = window.count("G"), window.count("P")
        values.append(1 / (1 + 3 ** ((poor - good) / (good + poor))) if letter in "GP" else 0)
    return values


def test_soft_assignment_by_hand():
    # Squared distances 1 and 4, so with alpha 2 the weights are 1 and 1/16.
    found = soft_assign(np.array([[0.0, 0.0]]), np.array([[1.0, 0.0], [0.0, 2.0]]), alpha=2)
    assert found[0] == pytest.approx([16 / 17, 1 / 17])


@pytest.mark.slow
@given(st.integers(0, 2**32 - 1), st.sampled_from([1e-12, 1e-3, 1.0, 1e12]))
def test_soft_assignment_is_the_papers_formula_even_where_that_overflows(seed, scale):
    point, *centres = scale * np.random.default_rng(seed).normal(size=(11, 5))
    exact = [
        1 / sum((Fraction(a) - Fraction(b)) ** 2 for a, b in zip(point, centre, strict=True)) ** 16
        for centre in centres
    ]
    expected = [float(weight / sum(exact)) for weight in exact]
    assert soft_assign(point[None], np.array(centres), 16)[0] == pytest.approx(expected, abs=1e-9)


def test_a_point_on_a_centre_belongs_to_it_alone():
    assert soft_assign(np.eye(3), np.eye(3), 16) == pytest.approx(np.eye(3))


def test_two_minutes_of_good_view_earn_one_and_a_half_q_minutes():
    score = score_procedure(timeline("G" * 120))
    assert (score.q_offline, score.mean_q) == pytest.approx((1.5, 0.75))
    assert (score.withdrawal.source, score.comparable) == ("whole_recording", False)
    assert score.inspection_q_offline is None


def test_q_is_the_sigmoid_of_the_windows_mean_not_the_mean_of_sigmoids():
    found = timeline("GPP")
    assert found.q == pytest.approx([0.75, 0.5, 1 / (1 + 3 ** (1 / 3))])
    assert found.q_frame == pytest.approx([0.75, 0.25, 0.25])


@given(scripts)
def test_q_and_its_integral_match_a_plain_loop(script):
    found = timeline(script)
    assert found.q == pytest.approx(q_by_loop(script))
    assert score_procedure(found).q_offline == pytest.approx(sum(q_by_loop(script)) / 60)


@given(scripts, st.integers(1, 59))
def test_splitting_a_recording_changes_nothing(script, cut):
    cut = 1 + cut % (len(script) - 1)
    assert timeline(script[:cut], script[cut:]).q == pytest.approx(timeline(script).q)


def test_fractions_of_a_second_count_at_both_ends_and_at_a_join():
    parts = [features_of("GGG", MODEL, duration_s=2.4), features_of("GG", MODEL, duration_s=1.5)]
    found = build_timeline(parts, MODEL)
    assert found.t_s == pytest.approx([0, 1, 2, 2.4, 3.4])
    withdrawal = withdrawal_between(found, 0.5, 3.7, WithdrawalSource.MARK)
    assert score_procedure(found, withdrawal).q_offline == pytest.approx(0.75 * 3.2 / 60)


marks = st.lists(st.tuples(st.integers(0, 60), st.integers(1, 20)), max_size=5)


@given(scripts, marks)
def test_inspection_leaves_out_each_marked_second_once(script, starts_and_lengths):
    spans = [(start, start + length) for start, length in starts_and_lengths]
    found = timeline(script)
    withdrawal = withdrawal_between(found, 1, len(script) - 1, WithdrawalSource.MARK)
    kept = [t for t in range(1, len(script) - 1) if not any(a <= t < b for a, b in spans)]
    score = score_procedure(found, withdrawal, polyps_and_treatments=spans)
    assert score.inspection_q_offline == pytest.approx(sum(q_by_loop(script)[t] for t in kept) / 60)


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ({"marked": (20, 50), "typed_start_s": 10, "reported_min": 1}, (20, 50, "mark")),
        ({"typed_start_s": 10, "reported_min": 1}, (10, 105, "typed")),
        ({"typed_start_s": 0}, (0, 105, "typed")),
        ({"reported_min": 1}, (45, 105, "reported")),
        ({"reported_min": 2}, (0, 105, "reported")),
        ({}, (0, 120, "whole_recording")),
    ],
)
def test_the_most_trusted_source_sets_the_withdrawal_which_ends_at_the_exit(known, expected):
    found = choose_withdrawal(timeline("O" * 5 + "G" * 100 + "O" * 15), **known)
    assert (found.start_s, found.end_s, found.source, found.warnings) == (*expected, ())


@pytest.mark.parametrize(
    "known", [{"marked": (9, 3)}, {"typed_start_s": 20}, {"reported_min": 8}, {"reported_min": 0}]
)
def test_a_withdrawal_that_does_not_fit_is_not_compared(known):
    found = timeline("G" * 20)
    score = score_procedure(found, choose_withdrawal(found, **known))
    assert (score.withdrawal.source, score.comparable) == ("whole_recording", False)
    assert "until that is corrected" in score.warnings[0]


@pytest.mark.parametrize(("missing", "comparable"), [(1, True), (5, False)])
def test_much_missing_time_is_not_held_against_a_physician(missing, comparable):
    found = timeline("G" * 10 + "M" * missing + "G" * 10)
    score = score_procedure(found, choose_withdrawal(found, typed_start_s=0))
    assert (score.q_offline, score.comparable) == (pytest.approx(0.25), comparable)


def test_doubtful_footage_is_not_compared():
    found = build_timeline([features_of("GGG", MODEL, doubtful=True)], MODEL)
    assert not score_procedure(found, choose_withdrawal(found, typed_start_s=0)).comparable


def test_no_colon_gives_no_score():
    with pytest.raises(RefusedInputError, match="No moving picture of a colon"):
        timeline("OOFFMM")


def test_features_of_another_encoder_are_refused():
    other = replace(features_of("GG", MODEL), encoder=replace(MODEL.encoder, preprocessing=2))
    with pytest.raises(ModelError, match="preprocessing 2"):
        build_timeline([other], MODEL)


def test_the_best_and_worst_stretches_lie_in_the_withdrawal_and_in_the_body():
    found = timeline("P" * 30 + "GP" * 30 + "G" * 10 + "O" * 20 + "P" * 10 + "GP" * 30)
    best, worst = best_and_worst(found, choose_withdrawal(found, typed_start_s=30), count=1)
    assert [(each.start_s, each.end_s) for each in best + worst] == [(90, 100), (120, 130)]
    assert [each.mean_q for each in best + worst] == pytest.approx([0.75, 0.25])


def test_a_picture_left_frozen_at_the_end_is_not_part_of_the_withdrawal():
    found = choose_withdrawal(timeline("G" * 100 + "F" * 400), reported_min=1)
    assert (found.start_s, found.end_s) == (40, 100)


def test_a_recording_that_runs_on_into_the_next_patient_is_not_compared():
    found = timeline("G" * 300 + "O" * 400 + "G" * 10)
    score = score_procedure(found, choose_withdrawal(found, typed_start_s=0))
    assert (score.comparable, score.warnings[0][:25]) == (False, "56% of the withdrawal is ")
