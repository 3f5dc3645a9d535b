"""No picture that is written shows a second picture that lay over the tissue."""

from functools import cache

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

from benchmarks.insets import single_pictures, through, tissue_lost
from inference.pictures import checks
from inference.pictures.blanking import OverlayBlanker
from inference.pictures.insets import InsetBlanker, blank_insets
from inference.pictures.review_copies import (
    decode_jpeg,
    encode_jpeg,
    read_moments,
    write_full_rate_copy,
)
from inference.training.self_supervised.frame_cache import encode
from tests.recordings import (
    RednessHead,
    ThumbnailEncoder,
    extract,
    read_video,
    tissue,
    write_video,
)
from tests.shared_data import shared

SIZE = (320, 256)
BOX = (150, 60, 260, 140)


@cache
def photographs():
    return [Image.fromarray(each) for each in load_sample_images().images]


def with_inset(t_s, box=BOX, opacity=1.0, size=SIZE):
    """A soft photograph in the colour of skin, in which the text finder sees nothing."""
    picture, (left, top, right, bottom) = tissue(t_s, size), box
    grey = photographs()[0].convert("L").resize((8, 6)).resize((right - left, bottom - top))
    room = (0.5 + np.asarray(grey)[..., None] / 510) * (245, 195, 165)
    mask = Image.new("L", grey.size, round(255 * opacity))
    picture.paste(Image.fromarray(room.astype(np.uint8)), (left, top), mask)
    return np.asarray(picture)


def shown(picture, box=BOX):
    """The share of the box that is not black, at whatever size the picture was written."""
    return (np.asarray(Image.fromarray(picture).resize(SIZE).crop(box))[..., 0] > 24).mean()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["clips/polyp-appears.mp4", "clips/lumen-no-border.mp4"])
def test_nearly_all_insets_of_any_size_place_look_and_border_are_hidden_at_one_look(name):
    trials = [*single_pictures(shared(name), photographs(), 50, np.random.default_rng(0))]
    assert all(trial.leaks(trial.picture) for trial in trials)
    assert sum(trial.leaks(blank_insets(trial.picture)) for trial in trials) <= 0.08 * len(trials)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "every"), [("clips/inspection-a.mp4", 5), ("sequences/23.mp4", 1)]
)
def test_folds_instruments_and_the_outline_stay(name, every):
    assert np.mean(tissue_lost(shared(name), every)) < 0.001


@pytest.mark.slow
def test_the_blocks_of_a_low_bit_rate_cost_little_tissue(tmp_path):
    frames = read_video(shared("clips/inspection-a.mp4"))[::10]
    path = write_video(
        tmp_path / "a.mkv",
        lambda t_s: Image.fromarray(frames[round(2 * t_s)][1]),
        len(frames) // 2,
        rate=2,
        codec="mpeg4",
        options={"qmin": "12", "qmax": "12"},
    )
    assert np.mean(tissue_lost(path)) < 0.01


def test_little_but_the_inset_is_blacked_out():
    blanked = blank_insets(with_inset(0))
    assert shown(blanked) == 0
    assert shown(blanked, (0, 0, *SIZE)) > shown(with_inset(0), (0, 0, *SIZE)) - 0.15


def test_an_inset_whose_outline_the_layout_has_blacked_out_is_hidden():
    picture = np.array(tissue(0, SIZE))
    picture[54:146, 144:266] = 0
    picture[66:134, 156:254] = with_inset(0)[66:134, 156:254]
    assert shown(blank_insets(picture)) == 0


def test_a_scrap_that_the_layout_has_left_of_an_inset_is_hidden():
    picture = np.array(tissue(0, SIZE))
    picture[54:146, 144:266] = 0
    picture[80:120, 190:230] = with_inset(0)[80:120, 190:230]
    assert shown(blank_insets(picture)) == 0


def test_a_black_bar_takes_only_a_margin_with_it():
    picture = np.array(tissue(0, SIZE))
    picture[100:124, 60:240] = 0
    lost = (blank_insets(picture) != picture).any(axis=2)
    assert lost.sum() == lost[90:134, 50:250].sum()


