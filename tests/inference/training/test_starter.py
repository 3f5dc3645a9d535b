"""The pictures that the starter and the in-body head learn from, and their recipes."""

import numpy as np
import pytest

from inference.datasets.hyperkvasir import choose_stills, read_view
from inference.encoder_id import EncoderId
from inference.training.distortions import POOR_VIEWS, from_image, to_image
from inference.training.starter import (
    CLEAR,
    FLUID,
    Examples,
    fit_in_body_head,
    fit_starter,
    make_pictures,
    measure_examples,
)
from inference.video.cues import measure_cues
from tests.inference.real_encoder import real_encoder
from tests.shared_data import shared

VIEW_AXIS, INSET_AXIS, UNSEEN_AXIS = np.eye(16)[:3]


@pytest.fixture(scope="module")
def examples():
    rng = np.random.default_rng(0)
    clear, inset = np.arange(600) % 2 == 0, rng.random(600) < 0.2
    embedding = rng.normal(0, 0.1, (600, 16))
    embedding += 0.6 * np.outer(clear, VIEW_AXIS) + 0.6 * np.outer(inset, INSET_AXIS)
    cues = {name: rng.normal(clear, 0.3) for name in ("fine_detail", "coarse_detail", "lumen")}
    cues |= {"redness": np.full(600, 0.4), "yellowness": np.full(600, 0.3)}
    view = np.where(clear, CLEAR, "defocus")
    return Examples(EncoderId("test", "0" * 64, 1), embedding, cues, view, inset)


def test_the_starter_learns_the_view_and_ignores_the_inset(examples):
    model = fit_starter(examples, {}, seed=0)
    q, q_inset = (
        model.q(model.assign(examples.embedding + move, examples.cues))
        for move in (0, 0.3 * INSET_AXIS)
    )
    assert q[examples.view == CLEAR].mean() > 0.9
    assert q[examples.view != CLEAR].mean() < 0.1
    assert np.abs(q - q_inset).mean() < 0.01
    assert model.cluster_names == tuple(
        f"{name} {number}" for name in ("Clear view", "Blurred") for number in range(1, 6)
    )


def test_the_in_body_head_keeps_what_it_has_seen_and_nothing_far_from_it(examples):
    head = fit_in_body_head(examples, {})
    assert (head.score(examples.embedding, examples.cues) >= 1).mean() > 0.95
    assert (head.score(examples.embedding + 1.5 * UNSEEN_AXIS, examples.cues) <= -1).all()


@pytest.fixture(scope="module")
def stills():
    return choose_stills(shared("stills/hyperkvasir/images"), 2, np.random.default_rng(0))


@pytest.mark.slow
def test_the_seed_fixes_the_pictures(stills):
    first, again, other = (
        np.stack([picture.pixels for picture in make_pictures(stills, seed)]) for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.slow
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
