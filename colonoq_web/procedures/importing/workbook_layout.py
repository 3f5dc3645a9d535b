"""What a workbook shows beyond its values: number formats and merged cells.

calamine gives no formats, and they hold the leading zeros of references.
"""

import io
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from xml.etree.ElementTree import Element, iterparse, parse
from xml.parsers import expat
from zipfile import ZipFile

from colonoq_web.procedures.importing import limits
from colonoq_web.procedures.importing.sheet import too_many

Place = tuple[int, int]  # a row and a column, from 0

_ADDRESS = re.compile(r"\$?([A-Z]+)\$?(\d+)", re.IGNORECASE)
# Of the formats that XLSX gives by number alone, these are the ones that change a cell's text.
_BUILT_IN_FORMATS = {"2": "0.00", "18": "h:mm AM/PM", "19": "h:mm:ss AM/PM", "20": "h:mm"}
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


@dataclass
class Layout:
    formats: dict[Place, str] = field(default_factory=dict)
    merged: list[tuple[Place, int]] = field(default_factory=list)  # its first cell and last row


def xlsx_layouts(archive: ZipFile) -> dict[str, Layout]:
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
            parser, layout = expat.ParserCreate(), Layout()
            parser.StartElementHandler = _xlsx_noter(layout, formats)
            parser.ParseFile(xml)
        layouts[sheet.attrib["name"]] = layout
    return layouts


def _xlsx_noter(layout: Layout, formats: dict[str, str]) -> Callable[[str, dict[str, str]], None]:
    row, column, code = -1, -1, None

    def note(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, code
        tag = tag.rpartition(":")[2]
        if tag == "c":
            address = attributes.get("r")
            column = _column(address.rstrip("0123456789")) if address else column + 1
            code = formats.get(attributes.get("s", "0"))
            if column >= limits.SPREADSHEET_COLUMNS:
                raise too_many(limits.MOST_COLUMNS, "columns")
        elif tag == "v" and code:
            layout.formats[row, column] = code
        elif tag == "row":
            row, column = int(attributes.get("r", row + 2)) - 1, -1
        elif tag == "mergeCell":
            corners = _ADDRESS.findall(attributes["ref"])
            first = (int(corners[0][1]) - 1, _column(corners[0][0]))
            layout.merged.append((first, int(corners[-1][1]) - 1))

    return note


@cache
def _column(letters: str) -> int:
    return 26 * (_column(letters[:-1]) + 1) + ord(letters[-1].upper()) - ord("A") if letters else -1


def xls_layouts(content: bytes) -> dict[str, Layout]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    codes = [book.format_map[style.format_key].format_str for style in book.xf_list]
    return {
        sheet.name: Layout(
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


def ods_layouts(archive: ZipFile) -> dict[str, Layout]:
    layouts = {}
    layout, row = Layout(), 0
    for event, element in iterparse(archive.open("content.xml"), ("start", "end")):
        if (event, element.tag) == ("start", f"{_TABLE}table"):
            layout, row = Layout(), 0
            layouts[element.attrib[f"{_TABLE}name"]] = layout
        elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
            rows, column = range(row, row + _count(element, "rows-repeated")), 0
            for cell in element:
                columns = range(column, column + _count(cell, "columns-repeated"))
                if code := _ods_format(cell):
                    layout.formats |= {(down, across): code for down in rows for across in columns}
                if (spanned := _count(cell, "rows-spanned")) > 1:
                    layout.merged.append(((row, column), row + spanned - 1))
                column = columns.stop
            row = rows.stop
            element.clear()
    return layouts


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _ods_format(cell: Element) -> str:
    """ODS keeps each cell's text as it is shown. This is a format that would show it so."""
    shown = cell.findtext("{*}p", "")
    if clock := re.fullmatch(r"(\d+):(\d\d)", shown):
        as_hours = f"PT{int(clock[1]):02}H{clock[2]}M00S"
        return "h:mm" if cell.get(f"{_OFFICE}time-value") == as_hours else ""
    value = cell.get(f"{_OFFICE}value")
    if shown == value or re.sub(r"[^\d.,]", "", shown).lstrip("0") != value:
        return ""
    return "".join("0" if each.isdigit() else f"\\{each}" for each in shown)
