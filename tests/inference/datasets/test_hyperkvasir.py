import numpy as np
import pytest
from PIL import Image

from inference.datasets.hyperkvasir import choose_stills, find_hyperkvasir, read_view
from inference.errors import RefusedInputError

OFFICIAL = (
    "labeled-images/lower-gi-tract/pathological-findings/polyps/a.jpg",
    "labeled-images/lower-gi-tract/anatomical-landmarks/cecum/b.jpg",
    "segmented-images/images/a.jpg",
    "segmented-images/masks/a.jpg",
    "unlabeled-images/images/c.jpg",
)
REDUCED = ("images/polyp/a.jpg", "images/normal-cecum/b.jpg", "masks/a.png")


@pytest.mark.parametrize("files", [OFFICIAL, REDUCED])
def test_both_layouts_give_the_official_classes_and_folds(files, tmp_path):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True)
        Image.new("L", (8, 8), 250).save(tmp_path / name)
    folds = tmp_path / "2_fold_split.csv"
    folds.write_text("file-name;class-name;split-index\na.jpg;polyp;1\nb.jpg;normal-cecum;0\n")
    data = find_hyperkvasir(tmp_path)
    assert [(s.label, s.fold) for s in data.labelled] == [("polyp", 1), ("normal-cecum", 0)]
    [polyp] = data.masked
    assert (polyp.fold, polyp.read_mask((8, 8)).all(), data.official_folds) == (1, True, True)
    folds.write_text("name\na.jpg\n")
    with pytest.raises(RefusedInputError, match="file-name;class-name"):
        find_hyperkvasir(tmp_path)


def test_nothing_of_the_inset_is_left_in_a_view(tmp_path):
    still = Image.new("RGB", (336, 282), (200, 120, 90))
    still.paste((0, 0, 0), (0, 190, 120, 282))
    still.save(tmp_path / "still.png")
    assert (np.asarray(read_view(tmp_path / "still.png")) == (200, 120, 90)).all()


def test_a_folder_without_the_classes_is_refused(tmp_path):
    with pytest.raises(RefusedInputError, match="no stills"):
        choose_stills(tmp_path, 10, np.random.default_rng(0))
