"""The overview, the scorecard, the lists behind their figures, and the links between them."""

import csv
import io
import re
from datetime import date
from html import unescape
from urllib.parse import parse_qs, urljoin, urlsplit

import pytest

from colonoq_web.audit.periods import presets
from colonoq_web.procedures.models import LocalMeasure
from tests.web import factories

SPRING = {"from": "2026-04-01", "to": "2026-06-30"}


@pytest.fixture
def unit():
    """In the spring Dr Low finds too few adenomas, and Dr New has too few procedures."""
    done = {"performed_on": date(2026, 5, 5), "cecum_reached": True, "age": 60}
    for name, hits, misses in (("Dr Good", 70, 50), ("Dr Low", 12, 108), ("Dr New", 4, 4)):
        factories.procedures(hits, by=name, polyps=2, adenomas=1, **done)
        factories.procedures(misses, by=name, polyps=0, **done)
    factories.procedures(3, by="Dr Low", polyps=1, **done)
    factories.procedures(2, by="Dr Low", polyps=0, **done | {"age": 30})
    done["performed_on"] = date(2026, 2, 2)
    factories.procedures(10, by="Dr Good", polyps=1, adenomas=1, **done)
    factories.procedures(90, by="Dr Good", polyps=0, **done)


def links_on(response):
    main = response.text.partition("</head>")[2].partition("<footer")[0]
    here = response.wsgi_request.get_full_path()
    return [urljoin(here, unescape(each)) for each in re.findall(r'<a [^>]*href="([^"]+)"', main)]


def test_the_overview_says_who_and_why_and_what_has_changed(pages, unit):
    page = pages.get("/", SPRING)
    assert [(each["name"], each["reasons"]) for each in page.context["attention"]["first"]] == [
        ("Dr Low", ["ADR 10.0% (target 35%)", "PPC far below colleagues'"]),
        ("Dr New", ["Too few procedures for ADR (8 eligible)"]),
    ]
    adr = page.context["tiles"].each[0]
    assert (adr.figure.text, adr.change.before.text) == ("34.7%", "10.0%")
    assert "Up 24.7 points, beyond chance" in page.text
    assert "Apr to Jun 2026 with Jan to Mar 2026" in page.text


def test_the_overview_switches_to_sites(admin, unit):
    factories.procedures(120, at="South", performed_on=date(2026, 5, 5), polyps=0, adenomas=0)
    page = factories.signed_in(admin).get("/", SPRING | {"by": "site"})
    [south] = page.context["attention"]["first"]
    assert (south["name"], south["reasons"]) == ("South", ["ADR 0.0% (target 35%)"])
    assert south["url"].startswith(f"/sites/{factories.site('South').pk}/?from=2026-04-01")
    assert page.context["answer"].startswith("Of 2 sites, 1 needs attention")


def test_a_unit_that_only_scopes_after_stool_tests_sees_that_adr(pages):
    factories.procedures(5, polyps=1, adenomas=1, indication="positive_test")
    assert pages.get("/").context["tiles"].each[0].figure.key == "adr_positive_test"


def test_a_period_too_short_for_verdicts_offers_a_year(pages):
    factories.procedures(20, performed_on=date(2026, 5, 5), polyps=1, adenomas=1)
    page = pages.get("/", SPRING)
    assert "/?from=2025-07-01&to=2026-06-30" in links_on(page)
    assert "so short a period" not in pages.get("/").text


def test_a_preset_changes_the_period_and_nothing_else(pages, unit):
    first, last = presets()["Last quarter"]
    page = pages.get("/trends/", SPRING | {"site": "North", "trend": "ppc"})
    url = f"/trends/?from={first}&to={last}&site=North&trend=ppc"
    assert {url, "/trends/?site=North&trend=ppc"} <= set(links_on(page))
    assert 'aria-current="true">Last quarter' in pages.get(url).text


@pytest.mark.parametrize("days", [("0001-01-01", "9999-12-31"), ("2026-05-05", "9999-12-31")])
def test_a_period_of_any_length_is_shown(pages, unit, days):
    query = dict(zip(("from", "to"), days, strict=True), change=1)
    for url in (
        "/",
        "/indicators/",
        "/trends/",
        f"/physicians/{factories.physician('Dr Low').pk}/",
    ):
        assert pages.get(url, query).status_code == 200


def test_the_scorecard_puts_the_flagged_first_and_offers_every_column(pages, unit):
    def shown(**query):
        table = pages.get("/indicators/", SPRING | query).context["table"]
        return [each.label for each in table.columns[1:]], table.rows

    labels, rows = shown()
    assert labels == ["ADR", "Cecal intubation", "PPC"]
    assert [row[0].value for row in rows] == ["Dr Low", "Dr New", "Dr Good", "All"]
    assert [cell.low_in_funnel for cell in rows[0][1:]] == [False, False, True]
    labels, rows = shown(column=["pdr", "nonsense", "adr"], change=1)
    assert labels == ["ADR", "Polyp detection rate"]
    assert [row[1].change and row[1].change.text for row in rows[1:3]] == [None, "Up 48.3 points"]
    download = pages.get("/indicators/", {"column": "pdr", "table": "physicians", "format": "csv"})
    assert "Mean Q" in next(csv.reader(io.StringIO(download.text)))


