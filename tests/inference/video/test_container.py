import av
import numpy as np
import pytest

from inference.errors import RefusedInputError
from inference.features import Validity
from inference.video.recording import probe
from inference.video.source import VideoInfo
from tests.recordings import distance_from, extract, tissue, write_video

KINDS = {
    "h264.mp4": {},
    "sound-and-title.mp4": {"sound": True, "title": "Übergabe"},
    "fragmented.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "one-keyframe.mp4": {"options": {"g": "1000", "sc_threshold": "0"}},
    "open-groups.mp4": {"options": {"x264-params": "open-gop=1:keyint=11:b-adapt=0"}},
    "intra-refresh.ts": {"options": {"x264-params": "intra-refresh=1:keyint=10:bframes=0"}},
    "variable-rate.mp4": {"keep": lambda t_s: t_s < 3 or t_s > 7 or round(t_s * 10) % 5 == 0},
    "starts-at-one-hour.ts": {"restamp": lambda t_s: t_s + 3600},
    "starts-at-one-hour.mkv": {"restamp": lambda t_s: t_s + 3600},
    "clock-wraps.ts": {"restamp": lambda t_s: t_s + 2**33 / 90_000 - 5},
    "h264.avi": {"rate": 25},
    "h264.flv": {},
    "hevc-10-bit.mkv": {"codec": "libx265", "pix_fmt": "yuv420p10le"},
    "prores.mov": {"codec": "prores", "pix_fmt": "yuv422p10le"},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj422p"},
    "mpeg4.avi": {"codec": "mpeg4", "rate": 25, "max_b_frames": 2},
    "mpeg2.mpg": {"codec": "mpeg2video", "rate": 25, "max_b_frames": 2},
    "wmv2.wmv": {"codec": "wmv2"},
    "no-duration.webm": {"codec": "libvpx", "container_options": {"live": "1"}},
    "uncompressed.avi": {"codec": "rawvideo", "pix_fmt": "bgr24"},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_file_gives_the_same_samples(tmp_path, name):
    stored = write_video(tmp_path / name, **KINDS[name]).rename(tmp_path / "no-extension")

    features = extract(stored)

    assert features.warnings == ()
    assert features.duration_s == pytest.approx(8, abs=0.11)
    assert features.t_s.tolist()[:8] == list(range(8))
    assert (features.validity == Validity.VALID).all()
    assert distance_from(features, features.t_s).max() < 0.03


def test_the_next_second_is_not_mistaken_for_the_right_one(tmp_path):
    features = extract(write_video(tmp_path / "a.mp4"))
    assert distance_from(features, features.t_s + 1).min() > 0.04


def test_a_tag_that_is_not_utf8_is_no_obstacle(tmp_path):
    path = write_video(tmp_path / "a.avi", seconds=2, title="TITLE")
    path.write_bytes(path.read_bytes().replace(b"TITLE", b"\x91\xe5\x92\xb0\xff"))
    assert probe(path).duration_s == pytest.approx(2, abs=0.3)


def test_a_bare_stream_is_timed_by_its_rate_with_a_warning(tmp_path):
    features = extract(write_video(tmp_path / "a.h264"))
    assert features.duration_s == pytest.approx(8)
    assert ["10 frames a second" in warning for warning in features.warnings] == [True]


def test_pictures_that_an_edit_list_trims_away_are_not_sampled(tmp_path):
    path = write_video(tmp_path / "a.mp4", restamp=lambda t_s: t_s - 2.5, options={"g": "100"})
    features = extract(path)
    assert features.duration_s == pytest.approx(5.5, abs=0.11)
    assert distance_from(features, features.t_s + 2.5).max() < 0.02


def test_the_largest_of_several_tracks_is_the_recording(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as out:
        streams = [out.add_stream("mpeg4", 10, width=side, height=side) for side in (64, 128)]
        for stream in streams:
            for number in range(3):
                out.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(tissue(number)))))
            out.mux(stream.encode(None))
    assert probe(tmp_path / "a.mkv").width == 128


def save_frames(folder, name, numbers=range(30)):
    for number in numbers:
        tissue(number / 5).save(folder / name.format(number))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["001-004_{}.jpg", "001-004_{}.0.jpg", "f{:05}.PNG", "{}.bmp"])
def test_frames_are_read_in_the_order_of_their_numbers(tmp_path, name):
    save_frames(tmp_path, name)
    (tmp_path / "notes1.txt").write_text("not a frame")
    features = extract(tmp_path, frame_rate=5)
    assert probe(tmp_path, frame_rate=5) == VideoInfo(160, 128, pytest.approx(6))
    assert distance_from(features, range(6)).max() < 0.02


def test_absent_and_unreadable_frames_are_missing_time(tmp_path):
    save_frames(tmp_path, "{}.jpg", [*range(7), *range(19, 40)])
    (tmp_path / "30.jpg").write_bytes(b"")
    features = extract(tmp_path, frame_rate=5)
    assert np.flatnonzero(features.validity == Validity.MISSING).tolist() == [2, 3, 6]


@pytest.mark.parametrize(
    ("names", "rate", "cause"),
    [
        (["{}.jpg"], None, "frame rate"),
        (["{}.jpg"], 0, "frame rate"),
        (["{}.jpg"], float("nan"), "frame rate"),
        ([], 5, "no numbered"),
        (["a{}.jpg", "b{}.jpg"], 5, "more than one series"),
    ],
)
def test_refusals(tmp_path, names, rate, cause):
    for name in names:
        save_frames(tmp_path, name, range(2))
    with pytest.raises(RefusedInputError, match=cause):
        probe(tmp_path, frame_rate=rate)
