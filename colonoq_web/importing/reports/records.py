"""The rows of a table of procedures as values. Each distinct text of a column is read once.

Some things take the whole column to settle: the order of day and month, the unit of withdrawal
times, which names are new, and whether an empty count means that none was found.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from django.core.exceptions import ValidationError
from django.db import models

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.names import (
    Spellings,
    loose_key,
    means_unknown,
    name_key,
    names_nothing,
    without_invisibles,
)
from colonoq_web.accounts.roles import Right
from colonoq_web.importing import dates, values
from colonoq_web.importing.columns import EVERY, NONE, Choices, Column, Memory, Parser
from colonoq_web.importing.reader import Table
from colonoq_web.importing.reports.examinations import EXAMINATION, OTHER
from colonoq_web.importing.reports.procedure_columns import COUNTS, FIELDS
from colonoq_web.importing.sheet import Problem, Remedy, Row, quoted
from colonoq_web.importing.values import Segments, parse_name
from colonoq_web.procedures.directory import site_spellings
from colonoq_web.procedures.models import Physician, Procedure

Record = tuple[int, dict[str, Any]]  # a row's number, and its values; None is unknown

# A shorter column may lack a 0 by chance.
_FEWEST_ROWS_TO_ASK = 10
_DASHES = "-\N{EN DASH}\N{EM DASH} "
# An empty cell that is read as 0. Unlike a written 0, it gives way to what is known.
_NONE_FOUND = object()


@dataclass(frozen=True, slots=True)
class Name:
    """A site or physician. One without an id has yet to be created."""

    name: str
    id: int | None = None

    def __str__(self) -> str:
        return self.name


@dataclass
class Directory:
    """The sites or the physicians that a file may name. Each spelling leads to one Name."""

    known: Spellings[Name]
    visible: list[str]  # The names that this user may be shown.
    may_create: bool
    mapped: dict[str, str]
    whose: str = "your"
    new: Spellings[Name] = field(default_factory=Spellings)
    # New names that wait for a choice, with those that they resemble.
    doubtful: dict[Name, list[str]] = field(default_factory=dict)

    def find(self, text: str) -> Name | None:
        """A mapping never overrides a known name: that is what merging is for."""
        name, followed = text, set()
        while (key := name_key(name)) in self.mapped and not self.stored(name):
            if loose_key(name) == loose_key(self.mapped[key]):
                break
            if key in followed:
                raise ValueError(f"{quoted(text)} is mapped in a circle. Keep one spelling.")
            followed.add(key)
            name = self.mapped[key]
        return None if names_nothing(name) else self.stored(name) or self.added(parse_name(name))

    def stored(self, name: str) -> Name | None:
        fitting = set() if names_nothing(name) else self.known.fitting(name)
        if len(fitting) > 1:
            raise ValueError(f"{quoted(name)} fits several names. Merge them, or write it exactly.")
        return next(iter(fitting), None)

    def added(self, name: str) -> Name:
        if not self.may_create:
            raise ValueError(f"None of {self.whose} sites is called {quoted(name)}. Choose one.")
        if not self.new.fitting(name):
            try:
                Site._meta.get_field("name").clean(name, None)
            except ValidationError as error:
                raise ValueError(" ".join(error.messages)) from error
            self.new.add(name, Name(name))
        return next(iter(self.new.fitting(name)))

    def is_confirmed(self, new: Name) -> bool:
        """A name that is mapped to itself is one that the user has said to be new."""
        return loose_key(self.mapped.get(name_key(new.name), "")) == loose_key(new.name)


def site_directory(user: User, mapped: dict[str, str], source_id: int | None = None) -> Directory:
    """A source's files name its own sites alone."""
    sites = Site.objects.visible_to(user)
    if source_id:
        sites = sites.filter(sources=source_id)
    known = Spellings((text, Name(each.name, each.pk)) for text, each in site_spellings(sites))
    may_create = Right.ADMINISTER in user.rights and not source_id
    whose = "the source's" if source_id else "your"
    return Directory(known, [site.name for site in sites], may_create, mapped, whose)


def physician_directory(user: User) -> Directory:
    """Any physician can be named: they may have begun at another site."""
    spelled = Physician.objects.spellings()
    known = Spellings((text, Name(each.name, each.pk)) for text, each in spelled)
    visible = [physician.name for physician in Physician.objects.visible_to(user)]
    return Directory(known, visible, True, {})


@dataclass(frozen=True, slots=True)
class Unread:
    """In place of a value that could not be read."""

    message: str  # empty where one problem speaks for the whole column
    remedy: Remedy | None = None


