"""A procedure's history and corrections on its page, and a manager's decisions on corrections."""

import hashlib
import json
from collections.abc import Callable
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.utils.text import capfirst

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis import edits
from colonoq_web.analysis.models import MarkKind, WithdrawalLength
from colonoq_web.analysis.scoring.review import format_clock
from colonoq_web.dashboards.common.access import SignedInRequest, attempt, page, procedure_or_404
from colonoq_web.procedures import corrections
from colonoq_web.procedures.history import history_of
from colonoq_web.procedures.models import (
    Correction,
    Event,
    Histology,
    HistoryEntry,
    Indication,
    LocalMeasure,
    Place,
    Procedure,
    Sex,
    Via,
)
from colonoq_web.procedures.models.procedure import TIMES
from colonoq_web.procedures.values import REPORTED, plain, typed, values_of

_ENTRIES_UNFOLDED = 3
_PAGE_SIZE = 25
_LABELS = {
    **{
        field.name: str(capfirst(field.verbose_name))
        for field in Procedure._meta.fields
        if field.name in REPORTED
    },
    **{f"{kind}_mark": f"{label} mark" for kind, label in MarkKind.choices},
    "finding": "Finding",
    "all_colon": "All footage declared to be colon",
    "withdrawal_length": "Length of the withdrawal",
}
_CHOICES: dict[str, dict[str, Any]] = {
    "sex": dict(Sex.choices),
    "indication": dict(Indication.choices),
    "withdrawal_length": dict(WithdrawalLength.choices),
}
_UNATTENDED = (Via.WATCHED_IMPORT, Via.WATCHED_LABORATORY, Via.AUTOMATIC)
_DECISIONS: dict[str, tuple[Callable[..., None], str]] = {
    "keep": (corrections.decline_offer, "The correction stays."),
    "take": (edits.take_offer, "The value that was sent has been taken."),
    "release": (corrections.release, "Released. The next import may change this value."),
}


class _Labels:
    def __init__(self) -> None:
        self._known = _LABELS | dict(LocalMeasure.objects.values_list("key", "name"))

    def of(self, name: str) -> str:
        return self._known.get(name, "A deleted measure")


class _Line(NamedTuple):
    label: str
    before: str
    after: str


def history_section(user: User, procedure: Procedure) -> dict[str, Any]:
    labels, entries = _Labels(), history_of(procedure, user)
    described = [
        {
            "entry": each,
            "author": _author(each),
            "moves": each.event in (Event.CHANGED, Event.CORRECTED, Event.COUNTED),
            "lines": [_line(labels, *change) for change in each.changes],
        }
        for each in entries
    ]
    return {
        "latest": described[:_ENTRIES_UNFOLDED],
        "earlier": described[_ENTRIES_UNFOLDED:],
        "is_whole": any(each.event == Event.CREATED for each in entries),
        "corrections": [_correction(labels, user, each) for each in procedure.corrections.all()],
    }


def _correction(labels: _Labels, user: User, correction: Correction) -> dict[str, Any]:
    """What was sent may be a colleague's name, and only a manager decides on it."""
    stored = {name: plain(value) for name, value in values_of(correction.procedure).items()}
    offered = correction.offered if Right.MANAGE in user.rights else {}
    return {
        "id": correction.pk,
        "label": labels.of(correction.name),
        "value": _in_words(correction.name, stored.get(correction.name)),
        "names_it": correction.name in ("site", "reference"),
        "offered": [_line(labels, name, stored.get(name), sent) for name, sent in offered.items()],
        "seen": _digest(offered),
    }


def _digest(offered: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(offered, sort_keys=True).encode()).hexdigest()


def _author(entry: HistoryEntry) -> str:
    who = entry.user or ("" if entry.via in _UNATTENDED else "the command line")
    how = "" if entry.via == Via.HAND else entry.get_via_display()
    said = [how, entry.source and f"source {entry.source}", who and f"by {who}"]
    return str(capfirst(", ".join(filter(None, said))))


def _line(labels: _Labels, name: str, before: Any, after: Any) -> _Line:
    return _Line(labels.of(name), _in_words(name, before), _in_words(name, after))


def _in_words(name: str, value: Any) -> str:
    if value is None:
        return "None" if name in ("finding", "trainee") or name.endswith("_mark") else "Unknown"
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, list):
        return " to ".join(map(format_clock, value))
    if isinstance(value, dict):
        return _finding_in_words(**value)
    if name in TIMES:
        return f"{timezone.localtime(typed(name, value)):%Y-%m-%d %H:%M:%S}".removesuffix(":00")
    if name == "withdrawal_start_s":
        return format_clock(value)
    if isinstance(value, float):
        return f"{round(value, 2):g}"
    return str(_CHOICES.get(name, {}).get(value, value))


def _finding_in_words(
    kind: str, label: str, place: str, size_mm: float | None, histology: str
) -> str:
    said = [
        f"{kind.capitalize()} {label}".strip(),
        Place(place).label.lower() if place else "",
        f"{size_mm:g} mm" if size_mm is not None else "",
        Histology(histology).label.lower() if histology else "pending",
    ]
    return ", ".join(filter(None, said))


@page(Right.MANAGE, "POST")
def decide(request: SignedInRequest, procedure_id: int) -> HttpResponseBase:
    procedure, posted = procedure_or_404(request, procedure_id), request.POST
    decision, done = _DECISIONS.get(posted.get("decision", ""), (None, ""))

    def on_what_was_shown() -> None:
        found = [c for c in procedure.corrections.all() if str(c.pk) == posted.get("correction")]
        if not (decision and found) or _digest(found[0].offered) != posted.get("seen"):
            raise ValidationError("This correction has changed since the page was opened.")
        decision(user=request.user, correction=found[0])

    then = f"{procedure.get_absolute_url()}#history"
    return attempt(request, on_what_was_shown, done=done, then=then)


@page(Right.MANAGE)
def waiting(request: SignedInRequest) -> HttpResponse:
    """It shows no values, so that reading it costs no blind review."""
    found = Correction.objects.visible_to(request.user).waiting().order_by("waits_since", "pk")
    found = found.select_related("procedure__site", "procedure__physician")
    shown, labels = Paginator(found, _PAGE_SIZE).get_page(request.GET.get("page")), _Labels()
    access_log.note_procedures(each.procedure_id for each in shown)
    rows = [(each, [labels.of(name) for name in each.offered]) for each in shown]
    return render(request, "procedures/corrections.html", {"page": shown, "rows": rows})
