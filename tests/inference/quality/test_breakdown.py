"""Where a withdrawal went."""

from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.quality.breakdown import Breakdown, break_down, longest_of
from inference.quality.model import load_model
from inference.quality.timeline import build_timeline
from inference.quality.withdrawal import Withdrawal, WithdrawalSource
from tests.made_features import features_of, parked_at

STARTER = load_model()


def broken_down(features, start_s, end_s, marks=()):
    withdrawal = Withdrawal(start_s, end_s, WithdrawalSource.MARK)
    return break_down(build_timeline([features], STARTER), withdrawal, marks)


def test_each_kind_of_time_by_hand():
    features = features_of("OO" + "G" * 8 + "PPP" + "FFFF" + "M" + "OO" + "GGGGG")
    assert broken_down(features, 2.5, 25, [(8, 11), (9, 10.5), (24, 99)]) == Breakdown(
        clear_s=5.5 + 4, poor_s=2, parked_s=4, polyp_time_s=3 + 1, outside_s=3
    )


def test_a_long_look_is_parked_unless_it_is_a_poor_view_or_a_polyp():
    clear, poor = (parked_at(features_of(letter * 60), slice(None)) for letter in "GP")
    assert astuple(broken_down(clear, 0, 60)) == (12, 0, 48, 0, 0)
    assert astuple(broken_down(clear, 0, 60, [(30, 60)])) == (12, 0, 18, 30, 0)
    assert astuple(broken_down(poor, 0, 60)) == (0, 60, 0, 0, 0)


@given(st.text("GGPOMF", min_size=3, max_size=60).filter(lambda s: "G" in s), st.data())
def test_the_parts_add_up_to_the_withdrawal(script, data):
    moments = st.floats(0, len(script))
    start_s, end_s = sorted(data.draw(st.tuples(moments, moments)))
    marks = [sorted(each) for each in data.draw(st.lists(st.tuples(moments, moments), max_size=4))]
    parts = astuple(broken_down(features_of(script), start_s, end_s, marks))
    assert min(parts) >= 0
    assert sum(parts) == pytest.approx(end_s - start_s, abs=1e-5)


@given(st.text("GGPOMF", min_size=3, max_size=60).filter(lambda s: "G" in s), st.data())
def test_the_longest_stretch_of_a_part_holds_nothing_else(script, data):
    moments = st.integers(0, len(script))
    start_s, end_s = sorted(data.draw(st.tuples(moments, moments)))
    marks = [sorted(each) for each in data.draw(st.lists(st.tuples(moments, moments), max_size=2))]
    features, withdrawal = features_of(script), Withdrawal(start_s, end_s, WithdrawalSource.MARK)
    for part in ("clear_s", "poor_s", "parked_s"):
        found = longest_of(part, build_timeline([features], STARTER), withdrawal, marks)
        assert bool(found) == bool(getattr(broken_down(features, start_s, end_s, marks), part))
        if found:
            assert start_s <= found.start_s <= found.picture_s < found.end_s <= end_s
            within = broken_down(features, found.start_s, found.end_s, marks)
            assert getattr(within, part) == found.end_s - found.start_s
