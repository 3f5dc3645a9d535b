"""Reading a workbook (XLSX, XLS or ODS), with each cell as the text that the spreadsheet shows.

calamine reads the values. It gives no number formats, which hold the leading zeros of references,
so those and the merged cells are read here, as a sheet's layout.

This runs as a process of its own, without Django: the file comes on standard input, and JSON goes
to standard output. calamine holds a sheet as one rectangle, so a few kilobytes can ask it for
gigabytes.
"""

import io
import json
import posixpath
import re
import resource
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from functools import cache, lru_cache
from typing import Any
from xml.etree.ElementTree import Element, iterparse, parse
from xml.parsers import expat
from zipfile import ZipFile, is_zipfile

import python_calamine as calamine

from colonoq_web.importing.sheet import (
    MOST_COLUMNS,
    MOST_UNPACKED_MEGABYTES,
    SPREADSHEET_COLUMNS,
    Problem,
    UnreadableError,
    rows_within_limits,
    too_many,
)

_MOST_MEMORY_BYTES = 1_500_000_000

_EXACT_BELOW = 10**15  # Excel keeps 15 digits.
_PADDED_FORMAT = re.compile(r'(?:"[^"]*"|\\.|[0\-/ ])+')
# Outside literal text: a locale or colour, space for alignment, and digits that may be absent.
_IDLE_IN_A_FORMAT = re.compile(r'("[^"]*"|\\.)|\[[^]]*]|_.|#+(?=0)')
_FORMAT_PIECE = re.compile(r'"([^"]*)"|\\(.)|(0)|(.)')

_XLSX_ADDRESS = re.compile(r"\$?([A-Z]+)\$?(\d+)", re.IGNORECASE)
# Of the formats that XLSX gives by number alone, these are the ones that change a cell's text.
_BUILT_IN_FORMATS = {"2": "0.00", "18": "h:mm AM/PM", "19": "h:mm:ss AM/PM", "20": "h:mm"}
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"

_Place = tuple[int, int]  # a row and a column, from 0


@dataclass
class _Layout:
    formats: dict[_Place, str] = field(default_factory=dict)
    merged: list[tuple[_Place, int]] = field(default_factory=list)  # its first cell and last row


def main() -> None:
    with suppress(ValueError):  # The limit is lower already, or this system has none.
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY_BYTES,) * 2)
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
    layouts = _xls_layouts(content) if zipped is None else zipped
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


def _rows(sheet: calamine.CalamineSheet, layout: _Layout) -> Iterator[list[str]]:
    """A merged cell's value holds in each of its rows that has anything else in it."""
    if sheet.start is None or sheet.end is None:
        return
    if sheet.end[1] >= MOST_COLUMNS:
        raise too_many(MOST_COLUMNS, "columns")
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
    if isinstance(value, datetime) and value.time() != time():
        return (value + timedelta(seconds=0.5)).isoformat(" ", "seconds")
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
        return f"{clock}:{int(seconds):02} o'clock" if seconds else f"{clock} o'clock"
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


def _zipped_layouts(archive: ZipFile) -> dict[str, _Layout]:
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > (most := MOST_UNPACKED_MEGABYTES) * 1_000_000:
        message = (
            f"The workbook unpacks to more than {most} MB. Save the table as CSV, or split it."
        )
        raise UnreadableError(Problem(message))
    if "xl/workbook.bin" in archive.namelist():
        raise UnreadableError(Problem("This is a binary workbook (XLSB). Save it as XLSX."))
    return (_ods_layouts if "content.xml" in archive.namelist() else _xlsx_layouts)(archive)


