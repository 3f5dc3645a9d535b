"""Tables with a row for each polyp, and a table's counts beside a procedure's findings."""

from datetime import date

import pytest

from colonoq_web.accounts.models import Site
from colonoq_web.importing.cells.values import parse_size_mm
from colonoq_web.importing.columns import Choices
from colonoq_web.importing.models import Source
from colonoq_web.importing.reports import writing
from colonoq_web.importing.reports.plan import effects_in_words
from colonoq_web.importing.sheet import Remedy
from colonoq_web.importing.tables import plan_table, read_table
from colonoq_web.procedures import findings, laboratory
from colonoq_web.procedures.models import Finding, Procedure, Wording
from tests.web import factories
from tests.web.importing.tables import BASIC, errors, imported, planned, report, stored

HEADER = f"{BASIC},Polyp no,Location,Size mm,Histology"
COUNTS = ("polyps", "adenomas", "serrated_lesions")


def rows(header, *lines):
    """Each line is a reference and the further cells."""
    body = (line.replace(",", ",North,Dr A,2025-03-14,", 1) for line in lines)
    return "\n".join([header, *body])


THREE = rows(
    HEADER,
    "R1,1,Ascending,3,Tubular adenoma",
    "R2,,,,",
    "R1,2,Sigmoid,4,Hyperplastic polyp",
    "R1,3,Rectum,1.2 cm,Sessile serrated adenoma",
)


def found(*names):
    names = names or ("label", "place", "size_mm", "histology")
    return list(Finding.objects.order_by("procedure__reference", "label").values_list(*names))


def remedies(user, content, **chosen):
    return [problem.remedy for problem in planned(user, content, **chosen).problems]


def test_rows_become_one_procedure_and_its_findings(admin):
    assert imported(admin, THREE).counts == "2 new, 0 changed, 0 unchanged"
    assert stored(*COUNTS) == [(3, 1, 1), (0, None, None)]
    assert found() == [
        ("1", "ascending", 3, "adenoma"),
        ("2", "sigmoid", 4, "other"),
        ("3", "rectum", 12, "serrated"),
    ]
    before = stored("updated_at"), found("pk")
    assert imported(admin, THREE).unchanged == 2
    assert (stored("updated_at"), found("pk")) == before


@pytest.mark.parametrize("reference", ["R1", ""])
@pytest.mark.parametrize("filters", [[], [["Procedure", "is", "Colonoscopy"]]])
def test_later_rows_may_leave_out_what_the_first_has_said(manager, reference, filters):
    content = (
        f"{BASIC},Procedure,Polyp location,Polyp size\n"
        f"R1,North,Dr A,2025-03-14,Colonoscopy,Cecum,3\n{reference},,,,,Rectum,4\n"
        f"R2,North,Dr A,2025-03-14,Sigmoidoscopy,Rectum,5\n{reference and 'R2'},,,,,Rectum,6\n"
    )
    imported(manager, content, filters=filters)
    assert (stored("reference", "polyps"), sorted(found("size_mm"))) == ([("R1", 2)], [(3,), (4,)])


def test_a_changed_polyp_is_a_change(manager):
    imported(manager, THREE)
    plans = [planned(manager, THREE.replace("Sigmoid,4", f"Sigmoid,{n}")) for n in (5, 6)]
    assert plans[0].counts == "0 new, 1 changed, 1 unchanged"
    assert plans[0].digest() != plans[1].digest()
    assert effects_in_words(plans[0]) == ["Stored procedures whose polyps are revised: 1"]
    imported(manager, rows(HEADER, "R1,1,Sigmoid,4,Hyperplastic polyp"))
    assert (stored(*COUNTS)[0], len(found())) == ((1, 0, 0), 1)
    imported(manager, rows(HEADER, "R1,,,,"))
    assert (stored(*COUNTS)[0], found()) == ((0, None, None), [])


def test_an_unread_histology_waits_and_an_empty_one_erases_nothing(manager):
    unread = THREE.replace("Hyperplastic polyp", "Zork")
    imported(manager, unread)
    assert stored(*COUNTS)[0] == (3, None, None)
    findings.classify_wording(user=manager, wording=Wording.objects.get(), histology="adenoma")
    assert imported(manager, unread).unchanged == 2
    assert imported(manager, unread.replace("Tubular adenoma", "")).unchanged == 2
    assert stored(*COUNTS)[0] == (3, 2, 1)
    imported(manager, unread.replace("Tubular adenoma", ""), empty_erases=True)
    assert stored(*COUNTS)[0] == (3, None, None)


def test_an_optical_diagnosis_is_no_histology(manager):
    plan = imported(manager, THREE.replace("Histology", "Optical diagnosis"))
    assert (stored(*COUNTS)[0], Wording.objects.count()) == ((3, None, None), 0)
    assert not any("Every procedure" in note for note in plan.notes)


def test_a_file_without_polyp_free_procedures_says_so(manager):
    plan = planned(manager, THREE.replace("R2,North,Dr A,2025-03-14,,,,\n", ""))
    assert plan.notes[-1].startswith("Every procedure in this file has a polyp")


