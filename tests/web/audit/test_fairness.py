"""Seeded simulations of whole audits, through the real figures, models, flags and sentences.

With -s and COLONOQ_TEST_AUDITS=2000 they print the figures in docs/managers/statistics.md.
"""

import os
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from colonoq_web.audit.attention import State, assess, flagging, flags_in
from colonoq_web.audit.comparison import comparison_of
from colonoq_web.audit.figures import figures_of
from colonoq_web.audit.funnels import funnels_of
from colonoq_web.audit.peers import standing_of
from colonoq_web.audit.verdicts import Verdict
from colonoq_web.dashboards.audit_pages.sentences import correlation_sentence
from colonoq_web.procedures.models import Physician
from tests.web.audit.simulated_units import SCREENING, Simulator

pytestmark = pytest.mark.one_database

AUDITS = int(os.environ.get("COLONOQ_TEST_AUDITS", 400))
# One in twenty, and what chance adds to it in so many.
RARELY = 0.05 + 2 * (0.05 * 0.95 / AUDITS) ** 0.5
COUNTS = ("polyps", "adenomas", "serrated_lesions")
WAYS = ("at random", "only the negatives", "only the positives")


def audit(selection):
    rows, funnels = figures_of(selection, flagging(selection)).physicians, funnels_of(selection)
    return rows, funnels, assess(selection, rows, funnels)


def missing(random, unit, way, hit):
    """Each physician leaves out from none to nine in ten."""
    chosen = random.random(len(hit)) < random.uniform(0, 0.9, 20)[unit.who]
    return chosen & {WAYS[0]: True, WAYS[1]: ~hit, WAYS[2]: hit}[way]


@pytest.mark.slow
@pytest.mark.parametrize(("fewest", "most"), [(100, 300), (1, 100)])
def test_sound_physicians_are_flagged_in_about_one_audit_in_twenty(admin, fewest, most):
    simulator, outside, anyone = Simulator(admin, seed=1), {"ppc": [], "adr": []}, []
    for _ in range(AUDITS):
        unit = simulator.unit(simulator.random.integers(fewest, most, 20))
        _, funnels, found = audit(simulator.selection(unit))
        anyone.append(bool(flags_in(found)))
        for funnel in funnels:
            outside[funnel.key] += [
                not point.limits_95[0] <= point.ratio <= point.limits_95[1]
                for point in funnel.points
            ]
    shares = {key: float(np.mean(each)) for key, each in outside.items()}
    print(f"{fewest} to {most}: a flag in {np.mean(anyone):.1%}; outside 95% {shares}")
    assert shares == pytest.approx({"ppc": 0.05, "adr": 0.05}, abs=0.015)
    assert np.mean(anyone) <= RARELY


