"""Seeded pairs of units that differ in colleagues' results, and must look alike to a physician.

Where no answer differs between two units, no difference of answers can tell them apart either.
"""

from copy import deepcopy
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from colonoq_web.audit.models import Profile
from colonoq_web.audit.peers import standing_of
from colonoq_web.audit.statistics.disclosure import CoarseCaseMix, Trait, blended_quartiles
from colonoq_web.procedures.directory import link_physician
from tests.web import factories
from tests.web.audit.simulated_units import Simulator

NEW_YEAR = date(2025, 1, 1)
RESULTS = ("polyps", "adenomas", "serrated_lesions", "cecum_reached", "bbps", "withdrawal_min")
SEEDS = pytest.mark.parametrize("seed", range(3))


class Study:
    """The first physician asks. All work at North, in the first half of 2025."""

    def __init__(self, seed, colleagues):
        self.user = factories.user("physician", "North", "South")
        self.simulator = Simulator(self.user, seed, colleagues + 1)
        self.own, self.random = factories.physician("Dr 00"), self.simulator.random
        link_physician(self.user, self.own)
        self.unit = self.simulator.unit([900, *self.random.integers(250, 400, colleagues)])
        self.place(self.unit.who >= 0, 0, 181)
        self.filters = [{}, *(self._some_filter() for _ in range(6))]

    def _some_filter(self):
        first = NEW_YEAR + timedelta(int(self.random.integers(170)))
        return {
            "first_day": first,
            "last_day": first + timedelta(int(self.random.choice([0, 7, 30, 300]))),
            "site": self.random.choice([None, factories.site("North")]),
            "profile": self.random.choice(list(Profile.objects.all())),
        }

    def place(self, which, first, end):
        days = NEW_YEAR.toordinal() + self.random.integers(first, end, which.sum())
        self.unit.columns["performed_on"][which] = days

    def some_of(self, who, share=0.3):
        return np.isin(self.unit.who, who) & (self.random.random(len(self.unit.who)) < share)

    def with_other_results(self, which):
        changed = deepcopy(self.unit)
        others = self.simulator.unit(np.bincount(changed.who), skill=self.random.choice([0.2, 3]))
        for name in RESULTS:
            changed.columns[name] = np.where(which, others.columns[name], changed.columns[name])
        return changed

    def answers(self, unit=None):
        everything = self.simulator.selection(unit or self.unit)
        return [standing_of(replace(everything, **each), self.own) for each in self.filters]


@pytest.mark.parametrize("colleagues", [1, 4])
def test_with_under_five_colleagues_their_results_change_nothing(colleagues):
    study = Study(0, colleagues)
    assert study.answers(study.with_other_results(study.unit.who > 0)) == study.answers()


@pytest.mark.slow
@SEEDS
@pytest.mark.parametrize("apart", ["site", "month", "year", "few procedures"])
def test_what_under_five_colleagues_did_apart_changes_nothing(seed, apart):
    study = Study(seed, 6)
    theirs = study.some_of(study.random.choice(range(1, 7), 4, replace=False))
    if apart == "site":
        study.unit.columns["site"][theirs] = factories.site("South").pk
    elif apart == "few procedures":
        theirs = study.unit.who == 6
        study.unit.columns["performed_on"][np.flatnonzero(theirs)[9:]] -= 3650
    else:
        study.place(theirs, *((181, 212) if apart == "month" else (-365, 0)))
    before = study.answers()
    assert [len(funnel.points) for funnel in before[0].funnels] == [1, 1]
    assert study.answers(study.with_other_results(theirs)) == before
    assert study.answers(study.with_other_results(study.unit.who > 0)) != before


