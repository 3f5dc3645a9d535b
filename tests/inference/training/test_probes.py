"""Fitting and measuring the probes, on invented stills and embeddings."""

from pathlib import Path

import numpy as np

from inference.training.probes import fit_probes, group_twins
from inference.training.starter import CLEAR, Examples
from tests.made_procedures import ENCODER
from tests.recordings import tissue

CLASSES = ("normal-cecum", "bbps-0-1", "impacted-stool", "bbps-2-3", "polyp")


def _fit(signal):
    """100 scenes, each as three twins; each twin gives a clear view and a red-out."""
    rng = np.random.default_rng(0)
    groups = np.arange(100).repeat(3)
    stills = [Path(CLASSES[group % 5], f"{n}.jpg") for n, group in enumerate(groups)]
    clear = rng.normal(0, 0.07, (100, 200))[groups] + signal * np.eye(200)[groups % 5]
    lost = rng.normal(0, 0.07, (300, 200)) + np.eye(200)[9]
    embedding = np.stack([clear, lost], axis=1).reshape(600, -1)
    views = np.tile([CLEAR, "red-out"], 300)
    examples = Examples(ENCODER, embedding, {}, views, np.zeros(600, bool))
    return fit_probes(examples, stills, groups, {}, seed=0)


def test_each_probe_learns_its_own_classes_and_no_lost_view():
    cecum, preparation = _fit(signal=2)
    for probe, expected in [(cecum, [1, 0, 0, 0, 0]), (preparation, [0, 1, 1, 0, 0])]:
        assert [probe.held_out[f"yes_for_{name}"] for name in CLASSES] == expected
        assert probe.held_out["yes_for_lost_views"] == 0


def test_twins_do_not_flatter_the_held_out_accuracy():
    assert all(probe.held_out["balanced_accuracy"] < 0.65 for probe in _fit(signal=0))


def test_near_twins_share_a_group(tmp_path):
    stills = [tmp_path / f"{number}.jpg" for number in range(3)]
    for still, (t_s, seed) in zip(stills, [(0, 0), (0.02, 0), (0, 1)], strict=True):
        tissue(t_s, seed=seed, corners=False).save(still)
    first, twin, other, again = group_twins([*stills, stills[0]])
    assert first == twin == again != other
