import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inference.clock import Pause
from inference.video.index import repair_clock

STEP = 0.04
# Decoding order of a group with two B-frames between references.
GROUP = np.array([0, 3, 1, 2, 6, 4, 5, 9, 7, 8])
TRUE_S = np.concatenate([GROUP + first for first in range(0, 500, 10)]) * STEP
KEY = np.arange(500) % 10 == 0
POSITION = np.arange(500) * 1000.0


def repaired(stamps_s, position=POSITION):
    return repair_clock(stamps_s, KEY, position, 25)


def test_a_sound_clock_only_moves_to_zero():
    clock = repaired(TRUE_S + 3600)
    assert clock.t_s == pytest.approx(TRUE_S)
    assert (clock.duration_s, clock.warnings) == (20, ())


@pytest.mark.parametrize(
    ("shift_s", "word"), [(-0.6, "go back"), (-8, "go back"), (-5000, "go back"), (600, "by 10:00")]
)
def test_a_clock_that_is_set_part_way(shift_s, word):
    clock = repaired(TRUE_S + shift_s * (TRUE_S >= 8))
    assert clock.t_s == pytest.approx(TRUE_S)
    assert [word in warning and "at 0:08" in warning for warning in clock.warnings] == [True]
    assert clock.pauses == ((Pause(pytest.approx(8), pytest.approx(600)),) if shift_s > 0 else ())


def test_summer_time_is_no_pause():
    assert repaired(TRUE_S + 3600 * (TRUE_S >= 8)).pauses == ()


@pytest.mark.parametrize("shift_s", [-90, -7, 7, 90, 9000])
def test_a_clock_that_strays_and_returns(shift_s):
    clock = repaired(TRUE_S + shift_s * ((TRUE_S >= 8) & (TRUE_S < 10)))
    assert clock.t_s == pytest.approx(TRUE_S)
    assert clock.warnings
    assert not clock.pauses


@pytest.mark.parametrize(
    "stamps_s",
    [
        np.floor(np.arange(500) * STEP),
        np.arange(500) // 2 * 2 * STEP,
        np.where(abs(np.arange(500) - 250) < 50, 200, np.arange(500)) * STEP,
        (np.arange(500) - np.clip(np.arange(500) - 200, 0, 100)) * STEP,
        np.zeros(500),
    ],
    ids=["whole seconds", "in pairs", "sticks and catches up", "stalls", "never runs"],
)
def test_repeated_stamps_are_spread(stamps_s):
    clock = repaired(stamps_s)
    assert clock.t_s == pytest.approx(np.arange(500) * STEP, abs=0.05)
    assert ["repeat" in warning for warning in clock.warnings] == [True]


def test_a_short_gap_is_time_that_passed():
    assert repaired(TRUE_S + 15 * (TRUE_S >= 8)).duration_s == pytest.approx(35)


def test_a_long_gap_is_time_that_passed_if_its_bytes_are_there():
    after = TRUE_S >= 8
    clock = repaired(TRUE_S + 300 * after, POSITION + 300 * 25_000 * after)
    assert (clock.duration_s, clock.warnings) == (320, ())


def test_absent_stamps_follow_the_stated_rate():
    assert repaired(np.full(500, np.nan)).duration_s == pytest.approx(20)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(
        st.tuples(
            st.one_of(st.floats(-1e6, 1e6), st.sampled_from([0, 0.001, 0.04, 1, np.nan])),
            st.booleans(),
        ),
        min_size=1,
        max_size=60,
    )
)
def test_any_stamps_give_distinct_times_within_the_duration(packets):
    stamps_s, key = (np.array(column) for column in zip(*packets, strict=True))
    clock = repair_clock(stamps_s.astype(float), key, np.full(len(key), np.nan), 25)
    assert clock.t_s.min() == 0
    assert (np.diff(np.sort(clock.t_s)) > 0).all()
    assert clock.t_s.max() < clock.duration_s
