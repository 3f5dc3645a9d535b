"""Tables as units keep them, imported with default settings, and what is then said of them."""

import csv
import io
from datetime import date
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypdf import PdfReader

from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.intervals import Sums
from colonoq_web.audit.tallies import Tally
from colonoq_web.audit.verdicts import Verdict, judged_figure
from colonoq_web.procedures.models.procedure import PLACEHOLDER_DATE
from tests.web import factories
from tests.web.importing.tables import BASIC, imported

UK = {"profile": "UK (BSG/JAG) 2016"}
ALL_CLEAR = ("Nobody needs attention", "needs attention, over", "no concern")


def load(manager, heading, rows, **chosen):
    lines = (f"V{n},North,Dr A,2026-03-{1 + n % 28:02},{row}" for n, row in enumerate(rows))
    imported(manager, "\n".join([f"{BASIC},{heading}", *lines]), **chosen)


def first(api, route="physicians", **query):
    return api.get(f"/api/v1/{route}/", query).json()["results"][0]


def said_everywhere(pages):
    """The overview, the physician's and the site's page and card, and a sign-off."""
    subjects = [f"/physicians/{factories.physician().pk}/", f"/sites/{factories.site().pk}/"]
    signed = pages.post("/audits/", {"title": "T", "from": "2026-01-01", "to": "2026-06-30"}).url
    texts = [unescape(pages.get(url).text) for url in ("/", signed, *subjects)]
    for url in subjects:
        card = PdfReader(io.BytesIO(pages.get(f"{url}report.pdf").content))
        texts.append(" ".join(" ".join(page.extract_text() for page in card.pages).split()))
    return texts


def assert_not_judged(pages, api, why):
    found = first(api)
    assert (found["state"], found["needs_attention"]) == ("not_judged", [])
    assert why in found["not_judged"][0]
    for text in said_everywhere(pages):
        assert why in text
        assert not [words for words in ALL_CLEAR if words in text]


def downloaded(pages, url):
    return list(csv.DictReader(io.StringIO(pages.get(url).content.decode("utf-8-sig"))))


BLANK_MEANS_NONE = ["2,1", "2,0", ",", ",", ","] * 130


def test_empty_counts_read_as_unknown_leave_too_much_unknown(manager, api, pages):
    load(manager, "polyps,adenomas", BLANK_MEANS_NONE, empty_means={"": "unknown"})
    adr = first(api)["adr"]
    assert (adr["verdict"], adr["unknown"], adr["known_share"]) == ("too_much_unknown", 390, 0.4)
    assert first(api, "sites")["adr"] == adr
    assert_not_judged(pages, api, "390 of 650 procedures have no outcome")
    tiles = {each.figure.key: each.figure.text for each in pages.get("/").context["tiles"].each}
    assert (tiles["adr"], tiles["ppc"]) == ("20.0% to 80.0%", "0.80 or more")
    [month] = pages.get("/trends/").context["trend_chart"]["months"]
    assert (month["value"], month["range"]) == (None, (0.2, 0.8))
    [row] = downloaded(pages, "/indicators/?table=physicians&format=csv")
    shown = [row[f"ADR {part}"] for part in ("verdict", "unknown", "at worst", "at best")]
    assert shown == ["Too much is unknown", "390", "0.2", "0.8"]
    assert "Too much is unknown to judge: ADR" in pages.get("/indicators/").text


def test_empty_counts_read_as_none_are_below_target(manager, api):
    load(manager, "polyps,adenomas", BLANK_MEANS_NONE, empty_means={"": "none"})
    found = first(api)
    assert (found["adr"]["value"], found["adr"]["verdict"]) == (0.2, "below_target")
    assert found["state"] == "needs_attention"


