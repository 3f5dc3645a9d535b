import json

import numpy as np
import pytest

from inference.encoder_id import EncoderId
from inference.errors import ModelError
from inference.heads.in_body import (
    SMOOTHING_RADIUS,
    InBodyHead,
    load_in_body_head,
    smooth_in_body,
)
from inference.storage import save_head

# Clear views lie around (0, 0), and views of any quality around (10, 0).
HEAD = InBodyHead(
    name="test",
    encoder=EncoderId("test", "0" * 64, 1),
    fitted_on={},
    means=np.array([[0, 0], [10, 0]], np.float32),
    whitenings=np.stack([np.eye(2), np.eye(2) / 2]).astype(np.float32),
    inside_within=(1, 1),
    outside_beyond=(2, 2),
)
RED, GREY, BLUE = (0.5, 0.3), (0, 0), (-0.5, -0.3)


def _cues(*colours):
    return dict(zip(("redness", "yellowness"), np.array(colours, np.float32).T, strict=True))


def test_the_score_falls_from_one_to_minus_one_between_the_two_distances():
    embedding = np.array([[0, 1], [0, 1.5], [0, 2], [10, 2], [10, 4]])
    np.testing.assert_allclose(HEAD.score(embedding, _cues(*[RED] * 5)), [1, 0, -1, 1, -1])


def test_colour_decides_a_poor_view_but_not_a_clear_one():
    cues = _cues(RED, GREY, BLUE)
    assert (HEAD.score(np.zeros((3, 2)), cues) >= 1).all()
    assert HEAD.score(np.tile([10, 0], (3, 1)), cues).clip(-1, 1).tolist() == [1, 0, -1]


@pytest.mark.parametrize(
    ("embedding", "inside", "doubted"),
    [
        ([[0, 0], [10, 0], [10, 0]], [1, 1, 1], False),
        ([[0, 0], [99, 0], [99, 0]], [1, 0, 0], False),
        ([[10, 0], [10, 0], [10, 0]], [1, 1, 1], True),
        ([[0, 0], [0, 1.4], [0, 1.4]], [1, 1, 1], True),
        ([[99, 0], [99, 0], [99, 0]], [0, 0, 0], True),
    ],
)
def test_doubt_needs_views_of_the_colon_among_the_samples_inside(embedding, inside, doubted):
    doubt = HEAD.doubt(np.array(embedding), _cues(RED, RED, RED), np.array(inside, bool))
    assert (doubt is not None) == doubted


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        ("", ""),
        ("I", "I"),
        ("IIIOIII", "IIIOIII"),
        ("III??III", "IIIIIIII"),
        ("OOOIOOO", "OOOOOOO"),
        ("OOOOIIIIOOOO", "OOOOIIIIOOOO"),
        ("III?OOO", "IIIOOOO"),
        ("I??????", "IIIIOOO"),
        ("II II", "IIOII"),
        ("IInII", "IIOII"),
    ],
)
def test_smoothing(samples, expected):
    scores = np.array([{"I": 2, "O": -1, "?": 0, " ": 2, "n": np.nan}[s] for s in samples])
    inside = smooth_in_body(scores, np.array([sample != " " for sample in samples], bool))
    assert "".join("I" if each else "O" for each in inside) == expected


@pytest.mark.parametrize("seed", range(10))
def test_smoothing_is_local_and_never_admits_what_is_clearly_outside(seed):
    rng = np.random.default_rng(seed)
    scores, usable = rng.normal(0.5, 1.5, 60).astype(np.float32), rng.random(60) < 0.8
    inside = smooth_in_body(scores, usable)
    assert not inside[(scores <= -1) | ~usable].any()
    for index in range(60):
        near = slice(max(index - SMOOTHING_RADIUS, 0), index + SMOOTHING_RADIUS + 1)
        assert smooth_in_body(scores[near], usable[near])[index - near.start] == inside[index]


def test_a_saved_head_scores_alike_and_a_newer_or_broken_one_is_refused(tmp_path):
    save_head(HEAD, tmp_path)
    loaded, embedding, cues = load_in_body_head(tmp_path), np.array([[9, 3]]), _cues(RED)
    assert loaded.encoder == HEAD.encoder
    assert loaded.score(embedding, cues) == HEAD.score(embedding, cues)
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(ModelError, match="newer"):
        load_in_body_head(tmp_path)
    (tmp_path / "model.json").write_text("{")
    with pytest.raises(ModelError, match="cannot be read"):
        load_in_body_head(tmp_path)
