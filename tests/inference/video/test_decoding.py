import numpy as np
import pytest

from inference.errors import RefusedInputError
from inference.features import Validity
from inference.video import decoding
from inference.video.index import build_index
from inference.video.recording import open_source
from inference.video.source import Limits
from tests.recordings import distance_from, extract, on_screen, tissue, write_video, zero_out

FASTSTART = {"container_options": {"movflags": "faststart"}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("a.ts", {"options": {"g": "30"}}),
        ("wide-hole.ts", {"options": {"g": "30"}, "container_options": {"muxrate": "400000"}}),
        ("a.mp4", {"options": {"g": "30"}}),
        ("a.mkv", {"container_options": {"cluster_time_limit": "1000"}}),
        ("hevc.mp4", {"codec": "libx265", "options": {"g": "20"}}),
        ("a.mpg", {"codec": "mpeg2video", "rate": 25}),
        ("a.mov", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
        ("a.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
    ],
)
def test_a_hole_is_missing_time_and_the_rest_keeps_its_place(tmp_path, name, arguments):
    path = write_video(tmp_path / name, seconds=20, **arguments)
    zero_out(path, 6.5, 10.5)

    features = extract(path)

    missing = features.validity == Validity.MISSING
    assert features.duration_s == pytest.approx(20, abs=0.2)
    assert missing[8:10].all()
    assert not missing[:6].any()
    assert not missing[14:].any()
    assert not features.embedding[missing].any()
    assert distance_from(features, features.t_s)[~missing].max() < 0.03
    first = int(missing.argmax())
    assert any(f"from 0:{first:02} to 0:1" in warning for warning in features.warnings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments", "lost"),
    [
        ("a.ts", {}, "anything after"),
        ("a.mp4", FASTSTART, "to 0:12"),
        ("a.mkv", {}, "to 0:12"),
        ("a.avi", {"codec": "mpeg4"}, "to 0:12"),
        ("a.mpg", {"codec": "mpeg2video", "rate": 25}, "anything after"),
    ],
)
def test_a_cut_file_is_scored_as_far_as_it_goes(tmp_path, name, arguments, lost):
    path = write_video(tmp_path / name, seconds=12, **arguments)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])

    features = extract(path)

    assert 6 < features.duration_s < 10
    assert (features.validity[:6] == Validity.VALID).all()
    assert sum("cut short" in warning and lost in warning for warning in features.warnings) == 1


def test_files_joined_end_to_end_run_on_one_clock(tmp_path):
    first = write_video(tmp_path / "1.ts", seconds=4)
    second = write_video(tmp_path / "2.ts", lambda t_s: tissue(t_s + 4), seconds=4)
    first.write_bytes(first.read_bytes() + second.read_bytes())

    features = extract(first)

    assert features.duration_s == pytest.approx(8)
    assert distance_from(features, features.t_s).max() < 0.02
    assert any("go back at 0:04" in warning for warning in features.warnings)


@pytest.mark.slow
def test_a_change_of_size_keeps_the_crop_on_the_picture(tmp_path):
    def screen(scale, start_s):
        size, whole = (160 * scale, 128 * scale), (240 * scale, 128 * scale)
        return lambda t_s: on_screen(tissue(t_s + start_s, size), whole, (80 * scale, 0))

    first = write_video(tmp_path / "1.ts", screen(1, 0), 4, restamp=lambda t_s: t_s + 1)
    second = write_video(tmp_path / "2.ts", screen(2, 4), 4, restamp=lambda t_s: t_s + 5)
    first.write_bytes(first.read_bytes() + second.read_bytes())

    features = extract(first)

    assert distance_from(features, features.t_s).max() < 0.03
    assert any("changes size" in warning for warning in features.warnings)


def test_a_file_with_an_index_and_no_pictures_is_refused(tmp_path):
    path = write_video(tmp_path / "a.mp4", seconds=3, **FASTSTART)
    data = path.read_bytes()
    start = data.index(b"mdat") + 4
    path.write_bytes(data[:start] + bytes(len(data) - start))
    with pytest.raises(RefusedInputError, match=r"picture|damaged"):
        extract(path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.ts", "a.mp4", "a.mkv", "a.avi"])
def test_scattered_damage_gives_features_or_a_refusal(tmp_path, name):
    sound = np.frombuffer(write_video(tmp_path / name, seconds=3).read_bytes(), np.uint8)
    scored = 0
    for seed in range(5):
        random, data = np.random.default_rng(seed), sound.copy()
        data[random.integers(len(data), size=12)] = random.integers(256, size=12)
        (tmp_path / "damaged").write_bytes(data)
        try:
            features = extract(tmp_path / "damaged", review_copy=tmp_path / "review.mp4")
        except RefusedInputError:
            continue
        assert np.isfinite(features.embedding).all()
        scored += 1
    assert scored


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


@pytest.mark.slow
@pytest.mark.usefixtures("as_if_long")
@pytest.mark.parametrize(("frames", "keyframes"), [(7, 8), (10, 8), (33, 3)])
def test_a_long_recording_uses_keyframes_within_half_a_second(tmp_path, frames, keyframes):
    path = keyframe_every(frames, tmp_path)
    times_s, key = planned(path)
    assert key.sum() == keyframes
    assert np.abs(times_s - np.arange(8)).max() <= 0.5
    assert distance_from(extract(path), times_s).max() < 0.02
