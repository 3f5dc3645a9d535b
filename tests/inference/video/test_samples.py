"""Another file stands in for the GPU's decoder: the same, a different one, or a damaged one."""

import numpy as np
import pytest

from inference.video import samples
from inference.video.recording import open_source
from inference.video.source import DEFAULT_LIMITS
from tests.recordings import extract, tissue, write_video, zero_out

pytestmark = pytest.mark.slow

LONG_GROUPS = {"seconds": 20, "options": {"g": "45"}}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("hardware") / "a.mp4", **LONG_GROUPS)


def packets_read_by_stand_in(stand_in, video, monkeypatch):
    """Also checks that the features are those of software."""
    expected = extract(video)
    source, counts = open_source(stand_in, DEFAULT_LIMITS, None), []
    read = source.read
    source.read = lambda needed, *rest: counts.append(needed.sum()) or read(needed, *rest)
    monkeypatch.setattr(samples, "_hardware", lambda _: source)
    features = extract(video)
    assert np.array_equal(features.embedding, expected.embedding)
    assert np.array_equal(features.validity, expected.validity)
    assert features.warnings == expected.warnings
    return counts


def test_hardware_that_agrees_decodes_the_video(video, monkeypatch):
    compared, decoded = packets_read_by_stand_in(video, video, monkeypatch)
    assert decoded > 150 > compared


def test_hardware_that_differs_is_only_tried(video, tmp_path, monkeypatch):
    def paler(t_s):
        return tissue(t_s).point(lambda level: level + 2)

    other = write_video(tmp_path / "b.mp4", paler, **LONG_GROUPS)
    assert len(packets_read_by_stand_in(other, video, monkeypatch)) == 1


def test_software_takes_over_where_hardware_fails(video, tmp_path, monkeypatch):
    failing = tmp_path / "b.mp4"
    failing.write_bytes(video.read_bytes())
    zero_out(failing, 5.5, 7)
    assert len(packets_read_by_stand_in(failing, video, monkeypatch)) == 2


def test_lone_keyframes_are_left_to_software(tmp_path, monkeypatch):
    video = write_video(tmp_path / "a.mp4", seconds=20, options={"sc_threshold": "0"})
    assert packets_read_by_stand_in(video, video, monkeypatch) == []


def test_a_driver_without_a_decoder_is_no_error(video, monkeypatch):
    expected = extract(video)
    monkeypatch.setattr(samples, "has_gpu_driver", lambda: True)
    np.testing.assert_allclose(extract(video).embedding, expected.embedding, atol=1e-3)