@pytest.mark.parametrize(
    ("line", "polyps"),
    [
        ("R1,0,None,0,N/A", 3),
        ("R1,,,,Normal colonic mucosa", 3),
        ("R1,4,Stomach,5,Tubular adenoma", 3),
        ("R1,2,Sigmoid,4,Hyperplastic polyp", 3),
        ("R1,4,Anywhere,5-9 mm,Pending", 4),
    ],
)
def test_what_is_a_further_polyp(manager, line, polyps):
    imported(manager, THREE + rows("", line))
    assert (stored("polyps")[0], len(found())) == ((polyps,), polyps)


@pytest.mark.parametrize(
    ("line", "column"),
    [
        ("R1,North,Dr B,2025-03-14,4,Cecum,3,", "physician"),
        ("R1,North,Dr A,2025-03-14,3,Cecum,3,", "Polyp no"),
        (",North,Dr A,2025-03-14,4,Cecum,3,", "reference"),
    ],
)
def test_rows_of_one_procedure_must_agree(manager, line, column):
    (problem,) = planned(manager, f"{THREE}\n{line}").problems
    assert (problem.row, problem.column) == (6, column)


def test_those_of_another_examination_need_not(manager):
    lines = ["R1,Colonoscopy,1,3", "R1,Gastroscopy,1,4", "R1,Gastroscopy,1,5"]
    imported(manager, rows(f"{BASIC},Procedure,Polyp no,Size", *lines))
    assert found("size_mm") == [(3,)]


@pytest.mark.parametrize("heading", ["Histology", "Pathology result"])
def test_such_a_table_is_not_taken_for_the_laboratorys(manager, heading):
    sheet = read_table(THREE.replace("Histology", heading).encode(), Choices())
    assert plan_table(user=manager, sheet=sheet, choices=Choices()).counts.startswith("2 new, ")


def test_polyps_without_numbers_may_be_alike(manager):
    content = rows(f"{BASIC},Location,Size", "R1,Sigmoid,3", "R1,Sigmoid,3", "R1,Cecum,3")
    imported(manager, content)
    assert (stored("polyps"), len(found()), planned(manager, content).unchanged) == ([(3,)], 3, 1)


COUNTED = f"{BASIC},Polyp location,Number of polyps"


@pytest.mark.parametrize(
    ("lines", "counts"),
    [
        ("R1,Cecum,2 R1,Rectum,2 R2,Cecum,5 R2,Rectum,5 R3,,", [2, 5, 0]),
        ("R1,Cecum,4 R1,Rectum, R2,,0", [4, 0]),
        ("R1,Cecum,1 R1,Rectum,3 R2,Cecum,2 R3,,0", [4, 2, 0]),
        ("R1,Cecum,1 R1,Rectum,1", [2]),
    ],
)
def test_a_count_is_the_procedures_or_its_rows(manager, lines, counts):
    imported(manager, rows(COUNTED, *lines.split()))
    assert [count for (count,) in stored("polyps")] == counts


@pytest.mark.parametrize(("field", "count"), [("polyps", 3), ("polyps_in_row", 6)])
def test_a_count_that_may_be_either_is_a_question(manager, field, count):
    content = rows(COUNTED, "R1,Cecum,3", "R1,Rectum,3")
    assert remedies(manager, content) == [Remedy.COLUMN]
    imported(manager, content, columns={"numberofpolyps": field})
    assert stored("polyps") == [(count,)]


def test_a_source_keeps_what_a_longer_file_has_shown(manager):
    source = Source.objects.create(name="Reports")
    source.sites.add(factories.site())
    imported(manager, rows(COUNTED, "R1,Cecum,1", "R1,Rectum,3"), source_id=source.pk)
    imported(manager, rows(COUNTED, "R2,Cecum,2", "R2,Rectum,2"), source_id=source.pk)
    assert stored("polyps") == [(4,), (4,)]


@pytest.mark.parametrize(
    ("cells", "count"),
    [
        ([{"Polyps": "3", "Polyp size": "12", "Histology": "Tubular adenoma"}], 3),
        ([{"Adenomas": "2", "Polyp size": "12", "Histology": "Tubular adenoma"}], None),
        ([{"Polyp size": "12"}] * 10, None),
        ([{"Polyp no": "", "Polyp size": ""}] * 20, None),
    ],
)
def test_a_procedures_only_row_need_not_be_its_only_polyp(manager, cells, count):
    assert "Left out, since no procedure" in imported(manager, report(*cells)).notes[0]
    assert (set(stored("polyps")), found()) == ({(count,)}, [])


def test_a_polyps_number_that_may_be_a_count_is_a_question(manager):
    content = report({"Polyp number": "3"}, {"Polyp number": "0"})
    assert remedies(manager, content) == [Remedy.COLUMN]
    imported(manager, content, columns={"polypnumber": "polyps"})
    assert stored("polyps") == [(3,), (0,)]


@pytest.mark.parametrize(("text", "size"), [("4,5", 4.5), ("8 x 12 mm", 12), ("0.7cm", 7)])
def test_sizes(text, size):
    assert parse_size_mm(text) == size


