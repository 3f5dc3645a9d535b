from dataclasses import astuple

import numpy as np
import pytest
from PIL import Image, ImageDraw

from inference.errors import RefusedInputError
from inference.features import FieldOfView
from tests.recordings import (
    extract,
    on_screen,
    print_on,
    read_video,
    room,
    tissue,
    write_video,
)

SCREEN, PICTURE, PLACE = (480, 270), (280, 240), (170, 14)
GREEN = (0, 255, 0)


def plain(t_s, background="black"):
    return on_screen(tissue(t_s, PICTURE), SCREEN, PLACE, background)


def details(t_s):
    screen = print_on(plain(t_s), (4, 20), height=12, colour=GREEN)
    return print_on(screen, (4, 60), f"10:{t_s * 7:05.2f}", 40, GREEN)


def pasted(inset, place):
    def scene(t_s):
        screen = plain(t_s)
        screen.paste(inset(t_s), place)
        return screen

    return scene


def position_inset(t_s):
    inset = Image.new("RGB", (110, 90), (0, 200, 60))
    ImageDraw.Draw(inset).line((10, 80, 50 + 40 * np.sin(t_s), 10), "grey", 6)
    return inset


def noisy(t_s):
    noise = np.random.default_rng(round(t_s * 10)).normal(0, 5, (270, 480, 1))
    return Image.fromarray(np.clip(np.asarray(plain(t_s)) + noise, 0, 255).astype(np.uint8))


def circle(t_s):
    lens = Image.new("1", PICTURE)
    ImageDraw.Draw(lens).ellipse((0, 0, PICTURE[0] - 1, PICTURE[1] - 1), 1)
    screen = Image.new("RGB", SCREEN, (20, 30, 90))
    screen.paste(tissue(t_s, PICTURE, corners=False), PLACE, lens)
    return screen


SCENES = {
    "details and a clock": details,
    "grey desktop": lambda t_s: plain(t_s, "grey"),
    "analogue noise": noisy,
    "circle on blue": circle,
    "position inset beside": pasted(position_inset, (40, 160)),
    "position inset over a corner": pasted(position_inset, (130, 170)),
    "thumbnail": pasted(lambda t_s: tissue(t_s // 3, (130, 110), seed=2), (20, 140)),
    "touching thumbnail": pasted(lambda t_s: tissue(t_s // 3, (130, 110), corners=False), (40, 80)),
    "live thumbnail": pasted(lambda t_s: tissue(t_s, (130, 110)), (30, 140)),
    "touching room camera": pasted(
        lambda t_s: room(t_s, (200, 170)).crop((30, 30, 170, 140)), (30, 80)
    ),
    "banner across": lambda t_s: print_on(plain(t_s), (165, 180), height=24, colour=GREEN),
    "dark for most of the time": lambda t_s: plain(t_s) if t_s > 5 else Image.new("RGB", SCREEN),
}


def analysed(tmp_path, scene, **arguments):
    path = write_video(tmp_path / "a.mp4", scene, 8, rate=2)
    features = extract(path, review_copy=tmp_path / "review.mp4", **arguments)
    return features, np.stack([picture for _, picture in read_video(tmp_path / "review.mp4")])


def not_pink(pictures):
    red, green, blue = np.moveaxis(pictures.astype(int), -1, 0)
    return (green > red + 25) | (blue > red + 25) | (blue > 215)


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENES)
def test_the_crop_is_the_endoscopes_picture_alone(tmp_path, name):
    features, review = analysed(tmp_path, SCENES[name])
    assert astuple(features.field_of_view) == pytest.approx((*PLACE, *PICTURE), abs=6)
    assert not not_pink(review).any()
    assert (review[-1, ..., 0] > 30).mean() > 0.55


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "text", "shown"),
    [
        ((172, 16), "DOE", lambda t_s: True),
        ((172, 16), "DOE", lambda t_s: t_s == 3),
        ((172, 30), "DOE JANE 1950", lambda t_s: True),
        ((250, 120), "DOE JANE 1950", lambda t_s: True),
        ((250, 120), "DOE JANE 1950", lambda t_s: t_s < 4),
    ],
    ids=["corner", "corner briefly", "corner and tissue", "on tissue", "on tissue half the time"],
)
@pytest.mark.parametrize("colour", [GREEN, "white"])
def test_text_within_the_crop_is_blacked_out(tmp_path, place, text, shown, colour):
    def scene(t_s):
        return print_on(plain(t_s), place, text, 13, colour) if shown(t_s) else plain(t_s)

    _, review = analysed(tmp_path, scene)

    scale = review.shape[2] / PICTURE[0]
    x, y = (round((a - b) * scale) for a, b in zip(place, PLACE, strict=True))
    line = review[:, y + round(4 * scale) : y + round(13 * scale), x + 4 :]
    assert line[..., : round(6.3 * len(text) * scale), :].max() < 40


@pytest.mark.slow
def test_a_small_picture_on_a_4k_screen(tmp_path):
    def scene(t_s):
        screen = on_screen(tissue(t_s, (720, 576)), (3840, 2160), (2900, 1400))
        return print_on(screen, (2300, 1500), height=44)

    path = write_video(tmp_path / "a.mp4", scene, 4, rate=1, options={"preset": "ultrafast"})
    assert astuple(extract(path).field_of_view) == pytest.approx((2900, 1400, 720, 576), abs=10)


@pytest.mark.slow
def test_a_given_crop_is_kept_and_still_hides_the_details(tmp_path):
    too_wide = FieldOfView(1, 1, 477, 267)
    features, review = analysed(tmp_path, details, field_of_view=too_wide)
    assert features.field_of_view == too_wide
    assert review[:, :, :160].max() < 20
    assert review[:, 135, 310, 0].min() > 40


@pytest.mark.parametrize("box", [(-2, 0, 99, 99), (100, 0, 61, 99), (0, 0, 99, 129), (0, 0, 0, 0)])
def test_a_crop_that_does_not_fit_is_refused(tmp_path, box):
    with pytest.raises(RefusedInputError, match="160 x 128 video"):
        extract(write_video(tmp_path / "a.mp4", seconds=1), field_of_view=FieldOfView(*box))


@pytest.mark.slow
def test_the_layout_picture_is_a_diagram_without_letters(tmp_path):
    analysed(tmp_path, details, layout_picture=tmp_path / "layout.png")
    diagram = Image.open(tmp_path / "layout.png")
    beside = np.asarray(diagram)[:, :320].sum(axis=2)
    assert diagram.size == (960, 540)
    assert len(diagram.getcolors()) <= 4
    assert diagram.getpixel((620, 270)) != (0, 0, 0)
    assert beside.any()
    assert set(np.flatnonzero(np.diff(beside, axis=1).any(axis=0)) + 1) <= set(range(0, 320, 40))