def test_a_local_measure_is_a_column_a_funnel_and_a_list(pages):
    name = "Bleeding <b>late</b>"
    key = LocalMeasure.objects.create(name=name, higher_is_better=False, target=1).key
    for who, hits in (("Dr A", 30), ("Dr B", 1), ("Dr C", 0), ("Dr D", 1)):
        factories.procedures(hits, by=who, measures={key: True})
        factories.procedures(150 - hits, by=who, measures={key: False})
    scorecard = pages.get("/indicators/")
    cell = scorecard.context["table"].rows[0][-1]
    assert (cell.text, 'class="fails is-above"' in scorecard.text) == ("20.0%", True)
    funnels, listed = pages.get("/funnels/"), pages.get(f"{cell.url}&outcome=yes")
    assert "Dr A is above the 99.8% limit" in funnels.text
    assert listed.context["page"].paginator.count == 30
    assert pages.get("/").context["local_failures"] == f"Local targets missed: {name} (Dr A)."
    for page in (scorecard, funnels, listed, pages.get("/trends/", {"trend": key})):
        assert ("Bleeding &lt;b&gt;" in page.text, "<b>" in page.text) == (True, False)


def test_a_list_names_its_figure_and_gives_each_procedures_part(pages, unit):
    cell = pages.get("/indicators/", SPRING).context["table"].rows[0][1]
    page = pages.get(cell.url)
    assert page.context["chosen"].figures == [cell.value]
    assert "<h1>Procedures behind ADR</h1>" in page.text
    found = {}
    for share in page.context["shares"][1:]:
        listed = pages.get(f"/procedures/{share['url']}").context
        assert listed["page"].paginator.count == share["count"]
        [part] = {parts[0]["text"] for _, parts in listed["rows"]}
        found[share["label"]] = (share["count"], part)
    assert found == {
        "Adenoma found": (12, "Adenoma found"),
        "No adenoma": (108, "No adenoma"),
        "Unknown": (3, "Its pathology has not been entered yet."),
        "Left out": (2, "The patient is under 45."),
    }
    by_part = pages.get(f"{cell.url}&sort=-part").context["rows"]
    assert [parts[0]["stressed"] for _, parts in by_part[11:13]] == [True, False]
    assert pages.get("/procedures/?counted_in=ppc&outcome=yes").status_code == 404


def test_a_trainees_procedures_count_for_the_attending_unless_left_out(pages, api):
    factories.procedures(2, polyps=0)
    alone = f"/api/v1/procedures/{factories.procedure(polyps=0).pk}/"
    assert api.patch(alone, {"trainee": "None"}, "application/json").json()["trainee"] is None
    factories.procedures(1, polyps=4, trainee="Dr Fellow")
    for query, ppc in (({}, 1), ({"trainees": "without"}, 0)):
        assert pages.get("/", query).context["total"].figures["ppc"].value == ppc
        assert api.get("/api/v1/physicians/", query).json()["results"][0]["ppc"]["value"] == ppc
    assert pages.get("/", {"trainees": "only"}).status_code == 400


@pytest.mark.slow
def test_no_link_drops_a_filter(pages, unit):
    factories.procedure(
        "GGGG", by="Dr Low", polyps=0, withdrawal_start_s=0, performed_on=date(2026, 5, 5)
    )
    query = SPRING | {"site": "North", "profile": "ESGE 2017", "trainees": "without"}
    subjects = (
        f"/physicians/{factories.physician('Dr Low').pk}/",
        f"/sites/{factories.site().pk}/",
    )
    results = ("/", "/indicators/", "/trends/", "/funnels/", "/data-quality/", "/procedures/")
    # These show nothing that a filter could narrow.
    unfiltered = re.compile(r"/password/|/procedures/new/|/waiting/.*|/videos/|.*/merge/")
    for url in (*results, *subjects):
        page = pages.get(url, query)
        in_charts = re.findall(r'"(/(?:procedures|physicians|sites)/[^"]*)"', page.text)
        links = [*links_on(page), *(unescape(e).replace("\\u0026", "&") for e in in_charts)]
        for each in map(urlsplit, links):
            given = {name: values[0] for name, values in parse_qs(each.query).items()}
            if unfiltered.fullmatch(each.path):
                continue
            # A preset and a point of a trend choose a period of their own.
            own_period = each.path == url or "counted_in" in given
            kept = query.keys() - (SPRING.keys() if own_period else set())
            assert {n: given.get(n) for n in kept} == {n: query[n] for n in kept}, (url, each)


def test_a_page_without_filters_hands_them_on(pages):
    procedure = factories.procedure()
    assert "/?site=North" in links_on(pages.get(procedure.get_absolute_url(), {"site": "North"}))
    rooms = pages.get("/videos/rooms/", {"site": procedure.site_id})
    assert "/" in links_on(rooms)
    assert f"/?site={procedure.site_id}" not in links_on(rooms)


@pytest.mark.parametrize("role", ["admin", "manager", "uploader", "physician", "integration"])
def test_every_entry_of_the_menu_opens(role):
    def entries(url):
        page = pages.get(url, follow=True)
        assert page.status_code == 200, url
        menu = page.text.partition('aria-label="Main"')[2].partition("</nav>")[0]
        return set(re.findall(r'href="([^"]+)"', menu))

    pages = factories.signed_in(factories.user(role, "North"))
    every = set().union(*map(entries, entries("/password/")))
    assert len(every) > 2
    for url in every:
        assert url in entries(url) or url == "/"


def test_the_sign_off_form_says_what_is_unsettled(pages, unit):
    for day in (date(2026, 5, 5), date(2026, 2, 2)):
        disputed = factories.procedure(performed_on=day, polyps=0)
        disputed.disputes.create(physician=disputed.physician, about="other")
    unsettled = pages.get("/audits/", SPRING).context["unsettled"]
    assert [words for words, _ in unsettled] == [
        "1 undecided dispute",
        "3 procedures awaiting pathology",
    ]
    assert pages.get(unsettled[1][1]).context["page"].paginator.count == 3
