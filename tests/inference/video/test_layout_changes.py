from dataclasses import astuple, replace

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw

from inference.extract import embed_again
from inference.features import FieldOfView, Validity
from inference.live.sources import LayoutFollower, Pace, Watch, play
from inference.pictures.review_copies import read_moments
from inference.training.self_supervised.gathering import _read
from inference.video.decoding import Findings, decode
from inference.video.layout import find_layout
from inference.video.layout_changes import layout_has_changed_unnoticed, look_through
from inference.video.recording import examine, examine_again
from inference.video.samples import sample_cropper
from inference.video.source import DEFAULT_LIMITS, Progress, VideoInfo
from tests.recordings import (
    ThumbnailEncoder,
    distance_from,
    extract,
    on_screen,
    read_video,
    room,
    tissue,
    write_video,
)
from tests.shared_data import shared

SCREEN, SECONDS, RATE = (320, 180), 10, 4
USUAL, SMALL = FieldOfView(110, 10, 200, 160), FieldOfView(200, 50, 110, 88)
MOVED, ASIDE = FieldOfView(30, 10, 200, 160), FieldOfView(4, 50, 96, 80)
PANEL = (0, 90, 255)


def screen(t_s, box=USUAL, view=tissue):
    """In every other layout, a panel takes up the place that the picture has left."""
    picture = view(t_s, (box.width, box.height))
    return on_screen(picture, SCREEN, (box.x, box.y), "black" if box == USUAL else PANEL)


def changing(*changes):
    """Where the picture is at each time, from the start, end and box of each change."""
    return lambda t_s: next((box for start, end, box in changes if start <= t_s < end), USUAL)


def record(path, box_at, **options):
    return write_video(path, lambda t_s: screen(t_s, box_at(t_s)), SECONDS, rate=RATE, **options)


def shows_panel(picture):
    return (picture[..., 2].astype(int) - picture[..., 0] > 60).mean() > 0.01


def boxes_of(features):
    return [each.field_of_view for each in features.stretches for _ in range(each.start, each.end)]


def every_frame(path, features):
    """The times of those that a full-rate copy is given, and whether any shows the panel."""
    recording = examine_again(path, features, DEFAULT_LIMITS, None, Progress(None))
    crop, index = sample_cropper(recording, shown_size=(100, 80)), recording.index
    frames = decode(recording.source, index, np.arange(len(index.t_s)), lambda: None, Findings())
    shown = {t_s: picture for t_s, frame in frames if (picture := crop(frame).shown) is not None}
    return sorted(shown), any(map(shows_panel, shown.values()))


CHANGES = {
    "at the start": [(0, 2.5, SMALL)],
    "in the last seconds": [(7.5, 10, SMALL)],
    "and back": [(2.5, 5.5, MOVED)],
    "half way": [(4.5, 10, ASIDE)],
    "to a larger picture, briefly": [(0, 6.5, SMALL), (8.5, 10, SMALL)],
    "twice": [(2.5, 5.5, SMALL), (5.5, 10, MOVED)],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGES)
def test_samples_and_copies_follow_the_picture(tmp_path, name):
    box_at = changing(*CHANGES[name])
    path = record(tmp_path / "a.mp4", box_at)
    features = extract(path, review_copy=tmp_path / "review.mp4")

    expected = np.array([astuple(box_at(second)) for second in range(SECONDS)])
    assert np.array([*map(astuple, boxes_of(features))]) == pytest.approx(expected, abs=4)
    assert (features.validity == Validity.VALID).all()
    assert distance_from(features, range(SECONDS)).max() < 0.03
    assert "The crop follows" in features.warnings[0]
    for t_s, picture in read_video(tmp_path / "review.mp4"):
        # In two or three seconds, what has hardly moved is taken for print.
        brief = sum(box_at(second) == box_at(t_s) for second in range(SECONDS)) <= 3
        assert (picture[..., 0] > 30).mean() > (0.02 if brief else 0.5)
        assert not shows_panel(picture)
    shown_s, leaks = every_frame(path, features)
    assert not leaks
    assert len(shown_s) >= (SECONDS - 3) * RATE


