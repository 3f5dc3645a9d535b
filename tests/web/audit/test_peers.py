"""A colleague's results are changed, and what a physician gets must not give them away."""

import re
from datetime import UTC, date, datetime
from itertools import product

import numpy as np
import pytest
from django.urls import reverse
from django.utils import timezone

from colonoq_web.procedures.directory import link_physician
from colonoq_web.procedures.models import Procedure
from tests.web import factories
from tests.web.dashboards.test_report_card import words_in
from tests.web.test_every_route import PARAMETERS, ROUTES, north, small_video  # noqa: F401

DAY = date(2026, 3, 17)
ON_THE_DAY = {"from": DAY, "to": DAY}
FILTERS = [
    {},
    ON_THE_DAY,
    {"to": DAY},
    {"to": "2026-03-16"},
    {"from": "2026-03-01", "to": "2026-03-31"},
    {"from": "2026-04-01"},
    {"site": "North"},
    {"site": "South"},
    {"profile": "ESGE 2017"},
    {"profile": "UK (BSG/JAG) 2016"},
]


class Reader:
    """Dr Own, who has procedures that every filter finds."""

    def __init__(self):
        user = factories.user("physician", "North", "South")
        link_physician(user, own := factories.physician("Dr Own"))
        self.api, self.pages = factories.with_token(user), factories.signed_in(user)
        self.page = f"/physicians/{own.pk}/"
        for day, at in product((date(2026, 3, 2), DAY, date(2026, 4, 7)), ("North", "South")):
            work("Dr Own", 12, at=at, performed_on=day)

    def figures(self, query=None):
        [found] = self.api.get("/api/v1/physicians/", query).json()["results"]
        return found

    def everything(self, managers):
        answers = [
            self.pages.get(self.page, ON_THE_DAY),
            self.pages.get(self.page, {**ON_THE_DAY, "table": "indicators", "format": "csv"}),
            self.pages.get(f"{self.page}report.pdf"),
            managers.get(f"{self.page}report.pdf", ON_THE_DAY),
        ]
        return [*map(content_of, answers), *map(self.figures, FILTERS)]


def content_of(response):
    """Without what differs each time: a PDF's id, and the CSRF token."""
    if response["Content-Type"] == "application/pdf":
        return words_in(response)
    return response.status_code, re.sub(rb"\b[a-zA-Z0-9]{64}\b", b"", response.getvalue())


