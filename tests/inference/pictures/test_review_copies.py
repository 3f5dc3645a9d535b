from dataclasses import replace
from unittest.mock import patch

import av
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from inference.errors import RefusedInputError
from inference.extract import extract_features
from inference.pictures.review_copies import read_moments, why_not_shown, write_full_rate_copy
from tests.inference.real_encoder import real_encoder
from tests.recordings import (
    RednessHead,
    ThumbnailEncoder,
    extract,
    on_screen,
    print_on,
    read_video,
    room,
    tissue,
    write_video,
)
from tests.shared_data import shared

pytestmark = pytest.mark.slow


def copied(path, encoder=None):
    out = path.with_name("copy.mp4")
    with patch("inference.pictures.glimpses.load_in_body_head", RednessHead):
        write_full_rate_copy(path, extract(path), out, encoder=encoder or ThumbnailEncoder())
    return read_video(out)


def blank_times(frames):
    return {round(t_s, 2) for t_s, picture in frames if picture.max() < 20}


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_it_has_every_frame_and_nothing_but_the_picture(tmp_path, name):
    def scene(t_s):
        return print_on(on_screen(tissue(t_s), (320, 128), (160, 0)), (0, 50), height=12)

    frames = copied(write_video(tmp_path / name, scene, 5, sound=name == "a.mp4", title="Doe"))

    assert [t_s for t_s, _ in frames] == pytest.approx(np.arange(50) / 10)
    assert frames[0][1].shape == pytest.approx((128, 160, 3), abs=2)
    for t_s, picture in frames[:38]:
        assert picture[64, 80].tolist() == pytest.approx(tissue(t_s).getpixel((80, 64)), abs=12)
    with av.open(str(tmp_path / "copy.mp4")) as copy:
        assert [stream.type for stream in copy.streams] == ["video"]
        assert "title" not in copy.metadata
        assert sum(packet.is_keyframe for packet in copy.demux()) >= 5


def test_no_frame_from_outside_the_body_is_shown(tmp_path):
    def scene(t_s):
        return tissue(t_s) if 1.1 < t_s < 7.9 or 8.1 < t_s < 14.3 else room(t_s)

    frames = copied(write_video(tmp_path / "a.mp4", scene, 15))

    shown = [t_s for t_s, picture in frames if picture.max() > 20]
    assert shown == pytest.approx([*np.arange(30, 60) / 10, *np.arange(100, 140) / 10])


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_one_frame_of_the_room_between_two_samples_is_blank(tmp_path, name):
    def scene(t_s):
        return room(t_s) if round(t_s, 2) == 2.52 else tissue(t_s)

    blank = blank_times(copied(write_video(tmp_path / name, scene, 6, rate=25)))
    assert {t_s for t_s in blank if t_s < 5} <= {round(2.52 + n / 25, 2) for n in range(-10, 11)}
    assert {2.48, 2.52, 2.56} <= blank


def test_most_frames_are_not_embedded(tmp_path):
    encoder = ThumbnailEncoder()
    with patch.object(encoder, "embed", wraps=encoder.embed) as embed:
        frames = copied(write_video(tmp_path / "a.mp4", seconds=5, rate=25), encoder)
    assert min(blank_times(frames)) == 4
    assert 16 <= embed.call_count <= 30


def test_the_real_head_blanks_glimpses_of_any_colour_and_keeps_a_red_out(tmp_path):
    real = read_video(shared("clips/inspection-a.mp4"))[:200:2]
    colon = [Image.fromarray(picture) for _, picture in real]
    size = colon[0].size
    photograph = Image.fromarray(load_sample_image("china.jpg")).resize(size)
    skin = Image.blend(photograph.convert("L").convert("RGB"), Image.new("RGB", size, "coral"), 0.6)
    surgery = Image.fromarray(read_video(shared("clips/not-a-colonoscopy.mp4"))[0][1]).resize(size)
    fade = {55 + n: Image.blend(colon[55 + n], skin, 1 - abs(n) / 4) for n in range(-3, 4)}
    glimpses = {14: skin, 30: surgery, 76: surgery, **fade}
    scenes = {**glimpses, 43: Image.new("RGB", size, (200, 40, 30))}
    view = Image.fromarray(np.median([picture[..., 0] for _, picture in real], axis=0) > 24)
    scenes = {n: Image.composite(scene, colon[n], view) for n, scene in scenes.items()}
    path = write_video(tmp_path / "a.mp4", lambda t: scenes.get(n := round(t * 10), colon[n]), 10)

    review, full = tmp_path / "review.mp4", tmp_path / "full.mp4"
    features = extract_features(path, real_encoder(), review_copy=review, spot_polyps=False)
    write_full_rate_copy(path, features, full, encoder=real_encoder())

    assert blank_times(read_video(review)) == {3}
    assert "outside the body" in why_not_shown(features, 3)
    blank = {round(t_s * 10) for t_s in blank_times(read_video(full))}
    assert blank >= glimpses.keys()
    assert not blank & {*range(9), *range(20, 27), *range(35, 48), *range(64, 72), *range(81, 90)}


