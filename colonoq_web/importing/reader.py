"""A file's table, whatever its format. The content decides, since endings are often wrong.

Finding the header and the rows of procedures among a sheet's titles, rules and totals.
"""

import csv
import io
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any

from colonoq_web.accounts.names import name_key
from colonoq_web.importing import sheet
from colonoq_web.importing.columns import (
    COLONOSCOPY,
    EXAMINATION,
    LABELS,
    OTHER,
    Choices,
    Column,
    count_fields,
    kind_named_in,
    map_columns,
)
from colonoq_web.importing.sheet import (
    MOST_BYTES,
    MOST_ROWS,
    TOO_LARGE,
    Problem,
    Remedy,
    Row,
    Sheet,
    UnreadableError,
    quoted,
    rows_within_limits,
    too_many,
)

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # XLSX or ODS; XLS
# Many report writers give these the ending .xls.
_NOT_TABLES = {
    rb"<(!doctype|!--|html|head|meta|body|style|table|div)\b|mime-version:": "a web page",
    rb"<\?xml|<workbook": "a web page or XML",
    rb"%pdf-": "a PDF",
}

ENCODINGS = {
    "": "UTF-8",
    "windows-1252": "Western European (Windows-1252, Excel's plain CSV)",
    "windows-1250": "Central European (Windows-1250)",
    "windows-1251": "Cyrillic (Windows-1251)",
    "windows-1253": "Greek (Windows-1253)",
    "windows-1254": "Turkish (Windows-1254)",
    "windows-1255": "Hebrew (Windows-1255)",
    "windows-1256": "Arabic (Windows-1256)",
    "mac-roman": "Western European (Mac)",
    "utf-16": "UTF-16 (Excel's Unicode text)",
    "gb18030": "Simplified Chinese (GB18030)",
    "big5": "Traditional Chinese (Big5)",
    "cp932": "Japanese (Shift JIS)",
    "cp949": "Korean (Windows-949)",
}
_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 100_000
_LINE = re.compile(r"(?!\Z)[^\r\n]*+\r?\n?")
# Two ways to keep a spreadsheet from interpreting text: '=text, as our exports do, and ="0042".
_GUARDED = re.compile(r"'(\s*[=+\-@].*)|=\"([^\"]*)\"", re.DOTALL)

_WORDY = re.compile(r"[^\W_]")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum)(:? ?\d*)|\(\d+ rows? affected\)", re.IGNORECASE)
_MAY_HEAD_EXAMINATIONS = {
    "procedure",
    "procedures",
    "exam",
    "examination",
    "type",
    "test",
    "study",
    "investigation",
}
_TEXTS_COMPARED = 50


def read_sheet(content: bytes, choices: Choices) -> Sheet:
    if len(content) > MOST_BYTES:
        raise UnreadableError(Problem(TOO_LARGE))
    start = content[:1000].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n").lower()
    for pattern, kind in _NOT_TABLES.items():
        if re.match(pattern, start):
            message = f"This file is {kind}. Open it in a spreadsheet, and save it as XLSX or CSV."
            raise UnreadableError(Problem(message))
    sheet = (_read_workbook if content.startswith(_WORKBOOK) else read_csv)(content, choices)
    if not sheet.rows:
        empty = "file" if sheet.is_delimited else "sheet"
        raise UnreadableError(Problem(f"The {empty} is empty."), sheet.sheet_names)
    return sheet


def _read_workbook(content: bytes, choices: Choices) -> Sheet:
    command = [sys.executable, "-P", "-m", f"{__package__}.workbook_cells"]
    try:
        finished = subprocess.run(
            command, input=content, capture_output=True, timeout=sheet.WORKBOOK_S, check=True
        )
    except subprocess.SubprocessError:
        message = (
            "The workbook is damaged, or has values very far from its table. "
            "Copy the table into a new one, or save it as CSV."
        )
        raise UnreadableError(Problem(message)) from None
    answer = json.loads(finished.stdout)
    if "refusal" in answer:
        raise UnreadableError(Problem(answer["refusal"]))
    sheets = answer["sheets"]
    name = _chosen_name(sheets, choices)
    if "refusal" in sheets[name]:
        raise UnreadableError(
            Problem(sheets[name]["refusal"]), list(sheets) if len(sheets) > 1 else []
        )
    return Sheet([(number, cells) for number, cells in sheets[name]["rows"]], name, list(sheets))


def _chosen_name(sheets: dict[str, Any], choices: Choices) -> str:
    listed = ", ".join(map(quoted, sheets))
    if choices.sheet:
        fitting = [name for name in sheets if name_key(name) == name_key(choices.sheet)]
        message = f"There is no sheet {quoted(choices.sheet)}. Choose from {listed}."
    else:
        shown = {name: sheet.get("rows") for name, sheet in sheets.items() if sheet["visible"]}
        tables = [name for name, rows in shown.items() if rows is None or _is_table(rows, choices)]
        fitting = tables or [name for name, rows in shown.items() if rows] or list(sheets)[:1]
        message = f"Several sheets could hold procedures. Choose one of {listed}."
    if len(fitting) != 1:
        raise UnreadableError(Problem(message, remedy=Remedy.SHEET), list(sheets))
    return fitting[0]


