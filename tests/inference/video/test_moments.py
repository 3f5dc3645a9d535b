from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from inference.errors import RefusedInputError
from inference.pictures.review_copies import read_moments, why_not_shown
from tests.recordings import extract, on_screen, print_on, read_video, room, tissue, write_video

SIZE = (320, 256)


def scene(t_s):
    """Outside the body from 6 s to 10 s, and frozen from 13 s on; a name lies over the picture."""
    picture = room(t_s, SIZE) if 6 <= t_s < 10 else tissue(min(t_s, 13), SIZE)
    return print_on(on_screen(picture, (480, 288), (140, 16)), (60, 120))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moments")
    path = write_video(folder / "video.mp4", scene, 20, rate=4)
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
