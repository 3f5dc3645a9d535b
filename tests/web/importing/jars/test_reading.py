"""A laboratory's file in the shapes that laboratories export."""

import pytest

from colonoq_web.importing.jars.planning import JarPlan
from colonoq_web.importing.sheet import Remedy
from colonoq_web.procedures.models import Finding, LabReport, Wording
from tests.web import factories
from tests.web.importing.laboratory import (
    ADENOMA,
    BY_REFERENCE,
    OTHER,
    SERRATED,
    counts,
    imported,
    jars,
    planned,
    table,
)
from tests.web.importing.tables import workbook

TWO = [("A", "adenoma"), ("B", "serrated")]


@pytest.fixture(autouse=True)
def procedure():
    return factories.procedure(reference="E1", polyps=3)


@pytest.mark.parametrize(
    "content",
    [
        table(BY_REFERENCE, f"E1,A,Cecum,{ADENOMA}", f"E1,B,Rectum,{SERRATED}"),
        table(
            "Histology, March;;;\nEXAM NO;POT;SITE;HISTOLOGY",
            f"e1;Pot A;Caecum;{ADENOMA.upper()}",
            ";;;",
            f"e1;pot b;Rectum;{SERRATED}",
        ),
        table(
            "Procedure ID,Hospital,Specimen,Location,Clinical diagnosis,Final diagnosis,Result",
            f"E1,North,A,Cecum,{OTHER},{ADENOMA},Abnormal",
            f"E1,North,B,Rectum,{OTHER},{SERRATED},Abnormal",
        ),
        table(
            f"{BY_REFERENCE},Number of polyps",
            f"E1,A,Cecum,{ADENOMA},1",
            f"E1,B,Rectum,{SERRATED},1",
        ),
        table("Accession,Specimen,Dx", f"E1,A. Cecum,{ADENOMA}", f"E1,B) Rectum,{SERRATED}"),
        table(BY_REFERENCE, f"E1,A,Cecum,{ADENOMA}", f",B,Rectum,{SERRATED}"),
        table(
            "Exam ID,Doctor,Date,Reported,Part,Location,Specimen type,Diagnosis",
            f"E1,Dr Path,03/03/2026,14/03/2026,A,Cecum,Polypectomy,{ADENOMA}",
            f"E1,Dr Path,03/03/2026,14/03/2026,B,Rectum,Biopsy,{SERRATED}",
        ),
        workbook(
            Jars=[
                BY_REFERENCE.split(","),
                ["E1", "A", "Cecum", ADENOMA],
                ["E1", "B", "Rectum", SERRATED],
            ]
        ),
    ],
)
def test_each_shape_gives_the_same_findings(manager, procedure, content):
    imported(manager, content)
    assert (jars(), counts()) == (TWO, (1, 1))
    assert [each.place for each in Finding.objects.all()] == ["cecum", "rectum"]
    procedure.refresh_from_db()
    assert (procedure.physician.name, str(procedure.performed_on)) == ("Dr A", "2026-03-02")


@pytest.mark.parametrize(
    "heading", ["Specimen", "Site", "Location", "Specimen ID", "Part type", "Whence"]
)
def test_a_jar_from_above_the_colon_is_left_out_under_any_heading(manager, heading):
    rows = (f"E1,Duodenum,{ADENOMA}", f"E1,Sigmoid colon,{OTHER}")
    plan = imported(manager, table(f"Exam ID,{heading},Diagnosis", *rows))
    assert (counts(), plan.counts) == ((0, 0), "1 new jar, 0 changed, 0 unchanged, 1 left out")


def test_a_gastroscopys_jar_of_the_same_letter_replaces_nothing(manager):
    imported(manager, table(BY_REFERENCE, f"E1,A,Cecum,{ADENOMA}", "E1,A,Stomach,Gastritis"))
    imported(manager, table(BY_REFERENCE, "E1,A,Stomach,Gastritis"))
    assert counts() == (1, 0)


def test_equal_rows_are_two_jars_unless_they_share_a_label(manager):
    imported(manager, table("Exam ID,Specimen,Diagnosis", *[f"E1,Cecum,{ADENOMA}"] * 2))
    assert counts() == (2, 0)
    Finding.objects.all().delete()
    imported(manager, table(BY_REFERENCE, *[f"E1,A,Cecum,{ADENOMA}"] * 2))
    assert counts() == (1, 0)


@pytest.mark.parametrize(
    ("column", "earlier", "later"),
    [
        ("Status", "Final", "Amended"),
        ("Status", "Preliminary", "Final"),
        ("Report date", "2026-03-05", "2026-03-09"),
    ],
)
def test_the_later_word_in_a_file_wins_in_either_order(manager, column, earlier, later):
    rows = [f"E1,A,Cecum,{ADENOMA},{earlier}", f"E1,A,Cecum,{OTHER},{later}"]
    for each in (rows, rows[::-1]):
        Finding.objects.all().delete()
        imported(manager, table(f"{BY_REFERENCE},{column}", *each))
        assert jars() == [("A", "other")]


@pytest.mark.parametrize(
    "content",
    [
        table(BY_REFERENCE, f"E1,A,Cecum,{ADENOMA}", f"E1,A,Cecum,{OTHER}"),
        table(f"{BY_REFERENCE},Addendum", f"E1,A,Cecum,{ADENOMA},{OTHER}"),
    ],
)
def test_two_diagnoses_of_one_jar_wait_for_a_person(manager, content):
    imported(manager, content)
    assert counts() == (None, None)
    assert Wording.objects.get().text == f"{ADENOMA}\n\n{OTHER}"


