"""Telling procedures that took place from bookings, cancellations and records made in error."""

import re
from functools import cache

from colonoq_web.accounts.names import means_unknown
from colonoq_web.importing.columns import Choices, Column
from colonoq_web.importing.reader import Table
from colonoq_web.importing.sheet import Problem, Remedy, quoted
from colonoq_web.procedures.file_names import words

STATUS = "procedure_status"
DONE, NOT_DONE = "done", "not done"

# The nearer to the examination itself, the earlier. The first need no values to tell.
_HEADINGS = [
    re.compile(each)
    for each in (
        "(procedure|proc|exam|examination|colonoscopy|endoscopy|study)(status|state)",
        "(case|log|record|)status|(procedure|exam|examination)outcome",
        "(appointment|appt|attendance|booking|schedule|scheduling)(status|outcome)|attendance",
        "(visit|encounter|order|report|note)status|outcome",
    )
]
_BEGUN = re.compile(
    r"\b(abandoned|aborted|incomplete|discontinued (during|after)|terminated early|in progress)\b"
)
_NEVER_BEGUN = re.compile(
    r"\b(cancell?(ed|ation)|no ?show(ed)?|dna|cna|fta|(did|could) not (attend|arrive|show)"
    r"|(failed|unable) to attend|not (attended|performed|done|started|carried out)|postponed"
    r"|deferred|re ?(scheduled|booked)|in error|erroneous|void(ed)?|deleted|left without)\b"
    r"|^(cancel|canc|scheduled|booked|planned|requested|ordered|wait(ing)? ?list(ed)?)$"
    r"|^(patient |pt )?(declined|refused)$"
)
_IN_DOUBT = re.compile(r"\b(not|un|before|prior|pre|prep|booking|assessment|consent|referral)\b")
_OVER = re.compile(
    r"\b(completed?|performed|done|attended|finished|(un|e)?signed|finali[sz]ed|reported)\b"
)
# These leave a row in, but do not show that a column is the procedure's status.
_NO_OBJECTION = re.compile(
    r"final|verified|approved|authori[sz]ed|validated|closed|posted|locked|amended|addend(um|ed)"
    r"|corrected|preliminary|draft|discharged|checked out|(in )?recovery|active"
    r"|(in|out) ?patient|ip|op|day ?(case|patient)|ambulatory|observation|elective|routine|urgent"
    r"|emergen(cy|t)|private|public|nhs|(un)?insured|self pay|medicare|medicaid"
)


def parse_status(text: str) -> str:
    """A row without a status stays in, as in a table that has none."""
    if status := _status_in(text) or (_raises_no_objection(text) and DONE):
        return status
    if means_unknown(text) and not re.search("pending|await|tb[acd]", text, re.IGNORECASE):
        return DONE
    raise ValueError(f"Did a procedure whose status is {quoted(text)} take place? Choose which.")


def _status_in(text: str) -> str | None:
    """One that was abandoned did take place. "Aborted before sedation" may not have."""
    said = " ".join(words(text))
    rest, denials = _NEVER_BEGUN.subn("", said)
    if _BEGUN.search(rest) or _OVER.search(rest):
        is_doubtful = _IN_DOUBT.search(said) and not re.search(r"\b(poor|inadequate) ", said)
        return None if denials or is_doubtful else DONE
    if not denials or re.search(r"\b(not|during|after (scope|insertion|intubation))\b", rest):
        return None
    return NOT_DONE


def _raises_no_objection(text: str) -> bool:
    return bool(_NO_OBJECTION.fullmatch(" ".join(words(text))))


def find_status(table: Table, choices: Choices) -> None:
    """By heading and values, since a "Status" may as well be the patient's or the insurer's."""
    unread = [each for each in table.columns if not each.field and each.key not in choices.columns]
    for heading in _HEADINGS:
        for column in (each for each in unread if heading.fullmatch(each.key)):
            texts = {cells[column.index] for _, cells in table.rows} - {""}
            if main := table.by_field.get(STATUS):
                _doubt_second(table, main, column)
            elif heading is _HEADINGS[0] or any(map(_status_in, texts)):
                column.recognised = column.field = STATUS


def _doubt_second(table: Table, main: Column, other: Column) -> None:
    status = cache(_status_in)
    pairs = {(cells[main.index], cells[other.index]) for _, cells in table.rows}
    if any(status(second) == NOT_DONE != status(first) for first, second in pairs):
        other.in_doubt = True
        message = (
            f"{quoted(main.heading)} and {quoted(other.heading)} differ on which procedures took "
            f"place. Choose {quoted(other.heading)} as the {STATUS}, or leave it out."
        )
        table.problems.append(Problem(message, remedy=Remedy.COLUMN))
