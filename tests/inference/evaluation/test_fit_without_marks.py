"""Fits from counts alone, through the real encoder and spotter. The benchmark is the long form."""

import numpy as np
import pytest

from benchmarks.spliced_footage import embed_footage
from benchmarks.spliced_units import Design, clear_less_blurred, counted_only, splice
from inference.evaluation.fit_report import fit_model
from tests.inference.real_encoder import real_encoder
from tests.shared_data import shared

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def footage():
    normal, polyps = (
        sorted(shared(f"stills/gastrovision/{name}").glob("*.jpg"))[:count]
        for name, count in (("normal-colon", 24), ("polyp", 10))
    )
    return embed_footage(real_encoder(), normal=normal, polyps=polyps, approaches=10)


def fitted(footage, design, seed=0):
    rng, encoder = np.random.default_rng(seed), real_encoder().id
    unit = [counted_only(key, splice(footage, design, encoder, rng)) for key in range(36)]
    return fit_model([each for each in unit if each], encoder, with_study=False)


@pytest.mark.parametrize(("leading", "sign"), [("clear", 1), ("blurred", -1)])
def test_the_view_that_precedes_unmarked_polyps_is_recovered(footage, leading, sign):
    fit = fitted(footage, Design(leading=leading, polyps=(1, 2)))
    assert fit.report.automatic_onsets == fit.model.fitted_on["polyps"]
    assert fit.report.skill.auc.low > 0.5
    assert sign * clear_less_blurred(fit.model, footage) > 0.25


def test_polyps_that_come_gradually_at_random_moments_are_not_foreseen(footage):
    fits = [fitted(footage, Design(gradual=True, polyps=(1, 2)), seed) for seed in range(4)]
    assert np.mean([fit.report.skill.auc.value for fit in fits]) == pytest.approx(0.5, abs=0.07)
