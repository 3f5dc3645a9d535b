"""Who counts in what, through the API, against figures worked out by hand."""

import pytest

from colonoq_web.analysis.models import Score
from colonoq_web.audit.definitions import built_in_indicators
from colonoq_web.audit.indicators import DISPLAY_ORDER
from colonoq_web.audit.models import Profile
from tests.web import factories


def figures(api, route="physicians", **query):
    return api.get(f"/api/v1/{route}/", query).json()["results"][0]


def brief(found, *keys):
    return {key: (pytest.approx(found[key]["value"]), found[key]["n"]) for key in keys}


def test_detection_counts_only_what_is_known_and_eligible(api):
    for fields in [
        {"polyps": 0},
        {"polyps": 3, "adenomas": 2, "serrated_lesions": 1, "age": 45},
        {"polyps": 1, "adenomas": 0, "serrated_lesions": 0, "indication": "screening"},
        {"polyps": 2},  # awaiting pathology
        {},  # nothing known
        {"adenomas": 1},
        {"polyps": 4, "adenomas": 4, "age": 44},
        {"polyps": 5, "adenomas": 5, "indication": "positive_test"},
        {"polyps": 90, "adenomas": 90, "indication": "genetic"},
    ]:
        factories.procedure(**fields)
    found = figures(api)
    assert brief(found, "ppc", "pdr", "adr", "apc", "serrated_rate", "adr_positive_test") == {
        "ppc": (15 / 6, 6),
        "pdr": (5 / 6, 6),
        "adr": (2 / 4, 4),
        "apc": (3 / 4, 4),
        "serrated_rate": (1 / 3, 3),
        "adr_positive_test": (1, 1),
    }
    assert (found["adr"]["pending"], found["adr"]["pending_range"]) == (1, [2 / 5, 3 / 5])
    assert (found["procedures"], found["adr"]["verdict"], found["ppc"]["verdict"]) == (
        9,
        "too_few",
        None,
    )
    assert brief(figures(api, profile="ESGE 2017"), "adr") == {"adr": (3 / 5, 5)}
    assert brief(figures(api, profile="UK (BSG/JAG) 2016"), "adr") == {"adr": (4 / 6, 6)}
    assert figures(api, "sites")["adr"] == found["adr"]


def test_completeness_and_withdrawal_times(api):
    factories.procedure("G" * 90, polyps=0, withdrawal_start_s=30, withdrawal_min=9, bbps=6)
    factories.procedure("G" * 120, polyps=0, withdrawal_min=2, cecum_reached=True, bbps=5.5)
    factories.procedure("G" * 30, polyps=0, withdrawal_start_s=0, cecum_reached=False)
    factories.procedure("G" * 30, polyps=1, withdrawal_start_s=0, withdrawal_min=30)
    factories.procedure(withdrawal_min=30, cecum_reached=True)
    expected = {
        "video_withdrawal_min": (1, 1),
        "reported_withdrawal_min": (5.5, 2),
        "cecal_intubation": (2 / 3, 3),
        "adequate_preparation": (1 / 2, 2),
        "video_share": (4 / 5, 5),
    }
    assert brief(figures(api), *expected) == expected


def test_q_pools_only_comparable_scores_of_the_active_model(api):
    timed = {"withdrawal_start_s": 0}
    short = factories.procedure("G" * 10, polyps=0, **timed).score.q_offline
    factories.procedure("G" * 30, **timed)
    factories.procedure("G" * 99)
    factories.procedure("G" * 99, indication="emergency", **timed)
    factories.procedure("G" * 50 + "M" * 50 + "G", **timed)
    Score.objects.filter(procedure=factories.procedure("G" * 99, **timed)).update(model="other")
    assert brief(figures(api), "q_offline", "inspection_q_offline", "polyp_free_q_offline") == {
        "q_offline": (2 * short, 2),
        "inspection_q_offline": (short, 1),
        "polyp_free_q_offline": (short, 1),
    }


