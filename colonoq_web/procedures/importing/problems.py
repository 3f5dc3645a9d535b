from dataclasses import dataclass
from enum import Enum, auto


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