def _xlsx_layouts(archive: ZipFile) -> dict[str, _Layout]:
    """Tags go by their local names, which Strict Open XML shares with the usual kind."""
    names = {f"/{name}".replace("\\", "/").lower(): name for name in archive.namelist()}

    def part(target: str) -> str:
        return names.get(posixpath.join("/xl", target).lower(), "")

    def elements(target: str, path: str) -> list[Element]:
        return parse(archive.open(name)).findall(path) if (name := part(target)) else []

    codes = _BUILT_IN_FORMATS | {
        each.attrib["numFmtId"]: each.attrib["formatCode"]
        for each in elements("styles.xml", "{*}numFmts/*")
    }
    styles = [
        codes.get(each.get("numFmtId", "")) for each in elements("styles.xml", "{*}cellXfs/*")
    ]
    formats = {str(number): code for number, code in enumerate(styles) if code}
    targets = {
        each.get("Id"): each.attrib["Target"] for each in elements("_rels/workbook.xml.rels", "*")
    }
    layouts = {}
    for sheet in elements("workbook.xml", "{*}sheets/*"):
        link = next(value for name, value in sheet.items() if name.endswith("}id"))
        with archive.open(part(targets[link])) as xml:
            parser, layout = expat.ParserCreate(), _Layout()
            parser.StartElementHandler = _xlsx_noter(layout, formats)
            parser.ParseFile(xml)
        layouts[sheet.attrib["name"]] = layout
    return layouts


def _xlsx_noter(layout: _Layout, formats: dict[str, str]) -> Callable[[str, dict[str, str]], None]:
    row, column, code = -1, -1, None

    def note(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, code
        tag = tag.rpartition(":")[2]
        if tag == "c":
            address = attributes.get("r")
            column = _column_index(address.rstrip("0123456789")) if address else column + 1
            code = formats.get(attributes.get("s", "0"))
            if column >= SPREADSHEET_COLUMNS:
                raise too_many(MOST_COLUMNS, "columns")
        elif tag == "v" and code:
            layout.formats[row, column] = code
        elif tag == "row":
            row, column = int(attributes.get("r", row + 2)) - 1, -1
        elif tag == "mergeCell":
            corners = _XLSX_ADDRESS.findall(attributes["ref"])
            first = (int(corners[0][1]) - 1, _column_index(corners[0][0]))
            layout.merged.append((first, int(corners[-1][1]) - 1))

    return note


@cache
def _column_index(letters: str) -> int:
    return (
        26 * (_column_index(letters[:-1]) + 1) + ord(letters[-1].upper()) - ord("A")
        if letters
        else -1
    )


def _xls_layouts(content: bytes) -> dict[str, _Layout]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    codes = [book.format_map[style.format_key].format_str for style in book.xf_list]
    return {
        sheet.name: _Layout(
            {
                (row, column): codes[sheet.cell_xf_index(row, column)]
                for row in range(sheet.nrows)
                for column, kind in enumerate(sheet.row_types(row))
                if kind in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE)
            },
            [((top, left), bottom - 1) for top, bottom, left, _ in sheet.merged_cells],
        )
        for sheet in book.sheets()
    }


def _ods_layouts(archive: ZipFile) -> dict[str, _Layout]:
    layouts = {}
    layout, row = _Layout(), 0
    for event, element in iterparse(archive.open("content.xml"), ("start", "end")):
        if (event, element.tag) == ("start", f"{_ODS_TABLE}table"):
            layout, row = _Layout(), 0
            layouts[element.attrib[f"{_ODS_TABLE}name"]] = layout
        elif (event, element.tag) == ("end", f"{_ODS_TABLE}table-row"):
            rows, column = range(row, row + _ods_count(element, "rows-repeated")), 0
            for cell in element:
                columns = range(column, column + _ods_count(cell, "columns-repeated"))
                if code := _ods_format(cell):
                    layout.formats |= {(down, across): code for down in rows for across in columns}
                if (spanned := _ods_count(cell, "rows-spanned")) > 1:
                    layout.merged.append(((row, column), row + spanned - 1))
                column = columns.stop
            row = rows.stop
            element.clear()
    return layouts


def _ods_count(element: Element, what: str) -> int:
    return int(element.get(f"{_ODS_TABLE}number-{what}", 1))


def _ods_format(cell: Element) -> str:
    """ODS keeps each cell's text as it is shown. This is a format that would show it so."""
    shown = cell.findtext("{*}p", "")
    if clock := re.fullmatch(r"(\d+):(\d\d)", shown):
        as_hours = f"PT{int(clock[1]):02}H{clock[2]}M00S"
        return "h:mm" if cell.get(f"{_ODS_OFFICE}time-value") == as_hours else ""
    value = cell.get(f"{_ODS_OFFICE}value")
    if shown == value or re.sub(r"[^\d.,]", "", shown).lstrip("0") != value:
        return ""
    return "".join("0" if each.isdigit() else f"\\{each}" for each in shown)


if __name__ == "__main__":
    main()
