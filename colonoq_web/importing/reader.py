"""The one reader of tables, whatever their kind.

`read_sheet` turns a file into rows of text. The content tells its format, since endings are often
wrong. `find_table` finds the header by a kind's fields, and the rows among titles and totals.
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
from functools import cache, partial
from itertools import islice
from typing import Any

from colonoq_web.accounts.names import name_key
from colonoq_web.importing.columns import (
    IS,
    Choices,
    Column,
    Fields,
    Headings,
    count_fields,
    heading_key,
    map_columns,
)
from colonoq_web.importing.sheet import (
    MOST_BYTES,
    MOST_COLUMNS,
    MOST_ROWS,
    ROWS_SEARCHED_FOR_HEADER,
    SPREADSHEET_COLUMNS,
    TOO_LARGE,
    Problem,
    Remedy,
    Row,
    Sheet,
    UnreadableError,
    listed,
    quoted,
    rows_within_limits,
    too_many,
)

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

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # XLSX or ODS; XLS
_WORKBOOK_PATIENCE_S = 120
# Many report writers give these the ending .xls.
_NOT_TABLES = {
    rb"<(!doctype|!--|html|head|meta|body|style|table|div)\b|mime-version:": "a web page",
    rb"<\?xml|<workbook": "a web page or XML",
    rb"%pdf-": "a PDF",
}

_DELIMITERS = ",;\t|"
_CHARACTERS_TRIED = 100_000  # with each delimiter
_LINE = re.compile(r"(?!\Z)[^\r\n]*+\r?\n?")
# Two ways to keep a spreadsheet from interpreting text: '=text, as our exports do, and ="0042".
_GUARDED = re.compile(r"'(\s*[=+\-@].*)|=\"([^\"]*)\"", re.DOTALL)

_WORDY = re.compile(r"[^\W_]")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum)(:? ?\d*)|\(\d+ rows? affected\)", re.IGNORECASE)


@dataclass
class Table:
    """A sheet's header and rows. Each later step adds its problems and notes here."""

    header_row: int = 0
    columns: list[Column] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)  # each as wide as the header, or wider
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sheet_name: str = ""  # if the workbook has other sheets
    fields: Fields = field(default_factory=lambda: Fields({}))  # that its columns may be
    date_order: str = ""  # once its dates have shown one

    @property
    def by_field(self) -> dict[str, Column]:
        return {column.field: column for column in self.columns if column.field}

    def refuse(self, row: int, name: str, message: str, remedy: Remedy | None = None) -> None:
        """Adds a problem with this row's value of a field."""
        column = self.by_field.get(name)
        self.problems.append(Problem(message, row, column.heading if column else "", remedy))


def read_sheet(content: bytes, known: Headings, choices: Choices) -> Sheet:
    """The known headings tell a CSV file's delimiter, and which of a workbook's sheets is meant."""
    if len(content) > MOST_BYTES:
        raise UnreadableError(Problem(TOO_LARGE))
    start = content[:1000].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n").lower()
    for pattern, what in _NOT_TABLES.items():
        if re.match(pattern, start):
            message = f"This file is {what}. Open it in a spreadsheet, and save it as XLSX or CSV."
            raise UnreadableError(Problem(message))
    if content.startswith(_WORKBOOK):
        sheet = _read_workbook(content, choices.sheet, choices.headings(known))
    else:
        sheet = _read_csv(_decoded(content, choices.encoding), choices.headings(known))
    if not sheet.rows:
        empty = "file" if sheet.is_delimited else "sheet"
        raise UnreadableError(Problem(f"The {empty} is empty."), sheet.sheet_names)
    return sheet


def find_table(sheet: Sheet, fields: Fields, choices: Choices) -> Table:
    """With strict fields, this raises UnreadableError at the first thing that is out of place."""
    position = header_position(sheet, fields, choices) if sheet.header is None else sheet.header
    (number, header), body = sheet.rows[position], sheet.rows[position + 1 :]
    table = Table(number, map_columns(header, fields, choices), fields=fields)
    table.sheet_name = sheet.name if sheet.sheet_names[1:] else ""
    if fields.strict:
        body = _strictly(body, header, table, fields)
    else:
        if position:
            table.notes.append(f"The header is row {number}. What stands above it is left out.")
        body = _without_decoration(body, header, table, fields)
        if len(body) > MOST_ROWS:
            table.problems.append(too_many(MOST_ROWS, "rows").problem)
            return table
        if not body:
            message = f"There are no rows under the header in row {number}."
            table.problems.append(Problem(message, remedy=Remedy.NO_ROWS))
        table.problems += _column_problems(table, fields, choices)
        if sheet.is_delimited:
            body = _without_shifted(body, header, table)
    table.rows = [(number, cells + [""] * (len(header) - len(cells))) for number, cells in body]
    _apply_filters(table, choices.filters)
    return table


