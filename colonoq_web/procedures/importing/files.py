"""A file's table, whatever its format. The content decides, since endings are often wrong."""

import json
import re
import subprocess
import sys
from typing import Any

from colonoq_web.accounts.names import name_key
from colonoq_web.procedures.importing import limits
from colonoq_web.procedures.importing.choices import Choices
from colonoq_web.procedures.importing.columns import count_fields
from colonoq_web.procedures.importing.csv_file import read_csv
from colonoq_web.procedures.importing.problems import Problem, Remedy, UnreadableError, quoted
from colonoq_web.procedures.importing.sheet import Sheet

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # XLSX or ODS; XLS
# Many report writers give these the ending .xls.
_NOT_TABLES = {
    rb"<(!doctype|!--|html|head|meta|body|style|table|div)\b|mime-version:": "a web page",
    rb"<\?xml|<workbook": "a web page or XML",
    rb"%pdf-": "a PDF",
}


def read_sheet(content: bytes, choices: Choices) -> Sheet:
    if len(content) > limits.MOST_BYTES:
        raise UnreadableError(Problem(limits.TOO_LARGE))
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
            command, input=content, capture_output=True, timeout=limits.WORKBOOK_S, check=True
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
    top = rows[: limits.ROWS_SEARCHED_FOR_HEADER]
    return any(count_fields(cells, choices) > 1 for _, cells in top)
