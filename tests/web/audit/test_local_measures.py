"""A unit's own yes-or-no items, as the audit and the API give them."""

from datetime import date

import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

from colonoq_web.audit.figures import denominators_of, figures_of, trend_of
from colonoq_web.audit.funnels import local_funnels_of
from colonoq_web.audit.mirror.columns import _stored
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.intervals import Sums, exact_ratio_limits
from colonoq_web.audit.tallies import Tally
from colonoq_web.audit.verdicts import in_display_order, judged_figure
from colonoq_web.procedures.models import Indication, LocalMeasure
from tests.web import factories
from tests.web.audit.simulated_units import Simulator
from tests.web.audit.test_fairness import AUDITS

SOUND = {"polyps": 1, "adenomas": 1, "cecum_reached": True}


def photo(target=95):
    return LocalMeasure.objects.create(name="Cecum photographed", target=target)


def harm(target=0.5):
    return LocalMeasure.objects.create(name="Complication", target=target, higher_is_better=False)


def answered(measure, yes, no, unknown=0, **fields):
    made = factories.procedures(unknown, **fields)
    for count, answer in ((yes, True), (no, False)):
        made += factories.procedures(count, measures={measure.key: answer}, **fields)
    return made


def results(api, route="physicians", **query):
    return {each["name"]: each for each in api.get(f"/api/v1/{route}/", query).json()["results"]}


def judged(selection, key, yes, no, unknown=0):
    tally = Tally(Sums(yes + no, yes, yes), Sums(unknown, unknown, unknown))
    return judged_figure(selection, selection.indicators[key], tally)


def test_it_has_the_figure_of_a_built_in_rate_with_the_same_answers(api):
    measure = photo()
    answered(measure, 130, 0, cecum_reached=True)
    answered(measure, 0, 20, cecum_reached=False)
    answered(measure, 0, 0, 3)
    for found in (results(api)["Dr A"], results(api, "sites")["North"]):
        own = {"label": "Cecum photographed", "higher_is_better": True}
        assert found[measure.key] == found["cecal_intubation"] | own
        assert (found[measure.key]["verdict"], found[measure.key]["provisional"]) == (
            "below_target",
            True,
        )


@pytest.mark.parametrize(
    ("target", "yes", "no", "unknown", "verdict"),
    [
        (0.5, 9, 291, 0, "above_target"),
        (0.5, 9, 291, 100, "above_target"),  # even if none of the unknown had one
        (0.5, 0, 300, 0, "consistent_with_target"),
        (0.5, 0, 1000, 0, "meets_target"),
        (0.5, 0, 1000, 30, "too_much_unknown"),
        (0.5, 1, 9, 0, "too_few"),
        (0.5, 4, 16, 0, "above_target"),  # beyond chance
        (0.5, 2, 98, 0, "consistent_with_target"),  # as one in eleven are by luck
        (0, 0, 300, 0, "meets_target"),
        (0, 0, 300, 1, "too_much_unknown"),
        (0, 1, 299, 0, "above_target"),
        (0, 1, 0, 0, "above_target"),
        (0, 0, 5, 0, "too_few"),
        (100, 300, 0, 0, "meets_target"),
    ],
)
def test_where_lower_is_better(admin, target, yes, no, unknown, verdict):
    key = harm(target).key
    figure = judged(Selection(admin), key, yes, no, unknown)
    assert (figure.verdict, figure.fails) == (verdict, verdict == "above_target")


def test_a_rare_event_is_worded_by_its_direction(admin):
    key, selection = harm().key, Selection(admin)
    figure = judged(selection, key, 1, 2499, 5)
    assert (figure.text, figure.target_text) == ("0.04%", "at most 0.5%")
    assert f"{figure.wrong_side} {figure.floor_text}" == "above the target of 0.5%"
    assert figure.worst_and_best == (6 / 2505, 1 / 2505)
    assert judged(selection, key, 2, 98).remarks == ["too few events to rule out chance"]


@pytest.mark.parametrize("target", [0, 0.1, 0.5, 5, 50, 100])
def test_a_verdict_is_the_same_either_way_round_and_survives_the_unknown(admin, target):
    low, high, selection = harm(target).key, photo(100 - target).key, Selection(admin)

    @settings(max_examples=150)
    @given(st.integers(0, 30), st.integers(0, 900), st.integers(0, 20), st.integers(0, 20))
    def check(bad, good, unknown_bad, unknown_good):
        shown = judged(selection, low, bad, good, unknown_bad + unknown_good)
        mirrored = judged(selection, high, good, bad, unknown_bad + unknown_good)
        assert shown.verdict == mirrored.verdict.replace("below", "above")
        true = judged(selection, low, bad + unknown_bad, good + unknown_good)
        assert not shown.is_judged or shown.fails == true.fails

    check()


