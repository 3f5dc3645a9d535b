"""Which column of a report export is which field, where its heading alone does not settle that.

An export often has several columns that could be one field, and one heading may mean two things:
"Cecum time" is a clock in one system and a duration in the next. So the first rows have a say.
"""

import re
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib.resources import files
from itertools import product

from colonoq_web.accounts.names import means_unknown
from colonoq_web.importing.cells.clocks import HOUR_S, follows_within, parse_clock
from colonoq_web.importing.cells.values import names_no_one
from colonoq_web.importing.columns import Choices, Column, Fields, heading_key
from colonoq_web.importing.reader import Table, find_table
from colonoq_web.importing.reports import finding_types
from colonoq_web.importing.sheet import Problem, Remedy, Row, Sheet, quoted
from colonoq_web.importing.wording import Rules

OF_A_POLYP = ("polyp_label", "polyp_place", "polyp_size", "polyp_histology")

_ROWS_LOOKED_AT = 300
_FURTHER = "further_indication"
_SETTLED_LATER = ("supervisor", "physician_identifier", _FURTHER)
_FLAG = re.compile(r"y|n|yes|no|true|false", re.IGNORECASE)
# These may head a duration too, such as 0:23:10 or 23:10.
_CLOCK_OR_DURATION = re.compile(r"(procedure|exam|examination|insertion|intubation|)time")
_IN_ANY_TABLE = {"time", "start", "begin", "end", "stop", "finish", "exit", "finished", "started"}
_ANY_DOCTOR = ("physician", "physicianname", "doctor", "doctorname")
_WHO_PERFORMED = re.compile("scopist|perform")
_ANOTHER_DOCTOR = re.compile(
    "scopist|physician|provider|doctor|attending|supervis|trainer|consultant|referr|surgeon|^gp"
)
_DAYTIME_S = range(6 * HOUR_S, 20 * HOUR_S)
_ONE_EXAMINATION_S = 2 * HOUR_S
_ONE_WITHDRAWAL_S = 45 * 60
_FEWEST_TO_DOUBT = 3


def _spelled_out(patterns: str) -> list[str]:
    """The keys of "{exam|procedure} date, date", in their order."""
    keys = (
        heading_key("".join(chosen))
        for pattern in patterns.split(",")
        for chosen in product(*(each.split("|") for each in re.split("[{}]", pattern)))
    )
    return list(dict.fromkeys(filter(None, keys)))


_LISTED = tomllib.loads(files(__package__).joinpath("headings.toml").read_text("utf-8"))
_SURE = {name: _spelled_out(each.get("headings", "")) for name, each in _LISTED.items()}
_OTHERWISE = {name: _spelled_out(each["otherwise"]) for name, each in _LISTED.items()}
_IDENTIFIERS = _OTHERWISE["physician_identifier"]


def of(name: str) -> str:
    """A field's headings, as `Field` takes them, without those that any kind of table may have."""
    telling = [key for key in _OTHERWISE.get(name, ()) if key not in _IN_ANY_TABLE]
    return ", ".join([*_SURE.get(name, ()), *telling]) or name


def is_listed(key: str) -> bool:
    return any(key in keys for keys in (*_SURE.values(), *_OTHERWISE.values()))


def find_columns(sheet: Sheet, fields: Fields, choices: Choices) -> Table:
    head = replace(sheet, rows=sheet.rows[:_ROWS_LOOKED_AT])
    found = _Recognition(find_table(head, fields, replace(choices, filters=[])), fields, choices)
    decided = found.fields | choices.columns
    # `find_table` takes one column for a field, and there may be any number of these.
    columns = {key: "" if name == _FURTHER else name for key, name in decided.items()}
    table = find_table(sheet, fields, replace(choices, columns=columns))
    for column in table.columns:
        column.recognised = found.fields.get(column.key, column.recognised)
        if decided.get(column.key) == _FURTHER:
            column.field = _FURTHER
        if question := found.question_about(column, table.rows):
            column.in_doubt = True
            table.problems.append(Problem(question, remedy=Remedy.COLUMN))
    table.notes += found.notes
    if choices.filters and any(each.field in OF_A_POLYP for each in table.columns):
        every = find_table(sheet, fields, replace(choices, columns=columns, filters=[]))
        _restore_further_polyps(
            table, every.rows, {heading_key(each[0]) for each in choices.filters}
        )
    return table


def _restore_further_polyps(table: Table, every: list[Row], filtered_by: set[str]) -> None:
    """A row that leaves a procedure's columns to the row above stays or goes with that row."""
    if not (reference := table.by_field.get("reference")):
        return
    shared = [c.index for c in table.columns if c.key in filtered_by and c.field not in OF_A_POLYP]
    passed, above, stays = {number for number, _ in table.rows}, "", False
    table.rows = []
    for number, cells in every:
        own = cells[reference.index] or above
        if not (shared and own == above) or any(cells[index] for index in shared):
            above, stays = own, number in passed
        if stays:
            table.rows.append((number, cells))


