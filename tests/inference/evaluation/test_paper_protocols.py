import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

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