@pytest.mark.slow
def test_counts_for_jars_alone_are_mended_as_the_page_says(manager, api, pages):
    load(manager, "sex", "MF" * 200)
    assert_not_judged(pages, api, "ADR is not recorded")
    jars = (f"V{n},North,{int(n < 60)}" for n in range(110))
    imported(manager, "\n".join(["reference,site,adenomas", *jars]))
    assert_not_judged(pages, api, "290 of 400 procedures have no outcome")
    [(_, url)] = pages.get("/").context["attention"]["all"][0]["unjudged"]
    imported(manager, pages.get(f"{url}&format=csv").content, empty_means={"polyps": "none"})
    found = first(api)
    assert (found["adr"]["value"], found["adr"]["verdict"]) == (0.15, "below_target")
    assert found["serrated_rate"]["verdict"] == "not_recorded"
    assert (found["ppc"]["unknown"], found["pdr"]["unknown_range"]) == (110, [0, 0.275])


def test_a_verdict_on_the_cecum_alone_clears_nobody(manager, api, pages):
    rows = [f"{62 if n < 60 else 40},{int(n % 4 == 0)},{int(n % 4 == 0)},yes" for n in range(120)]
    load(manager, "age,polyps,adenomas,cecum_reached", rows)
    assert first(api)["cecal_intubation"]["verdict"] == "meets_target"
    assert_not_judged(pages, api, "ADR rests on 60 of 120 procedures, and a verdict needs 100")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("heading", "rows", "key", "value"),
    [
        ("polyps,adenomas", ["0,0"] * 95, "adr", 0),
        ("polyps,adenomas,ssl", ["1,1,0", "0,0,0"] * 250, "serrated_rate", 0),
        (
            "indication,polyps,adenomas",
            ["positive_test,1,1", *["positive_test,0,0"] * 4] * 60,
            "adr_positive_test",
            0.2,
        ),
        ("bbps", ["0+3+3", "1+3+3", "1+2+3"] * 50, "adequate_preparation", 0),
        ("BBPS left", ["1"] * 150, "adequate_preparation", 0),
        ("bbps,BBPS left,BBPS right", ["7,3,3", "6,3,", "6,2,3"] * 50, "adequate_preparation", 0),
        ("cecum", ["yes", "no"] * 15, "cecal_intubation", 0.5),
        ("polyps,withdrawal", ["0,3", "0,4"] * 10, "reported_withdrawal_min", 3.5),
    ],
)
def test_who_needs_attention(manager, api, pages, heading, rows, key, value):
    load(manager, heading, rows)
    found = first(api)
    assert (found[key]["value"], found[key]["verdict"]) == (value, "below_target")
    assert found["state"] == "needs_attention"
    for text in said_everywhere(pages):
        assert found["needs_attention"][-1] in text


@pytest.mark.parametrize(
    ("heading", "rows"),
    [
        ("cecum", ["no"]),
        ("cecum", ["no", "yes", "yes"] * 3),
        ("polyps,withdrawal", ["0,7"] * 4),
        ("polyps,adenomas", ["0,0"] * 12),
    ],
)
def test_what_chance_explains_in_a_few_procedures_flags_nobody(manager, api, heading, rows):
    load(manager, heading, rows)
    for colleague in "BC":
        factories.procedures(150, by=f"Dr {colleague}", polyps=0)
        factories.procedures(100, by=f"Dr {colleague}", polyps=2, adenomas=1)
    assert first(api)["state"] == "not_judged"


def test_the_funnel_flags_a_few_procedures_that_chance_cannot_explain(api):
    factories.procedures(40, polyps=0)
    for colleague in "BC":
        factories.procedures(150, by=f"Dr {colleague}", polyps=0)
        factories.procedures(150, by=f"Dr {colleague}", polyps=2)
    assert first(api)["funnels"]["ppc"]["flagged"]


@pytest.mark.parametrize(
    ("minutes", "verdict"),
    [
        ((10, 11), "meets_target"),
        ((9, 11), "consistent_with_target"),
        ((8, 10), "meets_minimum"),
        ((5, 7), "consistent_with_minimum"),
        ((5, 6), "below_minimum"),
    ],
)
def test_only_the_minimum_flags(api, minutes, verdict):
    for each in minutes:
        factories.procedures(100, polyps=0, withdrawal_min=each)
    factories.procedures(100, polyps=1, adenomas=1)
    found = first(api, **UK)
    assert found["reported_withdrawal_min"]["verdict"] == verdict
    assert found["state"] == ("needs_attention" if verdict == "below_minimum" else "no_concern")