@pytest.mark.parametrize("shape", [(1, 1), (2, 480), (64, 9), (333, 481), (1080, 1350)])
@pytest.mark.parametrize("lit", [0, 1])
def test_a_picture_of_any_shape_comes_back_as_it_is(shape, lit):
    picture = np.asarray(tissue(0, shape[::-1], corners=False)) * np.uint8(lit)
    assert np.array_equal(blank_insets(picture), picture)


def test_a_moment_in_which_an_inset_cannot_be_told_is_blanked_too():
    pictures = [with_inset(t_s, opacity=t_s in (1, 3)) for t_s in range(5)]
    blanked = through(InsetBlanker(), enumerate(pictures))
    assert [shown(each) for each in blanked] == [1, 0, 0, 0, 1]


def test_an_inset_that_was_plain_once_stays_hidden_while_a_trace_of_it_shows():
    # Only its upper side is left to be seen, which on its own could be a fold.
    faint = np.array(tissue(0, SIZE))
    fading = np.outer(np.linspace(1, 0, 80), np.sin(np.linspace(0, np.pi, 110)))[..., None]
    faint[60:140, 150:260] = faint[60:140, 150:260] * (1 - 0.5 * fading)
    assert shown(blank_insets(faint)) == 1
    pictures = [faint, with_inset(0), *[faint] * 10, np.asarray(tissue(0, SIZE))]
    blanked = through(InsetBlanker(), enumerate(pictures))
    assert [shown(each) for each in blanked] == [0] * 12 + [1]


def test_a_fade_is_hidden_from_its_first_frame_to_its_last():
    opacities = np.pad(1 - np.abs(np.linspace(-1, 1, 21)), 10)
    timed = [(at / 25, with_inset(at / 25, opacity=each)) for at, each in enumerate(opacities)]
    left = np.array([shown(each) for each in through(InsetBlanker(), timed)])
    assert not left[opacities > 0].any()
    assert left[[0, -1]].all()


@pytest.mark.parametrize("rate", [1, 60])
def test_pictures_come_back_in_order_and_few_are_held(rate):
    blanker, given, back = OverlayBlanker(), np.asarray(tissue(0)), []
    for number in range(70):
        back += blanker.add(number / rate, None if number % 7 == 0 else given)
        assert number - len(back) < 50
    back += blanker.finish()
    assert [t_s for t_s, _ in back] == [number / rate for number in range(70)]
    assert [each is None for _, each in back] == [number % 7 == 0 for number in range(70)]
    assert np.array_equal(back[1][1], given)


@pytest.mark.slow
@pytest.mark.parametrize(("start_s", "end_s"), [(3, 4), (0, 5)])
def test_no_copy_or_frame_shows_an_inset_and_earlier_ones_are_mended(
    tmp_path, monkeypatch, start_s, end_s
):
    def scene(t_s):
        return Image.fromarray(with_inset(t_s, opacity=start_s <= t_s < end_s))

    def write(name):
        review, full = tmp_path / f"{name}-review.mp4", tmp_path / f"{name}-full.mp4"
        features = extract(path, review_copy=review)
        write_full_rate_copy(path, features, full, encoder=ThumbnailEncoder())
        return features, review, full

    def most_shown(timed):
        return max(shown(each) for t_s, each in timed if start_s <= t_s < end_s)

    monkeypatch.setattr("inference.pictures.glimpses.load_in_body_head", RednessHead)
    path = write_video(tmp_path / "a.mp4", scene, 10, rate=3)
    features, review, full = write("now")
    assert most_shown(read_moments(path, features, range(10))) == 0
    with monkeypatch.context() as earlier:
        earlier.setattr("inference.pictures.insets._SURE", np.inf)
        _, old_review, old_full = write("earlier")
    assert min(most_shown(read_video(each)) for each in (old_review, old_full)) > 0.5

    mended = tmp_path / "review.mp4", tmp_path / "full.mp4"
    checks.check_review_copy(old_review, mended[0], features=features)
    checks.check_full_rate_copy(old_full, mended[1], features=features, encoder=ThumbnailEncoder())
    for copy in (review, full, *mended):
        assert most_shown(read_video(copy)) == 0
        assert shown(read_video(copy)[3][1], (30, 70, 110, 190)) == 1


def test_frames_for_training_and_stored_frames_show_no_inset():
    assert shown(decode_jpeg(encode(with_inset(0)))) == 0
    assert shown(decode_jpeg(checks.checked_jpeg(encode_jpeg(with_inset(0))))) == 0