@dataclass
class Reading:
    """One column: how often each text occurs, and the value (or Unread) that it became."""

    counts: Counter[str]
    outcomes: dict[str, Any] = field(default_factory=dict)
    remembered: dict[str, str] = field(default_factory=dict)  # meanings, by a text's key


class ColumnReader:
    """Reads each column, and adds what is wrong with a whole column to the table's problems."""

    def __init__(
        self, table: Table, choices: Choices, directories: dict[str, Directory], memory: Memory
    ) -> None:
        self._table, self._choices = table, choices
        self._directories, self._memory = directories, memory
        self.readings: dict[str, Reading] = {}
        self.other_examinations: list[Row] = []

    def read(self) -> None:
        """Other examinations leave first, so that nothing in their rows is asked about."""
        table = self._table
        self._read("site")
        if kind := table.by_field.get(EXAMINATION):
            outcomes, rows = self._read(EXAMINATION).outcomes, table.rows
            self.other_examinations = [row for row in rows if outcomes[row[1][kind.index]] == OTHER]
            table.rows = [row for row in rows if outcomes[row[1][kind.index]] != OTHER]
        for name in table.by_field:
            if name not in self.readings:
                self._read(name)

    def site_ids(self) -> set[int | None]:
        sites = self.readings.get("site") or self._read("site")
        return {each.id for each in sites.outcomes.values() if isinstance(each, Name)}

    def _read(self, name: str) -> Reading:
        rows, column = self._table.rows, self._table.by_field.get(name)
        texts = (cells[column.index] if column else self._choices.site for _, cells in rows)
        reading = self.readings[name] = Reading(Counter(texts))
        parse: Parser = self._directories["site"].find
        if column and name != "site":
            parse = self._parser_for_these_sites(column, reading)
        for text in reading.counts:
            try:
                reading.outcomes[text] = parse(text) if text else None
            except ValueError as error:
                mappable = FIELDS[name].options or name == "site"
                reading.outcomes[text] = Unread(str(error), Remedy.VALUE if mappable else None)
        return reading

    def _parser_for_these_sites(self, column: Column, reading: Reading) -> Parser:
        name, directory = column.field, self._directories.get(column.field)
        reading.remembered = self._memory.meanings_at(self.site_ids(), name)
        mapped = reading.remembered | self._choices.values.get(name, {})
        elsewhere = self._memory.latest_meanings(name)
        if directory:
            directory.mapped = mapped
        parse = directory.find if directory else self._value_parser(column, reading.counts, mapped)

        def parse_cell(text: str) -> Any:
            key = name_key(text)
            if key not in elsewhere or key in mapped or (directory and directory.stored(text)):
                return parse(text)
            message = (
                f"{quoted(text)} was once read as {quoted(elsewhere[key] or 'unknown')}, but "
                "sites may differ in their codes. Choose what it means in this file."
            )
            return Unread(message, Remedy.VALUE)

        return parse_cell

    def _value_parser(self, column: Column, texts: Counter[str], mapped: dict[str, str]) -> Parser:
        if (name := column.field) == "performed_on":
            parse = self._date_parser(column, texts)
        elif name == "withdrawal_min":
            unmapped = {text: n for text, n in texts.items() if name_key(text) not in mapped}
            parse = self._withdrawal_parser(column, Counter(unmapped))
        else:
            parse = FIELDS[name].parse
        return lambda text: _checked(
            name, parse, mapped.get(name_key(text), text) if mapped else text
        )

    def _date_parser(self, column: Column, texts: Counter[str]) -> Parser:
        table = self._table
        try:
            order = self._choices.date_order or dates.settle_order(texts)
        except dates.AmbiguousDatesError as error:
            row = next(number for number, cells in table.rows if cells[column.index] == error.text)
            table.refuse(row, column.field, str(error), Remedy.DATE_ORDER)
            return lambda text: (
                Unread("") if dates.depends_on_order(text) else dates.parse_date(text, "")
            )
        table.date_order = order
        if example := dates.example_of(order, texts):
            day = dates.spelled(dates.parse_date(example, order))
            table.notes.append(f"Dates are read so that {quoted(example)} is {day}.")
        return partial(dates.parse_date, order=order)

    def _withdrawal_parser(self, column: Column, texts: Counter[str]) -> Parser:
        chosen = self._choices.withdrawal_unit
        unit = chosen or values.unit_in(column.heading)
        if doubt := "" if chosen else values.doubt_about_unit(texts, unit):
            message = f"{doubt} Choose the unit of {quoted(column.heading)}."
            self._table.problems.append(Problem(message, remedy=Remedy.UNIT))
        elif unit != "minutes" and any(map(values.is_plain_number, texts)):
            self._table.notes.append(f"Numbers in {quoted(column.heading)} are read as {unit}.")
        too_short = set(values.hours_and_minutes(texts))

        def parse(text: str) -> Any:
            if text in too_short:
                raise ValueError(
                    f"{quoted(text)} could be minutes or seconds. Write the minutes as a number."
                )
            if doubt and values.is_plain_number(text):
                return Unread("")
            return values.parse_minutes(text, unit)

        return parse


