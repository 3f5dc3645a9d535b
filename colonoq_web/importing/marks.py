"""Importing marks from a table of reference, kind, start and end."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from django.core.exceptions import ValidationError

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, Site, User
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.models import MarkKind
from colonoq_web.analysis.scoring import marks
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.importing.columns import Choices, Field, Fields
from colonoq_web.importing.kinds import Plan, TableKind
from colonoq_web.importing.reader import find_table
from colonoq_web.importing.reports import procedure_columns
from colonoq_web.importing.sheet import Sheet, quoted
from colonoq_web.procedures.directory import find_site
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.models import Procedure
from inference.clock import parse_clock

# A spreadsheet stores a time as a fraction of a day, and no mark ends this early.
_EARLIEST_END_S = 0.2
_USUAL_LONGEST_S = 3600
_LIKE_A_CLOCK = re.compile(r"\d+[.,][0-5]\d")

_Span = tuple[str, float, float]  # a kind, a start and an end
_Texts = dict[str, str]  # a row's cells, by field


def _parse_kind(text: str) -> str:
    if (kind := name_key(text)) not in MarkKind.values:
        raise ValueError(f"{quoted(text)} is not one of {', '.join(MarkKind.values)}.")
    return kind


def _parse_time(text: str) -> float:
    try:
        return parse_clock(text)
    except ValueError as error:
        raise ValueError(f"{quoted(text)} is not a time. {error}") from error


_FIELDS = Fields(
    {
        "reference": procedure_columns.FIELDS["reference"],
        "site": replace(procedure_columns.FIELDS["site"], required=False),
        "kind": Field("Kind", "type, mark", _parse_kind, required=True),
        "start": Field(
            "Start", "start_s, start time, start seconds, from", _parse_time, required=True
        ),
        "end": Field("End", "end_s, end time, end seconds, to", _parse_time, required=True),
    },
    strict=True,
)


@dataclass
class MarkPlan(Plan):
    marks: dict[Procedure, set[_Span]] = field(default_factory=lambda: defaultdict(set))
    replaced: int = 0

    @property
    def counts(self) -> str:
        return (
            f"{sum(map(len, self.marks.values())):,} marks for {len(self.marks):,} procedures, "
            f"in place of {self.replaced:,} earlier marks of the same kinds"
        )


def _plan(*, user: User, sheet: Sheet, choices: Choices) -> MarkPlan:
    user.require(Right.MANAGE)
    plan = MarkPlan(find_table(sheet, _FIELDS, choices))
    columns = plan.table.by_field
    headed_as_seconds = bool({"s", "seconds"} & set(words(columns["start"].heading)))
    clocks: dict[tuple[str, str], ProcedureClock] = {}
    for number, cells in plan.table.rows:
        texts = {name: cells[column.index] for name, column in columns.items()}
        site = texts.get("site") or choices.site
        try:
            if (key := (texts["reference"], site)) not in clocks:
                clocks[key] = ProcedureClock(_procedure(user, texts, site))
            _refuse_doubtful_times(texts, clocks[key], headed_as_seconds=headed_as_seconds)
            span, known = _span(texts, clocks[key]), plan.marks[clocks[key].procedure]
            withdrawals = {each for each in (*known, span) if each[0] == MarkKind.WITHDRAWAL}
            if len(withdrawals) > 1:
                raise _CellError("kind", "An earlier row gives this procedure another withdrawal.")
            known.add(span)
        except _CellError as error:
            plan.table.refuse(number, error.name, str(error))
    if not plan.problems:
        plan.replaced = sum(
            procedure.marks.filter(kind__in={kind for kind, _, _ in spans}).count()
            for procedure, spans in plan.marks.items()
        )
    return plan


def _write(*, user: User, plan: MarkPlan) -> None:
    """One procedure at a time with its score, so a large table does not hold up other writes.

    If this is interrupted, importing the same table again completes it.
    """
    plan.require_no_problems()
    access_log.note(plan.counts, action=Action.CHANGED)
    for procedure, spans in plan.marks.items():
        marks.replace_marks(user=user, procedure=procedure, spans=sorted(spans))


MARKS = TableKind(_FIELDS, _plan, _write, beside=procedure_columns.FIELDS)


class _CellError(Exception):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name  # the field's


def _value(texts: _Texts, name: str) -> Any:
    try:
        return _FIELDS[name].parse(texts[name])
    except ValueError as error:
        raise _CellError(name, str(error)) from error


def _procedure(user: User, texts: _Texts, site_name: str) -> Procedure:
    found = Procedure.objects.visible_to(user).with_reference(_value(texts, "reference"))
    if site_name:
        site = find_site(site_name, Site.objects.visible_to(user))
        found = found.filter(site=site) if site else found.none()
    match list(found):
        case [procedure]:
            return procedure
        case []:
            raise _CellError("reference", f"There is no procedure {quoted(texts['reference'])}.")
        case _:
            raise _CellError("reference", "Several sites have this reference. Give the site.")


def _span(texts: _Texts, clock: ProcedureClock) -> _Span:
    kind, start_s, end_s = (_value(texts, name) for name in ("kind", "start", "end"))
    try:
        return kind, start_s, marks.checked_end(clock, kind, start_s, end_s)
    except ValidationError as error:
        raise _CellError("end", " ".join(error.messages)) from error


def _refuse_doubtful_times(
    texts: _Texts, clock: ProcedureClock, *, headed_as_seconds: bool
) -> None:
    """A plain number is seconds, but people write 6.30 for 6:30, and a workbook keeps 6.3."""
    plain = {name: _value(texts, name) for name in ("start", "end") if ":" not in texts[name]}
    if plain.get("end", _EARLIEST_END_S) < _EARLIEST_END_S:
        raise _CellError("end", "This looks like a part of a day. Format the column as mm:ss.")
    if headed_as_seconds:
        return
    end_s = _value(texts, "end")
    fits_as_minutes = int(end_s) * 60 <= (clock.duration_s or _USUAL_LONGEST_S)
    doubtful = [
        name
        for name, number in plain.items()
        if (_LIKE_A_CLOCK.fullmatch(texts[name]) and max(plain.values()) < 60)
        or (fits_as_minutes and number % 1)
    ]
    if fits_as_minutes and name_key(texts["kind"]) == MarkKind.WITHDRAWAL:
        doubtful.append("end")
    if doubtful:
        message = (
            f"{quoted(texts[doubtful[0]])} may be minutes or seconds. Write times like 0:06:30, "
            "or if they are seconds, head the columns start_s and end_s."
        )
        raise _CellError(doubtful[0], message)
