"""The rows of a table of procedures as values. Each distinct text of a column is read once.

Some things take the whole column to settle: the order of day and month, the unit of withdrawal
times, and which names are new.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cache, partial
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
from colonoq_web.importing.cells import dates, values
from colonoq_web.importing.cells.free_text import FREE_TEXT, answer_key, masked, rekeyed
from colonoq_web.importing.cells.values import Segments, parse_name
from colonoq_web.importing.columns import Choices, Column, Memory, Parser
from colonoq_web.importing.reader import Table
from colonoq_web.importing.reports.examinations import EXAMINATION, OTHER
from colonoq_web.importing.reports.indications import Indications, first_of
from colonoq_web.importing.reports.procedure_columns import CLOCKS, OF_A_POLYP, STORED, field_named
from colonoq_web.importing.reports.statuses import NOT_DONE, STATUS, parse_status
from colonoq_web.importing.sheet import Problem, Remedy, Row, quoted
from colonoq_web.importing.wording import Rules
from colonoq_web.procedures.directory import site_spellings
from colonoq_web.procedures.models import Physician, Procedure

Record = tuple[int, dict[str, Any]]  # a row's number, and its values; None is unknown

_READ_BY_THE_ROW = (*CLOCKS, *OF_A_POLYP, "born_on", "further_indication")
_MODEL_FIELDS = {
    name: cast("models.Field[Any, Any]", Procedure._meta.get_field(name)) for name in STORED
}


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
    further: tuple[str, ...] = ()  # messages about the cell's other phrases


@dataclass
class Reading:
    """One column: how often each text occurs, and the value (or Unread) that it became."""

    counts: Counter[str]
    outcomes: dict[str, Any] = field(default_factory=dict)
    remembered: dict[str, str] = field(default_factory=dict)  # meanings, by a text's key
    phrases: "Reading | None" = None  # if a cell may hold several


class ColumnReader:
    """Reads each column, and adds what is wrong with a whole column to the table's problems."""

    def __init__(
        self, table: Table, choices: Choices, directories: dict[str, Directory], memory: Memory
    ) -> None:
        self._table, self._choices = table, choices
        self._directories, self._memory = directories, memory
        self._rules = Rules(choices.phrases)
        self.readings: dict[str, Reading] = {}
        self.other_examinations: list[Row] = []
        self.not_done: list[Row] = []

    def read(self) -> None:
        """Rows that do not count leave first, so that nothing in them is asked about."""
        table = self._table
        self.read_column("site")
        self.not_done = self._take_out(STATUS, NOT_DONE)
        self.other_examinations = self._take_out(EXAMINATION, OTHER)
        for name in table.by_field:
            if name not in self.readings and name not in _READ_BY_THE_ROW:
                self.read_column(name)

    def _take_out(self, name: str, meaning: str) -> list[Row]:
        if not (column := self._table.by_field.get(name)):
            return []
        outcomes, rows = self.read_column(name).outcomes, self._table.rows
        self._table.rows = [row for row in rows if outcomes[row[1][column.index]] != meaning]
        return [row for row in rows if outcomes[row[1][column.index]] == meaning]

    def site_ids(self) -> set[int | None]:
        sites = self.readings.get("site") or self.read_column("site")
        return {each.id for each in sites.outcomes.values() if isinstance(each, Name)}

    def read_column(self, name: str) -> Reading:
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
                mappable = field_named(name).options or name == "site"
                reading.outcomes[text] = Unread(str(error), Remedy.VALUE if mappable else None)
        if column and name in self._choices.rest_unknown:
            self._leave_rest_unknown(column, reading.phrases or reading)
        return reading

    def _leave_rest_unknown(self, column: Column, reading: Reading) -> None:
        if unread := [text for text, each in reading.outcomes.items() if isinstance(each, Unread)]:
            reading.outcomes |= dict.fromkeys(unread)
            said = map(masked, unread[:3]) if column.field in FREE_TEXT else unread[:3]
            more = f" and {len(unread) - 3:,} more" if unread[3:] else ""
            self._table.notes.append(
                f"Not understood in {quoted(column.heading)}, and read as unknown: "
                f"{', '.join(map(quoted, said))}{more}."
            )

    def _parser_for_these_sites(self, column: Column, reading: Reading) -> Parser:
        name, directory = column.field, self._directories.get(column.field)
        reading.remembered = self._memory.meanings_at(self.site_ids(), name)
        mapped = reading.remembered | self._choices.values.get(name, {})
        elsewhere = rekeyed(name, self._memory.latest_meanings(name))
        if name == "indication":
            return self._indication_parser(reading, mapped, elsewhere)
        if directory:
            directory.mapped = mapped
        parse = directory.find if directory else self._value_parser(column, reading.counts, mapped)

        def parse_cell(text: str) -> Any:
            key = answer_key(name, text)
            if key not in elsewhere or key in mapped or (directory and directory.stored(text)):
                return parse(text)
            return Unread(_once_read(name, text, elsewhere[key]), Remedy.VALUE)

        return parse_cell if elsewhere else parse

    def _indication_parser(
        self, reading: Reading, mapped: dict[str, str], elsewhere: dict[str, str]
    ) -> Parser:
        indications = Indications(self._rules, mapped, elsewhere)
        each_phrase = reading.phrases = Reading(Counter())

        def question(phrase: str) -> str:
            if (key := answer_key("indication", phrase)) in elsewhere:
                return _once_read("indication", phrase, elsewhere[key])
            said = quoted(masked(phrase))
            return f"The indication {said} is not understood. Choose what it means."

        def parse(text: str) -> Any:
            phrases = indications.phrases(text)
            for each in dict.fromkeys(phrases):
                each_phrase.counts[each.text] += reading.counts[text]
                each_phrase.outcomes.setdefault(each.text, each.meaning)
                if each.is_asked:
                    each_phrase.outcomes[each.text] = Unread(question(each.text), Remedy.VALUE)
            asked = [question(each.text) for each in phrases if each.is_asked]
            if asked and "indication" not in self._choices.rest_unknown:
                return Unread(asked[0], Remedy.VALUE, tuple(asked[1:]))
            return first_of(phrases)

        return parse

    def _value_parser(self, column: Column, texts: Counter[str], mapped: dict[str, str]) -> Parser:
        if (name := column.field) == "performed_on":
            return self._date_parser(column, texts)
        if name == STATUS:  # Here "Pending" is not just unknown.
            return lambda text: parse_status(mapped.get(name_key(text), text))
        if name in ("cecum_reached", "extent"):
            parse: Parser = partial(_parse_extent, self._rules, field_named(name).parse)
        elif name == "withdrawal_min":
            unmapped = {text: n for text, n in texts.items() if name_key(text) not in mapped}
            parse = self._withdrawal_parser(column, Counter(unmapped))
        else:
            parse = field_named(name).parse
        return lambda text: _checked(
            name, parse, mapped.get(answer_key(name, text), text) if mapped else text
        )

    def _date_parser(self, column: Column, texts: Counter[str]) -> Parser:
        """Each day is read once, whatever times follow it."""
        table = self._table
        day_of = {text: dates.split_time(text)[0] for text in texts}
        days = {day: text for text, day in reversed(day_of.items())}  # each as it is first written
        written = [days[day] for day in dict.fromkeys(day_of.values())]
        parse: Parser
        try:
            order = self._choices.date_order or dates.settle_order(written, self._other_dates())
        except dates.AmbiguousDatesError as error:
            row = next(number for number, cells in table.rows if cells[column.index] == error.text)
            table.refuse(row, column.field, str(error), Remedy.DATE_ORDER)
            parse = _date_in_any_order
        else:
            table.date_order, parse = order, partial(dates.parse_date, order=order)
            if example := dates.example_of(order, written):
                day = dates.spelled(dates.parse_date(example, order))
                table.notes.append(f"Dates are read so that {quoted(example)} is {day}.")
        checked = cache(partial(_checked, column.field, parse))
        return lambda text: checked(days[day_of[text]])

    def _other_dates(self) -> Iterator[str]:
        columns = self._table.by_field
        yield from {cells[columns["performed_on"].index] for _, cells in self.other_examinations}
        if born := columns.get("born_on"):
            yield from {cells[born.index] for _, cells in self._table.rows}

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


