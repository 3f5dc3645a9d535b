"""Workbooks as programs save them, files that are no tables, and files past the limits."""

import io
import re
import zipfile
from datetime import time
from pathlib import Path

import pytest

from colonoq_web.importing.columns import Choices
from colonoq_web.importing.reports.planning import PROCEDURES
from colonoq_web.importing.sheet import UnreadableError
from tests.web.importing.tables import workbook

ROWS = [["reference", "site", "polyps"], ["0042", "North", "2"], ["R2", "North", "0"]]
HEADINGS = ROWS[0]


def read(content):
    return [cells for _, cells in PROCEDURES.read(content, Choices()).rows]


def edited(pattern, replacement, second=("R2", "North", 0)):
    plain = workbook(Data=[HEADINGS, [(42, "0000"), "North", 2], second])
    content = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(plain)) as old,
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for part in old.namelist():
            new.writestr(part, re.sub(pattern, replacement, old.read(part).decode()))
    return content.getvalue()


def with_rows(xml):
    return edited("</sheetData>", f"{xml}</sheetData>")


SAME = {
    "strict": lambda: edited(
        r"http://schemas\.openxmlformats\.org/(spreadsheetml|officeDocument)/2006/(main|relationships)",
        r"http://purl.oclc.org/ooxml/\1/\2",
    ),
    "carriage returns": lambda: edited("North", "North_x000D_\n"),
    "merged to the last row": lambda: edited(
        "</sheetData>",
        '</sheetData><mergeCells><mergeCell ref="B2:B1048576"/></mergeCells>',
        second=("R2", None, 0),
    ),
    "styled to the last column": lambda: with_rows(
        "".join(f'<row r="{n}"><c r="XFD{n}" s="1"/></row>' for n in range(4, 20_000))
    ),
}


@pytest.mark.parametrize("saved", SAME)
def test_a_workbook_reads_the_same_however_it_was_saved(saved):
    assert read(SAME[saved]()) == ROWS


@pytest.mark.parametrize("ending", ["xls", "ods"])
def test_other_workbooks_keep_their_number_formats_and_merged_cells(ending):
    """LibreOffice saved these, from 42 shown as 0042, 17 as A-17, and times as h:mm and mm:ss."""
    assert read(Path(__file__).with_name(f"saved.{ending}").read_bytes())[1:] == [
        ["", "0042", "North", "Dr Ä", "2025-03-14", "2", "3:30"],
        ["", "A-17", "North", "Dr B", "2025-04-02", "#N/A", "0:08:00"],
    ]


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        *(((42, code), "0042") for code in ("#0000", "0000_ ", "[$-409]0000")),
        ((42, '"C_"General'), "C_42"),
        ((2025.1, "0.00"), "2025.10"),
        ((7.25, "0.0"), "7.25"),
        ((time(14, 20), "h:mm AM/PM"), "14:20 o'clock"),
    ],
)
def test_a_cell_is_what_its_format_shows(cell, text):
    assert read(workbook(Data=[[cell]])) == [[text]]


def unpacking_to_too_much():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("xl/sharedStrings.xml", " ")
        archive.infolist()[0].file_size = 200_000_001
    return content.getvalue()


PAGE = "\n<HTML><body><table><tr><td>reference</td></tr></table></body></HTML>"
REFUSED = {
    "a web page": (PAGE.encode, "a web page"),
    "a web page in UTF-16": (lambda: PAGE.encode("utf-16"), "a web page"),
    "a PDF": (lambda: b"%PDF-1.7\n\xe2\xe3", "a PDF"),
    "cut short": (lambda: with_rows("")[:-100], "damaged"),
    "a bomb": (unpacking_to_too_much, "unpacks to more than 200 MB"),
    "a long row": (lambda: with_rows(f"<row>{'<c/>' * 20_000}</row>"), "200 columns"),
    "a far value": (
        lambda: with_rows('<row r="999999"><c r="CA999999"><v>1</v></c></row>'),
        "very far",
    ),
    "ditto marks": (lambda: b'reference,site,note\n1,North,"\n2,North,"\n', "stray quotation"),
    "a line of commas": (lambda: b"," * 1_000_000, "200 columns"),
    "a row of many lines": (lambda: b'"\n",' * 100_000, "200 columns"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal_names_its_cause(kind):
    content, cause = REFUSED[kind]
    with pytest.raises(UnreadableError, match=cause):
        read(content())
