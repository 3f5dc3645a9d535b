import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from inference.errors import RefusedInputError
from inference.training.self_supervised.feeding import select
from inference.training.self_supervised.footage import VideoFootage, find_footage
from inference.training.self_supervised.frame_cache import CacheWriter, Frame, FrameCache, is_cache
from inference.training.self_supervised.gathering import gather_frames, video_frames
from inference.video.source import Limits
from tests.inference.real_encoder import real_encoder
from tests.made_features import features_of
from tests.made_frames import RECIPES, SAMPLING, drawn, made_cache
from tests.recordings import SIZE, extract, on_screen, print_on, room, tissue, write_video
from tests.shared_data import shared


def _moment_of(jpeg):
    picture = np.asarray(Image.open(io.BytesIO(jpeg)).resize((32, 32)), float)[8:24, 8:24]
    moments = np.arange(0, 12, 0.1)
    walls = np.array([tissue(t_s).resize((32, 32)) for t_s in moments])[:, 8:24, 8:24]
    return round(moments[np.abs(walls - picture).mean((1, 2, 3)).argmin()], 1)


def test_a_videos_frames_are_cropped_inside_the_body_and_flagged(tmp_path):
    def screen(t_s):
        inside = 2 <= t_s < 9.1
        return print_on(
            on_screen((tissue if inside else room)(t_s), (400, 160), (8, 16)), (200, 60)
        )

    path = write_video(tmp_path / "video.mp4", screen, 12, rate=10)
    polyp_score = np.float32([0, 0, 0, 0, 0, 0.9, 0.9, 0, 0, 0, 0, 0])
    features = replace(
        features_of("OOGPFGGGGGOO", extras={"polyp_score": polyp_score}),
        field_of_view=extract(path).field_of_view,
    )
    assert abs(features.field_of_view.width - SIZE[0]) < 8
    video = VideoFootage("key", path, marked=((7.5, 9.0),))
    frames = video_frames(video, features, 100, True, Limits())
    assert [_moment_of(frame.jpeg) for frame in frames] == [2, 3, 5, 6, 7, 8, 9]
    assert [frame.polyp for frame in frames] == [0, 0, 1, 1, 1, 1, 0]
    assert [frame.poor_view for frame in frames] == [0, 1, 0, 0, 0, 0, 0]
    nearby = [_moment_of(frame.nearby_jpeg) if frame.nearby_jpeg else None for frame in frames]
    assert nearby == [2.2, None, 5.2, 6.2, 7.2, 8.2, None]

    fewer = video_frames(replace(video, dismissed=((5, 7),)), features, 3, False, Limits())
    assert [(_moment_of(f.jpeg), f.polyp, f.nearby_jpeg) for f in fewer] == [
        (3, False, b""),
        (6, False, b""),
        (8, True, b""),
    ]


def test_a_folders_images_are_judged_and_what_is_unfit_is_counted(tmp_path):
    data = tmp_path / "data"
    (data / "Doe, Jane").mkdir(parents=True)
    polyp, cecum = (
        min(shared(f"stills/hyperkvasir/images/{name}").iterdir())
        for name in ("polyp", "normal-cecum")
    )
    shutil.copy(polyp, data / "Doe, Jane" / "9.jpg")
    shutil.copy(cecum, data / "Doe, Jane" / "10.jpg")
    Image.open(cecum).filter(ImageFilter.GaussianBlur(5)).save(data / "Doe, Jane" / "11.png")
    room(0).save(data / "room.png")
    for name in ("broken.jpg", "broken.mp4", "notes.txt", ".hidden.mp4"):
        (data / name).write_text("no picture")
    writer = CacheWriter(tmp_path / "cache", SAMPLING)
    passed_over = gather_frames(find_footage(data), writer, real_encoder, Limits(), print)
    assert sorted(passed_over.values()) == [1, 2]
    cache = FrameCache(writer.folder)
    assert (cache.polyp[:2].tolist(), cache.poor_view.tolist()) == ([1, 0], [0, 0, 1])
    for path in (writer.folder, *writer.folder.iterdir()):
        assert path.stat().st_mode & 0o077 == 0
        assert path.is_dir() or b"Jane" not in path.name.encode() + path.read_bytes()


def test_sampling_goes_on_where_it_stopped(tmp_path):
    for seed in range(2):
        (tmp_path / "data" / str(seed)).mkdir(parents=True)
        (tmp_path / "data" / str(seed) / "still.jpg").write_bytes(drawn(0, seed))
    footage, sampling = find_footage(tmp_path / "data"), replace(SAMPLING, images_judged=False)

    def interrupt(done, count):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gather_frames(
            footage, CacheWriter(tmp_path / "cache", sampling), real_encoder, Limits(), interrupt
        )
    with pytest.raises(RefusedInputError, match="unfinished"):
        FrameCache(tmp_path / "cache")
    footage[0].paths[0].unlink()
    gather_frames(footage, CacheWriter(tmp_path / "cache", sampling), real_encoder, Limits(), print)
    assert len(FrameCache(tmp_path / "cache")) == 2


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


def test_simclr_goes_without_polyps_and_dino_without_poor_views(tmp_path):
    cache = made_cache(tmp_path, [[Frame(b"", at < 2, at > 8) for at in range(10)]])

    def chosen(method, keep_all=False):
        return select(cache, RECIPES[method], keep_all, 1).frames.numbers.tolist()

    assert (chosen("simclr"), chosen("dino")) == (list(range(2, 10)), list(range(9)))
    assert chosen("simclr", keep_all=True) == list(range(10))


def test_a_handful_of_frames_is_used_whole_with_a_warning(tmp_path):
    cache = made_cache(tmp_path, [[Frame(b"", polyp=at > 0) for at in range(5)]])
    frames, recipe, warnings = select(cache, RECIPES["simclr"], False, 2)
    assert (len(frames.numbers), recipe.batch_size, len(warnings)) == (5, 4, 2)
    with pytest.raises(RefusedInputError, match="needs 6 frames"):
        select(cache, RECIPES["simclr"], False, 6)
