import numpy as np

from inference.heads.polyps import POLYP_SCORE, suggest_polyps
from tests.made_features import features_of


def spans(scores, script=None):
    """A digit a second, in tenths."""
    extras = {POLYP_SCORE: np.array(list(scores), np.float32) / 10 + 0.01}
    found = suggest_polyps(features_of(script or "G" * len(scores), extras=extras))
    return [(each.start_s, each.peak_s, each.end_s) for each in found]


def test_a_polyp_that_drops_out_of_view_briefly_is_one_suggestion():
    assert spans("0068" + "0" * 5 + "960") == [(2, 9, 11)]
    assert spans("0089" + "0" * 6 + "98") == [(2, 3, 4), (10, 10, 12)]


def test_a_glimpse_or_a_faint_stretch_is_none():
    assert spans("000900000000666666") == []


def test_frozen_and_outside_pictures_suggest_nothing():
    assert spans("999999", "OOGFFF") == []


def test_features_without_polyp_scores_suggest_nothing():
    assert suggest_polyps(features_of("GGG")) == []