def _is_table(rows: list[Any], choices: Choices) -> bool:
    top = rows[: sheet.ROWS_SEARCHED_FOR_HEADER]
    return any(count_fields(cells, choices) > 1 for _, cells in top)


def read_csv(content: bytes, choices: Choices) -> Sheet:
    text = _decoded(content, choices.encoding)
    sample = text[:_SAMPLE_CHARACTERS]
    delimiter = max(_DELIMITERS, key=lambda each: _fit(sample, each, choices))
    return Sheet(rows_within_limits(_rows(text, delimiter)))


def _decoded(content: bytes, encoding: str) -> str:
    try:
        text = content.decode(encoding or "utf-8")
    except LookupError as error:
        message = f"{quoted(encoding)} is not an encoding."
        raise UnreadableError(Problem(message, remedy=Remedy.ENCODING)) from error
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        message = (
            f"The file is not {encoding or 'UTF-8'} text (see line {line}). "
            "Choose its encoding, or save it as CSV UTF-8 or XLSX."
        )
        raise UnreadableError(Problem(message, remedy=Remedy.ENCODING)) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        message = f"Line {line} holds a null character: the file is damaged or in another encoding."
        raise UnreadableError(Problem(message, remedy=Remedy.ENCODING))
    return text.removeprefix("\ufeff")


