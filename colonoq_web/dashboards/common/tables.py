"""Tables, described once and then shown on a page or downloaded as CSV or XLSX.

In a download, users' text stays text: a spreadsheet program never reads it as a formula.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from colonoq_web.accounts import access_log
from colonoq_web.audit.attention import State
from colonoq_web.audit.periods import Change
from colonoq_web.audit.verdicts import Figure
from colonoq_web.dashboards.common.simulated import download_name

_CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_FORMULA_STARTS = ("=", "+", "-", "@")
# In a spreadsheet, a figure takes a column for each of these.
_PARTS = ("", " low", " high", " n", " verdict", " pending")
_PARTS_FOR_UNKNOWN = (" unknown", " at worst", " at best")
_TO_A_PROCEDURE = re.compile(r"/procedures/(\d+)/")

_Rows = Iterable[Sequence[Any]]


@dataclass(frozen=True)
class Column:
    label: str
    meaning: str = ""
    of_figures: bool = False


@dataclass(frozen=True)
class Cell:
    value: Any  # text, a number, a date, a Figure, or None for unknown
    url: str = ""
    shown: str = ""  # in place of the value on a page; a spreadsheet gets the value itself
    state: State | None = None  # beside a name
    under: "Cell | None" = None  # a name
    change: Change | None = None  # beside a figure
    low_in_funnel: bool = False  # which flags it, whatever its verdict

    @property
    def figure(self) -> Figure | None:
        return self.value if isinstance(self.value, Figure) else None

    @property
    def text(self) -> str:
        if self.figure:
            return self.figure.text
        if self.shown or self.value is None:
            return self.shown or "\N{EN DASH}"
        if isinstance(self.value, float):
            return f"{self.value:.2f}"
        return f"{self.value:,}" if isinstance(self.value, int) else str(self.value)

    @property
    def order(self) -> str:
        value = self.figure.value if self.figure else self.value
        return "" if value is None else str(value)


@dataclass(frozen=True)
class Table:
    name: str  # in its download's address and file name
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    compact: bool = False  # Its verdicts are signs, for a table of many figures.
    ends_with_total: bool = False  # which then stays last, however it is sorted


def simple_table(name: str, title: str, labels: Iterable[str], rows: _Rows) -> Table:
    """For columns that need only a label. A row may hold bare values among its cells."""
    cells = [[each if isinstance(each, Cell) else Cell(each) for each in row] for row in rows]
    return Table(name, title, [Column(label) for label in labels], cells)


def render_with_tables(
    request: HttpRequest, template: str, context: dict[str, Any], tables: Iterable[Table]
) -> HttpResponse:
    """The page, or with ?table=NAME&format=csv one of its tables."""
    by_name = {table.name: table for table in tables}
    if not (file_format := wanted_format(request)):
        _note_listed(by_name.values())
        return render(request, template, {**context, "tables": by_name})
    if (table := by_name.get(request.GET.get("table", ""))) is None:
        raise Http404("This page has no such table.")
    _note_listed([table])
    return spreadsheet(table.name, file_format, *_spread_out(table))


def _note_listed(tables: Iterable[Table]) -> None:
    """A row that is about one procedure always leads to it."""
    cells = (cell for table in tables for row in table.rows for cell in row)
    if listed := [int(link[1]) for cell in cells if (link := _TO_A_PROCEDURE.match(cell.url))]:
        access_log.note_procedures(listed)


def _spread_out(table: Table) -> tuple[list[str], Iterator[list[Any]]]:
    """The header and the rows, with a column for each part of a figure."""
    parts = _figure_parts(table)
    suffixes = [parts if column.of_figures else ("",) for column in table.columns]

    def values(row: Sequence[Cell]) -> Iterator[Any]:
        for cell, own in zip(row, suffixes, strict=True):
            if each := cell.figure:
                known = each.value, each.low, each.high, each.n, each.verdict_text, each.pending
                yield from (*known, each.unknown, *(each.worst_and_best or (None, None)))[
                    : len(own)
                ]
            else:
                yield from [cell.value] * len(own)

    header = [
        c.label + part for c, own in zip(table.columns, suffixes, strict=True) for part in own
    ]
    return header, ([*values(row)] for row in table.rows)


def _figure_parts(table: Table) -> tuple[str, ...]:
    """A signed-off audit that did not count the unknown gets no columns for them."""
    figures = (cell.figure for row in table.rows[:1] for cell in row if cell.figure)
    uncounted = any(figure.unknown is None for figure in figures)
    return _PARTS if uncounted else _PARTS + _PARTS_FOR_UNKNOWN


def wanted_format(request: HttpRequest) -> str | None:
    if (wanted := request.GET.get("format")) not in (None, *_CONTENT_TYPES):
        raise Http404("Tables come as csv or xlsx.")
    return wanted


def spreadsheet(name: str, file_format: str, header: Sequence[str], rows: _Rows) -> HttpResponse:
    write = _csv if file_format == "csv" else _xlsx
    if settings.SIMULATED:
        # On every row, so that it survives being pasted elsewhere.
        header, rows = [*header, "Data"], ([*row, "Simulated"] for row in rows)
    file_name = f"{download_name(name)}.{file_format}"
    return HttpResponse(
        write(chain([header], rows)),
        content_type=_CONTENT_TYPES[file_format],
        headers={"Content-Disposition": f'attachment; filename="{file_name}"'},
    )


def _csv(rows: _Rows) -> bytes:
    text = io.StringIO()
    # Quoted, or a spreadsheet that splits at semicolons would find a formula inside a name.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_defused(value) for value in row] for row in rows)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8.


def _defused(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def _xlsx(rows: _Rows) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("ColonoQ")

    def as_text(value: str) -> Any:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        cell.data_type = "s"  # openpyxl makes a formula of anything that starts with "=".
        return cell

    for row in rows:
        sheet.append([as_text(each) if isinstance(each, str) and each else each for each in row])
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()
