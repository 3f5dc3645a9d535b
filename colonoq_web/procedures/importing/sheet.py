"""A file's rows as text, whatever its format."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from colonoq_web.procedures.importing import limits
from colonoq_web.procedures.importing.problems import Problem, UnreadableError

Row = tuple[int, list[str]]  # its number in the file, and its cells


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
        if any(cells[limits.MOST_COLUMNS :]):
            raise too_many(limits.MOST_COLUMNS, "columns")
        if cell_count > limits.MOST_CELLS:
            raise too_many(limits.MOST_CELLS, "cells")
        if any(cells):
            kept.append((number, cells[: limits.MOST_COLUMNS]))
        too_long = len(kept) > limits.MOST_ROWS + limits.ROWS_SEARCHED_FOR_HEADER
        if too_long or number > limits.SPREADSHEET_ROWS:
            raise too_many(limits.MOST_ROWS, "rows")
    return kept


def too_many(most: int, what: str) -> UnreadableError:
    return UnreadableError(Problem(f"The table has more than {most:,} {what}. Make it smaller."))