def _fit(sample: str, delimiter: str, choices: Choices) -> tuple[int, int]:
    """The right delimiter uncovers the most headings, or failing that, the most separators."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        reader = csv.reader(io.StringIO(sample, newline=None), delimiter=delimiter)
        rows.extend(islice(filter(any, reader), sheet.ROWS_SEARCHED_FOR_HEADER))
    fields = max((count_fields(row, choices) for row in rows), default=0)
    return fields, sum(len(row) - 1 for row in rows)


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    separators = 0  # in the row that is being read, which may span lines

    def lines() -> Iterator[str]:
        nonlocal separators
        for line in _LINE.finditer(text):
            separators += text.count(delimiter, *line.span())
            if separators > sheet.SPREADSHEET_COLUMNS:
                raise too_many(sheet.MOST_COLUMNS, "columns")
            yield line[0].rstrip(" \r\n") + "\n"

    # Strict, or an unclosed quotation mark would swallow the rows after it.
    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    number, last_line = 1, 0
    try:
        for cells in reader:
            if reader.line_num > last_line + 1 and _holds_whole_rows(cells, delimiter):
                message = "Two stray quotation marks make one cell of several rows. Remove them."
                raise UnreadableError(Problem(message, number))
            yield [_unguarded(cell.strip()) for cell in cells]
            number, last_line, separators = number + 1, reader.line_num, 0
    except csv.Error as error:
        message = f"A quotation mark is unclosed or misplaced, or a cell is too long ({error})."
        raise UnreadableError(Problem(message, number)) from error


def _holds_whole_rows(cells: list[str], delimiter: str) -> bool:
    """A note's lines hardly ever have just as many separators as the table's rows."""
    per_row = len(cells) - 1
    return per_row > 1 and any(
        0 < cell.count("\n") * per_row == cell.count(delimiter) for cell in cells
    )


def _unguarded(cell: str) -> str:
    if cell.startswith(("'", "=")) and (guarded := _GUARDED.fullmatch(cell)):
        return (guarded[1] or guarded[2]).strip()
    return cell


@dataclass
class Table:
    header_row: int
    columns: list[Column]
    rows: list[Row] = field(default_factory=list)  # each as wide as the header, or wider
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def by_field(self) -> dict[str, Column]:
        return {column.field: column for column in self.columns if column.field}


def find_table(sheet: Sheet, choices: Choices) -> Table:
    position = _header_position(sheet.rows, choices)
    number, headings = sheet.rows[position]
    table = Table(number, map_columns(headings, choices))
    if position:
        table.notes.append(f"The header is row {number}. What stands above it is left out.")
    body = _without_decoration(sheet.rows[position + 1 :], headings, table)
    if len(body) > MOST_ROWS:
        table.problems.append(too_many(MOST_ROWS, "rows").problem)
        return table
    if not body:
        table.problems.append(Problem(f"There are no rows under the header in row {number}."))
    table.problems += _column_problems(table, choices)
    if sheet.is_delimited:
        body = _without_shifted(body, headings, table)
    table.rows = [(number, cells + [""] * (len(headings) - len(cells))) for number, cells in body]
    _find_examinations(table, choices)
    for column in table.by_field.values():
        column.example = next(filter(None, (cells[column.index] for _, cells in table.rows)), "")
    return table


def _header_position(rows: list[Row], choices: Choices) -> int:
    top = [cells for _, cells in rows[: sheet.ROWS_SEARCHED_FOR_HEADER]]
    fits = [count_fields(cells, choices) for cells in top]
    if max(fits) < 2:
        fits = [sum(map(bool, cells)) for cells in top]
    return fits.index(max(fits))


def _column_problems(table: Table, choices: Choices) -> list[Problem]:
    problems = []
    for name in table.by_field:
        rivals = [quoted(column.heading) for column in table.columns if column.field == name]
        if rivals[1:]:
            message = f"{' and '.join(rivals)} are both read as {LABELS[name]}. Choose one."
            problems.append(Problem(message, remedy=Remedy.COLUMN))
    if "reference" not in table.by_field:
        message = f"No column in row {table.header_row} is known to be the reference. Choose it."
        problems.append(Problem(message, remedy=Remedy.COLUMN))
    if "site" not in table.by_field and not choices.site:
        message = "No column is known to be the site. Choose it, or one site for all rows."
        problems.append(Problem(message, remedy=Remedy.SITE))
    return problems


def _find_examinations(table: Table, choices: Choices) -> None:
    """By its values, since "Procedure" may head anything. "Next test" may head them too."""
    unread = [each for each in table.columns if not each.field and each.key not in choices.columns]
    for column in (each for each in unread if each.key in _MAY_HEAD_EXAMINATIONS):
        if EXAMINATION not in table.by_field and _kinds(column, table.rows).keys() - {None}:
            column.recognised = column.field = EXAMINATION
    counting = table.rows
    if main := table.by_field.get(EXAMINATION):
        kind_of = cache(kind_named_in)
        counting = [row for row in counting if kind_of(row[1][main.index]) != OTHER]
    for column in (each for each in unread if not each.field):
        kinds = _kinds(column, counting)
        if kinds[OTHER] and kinds[OTHER] + kinds[COLONOSCOPY] > kinds[None]:
            column.in_doubt = True
            message = (
                f"{quoted(column.heading)} names examinations other than colonoscopy. Choose it "
                f"as the {EXAMINATION} so that their rows do not count, or leave the column out."
            )
            table.problems.append(Problem(message, remedy=Remedy.COLUMN))


def _kinds(column: Column, rows: list[Row]) -> Counter[str | None]:
    texts = Counter(filter(None, (cells[column.index] for _, cells in rows)))
    kinds = Counter[str | None]({None: texts.total()})
    for text, count in texts.most_common(_TEXTS_COMPARED):
        kinds[None] -= count
        kinds[kind_named_in(text)] += count
    return kinds


def _without_decoration(body: list[Row], headings: list[str], table: Table) -> list[Row]:
    """Leaves out only rows that cannot be a procedure, and says so."""
    at = {name: column.index for name, column in table.by_field.items()}
    identifying = [at[name] for name in ("reference", "physician", "performed_on") if name in at]
    kept: list[Row] = []
    left_out: dict[str, list[int]] = {}
    for number, cells in body:
        if not any(map(_WORDY.search, cells)):
            continue
        filled = [cells[index] for index in identifying if index < len(cells) and cells[index]]
        if cells == headings:
            left_out.setdefault("a repeated header", []).append(number)
        elif _TOTAL.fullmatch(next(filter(None, cells))) and all(map(_TOTAL.fullmatch, filled)):
            left_out.setdefault("a total", []).append(number)
        elif not (kept or filled or re.search(r"\d", "".join(cells))) and _is_units(cells, at):
            left_out.setdefault("a line of units", []).append(number)
        else:
            kept.append((number, cells))
    table.notes += [f"Left out as {kind}: {listed(rows)}." for kind, rows in left_out.items()]
    return kept


def _is_units(cells: list[str], at: dict[str, int]) -> bool:
    """Seconds are not among them, or they would be read as minutes."""
    units = {"", "n", "count", "years", "y", "min", "minutes", "mm:ss", "points", "score"}
    return all(cells[i].strip("()[]-").lower() in units for i in at.values() if i < len(cells))


def _without_shifted(body: list[Row], headings: list[str], table: Table) -> list[Row]:
    """One separator too many, as in an unquoted 7,5, moves every later value to a wrong column."""
    named = max(index for index, heading in enumerate(headings, 1) if heading)
    widths = Counter(len(cells) for _, cells in body).most_common(1)
    usual = max([len(headings), *(width for width, _ in widths)])
    kept, short = [], []
    for number, cells in body:
        if len(cells) > usual or any(cells[len(headings) :]):
            message = (
                f"It has {len(cells)} cells, and the header has {len(headings)}. "
                "Put quotation marks around a value that holds the separator."
            )
            table.problems.append(Problem(message, number))
            continue
        if len(cells) < named:
            short.append(number)
        kept.append((number, cells))
    if short:
        table.notes.append(f"Shorter than the header, so read as ending empty: {listed(short)}.")
    return kept


def listed(rows: list[int]) -> str:
    more = f" and {len(rows) - 5:,} more" if rows[5:] else ""
    return f"row{'s' if rows[1:] else ''} {', '.join(map(str, rows[:5]))}{more}"
