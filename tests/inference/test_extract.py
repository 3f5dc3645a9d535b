import io
import threading
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

from inference.encoder_id import EncoderId
from inference.errors import InferenceError, RefusedInputError
from inference.extract import embed_again, extract_features
from inference.features import FieldOfView, Validity
from inference.pictures.review_copies import read_picture
from inference.quality.model import load_model
from inference.quality.score import q_minutes
from inference.quality.timeline import build_timeline
from tests.inference.real_encoder import real_encoder, real_features
from tests.recordings import (
    RednessHead,
    ThumbnailEncoder,
    distance_from,
    extract,
    on_screen,
    print_on,
    read_video,
    room,
    tissue,
    write_video,
)
from tests.shared_data import shared


@pytest.fixture(scope="module")
def procedure(tmp_path_factory):
    """Outside until 3 s and from 14 s, and with no pictures for seconds 7 and 8."""
    folder = tmp_path_factory.mktemp("procedure")
    path = write_video(
        folder / "a.mp4",
        lambda t_s: tissue(t_s) if 3 <= t_s < 14 else room(t_s),
        17,
        keep=lambda t_s: not 6.2 < t_s < 8.8,
        sound=True,
        title="Jane Doe",
    )
    return extract(path, review_copy=folder / "review.mp4"), folder / "review.mp4"


@pytest.mark.slow
def test_features_say_what_each_second_shows(procedure):
    features, _ = procedure
    assert np.flatnonzero(features.validity == Validity.MISSING).tolist() == [7, 8]
    assert np.flatnonzero(features.in_body).tolist() == [3, 4, 5, 6, *range(9, 14)]
    assert (features.extras["in_body_score"][features.in_body] > 1).all()
    assert features.warnings == (
        "Pictures are missing or damaged from 0:07 to 0:09. That time earns no Q.",
    )


@pytest.mark.slow
def test_the_review_copy_is_blank_outside_the_body(procedure):
    features, review = procedure
    frames = read_video(review)
    assert [t_s for t_s, _ in frames] == features.t_s.tolist()
    assert [picture.max() > 10 for _, picture in frames] == features.in_body.tolist()


@pytest.mark.slow
def test_the_review_copy_plays_in_a_browser_and_carries_nothing_else(procedure):
    _, review = procedure
    data = review.read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    assert b"Doe" not in data
    with av.open(str(review)) as copy:
        [stream] = copy.streams
        assert (stream.name, stream.pix_fmt, stream.width) == ("h264", "yuv420p", 480)
        assert copy.duration == 17 * av.time_base


@pytest.mark.slow
@pytest.mark.parametrize(("t_s", "second"), [(3, 3), (5.9, 5), (12.2, 12), (-4, None), (1e9, None)])
def test_read_picture(procedure, t_s, second):
    picture = Image.open(io.BytesIO(read_picture(procedure[1], t_s)))
    expected = (0, 0, 0) if second is None else tissue(second).getpixel((80, 64))
    assert picture.format == "JPEG"
    assert picture.getpixel((240, 192)) == pytest.approx(expected, abs=8)


def test_read_picture_without_a_copy(tmp_path):
    with pytest.raises(InferenceError, match="Analyse the video again"):
        read_picture(tmp_path / "gone.mp4", 0)


@pytest.mark.slow
def test_a_long_freeze_earns_nothing_but_a_photograph_does(tmp_path):
    def scene(t_s):
        moment_s = 2 if 2 <= t_s < 5 else 8 if 8 <= t_s < 17 else t_s
        noise = np.random.default_rng(round(t_s * 10)).normal(0, 3, (128, 160, 1))
        picture = Image.fromarray(np.clip(tissue(moment_s) + noise, 0, 255).astype(np.uint8))
        return print_on(picture, (60, 110), f"0:{int(t_s):02}", 9)

    features = extract(write_video(tmp_path / "a.mp4", scene, 20, rate=5))

    assert np.flatnonzero(features.validity == Validity.FROZEN).tolist() == list(range(9, 17))
    assert features.warnings == ("The picture is frozen from 0:09 to 0:17. That time earns no Q.",)


class Counting(ThumbnailEncoder):
    def __init__(self):
        self.pictures = 0

    def embed(self, pictures):
        self.pictures += int(pictures.any(axis=(1, 2, 3)).sum())
        return super().embed(pictures)