@pytest.fixture(scope="module")
def there_and_back(tmp_path_factory):
    path = record(tmp_path_factory.mktemp("layout") / "a.mp4", changing((2.5, 6.5, SMALL)))
    return path, extract(path)


@pytest.mark.slow
def test_frames_between_samples_of_two_layouts_are_blank(there_and_back):
    shown_s, _ = every_frame(*there_and_back)
    blank_s = [t_s for t_s in np.arange(0, 9, 1 / RATE) if t_s not in shown_s]
    assert blank_s == [2.25, 2.5, 2.75, 6.25, 6.5, 6.75]


@pytest.mark.slow
def test_later_passes_crop_as_the_first_did(there_and_back):
    path, features = there_and_back
    encoder, progress = ThumbnailEncoder(), Progress(None)
    np.testing.assert_array_equal(
        embed_again(path, features, encoder).embedding, features.embedding
    )

    moments = dict(read_moments(path, features, [1, 4]))
    assert moments[1].shape == moments[4].shape
    assert moments[4].any()
    assert not shows_panel(moments[4])

    recording = examine_again(path, features, DEFAULT_LIMITS, None, progress)
    quarter_past = [np.flatnonzero(recording.index.t_s == t_s)[0] for t_s in (4.25, 6.25)]
    assert [*_read(recording, np.array(quarter_past))] == quarter_past[:1]

    live = look_through(examine(path, None, DEFAULT_LIMITS, None, progress), None, progress)
    pictures = np.stack([sample.picture for sample in play(live, encoder.size, Pace(0))])
    assert encoder.embed(pictures) == pytest.approx(features.embedding, abs=1e-3)


@pytest.mark.slow
def test_an_earlier_analysis_is_known_to_have_missed_a_change(there_and_back, tmp_path):
    path, features = there_and_back
    assert layout_has_changed_unnoticed(path, replace(features, stretches=None))
    assert not layout_has_changed_unnoticed(path, features)
    steady = record(tmp_path / "a.mp4", changing())
    assert not layout_has_changed_unnoticed(steady, replace(extract(steady), stretches=None))


@pytest.mark.slow
@pytest.mark.parametrize("second", [0, 4, 9])
def test_a_layout_too_brief_to_be_found_is_blank_and_earns_nothing(tmp_path, second):
    path = record(tmp_path / "a.mp4", changing((second - 0.5, second + 0.5, SMALL)))
    features = extract(path, review_copy=tmp_path / "review.mp4")
    assert np.flatnonzero(features.validity == Validity.MISSING).tolist() == [second]
    assert [t_s for t_s, each in read_video(tmp_path / "review.mp4") if each.max() < 10] == [second]
    [warning] = features.warnings
    assert f"cannot be found from 0:0{second} to" in warning
    assert not every_frame(path, features)[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "given"), [("mp4", None), ("avi", FieldOfView(130, 30, 160, 120))]
)
def test_a_change_that_no_sample_shows_is_blank(tmp_path, suffix, given):
    path = record(tmp_path / f"a.{suffix}", changing((4.2, 4.8, SMALL)))
    features = extract(path, field_of_view=given)
    shown_s, leaks = every_frame(path, features)
    assert not leaks
    assert len(shown_s) >= (SECONDS - 3) * RATE


@pytest.mark.slow
def test_a_stream_without_times_for_its_frames_shows_no_panel(tmp_path):
    path = record(tmp_path / "a.avi", changing((3.5, 7.5, SMALL)))
    features = extract(path)
    assert boxes_of(features)[6].likeness(SMALL) > 0.9
    assert not every_frame(path, features)[1]


@pytest.mark.slow
def test_a_given_crop_serves_the_layout_that_it_suits(there_and_back):
    given = FieldOfView(130, 30, 140, 120)
    features = extract(there_and_back[0], field_of_view=given)
    first, changed, last = (each.field_of_view for each in features.stretches)
    assert first == last == features.field_of_view == given
    assert changed.likeness(SMALL) > 0.9
    assert "The crop that was set does not fit from 0:03 to 0:07" in features.warnings[1]


