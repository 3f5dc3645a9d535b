import io
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from inference.errors import RefusedInputError
from inference.training.self_supervised.frame_cache import CacheWriter, Frame, FrameCache, is_cache
from tests.made_frames import SAMPLING, drawn, made_cache
from tests.recordings import print_on, tissue


def test_a_cache_gives_back_each_frame(tmp_path):
    videos = [[Frame(drawn(0), nearby_jpeg=drawn(1)), Frame(drawn(2))], [], [Frame(drawn(3))]]
    cache = made_cache(tmp_path, videos)
    pictures = [cache.picture(0), cache.picture(0, nearby=True), cache.picture(1), cache.picture(2)]
    for t_s, picture in enumerate(pictures):
        np.testing.assert_array_equal(picture, Image.open(io.BytesIO(drawn(t_s))))
    assert cache.shard.tolist() == [0, 0, 2]


def test_an_earlier_releases_cache_loses_its_printed_text_and_nothing_else(tmp_path):
    named = io.BytesIO()
    print_on(tissue(0, (256, 256)), (20, 60), height=18).save(named, "JPEG", quality=92)
    frames = [Frame(drawn(1), polyp=True, nearby_jpeg=named.getvalue()), Frame(named.getvalue())]
    before, shard, said = made_cache(tmp_path, [frames, []]), tmp_path / "0.safetensors", []
    plain = before.picture(0)
    assert before.picture(1).min(axis=2).max() > 200
    with safe_open(shard, framework="numpy") as stored:
        header = {"sha256": stored.metadata()["sha256"]}
    save_file(load_file(shard), shard, header)

    FrameCache(tmp_path, said.append)
    after = FrameCache(tmp_path, said.append)

    assert len(said) == 1
    for picture in (after.picture(0, nearby=True), after.picture(1)):
        assert picture.min(axis=2).max() < 200
    np.testing.assert_array_equal(after.picture(0), plain)
    assert (after.digest, after.polyp.tolist()) == (before.digest, [True, False])
    assert not after.has_nearby_view(1)
    assert shard.stat().st_mode & 0o777 == 0o600


def test_a_foreign_damaged_or_newer_cache_is_refused(tmp_path):
    made_cache(tmp_path / "cache", [[Frame(drawn(0))]])
    with pytest.raises(RefusedInputError, match="other files"):
        CacheWriter(tmp_path, SAMPLING)
    with pytest.raises(RefusedInputError, match="other data"):
        CacheWriter(tmp_path / "cache", replace(SAMPLING, origin="elsewhere"))
    (tmp_path / "cache" / "0.safetensors").write_bytes(b"cut")
    with pytest.raises(RefusedInputError, match="damaged"):
        FrameCache(tmp_path / "cache")
    (tmp_path / "cache" / "frames.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(RefusedInputError, match="newer"):
        FrameCache(tmp_path / "cache")


def test_an_export_with_its_own_frames_json_is_no_cache(tmp_path):
    made_cache(tmp_path, [[Frame(drawn(0))]])
    (tmp_path / "1.jpg").write_bytes(drawn(0))
    assert is_cache(tmp_path)
    (tmp_path / "frames.json").write_text('["1.jpg"]')
    assert not is_cache(tmp_path)
    (tmp_path / "1.jpg").unlink()
    with pytest.raises(RefusedInputError, match="damaged"):
        CacheWriter(tmp_path, SAMPLING)