def test_counts_that_follow_from_findings_are_not_taken(manager):
    imported(manager, THREE)
    agreeing = report({"adenomas": "1", "serrated": ""})
    assert imported(manager, agreeing, empty_erases=True).unchanged == 1
    plan = imported(manager, report({"polyps": "0", "adenomas": "2"}))
    assert plan.notes[-1].endswith("other counts are not taken: row 2.")
    assert stored(*COUNTS, "counts_from")[0] == (0, 1, 1, "findings")


def test_a_count_goes_before_the_lack_of_a_jar(manager):
    imported(manager, report({"polyps": "2"}))
    day = date(2025, 3, 14)
    laboratory.declare_complete(user=manager, site=factories.site(), first=day, last=day)
    for cell in ("", "0"):
        assert imported(manager, report({"adenomas": cell}), empty_erases=True).unchanged == 1
    assert stored("adenomas", "counts_from") == [(0, "no_jar")]
    assert "more than the 2 polyps" in errors(manager, report({"adenomas": "3"}))[0]
    imported(manager, report({"adenomas": "1"}, {"polyps": "1"}))
    assert stored("adenomas", "counts_from") == [(1, ""), (0, "no_jar")]


def test_a_failure_after_the_procedures_keeps_them_out_too(admin, monkeypatch):
    def fail(site_id):
        raise OSError

    monkeypatch.setattr(writing.laboratory, "follow_up", fail)
    with pytest.raises(OSError, match=r"^$"):
        imported(admin, THREE.replace("Hyperplastic polyp", "Zork"))
    assert not any(model.objects.exists() for model in (Site, Procedure, Finding, Wording))


@pytest.mark.parametrize("heading", ["Finding", "Lesion type", "Diagnosis", "Seen"])
def test_only_the_polyps_among_findings_count(manager, heading):
    lines = ["R1,Polyp,Cecum,5", "R1,Diverticulosis,Sigmoid,", "R1,Lipoma,Ascending,12"]
    lines += ["R2,Haemorrhoids,Rectum,", "R3,Normal,,", "R4,Sessile polyp,Rectum,"]
    imported(manager, rows(f"{BASIC},{heading},Location,Size mm", *lines))
    assert (stored("polyps"), len(found())) == ([(1,), (0,), (0,), (1,)], 2)


def test_a_type_and_a_place_are_enough(manager):
    lines = ["R1,Polyp,Cecum", "R1,Polyp,", "R1,Post-polypectomy scar,Rectum", "R2,No polyps,"]
    imported(manager, rows(f"{BASIC},Finding,Location", *lines))
    assert stored("polyps") == [(2,), (0,)]


def test_an_unknown_type_is_asked_about_once_and_remembered(manager):
    lines = ["R1,Polyp,Cecum,5", "R1,Zork lump,Sigmoid,", "R2,zork lump,Rectum,9"]
    content = rows(f"{BASIC},Finding,Location,Size mm", *lines)
    assert [(p.row, p.remedy) for p in planned(manager, content).problems] == [(3, Remedy.VALUE)]
    imported(manager, content, values={"finding_type": {"zork lump": "not a polyp"}})
    assert (stored("polyps"), planned(manager, content).unchanged) == ([(1,), (0,)], 2)


def test_the_procedures_diagnosis_takes_no_polyp_away(manager):
    lines = ["R1,Diverticulosis,Cecum,5", "R1,Diverticulosis,Rectum,4", "R2,Haemorrhoids,,"]
    assert remedies(manager, rows(f"{BASIC},Diagnosis,Location,Size", *lines)) == [Remedy.COLUMN]
    imported(manager, rows(f"{BASIC},Diagnosis,Location,Polyp size", *lines))
    assert stored("polyps") == [(2,), (0,)]


@pytest.mark.parametrize(
    ("line", "polyps"),
    [
        ("R1,,Rectum,,Normal mucosa", 3),
        ("R1,,Rectum,,Mild chronic colitis", 3),
        ("R1,,Rectum,,Colonic mucosa with no significant abnormality", 3),
        ("R1,,Random colon biopsies,,Pending", 3),
        ("R1,,Rectum,,Pending", 4),
        ("R1,,Rectum,,Hyperplastic", 4),
        ("R1,,Rectal polyp,,Normal mucosa", 4),
        ("R1,,Rectum,3,Normal mucosa", 4),
        ("R1,,Random colon biopsies,,Tubular adenoma", 4),
    ],
)
def test_a_biopsy_is_no_polyp(manager, line, polyps):
    imported(manager, THREE + rows("", line))
    assert stored("polyps")[0] == (polyps,)


def test_each_row_may_name_its_own_technique_and_status(manager):
    lines = ["R1,Colonoscopy,Cancelled,,", "R1,Colonoscopy with biopsy,Signed,1,Cecum"]
    lines += ["R1,Colonoscopy with polypectomy,Completed,2,Rectum", "R1,EMR,,3,Rectum"]
    content = rows(f"{BASIC},Procedure,Status,Polyp no,Location", *lines)
    assert remedies(manager, content) == [Remedy.VALUE]
    imported(manager, content, values={"examination": {"emr": "colonoscopy"}})
    assert stored("polyps") == [(3,)]
