import json
from dataclasses import replace

import numpy as np
import pytest

from inference.encoder_id import EncoderId
from inference.errors import ModelError, RefusedInputError
from inference.segmentation.concepts import (
    cluster_segments,
    discover_concepts,
    load_concepts,
)
from inference.segmentation.result import Segmentation, load_segmentation, save_segmentation
from inference.storage import save_head

ENCODER = EncoderId("made", "0" * 64, 1)
LOOKS = np.repeat([0, 1, 2], [60, 40, 20])
FEATURES = (np.eye(40)[LOOKS] + np.random.default_rng(0).normal(0, 0.02, (120, 40))).astype("f2")
FRAME = Segmentation(
    ENCODER,
    np.array([[0, 0, 1, -1, 2]], np.int16),
    FEATURES[[110, 0, 119]],
    np.arange(33).reshape(3, 11) % 4 == 0,
)


@pytest.fixture(scope="module")
def concepts():
    return cluster_segments(FEATURES, ENCODER, count=3)


def test_planted_looks_are_found_largest_first_and_again_alike(concepts):
    assert np.array_equal(concepts.assign(FEATURES), LOOKS)
    assert np.array_equal(cluster_segments(FEATURES, ENCODER, count=3).centres, concepts.centres)


def test_discovery_goes_by_look_even_where_place_is_the_stronger_signal():
    rng, quarters = np.random.default_rng(0), np.kron([[0, 1], [2, 3]], np.ones((4, 4), np.int16))
    looks = rng.integers(3, size=(100, 4))
    features = np.eye(40)[looks] + 3 * np.eye(40)[10:14] + rng.normal(0, 0.02, (100, 4, 40))
    pictures = [Segmentation(ENCODER, quarters, each.astype("f2"), None) for each in features]
    found = discover_concepts(pictures, count=3).assign(features.reshape(400, 40))
    assert len(set(found)) == len(set(zip(found, looks.ravel(), strict=True))) == 3


def test_shares_are_of_the_segmented_area(concepts):
    assert concepts.concept_map(FRAME).tolist() == [[2, 2, 0, -1, 2]]
    assert concepts.shares(FRAME).tolist() == [0.25, 0, 0.75]
    empty = replace(FRAME, labels=np.full((2, 2), -1, np.int16), features=FEATURES[:0])
    assert concepts.shares(empty).tolist() == [0, 0, 0]


def test_another_encoders_segments_are_never_sorted(concepts):
    with pytest.raises(ModelError, match="segments are from"):
        concepts.shares(replace(FRAME, encoder=replace(ENCODER, name="other")))


@pytest.mark.parametrize("features", [FEATURES[:14], np.ones((50, 40))])
def test_too_few_different_segments_are_refused(features):
    with pytest.raises(RefusedInputError, match="at least 15 different"):
        cluster_segments(features, ENCODER, count=3)


def test_what_is_stored_comes_back_and_a_newer_format_does_not(concepts, tmp_path):
    save_head(concepts, tmp_path / "set")
    save_segmentation(FRAME, tmp_path / "frame")
    frame = load_segmentation(tmp_path / "frame")
    assert np.array_equal(frame.polyp, FRAME.polyp)
    assert load_concepts(tmp_path / "set").shares(frame).tolist() == [0.25, 0, 0.75]
    header = tmp_path / "set" / "model.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format_version": 2}))
    with pytest.raises(ModelError, match="newer"):
        load_concepts(tmp_path / "set")
