import numpy as np
import pytest
from scipy import ndimage

from inference.video.cues import CUE_NAMES, measure_cues

Y, X = np.indices((224, 224))[..., None] / 224


def _wall():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(224, 224, 1)), (2, 2, 0))
    return np.array([180, 110, 80]) * (1 + 0.08 * noise / noise.std())


def _cues(picture):
    measured = measure_cues(np.clip(picture, 0, 255).round().astype(np.uint8)[None])
    return {name: float(column[0]) for name, column in measured.items()}


def test_a_flat_picture_gives_the_values_worked_out_from_its_colour():
    assert _cues(np.full((224, 224, 3), [176, 76, 26])) == pytest.approx(
        {
            "fine_detail": np.log(0.003),
            "coarse_detail": np.log(0.003),
            "sharpness": 0,
            "lumen": 0,
            "brightness": 100.2 / 255,
            "redness": np.log(2),
            "yellowness": np.log(2),
        },
        abs=1e-3,
    )


@pytest.mark.parametrize("name", ["fine_detail", "coarse_detail", "sharpness"])
def test_blur_lowers_detail(name):
    values = [_cues(ndimage.gaussian_filter(_wall(), (s, s, 0)))[name] for s in (0, 2, 4)]
    assert values[0] > values[1] > values[2]


def test_a_dark_opening_is_a_lumen():
    opening = np.where(np.hypot(X - 0.6, Y - 0.4) < 0.2, 0.15, 1)
    assert _cues(_wall() * opening)["lumen"] > _cues(_wall())["lumen"] + 0.8


@pytest.mark.parametrize(
    "recorded",
    [
        pytest.param(np.where(np.hypot(X - 0.5, Y - 0.5) > 0.5, 0, _wall()), id="round border"),
        pytest.param(np.where((X < 0.35) & (Y > 0.67), [20, 130, 110], _wall()), id="inset"),
        pytest.param(np.where((X > 0.7) & (Y < 0.06), [0, 255, 0], _wall()), id="watermark"),
        pytest.param(_wall() + np.where(np.arange(224) % 2, 8, -8)[:, None, None], id="interlace"),
        pytest.param(_wall() + np.random.default_rng(1).normal(0, 2, (224, 224, 3)), id="noise"),
    ],
)
def test_the_recorder_changes_little(recorded):
    assert _cues(recorded) == pytest.approx(_cues(_wall()), abs=0.06)


@pytest.mark.parametrize("count", [0, 2])
def test_black_pictures_give_a_finite_column_for_each_cue(count):
    cues = measure_cues(np.zeros((count, 224, 224, 3), np.uint8))
    assert tuple(cues) == CUE_NAMES
    for column in cues.values():
        assert (column.shape, column.dtype) == ((count,), np.float32)
        assert np.isfinite(column).all()
