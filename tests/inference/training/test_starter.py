"""The pictures that the starter and the in-body head learn from, and their recipes."""

import numpy as np
import pytest

from inference.datasets.hyperkvasir import choose_stills, read_view
from inference.encoder_id import EncoderId
from inference.quality.model import fault_in
from inference.training.centres import loss_and_gradient
from inference.training.distortions import POOR_VIEWS, from_image, to_image
from inference.training.scenes import SCENES, shoot_scenes
from inference.training.starter import (
    CLEAR,
    FLUID,
    Examples,
    SceneExamples,
    fit_in_body_head,
    fit_starter,
    make_pictures,
    measure_examples,
)
from inference.video.cues import measure_cues
from tests.inference.real_encoder import real_encoder
from tests.shared_data import shared

VIEW_AXIS, EQUIPMENT_AXIS, UNSEEN_AXIS, *KIND_AXES = np.eye(16)
ENCODER = EncoderId("test", "0" * 64, 1)
KINDS = {
    "steady": "Clear view",
    "defocus": "Blurred",
    "smear": "Smeared by motion",
    "red-out": "Against the wall",
    "fluid": "Fluid on the lens",
}


@pytest.fixture(scope="module")
def examples():
    rng = np.random.default_rng(0)
    clear = np.arange(600) % 2 == 0
    embedding = rng.normal(0, 0.1, (600, 16)) + 0.6 * np.outer(clear, VIEW_AXIS)
    cues = {"redness": np.full(600, 0.4), "yellowness": np.full(600, 0.3)}
    return Examples(ENCODER, embedding, cues, np.where(clear, CLEAR, "defocus"))


def test_the_starter_learns_the_kind_of_view_and_ignores_equipment_that_resembles_one():
    rng = np.random.default_rng(0)
    kind = rng.choice(5, 200, p=[0.4, 0.15, 0.15, 0.15, 0.15])
    clear = kind == 0
    scenes = 0.8 * np.array(KIND_AXES)[kind] + 0.5 * np.outer(clear, VIEW_AXIS)
    softer = 0.5 * (EQUIPMENT_AXIS - VIEW_AXIS)
    embedding = (scenes + rng.normal(0, 0.1, scenes.shape))[:, None] + np.outer([0, 0.5, 1], softer)
    cues = {name: rng.normal(size=(200, 3)) for name in ("fine_detail", "coarse_detail", "lumen")}
    scene = np.array(list(KINDS))[kind]

    model = fit_starter(SceneExamples(ENCODER, embedding, cues, scene, 1.0 * clear), {}, seed=0)

    first = {name: column[:, 0] for name, column in cues.items()}
    plain, soft = (model.assign(embedding[:, which], first) for which in (0, 2))
    assert fault_in(model) is None
    assert model.q(plain)[clear].mean() > 0.9
    assert model.q(plain)[~clear].mean() < 0.1
    assert np.abs(model.q(plain) - model.q(soft)).mean() < 0.02
    names = [model.cluster_names[cluster].rstrip(" 123") for cluster in plain.argmax(1)]
    assert np.mean(np.array(names) == [KINDS[each] for each in scene]) > 0.85


def test_the_gradient_that_places_the_centres_is_the_slope_of_their_loss():
    rng = np.random.default_rng(0)
    problem = rng.normal(size=(20, 3, 6)), rng.dirichlet([1] * 3, 20), np.array([0, 0, 1, 2, 2]), 4
    centres = rng.normal(size=(5, 6))
    for step in 1e-6 * rng.normal(size=(5, 5, 6)):
        up, down = (loss_and_gradient(centres + way * step, *problem)[0] for way in (1, -1))
        gradient = loss_and_gradient(centres, *problem)[1]
        assert (gradient * step).sum() == pytest.approx((up - down) / 2, rel=1e-4)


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


def test_the_seed_fixes_the_scenes_and_each_is_shot_through_other_equipment(stills):
    first, again, other = (
        np.stack([shots.pictures for shots in shoot_scenes(stills, seed)]) for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert len({picture.tobytes() for picture in first[0]}) == 3


@pytest.mark.parametrize("scene", SCENES)
def test_a_scene_is_a_picture_with_a_clarity(scene, stills):
    view = from_image(read_view(stills[1]))
    seen, clarity = SCENES[scene][2](view, np.random.default_rng(0))
    assert seen.shape == view.shape
    assert np.isfinite(seen).all()
    assert 0 <= clarity <= 1


def test_a_smeared_highlight_stays_bright():
    view = np.full((224, 224, 3), 0.4, np.float32)
    view[40:52, 40:52] = 1
    smeared, _ = SCENES["smear"][2](view, np.random.default_rng(0))
    assert (smeared[..., 0] > 0.7).sum() > 1.5 * 12**2
    assert smeared[120:] == pytest.approx(0.4, abs=1e-3)
