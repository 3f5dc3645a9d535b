"""The shipped probes: their rules, on simulated features."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.errors import ModelError
from inference.heads.probes import (
    CECUM_PROBE,
    PREPARATION_PROBE,
    cecum_probe_accuracy,
    load_probe,
    poor_preparation_share,
    suggest_cecum,
    sums_around,
)
from inference.quality.model import load_model
from tests.made_procedures import features_from


def _part(folder, script, **changes):
    """A letter a second: Y a sure yes, y a weak one, "." no; O outside and F frozen, both yes."""
    probe, letters = load_probe(folder), np.array(list(script))
    logits = np.select([letters == ".", letters == "y"], [-6, 1], 6)
    embedding = np.outer(logits - probe.bias, probe.weights) / (probe.weights @ probe.weights)
    states = {"in_body": letters != "O", "validity": 2 * (letters == "F")}
    return features_from(embedding, probe.encoder, **states, **changes)


def _suggested_s(*scripts):
    return [each.t_s for each in suggest_cecum([_part(CECUM_PROBE, each) for each in scripts])]


def test_both_read_the_default_encoder_and_their_cards_give_their_accuracy():
    for folder in (CECUM_PROBE, PREPARATION_PROBE):
        probe = load_probe(folder)
        assert probe.encoder == load_model().encoder
        assert f"{probe.held_out['balanced_accuracy']:.1%}" in (folder / "README.md").read_text()
    assert cecum_probe_accuracy() == load_probe(CECUM_PROBE).held_out["balanced_accuracy"]


def test_the_best_three_come_first_on_the_procedure_s_clock():
    gap = "." * 95
    suggested_s = _suggested_s("yyyyy" + gap, f"YYYYY{gap}{'Y' * 10}{gap}yyYyy{gap * 3}")
    assert suggested_s == [200, 100, 305]


def test_one_long_visit_is_one_suggestion_at_the_arrival():
    assert _suggested_s("." * 200 + "y.yy.y" + "Y" * 40 + "." * 300) == [200]


def test_a_visit_just_before_the_exit_comes_after_a_weaker_one_that_leaves_a_withdrawal():
    assert _suggested_s("." * 200 + "Y" * 6 + "." * 300 + "Y" * 20 + "." * 10)[0] == 200


def test_a_recording_may_start_at_the_cecum():
    assert _suggested_s("OOO" + "Y" * 8 + "." * 300) == [3]


@pytest.mark.parametrize("script", ["." * 30, "....Y....", "O" * 30, "YFFFFFFF", "OOOOYOOOO"])
def test_nothing_is_suggested_without_several_good_pictures(script):
    assert _suggested_s(script) == _suggested_s(script + "." * 60) == []


def test_the_share_is_of_valid_in_body_time():
    parts = [_part(PREPARATION_PROBE, "OOYY", duration_s=3.5), _part(PREPARATION_PROBE, "FF....")]
    assert poor_preparation_share(parts, 0, 99) == pytest.approx(1.5 / 5.5)
    assert poor_preparation_share(parts, 2.75, 6.25) == pytest.approx(0.5)
    assert poor_preparation_share(parts, 6, 9) == 0
    for span in [(0, 2), (3.5, 5.5), (50, 60), (8, 3)]:
        assert poor_preparation_share(parts, *span) is None


def test_neither_a_glimpse_nor_a_blurred_view_is_poor_preparation():
    assert poor_preparation_share([_part(PREPARATION_PROBE, "....Y....")], 0, 9) == 0
    blurred = {"sharpness": np.array([0, 0, -1, -1], np.float32)}
    part = replace(_part(PREPARATION_PROBE, "YYYY"), cues=blurred)
    assert poor_preparation_share([part], 0, 4) == 0.5


def test_features_of_another_encoder_are_refused():
    part = _part(CECUM_PROBE, "YYYYY")
    with pytest.raises(ModelError, match="other"):
        suggest_cecum([replace(part, encoder=replace(part.encoder, name="other"))])


@given(st.lists(st.integers(-9, 9), max_size=20), st.integers(-25, 25), st.integers(0, 25))
def test_sums_around_equals_the_plain_sums(values, first, length):
    plain = [
        sum(values[max(at + first, 0) : max(at + first + length, 0)]) for at in range(len(values))
    ]
    assert sums_around(np.array(values, float), first, first + length).tolist() == plain
