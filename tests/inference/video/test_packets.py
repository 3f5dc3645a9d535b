import numpy as np
import pytest

from inference.video import packets
from inference.video.container import JoinedRanges
from inference.video.index import build_index
from inference.video.recording import open_source
from inference.video.source import DEFAULT_LIMITS
from tests.recordings import tissue, write_video, zero_out

MPEG = {"rate": 25, "max_b_frames": 2}
KINDS = {
    "a.mp4": {"sound": True},
    "open-groups.mp4": {"options": {"x264-params": "open-gop=1:keyint=11:b-adapt=0"}},
    "a.ts": {"restamp": lambda t_s: t_s + 2**33 / 90_000 - 2},
    "a.mkv": {},
    "a.flv": {},
    "a.avi": {"codec": "mpeg4", **MPEG},
    "mpeg2.ts": {"codec": "mpeg2video", **MPEG},
}


@pytest.fixture
def always_seeking(monkeypatch):
    monkeypatch.setattr(packets, "_SHORTEST_LEAP_BYTES", 1)


def indexed(path):
    source = open_source(path, DEFAULT_LIMITS, None)
    return source, build_index(source, DEFAULT_LIMITS, lambda: None)


def read(source, needed, stamps):
    with source.read(needed, lambda: None, stamps) as (_, found):
        return [(number, bytes(packet)) for number, packet in found]


@pytest.mark.parametrize("name", KINDS)
def test_seeking_finds_the_packets_that_reading_in_turn_does(tmp_path, name, always_seeking):
    source, index = indexed(write_video(tmp_path / name, seconds=4, **KINDS[name]))
    needed = index.key | np.roll(index.key, 1)
    assert packets.leaps(index.stamps, np.flatnonzero(needed)).any()
    assert read(source, needed, index.stamps) == read(source, needed, None)


def test_after_a_packet_that_is_not_as_listed_the_rest_are_read_in_turn(tmp_path, always_seeking):
    source, index = indexed(write_video(tmp_path / "a.mp4", seconds=5))
    misleading, keys = index.stamps.copy(), np.flatnonzero(index.key)
    misleading["shown_s"][keys[2]] = misleading["shown_s"][keys[4]]
    assert read(source, index.key, misleading) == read(source, index.key, None)


def test_a_file_with_a_hole_is_read_in_turn(tmp_path):
    path = write_video(tmp_path / "a.ts", seconds=8)
    zero_out(path, 2.5, 5.5)
    assert indexed(path)[1].stamps is None


@pytest.mark.parametrize("name", ["a.mov", "a.mkv", "a.avi"])
def test_the_packets_between_are_not_read(tmp_path, monkeypatch, name):
    picture = tissue(0, (320, 256))
    uncompressed = {"codec": "rawvideo", "pix_fmt": "yuyv422"}
    path = write_video(tmp_path / name, lambda _: picture, 10, **uncompressed)
    source, index = indexed(path)
    sizes, read_bytes = [], JoinedRanges.read

    def counting(file, size):
        sizes.append(len(piece := read_bytes(file, size)))
        return piece

    monkeypatch.setattr(JoinedRanges, "read", counting)
    assert len(read(source, np.arange(100) % 20 == 19, index.stamps)) == 5
    assert sum(sizes) < 0.3 * path.stat().st_size
