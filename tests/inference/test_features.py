import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from inference import features as module
from inference.clock import Pause, RecorderTimes
from inference.errors import ModelError
from inference.features import FieldOfView, Stretch, load_features, save_features
from tests.made_features import features_of


def test_features_come_back_whole(tmp_path):
    extras = {"polyp": np.arange(5, dtype=np.float32)}
    told = {"warnings": ("Ü",), "pauses": (Pause(2, 90),), "recorder_times": RecorderTimes(1, 2, 3)}
    told["stretches"] = (Stretch(0, 3, FieldOfView(1, 2, 64, 48)), Stretch(3, 5, None))
    saved = features_of("GPOMF", duration_s=4.5, extras=extras, doubtful=True, **told)
    save_features(saved, tmp_path / "f.safetensors")
    np.testing.assert_equal(vars(load_features(tmp_path / "f.safetensors")), vars(saved))
    assert [path.name for path in tmp_path.iterdir()] == ["f.safetensors"]


@pytest.mark.parametrize(
    ("jump", "pauses"),
    [
        ("1:30 at 0:02", (Pause(2, 90),)),
        ("3:10 in 2 places, first at 0:02", (Pause(2, 190, until_s=5),)),
        ("1:00:00 at 0:02", ()),
        ("0:07 at 0:02", ()),
    ],
)
def test_format_1_tells_of_pauses_in_its_warning(tmp_path, jump, pauses):
    path = tmp_path / "f.safetensors"
    warning = f"The timestamps jump forward by {jump}. They were repaired so that the pictures"
    save_features(features_of("GGGGG", warnings=(warning,)), path)
    with safe_open(path, "numpy") as stored:
        header = json.loads(stored.metadata()["colonoq"]) | {"format_version": 1}
    del header["pauses"], header["recorder_times"], header["stretches"]
    save_file(load_file(path), path, {"colonoq": json.dumps(header)})
    assert load_features(path).pauses == pauses
    assert load_features(path).stretches is None


def test_a_newer_or_broken_file_is_an_error(tmp_path, monkeypatch):
    path = tmp_path / "f.safetensors"
    with monkeypatch.context() as future:
        future.setattr(module, "_FORMAT_VERSION", 99)
        save_features(features_of("GG"), path)
    with pytest.raises(ModelError, match="newer ColonoQ"):
        load_features(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ModelError, match="cannot be read"):
        load_features(path)
