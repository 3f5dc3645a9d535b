import av
import numpy as np
import pytest
from PIL import Image

from inference.features import FieldOfView
from inference.video.scaling import Cropper, display_size
from inference.video.source import VideoInfo
from tests.recordings import tissue, write_video


def resized(frame, box=None):
    info = VideoInfo(frame.width, frame.height, None)
    crop = Cropper(info, box or FieldOfView(0, 0, frame.width, frame.height), (224, 224))
    return crop(frame)[0].astype(int)


@pytest.mark.parametrize("side", [200, 500, 1400])
def test_resizing_matches_the_filter_that_models_are_fitted_with(side):
    noise = np.random.default_rng(0).integers(256, size=(side // 4, side // 4, 3), dtype=np.uint8)
    picture = Image.fromarray(noise).resize((side, side), Image.Resampling.BICUBIC)
    box = FieldOfView(11, 7, side - 30, side - 20)
    expected = picture.crop((11, 7, side - 19, side - 13)).resize((224, 224), Image.BICUBIC)
    assert np.abs(resized(av.VideoFrame.from_image(picture), box) - expected).mean() < 1


@pytest.mark.parametrize(
    "saved_as",
    [
        {},
        {"colorspace": 1},
        {"colorspace": 1, "color_range": 2},
        {"colorspace": 1, "pix_fmt": "yuv422p10le"},
        {"color_range": 2, "pix_fmt": "yuv420p10le"},
        {"codec": "mjpeg", "pix_fmt": "yuvj422p"},
    ],
    ids=str,
)
def test_colour_is_the_same_in_any_range_matrix_and_depth(tmp_path, saved_as):
    flat = Image.new("RGB", (64, 64), (230, 90, 40))
    with av.open(str(write_video(tmp_path / "a.mkv", lambda _: flat, 0.1, **saved_as))) as video:
        colour = resized(next(video.decode(video=0)))[112, 112]
    assert colour == pytest.approx((230, 90, 40), abs=3)


@pytest.mark.parametrize("x", [28, 29, 31])
@pytest.mark.parametrize(
    "pixels", ["yuv420p", "nv12", "nv21", "nv16", "p010le", "yuv420p10le", "yuyv422", "yuv411p"]
)
def test_a_crop_may_start_between_pixels_that_share_a_colour(pixels, x):
    picture = tissue(0, (320, 256))
    expected = picture.crop((x, 13, x + 263, 238)).resize((224, 224), Image.BICUBIC)
    frame = av.VideoFrame.from_image(picture).reformat(format=pixels)
    assert np.abs(resized(frame, FieldOfView(x, 13, 263, 225)) - expected).mean() < 1.5


@pytest.mark.parametrize(
    ("size", "primaries", "matrix"),
    [
        ((720, 576), 2, "ITU601"),
        ((1050, 720), 2, "ITU709"),
        ((1920, 540), 2, "ITU709"),
        ((640, 360), 1, "ITU709"),
        ((1280, 720), 6, "ITU601"),
    ],
)
def test_a_frame_that_states_no_matrix_has_its_standards(size, primaries, matrix):
    flat = av.VideoFrame.from_image(Image.new("RGB", size, (230, 90, 40)))
    frame = flat.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range=1)
    frame.colorspace, frame.color_primaries = 2, primaries
    assert resized(frame)[112, 112] == pytest.approx((230, 90, 40), abs=3)


def test_reserved_colour_tags_are_ignored():
    frame = av.VideoFrame.from_image(tissue(0)).reformat(format="yuv420p")
    expected = resized(frame)
    frame.colorspace = frame.color_trc = frame.color_primaries = 3
    assert (resized(frame) == expected).all()


def test_two_moments_woven_together_come_out_as_one():
    first, second = (np.asarray(tissue(t_s, (720, 576))) for t_s in (0, 0.2))
    woven = first.copy()
    woven[1::2] = second[1::2]
    clean, later, got = (resized(av.VideoFrame.from_ndarray(p)) for p in (first, second, woven))
    assert np.abs(got - clean).mean() < 0.1 * np.abs(later - clean).mean()


@pytest.mark.slow
def test_copies_have_square_pixels():
    assert display_size(FieldOfView(0, 0, 720, 576), 64 / 45, 480) == (480, 270)
