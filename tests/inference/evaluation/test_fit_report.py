"""Whole fits, to rules that were planted."""

import csv
import weakref
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from inference.errors import ModelError
from inference.evaluation.fit_report import fit_model, study_clusters
from inference.quality import fitting
from inference.quality.marked import TooFewMarksError
from inference.quality.model import load_model
from inference.quality.timeline import UNFAMILIAR, build_timeline
from tests.inference.real_encoder import real_features
from tests.made_features import never_parked
from tests.made_units import (
    GOOD,
    INSTRUMENT,
    POOR,
    TOY_ENCODER,
    features_from,
    marked,
    planted_looks,
    shuffled,
    toy_features,
)
from tests.shared_data import shared


@pytest.fixture(scope="module")
def splice():
    """Makes features of any run of looks from real frames: clear, poor, and of a polyp."""
    clips = {
        name: real_features(name)
        for name in ("inspection-a.mp4", "inspection-b.mp4", "polyp-appears.mp4")
    }
    polyp = clips["polyp-appears.mp4"]
    frames = {GOOD: [], POOR: [], INSTRUMENT: [(polyp, row) for row in range(2, 7)]}
    for label in csv.DictReader(shared("clips/view-labels.csv").read_text().splitlines()):
        clip = clips[label["clip"]]
        within = (clip.t_s >= float(label["start_s"])) & (clip.t_s < float(label["end_s"]))
        look = GOOD if label["view"] == "clear" else POOR
        frames[look] += [(clip, row) for row in np.flatnonzero(within)]

    def spliced(looks, rng):
        chosen = [frames[look][rng.integers(len(frames[look]))] for look in looks]
        embedding = np.array([clip.embedding[row] for clip, row in chosen])
        cues = {name: np.array([c.cues[name][row] for c, row in chosen]) for name in polyp.cues}
        return features_from(embedding, cues, polyp.encoder)

    return spliced


def planted(make, leading=GOOD, *, seed=0, procedures=10, shuffle=False):
    rng, unit = np.random.default_rng(seed), []
    for key in range(procedures):
        looks, polyps = planted_looks(rng, leading)
        polyps = shuffled(rng, polyps, len(looks)) if shuffle else polyps
        unit.append(marked(key, make(looks, rng), polyps))
    return unit


def fit_toy(unit, **options):
    return fit_model(unit, TOY_ENCODER, with_study=False, **options)


@pytest.fixture(scope="module")
def toy_fit():
    return fit_toy(planted(toy_features))


@pytest.mark.slow
@pytest.mark.parametrize(("leading", "other"), [(GOOD, POOR), (POOR, GOOD)])
def test_thirty_polyps_recover_whichever_real_look_precedes_them(splice, leading, other):
    starter = load_model()
    fit = fit_model(planted(splice, leading), starter.encoder, rival=starter, with_study=False)
    rng = np.random.default_rng(1)
    q = {look: build_timeline([splice([look] * 60, rng)], fit.model).q for look in (GOOD, POOR)}
    assert fit.model.fitted_on["polyps"] == 30
    assert fit.model.fitted_on["provisional"]
    assert q[leading].mean() - q[other].mean() >= 0.3
    assert fit.report.skill.auc.low > 0.7
    # The starter likes a clear view whatever the marks say.
    assert (fit.report.rival_skill.auc.value > 0.5) == (leading == GOOD)


@pytest.mark.slow
def test_shuffled_marks_give_a_held_out_auc_near_chance():
    fits = [fit_toy(planted(toy_features, seed=seed, shuffle=True)) for seed in range(8)]
    aucs = [fit.report.skill.auc for fit in fits]
    assert np.mean([auc.value for auc in aucs]) == pytest.approx(0.5, abs=0.06)
    assert sum(auc.low > 0.5 for auc in aucs) <= 1


def test_the_same_seed_gives_the_same_model(toy_fit):
    again, other = (fit_toy(planted(toy_features), seed=seed) for seed in (0, 1))
    assert (again.model.name, again.report) == (toy_fit.model.name, toy_fit.report)
    assert other.model.name != toy_fit.model.name


def test_a_procedure_is_scored_by_a_model_that_saw_none_of_its_frames(monkeypatch):
    """Its own look marks each procedure's polyps, so only a leak could foresee them."""
    rng, unit, seen = np.random.default_rng(0), [], []
    for key in range(10):
        looks, polyps = planted_looks(rng, GOOD)
        embedding = rng.normal(0, 0.01, (len(looks), 10))
        embedding[looks == GOOD, key] += 1
        features = replace(toy_features(looks, rng), embedding=embedding.astype(np.float16))
        unit.append(marked(key, features, polyps))
    fit_centres = fitting.fit_centres

    def watched(frames, *arguments, **options):
        seen.append(set(np.flatnonzero(frames[:, :10].max(0) > 0.5)))
        return fit_centres(frames, *arguments, **options)

    monkeypatch.setattr(fitting, "fit_centres", watched)
    fit = fit_toy(unit)
    assert len(fit.scores) == 10
    assert all(score.key not in seen[score.fold] for score in fit.scores)
    assert seen[-1] == set(range(10))


