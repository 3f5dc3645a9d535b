"""Joining jars by patient number and date, where a source has opted in."""

from datetime import timedelta

import pytest
from django.utils import timezone

from colonoq_web.importing.sources import forget_expired_patients, save_source
from colonoq_web.procedures import laboratory
from colonoq_web.procedures.models import LabReport, PatientKey, Procedure
from colonoq_web.procedures.patients import KEPT_DAYS, patient_digest
from tests.web.importing.laboratory import (
    ADENOMA,
    BY_PATIENT,
    BY_REFERENCE,
    OTHER,
    counts,
    imported,
    source_at,
    table,
    whole_database,
)

PENDING = (None, None)


@pytest.fixture
def source(manager):
    return source_at("North", user=manager, name="Laboratory", joins_by_patient=True)


def report(*visits):
    """Each is a reference and a day in March, and perhaps another kind of examination."""
    rows = (
        f"{ref},North,Dr A,2026-03-{day:02},00712345,1950-03-14,{(*kind, 'Colonoscopy')[0]},1"
        for ref, day, *kind in visits
    )
    return table("Exam ID,Facility,Attending,Date,MRN,DOB,Procedure,Polyps", *rows)


def lab(day, diagnosis=ADENOMA, patient="712345"):
    return table(BY_PATIENT, f"{patient},2026-03-{day:02},A,Cecum,{diagnosis}")


@pytest.mark.parametrize(("day", "joins"), [(9, False), (10, True), (17, True), (18, False)])
def test_a_jar_joins_a_procedure_of_the_days_before(manager, source, day, joins):
    imported(manager, report(("E1", 10)))
    imported(manager, lab(day), source)
    assert counts() == ((1, 0) if joins else PENDING)
    assert LabReport.objects.waiting().count() == (not joins)
    assert "712345" not in whole_database()
    assert "1950, 3" not in whole_database()
    assert "1950-03" not in whole_database()


def test_nothing_is_kept_without_opting_in_or_after_opting_out(manager):
    imported(manager, report(("E1", 10)))
    assert not PatientKey.objects.exists()
    source = source_at("North", user=manager, joins_by_patient=True)
    assert "Import the report again" in imported(manager, lab(10), source).notes[0]
    imported(manager, report(("E1", 10)))
    assert counts() == (1, 0)
    save_source(user=manager, source=source, fields={"joins_by_patient": False})
    assert not PatientKey.objects.exists()
    assert not LabReport.objects.exclude(patient="").exists()
    assert counts() == (1, 0)


def test_the_hash_needs_the_key_and_differs_between_sites(settings):
    first = patient_digest(1, "007 123-45")
    assert first == patient_digest(1, "712345.0") != patient_digest(2, "712345")
    settings.SECRET_KEY = "another"
    assert patient_digest(1, "712345") != first
    assert [patient_digest(1, each) for each in ("", "unknown", "0000", "N/A")] == [""] * 4


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 0, 1)])
def test_two_candidates_wait_in_any_order_of_arrival(manager, source, order):
    files = [report(("E1", 10)), report(("E2", 12)), lab(13)]
    for index in order:
        imported(manager, files[index])
    waiting = LabReport.objects.waiting().get()
    assert (counts(), counts("E2"), waiting.candidates.count()) == (PENDING, PENDING, 2)
    second = Procedure.objects.get(reference="E2")
    laboratory.assign_report(user=manager, report=waiting, procedure=second)
    for content in files:
        imported(manager, content)
    assert (counts(), counts("E2")) == (PENDING, (1, 0))


def test_an_amendment_finds_the_same_jar(manager, source):
    for content in (report(("E1", 10)), lab(11), lab(11, OTHER), lab(11)):
        imported(manager, content)
    assert counts() == (0, 0)


def test_both_forms_of_the_file_count_a_jar_once(manager, source):
    for content in (report(("E1", 10)), lab(11), table(BY_REFERENCE, f"E1,A,Cecum,{ADENOMA}")):
        imported(manager, content)
    assert counts() == (1, 0)


def test_a_case_number_that_comes_later_is_the_same_case(manager, source):
    numbered = table("MRN,Lab no,Collected,Jar,Diagnosis", f"712345,S1,2026-03-10,A,{ADENOMA}")
    for content in (report(("E1", 10)), lab(11), numbered):
        imported(manager, content)
    assert counts() == (1, 0)


def test_a_procedure_is_pending_while_a_jar_is_offered_for_it(manager, source):
    for content in (report(("E1", 10)), lab(10, OTHER), lab(20)):
        imported(manager, content)
    assert counts() == PENDING
    laboratory.dismiss_report(user=manager, report=LabReport.objects.waiting().get())
    assert counts() == (0, 0)


@pytest.mark.parametrize(("day", "expected"), [(10, (1, 0)), (13, PENDING)])
def test_an_unknown_reference_joins_by_patient_on_the_same_day_alone(
    manager, source, day, expected
):
    imported(manager, report(("E1", 10)))
    row = f"G1,Jane Secret,712345,2026-03-{day},A,Polyp,{ADENOMA}"
    imported(manager, table(f"Exam ID,Patient,{BY_PATIENT}", row))
    assert counts() == expected


def test_a_sigmoidoscopy_is_a_rival_and_a_gastroscopy_is_not(manager, source):
    imported(manager, report(("E1", 3), ("G1", 3, "Gastroscopy"), ("S1", 20, "Sigmoidoscopy")))
    imported(manager, lab(4))
    assert imported(manager, lab(21)).counts.endswith("1 left out")
    by_reference = table(BY_REFERENCE, f"S1,A,Rectum,{ADENOMA}")
    assert imported(manager, by_reference).counts.endswith("1 left out")
    assert (counts(), LabReport.objects.waiting().count()) == ((1, 0), 0)
    imported(manager, report(("S2", 2, "Sigmoidoscopy")))
    assert (counts(), LabReport.objects.waiting().count()) == (PENDING, 1)


def test_keys_expire_and_a_repeated_file_still_changes_nothing(manager, source):
    imported(manager, report(("E1", 10)))
    imported(manager, lab(10))
    imported(manager, lab(12, patient="999"))
    for model in (PatientKey, LabReport):
        model.objects.update(received_at=timezone.now() - timedelta(days=KEPT_DAYS + 1))
    forget_expired_patients()
    assert not PatientKey.objects.exists()
    assert [(each.patient, each.jars.count()) for each in LabReport.objects.all()] == [("", 1)]
    assert imported(manager, lab(10)).counts == "0 new jars, 0 changed, 1 unchanged"