@pytest.mark.slow
@SEEDS
def test_what_one_colleague_alone_recorded_in_a_busy_month_changes_nothing(seed):
    study = Study(seed, 5)
    in_july = study.some_of(range(1, 6))
    study.place(in_july, 181, 212)
    study.unit.forget(in_july & (study.unit.who != 3), "withdrawal_min")
    before = study.answers()
    assert before[0].group.last_day == date(2025, 7, 31)
    assert "reported_withdrawal_min" in before[0].peers
    for change in (-5, 10):
        changed = deepcopy(study.unit)
        changed.columns["withdrawal_min"][in_july] = 9 + change
        changed.forget(in_july & (study.unit.who != 3), "withdrawal_min")
        assert study.answers(changed) == before


@SEEDS
def test_the_day_on_which_a_colleague_found_something_changes_nothing(seed):
    study = Study(seed, 5)
    before, days = study.answers(), study.unit.columns["performed_on"]
    for first, end in [(0, 31), (31, 59), (59, 90), (90, 120), (120, 151), (151, 181)]:
        in_month = np.isin(days - NEW_YEAR.toordinal(), range(first, end))
        study.place(in_month & (study.unit.who > 0), first, end)
    assert study.answers() == before


@SEEDS
def test_the_difference_of_two_periods_holds_only_the_physicians_own_patients(seed):
    study = Study(seed, 5)
    day = NEW_YEAR + timedelta(int(study.random.integers(30, 150)))
    study.filters = [{}, {"last_day": day}, {"first_day": day + timedelta(1)}]
    whole, early, late = study.answers()
    assert (whole.peers, whole.group) == (early.peers, early.group) == (late.peers, late.group)
    for key in range(2):
        both, one, other = (each.funnels[key].points[0].expected for each in (whole, early, late))
        assert both == pytest.approx(one + other)


@SEEDS
@pytest.mark.parametrize("kind", ["rate", "count"])
def test_how_far_the_best_and_the_worst_stand_out_changes_nothing(seed, kind):
    random, who = np.random.default_rng(seed), np.repeat(np.arange(5), 200)
    traits, seen = [Trait(size, random.integers(size, size=len(who))) for size in (11, 4, 2)], set()
    values = random.binomial(1, 0.45, len(who)).astype(float)
    for worst, best in zip(random.uniform(0, 0.25, 5), random.uniform(0.65, 1, 5), strict=True):
        values[who == 1], values[who == 3] = random.binomial(1, [[worst], [best]], (2, 200))
        quartiles = blended_quartiles(values.reshape(5, -1).mean(axis=1))
        seen.add((CoarseCaseMix.fit(kind, who, values, traits), *quartiles))
    [(case_mix, *_)] = seen
    assert case_mix.average == pytest.approx(0.45, abs=0.07)


@pytest.mark.parametrize("peers", range(5, 30))
def test_the_three_quartiles_cannot_be_solved_for_any_one_colleague(peers):
    values, each = 10.0 * np.arange(peers), np.eye(peers)
    weights = [
        np.subtract(blended_quartiles(values + one), blended_quartiles(values)) for one in each
    ]
    rank = np.linalg.matrix_rank(weights, 1e-9)
    assert all(np.linalg.matrix_rank(np.c_[weights, one], 1e-9) > rank for one in each)


def test_the_busiest_colleague_is_not_the_benchmark():
    who = np.repeat(np.arange(5), [5000, 20, 20, 20, 20])
    average = CoarseCaseMix.fit("count", who, np.array([4.0, 1, 1, 1, 5])[who], []).average
    assert average == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("each", [12, 150])
def test_most_changes_of_one_count_leave_the_benchmark_as_it_was(each):
    random, same = np.random.default_rng(2), []
    who = np.repeat(np.arange(5), each)
    for _ in range(200):
        traits = [Trait(size, random.integers(size, size=len(who))) for size in (11, 4, 2)]
        polyps = random.negative_binomial(1.5, 0.55, len(who)).astype(float)
        before = CoarseCaseMix.fit("count", who, polyps, traits)
        polyps[0] += 1
        same.append(CoarseCaseMix.fit("count", who, polyps, traits) == before)
    print(f"{each} each: changed in {1 - np.mean(same):.1%}")
    assert np.mean(same) > 0.8