class _Recognition:
    """Decides the field of each column that the user has said nothing about."""

    def __init__(self, head: Table, fields: Fields, choices: Choices) -> None:
        self._rows, self._fields = [cells for _, cells in head.rows], fields
        self._rules = Rules(choices.phrases)
        self._columns = head.columns
        self._open = [each for each in head.columns if each.key not in choices.columns]
        self._rivals: dict[str, str] = {}  # of the physician, by key: what each could be instead
        self._clock_as_withdrawal: Column | None = None
        self._clocks_as_reached: list[Column] = []
        self.notes: list[str] = []
        self._set_aside_doubtful()
        self._take_back_misleading()
        for name in ("started_at", "ended_at", *fields):
            if name not in _SETTLED_LATER and not (name == "site" and choices.site):
                self._fall_back(name)
        self._settle_date()
        self._settle_physician()
        self._settle_indications()
        self._settle_polyps()
        self._doubt_withdrawal()
        self.fields = {each.key: each.field for each in self._open}

    def question_about(self, column: Column, rows: list[Row]) -> str:
        """`rows` are all the file's, since few procedures may have a supervisor."""
        heading, physician = quoted(column.heading), self._having("physician")
        if self._clock_as_withdrawal and column.key == self._clock_as_withdrawal.key:
            return (
                f"{heading} seems to hold clock times, not durations. Choose it as the time at "
                "the cecum, as the end, or as the withdrawal."
            )
        if physician and (role := self._rivals.get(column.key)):
            pairs = {(cells[column.index], cells[physician.index]) for _, cells in rows}
            if any(_names_another(*each) for each in pairs):
                return (
                    f"Procedures could count for {quoted(physician.heading)} or for {heading}. "
                    f"Choose {heading} as the {role}, or leave it out."
                )
        return ""

    def _having(self, name: str) -> Column | None:
        return next((each for each in self._columns if each.field == name), None)

    def _unread(self, keys: Iterable[str]) -> list[Column]:
        """In the order of these keys."""
        by_key = {each.key: each for each in self._open if not each.field}
        return [by_key[key] for key in keys if key in by_key]

    def _texts(self, column: Column) -> list[str]:
        texts = (cells[column.index] for cells in self._rows)
        return [text for text in texts if text and not means_unknown(text)]

    def _mostly(self, column: Column, fits: Callable[[str], object]) -> bool:
        texts = self._texts(column)
        return 2 * sum(bool(fits(text)) for text in texts) > len(texts)

    def _set_aside_doubtful(self) -> None:
        """These wait for `_fall_back`, which takes the best of them."""
        for column in self._open:
            is_sure = column.key in (*_SURE.get(column.field, ()), *self._fields.own_headings)
            if column.key in _OTHERWISE.get(column.field, ()) and not is_sure:
                column.field = ""

    def _take_back_misleading(self) -> None:
        """A "Site" may be a polyp's, and "Cecum reached" the time when it was."""
        for column in self._open:
            if column.field == "site" and column.key == "site" and self._holds_places(column):
                column.field = "" if self._having("polyp_place") else "polyp_place"
                for other in self._unread(_SURE["site"]):
                    other.field = "site"
            elif column.field == "cecum_reached" and self._mostly(column, _is_written_as_a_clock):
                others = self._unread(["cecumreached", *_SURE["cecum_reached"]])
                column.field = ""
                self._clocks_as_reached.append(column)
                for other in (each for each in others if each not in self._clocks_as_reached):
                    other.field = "cecum_reached"

    def _fall_back(self, name: str) -> None:
        if self._having(name):
            return
        candidates = self._unread(_OTHERWISE.get(name, ()))
        candidates += self._clocks_as_reached if name == "cecum_at" else []
        if column := next((each for each in candidates if self._fits(name, each)), None):
            column.field = name
        elif candidates and name in ("started_at", "cecum_at", "ended_at"):
            self.notes.append(
                f"{quoted(candidates[0].heading)} is left out: it does not hold the times of day "
                "of these procedures."
            )

    def _fits(self, name: str, column: Column) -> bool:
        if not self._texts(column):
            return True
        match name:
            case "started_at" if _CLOCK_OR_DURATION.fullmatch(column.key):
                return self._mostly(column, _is_in_daytime)
            case "started_at" | "ended_at":
                return self._mostly(column, parse_clock)
            case "cecum_at":
                return self._mostly(column, parse_clock) and self._lies_in_examinations(column)
            case "polyp_place":
                return _names_polyps(column) or self._holds_places(column)
            case "polyp_label" | "polyp_histology":
                return not self._mostly(column, _FLAG.fullmatch)
            case "extent" if "depth" in column.key:  # It may be in centimetres.
                return not self._mostly(column, lambda text: text[0].isdigit())
        return True

    def _holds_places(self, column: Column) -> bool:
        return self._mostly(column, lambda text: self._rules.jar(text, "").place)

    def _follows(self, earlier: Column | None, later: Column | None, most_s: int) -> list[bool]:
        """For each row with a time in both."""
        if not (earlier and later):
            return []
        pairs = ((parse_clock(c[earlier.index]), parse_clock(c[later.index])) for c in self._rows)
        return [follows_within(one, other, most_s) for one, other in pairs if one and other]

    def _lies_in_examinations(self, column: Column) -> bool:
        fitting = self._follows(self._having("started_at"), column, _ONE_EXAMINATION_S)
        fitting += self._follows(column, self._having("ended_at"), _ONE_EXAMINATION_S)
        return 2 * sum(fitting) >= len(fitting)

    def _settle_date(self) -> None:
        """The start's own column may be the only one with the date."""
        start = self._having("started_at")
        is_alone = start in self._open and not self._having("performed_on")
        if start and is_alone and self._mostly(start, _has_a_date):
            start.field = "performed_on"

    def _settle_physician(self) -> None:
        senior = None if self._having("supervisor") else self._unread(_OTHERWISE["supervisor"])
        physician = self._having("physician")
        if senior and not physician:
            physician, senior = senior[0], senior[1:]
            physician.field = "physician"
        if not physician:
            return
        if physician in self._open:
            self._doubt_physician(physician, senior or [])
        if not self._having("physician_identifier"):
            self._settle_identifier(physician)

    def _settle_identifier(self, physician: Column) -> None:
        """A plain "NPI" is of the doctor who is named last before it."""
        role = physician.key.removesuffix("name")
        roles = [role, re.sub("(?<=.)(physician|provider)$", "", role)]
        candidates = self._unread(each + key for each in roles for key in _IDENTIFIERS)
        for column in self._unread(
            r + key for r in ("physician", "provider", "") for key in _IDENTIFIERS
        ):
            named = [
                each
                for each in self._columns[: self._columns.index(column)]
                if each is physician or _ANOTHER_DOCTOR.search(each.key)
                if not each.key.endswith("id")
            ]
            candidates += [column] if named[-1:] in ([], [physician]) else []
        if candidates:
            candidates[0].field = "physician_identifier"

    def _doubt_physician(self, physician: Column, senior: list[Column]) -> None:
        """A plain "Physician" beside an "Endoscopist" may be the one who referred."""
        others = self._unread([*_SURE["physician"], *_OTHERWISE["physician"]])
        if physician.key in _ANY_DOCTOR:
            self._rivals = {c.key: "physician" for c in others if _WHO_PERFORMED.search(c.key)}
        self._rivals |= {each.key: "supervisor, for whom they then count" for each in senior}

    def _settle_indications(self) -> None:
        numbered = ["indications", "indication1", "primaryindication", *_OTHERWISE[_FURTHER]]
        repeated = (each.key for each in self._open if re.match("indications?column", each.key))
        for column in self._unread([*numbered, *repeated]):
            column.field = _FURTHER if self._having("indication") else "indication"
        for column in [each for each in self._open if each.field == "indication"][1:]:
            if column.key.startswith("indication"):
                column.field = _FURTHER

    def _settle_polyps(self) -> None:
        columns = [each for each in self._columns if each.field in OF_A_POLYP]
        if len(columns) == 1 and columns[0] in self._open and not _names_polyps(columns[0]):
            columns[0].field = columns[0].field if self._lists_findings() else ""

    def _lists_findings(self) -> bool:
        reference = self._having("reference")
        references = self._texts(reference) if reference else []
        return len(set(references)) < len(references) and any(
            each.field == finding_types.FINDING_TYPE or finding_types.HEADING.fullmatch(each.key)
            for each in self._columns
        )

    def _doubt_withdrawal(self) -> None:
        """Read as minutes and seconds, a clock's 8:22 would make a likely withdrawal."""
        column = self._having("withdrawal_min")
        if column and column in self._open and self._mostly(column, _is_written_as_a_clock):
            fitting = self._follows(
                self._having("cecum_at") or self._having("started_at"), column, _ONE_WITHDRAWAL_S
            )
            if sum(fitting) >= _FEWEST_TO_DOUBT and 2 * sum(fitting) > len(fitting):
                column.field, self._clock_as_withdrawal = "", column


def _names_polyps(column: Column) -> bool:
    return "polyp" in column.key or "lesion" in column.key


def _names_another(supervisor: str, physician: str) -> bool:
    return not names_no_one(supervisor) and heading_key(supervisor) != heading_key(physician)


def _is_written_as_a_clock(text: str) -> bool:
    return ":" in text and bool(parse_clock(text))


def _is_in_daytime(text: str) -> bool:
    clock = parse_clock(text)
    return bool(clock and (clock.has_half or clock.days or clock.seconds in _DAYTIME_S))


def _has_a_date(text: str) -> bool:
    clock = parse_clock(text)
    return bool(clock and clock.days)