def test_it_runs_on_the_repaired_clock_and_is_blank_in_gaps(tmp_path):
    path = tmp_path / "a.mkv"
    write_video(
        path, seconds=14, keep=lambda t: not 3 < t < 7, restamp=lambda t: t + 900 * (t > 9.75)
    )
    frames = copied(path)
    assert frames[-1][0] == pytest.approx(13.9)
    assert [picture.max() < 20 for t_s, picture in frames if 3.05 < t_s < 6.95] == [True]


def test_features_of_another_video_are_refused(tmp_path):
    features = extract(write_video(tmp_path / "a.mp4", seconds=3))
    other = write_video(tmp_path / "b.mp4")
    with pytest.raises(RefusedInputError, match="not the one"):
        write_full_rate_copy(other, features, tmp_path / "copy.mp4", encoder=ThumbnailEncoder())
    assert not (tmp_path / "copy.mp4").exists()


SIZE = (320, 256)


def named_scene(t_s):
    """Outside the body from 6 s to 10 s, and frozen from 13 s on; a name lies over the picture."""
    picture = room(t_s, SIZE) if 6 <= t_s < 10 else tissue(min(t_s, 13), SIZE)
    return print_on(on_screen(picture, (480, 288), (140, 16)), (60, 120))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moments")
    path = write_video(folder / "video.mp4", named_scene, 20, rate=4)
    return path, extract(path, review_copy=folder / "copy.mp4"), read_video(folder / "copy.mp4")


def test_a_moment_is_what_the_review_copy_shows_with_the_name_blanked(recording):
    path, features, copy = recording
    pictures = dict(read_moments(path, features, [4, 1, 4]))
    assert list(pictures) == [1, 4]
    for second, picture in pictures.items():
        enlarged = np.asarray(Image.fromarray(picture).resize(copy[0][1].shape[1::-1]), float)
        differences = [np.abs(enlarged - shown).mean() for _, shown in copy]
        assert np.argmin(differences) == second
        assert differences[second] < 5
        assert not picture[108:116, :90].any()


def test_a_name_that_shows_for_one_second_is_blanked(tmp_path):
    def briefly_named(t_s):
        picture = tissue(t_s, SIZE)
        return print_on(picture, (50, 60), height=18) if 2.5 <= t_s < 3.5 else picture

    path = write_video(tmp_path / "video.mp4", briefly_named, 12, rate=2)
    [(_, picture)] = read_moments(path, extract(path), [3])
    assert np.asarray(briefly_named(3)).min(axis=2).max() > 200
    assert picture.min(axis=2).max() < 200
    assert picture[150:].mean() > 40


def test_no_picture_is_given_outside_the_body_in_a_freeze_or_beyond_the_recording(recording):
    path, features, _ = recording
    pictures = dict(read_moments(path, features, [-1, 2, 8, 17, 20]))
    assert [second for second, picture in pictures.items() if picture is not None] == [2]
    assert len(pictures) == 5
    assert "outside the body" in why_not_shown(features, 8)
    assert "frozen" in why_not_shown(features, 17)


def test_another_videos_features_vouch_for_nothing(recording):
    path, features, _ = recording
    with pytest.raises(RefusedInputError, match="not the one that was analysed"):
        dict(read_moments(path, replace(features, duration_s=19.0), [2]))
