import numpy as np
import pytest
from PIL import Image

from inference.datasets.hyperkvasir import choose_stills, read_view
from inference.errors import RefusedInputError
from inference.training.distortions import POOR_VIEWS, from_image, to_image
from inference.training.starter import CLEAR, FLUID, make_pictures, measure_examples
from inference.video.cues import measure_cues
from tests.inference.real_encoder import real_encoder
from tests.shared_data import shared


@pytest.fixture
def stills():
    return choose_stills(shared("stills/hyperkvasir/images"), 2, np.random.default_rng(0))


def test_the_seed_fixes_the_pictures(stills):
    first, again, other = (
        np.stack([picture.pixels for picture in make_pictures(stills, seed)]) for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_cached_embeddings_give_the_same_examples(stills, tmp_path, monkeypatch):
    first = measure_examples(make_pictures(stills[:1], 0), real_encoder(), tmp_path)
    monkeypatch.setattr(real_encoder(), "embed", None)
    again = measure_examples(make_pictures(stills[:1], 0), real_encoder(), tmp_path)
    assert first.view[[0, 2]].tolist() == [CLEAR, FLUID]
    assert np.array_equal(first.embedding, again.embedding)


@pytest.mark.parametrize("kind", POOR_VIEWS)
def test_a_poor_view_has_less_detail_than_its_still(kind, stills):
    view = from_image(read_view(stills[1]))
    poor = POOR_VIEWS[kind][1](view, np.random.default_rng(0))
    before, after = measure_cues(np.stack([to_image(view), to_image(poor)]))["fine_detail"]
    assert after < before


def test_nothing_of_the_inset_is_left_in_a_view(tmp_path):
    still = Image.new("RGB", (336, 282), (200, 120, 90))
    still.paste((0, 0, 0), (0, 190, 120, 282))
    still.save(tmp_path / "still.png")
    assert (np.asarray(read_view(tmp_path / "still.png")) == (200, 120, 90)).all()


def test_a_folder_without_the_classes_is_refused(tmp_path):
    with pytest.raises(RefusedInputError, match="no stills"):
        choose_stills(tmp_path, 10, np.random.default_rng(0))
