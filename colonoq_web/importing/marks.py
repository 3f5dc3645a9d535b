"""Marks from a table of reference, kind, start and end."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from django.core.exceptions import ValidationError

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, Site, User
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.models import MarkKind
from colonoq_web.analysis.scoring import marks
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.importing.columns import KNOWN_HEADINGS, Choices, heading_key
from colonoq_web.importing.reader import read_sheet
from colonoq_web.importing.sheet import (
    ROWS_SEARCHED_FOR_HEADER,
    Problem,
    Row,
    UnreadableError,
    quoted,
)
from colonoq_web.importing.values import parse_reference
from colonoq_web.procedures.directory import find_site
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.models import Procedure
from inference.clock import parse_clock

_REQUIRED = ("reference", "kind", "start", "end")
_HEADINGS = {key: name for key, name in KNOWN_HEADINGS.items() if name in ("reference", "site")} | {
    heading_key(heading): name
    for name, headings in {
        "kind": ("kind", "type", "mark"),
        "start": ("start", "start_s", "start time", "start seconds", "from"),
        "end": ("end", "end_s", "end time", "end seconds", "to"),
    }.items()
    for heading in headings
}
# A spreadsheet stores a time as a fraction of a day, and no mark ends this early.
_EARLIEST_END_S = 0.2
_USUAL_LONGEST_S = 3600
_LIKE_A_CLOCK = re.compile(r"\d+[.,][0-5]\d")

_Span = tuple[str, float, float]


@dataclass
class MarkPlan:
    marks: dict[Procedure, set[_Span]] = field(default_factory=lambda: defaultdict(set))
    problems: list[Problem] = field(default_factory=list)

    def summary(self) -> str:
        replaced = sum(
            procedure.marks.filter(kind__in={kind for kind, _, _ in spans}).count()
            for procedure, spans in self.marks.items()
        )
        return (
            f"{sum(map(len, self.marks.values())):,} marks for {len(self.marks):,} procedures, "
            f"in place of {replaced:,} earlier marks of the same kinds"
        )


class _CellError(Exception):
    def __init__(self, column: str, message: str) -> None:
        super().__init__(message)
        self.column = column


def plan_marks(
    *, user: User, content: bytes, site: str = "", encoding: str = "", sheet: str = ""
) -> MarkPlan:
    """Checks every row and writes nothing."""
    user.require(Right.MANAGE)
    plan = MarkPlan()
    try:
        choices = Choices(encoding=encoding, sheet=sheet, columns=_HEADINGS)
        headings, records = _records(read_sheet(content, choices).rows)
    except UnreadableError as error:
        plan.problems.append(error.problem)
        return plan
    clocks: dict[tuple[str, str], ProcedureClock] = {}
    for number, record in records:
        try:
            key = (record["reference"], record.get("site") or site)
            clock = clocks[key] = clocks.get(key) or ProcedureClock(_procedure(user, *key))
            _refuse_if_it_may_be_minutes(record, headings, clock)
            span, known = _span(record, clock), plan.marks[clock.procedure]
            withdrawals = {each for each in (*known, span) if each[0] == MarkKind.WITHDRAWAL}
            if len(withdrawals) > 1:
                raise _CellError("kind", "An earlier row gives this procedure another withdrawal.")
            known.add(span)
        except _CellError as error:
            plan.problems.append(Problem(str(error), number, headings.get(error.column, "")))
    if not plan.marks and not plan.problems:
        plan.problems.append(Problem("There are no rows under the header."))
    return plan


def _records(rows: list[Row]) -> tuple[dict[str, str], Iterator[tuple[int, dict[str, str]]]]:
    for position, (number, header) in enumerate(rows[:ROWS_SEARCHED_FOR_HEADER]):  # noqa: B007
        names = [_HEADINGS.get(heading_key(cell), "") for cell in header]
        if set(_REQUIRED) <= set(names):
            break
    else:
        raise UnreadableError(Problem(f"No row has the headings {', '.join(_REQUIRED)}."))
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise UnreadableError(Problem(f"Two columns are read as {twice[0]}. Remove one.", number))
    body = [row for row in rows[position + 1 :] if row[1] != header]
    for number, cells in body:
        if any(cells[len(header) :]):
            message = "It has more cells than the header. Quote a value that holds the separator."
            raise UnreadableError(Problem(message, number))
    blank = dict.fromkeys(_REQUIRED, "")
    records = ((number, blank | dict(zip(names, cells, strict=False))) for number, cells in body)
    return dict(zip(names, header, strict=True)), records


def _procedure(user: User, reference: str, site_name: str) -> Procedure:
    try:
        found = Procedure.objects.visible_to(user).with_reference(parse_reference(reference))
    except ValueError as error:
        raise _CellError("reference", str(error)) from error
    if site_name:
        site = find_site(site_name, Site.objects.visible_to(user))
        found = found.filter(site=site) if site else found.none()
    match list(found):
        case [procedure]:
            return procedure
        case []:
            raise _CellError("reference", f"There is no procedure {quoted(reference)}.")
        case _:
            raise _CellError("reference", "Several sites have this reference. Give the site.")


def _refuse_if_it_may_be_minutes(
    record: dict[str, str], headings: dict[str, str], clock: ProcedureClock
) -> None:
    """A plain number is seconds, but people write 6.30 for 6:30, and a workbook keeps 6.3."""
    plain = {name: _seconds(record, name) for name in ("start", "end") if ":" not in record[name]}
    if plain.get("end", _EARLIEST_END_S) < _EARLIEST_END_S:
        raise _CellError("end", "This looks like a part of a day. Format the column as mm:ss.")
    if {"s", "seconds"} & set(words(headings["start"])):
        return
    end_s = _seconds(record, "end")
    fits_as_minutes = int(end_s) * 60 <= (clock.duration_s or _USUAL_LONGEST_S)
    doubtful = [
        name
        for name, number in plain.items()
        if (_LIKE_A_CLOCK.fullmatch(record[name]) and max(plain.values()) < 60)
        or (fits_as_minutes and number % 1)
    ]
    if fits_as_minutes and name_key(record["kind"]) == MarkKind.WITHDRAWAL:
        doubtful.append("end")
    if doubtful:
        message = (
            f"{quoted(record[doubtful[0]])} may be minutes or seconds. Write times like 0:06:30, "
            "or if they are seconds, head the columns start_s and end_s."
        )
        raise _CellError(doubtful[0], message)


def _span(record: dict[str, str], clock: ProcedureClock) -> _Span:
    if (kind := name_key(record["kind"])) not in MarkKind.values:
        kinds = ", ".join(MarkKind.values)
        raise _CellError("kind", f"{quoted(record['kind'])} is not one of {kinds}.")
    start_s, end_s = _seconds(record, "start"), _seconds(record, "end")
    try:
        return kind, start_s, marks.checked_end(clock, kind, start_s, end_s)
    except ValidationError as error:
        raise _CellError("end", " ".join(error.messages)) from error


def _seconds(record: dict[str, str], column: str) -> float:
    try:
        return parse_clock(record[column])
    except ValueError as error:
        raise _CellError(column, f"{quoted(record[column])} is not a time. {error}") from error


def write_marks(*, user: User, plan: MarkPlan) -> None:
    """One procedure at a time with its score, so a large table does not hold up other writes.

    If this is interrupted, importing the same table again completes it.
    """
    access_log.note(plan.summary(), action=Action.CHANGED)
    for procedure, spans in plan.marks.items():
        marks.replace_marks(user=user, procedure=procedure, spans=sorted(spans))
