import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from colonoq_web.procedures.importing import limits
from colonoq_web.procedures.importing.choices import Choices
from colonoq_web.procedures.importing.columns import count_fields
from colonoq_web.procedures.importing.problems import Problem, Remedy, UnreadableError, quoted
from colonoq_web.procedures.importing.sheet import Sheet, rows_within_limits, too_many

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
        rows.extend(islice(filter(any, reader), limits.ROWS_SEARCHED_FOR_HEADER))
    fields = max((count_fields(row, choices) for row in rows), default=0)
    return fields, sum(len(row) - 1 for row in rows)


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    separators = 0  # in the row that is being read, which may span lines

    def lines() -> Iterator[str]:
        nonlocal separators
        for line in _LINE.finditer(text):
            separators += text.count(delimiter, *line.span())
            if separators > limits.SPREADSHEET_COLUMNS:
                raise too_many(limits.MOST_COLUMNS, "columns")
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
