"""What one import takes at most. docs/importing.md states these.

A file's rows as text, whatever its format.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

MOST_MEGABYTES = 50
MOST_UNPACKED_MEGABYTES = 200
MOST_ROWS = 200_000
MOST_COLUMNS = 200
MOST_CELLS = 10_000_000
MOST_NEW_NAMES = 1_000
ROWS_SEARCHED_FOR_HEADER = 30
# With the empty ones, which a spreadsheet may save up to its own edges.
SPREADSHEET_ROWS, SPREADSHEET_COLUMNS = 2**20, 2**14
WORKBOOK_MEMORY_BYTES = 1_500_000_000
WORKBOOK_S = 120

MOST_BYTES = MOST_MEGABYTES * 1_000_000
TOO_LARGE = f"The file is larger than {MOST_MEGABYTES} MB. Split it, and import each part."

Row = tuple[int, list[str]]  # its number in the file, and its cells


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
    """The file yields no rows at all."""

    def __init__(self, problem: Problem, sheet_names: list[str] | None = None) -> None:
        super().__init__(str(problem))
        self.problem = problem
        self.sheet_names = sheet_names or []


def quoted(text: str) -> str:
    """A file's text, made short and harmless to a terminal."""
    shown = "".join(each if each.isprintable() else " " for each in text[:60])
    return f'"{shown}..."' if text[60:] else f'"{shown}"'


@dataclass
class Sheet:
    rows: list[Row]  # without the empty ones
    name: str = ""  # in a workbook
    sheet_names: list[str] = field(default_factory=list)

    @property
    def is_delimited(self) -> bool:
        return not self.sheet_names


def rows_within_limits(rows: Iterable[list[str]]) -> list[Row]:
    kept: list[Row] = []
    cell_count = 0
    for number, cells in enumerate(rows, 1):
        cell_count += len(cells) or 1
        if any(cells[MOST_COLUMNS:]):
            raise too_many(MOST_COLUMNS, "columns")
        if cell_count > MOST_CELLS:
            raise too_many(MOST_CELLS, "cells")
        if any(cells):
            kept.append((number, cells[:MOST_COLUMNS]))
        too_long = len(kept) > MOST_ROWS + ROWS_SEARCHED_FOR_HEADER
        if too_long or number > SPREADSHEET_ROWS:
            raise too_many(MOST_ROWS, "rows")
    return kept


def too_many(most: int, what: str) -> UnreadableError:
    return UnreadableError(Problem(f"The table has more than {most:,} {what}. Make it smaller."))
