"""A file's rows as text, whatever its format; the limits on them; and what can be wrong with them.

It must not import Django, since the process that reads workbooks uses it too.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

# docs/managers/importing.md states these limits.
MOST_MEGABYTES = 50
MOST_BYTES = MOST_MEGABYTES * 1_000_000
MOST_UNPACKED_MEGABYTES = 200
MOST_ROWS = 200_000
MOST_COLUMNS = 200
_MOST_CELLS = 10_000_000
ROWS_SEARCHED_FOR_HEADER = 30
# A spreadsheet may save empty rows and columns up to its own edges.
_SPREADSHEET_ROWS, SPREADSHEET_COLUMNS = 2**20, 2**14

TOO_LARGE = f"The file is larger than {MOST_MEGABYTES} MB. Split it, and import each part."

Row = tuple[int, list[str]]  # its number in the file, and its cells


@dataclass
class Sheet:
    rows: list[Row]  # without the empty ones
    name: str = ""  # in a workbook
    sheet_names: list[str] = field(default_factory=list)
    header: int | None = None  # its place in `rows`, if it has been found before the kind is known

    @property
    def is_delimited(self) -> bool:
        return not self.sheet_names


class Remedy(Enum):
    """The choice that can solve a problem without a change to the file."""

    ENCODING = auto()
    SHEET = auto()
    DATE_ORDER = auto()
    COLUMN = auto()
    VALUE = auto()
    SITE = auto()
    EMPTY_COUNTS = auto()
    UNIT = auto()
    NEW_SITE = auto()
    NAMESAKE = auto()
    PHYSICIAN_AND_DATE = auto()
    KIND = auto()
    PATIENTS = auto()
    NO_ROWS = auto()  # none is needed, if the file is a quiet night's


@dataclass(frozen=True, slots=True)
class Problem:
    message: str
    row: int | None = None  # as a spreadsheet numbers it
    column: str = ""  # the file's own heading
    remedy: Remedy | None = None

    def __str__(self) -> str:
        if self.row is None:
            return self.message
        column = f", column {quoted(self.column)}" if self.column else ""
        return f"Row {self.row}{column}: {self.message}"


class UnreadableError(Exception):
    """The file yields no table, so there is no plan to show."""

    def __init__(self, problem: Problem, sheet_names: list[str] | None = None) -> None:
        super().__init__(str(problem))
        self.problem = problem
        self.sheet_names = sheet_names or []


def rows_within_limits(rows: Iterable[list[str]]) -> list[Row]:
    kept: list[Row] = []
    cell_count = 0
    for number, cells in enumerate(rows, 1):
        cell_count += len(cells) or 1
        if any(cells[MOST_COLUMNS:]):
            raise too_many(MOST_COLUMNS, "columns")
        if cell_count > _MOST_CELLS:
            raise too_many(_MOST_CELLS, "cells")
        if any(cells):
            kept.append((number, cells[:MOST_COLUMNS]))
        too_long = len(kept) > MOST_ROWS + ROWS_SEARCHED_FOR_HEADER
        if too_long or number > _SPREADSHEET_ROWS:
            raise too_many(MOST_ROWS, "rows")
    return kept


def too_many(most: int, what: str) -> UnreadableError:
    return UnreadableError(Problem(f"The table has more than {most:,} {what}. Make it smaller."))


def quoted(text: str) -> str:
    """A file's text, made short and harmless to a terminal."""
    shown = "".join(each if each.isprintable() else " " for each in text[:60])
    return f'"{shown}..."' if text[60:] else f'"{shown}"'


def listed(rows: list[int]) -> str:
    """Such as "rows 2, 3, 5, 8, 9 and 12 more"."""
    more = f" and {len(rows) - 5:,} more" if rows[5:] else ""
    return f"row{'s' if rows[1:] else ''} {', '.join(map(str, rows[:5]))}{more}"