@pytest.mark.slow
def test_a_layout_that_only_ever_shows_the_room_does_not_widen_the_crop(tmp_path):
    def scene(t_s):
        return screen(t_s, view=room) if t_s < 4.5 else screen(t_s, SMALL)

    features = extract(write_video(tmp_path / "a.mp4", scene, SECONDS, rate=RATE))
    assert distance_from(features, range(SECONDS))[5:].max() < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("other", [USUAL, FieldOfView(0, 0, *SCREEN)])
def test_the_scope_is_followed_into_an_inset_when_a_second_source_takes_its_place(tmp_path, other):
    def scene(t_s):
        if t_s < 5.5:
            return screen(t_s)
        picture = on_screen(room(t_s, (other.width, other.height)), SCREEN, (other.x, other.y))
        picture.paste(tissue(t_s, (ASIDE.width, ASIDE.height)), (ASIDE.x, ASIDE.y))
        return picture

    path = write_video(tmp_path / "a.mp4", scene, SECONDS, rate=RATE)
    features = extract(path)
    assert features.in_body.all()
    assert boxes_of(features)[-1].likeness(ASIDE) > 0.85
    earlier = replace(features, stretches=None, in_body=features.t_s < 6)
    assert layout_has_changed_unnoticed(path, earlier)


def _dark_lumen(t_s):
    light = np.clip(np.linspace(-1.5, 1.5, USUAL.width), 0, 1)[:, None]
    return screen(t_s, view=lambda *at: Image.fromarray(np.uint8(np.asarray(tissue(*at)) * light)))


def _instrument(t_s):
    picture = screen(t_s)
    ImageDraw.Draw(picture).line((300, 170, 250 + t_s, 10), (200, 205, 215), 24)
    return picture


def _beside_a_thumbnail(picture, t_s):
    picture.paste(tissue(1, (90, 72), corners=False), (6, 90))
    ImageDraw.Draw(picture).rectangle((6, 6, 36, 26), "white" if int(t_s) % 2 else "black")
    return picture


NO_CHANGES = {
    "dark lumen": _dark_lumen,
    "instrument": _instrument,
    "room": lambda t_s: screen(t_s, view=room),
    "freeze": lambda t_s: screen(5),
    "room beside a thumbnail": lambda t_s: _beside_a_thumbnail(screen(t_s, view=room), t_s),
    "darkness beside a thumbnail": lambda t_s: _beside_a_thumbnail(Image.new("RGB", SCREEN), t_s),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", NO_CHANGES)
def test_what_hides_the_pictures_borders_is_no_change(tmp_path, name):
    def scene(t_s):
        return NO_CHANGES[name](t_s) if t_s > 5.5 else screen(t_s)

    assert extract(write_video(tmp_path / "a.mp4", scene, SECONDS, rate=2)).stretches == ()


@pytest.mark.slow
@pytest.mark.parametrize("clip", ["inspection-b", "lumen-no-border", "polyp-appears"])
def test_real_footage_keeps_one_layout(clip):
    assert extract(shared(f"clips/{clip}.mp4")).stretches == ()


def test_a_device_s_new_layout_is_found_and_its_old_one_remembered():
    def frame(second, box=USUAL):
        return av.VideoFrame.from_image(screen(second, box))

    info = VideoInfo(*SCREEN, None)
    watch = Watch(info, frame(0))
    for second in range(1, 9):
        watch.add(frame(second))
    first = find_layout(watch.tally.survey(), info, None)
    follow, box_at = LayoutFollower(first), changing((2, 16, SMALL), (17, 18, SMALL))
    layouts = [follow(frame(second, box_at(second))) for second in range(18)]
    small = layouts[-1]
    assert small.field_of_view.likeness(SMALL) > 0.9
    assert layouts == [first, first, *[None] * 12, small, small, first, small]