@pytest.mark.parametrize("target", [0.1, 0.5, 1, 2])
def test_a_rare_event_at_its_target_seldom_fails(admin, target):
    key, selection, events = harm(target).key, Selection(admin), np.arange(40)
    for n in range(100, 600, 25):
        failing = [judged(selection, key, each, n - each).fails for each in events.tolist()]
        assert scipy.stats.binom.pmf(events, n, target / 100) @ failing < 0.05


def test_it_counts_from_each_sites_first_answer(admin):
    measure, api = photo(), factories.with_token(admin)
    [old, *_] = answered(measure, 0, 0, 400, performed_on=date(2024, 5, 1), **SOUND)
    assert results(api)["Dr A"][measure.key]["verdict"] == "not_recorded"
    assert denominators_of(Selection(admin), old)[-1][1].startswith("Its site did not record")
    [skipped, *_, counted] = answered(measure, 150, 0, 1, **SOUND)
    answered(measure, 0, 0, 200, at="South", **SOUND)
    found = results(api)["Dr A"]
    figure = [found[measure.key][name] for name in ("n", "unknown", "unrecorded", "verdict")]
    assert (figure, found["state"]) == ([150, 1, 600, "meets_target"], "no_concern")
    assert results(api, to="2025-01-01")["Dr A"][measure.key]["verdict"] == "not_recorded"
    south = results(api, "sites")["South"][measure.key]
    assert (south["value"], south["verdict"]) == (None, "not_recorded")
    assert [denominators_of(Selection(admin), each)[-1][1] for each in (old, skipped, counted)] == [
        "Its site did not record this at the time.",
        "It has no answer for this.",
        None,
    ]
    months = trend_of(Selection(admin), measure.key).months
    assert [(each.first_day, each.figure.n) for each in months] == [(date(2026, 3, 1), 150)]


def test_the_wrong_side_of_a_funnel_follows_the_direction_and_moves_no_state(api):
    measure = harm()
    for name, events in (("A", 20), ("B", 2), ("C", 1), ("D", 2), ("E", 0)):
        answered(measure, events, 400 - events, by=f"Dr {name}", **SOUND)
    found = results(api)
    assert [name for name in found if found[name]["funnels"][measure.key]["flagged"]] == ["Dr A"]
    assert found["Dr A"][measure.key]["verdict"] == "above_target"
    assert (found["Dr A"]["state"], found["Dr A"]["needs_attention"]) == ("no_concern", [])
    LocalMeasure.objects.update(higher_is_better=True)
    assert not results(api)["Dr A"]["funnels"][measure.key]["flagged"]


def test_a_funnels_flag_must_survive_the_unknown(manager):
    measure = harm()
    answered(measure, 12, 288, by="Dr A")
    answered(measure, 1, 299, 40, by="Dr B")
    answered(measure, 1, 299, by="Dr C")
    [funnel] = local_funnels_of(Selection(manager))
    assert [(each.flagged, each.undecided) for each in funnel.points] == [
        (False, True),  # Dr B's unknown could make such a rate usual.
        (False, True),
        (False, False),
    ]


@pytest.mark.parametrize(("yes", "no"), [(0, 50), (50, 0), (1, 49), (49, 1)])
def test_answers_that_hardly_vary_flag_nobody(manager, yes, no):
    measure = photo()
    answered(measure, yes, no, 2, by="Dr A", sex="male", age=70)
    answered(measure, 50 * (yes > no), 50 * (no > yes), by="Dr B", sex="female", age=50)
    answered(measure, yes > no, no > yes, by="Dr C")
    [funnel] = local_funnels_of(Selection(manager))
    assert [each.position[:17] for each in funnel.points] == ["Within the limits"] * 3 * bool(
        yes * no
    )
    assert np.isfinite(funnel.curve).all()


