"""Every picture that is written passes the shipped text finder. It was fitted on other fonts."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from benchmarks.text_blanking import blacked_out, review_pictures
from inference.encoders import openvino_runtime
from inference.pictures.printed_text import (
    TextBlanker,
    blank_text,
    load_text_finder,
)
from inference.pictures.review_copies import read_moments, write_full_rate_copy
from inference.storage import save_head
from inference.training.self_supervised.frame_cache import encode
from inference.training.text_finder import fit_text_finder
from tests.recordings import (
    RednessHead,
    ThumbnailEncoder,
    extract,
    print_on,
    read_video,
    tissue,
    write_video,
)
from tests.shared_data import shared

COLOURS = ["white", "black", "yellow", "lime", "cyan", "blue", "red", "grey", "pink"]


@cache
def real(name):
    return review_pictures(shared(name))


def ink(size, place, height):
    return np.asarray(print_on(Image.new("L", size), place, height=height)) > 127


@pytest.mark.slow
@pytest.mark.parametrize("colour", COLOURS)
@pytest.mark.parametrize("height", [10, 18, 50])
def test_text_of_any_colour_and_size_is_blanked_in_a_single_picture(colour, height):
    random, pictures = np.random.default_rng([height, len(colour)]), real("clips/inspection-b.mp4")
    picture = Image.fromarray(pictures[random.integers(len(pictures))] | 1)
    place = random.integers(60, 200, 2).tolist()
    printed = print_on(picture, place, height=height, colour=colour)
    left = blank_text(np.asarray(printed) | 1).any(axis=2)
    assert left[ink(picture.size, place, height)].mean() < 0.05
    assert left.mean() > 1 - 0.12 - height / 150


@pytest.mark.skipif(not openvino_runtime.gains_by_int8(), reason="This CPU does not use int8.")
def test_int8_finds_the_same_text_or_is_not_used(monkeypatch):
    monkeypatch.setattr(openvino_runtime, "has_bfloat16", lambda: False)
    picture, shipped = np.asarray(print_on(tissue(0), (8, 56), height=12)), load_text_finder()
    rounded, clipped = (
        replace(shipped)(picture),
        replace(shipped, reaches=shipped.reaches / 50)(picture),
    )
    monkeypatch.setenv("COLONOQ_PRECISION", "float32")
    exact = replace(shipped)(picture)

    assert (exact > 0.8).sum() > 20
    assert rounded[exact > 0.8].min() > 0.8
    assert 0 < np.abs(rounded - exact).mean() < 0.01
    np.testing.assert_array_equal(clipped, exact)


@pytest.mark.parametrize("angle", [-40, 25, 90])
def test_slanted_text_is_blanked(angle):
    picture = Image.fromarray(real("clips/inspection-b.mp4")[3] | 1)
    line = print_on(Image.new("L", picture.size), (110, 170), height=20).rotate(angle)
    picture.paste("white", mask=line)
    assert blank_text(np.asarray(picture)).any(axis=2)[np.asarray(line) > 127].mean() < 0.05


def test_a_line_that_the_rim_cuts_lengthwise_is_blanked():
    picture = np.array(print_on(tissue(0, (320, 256)), (40, 60), height=18))
    picture[:70] = 0
    assert shows_print(picture)
    assert not shows_print(blank_text(picture))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["clips/inspection-a.mp4", "clips/polyp-appears.mp4", "sequences/23.mp4"]
)
def test_tissue_highlights_and_instruments_stay(name):
    assert np.mean(blacked_out(real(name))) < 0.015


def test_a_moment_in_which_text_is_lost_on_its_own_colour_is_blanked_too():
    pictures = [tissue(t_s, (320, 256)) for t_s in range(3)]
    ImageDraw.Draw(pictures[1]).rectangle((0, 0, 320, 256), (252, 252, 252))
    hidden = blacked_out([np.asarray(print_on(each, (50, 100))) for each in pictures])
    assert hidden[1][ink((320, 256), (50, 100), 14)].all()


@pytest.mark.slow
@pytest.mark.parametrize("rate", [1, 60])
def test_pictures_come_back_in_order_and_few_are_held(rate):
    blanker, given, back = TextBlanker(), np.asarray(tissue(0)), []
    for number in range(150):
        back += blanker.add(number / rate, None if number % 7 == 0 else given)
        assert number - len(back) < 50
    back += blanker.finish()
    assert [t_s for t_s, _ in back] == [number / rate for number in range(150)]
    assert [each is None for _, each in back] == [number % 7 == 0 for number in range(150)]
    assert np.array_equal(back[1][1], given)


def shows_print(picture):
    return bool((np.asarray(picture).min(axis=2) > 200).any())


@pytest.mark.slow
@pytest.mark.parametrize(("start_s", "end_s"), [(0, 2), (4.9, 5.1), (6.3, 6.5), (10, 12)])
def test_no_copy_or_frame_shows_a_name_however_briefly_it_is_printed(
    tmp_path, monkeypatch, start_s, end_s
):
    def scene(t_s):
        picture = tissue(t_s, (320, 256))
        return print_on(picture, (40, 90), height=18) if start_s <= t_s < end_s else picture

    monkeypatch.setattr("inference.pictures.glimpses.load_in_body_head", RednessHead)
    path, review, full = (tmp_path / f"{name}.mp4" for name in ("a", "review", "full"))
    features = extract(write_video(path, scene, 12, rate=5), review_copy=review)
    write_full_rate_copy(path, features, full, encoder=ThumbnailEncoder())

    assert any(shows_print(picture) for _, picture in read_video(path))
    written = [*read_video(review), *read_video(full), *read_moments(path, features, range(12))]
    assert not any(shows_print(picture) for _, picture in written)
    assert all((each[..., 0] > 30).mean() > 0.75 for _, each in read_video(review)[7:9])


def test_frames_for_training_show_no_name(tmp_path):
    named = print_on(tissue(0, (256, 256)), (30, 90))
    (stored := tmp_path / "a.jpg").write_bytes(encode(np.asarray(named)))
    assert shows_print(named)
    assert not shows_print(Image.open(stored))


@pytest.mark.slow
def test_a_finder_that_is_fitted_learns_and_is_stored_whole(tmp_path):
    stills = sorted(shared("stills/hyperkvasir/images/normal-cecum").glob("*.jpg"))[:4]
    fonts = [Path(__file__).parents[3] / "static/vendor/dejavu/DejaVuSansCondensed.ttf"]
    save_head(fit_text_finder(stills, fonts, name="a", steps=30, seed=0), tmp_path / "a")
    found = load_text_finder(tmp_path / "a")(np.asarray(print_on(tissue(0), (8, 56), height=12)))
    assert found.shape == (16, 20)
    assert found[7:9, 3:17].mean() > 1.2 * found[2:4, 6:14].mean()
