import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter

from inference.errors import RefusedInputError
from inference.training.self_supervised.footage import VideoFootage, find_footage
from inference.training.self_supervised.frame_cache import CacheWriter, FrameCache
from inference.training.self_supervised.gathering import gather_frames, video_frames
from inference.video.source import Limits
from tests.inference.real_encoder import real_encoder
from tests.made_features import features_of
from tests.made_frames import SAMPLING, drawn
from tests.recordings import SIZE, extract, on_screen, print_on, room, tissue, write_video
from tests.shared_data import shared


def _moment_of(jpeg):
    picture = np.asarray(Image.open(io.BytesIO(jpeg)).resize((32, 32)), float)[8:24, 8:24]
    moments = np.arange(0, 12, 0.1)
    walls = np.array([tissue(t_s).resize((32, 32)) for t_s in moments])[:, 8:24, 8:24]
    return round(moments[np.abs(walls - picture).mean((1, 2, 3)).argmin()], 1)


@pytest.mark.slow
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


@pytest.mark.slow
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
