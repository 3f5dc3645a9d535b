from collections import Counter

import numpy as np
import pytest

from inference.evaluation.fit_report import fit_model
from inference.evaluation.held_out import HeldOutScore, beyond_time
from inference.quality import marked
from tests.made_units import TOY_ENCODER, simulated_unit


@pytest.fixture(autouse=True)
def _quick_clustering(monkeypatch):
    monkeypatch.setattr(marked, "_MOST_FRAMES", 600)


def fit(seed, **truth):
    return fit_model(simulated_unit(seed, 80, **truth), TOY_ENCODER, with_study=False)


@pytest.mark.slow
@pytest.mark.parametrize("follow", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_a_link_made_by_treatment_time_alone_does_not_get_a_yes(seed, follow):
    fitted = fit(seed, view_matters=False, polyps_follow_good_views=follow)
    pairs = np.transpose([(score.q_offline, score.polyps) for score in fitted.scores])
    assert np.corrcoef(pairs)[0, 1] > 0.5, "The headline chart should be fooled."
    assert fitted.report.beyond_time.answer != "yes"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_view_that_matters_gets_a_yes(seed):
    assert fit(seed, view_matters=True).report.beyond_time.answer == "yes"


def scores(seed, count, effect):
    """Those who take longer find more and have a higher Q too. `effect` is Q's own, per spread."""
    rng = np.random.default_rng(seed)
    care, view = rng.normal(size=(2, count))
    minutes, q = 8 * np.exp(0.3 * care), 0.5 + 0.05 * (care + view)
    polyps = rng.poisson(minutes / 8 * np.exp(effect * view) * rng.gamma(2, 1 / 2, count))
    return [
        HeldOutScore(key, key % 5, polyps[key], 0, 0, minutes[key], 0, 0, 0, q[key])
        for key in range(count)
    ]


def answers(count, effect, seeds):
    return Counter(beyond_time(scores(seed, count, effect)).answer for seed in range(seeds))


@pytest.mark.slow
def test_inspection_time_is_allowed_for():
    assert answers(200, 0.0, seeds=100)["yes"] <= 2


def test_no_takes_enough_procedures_to_rule_out_an_effect():
    assert answers(49, 1.0, seeds=3) == {"too_few": 3}
    assert answers(60, 0.3, seeds=20)["no"] == 0
    assert answers(2000, 0.0, seeds=10) == {"no": 10}


def test_the_size_of_a_real_effect_is_recovered():
    found = beyond_time(scores(0, 2000, 0.3))
    assert found.answer == "yes"
    assert found.ratio.low < np.exp(0.3) < found.ratio.high
    assert found.q_step == pytest.approx(0.05, rel=0.1)
