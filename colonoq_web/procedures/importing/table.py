"""Finding the header and the rows of procedures among a sheet's titles, rules and totals."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from colonoq_web.procedures.importing import limits
from colonoq_web.procedures.importing.choices import Choices
from colonoq_web.procedures.importing.columns import (
    EXAMINATION,
    LABELS,
    Column,
    count_fields,
    map_columns,
)
from colonoq_web.procedures.importing.examinations import COLONOSCOPY, OTHER, kind_named_in
from colonoq_web.procedures.importing.problems import Problem, Remedy, quoted
from colonoq_web.procedures.importing.sheet import Row, Sheet, too_many

_WORDY = re.compile(r"[^\W_]")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum)(:? ?\d*)|\(\d+ rows? affected\)", re.IGNORECASE)
_MAY_HEAD_EXAMINATIONS = {
    "procedure",
    "procedures",
    "exam",
    "examination",
    "type",
    "test",
    "study",
    "investigation",
}
_TEXTS_COMPARED = 50


@dataclass
class Table:
    header_row: int
    columns: list[Column]
    rows: list[Row] = field(default_factory=list)  # each as wide as the header, or wider
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def by_field(self) -> dict[str, Column]:
        return {column.field: column for column in self.columns if column.field}


def find_table(sheet: Sheet, choices: Choices) -> Table:
    position = _header_position(sheet.rows, choices)
    number, headings = sheet.rows[position]
    table = Table(number, map_columns(headings, choices))
    if position:
        table.notes.append(f"The header is row {number}. What stands above it is left out.")
    body = _without_decoration(sheet.rows[position + 1 :], headings, table)
    if len(body) > limits.MOST_ROWS:
        table.problems.append(too_many(limits.MOST_ROWS, "rows").problem)
        return table
    if not body:
        table.problems.append(Problem(f"There are no rows under the header in row {number}."))
    table.problems += _column_problems(table, choices)
    if sheet.is_delimited:
        body = _without_shifted(body, headings, table)
    table.rows = [(number, cells + [""] * (len(headings) - len(cells))) for number, cells in body]
    _find_examinations(table, choices)
    for column in table.by_field.values():
        column.example = next(filter(None, (cells[column.index] for _, cells in table.rows)), "")
    return table


def _header_position(rows: list[Row], choices: Choices) -> int:
    top = [cells for _, cells in rows[: limits.ROWS_SEARCHED_FOR_HEADER]]
    fits = [count_fields(cells, choices) for cells in top]
    if max(fits) < 2:
        fits = [sum(map(bool, cells)) for cells in top]
    return fits.index(max(fits))


def _column_problems(table: Table, choices: Choices) -> list[Problem]:
    problems = []
    for name in table.by_field:
        rivals = [quoted(column.heading) for column in table.columns if column.field == name]
        if rivals[1:]:
            message = f"{' and '.join(rivals)} are both read as {LABELS[name]}. Choose one."
            problems.append(Problem(message, remedy=Remedy.COLUMN))
    if "reference" not in table.by_field:
        message = f"No column in row {table.header_row} is known to be the reference. Choose it."
        problems.append(Problem(message, remedy=Remedy.COLUMN))
    if "site" not in table.by_field and not choices.site:
        message = "No column is known to be the site. Choose it, or one site for all rows."
        problems.append(Problem(message, remedy=Remedy.SITE))
    return problems


def _find_examinations(table: Table, choices: Choices) -> None:
    """By its values, since "Procedure" may head anything. "Next test" may head them too."""
    unread = [each for each in table.columns if not each.field and each.key not in choices.columns]
    for column in (each for each in unread if each.key in _MAY_HEAD_EXAMINATIONS):
        if EXAMINATION not in table.by_field and _kinds(column, table.rows).keys() - {None}:
            column.recognised = column.field = EXAMINATION
    counting = table.rows
    if main := table.by_field.get(EXAMINATION):
        kind_of = cache(kind_named_in)
        counting = [row for row in counting if kind_of(row[1][main.index]) != OTHER]
    for column in (each for each in unread if not each.field):
        kinds = _kinds(column, counting)
        if kinds[OTHER] and kinds[OTHER] + kinds[COLONOSCOPY] > kinds[None]:
            column.in_doubt = True
            message = (
                f"{quoted(column.heading)} names examinations other than colonoscopy. Choose it "
                f"as the {EXAMINATION} so that their rows do not count, or leave the column out."
            )
            table.problems.append(Problem(message, remedy=Remedy.COLUMN))


def _kinds(column: Column, rows: list[Row]) -> Counter[str | None]:
    texts = Counter(filter(None, (cells[column.index] for _, cells in rows)))
    kinds = Counter[str | None]({None: texts.total()})
    for text, count in texts.most_common(_TEXTS_COMPARED):
        kinds[None] -= count
        kinds[kind_named_in(text)] += count
    return kinds


def _without_decoration(body: list[Row], headings: list[str], table: Table) -> list[Row]:
    """Leaves out only rows that cannot be a procedure, and says so."""
    at = {name: column.index for name, column in table.by_field.items()}
    identifying = [at[name] for name in ("reference", "physician", "performed_on") if name in at]
    kept: list[Row] = []
    left_out: dict[str, list[int]] = {}
    for number, cells in body:
        if not any(map(_WORDY.search, cells)):
            continue
        filled = [cells[index] for index in identifying if index < len(cells) and cells[index]]
        if cells == headings:
            left_out.setdefault("a repeated header", []).append(number)
        elif _TOTAL.fullmatch(next(filter(None, cells))) and all(map(_TOTAL.fullmatch, filled)):
            left_out.setdefault("a total", []).append(number)
        elif not (kept or filled or re.search(r"\d", "".join(cells))) and _is_units(cells, at):
            left_out.setdefault("a line of units", []).append(number)
        else:
            kept.append((number, cells))
    table.notes += [f"Left out as {kind}: {listed(rows)}." for kind, rows in left_out.items()]
    return kept


def _is_units(cells: list[str], at: dict[str, int]) -> bool:
    """Seconds are not among them, or they would be read as minutes."""
    units = {"", "n", "count", "years", "y", "min", "minutes", "mm:ss", "points", "score"}
    return all(cells[i].strip("()[]-").lower() in units for i in at.values() if i < len(cells))


def _without_shifted(body: list[Row], headings: list[str], table: Table) -> list[Row]:
    """One separator too many, as in an unquoted 7,5, moves every later value to a wrong column."""
    named = max(index for index, heading in enumerate(headings, 1) if heading)
    widths = Counter(len(cells) for _, cells in body).most_common(1)
    usual = max([len(headings), *(width for width, _ in widths)])
    kept, short = [], []
    for number, cells in body:
        if len(cells) > usual or any(cells[len(headings) :]):
            message = (
                f"It has {len(cells)} cells, and the header has {len(headings)}. "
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


def listed(rows: list[int]) -> str:
    more = f" and {len(rows) - 5:,} more" if rows[5:] else ""
    return f"row{'s' if rows[1:] else ''} {', '.join(map(str, rows[:5]))}{more}"