def _apply_filters(table: Table, filters: list[list[str]]) -> None:
    """A row stays if it has one of the texts that a column must have, and none that it must not."""
    texts: dict[tuple[str, str], set[str]] = {}
    for heading, comparison, text in filters:
        texts.setdefault((heading_key(heading), comparison), set()).add(name_key(text))
    columns, before = {column.key: column for column in table.columns}, len(table.rows)
    for heading in {each[0] for each in filters if heading_key(each[0]) not in columns}:
        message = f"Rows are filtered by {quoted(heading)}, but the file has no such column."
        table.problems.append(Problem(message))
    for (key, comparison), given in texts.items():
        if column := columns.get(key):
            fits = cache(lambda cell, given=given: name_key(cell) in given)
            wanted = comparison == IS
            table.rows = [row for row in table.rows if fits(row[1][column.index]) == wanted]
    if filters:
        table.notes.append(f"Rows left out by the filters: {before - len(table.rows):,}.")


def _read_workbook(content: bytes, chosen: str, headings: Headings) -> Sheet:
    command = [sys.executable, "-P", "-m", f"{__package__}.workbook"]
    try:
        finished = subprocess.run(
            command, input=content, capture_output=True, timeout=_WORKBOOK_PATIENCE_S, check=True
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
    name = _chosen_name(sheets, chosen, headings)
    if "refusal" in sheets[name]:
        raise UnreadableError(
            Problem(sheets[name]["refusal"]), list(sheets) if len(sheets) > 1 else []
        )
    return Sheet([(number, cells) for number, cells in sheets[name]["rows"]], name, list(sheets))


def _chosen_name(sheets: dict[str, Any], chosen: str, headings: Headings) -> str:
    names = ", ".join(map(quoted, sheets))
    if chosen:
        fitting = [name for name in sheets if name_key(name) == name_key(chosen)]
        message = f"There is no sheet {quoted(chosen)}. Choose from {names}."
    else:
        shown = {name: sheet.get("rows") for name, sheet in sheets.items() if sheet["visible"]}
        tables = [name for name, rows in shown.items() if rows is None or _is_table(rows, headings)]
        fitting = tables or [name for name, rows in shown.items() if rows] or list(sheets)[:1]
        message = f"Several sheets could hold procedures. Choose one of {names}."
    if len(fitting) != 1:
        raise UnreadableError(Problem(message, remedy=Remedy.SHEET), list(sheets))
    return fitting[0]


def _is_table(rows: list[Row], headings: Headings) -> bool:
    return any(count_fields(cells, headings) > 1 for _, cells in rows[:ROWS_SEARCHED_FOR_HEADER])


def _read_csv(text: str, headings: Headings) -> Sheet:
    delimiter = max(_DELIMITERS, key=partial(_delimiter_fit, text[:_CHARACTERS_TRIED], headings))
    return Sheet(rows_within_limits(_csv_rows(text, delimiter)))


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


def _delimiter_fit(start: str, headings: Headings, delimiter: str) -> tuple[int, int]:
    """The right delimiter uncovers the most headings, or failing that, the most separators."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        reader = csv.reader(io.StringIO(start, newline=None), delimiter=delimiter)
        rows.extend(islice(filter(any, reader), ROWS_SEARCHED_FOR_HEADER))
    fields = max((count_fields(row, headings) for row in rows), default=0)
    return fields, sum(len(row) - 1 for row in rows)


def _csv_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    separators = 0  # in the row that is being read, which may span lines

    def lines() -> Iterator[str]:
        nonlocal separators
        for line in _LINE.finditer(text):
            separators += text.count(delimiter, *line.span())
            if separators > SPREADSHEET_COLUMNS:
                raise too_many(MOST_COLUMNS, "columns")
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


def header_position(sheet: Sheet, fields: Fields, choices: Choices) -> int:
    top = [cells for _, cells in sheet.rows[:ROWS_SEARCHED_FOR_HEADER]]
    headings = choices.headings(fields.headings)
    if fields.strict:
        for position, cells in enumerate(top):
            if {headings.get(heading_key(cell)) for cell in cells}.issuperset(fields.required):
                return position
        raise UnreadableError(Problem(f"No row has the headings {', '.join(fields.required)}."))
    fits = [count_fields(cells, headings) for cells in top]
    if max(fits) < 2:
        fits = [sum(map(bool, cells)) for cells in top]
    return fits.index(max(fits))


def _strictly(body: list[Row], header: list[str], table: Table, fields: Fields) -> list[Row]:
    """Every row but a repeated header."""
    names = [fields.headings.get(heading_key(cell)) for cell in header]
    if twice := [name for name in names if name and names.count(name) > 1]:
        message = f"Two columns are read as {twice[0]}. Remove one."
        raise UnreadableError(Problem(message, table.header_row))
    for number, cells in body:
        if any(cells[len(header) :]):
            message = "It has more cells than the header. Quote a value that holds the separator."
            raise UnreadableError(Problem(message, number))
    if not (kept := [row for row in body if row[1] != header]):
        raise UnreadableError(Problem("There are no rows under the header."))
    return kept


def _column_problems(table: Table, fields: Fields, choices: Choices) -> list[Problem]:
    problems = []
    for name in table.by_field:
        rivals = [quoted(column.heading) for column in table.columns if column.field == name]
        if rivals[1:]:
            message = f"{' and '.join(rivals)} are both read as {fields[name].label}. Choose one."
            problems.append(Problem(message, remedy=Remedy.COLUMN))
    if "reference" in fields.required and "reference" not in table.by_field:
        message = f"No column in row {table.header_row} is known to be the reference. Choose it."
        problems.append(Problem(message, remedy=Remedy.COLUMN))
    if "site" not in table.by_field and not choices.site:
        message = "No column is known to be the site. Choose it, or one site for all rows."
        problems.append(Problem(message, remedy=Remedy.SITE))
    return problems


def _without_decoration(
    body: list[Row], header: list[str], table: Table, fields: Fields
) -> list[Row]:
    """Leaves out rules, repeated headers, totals and a line of units, and says so."""
    at = {name: column.index for name, column in table.by_field.items()}
    # A total may name its site.
    identifying = [at[name] for name in fields.required if name in at and name != "site"]
    kept: list[Row] = []
    left_out: dict[str, list[int]] = {}
    for number, cells in body:
        if not any(map(_WORDY.search, cells)):
            continue
        filled = [cells[index] for index in identifying if index < len(cells) and cells[index]]
        if cells == header:
            left_out.setdefault("a repeated header", []).append(number)
        elif _TOTAL.fullmatch(next(filter(None, cells))) and all(map(_TOTAL.fullmatch, filled)):
            left_out.setdefault("a total", []).append(number)
        elif not (kept or filled or re.search(r"\d", "".join(cells))) and _is_units(cells, at):
            left_out.setdefault("a line of units", []).append(number)
        else:
            kept.append((number, cells))
    table.notes += [f"Left out as {what}: {listed(rows)}." for what, rows in left_out.items()]
    return kept


def _is_units(cells: list[str], at: dict[str, int]) -> bool:
    """Seconds are not among them, or they would be read as minutes."""
    units = {"", "n", "count", "years", "y", "min", "minutes", "mm:ss", "points", "score"}
    return all(cells[i].strip("()[]-").lower() in units for i in at.values() if i < len(cells))


def _without_shifted(body: list[Row], header: list[str], table: Table) -> list[Row]:
    """One separator too many, as in an unquoted 7,5, moves every later value to a wrong column."""
    named = max(index for index, heading in enumerate(header, 1) if heading)
    widths = Counter(len(cells) for _, cells in body).most_common(1)
    usual = max([len(header), *(width for width, _ in widths)])
    kept, short = [], []
    for number, cells in body:
        if len(cells) > usual or any(cells[len(header) :]):
            message = (
                f"It has {len(cells)} cells, and the header has {len(header)}. "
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
