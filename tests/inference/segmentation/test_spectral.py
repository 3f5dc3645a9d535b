import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.segmentation.spectral import (
    cluster_spectrally,
    colour_affinity,
    connected_segments,
    feature_affinity,
)

seeds = st.integers(0, 2**32 - 1)


def test_feature_affinity_is_the_cubed_positive_cosine_about_the_mean():
    about_the_mean = np.array([[1, 0], [1, 1], [-2, -1]], np.float32)
    near = 0.5**1.5  # 45 degrees
    expected = [[1, near, 0], [near, 1, 0], [0, 0, 1]]
    assert feature_affinity(about_the_mean + 7) == pytest.approx(np.array(expected), abs=1e-5)


@given(seeds, st.integers(1, 60))
def test_colour_affinity_equals_a_search_of_all_pairs(seed, count):
    points = np.random.default_rng(seed).random((count, 5), np.float32)
    expected = np.zeros((count, count))
    for neighbours, weight in ((20, 2), (10, 0.1)):
        scaled = points * [1, 1, 1, weight, weight]
        ranks = np.linalg.norm(scaled[:, None] - scaled, axis=2).argsort(1).argsort(1)
        expected += (ranks < neighbours).astype(int) + (ranks < neighbours).T
    assert np.array_equal(colour_affinity(points[:, :3], points[:, 3:]), expected)


@given(seeds, st.integers(4, 12))
def test_the_eigenvalues_count_planted_groups_and_the_vectors_find_them(seed, count):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(count), rng.integers(6, 20, count)))
    together = groups[:, None] == groups
    noise = 0.005 * rng.random(together.shape)
    found = cluster_spectrally((together + noise + noise.T).astype(np.float32))
    assert np.array_equal(found[:, None] == found, together)


def test_a_cluster_in_two_places_is_two_segments_and_a_speck_is_none():
    clusters = np.array([[0, 0, 1, 1, 1, 0], [0, 0, 1, 2, 1, 0], [-1, -1, 1, 1, 1, 0]])
    expected = [[1, 1, 0, 0, 0, 2], [1, 1, 0, 0, 0, 2], [-1, -1, 0, 0, 0, 2]]
    assert connected_segments(clusters).tolist() == expected
