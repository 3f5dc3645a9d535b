import numpy as np
import pytest

from inference.errors import RefusedInputError
from inference.features import Validity
from inference.video.recording import probe
from inference.video.source import VideoInfo
from tests.recordings import distance_from, extract, tissue


def save_frames(folder, name, numbers=range(30)):
    for number in numbers:
        tissue(number / 5).save(folder / name.format(number))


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