def test_a_mean_gives_the_share_that_is_known(api, pages):
    factories.procedures(30, polyps=0, withdrawal_min=9)
    factories.procedures(90, polyps=0)
    assert first(api)["reported_withdrawal_min"]["known_share"] == 0.25
    assert "30 of 120" in pages.get("/indicators/").text


def test_no_concern_names_what_could_not_be_judged(api, pages):
    factories.procedures(150, polyps=1, adenomas=1, cecum_reached=True)
    assert "Nobody needs attention, among 1 physician." in pages.get("/").text
    factories.procedures(50, polyps=0)
    found = first(api)
    assert found["state"] == "no_concern"
    assert found["not_judged"][0].startswith("Cecal intubation: too much is unknown. 50 of 200")
    assert "Nobody needs attention" not in pages.get("/").text
    assert downloaded(pages, "/?table=states&format=csv")[0]["State"].endswith("could be judged")


def test_a_site_that_never_records_serrated_lesions_has_no_rate_and_nothing_pending(admin):
    api, pages = factories.with_token(admin), factories.signed_in(admin)
    factories.procedures(150, polyps=0)
    factories.procedures(150, polyps=1, adenomas=1)
    for profile in ({}, UK):
        found = first(api, **profile)
        figure = found["serrated_rate"]
        assert (figure["verdict"], figure["value"], figure["pending"]) == ("not_recorded", None, 0)
        assert (found["state"], found["not_judged"]) == ("no_concern", [])
    assert "awaiting pathology</span>" not in pages.get("/indicators/").text
    assert "is not recorded" in pages.get("/trends/?trend=serrated_rate").text

    factories.procedures(10, at="South", polyps=1, adenomas=0, serrated_lesions=1)
    figure = first(api)["serrated_rate"]
    assert (figure["verdict"], figure["pending"], figure["unrecorded"]) == (
        "too_much_unknown",
        0,
        300,
    )
    assert first(api, site="North")["serrated_rate"]["verdict"] == "not_recorded"


@pytest.mark.parametrize(
    ("adenomas", "polyps_elsewhere", "state"),
    [(60, 40, "needs_attention"), (60, 400, "not_judged"), (25, 500, "not_judged")],
)
def test_work_at_a_site_that_records_no_adenomas_counts(admin, adenomas, polyps_elsewhere, state):
    factories.procedures(adenomas, polyps=1, adenomas=1)
    factories.procedures(120 - adenomas, polyps=0)
    factories.procedures(polyps_elsewhere, at="South", polyps=1)
    factories.procedures(800 - polyps_elsewhere, at="South", polyps=0)
    found = first(factories.with_token(admin))
    expected = [adenomas / 920, (adenomas + polyps_elsewhere) / 920]
    assert (found["state"], found["adr"]["unknown_range"]) == (state, expected)


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"adenomas": 1, "withdrawal_min": 3}, "Withdrawal as reported: too much is unknown. 99"),
        ({"polyps": 1, "adenomas": 1, "indication": "positive_test"}, "stool test rests on 99"),
    ],
)
def test_no_concern_passes_over_nothing_large_in_silence(api, fields, why):
    factories.procedures(120, polyps=1, adenomas=1)
    factories.procedure(polyps=0, withdrawal_min=9)
    assert first(api)["not_judged"] == []
    factories.procedures(99, **fields)
    found = first(api)
    [reason] = found["not_judged"]
    assert (found["state"], why in reason) == ("no_concern", True)


def test_a_physician_is_told_that_their_funnel_is_withheld():
    own = factories.physician()
    own.user = factories.user("physician", "North")
    own.save()
    factories.procedures(120, polyps=1, adenomas=1)
    [reason] = first(factories.with_token(own.user))["not_judged"]
    assert "too few peers" in reason


def test_a_period_without_pathology_is_pending_where_the_site_has_recorded_some(api):
    factories.procedure(polyps=1, adenomas=1, performed_on=date(2025, 1, 6))
    factories.procedures(60, polyps=0)
    factories.procedures(60, polyps=1)
    adr = first(api, **{"from": "2026-01-01"})["adr"]
    assert (adr["verdict"], adr["pending"]) == ("awaiting_pathology", 60)


