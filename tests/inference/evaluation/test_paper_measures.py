import numpy as np
import pytest
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier

from inference.datasets.hyperkvasir import find_hyperkvasir
from inference.errors import RefusedInputError
from inference.evaluation.mask_scores import match_masks, score_matches
from inference.evaluation.paper_protocols import cross_validate, linear_probe, weighted_neighbours


def mask(*spans):
    drawn = np.zeros((10, 100), bool)
    for start, end in spans:
        drawn[:, start:end] = True
    return drawn


def test_masks_are_scored_by_image_and_by_region():
    scores = score_matches(
        [
            match_masks(mask((0, 3)), mask((0, 10))),  # IoU 0.3: a hit
            match_masks(mask((0, 10), (50, 60)), mask((0, 10))),  # 0.5, and a false region
            match_masks(mask((0, 2)), mask((0, 10))),  # 0.2: a false alarm and a miss
            match_masks(mask(), mask((0, 10), (20, 30))),  # nothing found
        ]
    )
    assert scores.mean_iou == pytest.approx(1 / 4)
    assert scores.f1_by_image == pytest.approx(2 / (3 / 2 + 4 / 2))
    assert scores.f1_by_region == pytest.approx(2 / (4 / 2 + 5 / 2))


def classes(spread):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    points = np.eye(8)[labels] + rng.normal(0, spread, (200, 8))
    return points / np.linalg.norm(points, axis=1, keepdims=True), labels.astype(str)


def test_weighted_neighbours_agree_with_scikit_learn():
    points, labels = classes(0.7)
    reference = KNeighborsClassifier(20, metric="cosine", weights=lambda d: np.exp((1 - d) / 0.07))
    expected = reference.fit(points[:100], labels[:100]).predict(points[100:])
    assert np.array_equal(weighted_neighbours(points[:100], labels[:100], points[100:]), expected)


@pytest.mark.parametrize("classify", [linear_probe, weighted_neighbours])
def test_a_fold_is_scored_by_what_the_other_taught(classify):
    (points, labels), folds = classes(0.1), np.arange(200) % 2
    assert [each.macro_f1 for each in cross_validate(classify, points, labels, folds)] == [1, 1]
    renamed = np.where(folds, (labels.astype(int) + 1) % 3, labels.astype(int)).astype(str)
    assert [each.micro_f1 for each in cross_validate(classify, points, renamed, folds)] == [0, 0]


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
