"""Addenda, cancellations and corrections, as a laboratory's statuses give them."""

import pytest

from colonoq_web.procedures.models import Wording
from tests.web import factories
from tests.web.importing.laboratory import ADENOMA, OTHER, SERRATED, counts, imported, jars, table

HEADING = "Exam ID,Lab no,Jar,Specimen,Diagnosis,Status,Reported"
FIRST = f"E1,S1,A,Sigmoid polyp,{ADENOMA},Final,2026-03-18"
PENDING = (None, None)


@pytest.fixture
def send(manager):
    for reference in ("E1", "E2"):
        factories.procedure(reference=reference, polyps=2)
    return lambda *rows: imported(manager, table(HEADING, *rows))


@pytest.mark.parametrize(
    ("said", "expected"), [("Stalk margin: normal mucosa", PENDING), (ADENOMA, (1, 0))]
)
def test_an_addendum_adds_to_its_jars_diagnosis(send, said, expected):
    send(FIRST, f"E1,S1,A,Sigmoid polyp,{said},Addendum,2026-03-20")
    assert (counts(), len(jars())) == (expected, 1)


@pytest.mark.parametrize("label", ["A", ""])
def test_an_addendum_on_its_own_waits_and_replaces_nothing(send, label):
    send(FIRST)
    for _ in range(2):
        send(f"E1,S1,{label},,Normal mucosa at the margin,Addendum,2026-03-20")
    assert jars() == [("A", "adenoma"), (f"{label}+", "")]
    assert Wording.objects.get().text.startswith("Addendum")


@pytest.mark.parametrize("cancelled", ["A,", ",", ",Sigmoid polyp"])
@pytest.mark.parametrize("in_one_file", [False, True])
def test_what_is_cancelled_stays_so(send, cancelled, in_one_file):
    later = f"E1,S1,{cancelled},,Cancelled,2026-03-20"
    for rows in [(FIRST, later)] if in_one_file else [(FIRST,), (later,), (FIRST,)]:
        send(*rows)
    assert counts() == PENDING
    send(f"E1,S1,A,Sigmoid polyp,{SERRATED},Final,2026-03-22")
    send(later)
    assert counts() == (0, 1)


def test_a_final_report_does_not_undo_an_amended_one_of_the_same_day(send):
    send(f"E1,S1,A,Sigmoid polyp,{OTHER},Amended,2026-03-18")
    send(FIRST)
    assert counts() == (0, 0)


def test_a_case_that_is_corrected_to_another_examination_leaves_the_first(send):
    for row in (FIRST, f"E2,S1,A,Sigmoid polyp,{ADENOMA},Corrected,2026-03-20", FIRST):
        send(row)
    assert (counts(), counts("E2")) == (PENDING, (1, 0))


@pytest.mark.parametrize(
    "second", [f"{OTHER},Final,2026-03-19", f"{SERRATED},Amended,2026-03-18", ",Pending,"]
)
def test_unlabelled_rows_that_may_be_one_jar_or_two_stay_pending(send, second):
    send(FIRST.replace(",A,", ",,"), f"E1,S1,,Sigmoid polyp,{second}")
    assert counts() == PENDING


def test_a_biopsy_does_not_erase_the_reports_adenomas(manager, send):
    heading = "Exam ID,Hospital,Endoscopist,Date,Polyp no,Location,Histology"
    rows = (f"E1,North,Dr A,2026-03-02,{number},Cecum,{ADENOMA}" for number in (1, 2))
    imported(manager, table(heading, *rows))
    send("E1,S1,C,Random colon biopsy,Normal mucosa,,")
    assert counts() == PENDING
