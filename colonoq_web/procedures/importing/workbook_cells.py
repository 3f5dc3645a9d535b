"""A workbook's sheets, with each cell as the text that means what the spreadsheet shows.

This runs as a process of its own, with the file on standard input and JSON on standard output.
calamine holds a sheet as one rectangle, so a few kilobytes can ask it for gigabytes.
"""

import io
import json
import re
import resource
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time, timedelta
from functools import lru_cache
from typing import Any
from zipfile import ZipFile, is_zipfile

import python_calamine as calamine

from colonoq_web.procedures.importing import limits
from colonoq_web.procedures.importing.problems import Problem, UnreadableError
from colonoq_web.procedures.importing.sheet import rows_within_limits, too_many
from colonoq_web.procedures.importing.workbook_layout import (
    Layout,
    ods_layouts,
    xls_layouts,
    xlsx_layouts,
)

_EXACT_BELOW = 10**15  # Excel keeps 15 digits.
_PADDED_FORMAT = re.compile(r'(?:"[^"]*"|\\.|[0\-/ ])+')
# Outside literal text: a locale or colour, space for alignment, and digits that may be absent.
_IDLE_IN_A_FORMAT = re.compile(r'("[^"]*"|\\.)|\[[^]]*]|_.|#+(?=0)')
_FORMAT_PIECE = re.compile(r'"([^"]*)"|\\(.)|(0)|(.)')


def main() -> None:
    with suppress(ValueError):  # The limit is lower already, or this system has none.
        resource.setrlimit(resource.RLIMIT_AS, (limits.WORKBOOK_MEMORY_BYTES,) * 2)
    answer: dict[str, Any]
    try:
        answer = {"sheets": _sheets(sys.stdin.buffer.read())}
    except UnreadableError as error:
        answer = {"refusal": str(error)}
    except calamine.PasswordError:
        answer = {"refusal": "The workbook has a password. Save it without one."}
    sys.stdout.write(json.dumps(answer))


def _sheets(content: bytes) -> dict[str, dict[str, Any]]:
    """By name: whether it is `visible`, and its `rows` or the `refusal` of them."""
    zipped = _zipped_layouts(ZipFile(file)) if is_zipfile(file := io.BytesIO(content)) else None
    workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    layouts = xls_layouts(content) if zipped is None else zipped
    sheets: dict[str, dict[str, Any]] = {}
    for each in workbook.sheets_metadata:
        if each.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        sheet = sheets[each.name] = {"visible": each.visible == calamine.SheetVisibleEnum.Visible}
        try:
            cells = workbook.get_sheet_by_name(each.name, load_merged_cells=False)
            sheet["rows"] = rows_within_limits(_rows(cells, layouts[each.name]))
        except UnreadableError as error:
            sheet["refusal"] = str(error)
    return sheets


def _zipped_layouts(archive: ZipFile) -> dict[str, Layout]:
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > (most := limits.MOST_UNPACKED_MEGABYTES) * 1_000_000:
        message = (
            f"The workbook unpacks to more than {most} MB. Save the table as CSV, or split it."
        )
        raise UnreadableError(Problem(message))
    if "xl/workbook.bin" in archive.namelist():
        raise UnreadableError(Problem("This is a binary workbook (XLSB). Save it as XLSX."))
    return (ods_layouts if "content.xml" in archive.namelist() else xlsx_layouts)(archive)


def _rows(sheet: calamine.CalamineSheet, layout: Layout) -> Iterator[list[str]]:
    """A merged cell's value holds in each of its rows that has anything else in it."""
    if sheet.start is None or sheet.end is None:
        return
    if sheet.end[1] >= limits.MOST_COLUMNS:
        raise too_many(limits.MOST_COLUMNS, "columns")
    left, beginning = sheet.start[1], defaultdict(list)
    for (row, column), last_row in layout.merged:
        if column <= sheet.end[1]:
            beginning[row].append((column, last_row))
    merged: dict[int, tuple[int, str]] = {}
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for row, values in enumerate(rows):
        if values.count("") == len(values):
            yield []
            continue
        texts = [""] * left + [
            _text(value, layout.formats.get((row, column), ""))
            for column, value in enumerate(values, left)
        ]
        for column, (last_row, text) in merged.items():
            if row <= last_row:
                texts[column] = text
        merged |= {column: (last_row, texts[column]) for column, last_row in beginning.get(row, ())}
        yield texts


def _text(value: Any, number_format: str) -> str:
    if isinstance(value, str | bool):
        return str(value).strip()
    if isinstance(value, calamine.CellError):
        return value.value
    if isinstance(value, date):
        return value.isoformat()[:10]
    if isinstance(value, time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second) + timedelta(
            microseconds=value.microsecond
        )
    if isinstance(value, timedelta):
        return _clock(value, number_format)
    if abs(value) >= _EXACT_BELOW:
        return f"{value:E}"
    if value % 1:
        return _with_decimals(value, number_format)
    return _padded(int(value), number_format if value >= 0 else "")


def _clock(duration: timedelta, number_format: str) -> str:
    """Excel stores a typed 8:30 as hours and minutes. It shows 8:30, and so that is the text."""
    minutes, seconds = divmod(round(duration.total_seconds(), 3), 60)
    clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
    shown = re.sub(r"\[\$.*?]", "", number_format.lower())
    if "am/pm" in shown:
        return f"{clock} o'clock"
    if not seconds and "h" in shown and "s" not in shown:
        return clock
    return f"{clock}:{seconds:06.3f}".removesuffix(".000")


def _with_decimals(number: float, number_format: str) -> str:
    """2025.1 in the format 0.00 is 2025.10. No digit is ever rounded away."""
    fixed = re.fullmatch(r"0\.(0+)", number_format)
    shown = f"{number:.{len(fixed[1])}f}" if fixed else str(number)
    return shown if float(shown) == number else str(number)


def _padded(number: int, number_format: str) -> str:
    """42 in the format 0000 is 0042, and in "C-"0000 it is C-0042."""
    if not (pieces := _padding_pieces(number_format)):
        return str(number)
    places = pieces.count(None)
    digits = str(number).zfill(places)
    first = len(digits) - places + 1  # The first place takes any digits beyond the format's.
    filling = iter([digits[:first], *digits[first:]])
    return "".join(next(filling) if piece is None else piece for piece in pieces).strip()


@lru_cache(maxsize=256)
def _padding_pieces(number_format: str) -> tuple[str | None, ...]:
    """A format's literal texts, with None for each digit. Empty for other kinds of format."""
    positive = _IDLE_IN_A_FORMAT.sub(r"\1", number_format.partition(";")[0]).replace("General", "0")
    if not _PADDED_FORMAT.fullmatch(positive):
        return ()
    found = _FORMAT_PIECE.findall(positive)
    pieces = tuple(None if zero else text + escaped + sign for text, escaped, zero, sign in found)
    return pieces if None in pieces else ()


if __name__ == "__main__":
    main()
