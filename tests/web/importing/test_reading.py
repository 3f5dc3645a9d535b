from datetime import date, datetime, time, timedelta

import pytest

from colonoq_web.importing import reader, sheet
from colonoq_web.importing.sheet import Remedy, UnreadableError
from tests.web import factories
from tests.web.importing.tables import (
    BASIC,
    CLEAN,
    FIELDS,
    errors,
    imported,
    planned,
    stored,
    workbook,
)

MARCH, APRIL = date(2025, 3, 14), date(2025, 4, 2)
EXPECTED = [
    ("0042", "North", "Dr Ä", MARCH, 2, 1, 0, 61, "female", "screening", True, 7.5, 8.5),
    ("A-17", "North", "Dr B", APRIL, 3, None, None, 70, "male", "positive_test", False, 6, 10.25),
]
UNTIDY = (
    "Colonoscopies, spring 2025\r\n\r\n"
    "Patient;Ref.;Hospital;Endoscopist;Exam date;POLYPS;Adenomas;SSL;Age;Gender;Indication;"
    "Caecum reached?;BBPS;Withdrawal (mm:ss);\r\n"
    '"X; Y";="0042"; NORTH ;Dr  Ä;14.3.2025;2,0;1;0;61;F;Screening;Yes;7,5;08:30;\r\n'
    ";;;;\r\n-----;---\r\n"
    "Z;A-17;north;Dr B;2.4.2025;3;pending;N/A;70;M;Positive stool test;no;6;10:15;\r\n"
    "Total;;;;;5\r\n"
)
FIRST = [(42, "0000"), "North", "Dr Ä", MARCH, 2, 1, 0, 61, "F", "screening", True, 7.5]
SECOND = [(17, '"A-"0'), "North", "Dr B", datetime.combine(APRIL, time(9)), 3.0, "#N/A", None, "70"]
SECOND += ["M", "positive_test", 0, 6]


def book_with_times(first, second):
    return workbook(
        Notes=[["See over"]], Data=[["Title"], [], FIELDS, FIRST + first, SECOND + second]
    )


VARIANTS = {
    "clean": CLEAN,
    "marked": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "two exports joined": CLEAN + CLEAN,
    "a line of units": CLEAN.replace("\n", "\n,,,,-,-,-,years,,,,-,(min)\n", 1),
    "full stops": CLEAN.replace("North", "North.").replace("screening", "screening."),
    "untidy": UNTIDY,
    "minutes": book_with_times([8.5], [10.25]),
    "times": book_with_times([(time(0, 8, 30), "mm:ss")], [(timedelta(seconds=615), "[m]:ss")]),
    "times taken for hours": book_with_times([(time(8, 30), "h:mm")], [(time(10, 15), "h:mm:ss")]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_read_as_the_clean_file_does(manager, variant):
    imported(manager, VARIANTS[variant])
    assert stored() == EXPECTED


@pytest.mark.parametrize("file_format", ["csv", "xlsx"])
def test_our_own_export_imports_as_unchanged(manager, pages, file_format):
    factories.procedure(reference="=1+1", by="@Dr A", withdrawal_min=8 + 1 / 3, cecum_reached=False)
    factories.procedure("GG", reference="-007", indication="ibd", withdrawal_start_s=0)
    plan = planned(manager, pages.get("/procedures/", {"format": file_format}).content)
    assert (plan.problems, plan.counts) == ([], "0 new, 0 changed, 2 unchanged")


def test_errors_give_the_files_own_row_and_heading(manager):
    content = f"Title\n\n{BASIC},Polyp count,BBPS,adenomas\n\n" + "\n".join(
        [
            "1,North,Dr A,2025-03-14,many,7,",
            "2,North,Dr A,2025-02-30,1,7.3,",
            "3,North,,2025-03-14,1,7,",
            "4,North,Dr A,2025-03-14,1,7,2",
            "5,North,Dr A,2025-03-14,1,7,5,",
            "6,North,Dr A,2999-01-01,-1,7,",
            "4,North,Dr B,2025-03-14,1,7,",
            f"{'8' * 101},North,Dr A,2025-03-14,1,7,",
        ]
    )
    assert [(each.row, each.column) for each in planned(manager, content).problems] == [
        (5, "Polyp count"),
        (6, "performed_on"),
        (6, "BBPS"),
        (7, "physician"),
        (8, "adenomas"),
        (9, ""),
        (10, "performed_on"),
        (10, "Polyp count"),
        (11, "reference"),
        (12, "reference"),
    ]


def test_ambiguous_dates_are_one_error_until_an_order_is_chosen(manager):
    content = f"{BASIC}\n1,North,Dr A,01/02/2025\n2,North,Dr A,03/04/2025\n"
    (problem,) = planned(manager, content).problems
    assert (problem.row, problem.remedy) == (2, Remedy.DATE_ORDER)
    assert "2 January 2025 or 1 February 2025" in problem.message
    imported(manager, content, date_order="mdy")
    assert stored("performed_on") == [(date(2025, 1, 2),), (date(2025, 3, 4),)]
    assert errors(manager, content), "The order is not remembered for another file."


def test_dates_in_two_orders_are_refused(manager):
    content = f"{BASIC}\n1,North,Dr A,13/02/2025\n2,North,Dr A,02/13/2025\n"
    assert [each[:5] for each in errors(manager, content)] == ["Row 3"]


def test_dates_that_a_spreadsheet_may_have_swapped_stop_the_import(manager):
    rows = [["1", "North", "Dr A", APRIL], ["2", "North", "Dr A", "13/02/2025"]]
    assert "swapped" in errors(manager, workbook(Data=[BASIC.split(","), *rows]))[0]


def test_a_column_of_hours_and_minutes_is_not_read_as_seconds(manager):
    rows = "".join(f"{n},North,Dr A,2025-03-14,00:0{n}\n" for n in (7, 8))
    assert len(errors(manager, f"{BASIC},withdrawal\n{rows}")) == 2


def test_two_columns_for_one_field_need_a_choice(manager):
    content = f"{BASIC},polyps,Polyps\n1,North,Dr A,2025-03-14,1,2\n"
    assert "both read as Polyps" in errors(manager, content)[0]
    imported(manager, content, columns={"polyps": ""})
    assert stored("polyps") == [(2,)]


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
def test_another_encoding_is_asked_for(manager, encoding):
    with pytest.raises(UnreadableError, match="not UTF-8"):
        planned(manager, CLEAN.encode(encoding))
    imported(manager, CLEAN.encode(encoding), encoding=encoding)
    assert stored() == EXPECTED


def test_an_unclosed_quotation_mark_swallows_no_rows(manager):
    with pytest.raises(UnreadableError, match="Row 2: A quotation mark"):
        planned(manager, f'{BASIC},note\n1,North,Dr A,2025-03-14,"x\n2,North,Dr A,2025-03-14,y\n')


def test_several_tables_need_a_choice_of_sheet(manager):
    content = workbook(One=[FIELDS, FIRST], Two=[FIELDS, SECOND])
    with pytest.raises(UnreadableError, match='"One", "Two"'):
        planned(manager, content)
    imported(manager, content, sheet="two")
    assert stored("reference") == [("A-17",)]


def test_too_many_rows_are_refused(manager, monkeypatch):
    for module in (sheet, reader):
        monkeypatch.setattr(module, "MOST_ROWS", 1)
    assert "more than 1 rows" in errors(manager, CLEAN)[0]
    with pytest.raises(UnreadableError, match="more than 1 rows"):
        planned(manager, CLEAN * 20)
