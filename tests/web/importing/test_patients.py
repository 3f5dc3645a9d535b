"""Dates of birth and patient numbers: what is taken from them, and that nothing else is."""

from datetime import date

import pytest
from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile

from colonoq_web.importing.models import Source
from colonoq_web.importing.reports.plan import words_in
from colonoq_web.importing.sheet import Remedy
from colonoq_web.procedures.models import OtherExamination, PatientKey, Procedure
from colonoq_web.procedures.patients import patient_digest
from tests.web import factories
from tests.web.importing.tables import imported, planned, report, stored


@pytest.mark.parametrize(
    ("day", "born", "age"),
    [
        ("2025-03-14", "1960-03-14", 65),
        ("2025-03-14", "1960-03-15", 64),
        ("2025-02-28", "29 Feb 1960", 64),
        ("03/14/2025", "04/03/1960", 64),
        ("14/03/2025", "04/03/1960", 65),
        ("14/03/2025", "04031960", 65),
        ("14/03/2025", "03/15/1960", 64),
        ("03/14/25", "04/03/48", 76),
        ("14-Mar-25", "03-APR-05", 19),
        ("2025-03-14", "17626", 76),
        ("2025-03-14", "04/05/1960", 64),
    ],
)
def test_a_date_of_birth_gives_the_age_on_the_day(manager, day, born, age):
    imported(manager, report({"performed_on": day, "DOB": born, "Age": "99"}))
    assert stored("age") == [(age,)]


@pytest.mark.parametrize("born", ["1900-01-01", "2029-05-06", "31/02/1961", "1961", "13/05/23"])
def test_an_unlikely_one_gives_none_and_is_not_quoted(manager, born):
    plan = imported(manager, report({"DOB": born}))
    assert stored("age") == [(None,)]
    assert plan.notes[-1] == '"DOB" is no likely date of birth, and gives no age: row 2.'


@pytest.mark.parametrize(
    "other",
    [
        {"DOB": "11/22/1979"},
        {"performed_on": "02/13/2025", "Procedure": "Gastroscopy"},
    ],
)
def test_any_date_in_the_file_can_settle_the_order(manager, other):
    row = {"performed_on": "02/03/2025", "DOB": "01/04/1960", "Procedure": "Colonoscopy"}
    assert planned(manager, report(row)).problems[0].remedy == Remedy.DATE_ORDER
    imported(manager, report(row, row | other))
    assert stored("performed_on", "age")[0] == (date(2025, 2, 3), 65)


@pytest.mark.parametrize("day", ["2025-03-14", "03/03/2025", "14-Mar-25"])
def test_an_order_that_decides_an_age_is_asked_for_once(manager, day):
    content = report(*[{"performed_on": day, "DOB": "01/04/1960"}] * 2)
    (problem,) = planned(manager, content).problems
    assert (problem.remedy, "1960" in problem.message) == (Remedy.DATE_ORDER, False)
    imported(manager, content, date_order="dmy")
    assert stored("age") == [(64,), (64,)]


VISITS = report(
    {"MRN": "00765432", "DOB": "1961-07-23", "Procedure": "Colonoscopy"},
    {"MRN": "00765433", "DOB": "1961-07-23", "Procedure": "Flexible sigmoidoscopy"},
    {"MRN": "00765434", "DOB": "1961-07-23", "Procedure": "Gastroscopy"},
)


def opt_in():
    Source.objects.create(name="Laboratory", joins_by_patient=True).sites.add(factories.site())


@pytest.mark.parametrize("joins", [False, True])
def test_neither_is_shown_or_stored(manager, joins):
    if joins:
        opt_in()
    plan = imported(manager, VISITS, values={"patient": {"00765432": ""}})
    shown = [plan.notes, plan.new, plan.table.columns, words_in(plan)]
    kept = [list(model._default_manager.values()) for model in apps.get_models()]
    assert not any(
        secret in repr([shown, kept])
        for secret in ("765432", "765433", "765434", "1961-07", "1961, 7")
    )
    assert ("keyed hash of each is kept for 90 days" in plan.notes[-1]) == joins
    assert PatientKey.objects.exists() == joins


def test_the_preview_shows_neither(pages):
    content = VISITS + "R1,North,Dr A,2025-03-14,00765435,1961-07-32,Colonoscopy"
    url = pages.post("/import/", {"file": SimpleUploadedFile("table", content.encode())}).url
    shown = pages.get(url).text
    assert "Give each procedure one row" in shown
    assert not any(secret in shown for secret in ("0076543", "1961-07"))


def test_a_site_that_opts_in_later_gets_keys_from_an_unchanged_file(manager):
    imported(manager, VISITS)
    assert list(OtherExamination.objects.values_list("reference")) == [("r2",)]
    opt_in()
    assert imported(manager, VISITS).unchanged == 1
    procedure = Procedure.objects.get()
    assert set(PatientKey.objects.values_list("digest", "procedure", "day")) == {
        (patient_digest(procedure.site_id, "765432"), procedure.pk, None),
        (patient_digest(procedure.site_id, "765433"), None, date(2025, 3, 14)),
    }