def test_periods_include_both_their_ends(api):
    for day in ("2026-01-31", "2026-02-01", "2026-02-28", "2026-03-01"):
        factories.procedure(performed_on=day)
    assert figures(api, **{"from": "2026-02-01", "to": "2026-02-28"})["procedures"] == 2
    assert api.get("/api/v1/physicians/", {"from": "02/01/2026"}).status_code == 400


def test_a_physician_at_two_sites_is_seen_only_at_the_readers(api, admin):
    factories.procedure(polyps=1)
    factories.procedure(polyps=5, at="South")
    assert figures(api)["ppc"]["value"] == 1
    assert figures(factories.with_token(admin))["ppc"]["value"] == 3
    assert figures(factories.with_token(admin), site="south")["ppc"]["value"] == 5


@pytest.mark.parametrize(
    ("with_adenoma", "without", "pending", "verdict", "provisional"),
    [
        (25, 74, 0, "too_few", False),
        (0, 99, 0, "below_target", True),
        (25, 75, 0, "below_target", True),
        (26, 74, 0, "consistent_with_target", True),
        (25, 75, 5, "awaiting_pathology", False),
        (10, 90, 5, "below_target", True),
        (105, 120, 25, "meets_target", False),
        (100, 120, 30, "consistent_with_target", False),
        (125, 125, 0, "meets_target", False),
    ],
)
def test_below_target_takes_the_whole_interval(
    api, with_adenoma, without, pending, verdict, provisional
):
    # Wilson's upper limit is 0.343 for 25 of 100, and 0.354 for 26.
    factories.procedures(with_adenoma, polyps=1, adenomas=1)
    factories.procedures(without, polyps=0)
    factories.procedures(pending, polyps=1)
    found = figures(api)
    assert (found["adr"]["verdict"], found["adr"]["provisional"]) == (verdict, provisional)
    assert bool(found["needs_attention"]) == (verdict == "below_target")


def test_a_secondary_indicator_below_target_needs_no_attention(api):
    factories.procedures(150, polyps=1, adenomas=1)
    factories.procedures(200, polyps=0)
    found = figures(api)
    assert (found["apc"]["verdict"], found["needs_attention"]) == ("below_target", [])


def test_a_slow_laboratory_flags_nobody_on_the_funnel(api):
    for name, adenomas in (("Dr A", None), ("Dr B", 1), ("Dr C", 1)):
        factories.procedures(150, by=name, polyps=0)
        factories.procedures(150, by=name, polyps=1, adenomas=adenomas)
    found = figures(api)
    assert found["funnels"]["adr"]["ratio"] < found["funnels"]["adr"]["limits_998"][0]
    assert found["needs_attention"] == []


def test_leaving_the_case_mix_blank_does_not_hide_a_low_rate(api):
    for name, found, known in (
        ("Dr A", 60, ""),
        ("Dr B", 150, "screening"),
        ("Dr C", 150, "screening"),
    ):
        factories.procedures(found, by=name, polyps=1, indication=known)
        factories.procedures(300 - found, by=name, polyps=0, indication=known)
    funnel = figures(api)["funnels"]["ppc"]
    assert (funnel["ratio"], funnel["flagged"]) == (pytest.approx(0.5), True)


def test_pending_pathology_is_named_in_a_flag_and_may_hold_several_adenomas(api):
    factories.procedures(225, polyps=0, adenomas=0)
    factories.procedures(75, polyps=3)
    found = figures(api)
    assert (
        "at most 25.0% (300 procedures, with all 75 unknown outcomes" in found["needs_attention"][0]
    )
    assert found["apc"]["verdict"] == "awaiting_pathology"


def test_a_reported_time_of_zero_is_no_time(api):
    for minutes in (0, 8):
        factories.procedure(polyps=0, withdrawal_min=minutes)
    assert brief(figures(api), "reported_withdrawal_min") == {"reported_withdrawal_min": (8, 1)}


def test_every_indicator_has_its_place_on_the_pages():
    assert sorted(DISPLAY_ORDER) == sorted(built_in_indicators(Profile(), model=""))