def _once_read(name: str, text: str, meaning: str) -> str:
    text = masked(text) if name in FREE_TEXT else text
    return (
        f"{quoted(text)} was once read as {quoted(meaning or 'unknown')}, but "
        "sites may differ in their codes. Choose what it means in this file."
    )


def _date_in_any_order(text: str) -> date | Unread:
    return Unread("") if dates.depends_on_order(text) else dates.parse_date(text, "")


def _parse_extent(rules: Rules, yes_or_no: Parser, text: str) -> bool:
    with suppress(ValueError):
        return bool(yes_or_no(text))
    if (reached := rules.extent(text)) is None:
        said = quoted(masked(text))
        raise ValueError(f"Does {said} mean that the cecum was reached? Choose yes or no.")
    return reached


def _checked(name: str, parse: Parser, text: str) -> Any:
    """The parsed value, if the model's field takes it."""
    text = without_invisibles(text)
    if (names_nothing if field_named(name).required else means_unknown)(text):
        return None
    if isinstance(value := parse(text), Unread | Segments) or name not in _MODEL_FIELDS:
        return value
    try:
        return _MODEL_FIELDS[name].clean(value, None)
    except ValidationError as error:
        raise ValueError(f"{quoted(text)}: {' '.join(error.messages)}") from error


def records_of(table: Table, readings: dict[str, Reading]) -> list[Record]:
    """The rows whose every cell was read. The others add to the table's problems."""
    columns = [
        (c, readings[name].outcomes)
        for name, c in table.by_field.items()
        if name in readings
        if name not in _READ_BY_THE_ROW
    ]
    records, asked = [], set[tuple[str, str]]()
    for number, cells in table.rows:
        values = {}
        for column, outcomes in columns:
            value = outcomes[cells[column.index]]
            if not isinstance(value, Unread):
                values[column.field] = value
                continue
            for message in filter(None, (value.message, *value.further)):
                # One answer settles a text in every row.
                key = (column.field, name_key(message))
                if not (value.remedy and key in asked):
                    table.problems.append(Problem(message, number, column.heading, value.remedy))
                    asked.add(key)
        if len(values) < len(columns):
            continue
        values.pop(EXAMINATION, None)
        values.pop(STATUS, None)
        if not _spread_segments(values):
            message = "Its segments differ from those in the segments' own columns."
            table.refuse(number, "bbps", message)
        elif not _apply_extent(values):
            other = quoted(table.by_field["cecum_reached"].heading)
            table.refuse(number, "extent", f"This and {other} disagree on reaching the cecum.")
        else:
            records.append((number, values))
    return records


def _apply_extent(values: dict[str, Any]) -> bool:
    """False if the row also says otherwise."""
    if "extent" not in values:
        return True
    reached, stated = values.pop("extent"), values.get("cecum_reached")
    values["cecum_reached"] = stated if reached is None else reached
    return stated in (None, values["cecum_reached"])


def _spread_segments(values: dict[str, Any]) -> bool:
    """Makes a total and three segments of 3+2+3. False if the row gives others too."""
    if not isinstance(written := values.get("bbps"), Segments):
        return True
    segments = written._asdict()
    agree = all(values.get(name) in (None, score) for name, score in segments.items())
    values |= {"bbps": float(sum(written)), **segments}
    return agree
