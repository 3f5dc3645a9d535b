"""A table's rows as values of a procedure's fields. Each distinct text is read once."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from django.core.exceptions import ValidationError
from django.db.models import Field

from colonoq_web.accounts.names import name_key
from colonoq_web.procedures.importing import dates
from colonoq_web.procedures.importing.choices import Choices
from colonoq_web.procedures.importing.columns import REQUIRED, Column
from colonoq_web.procedures.importing.names import Directory
from colonoq_web.procedures.importing.problems import Problem, Remedy, quoted
from colonoq_web.procedures.importing.table import Table
from colonoq_web.procedures.importing.values import OPTIONS, PARSERS, Segments, means_unknown
from colonoq_web.procedures.models import Procedure

Record = tuple[int, dict[str, Any]]  # a row's number, and its values; None is unknown

_UNDER_A_MINUTE = re.compile(r"0?0:(?!00)\d\d")


@dataclass(frozen=True, slots=True)
class Unread:
    message: str
    remedy: Remedy | None = None


@dataclass
class Reading:
    """One column: how often each text occurs, and the value (or Unread) that it became."""

    counts: Counter[str]
    outcomes: dict[str, Any] = field(default_factory=dict)


def read_columns(
    table: Table, choices: Choices, directories: dict[str, Directory]
) -> dict[str, Reading]:
    """Adds what it finds wrong with a whole column to the table's problems."""
    readings = {}
    for name, column in table.by_field.items():
        reading = readings[name] = Reading(Counter(cells[column.index] for _, cells in table.rows))
        if name in directories:
            parse: Callable[[str], Any] = directories[name].find
        else:
            parser = PARSERS.get(name) or _date_parser(table, column, reading, choices)
            parse = partial(_checked, name, parser, choices.values.get(name, {}))
        for text in reading.counts:
            try:
                reading.outcomes[text] = parse(text) if text else None
            except ValueError as error:
                mappable = name in OPTIONS or name == "site"
                reading.outcomes[text] = Unread(str(error), Remedy.VALUE if mappable else None)
        if name == "withdrawal_min":
            _refuse_hours_and_minutes(reading)
    return readings


def records_of(table: Table, readings: dict[str, Reading]) -> list[Record]:
    """The rows whose every cell was read. The others add to the table's problems."""
    columns = [(each, readings[name].outcomes) for name, each in table.by_field.items()]
    records = []
    for number, cells in table.rows:
        values = {}
        for column, outcomes in columns:
            value = outcomes[cells[column.index]]
            if not isinstance(value, Unread):
                values[column.field] = value
            elif value.message:
                table.problems.append(Problem(value.message, number, column.heading, value.remedy))
        if len(values) < len(columns):
            continue
        if _spread_segments(values):
            records.append((number, values))
        else:
            message = "Its segments differ from those in the segments' own columns."
            table.problems.append(Problem(message, number, table.by_field["bbps"].heading))
    return records


def _spread_segments(values: dict[str, Any]) -> bool:
    """Makes a total and three segments of 3+2+3. False if the row gives others too."""
    if not isinstance(written := values.get("bbps"), Segments):
        return True
    segments = written._asdict()
    agree = all(values.get(name) in (None, score) for name, score in segments.items())
    values |= {"bbps": float(sum(written)), **segments}
    return agree


def _checked(name: str, parse: Callable[[str], Any], mapped: dict[str, str], text: str) -> Any:
    if mapped:
        text = mapped.get(name_key(text), text)
    if name not in REQUIRED and means_unknown(text):
        return None
    if isinstance(value := parse(text), Unread | Segments):
        return value
    try:
        return cast("Field[Any, Any]", Procedure._meta.get_field(name)).clean(value, None)
    except ValidationError as error:
        raise ValueError(f"{quoted(text)}: {' '.join(error.messages)}") from error


def _date_parser(
    table: Table, column: Column, reading: Reading, choices: Choices
) -> Callable[[str], Any]:
    try:
        order = choices.date_order or dates.settle_order(reading.counts)
    except dates.AmbiguousDatesError as error:
        text = error.text
        row = next(number for number, cells in table.rows if cells[column.index] == text)
        table.problems.append(Problem(str(error), row, column.heading, Remedy.DATE_ORDER))
        # That one problem speaks for all such dates.
        return lambda text: (
            Unread("") if dates.depends_on_order(text) else dates.parse_date(text, "")
        )
    if example := next(filter(dates.depends_on_order, reading.counts), None):
        table.notes.append(f"Dates such as {quoted(example)} are read {dates.ORDERS[order]}.")
    if dates.look_half_converted(reading.counts):
        table.notes.append(
            "Check the dates: only those after the 12th are written as text, so a spreadsheet "
            "may have swapped day and month in the others."
        )
    return partial(dates.parse_date, order=order)


def _refuse_hours_and_minutes(reading: Reading) -> None:
    """One withdrawal of 0:45 may be seconds. A column of nothing longer is hours and minutes."""
    short = [text for text in reading.counts if _UNDER_A_MINUTE.fullmatch(text)]
    timed = sum(reading.counts[text] for text in reading.counts if ":" in text)
    if 2 * sum(reading.counts[text] for text in short) > timed:
        for text in short:
            message = f"{quoted(text)} could be minutes or seconds. Write the minutes as a number."
            reading.outcomes[text] = Unread(message)
