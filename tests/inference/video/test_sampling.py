import numpy as np
import pytest

from inference.video import decoding
from inference.video.index import build_index
from inference.video.recording import open_source
from inference.video.source import Limits
from tests.recordings import distance_from, extract, write_video


@pytest.fixture
def as_if_long(monkeypatch):
    monkeypatch.setattr(decoding, "_EXACT_UP_TO_S", 0)
    monkeypatch.setattr(decoding, "_EXACT_UP_TO_PIXELS", 0)


def planned(path):
    source = open_source(path, Limits(), None)
    index = build_index(source, Limits(), lambda: None)
    packets = decoding.plan_samples(source, index)
    return index.t_s[packets], index.key[packets]


def keyframe_every(frames, folder):
    return write_video(folder / "a.mp4", options={"g": str(frames), "sc_threshold": "0"})


def test_a_short_recording_is_sampled_on_the_second(tmp_path):
    times_s, _ = planned(keyframe_every(7, tmp_path))
    assert times_s == pytest.approx(np.arange(8))


def test_a_few_minutes_are_sampled_on_the_second_however_costly(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_LONG_S", 0)
    monkeypatch.setattr(decoding, "_EXACT_UP_TO_PIXELS", 0)
    assert planned(keyframe_every(7, tmp_path))[0] == pytest.approx(np.arange(8))


@pytest.mark.usefixtures("as_if_long")
@pytest.mark.parametrize(("frames", "keyframes"), [(7, 8), (10, 8), (33, 3)])
def test_a_long_recording_uses_keyframes_within_half_a_second(tmp_path, frames, keyframes):
    path = keyframe_every(frames, tmp_path)
    times_s, key = planned(path)
    assert key.sum() == keyframes
    assert np.abs(times_s - np.arange(8)).max() <= 0.5
    assert distance_from(extract(path), times_s).max() < 0.02
