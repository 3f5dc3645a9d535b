"""Leaving out what did not take place."""

import pytest

from colonoq_web.importing.reports.statuses import DONE, NOT_DONE, parse_status
from colonoq_web.importing.sheet import Remedy
from colonoq_web.procedures.models import Status
from tests.web.importing.laboratory import source_at
from tests.web.importing.tables import imported, planned, report, stored


def statuses(*texts, heading="Status"):
    return report(*({heading: each} for each in texts))


@pytest.mark.parametrize(
    ("meaning", "texts"),
    [
        (
            NOT_DONE,
            "Scheduled; Patient cancelled; Cancelled on day; Canceled - unwell; entered-in-error; "
            "Did not attend; Not done; Rescheduled; Cancelled - poor prep; Not performed",
        ),
        (
            DONE,
            "Completed; Signed; Unsigned; Finalised; In progress; Abandoned; Aborted - poor prep; "
            "Incomplete; Final; Completed as planned",
        ),
    ],
)
def test_statuses(meaning, texts):
    assert [text for text in texts.split("; ") if parse_status(text) != meaning] == []


@pytest.mark.parametrize(
    "text",
    [
        "Arrived",
        "Pending",
        "Not completed",
        "Aborted before sedation",
        "Cancelled during procedure",
    ],
)
def test_a_status_may_be_neither(text):
    with pytest.raises(ValueError, match="take place"):
        parse_status(text)


def test_a_source_asks_once_and_remembers(manager):
    source = source_at("North", user=manager)
    content = statuses("Completed", "On hold", "on hold", "Scheduled", "")
    assert [each.remedy for each in planned(manager, content).problems] == [Remedy.VALUE]
    answer = {"procedure_status": {"on hold": "not done"}}
    imported(manager, content, source_id=source.pk, values=answer)
    assert stored("reference") == [("R1",), ("R5",)]
    plan = imported(manager, statuses("On hold"), source_id=source.pk)
    assert plan.left_out == 1
    assert "stored earlier" in plan.notes[-1]


@pytest.mark.parametrize(
    "texts",
    [
        ["Inpatient", "Outpatient", "Day case"],
        ["Aetna", "Verified", "Pending", "Self pay"],
        Status.values,
        Status.labels,
    ],
)
def test_a_status_of_something_else_stops_nothing(manager, texts):
    assert len(imported(manager, statuses(*texts)).new) == len(texts)


def test_two_statuses_that_differ_are_a_question(manager):
    content = report({"Exam status": "Completed", "Appointment status": "Scheduled"})
    assert [each.remedy for each in planned(manager, content).problems] == [Remedy.COLUMN]
    assert len(imported(manager, content, columns={"appointmentstatus": ""}).new) == 1
