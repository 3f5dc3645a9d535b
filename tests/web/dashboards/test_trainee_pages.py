"""Trainees: who is one, how their procedures are numbered, and who may see their curves."""

import csv
import io
import json
import re
from datetime import date, timedelta
from html import unescape

import plotly.graph_objects as go
import pytest

from colonoq_web.accounts.models import AccessEntry
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.trainees import Training
from colonoq_web.procedures.models import LocalMeasure, Procedure
from tests.web import factories
from tests.web.importing.tables import imported, table

FIRST_DAY = date(2026, 1, 1)


def trainees(user):
    return {each.name: each for each in Training(Selection(user)).trainees}


def learner(name="Ann Ode", count=120):
    """One a day, entered last first. The first 30 miss the cecum. Dr B attends from 101 on."""
    Procedure.objects.bulk_create(
        factories.unsaved_procedure(
            by="Dr A" if number <= 100 else "Dr B",
            reference=f"T-{number:03}",
            trainee=name,
            performed_on=FIRST_DAY + timedelta(days=number - 1),
            cecum_reached=number > 30,
        )
        for number in range(count, 0, -1)
    )


def traces(response):
    found = re.search(r'id="learning-curve"[^>]*>(.*?)</script>', response.text, re.S)
    figure = json.loads(found[1])
    go.Figure(figure)  # which validates it
    return {each["name"]: each for each in figure["data"]}


def rows(pages, url, **query):
    content = pages.get(url, {"format": "csv", **query}).content
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


@pytest.fixture
def url(manager):
    learner()
    return f"/trainees/{trainees(manager)['Ann Ode'].key}/"


def test_imported_procedures_count_for_the_attending(manager, api):
    usual = {"Site": "North", "Date": "2026-03-02", "Attending": "Dr A", "Polyps": 2}
    fellows = enumerate(["Dr T", "dr. t", "None"])
    imported(manager, table(*(usual | {"Ref": f"R{n}", "Fellow": each} for n, each in fellows)))
    [found] = api.get("/api/v1/physicians/").json()["results"]
    assert (found["name"], found["ppc"]["n"]) == ("Dr A", 3)
    assert [len(each.procedures) for each in trainees(manager).values()] == [2]


def test_spellings_of_one_name_are_one_trainee(manager):
    same = ["Dr J.R. Ode", "Dr J.R. Ode", "JR  ODE", "J R Ode, MD", "dr jr ode\u200b"]
    for name in (*same, "J Ode", "राम", "रमा", "N/A", "none", ""):
        factories.procedure(trainee=name)
    counts = {name: len(each.procedures) for name, each in trainees(manager).items()}
    assert counts == {"Dr J.R. Ode": 5, "J Ode": 1, "राम": 1, "रमा": 1}


def test_the_curve_rolls_over_the_latest_procedures_by_date(pages, url):
    response = pages.get(url, {"last": 20})
    found = traces(response)
    curve = dict(zip(*(found["Cecal intubation"][axis] for axis in "xy"), strict=True))
    assert [curve[number] for number in (10, 30, 35, 49, 50, 120)] == [0, 0, 0.25, 0.95, 1, 1]
    assert found["Target"]["y"] == [0.95, 0.95]
    assert "is 100.0% (83.9% to 100.0%) in procedures 101 to 120" in response.text
    assert "In the first 20 it was 0.0%" in response.text
    assert "Dr A</a> (100)" in response.text


def test_a_period_changes_no_number(pages, url):
    february = {"from": "2026-02-01", "to": "2026-02-28"}
    line = traces(pages.get(url, february))["Cecal intubation"]
    assert (line["x"][0], line["x"][-1], line["y"][0]) == (32, 59, 2 / 32)
    [row] = rows(pages, "/trainees/", table="trainees", **february)
    assert [row[name] for name in ("Procedures", "In all", "Cecal intubation")] == [
        "28",
        "120",
        "0.58",
    ]
    assert "No procedure matches" in pages.get(url, {"from": "2026-10-01"}).text
    assert "within these filters" in pages.get("/trainees/", {"from": "2026-10-01"}).text


def test_a_point_leads_to_its_procedures(pages, url):
    factories.procedure(trainee="Someone else", cecum_reached=True)
    line = traces(pages.get(url, {"from": "2026-03-01", "last": 20}))["Cecal intubation"]
    listed = rows(pages, line["customdata"][0].partition("?")[0], **query_of(line["customdata"][0]))
    assert sorted(each["reference"] for each in listed) == [f"T-{n:03}" for n in range(41, 61)]
    first = query_of(line["customdata"][0]) | {"numbers": "1-30"}
    assert "Below target" not in pages.get("/procedures/", first).text
    assert pages.get("/procedures/", first | {"numbers": "0-x"}).status_code == 404


def query_of(address):
    return dict(each.split("=") for each in address.partition("?")[2].split("&"))


def test_a_trainee_gets_no_verdict(pages, url):
    found = rows(pages, url, table="curve")
    assert [
        (row["Up to procedure"], row["Cecal intubation"], row["Attending"]) for row in found
    ] == [
        ("50", "0.4", "Dr A"),
        ("100", "1.0", "Dr A"),
        ("120", "1.0", "Dr B"),
    ]
    assert {row["Cecal intubation verdict"] for row in found} == {""}


def test_every_curve_opens_for_a_single_procedure(pages, manager):
    measure = LocalMeasure.objects.create(name="Complication", target=1, higher_is_better=False)
    name = "<i>Ann</i>"
    factories.procedure(trainee=name, polyps=0, withdrawal_min=7, measures={measure.key: True})
    url = f"/trainees/{trainees(manager)[name].key}/"
    keys = re.findall(
        r'<option value="([a-z]\w+)"', pages.get(url).text.partition('name="curve"')[2]
    )
    assert measure.key in keys
    for key in keys:
        text = pages.get(url, {"curve": key}).text
        assert "in procedure 1." in text
        assert name not in text
        assert name in unescape(text)


def test_a_reader_sees_only_their_sites_and_a_physician_nothing(pages, url, admin):
    factories.procedures(5, at="South", trainee="Ann Ode", performed_on=date(2025, 1, 1))
    factories.procedure(at="South", trainee="Bo Lin")
    assert traces(pages.get(url))["Cecal intubation"]["x"][-1] == 120
    assert traces(factories.signed_in(admin).get(url))["Cecal intubation"]["x"][-1] == 125
    assert "Bo Lin" not in pages.get("/trainees/").text
    assert pages.get(f"/trainees/{trainees(admin)['Bo Lin'].key}/").status_code == 404
    physician = factories.signed_in(factories.user("physician", "North"))
    for address in ("/trainees/", url, f"/procedures/?trainee={url.split('/')[2]}"):
        assert physician.get(address).status_code == 403
    assert not AccessEntry.objects.filter(detail__icontains="Ode")


def test_without_trainees_the_page_says_how_to_get_one(pages):
    assert "No procedure names a trainee yet" in pages.get("/trainees/").text