def _checked(name: str, parse: Parser, text: str) -> Any:
    """The parsed value, if the model's field takes it."""
    text = without_invisibles(text)
    if (names_nothing if FIELDS[name].required else means_unknown)(text):
        return None
    if isinstance(value := parse(text), Unread | Segments) or name == EXAMINATION:
        return value
    try:
        return cast("models.Field[Any, Any]", Procedure._meta.get_field(name)).clean(value, None)
    except ValidationError as error:
        raise ValueError(f"{quoted(text)}: {' '.join(error.messages)}") from error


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
        values.pop(EXAMINATION, None)
        if _spread_segments(values):
            records.append((number, values))
        else:
            message = "Its segments differ from those in the segments' own columns."
            table.refuse(number, "bbps", message)
    return records


def _spread_segments(values: dict[str, Any]) -> bool:
    """Makes a total and three segments of 3+2+3. False if the row gives others too."""
    if not isinstance(written := values.get("bbps"), Segments):
        return True
    segments = written._asdict()
    agree = all(values.get(name) in (None, score) for name, score in segments.items())
    values |= {"bbps": float(sum(written)), **segments}
    return agree


@dataclass(frozen=True)
class EmptyCells:
    column: Column
    count: int
    in_doubt: bool  # whether the import waits to be told what they mean


def read_empty_counts(
    table: Table, readings: dict[str, Reading], choices: Choices
) -> list[EmptyCells]:
    """Many units leave a count empty if they found nothing. Reads it as chosen, or asks."""
    found = []
    for name in (each for each in COUNTS if each in readings):
        column, outcomes = table.by_field[name], readings[name].outcomes
        mapped = readings[name].remembered | choices.values.get(name, {})
        blank = (text for text in outcomes if outcomes[text] is None and not text.strip(_DASHES))
        empty = {text for text in blank if name_key(text) not in mapped}
        cells = _cells_that_tell(table, readings, column) if empty else []
        if not (gaps := sum(cell in empty for cell in cells)):
            continue
        counts = [outcomes[cell] for cell in cells if isinstance(outcomes[cell], int)]
        # A column with no count at all may be one that the unit does not keep.
        for_all = choices.empty_means.get(EVERY)
        meaning = choices.empty_means.get(name, for_all if counts else None)
        suspect = bool(counts) and 0 not in counts
        in_doubt = suspect and not meaning and len(cells) >= _FEWEST_ROWS_TO_ASK
        found.append(EmptyCells(column, gaps, in_doubt))
        has = f"{quoted(column.heading)} has {gaps:,} empty cell{'s' * (gaps > 1)}"
        if in_doubt:
            message = f"{has} and never a 0. Does empty mean none, or unknown?"
            table.problems.append(Problem(message, remedy=Remedy.EMPTY_COUNTS))
        elif meaning == NONE:
            outcomes.update(dict.fromkeys(empty, _NONE_FOUND))
            table.notes.append(f"{has}, read as none found.")
        elif suspect:
            table.notes.append(f"{has} and never a 0. Empty is read as unknown, not as none.")
        elif for_all == NONE and not meaning:
            table.notes.append(f"{has} and no count, so it stays unknown unless you name it.")
    return found


def _cells_that_tell(table: Table, readings: dict[str, Reading], column: Column) -> list[str]:
    """Beside 0 polyps, a lesion count is 0 whatever is written."""
    polyps = table.by_field.get("polyps", column)
    if polyps is column:
        return [cells[column.index] for _, cells in table.rows]
    none = {text for text, count in readings["polyps"].outcomes.items() if count == 0}
    return [
        cells[column.index]
        for _, cells in table.rows
        if cells[column.index] or cells[polyps.index] not in none
    ]


def settle_empty_counts(values: dict[str, Any], kept: dict[str, Any]) -> None:
    """Makes them 0, unless a stored count is `kept`, or a lesion shows that there was a polyp."""
    empty = [name for name in COUNTS if values.get(name) is _NONE_FOUND]
    for name in empty:
        values[name] = 0 if kept.get(name) is None else None
    if "polyps" in empty:
        lesions = (kept.get(n) if values.get(n) is None else values[n] for n in COUNTS[1:])
        if any(lesions):
            values["polyps"] = None
