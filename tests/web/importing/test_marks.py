import io
from datetime import time

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from openpyxl import Workbook

from colonoq_web.analysis.models import Mark, Score
from colonoq_web.analysis.scoring.marks import add_mark
from tests.web import factories

CLEAN = "reference,kind,start,end\n007,withdrawal,30,200\n007,polyp,61.5,90\n"
EXPECTED = [
    {"kind": "withdrawal", "start_s": 30, "end_s": 200},
    {"kind": "polyp", "start_s": 61.5, "end_s": 90},
]


@pytest.fixture(autouse=True)
def procedure():
    return factories.procedure("G" * 200, reference="007", polyps=1)


def send(pages, content, **more):
    content = content.encode() if isinstance(content, str) else content
    return pages.post("/marks/import/", {"file": SimpleUploadedFile("marks", content), **more})


def workbook():
    book, saved = Workbook(), io.BytesIO()
    book.active.append(["Reference", "Kind", "Start", "End"])
    book.active.append([7, "withdrawal", time(0, 0, 30), time(3, 20)])
    book.active.append(["007", "polyp", 61.5, 90])
    book.active["A2"].number_format, book.active["D2"].number_format = "000", "h:mm"
    book.save(saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN + "007,polyp,61.5,90\n",
        "\ufeffMarks of March\r\n\r\nEnd;KIND;Reference;Start\r\n"
        "3:20;Withdrawal;007;0:30\r\n;;;\r\n0:01:30;POLYP;007;61,5\r\n",
        workbook(),
    ],
    ids=["clean", "repeated row", "as people save it", "xlsx"],
)
def test_a_table_gives_marks_and_a_score_however_often_it_is_sent(pages, content):
    for _ in range(2):
        assert send(pages, content).status_code == 302
        assert Score.objects.get().marks == EXPECTED
    assert Score.objects.get().inspection_q_offline is not None


def test_it_replaces_marks_of_its_own_kinds_only(pages, manager, procedure):
    for kind in ("polyp", "treatment"):
        add_mark(user=manager, procedure=procedure, kind=kind, start_s=100, end_s=110)
    send(pages, CLEAN, only_check="on")
    assert "in place of 1 earlier" in pages.get("/marks/import/").text
    assert Mark.objects.count() == 2
    send(pages, CLEAN)
    assert Score.objects.get().marks == [
        *EXPECTED,
        {"kind": "treatment", "start_s": 100, "end_s": 110},
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("7,polyp,1,2", 'Row 4, column "reference": There is no procedure "7".'),
        ("SOUTH,polyp,1,2", "There is no procedure"),
        ("007,lesion,1,2", 'column "kind"'),
        ("007,polyp,,2", 'column "start"'),
        ("007,polyp,1", 'column "end"'),
        ("007,polyp,1,5,2,5", "more cells than the header"),
        ("007,polyp,9,2", "must end after it starts"),
        ("007,polyp,01:10:00,01:20:00", "The recording ends at 200.0 s"),
        ("007,polyp,0.0007,0.0009", "a part of a day"),
        ("007,withdrawal,6.30,15.10", '"6.30" may be minutes'),
        ("007,polyp,1.3,2.1", "may be minutes"),
        ("007,withdrawal,0:01,0:03", "may be minutes"),
        ("007,withdrawal,1,3", "may be minutes"),
        ("007,withdrawal,40,200", "another withdrawal"),
    ],
)
def test_one_bad_row_is_named_and_nothing_is_written(pages, row, message):
    factories.procedure("GGG", reference="SOUTH", at="South")
    [problem] = send(pages, CLEAN + row).context["problems"]
    assert message in str(problem)
    assert not Mark.objects.exists()


def test_a_reference_of_two_sites_needs_its_site(admin, procedure):
    factories.procedure("G" * 200, reference="007", at="South")
    admins = factories.signed_in(admin)
    assert "Give the site" in send(admins, CLEAN).text
    send(admins, CLEAN, site=procedure.site_id)
    assert set(Mark.objects.values_list("procedure", flat=True)) == {procedure.pk}


def test_a_heading_can_say_seconds_and_a_reference_has_no_letter_case(pages):
    procedure = factories.procedure("G" * 200, reference="R1")
    content = "reference,Hospital,kind,start_s,end_s\nr1,NORTH,polyp,6.30,15.10"
    assert "no procedure" in send(pages, content.replace("NORTH", "South")).text
    send(pages, content)
    assert list(procedure.marks.values_list("start_offset_s", "end_offset_s")) == [(6.3, 15.1)]
