from dataclasses import replace

import pytest

from inference.clock import Pause, RecorderTimes
from inference.features import FieldOfView, Stretch
from inference.quality.model import load_model
from inference.quality.score import score_procedure
from inference.quality.timeline import build_timeline
from inference.quality.withdrawal import Withdrawal, WithdrawalSource
from tests.made_features import features_of, moving
from tests.recordings import extract, write_video


def doubts(parts, start_s, end_s):
    timeline = build_timeline(parts, load_model())
    score = score_procedure(timeline, Withdrawal(start_s, end_s, WithdrawalSource.MARK))
    assert score.comparable == (not score.length_doubts)
    return [(round(doubt.t_s), round(doubt.seconds)) for doubt in score.length_doubts]


def as_in(path):
    """Good views, on the clock of a real file."""
    read = extract(path)
    made = features_of("G" * len(read.t_s))
    return replace(made, pauses=read.pauses, recorder_times=read.recorder_times)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.ts", "libx264"),
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.mpg", "mpeg2video"),
    ],
)
def test_a_pause_in_any_container(tmp_path, name, codec):
    path = tmp_path / name
    write_video(path, seconds=96, rate=25, codec=codec, keep=lambda t_s: not 3 <= t_s < 93)
    assert doubts([as_in(path)], 0, 6) == [(3, 90)]


@pytest.mark.parametrize(
    ("pause", "span", "in_doubt"),
    [
        (Pause(20, 90), (5, 30), True),
        (Pause(20, 90), (20, 40), False),
        (Pause(20, 90), (5, 20), False),
        (Pause(40, 90), (5, 40), True),  # It was started again after the exit.
        (Pause(46, 90), (5, 40), False),
        (Pause(3, 190, until_s=50), (5, 30), True),
    ],
)
def test_only_a_pause_within_the_withdrawal_matters(pause, span, in_doubt):
    part = features_of("G" * 40 + "O" * 10, pauses=(pause,))
    assert bool(doubts([part], *span)) == in_doubt


@pytest.mark.parametrize(
    ("after", "expected"),
    [("M" * 60, [(40, 60)]), ("M" * 2, []), ("O" * 30 + "M" * 60, [])],
)
def test_a_withdrawal_may_go_on_in_a_layout_that_was_not_found(after, expected):
    script = "G" * 40 + after
    lost = Stretch(script.index("M"), len(script), None)
    stretches = (Stretch(0, lost.start, FieldOfView(0, 0, 640, 480)), lost)
    assert doubts([features_of(script, stretches=stretches)], 5, 40) == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((1, None), (151, None), [(60, 90)]),
        ((1, None), (61, None), []),
        ((1, None), (1, None), []),
        ((0, 1000), (0, 1150), [(60, 90)]),
        ((0, 86_390), (0, 140), [(60, 90)]),
        ((0, 1000), (0, 1062), []),
        ((0, 1000), (0, 1200), []),  # Each is tagged with its end.
        ((0, 1000), (0, 1003), []),  # They were exported together.
        ((0, 1000), (60, 1500), []),
        ((0, 1000), (0, 9000), []),
    ],
)
def test_a_pause_between_parts(first, second, expected):
    parts = [
        features_of("G" * seconds, recorder_times=RecorderTimes(*times, seconds))
        for seconds, times in ((60, first), (200, second))
    ]
    assert doubts(parts, 10, 100) == expected
    assert doubts(parts, 70, 100) == []


@pytest.mark.slow
def test_files_tell_of_a_pause_between_them_by_timestamps_or_tags(tmp_path):
    stamped = [
        write_video(tmp_path / f"{at_s}.ts", seconds=3, restamp=lambda t_s, at_s=at_s: t_s + at_s)
        for at_s in (1, 94)
    ]
    tagged = [
        write_video(tmp_path / f"{n}.mp4", seconds=3, created=made)
        for n, made in enumerate(["2026-03-02T09:00:00Z", "2026-03-02T09:01:33Z"])
    ]
    for paths in (stamped, tagged):
        assert doubts([*map(as_in, paths)], 0, 6) == [(3, 90)]


def test_an_overlap_matters_if_it_is_long_and_both_showings_are_in_the_withdrawal():
    parts = [moving(60), moving(60, start_s=30)]
    assert doubts(parts, 10, 120) == [(60, pytest.approx(-30, abs=1))]
    assert doubts(parts, 60, 120) == doubts([moving(60), moving(60, start_s=53)], 10, 120) == []
