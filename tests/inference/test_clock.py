import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.clock import format_clock, parse_clock


@given(st.integers(0, 24 * 3600))
def test_a_time_reads_back_as_written(seconds):
    assert parse_clock(format_clock(seconds)) == seconds


@given(st.integers(0, 10**7))
def test_a_moment_reads_the_same_once_it_is_a_mark(milliseconds):
    hundredths = (milliseconds + 5) // 10
    assert format_clock(milliseconds / 1000 + 1e-6) == format_clock(hundredths / 100)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("83", 83), (" 1:23 ", 83), ("0:01:23", 83), ("75:00", 4500), ("2,5", 2.5)],
)
def test_spellings(text, seconds):
    assert parse_clock(text) == seconds


@pytest.mark.parametrize("text", ["", "1:60", "1:60:00", "-3", "nan", "inf", "1e9", "1:", "6 min"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="minutes:seconds"):
        parse_clock(text)
