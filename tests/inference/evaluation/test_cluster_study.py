import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from inference.evaluation.fit_report import study_clusters


def study(spread):
    cluster = np.arange(120) % 4
    points = np.eye(8)[cluster] + np.random.default_rng(0).normal(0, spread, (120, 8))
    with threadpool_limits(1):
        return study_clusters(points.astype(np.float32), cluster, seed=0, tick=lambda: None)


def test_four_even_blobs_are_found():
    found = study(0.05)
    assert np.argmin(found.bic) + 1 == 4
    optics = next(each for each in found.groupings if each.method == "OPTICS")
    assert (optics.groups, optics.entropy) == (4, pytest.approx(np.log(4)))
    places = np.array(found.map)
    nearest = np.linalg.norm(places[:, None, :2] - places[:, :2], axis=2).argsort(1)[:, 1]
    assert (places[nearest, 2] == places[:, 2]).all()


def test_repeated_frames_still_give_numbers():
    found = study(0.0)
    entropies = [each.entropy for each in found.groupings]
    assert np.isfinite([*found.bic, *entropies, *np.ravel(found.map)]).all()