def test_frames_of_polyps_make_no_cluster():
    def with_odd_polyps(looks, rng):
        features = toy_features(looks, rng)
        features.embedding[looks == INSTRUMENT, 3] = 50
        return features

    assert np.abs(fit_toy(planted(with_odd_polyps)).model.centres).max() < 2


def test_the_phase_is_not_learned_and_a_model_of_the_room_is_found_out():
    rng, by_phase, by_room = np.random.default_rng(0), [], []
    for key in range(16):
        polyps = shuffled(rng, range(4), 150)
        phases = toy_features(np.repeat([POOR, GOOD], 150), rng)
        by_phase.append(marked(key, phases, [(a + 150, b + 150) for a, b in polyps], (150, 300)))
        room = toy_features(np.full(150, key % 2), rng)
        by_room.append(marked(key, room, polyps if key % 2 else []))
    # With no polyp to place, these need no withdrawal, and bring their insertions along.
    untimed = [replace(each, key=-each.key, polyps=(), withdrawal=None) for each in by_phase[1:]]
    phase, room = fit_toy(by_phase + untimed).report.skill, fit_toy(by_room).report.skill
    assert phase.auc.value == pytest.approx(0.5, abs=0.1)
    assert room.auc.low > 0.5 > room.auc_in_same_procedures.low


def test_a_parked_scope_earns_no_held_out_q_either():
    unit = planted(toy_features)
    moving = unit[0].load_by_default()[0]
    still = replace(moving, embedding=moving.embedding[[0] * len(moving.t_s)])
    parked, *others = fit_toy([replace(unit[0], load_by_default=lambda: [still]), *unit[1:]]).scores
    assert max(parked.mean_q, parked.searching_q) < 0.2 < min(each.mean_q for each in others)


def test_only_one_procedures_features_are_in_memory_at_a_time():
    alive, most = weakref.WeakSet(), []

    def loading(features):
        def load():
            alive.add(fresh := replace(features))
            most.append(len(alive))
            return [fresh]

        return load

    fit_toy([replace(each, load=loading(each.load()[0])) for each in planted(toy_features)])
    assert len(most) == 30
    assert max(most) <= 2


def test_doubtful_foreign_and_lost_features_are_left_out_and_counted():
    def lost():
        raise ModelError("gone")

    unit = planted(toy_features, procedures=13)
    features = unit[0].load()[0]
    unit[0] = replace(unit[0], load=lambda: [replace(features, doubtful=True)])
    unit[1] = replace(unit[1], load=lambda: [replace(features, encoder=load_model().encoder)])
    unit[2] = replace(unit[2], load=lost)
    fit = fit_toy(unit)
    assert (fit.report.left_out, fit.model.fitted_on["procedures"]) == (3, 10)
    with pytest.raises(TooFewMarksError, match=r"3 more polyps and 1 more procedure\..*: 3\.$"):
        fit_toy(unit[:-1])


def test_polyps_with_no_footage_before_them_are_not_enough():
    at_the_start = ((0.0, 1.0), (1.0, 2.0), (2.0, 3.0))
    with pytest.raises(TooFewMarksError, match="only 0 polyps"):
        fit_toy([replace(each, polyps=at_the_start) for each in planted(toy_features)])


@pytest.mark.parametrize(("shift", "warnings"), [(0.0, ()), (0.6, (UNFAMILIAR,))])
def test_a_recording_unlike_the_others_is_flagged(toy_fit, shift, warnings):
    features = toy_features(np.repeat([GOOD, POOR], 30), np.random.default_rng(5), shift)
    assert build_timeline([features], toy_fit.model).warnings == warnings


def test_the_timeline_gives_a_chance_of_detection_wherever_it_gives_q(toy_fit):
    features = toy_features(np.repeat([POOR, GOOD], 30), np.random.default_rng(5))
    features.in_body[0] = False
    chance = build_timeline(
        [features], toy_fit.model, by_default=never_parked([features])
    ).as_json()["detection_chance"]
    assert chance[0] is None
    assert 0 <= chance[25] < 0.3
    assert 0.8 < chance[55] <= 1
    assert load_model().detection_chance(np.array([0.5])) is None


def study(spread):
    cluster = np.arange(120) % 4
    points = np.eye(8)[cluster] + np.random.default_rng(0).normal(0, spread, (120, 8))
    with threadpool_limits(1):
        return study_clusters(points.astype(np.float32), cluster, seed=0, tick=lambda: None)


@pytest.mark.slow
def test_four_even_blobs_are_found():
    found = study(0.05)
    assert np.argmin(found.bic) + 1 == 4
    optics = next(each for each in found.groupings if each.method == "OPTICS")
    assert (optics.groups, optics.entropy) == (4, pytest.approx(np.log(4)))
    places = np.array(found.map)
    nearest = np.linalg.norm(places[:, None, :2] - places[:, :2], axis=2).argsort(1)[:, 1]
    assert (places[nearest, 2] == places[:, 2]).all()


@pytest.mark.slow
def test_repeated_frames_still_give_numbers():
    found = study(0.0)
    entropies = [each.entropy for each in found.groupings]
    assert np.isfinite([*found.bic, *entropies, *np.ravel(found.map)]).all()