@pytest.mark.slow
@pytest.mark.parametrize(("skill", "least", "most"), [(1, 0, 0.02), (0.7, 0.2, 1), (0.5, 0.9, 1)])
def test_a_physicians_own_funnel_flags_the_poor_and_not_the_sound(admin, skill, least, most):
    simulator, flagged = Simulator(admin, seed=7, physicians=6), []
    own = Physician.objects.get(name="Dr 00")
    for _ in range(AUDITS // 8):
        sizes = [300, *simulator.random.integers(100, 300, 5)]
        everyone = simulator.selection(simulator.unit(sizes, [skill] + [1] * 5))
        views = standing_of(replace(everyone, physician=own), own).funnels, funnels_of(everyone)
        flagged.append([any(each.points[0].flagged for each in funnels) for funnels in views])
    theirs, managers = np.sum(flagged, axis=0)
    print(f"Skill {skill}: {theirs} of {len(flagged)}; for the manager {managers}")
    assert least <= theirs / len(flagged) <= most


@pytest.mark.slow
def test_physicians_just_above_every_target_are_flagged_in_few_audits(admin):
    simulator, anyone = Simulator(admin, seed=6), []
    for _ in range(AUDITS // 4):
        unit = simulator.unit(simulator.random.integers(100, 300, 20))
        adenoma, serrated, reached, clean = (
            simulator.random.random(len(unit.who)) < rate for rate in (0.4, 0.08, 0.965, 0.92)
        )
        unit.columns |= {
            "indication": np.full(len(unit.who), SCREENING),
            "polyps": adenoma.astype(int) + serrated,
            "adenomas": adenoma,
            "serrated_lesions": serrated,
            "cecum_reached": reached,
            "bbps": np.where(clean, 8, 4),
        }
        anyone.append(bool(flags_in(audit(simulator.selection(unit))[2])))
    print(f"Just above: a flag in {sum(anyone)} of {len(anyone)}")
    assert np.mean(anyone) < 0.2


@pytest.mark.slow
def test_half_the_detection_rate_in_300_procedures_is_flagged(admin):
    simulator, caught = Simulator(admin, seed=2), []
    for _ in range(50):
        sizes = [300, *simulator.random.integers(100, 300, 19)]
        *_, found = audit(simulator.selection(simulator.unit(sizes, [0.5] + [1] * 19)))
        caught.append(found[0].state == State.NEEDS_ATTENTION)
    print(f"Flagged in {sum(caught)} of {len(caught)}")
    assert np.mean(caught) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_missing_outcomes_never_lift_a_physician_to_the_target(admin, way):
    simulator, verdicts = Simulator(admin, seed=3), Counter()
    random = simulator.random
    for _ in range(50):
        unit = simulator.unit(random.integers(150, 600, 20))
        n = len(unit.who)
        # Each true rate lies between the target and some way below it.
        for column, (low, target), values, lost in (
            ("adenomas", (0.2, 0.35), (0, 1), ("polyps", "adenomas")),
            ("serrated_lesions", (0.02, 0.06), (0, 1), ("polyps", "serrated_lesions")),
            ("cecum_reached", (0.85, 0.95), (0, 1), ("cecum_reached",)),
            ("bbps", (0.8, 0.9), (4, 8), ("bbps",)),
        ):
            hit = random.random(n) < random.uniform(low, target, 20)[unit.who]
            unit.columns |= {column: np.array(values)[hit.astype(int)], "polyps": np.full(n, 2)}
            unit.forget(missing(random, unit, way, hit), *lost)
        keys = (
            "adr",
            "adr_positive_test",
            "serrated_rate",
            "cecal_intubation",
            "adequate_preparation",
        )
        for row in figures_of(simulator.selection(unit), keys).physicians:
            verdicts.update(row.figures[key].verdict for key in keys)
    del verdicts[Verdict.TOO_FEW]
    print(f"{way}: {verdicts[Verdict.MEETS]} of {verdicts.total()} meet the target", verdicts)
    assert verdicts[Verdict.MEETS] <= 0.005 * verdicts.total()
    assert verdicts[Verdict.TOO_MUCH_UNKNOWN] > 0.2 * verdicts.total()


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_missing_outcomes_flag_no_sound_physician_nor_their_colleagues(admin, way):
    simulator, anyone = Simulator(admin, seed=4), []
    for _ in range(AUDITS // 8):
        unit = simulator.unit(simulator.random.integers(100, 300, 20))
        lost = missing(simulator.random, unit, way, unit.columns["polyps"] > 0)
        unit.forget(lost & (unit.who >= 5), *COUNTS)
        anyone.append(bool(flags_in(audit(simulator.selection(unit))[2])))
    print(f"{way}: a flag in {sum(anyone)} of {len(anyone)}")
    assert np.mean(anyone) <= RARELY


@pytest.mark.slow
@pytest.mark.parametrize(
    ("effect", "sites", "least", "most"), [(0, 1, 0, RARELY), (0, 3, 0, RARELY), (1, 1, 0.7, 1)]
)
def test_the_default_chart_reports_a_link_only_if_there_is_one(admin, effect, sites, least, most):
    simulator, reported, in_the_papers = Simulator(admin, seed=5), [], []
    for _ in range(AUDITS):
        selection = simulator.selection(simulator.filmed_unit(effect=effect, sites=sites))
        reported.append("tend to have" in correlation_sentence(comparison_of(selection)))
        papers = comparison_of(selection, "q_offline")
        in_the_papers.append(papers.correlation.low > 0)
        assert "no evidence" in correlation_sentence(papers)
    print(f"{effect=}, {sites=}: {np.mean(reported):.1%}; the paper's {np.mean(in_the_papers):.1%}")
    assert least <= np.mean(reported) <= most