@pytest.mark.slow
def test_frozen_and_blank_pictures_are_not_embedded(tmp_path, monkeypatch):
    def scene(t_s):
        if t_s < 26:
            return tissue(4 if 4 <= t_s < 20 else t_s)
        return Image.fromarray(
            np.random.default_rng(t_s > 27).integers(3, size=(128, 160, 3), dtype=np.uint8)
        )

    monkeypatch.setattr("inference.extract.load_in_body_head", RednessHead)
    path, first, second = write_video(tmp_path / "a.mp4", scene, 30, rate=2), Counting(), Counting()
    features = extract_features(path, first)
    again = embed_again(path, features, second)

    assert first.pictures == second.pictures == 15
    assert np.flatnonzero(features.validity == Validity.FROZEN).tolist() == list(range(5, 20))
    assert np.flatnonzero(features.in_body).tolist() == list(range(26))
    assert distance_from(features, [4] * 30)[4:20].max() < 0.03
    np.testing.assert_array_equal(again.embedding, features.embedding)


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0.1, 3, 30])
def test_a_still_picture_has_no_valid_sample_even_of_tissue(tmp_path, seconds):
    path = write_video(tmp_path / "a.mp4", lambda _: print_on(tissue(0), (0, 50)), seconds)
    features = extract(path, review_copy=tmp_path / "r.mp4", layout_picture=tmp_path / "l.jpg")
    assert (features.validity == Validity.FROZEN).all()
    assert not features.in_body.any()
    assert max(picture.max() for _, picture in read_video(tmp_path / "r.mp4")) < 10


def test_a_part_that_is_wholly_outside_the_body_is_not_refused(tmp_path):
    features = extract(write_video(tmp_path / "a.mp4", room, 4))
    assert (features.duration_s, features.in_body.any(), features.doubtful) == (4, False, False)


def test_progress_runs_to_the_end_on_the_calling_thread(tmp_path):
    calls = []
    path = write_video(tmp_path / "a.mp4", seconds=9.5)
    extract(path, on_progress=lambda *call: calls.append((*call, threading.current_thread())))
    done_s, _, threads = zip(*calls, strict=True)
    assert list(done_s) == sorted(done_s)
    assert (done_s[0], calls[-1][:2]) == (0, (9.5, 9.5))
    assert set(threads) == {threading.current_thread()}


@pytest.mark.slow
@pytest.mark.parametrize("at_s", [0, 4, 20])
def test_cancelling_leaves_no_file_and_no_thread(tmp_path, at_s):
    def cancel(done_s, total_s):
        if done_s >= at_s:
            raise KeyboardInterrupt

    path = write_video(tmp_path / "a.mp4", seconds=20, rate=2)
    outputs = {"review_copy": tmp_path / "r.mp4", "layout_picture": tmp_path / "l.png"}
    with pytest.raises(KeyboardInterrupt):
        extract(path, on_progress=cancel, **outputs)
    assert list(tmp_path.iterdir()) == [path]
    assert "colonoq-decoder" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.slow
def test_another_recorder_gives_real_footage_the_same_score(tmp_path):
    clip = shared("clips/inspection-a.mp4")
    frames = [Image.fromarray(picture) for _, picture in read_video(clip)]

    def scene(t_s):
        picture = frames[round(t_s * 25)].resize((800, 640), Image.Resampling.BICUBIC)
        return print_on(on_screen(picture, (1280, 720), (440, 40)), (20, 60), height=28)

    other = write_video(tmp_path / "b.ts", scene, 15, rate=1, colorspace=1, color_range=2)
    original, copy = (
        q_minutes(build_timeline([features], load_model()), 0, 15)
        for features in (real_features(clip.name), extract_features(other, real_encoder()))
    )
    assert original > 0.05
    assert copy == pytest.approx(original, rel=0.05)


class Mirrored(ThumbnailEncoder):
    id = EncoderId("mirrored", "1" * 64, 1)
    batch_size = 3

    def embed(self, pictures):
        return super().embed(pictures)[:, ::-1]


def screen(t_s):
    return print_on(on_screen(tissue(t_s), (320, 180), (140, 30)), (4, 4))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("again") / "gap.mp4"
    return write_video(path, screen, 16, keep=lambda t_s: not 5 <= t_s < 10)


@pytest.mark.slow
@pytest.mark.parametrize("crop", [None, FieldOfView(150, 40, 120, 100)])
def test_the_second_encoder_is_shown_the_very_pictures_of_the_first(video, crop):
    first = extract(video, field_of_view=crop)
    second = embed_again(video, first, Mirrored())
    assert (first.validity == Validity.MISSING).any()
    assert (second.encoder, second.field_of_view) == (Mirrored.id, first.field_of_view)
    np.testing.assert_array_equal(second.embedding[:, ::-1], first.embedding)
    np.testing.assert_array_equal(second.in_body, first.in_body)


@pytest.mark.slow
def test_a_video_that_gives_other_pictures_is_refused(video, tmp_path):
    first = extract(video)
    with pytest.raises(RefusedInputError, match="not the one"):
        embed_again(write_video(tmp_path / "shorter.mp4", screen, 4), first, Mirrored())
    whole = replace(first, validity=np.zeros_like(first.validity))
    with pytest.raises(RefusedInputError, match="not the one"):
        embed_again(video, whole, Mirrored())