@given(st.integers(1, 400), st.sampled_from([0.002, 0.03, 0.5, 0.97]))
def test_exact_limits_cut_off_the_binomial_tails(n, rate):
    low, high = exact_ratio_limits(rate, n * rate / (1 - rate), 0.95)
    totals, chance = np.arange(n + 1), scipy.stats.binom(n, rate)
    ratios = totals / (n * rate)
    assert np.array_equal(ratios < low, chance.cdf(totals) < 0.025)
    assert np.array_equal(ratios > high * (1 + 1e-9), chance.sf(totals - 1) < 0.025)


@pytest.mark.slow
@pytest.mark.one_database
@pytest.mark.parametrize(("define", "rate"), [(harm, 0.003), (harm, 0.03), (photo, 0.97)])
def test_identical_physicians_are_seldom_flagged(admin, define, rate):
    key, simulator, flagged = define().key, Simulator(admin, seed=7), []
    for _ in range(AUDITS // 2):
        unit = simulator.unit(simulator.random.integers(20, 400, 20))
        answers = simulator.random.random(len(unit.who)) < rate
        unit.columns["measures"] = _stored([{key: False}, {key: True}])[answers.astype(int)]
        [funnel] = local_funnels_of(simulator.selection(unit))
        flagged.append(any(point.flagged for point in funnel.points))
    print(f"\nAt a rate of {rate}: {sum(flagged)} of {len(flagged)} audits flag anyone")
    assert np.mean(flagged) < 0.04


@pytest.mark.one_database
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_rare_event_in_few_kinds_of_patient_is_expected_as_often_as_it_happened(admin):
    key, simulator = harm().key, Simulator(admin, seed=8)
    random, codes = simulator.random, _stored([{key: False}, {key: True}, {}])
    indications = _stored([*Indication.values, ""])
    for _ in range(AUDITS // 8):
        unit = simulator.unit(random.integers(1, random.choice([5, 50, 500]), 20))
        n = len(unit.who)
        why = random.choice(len(indications), n, p=random.dirichlet(np.full(len(indications), 0.4)))
        events = random.random(n) < np.where(why == why[0], random.choice([0, 0.02, 0.9]), 0.002)
        events[0] = True
        answers = np.where(random.random(n) < 0.02, 2, events ^ (random.random() < 0.3))
        unit.columns |= {"indication": indications[why], "measures": codes[answers]}
        unit.forget(random.random(n) < 0.02, "age")
        [funnel] = local_funnels_of(simulator.selection(unit))
        # The model adds two procedures of its own.
        assert abs(sum(point.observed - point.expected for point in funnel.points)) < 2
        assert np.isfinite([[*each.limits_95, *each.limits_998] for each in funnel.points]).all()


def test_a_physician_gets_peers_and_their_own_point_alone():
    measure, user = photo(), factories.user("physician", "North")
    for number in range(7):
        answered(measure, 120 - 30 * (not number), 10 + number, by=f"Dr {number}")
    answered(measure, 0, 60, by="Dr 0")
    own = factories.physician("Dr 0")
    own.user = user
    own.save()
    [found] = results(factories.with_token(user)).values()
    assert found["peers"][measure.key]["median"] == 0.9
    assert found["funnels"][measure.key]["flagged"]


def test_it_is_an_axis_of_the_comparison(api):
    measure = photo()
    for number in range(4):
        answered(measure, 10 + number, 10 - number, by=f"Dr {number}", polyps=number)
    found = api.get("/api/v1/comparison/", {"x": measure.key}).json()
    assert [point["x"]["value"] for point in found["points"]] == [0.5, 0.55, 0.6, 0.65]
    assert found["correlation"]["value"] == pytest.approx(1)
    refused = api.get("/api/v1/comparison/", {"y": "local_0_gone"})
    assert refused.status_code == 400
    assert measure.key in refused.text


def test_the_schema_allows_for_their_keys(api):
    schemas = api.get("/api/v1/schema/", {"format": "json"}).json()["components"]["schemas"]
    for name in ("_Site", "_Physician"):
        local = schemas[schemas[name]["additionalProperties"]["$ref"].rpartition("/")[2]]
        assert {"verdict", "label", "higher_is_better"} <= set(local["properties"])
        assert "adr" in schemas[name]["properties"]


def test_they_follow_the_built_in_indicators_by_name(admin):
    last, before = harm(), photo()
    figures = figures_of(Selection(admin)).total.figures
    assert [*figures][-3:] == ["video_share", before.key, last.key]
    assert [*in_display_order(dict(sorted(figures.items())))] == [*figures]