def test_too_few_polyps_flag_even_where_adenomas_are_not_recorded(api):
    factories.procedures(225, polyps=0)
    factories.procedures(75, polyps=3)
    found = first(api)
    assert found["needs_attention"][0].startswith("ADR is at most 25.0% (300 procedures")
    assert (found["adr"]["value"], found["apc"]["verdict"]) == (None, "not_recorded")


def test_a_colleagues_empty_counts_flag_nobody_and_are_no_peers_figure(api, pages):
    for name in "ABCDEF":
        factories.procedures(150, by=f"Dr {name}", polyps=2, adenomas=1)
        factories.procedures(10, by=f"Dr {name}", polyps=0)
        factories.procedures(140, by=f"Dr {name}", polyps=0 if name == "A" else None)
    found = first(api)
    for funnel in found["funnels"].values():
        assert funnel["ratio"] < funnel["limits_998"][0]
        assert (funnel["flagged"], funnel["undecided"]) == (False, True)
    response = pages.get("/funnels/")
    assert "For Dr A, too much is unknown to tell" in response.text
    assert [each["hollow"] for each in response.context["sections"][0]["chart"]["points"]] == [
        True
    ] * 6
    peers = pages.get(f"/physicians/{found['id']}/").context["card"].peers
    assert not peers.keys() & {"adr", "ppc", "pdr"}


def test_empty_counts_hide_no_low_place_on_the_funnel(api):
    factories.procedures(40, polyps=1)
    factories.procedures(40, polyps=0)
    factories.procedures(220)
    for colleague in "BC":
        factories.procedures(150, by=f"Dr {colleague}", polyps=0)
        factories.procedures(150, by=f"Dr {colleague}", polyps=1)
    funnel = first(api)["funnels"]["ppc"]
    assert (funnel["ratio"], funnel["undecided"]) == (pytest.approx(1), True)
    assert "PPC may be below the 99.8% funnel limit" in first(api)["not_judged"][-1]


def test_months_with_gaps_make_no_month_unusual(pages):
    for month in range(1, 7):
        day = date(2026, month, 9)
        factories.procedures(40, performed_on=day, polyps=1, adenomas=1 if month < 6 else None)
        factories.procedures(60, performed_on=day, polyps=0 if month > 4 else None)
    for key in ("adr", "ppc", "pdr"):
        months = pages.get(f"/trends/?trend={key}").context["trend_chart"]["months"]
        assert [month["signal"] for month in months] == [False] * 6


def test_a_public_data_set_joins_no_units_figures(admin):
    api, pages = factories.with_token(admin), factories.signed_in(admin)
    factories.procedures(3, at="REAL-Colon", by="Study", performed_on=PLACEHOLDER_DATE, polyps=9)
    assert first(api)["ppc"]["value"] == 9
    factories.procedure(by="Dr Z", polyps=1)
    assert pages.get("/").context["total"].figures["ppc"].value == 1
    assert first(api, site="REAL-Colon")["ppc"]["value"] == 9
    assert len(pages.get("/procedures/").context["page"]) == 4
    assert len(pages.get("/procedures/?counted_in=ppc").context["page"]) == 1


@pytest.mark.parametrize("key", ["adr", "cecal_intubation"])
def test_a_verdict_holds_however_the_unknown_turn_out(admin, key):
    selection = Selection(admin)

    def judged(hits, misses, unknown):
        tally = Tally(Sums(hits + misses, hits, hits), Sums(unknown, unknown, unknown))
        return judged_figure(selection, selection.indicators[key], tally)

    @settings(derandomize=True, max_examples=300, deadline=None)
    @given(st.integers(0, 400), *[st.integers(0, 20) | st.integers(0, 400)] * 3)
    def holds(hits, misses, hidden_hits, hidden_misses):
        shown = judged(hits, misses, hidden_hits + hidden_misses)
        true = judged(hits + hidden_hits, misses + hidden_misses, 0)
        assert not shown.is_judged or shown.fails == true.fails
        assert shown.verdict != Verdict.MEETS or true.verdict == Verdict.MEETS

    holds()
