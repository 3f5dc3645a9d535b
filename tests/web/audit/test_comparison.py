"""The overview's chart, on the page and in the API."""

import pytest

from colonoq_web.audit.comparison import comparison_of
from colonoq_web.audit.selection import Selection
from colonoq_web.dashboards.audit_pages.sentences import correlation_sentence
from tests.web import factories

URL = "/api/v1/comparison/"


def scored(seconds, **fields):
    return factories.procedure("G" * seconds, withdrawal_start_s=0, **fields)


def listed(pages, url):
    return {procedure.pk for procedure in pages.get(url).context["page"]}


@pytest.fixture
def unit():
    return {
        "with polyp": scored(10, polyps=1),
        "without": scored(30, polyps=0),
        "uncounted": scored(99),
        "no video": factories.procedure(polyps=9),
        "unmarked": factories.procedure("G" * 99, polyps=10),
        "not routine": scored(99, polyps=0, indication="emergency"),
    }


def test_by_default_polyp_free_scores_stand_against_all_routine_counts(unit, pages, api):
    response = pages.get("/")
    [point] = response.context["scatter"]["points"]
    expected = pytest.approx((unit["without"].score.q_offline, 5))
    assert (point["x"]["value"], point["y"]["value"]) == expected
    assert point["lines"][-1] == "Video coverage 50%"
    [[_, x_cell, y_cell, _]] = response.context["tables"]["physicians"].rows
    assert (listed(pages, x_cell.url), len(listed(pages, y_cell.url))) == ({unit["without"].pk}, 4)
    assert response.context["unmarked"] == len(listed(pages, response.context["unmarked_url"])) == 1
    assert "by fifths" not in response.text

    found = api.get(URL).json()
    [point] = found["points"]
    assert (found["x"], found["y"]) == ("polyp_free_q_offline", "ppc")
    assert (point["x"]["value"], point["y"]["value"]) == expected
    assert found["correlation"] == {"value": None, "low": None, "high": None, "n": 0}


def test_the_papers_version_is_a_click_away_and_is_no_evidence(unit, pages, api):
    response = pages.get(pages.get("/").context["other_version_url"])
    assert "This chart is no evidence" in response.text
    [[_, x_cell, y_cell, _]] = response.context["tables"]["physicians"].rows
    charted = {unit["with polyp"].pk, unit["without"].pk}
    assert listed(pages, x_cell.url) == listed(pages, y_cell.url) == charted
    found = api.get(URL, {"x": "q_offline"}).json()
    [point] = found["points"]
    expected = pytest.approx((2 * unit["with polyp"].score.q_offline, 0.5))
    assert (point["x"]["value"], point["y"]["value"]) == expected
    assert found["includes_removal"]


@pytest.mark.parametrize("polyps", [0, 2])
def test_a_first_upload_is_drawn(pages, api, polyps):
    q_offline = scored(30, polyps=polyps).score.q_offline
    for chart in (pages.get("/", {"by": by}).context["scatter"] for by in ("physician", "site")):
        [point] = chart["points"]
        assert (point["x"]["value"], point["y"]["value"]) == pytest.approx((q_offline, polyps))
        assert point["stands_in"] == bool(polyps)
    assert pages.get("/?table=physicians&format=csv").status_code == 200
    [point] = api.get(URL).json()["points"]
    assert point["stand_in" if polyps else "x"]["value"] == pytest.approx(q_offline)
    assert not point["in_correlation"]


def test_the_api_takes_any_indicator_and_the_usual_filters(api, admin):
    for number in range(5):
        for reached in (True, False):
            count = 10 + number if reached else 10 - number
            factories.procedures(
                count, by=f"Dr {number}", cecum_reached=reached, polyps=int(reached)
            )
    factories.procedures(20, at="South", by="Dr Elsewhere", cecum_reached=True, polyps=0)
    query = {"x": "cecal_intubation"}
    correlation = api.get(URL, query).json()["correlation"]
    assert (correlation["value"], correlation["n"]) == (pytest.approx(1), 5)
    assert factories.with_token(admin).get(URL, query).json()["correlation"]["n"] == 6
    assert api.get(URL, {**query, "to": "2026-03-01"}).json()["points"] == []
    assert api.get(URL, {"site": "South"}).status_code == 404
    assert list(api.get(URL, {"x": "luck"}).json()["errors"]) == ["x"]
    for key in Selection(admin).indicators:
        assert api.get(URL, {"x": key, "y": key}).json()["x"] == key


def test_a_physician_with_many_counts_missing_stays_out_of_the_correlation(api):
    for name, uncounted in (("Dr A", 3), ("Dr B", 4)):
        factories.procedures(10, by=name, polyps=1)
        factories.procedures(uncounted, by=name)
    points = api.get(URL, {"x": "video_share"}).json()["points"]
    assert [point["in_correlation"] for point in points] == [True, False]


def test_fifths_are_equal_groups_in_order_of_q_offline(pages):
    made = {seconds: scored(seconds, polyps=seconds) for seconds in range(11, 1, -1)}
    bars = pages.get("/?x=q_offline").context["fifths"]["bars"]
    assert [bar["y"]["value"] for bar in bars] == [2.5, 4.5, 6.5, 8.5, 10.5]
    assert listed(pages, bars[1]["url"]) == {made[4].pk, made[5].pk}


@pytest.mark.slow
def test_a_link_that_only_the_sites_make_is_not_reported(admin):
    for site, base in (("North", 2), ("South", 22)):
        for number, (longer, more) in enumerate([(0, 0), (0, 2), (2, 0), (2, 2)]):
            who = {"at": site, "by": f"{site} {number}"}
            factories.procedures(5, polyps=base + more, **who)
            for _ in range(5):
                scored(base + longer, polyps=0, **who)
    found = comparison_of(Selection(admin))
    assert (found.correlation.value, found.correlation.n) == (pytest.approx(100 / 101), 8)
    assert found.within_sites.value == pytest.approx(0, abs=1e-6)
    assert correlation_sentence(found).startswith("There is no clear link")
