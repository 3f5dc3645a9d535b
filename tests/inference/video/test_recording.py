import subprocess
import sys

import numpy as np
import pytest

from inference.errors import RefusedInputError
from inference.video.recording import probe
from inference.video.source import Limits, VideoInfo
from tests.recordings import extract, jpeg, tissue, write_sound, write_video
from tests.shared_data import ROOT


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", seconds=4)


def refusal(path, **arguments):
    with pytest.raises(RefusedInputError) as refused:
        probe(path, **arguments)
    message = str(refused.value)
    assert "\n" not in message
    assert path.name not in message
    return message


def test_probe_reads_the_header(video):
    assert probe(video) == VideoInfo(160, 128, 4.0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda video: b"", "empty"),
        (lambda video: b"Procedure report\n", "not a video"),
        (lambda video: np.random.default_rng(0).bytes(50_000), "not a video"),
        (lambda video: jpeg(tissue(0)), "not a video"),
        (lambda video: video.read_bytes()[:5000], "still recording"),
        (lambda video: write_sound(video.with_name("sound.mp4")).read_bytes(), "sound but no"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, video, content, cause):
    (tmp_path / "Jane Doe.mp4").write_bytes(content(video))
    assert cause in refusal(tmp_path / "Jane Doe.mp4")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nreal.ts\n#EXT-X-ENDLIST\n"),
        ("list.ffconcat", "ffconcat version 1.0\nfile real.ts\n"),
        ("list.mp4", "ffconcat version 1.0\nfile real.ts\n"),
    ],
)
def test_a_playlist_is_refused_though_its_video_exists(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "real.ts", seconds=1)
    (tmp_path / name).write_text(text)
    assert "playlist" in refusal(tmp_path / name)


def test_a_name_is_never_taken_for_a_protocol_or_a_pattern(tmp_path, video):
    odd = tmp_path / "concat:a|b %03d.mp4"
    odd.write_bytes(video.read_bytes())
    assert probe(odd).duration_s == 4


def test_a_missing_file_is_refused(tmp_path):
    assert "no such" in refusal(tmp_path / "gone.mp4")


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        (Limits(max_bytes=1000), "GB"),
        (Limits(max_duration_s=3), "longer than the limit of 0:03"),
        (Limits(max_pixels=160 * 128 - 1), "160 x 128"),
    ],
)
def test_limits(video, limits, cause):
    assert cause in refusal(video, limits=limits)


def test_a_recording_at_every_limit_is_accepted(video):
    assert probe(video, Limits(video.stat().st_size, 4, 160 * 128)).duration_s == 4


def test_the_duration_limit_holds_where_the_header_states_none(tmp_path):
    path = write_video(tmp_path / "a.mkv", seconds=4, container_options={"live": "1"})
    assert probe(path).duration_s is None
    with pytest.raises(RefusedInputError, match="longer than"):
        extract(path, limits=Limits(max_duration_s=3))


def test_a_jump_of_the_clock_does_not_count_against_the_limit(tmp_path):
    path = write_video(tmp_path / "a.mkv", restamp=lambda t_s: t_s + 20_000 * (t_s > 4))
    assert probe(path).duration_s == pytest.approx(8, abs=0.2)


@pytest.mark.slow
def test_the_web_process_can_import_it_cheaply():
    check = "import sys, inference.video.recording; print({'torch', 'pydicom'} & set(sys.modules))"
    printed = subprocess.check_output([sys.executable, "-c", check], cwd=ROOT, text=True)
    assert printed.strip() == "set()"
