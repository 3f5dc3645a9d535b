import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from inference.errors import RefusedInputError
from inference.segmentation.scene import equalise, find_scene, mask_highlights, read_image

EVERYWHERE = np.ones((224, 224), bool)


def tissue(height=224, width=224):
    folds = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(height, width)), 5)
    return (np.multiply.outer(1 + 0.08 * folds / folds.std(), (170, 90, 70))).astype(np.uint8)


def test_a_highlight_takes_the_colour_around_it_and_nothing_else_changes():
    picture = tissue()
    glinting = picture.copy()
    glinting[100:106, 50:56] = 255
    masked = mask_highlights(glinting, EVERYWHERE)
    assert np.abs(masked.astype(int) - picture).max() < 20
    masked[95:111, 45:61] = picture[95:111, 45:61]
    assert np.array_equal(masked, picture)


def test_equalising_raises_contrast_and_keeps_hue():
    picture = tissue()
    result = equalise(picture, EVERYWHERE)
    assert result[..., 0].std() > 1.3 * picture[..., 0].std()
    assert result[..., 1] / result[..., 0] == pytest.approx(90 / 170, abs=0.02)


def test_border_print_and_inset_are_outside_the_view():
    picture = np.zeros((448, 896, 3), np.uint8)
    picture[:, 448:] = tissue(448, 448)
    picture[100:108, 40:300] = 255
    picture[320:, 448:590] = (10, 160, 120)
    scene = find_scene(picture)
    assert scene.box == pytest.approx((0.5, 0, 1, 1), abs=0.02)
    view = scene.cut(224)
    assert view.inside[10:150, 10:-10].all()
    assert not view.pixels[170:, :60].any()


@pytest.mark.parametrize("colour", [(0, 0, 0), (200, 60, 50)])
def test_a_featureless_picture_has_no_scene(colour):
    noise = np.random.default_rng(0).integers(0, 4, (300, 400, 3))
    assert find_scene((noise + colour).astype(np.uint8)) is None


def test_images_are_read_as_a_viewer_shows_them(tmp_path):
    picture, turned = tissue(40, 60), Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(np.rot90(picture)).save(tmp_path / "turned.png", exif=turned)
    Image.fromarray(picture).convert("RGBA").save(tmp_path / "alpha.tif")
    Image.fromarray(picture[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert np.array_equal(read_image(tmp_path / "turned.png"), picture)
    assert np.array_equal(read_image(tmp_path / "alpha.tif"), picture)
    assert np.array_equal(read_image(tmp_path / "deep.png")[..., 1], picture[..., 0])


def test_a_cut_off_or_huge_image_is_refused(tmp_path):
    Image.fromarray(tissue()).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(RefusedInputError, match="cannot be read"):
        read_image(path)
    Image.new("1", (8000, 8000)).save(path := tmp_path / "a.png")
    with pytest.raises(RefusedInputError, match="50 megapixels"):
        read_image(path)