def work(name, count, **fields):
    """A third have three polyps, so PPC is 1."""
    fields = {"by": name, "age": 60, "indication": "screening", **fields}
    factories.procedures(count // 3, polyps=3, adenomas=1, **fields)
    factories.procedures(count - count // 3, polyps=0, **fields)


def colleagues(count, each=120, **fields):
    for number in range(count):
        work(f"Colleague {number}", each, **fields)


@pytest.fixture
def reader():
    return Reader()


@pytest.mark.slow
@pytest.mark.parametrize("others", [0, 5])
def test_a_day_with_one_colleague_does_not_give_their_count(reader, pages, others):
    colleagues(others)
    theirs = factories.procedure(by="Dr Watched", performed_on=DAY, polyps=0, age=60)
    before = reader.everything(pages)
    assert ("ppc" in reader.figures(ON_THE_DAY)["funnels"]) == (others == 5)
    managers = pages.get(reader.page, ON_THE_DAY).context["standing"]
    for polyps, adenomas in ((7, 4), (None, None)):
        Procedure.objects.filter(pk=theirs.pk).update(polyps=polyps, adenomas=adenomas)
        assert reader.everything(pages) == before
        assert pages.get(reader.page, ON_THE_DAY).context["standing"] != managers


@pytest.mark.slow
def test_what_one_colleague_did_alone_changes_nothing(reader, pages):
    colleagues(5)
    before = reader.everything(pages)
    assert reader.figures()["peers"]["ppc"]["median"] == 1
    for at, day in (
        ("North", date(2026, 4, 7)),
        ("North", date(2025, 12, 30)),
        ("South", DAY),
        ("West", DAY),
    ):
        factories.procedures(50, at, "Colleague 0", performed_on=day, polyps=9, adenomas=9)
    assert reader.everything(pages) == before


@pytest.mark.slow
def test_no_route_depends_on_one_colleagues_results(north):  # noqa: F811
    """The site records every outcome, which its physicians may know."""
    user = factories.user("physician", "North")
    link_physician(user, factories.physician("Dr A"))
    recorded = {"adenomas": 0, "serrated_lesions": 0, "cecum_reached": True, "bbps": 9}
    colleagues(4, 12, withdrawal_min=8, serrated_lesions=0, cecum_reached=True, bbps=9)
    work("Dr A", 12)
    theirs = factories.procedure("GG", by="Colleague 0", polyps=0, **recorded)
    client = factories.signed_in(user)
    urls = [
        reverse(name, kwargs={key: north[key] for key in PARAMETERS[name]})
        for name, methods in ROUTES.items()
        if "physician" in methods.get("GET", ()) and name != "api:schema"
    ]
    before = {url: content_of(client.get(url)) for url in urls}
    Procedure.objects.filter(physician=theirs.physician).update(
        polyps=8, adenomas=5, serrated_lesions=2, cecum_reached=False, bbps=2, withdrawal_min=2
    )
    factories.procedure("PPPP", by="Colleague 0", withdrawal_start_s=0)
    assert [url for url in urls if content_of(client.get(url)) != before[url]] == []


def test_no_answer_tells_a_colleagues_name_from_nobodys(reader):
    factories.procedure(by="Dr Near")
    factories.procedure(by="Dr Far", at="West").physician.sites.add(factories.site("West"))

    def answers(name):
        new = {"reference": "1", "site": "North", "physician": name, "performed_on": DAY}
        since = {"physician": name, "updated_since": "2026-01-01T00:00Z"}
        listed = reader.api.get("/api/v1/procedures/", since)
        sent = reader.api.post("/api/v1/procedures/", new, "application/json")
        return listed.json()["results"], sent.status_code, sent.json()

    assert answers("Dr Near") == answers("Dr Far") == answers("Dr Nobody")
    assert answers("Dr Far")[:2] == ([], 403)


def test_no_filter_changes_the_peers_or_what_is_expected_of_a_patient(reader):
    random = np.random.default_rng(1)
    Procedure.objects.bulk_create(
        factories.unsaved_procedure(
            by=f"Colleague {number % 7}",
            at=("North", "South")[number % 50 == 0],
            performed_on=date(2026, 3 + number % 2, int(random.integers(1, 29))),
            age=int(random.integers(40, 80)),
            polyps=int(polyps),
            adenomas=int(polyps // 2),
        )
        for number, polyps in enumerate(random.poisson(1.3, 400))
    )
    seen = set()
    for found in map(reader.figures, FILTERS):
        each = [round(point["expected"] / point["n"], 9) for point in found["funnels"].values()]
        seen.add(str((found["peers"], found["peer_group"], each)))
        assert len(each) == 2
    assert len(seen) == 1


@pytest.mark.parametrize("each", [12, 120])
def test_a_late_procedure_of_a_peer_does_not_show_its_count(reader, each):
    colleagues(5, each)
    late = factories.procedure(by="Colleague 2", performed_on=DAY, age=60, polyps=0)
    answers = []
    for polyps in range(5):
        Procedure.objects.filter(pk=late.pk).update(polyps=polyps)
        found = reader.figures(ON_THE_DAY)
        answers.append((found["peers"]["ppc"], found["funnels"]["ppc"]))
    assert answers[1:] == answers[:-1]


def test_a_month_joins_once_it_has_settled(reader, monkeypatch):
    colleagues(5)
    colleagues(5, performed_on=date(2026, 4, 30))
    for today, last_day in (
        ((4, 14), None),
        ((4, 15), "2026-03-31"),
        ((5, 14), "2026-03-31"),
        ((5, 15), "2026-04-30"),
    ):
        monkeypatch.setattr(timezone, "now", lambda day=today: datetime(2026, *day, 12, tzinfo=UTC))
        assert (reader.figures()["peer_group"] or {}).get("last_day") == last_day


def test_last_years_peers_serve_until_this_year_has_enough(reader):
    colleagues(5, performed_on=date(2025, 12, 1))
    colleagues(4)
    assert reader.figures()["peer_group"] == {
        "sites": ["North"],
        "first_day": "2025-01-01",
        "last_day": "2025-12-31",
        "profile": "ACG/ASGE 2024",
    }


def test_small_sites_are_pooled_but_not_for_a_manager_of_one(reader, pages, admin):
    for number in range(6):
        work(f"Colleague {number}", 30, at=("North", "South")[number % 2])
    said = "Peers are the colleagues at North and South from 2026-01-01 to 2026-03-31"
    assert said in reader.pages.get(reader.page, {"site": "South"}).text
    card = f"{reader.page}report.pdf"
    assert said in words_in(factories.signed_in(admin).get(card))
    assert "Peers' median" not in words_in(pages.get(card))


def test_a_kind_of_patient_that_one_colleague_sees_gets_no_figure_of_its_own(reader):
    colleagues(5)
    factories.procedures(12, by="Colleague 0", polyps=6, age=60, indication="positive_test")
    work("Dr Own", 12, performed_on=date(2026, 3, 9), indication="positive_test")
    rare = reader.figures({"from": "2026-03-09", "to": "2026-03-09"})["funnels"]["ppc"]
    usual = reader.figures(ON_THE_DAY)["funnels"]["ppc"]
    assert rare["expected"] / rare["n"] == pytest.approx(usual["expected"] / usual["n"])


@pytest.mark.parametrize(
    ("patients", "flagged"),
    [({}, True), ({"indication": ""}, True), ({"age": 30}, False), ({"indication": "ibd"}, False)],
)
def test_patients_that_no_colleague_sees_flag_nobody(reader, patients, flagged):
    colleagues(5)
    fields = {"by": "Dr Own", "age": 60, "indication": "screening", **patients}
    factories.procedures(250, polyps=1, **fields)
    factories.procedures(350, polyps=0, **fields)
    assert reader.figures()["funnels"]["ppc"]["flagged"] == flagged


@pytest.mark.slow
def test_colleagues_unknown_outcomes_flag_nobody(reader):
    colleagues(5, 900)
    factories.procedures(1500, by="Dr Own", polyps=1, adenomas=1, age=60)
    factories.procedures(400, by="Dr Own", polyps=0, age=60)
    assert reader.figures()["funnels"]["ppc"]["flagged"]
    for number in range(5):
        factories.procedures(95, by=f"Colleague {number}", polyps=None)
    point = reader.figures()["funnels"]["ppc"]
    assert (point["flagged"], point["undecided"]) == (False, True)
