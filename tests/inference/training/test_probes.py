"""Fitting and measuring the probes, on invented stills and embeddings."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from inference.datasets.hyperkvasir import CECUM, Still, find_hyperkvasir
from inference.training.probe_pictures import (
    LOST,
    OTHER_ORGANS,
    UNALTERED,
    choose_probe_stills,
    make_probe_pictures,
)
from inference.training.probes import fit_colon_head, fit_probes, group_twins
from tests.made_procedures import ENCODER
from tests.recordings import tissue
from tests.shared_data import shared

CLASSES = ("normal-cecum", "bbps-0-1", "impacted-stool", "bbps-2-3", "polyp")
KINDS = (*CLASSES, UNALTERED, LOST, "drawn colon", *OTHER_ORGANS)


def _examples(signal):
    """20 scenes of each kind, each as three twins. An unaltered cecum looks like any other."""
    groups = np.arange(20 * len(KINDS)).repeat(3)
    kinds = groups % len(KINDS)
    looks = np.eye(200)[np.where(kinds == KINDS.index(UNALTERED), 0, kinds)]
    scenes = np.random.default_rng(0).normal(0, 0.07, (len(groups), 200))[groups]
    embedding, view = scenes + signal * looks, np.array(KINDS)[kinds]
    return SimpleNamespace(encoder=ENCODER, embedding=embedding, view=view), groups


def test_each_probe_learns_its_own_classes_and_no_lost_view():
    cecum, preparation = fit_probes(*_examples(signal=2), {}, seed=0)
    assert cecum.held_out["sensitivity"] == pytest.approx(0.8, abs=0.05)
    assert cecum.held_out["specificity"] == 1
    assert [preparation.held_out[f"yes_for_{name}"] for name in CLASSES] == [0, 1, 1, 0, 0]
    assert cecum.held_out["yes_for_lost view"] == preparation.held_out["yes_for_lost view"] == 0


def test_twins_do_not_flatter_the_held_out_accuracy():
    probes = fit_probes(*_examples(signal=0), {}, seed=0)
    assert all(probe.held_out["balanced_accuracy"] < 0.65 for probe in probes)


def test_each_look_of_the_colon_head_points_to_its_own_kind():
    examples, _ = _examples(signal=1)
    head = fit_colon_head(examples, {})
    looks = (examples.embedding - head.mean) @ head.looks
    assert examples.view[looks.argmax(0)].tolist() == [*OTHER_ORGANS, LOST]


def test_every_kind_of_picture_is_made_and_no_twin_of_a_held_back_cecum_is_used():
    data = find_hyperkvasir(shared("stills/hyperkvasir")).first(6)
    ceca = [still.path for still in data.labelled if still.label == CECUM]
    held_back, twin = ceca[0], ceca[1].with_name("twin.jpg")
    kept = Still(max(ceca[0].parent.iterdir()), CECUM, 0)
    data = replace(data, labelled=[*data.labelled, Still(twin, CECUM, 0), kept])
    group_of = {still.path: number for number, still in enumerate(data.labelled)}
    chosen = choose_probe_stills(data, group_of | {twin: group_of[held_back]}, seed=0)

    assert {still for _, still in chosen if still.label == CECUM} == {kept}
    one_of_each = list(dict(chosen).items())
    for (kind, _), picture in zip(one_of_each, make_probe_pictures(one_of_each, 0), strict=True):
        assert (picture.view, picture.pixels.shape) == (kind, (224, 224, 3))
        assert picture.pixels.std() > 5


def test_near_twins_share_a_group(tmp_path):
    stills = [tmp_path / f"{number}.jpg" for number in range(3)]
    for still, (t_s, seed) in zip(stills, [(0, 0), (0.02, 0), (0, 1)], strict=True):
        tissue(t_s, seed=seed, corners=False).save(still)
    first, twin, other, again = group_twins([*stills, stills[0]])
    assert first == twin == again != other
