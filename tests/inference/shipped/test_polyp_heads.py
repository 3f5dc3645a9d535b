"""The shipped probe and spotter, on footage that they were not fitted on."""

from functools import cache

import av
import numpy as np
import pytest

from inference.extract import extract_features
from inference.heads.polyps import suggest_polyps
from inference.segmentation.concepts import load_concepts
from inference.segmentation.segmenter import load_segmenter
from tests.inference.real_encoder import real_encoder, real_features
from tests.shared_data import shared

segmenter = cache(lambda: load_segmenter(device="cpu"))


def suggestions(clip):
    return suggest_polyps(real_features(f"{clip}.mp4"))


def frame_of(clip, t_s):
    with av.open(shared(f"clips/{clip}.mp4")) as video:
        return next(f for f in video.decode(video=0) if f.time >= t_s).to_ndarray(format="rgb24")


@pytest.mark.slow
def test_the_polyp_is_suggested_and_outlined():
    [found] = suggestions("polyp-appears")
    assert found.start_s <= 5 <= found.peak_s < found.end_s
    # Model-labelled: at 5 s it lies below and to the right of the middle.
    polyp = segmenter().segment(frame_of("polyp-appears", 5)).polyp
    assert 0.01 < polyp.mean() < 0.08
    assert np.argwhere(polyp).mean(0) / polyp.shape == pytest.approx((0.67, 0.72), abs=0.06)


@pytest.mark.slow
def test_spotting_leaves_the_embeddings_as_they_are():
    clip = shared("clips/polyp-appears.mp4")
    without = extract_features(clip, real_encoder(), spot_polyps=False)
    assert suggest_polyps(without) == []
    assert np.array_equal(without.embedding, real_features(clip.name).embedding)


@pytest.mark.slow
def test_clips_without_a_polyp_get_one_suggestion_at_most():
    clips = ("inspection-a", "inspection-b", "lumen-no-border")
    assert sum(len(suggestions(clip)) for clip in clips) <= 1


@pytest.mark.slow
def test_a_frame_is_segmented_alike_every_time_into_named_concepts():
    picture = frame_of("lumen-no-border", 3)
    first, again = segmenter().segment(picture), segmenter().segment(picture)
    assert np.array_equal(first.labels, again.labels)
    assert np.array_equal(first.features, again.features)
    concepts = load_concepts()
    assert concepts.fitted_on["names"] == "model-labelled"
    assert concepts.shares(first).sum() == pytest.approx(1)
    assert np.count_nonzero(concepts.shares(first)) > 1


def test_a_black_frame_has_no_segments_and_no_polyp():
    found = segmenter().segment(np.zeros((90, 120, 3), np.uint8))
    assert (len(found.features), found.labels.max(), found.has_polyp) == (0, -1, False)