@pytest.mark.parametrize("row", [f"{ADENOMA},Preliminary", "Pending,", ","])
def test_a_jar_with_no_final_result_is_pending_and_never_undoes_one(manager, row):
    early = table(f"{BY_REFERENCE},Status", f"E1,A,Cecum,{row}")
    imported(manager, early)
    assert (jars(), counts(), Wording.objects.count()) == ([("A", "")], (None, None), 0)
    imported(manager, table(BY_REFERENCE, f"E1,A,Cecum,{SERRATED}"))
    imported(manager, early)
    assert counts() == (0, 1)


def test_a_cancelled_jar_stops_counting(manager):
    imported(manager, table(BY_REFERENCE, f"E1,A,Cecum,{ADENOMA}"))
    imported(manager, table(f"{BY_REFERENCE},Status", f"E1,A,Cecum,{ADENOMA},Entered in error"))
    assert counts() == (None, None)


def test_rows_that_name_no_examination_each_wait(manager):
    content = table(BY_REFERENCE, f",A,Cecum,{ADENOMA}", f"N/A,A,Rectum,{ADENOMA}")
    for _ in range(2):
        imported(manager, content)
    assert (LabReport.objects.waiting().count(), counts()) == (2, (None, None))


def test_a_report_with_a_diagnosis_column_is_still_a_report(manager):
    heading = "Exam ID,Facility,Endoscopist,Date,Polyps,Diagnosis"
    plan = planned(manager, table(heading, "E2,North,Dr A,2026-03-02,1,Polyp"))
    assert not isinstance(plan, JarPlan)


def test_an_update_of_procedures_is_not_taken_for_jars(manager):
    content = table("reference,site,age,Result", "E1,North,61,Normal")
    assert planned(manager, content).problems[0].remedy == Remedy.KIND


def test_a_file_that_could_be_either_is_asked_about(manager):
    heading = "Exam ID,Facility,Doctor,Date,Jar,Diagnosis"
    content = table(heading, f"E1,North,Dr Path,2026-03-04,A,{ADENOMA}")
    assert planned(manager, content).problems[0].remedy == Remedy.KIND
    imported(manager, content, kind="jars")
    assert counts() == (1, 0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table("Exam ID,Jar,Specimen,Blah", "E1,A,Cecum,x"), "to be the diagnosis"),
        (table("Jar,Specimen,Diagnosis", "A,Cecum,x"), "reference or the patient number"),
        (table("MRN,Jar,Diagnosis", "123,A,x"), "date of collection"),
        (table("MRN,Collected,Diagnosis", "123,2026-03-02,x"), "joins by patient number"),
        (table(f"{BY_REFERENCE},Hospital", "E1,A,Cecum,x,South"), "None of your sites"),
        (table(f"{BY_REFERENCE},Reported", "E1,A,Cecum,x,03/04/2026"), "ambiguous"),
        (table(BY_REFERENCE, "1.2E+11,A,Cecum,x"), "rounded"),
        (table("Exam ID,Jar,Pathology,Histology", "E1,A,x,y"), "both read as Diagnosis"),
    ],
)
def test_what_cannot_be_read_names_its_cause(manager, content, cause):
    factories.site("South")
    assert cause in str(planned(manager, content).problems[0])


def test_a_jar_whose_cells_are_headings_too_is_not_the_header(manager):
    heading = "Exam ID,Patient name,Pot,Specimen type,Specimen site,Diagnosis"
    imported(manager, table(heading, f"E1,Secret,A,Polyp,Caecum,{ADENOMA}"))
    assert counts() == (1, 0)


@pytest.mark.parametrize("columns", ["Lab no,Specimen site,Diagnosis", "Ward,Location,Histology"])
def test_jars_beside_the_endoscopist_are_not_taken_for_polyps_unasked(manager, columns):
    heading = f"Exam ID,Hospital,Endoscopist,Procedure date,{columns}"
    content = table(heading, "E1,North,Dr A,2026-03-02,H1,Rectum,Normal mucosa")
    assert planned(manager, content).problems[0].remedy == Remedy.KIND


def test_a_plain_diagnosis_gives_way_or_is_asked_about(manager):
    row = f"E1,A,Sigmoid,Adenomatous polyp,{OTHER}"
    assert "both read" in str(planned(manager, table(f"{BY_REFERENCE},Result", row)).problems[0])
    imported(manager, table(f"{BY_REFERENCE},Histology", row))
    assert counts() == (0, 0)


@pytest.mark.parametrize(
    ("second", "expected"),
    [(",S1,,Cecum", (1, 0)), (",,C,Cecum", (1, 0)), (",,,Cecum", (None, None))],
)
def test_a_row_without_a_reference_joins_the_one_above_or_keeps_it_pending(
    manager, second, expected
):
    rows = (f"E1,S1,{'' if second[1] == 'S' else 'A'},Rectum,{OTHER}", f"{second},{ADENOMA}")
    imported(manager, table("Exam ID,Lab no,Jar,Specimen,Diagnosis", *rows))
    assert counts() == expected


@pytest.mark.parametrize(
    "content",
    [
        table(f"{BY_REFERENCE},Reported", f"E1,A,Cecum,{ADENOMA},Not yet", "E2,A,,,00/00/0000"),
        table(f"{BY_REFERENCE},Authorised", f"E1,A,Cecum,{ADENOMA},Y"),
        table(f"Hospital,{BY_REFERENCE}", f"North,E1,A,Cecum,{ADENOMA}", ",X9,A,Skin,Naevus"),
        table("Accession,MRN,Jar,Specimen,Diagnosis", f"E1,1001,A,Cecum,{ADENOMA}"),
        table("Order ID,Jar,Specimen,Diagnosis", f"E1,A,Cecum,{ADENOMA}"),
    ],
)
def test_an_untidy_cell_or_another_name_for_the_reference_stops_nothing(manager, content):
    imported(manager, content)
    assert counts() == (1, 0)
