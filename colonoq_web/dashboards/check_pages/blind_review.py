"""The blind page, the two answers side by side afterwards, and the warning on the way there.

The blind page is given the video and nothing else: not even which procedure it is.
"""

from functools import wraps
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from colonoq_web.accounts import access_log
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.models import Job, JobKind, JobState
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.scoring.review import parse_clock
from colonoq_web.audit.checks import reviewing
from colonoq_web.audit.checks.results import Comparison
from colonoq_web.audit.checks.standing import Standing, standing_of
from colonoq_web.audit.models import BlindReview
from colonoq_web.dashboards.check_pages.wording import signed
from colonoq_web.dashboards.common.access import PageView, SignedInRequest, page, procedure_or_404

_MOST_POLYPS = 100


def _seconds(text: str) -> float:
    """Without a colon, 6.30 could be minutes or seconds."""
    try:
        if ":" in text:
            return parse_clock(text)
    except ValueError:
        pass
    raise ValidationError("Write a time as minutes:seconds, such as 6:30.")


class _AnswerForm(forms.Form):
    """An empty field is no answer: "cannot tell" and "no polyp" each have to be said."""

    review = forms.IntegerField(widget=forms.HiddenInput, min_value=1, max_value=2**62)
    start_s = forms.CharField(label="Withdrawal starts", required=False, max_length=12)
    end_s = forms.CharField(label="Withdrawal ends", required=False, max_length=12)
    withdrawal_unclear = forms.BooleanField(label="I cannot tell the withdrawal", required=False)
    onsets = forms.CharField(
        label="Each polyp's first sight",
        required=False,
        max_length=12 * _MOST_POLYPS,
        help_text="Such as 7:05, 9:40.",
    )
    no_polyp = forms.BooleanField(label="There is no polyp", required=False)
    polyps_unclear = forms.BooleanField(label="I cannot tell the polyps", required=False)

    def clean_start_s(self) -> float | None:
        return _seconds(text) if (text := self.cleaned_data["start_s"]) else None

    def clean_end_s(self) -> float | None:
        return _seconds(text) if (text := self.cleaned_data["end_s"]) else None

    def clean_onsets(self) -> list[float]:
        return [*map(_seconds, self.cleaned_data["onsets"].replace(",", " ").split())]

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        if self.errors:
            return given
        times = [given[name] for name in ("start_s", "end_s") if given[name] is not None]
        if len(times) != (0 if given["withdrawal_unclear"] else 2):
            message = "Give both the start and the end, or else leave both empty and tick this."
            self.add_error("withdrawal_unclear", message)
        if bool(given["onsets"]) + given["no_polyp"] + given["polyps_unclear"] != 1:
            self.add_error("polyps_unclear", "Give the polyps' times, or else tick one box.")
        return given

    def answer(self) -> dict[str, Any]:
        given = self.cleaned_data
        span = None if given["withdrawal_unclear"] else (given["start_s"], given["end_s"])
        return {"withdrawal": span, "onsets": None if given["polyps_unclear"] else given["onsets"]}


@page(Right.RECORD, "POST")
def take_next(request: SignedInRequest) -> HttpResponseBase:
    reviewing.take_next(user=request.user, even_if_seen="even_if_seen" in request.POST)
    return redirect("blind-review")


@page(Right.RECORD, "GET", "POST")
def blind_review(request: SignedInRequest) -> HttpResponse:
    held = reviewing.held_by(request.user)
    if request.method == "POST" and not (held and request.POST.get("review") == str(held.pk)):
        messages.error(
            request,
            "This answer was not saved. The procedure has been answered, has gone to another "
            "reviewer, or its video has changed.",
        )
        return redirect("blind-review")
    if held is None:
        return _nothing_held(request)
    access_log.note(procedure_id=held.procedure_id)
    sent = request.POST if request.method == "POST" else None
    form = _AnswerForm(sent, initial={"review": held.pk})
    if form.is_valid():
        try:
            reviewing.answer(user=request.user, review=held, **form.answer())
        except ValidationError as error:
            form.add_error(None, error)
        else:
            return redirect(held)
    context = {
        "form": form,
        "player": _player(ProcedureClock(held.procedure)),
        "waiting": len(reviewing.waiting_for(request.user)),
        "seen": bool(reviewing.seen_by(request.user, [held.procedure_id])),
    }
    return render(request, "checks/blind_review.html", context)


def _nothing_held(request: SignedInRequest) -> HttpResponse:
    waiting = reviewing.waiting_for(request.user)
    free = [each.procedure_id for each in waiting if reviewing.is_free(each)]
    seen = len(reviewing.seen_by(request.user, free))
    context = {"unseen": len(free) - seen, "seen": seen, "with_others": len(waiting) - len(free)}
    return render(request, "checks/nothing_held.html", context)


def _player(clock: ProcedureClock) -> dict[str, Any]:
    """For static/js/blind-review.js."""
    made = Job.objects.filter(video__in=clock.parts, kind=JobKind.FULL_RATE, state=JobState.DONE)
    smooth = set(made.values_list("video", flat=True))
    parts = []
    for part in clock.parts:
        at_full_rate = part.pk in smooth and part.extraction.full_rate_is_checked
        url = reverse("full-rate-copy" if at_full_rate else "review-copy", args=[part.pk])
        parts.append({"url": url, "start_s": clock.start_of[part.pk]})
    return {"parts": parts, "duration_s": clock.duration_s}


def warning_first(procedure_page: PageView) -> PageView:
    """Every link to a procedure, as from the withdrawal queue, would otherwise cost its review."""

    @wraps(procedure_page)
    def guarded(request: SignedInRequest, procedure_id: int) -> HttpResponseBase:
        if "anyway" not in request.GET and reviewing.would_unblind(request.user, procedure_id):
            warning = reverse("procedure-check", args=[procedure_id])
            return redirect(warning + ("?queue" if "queue" in request.GET else ""))
        return procedure_page(request, procedure_id=procedure_id)

    return guarded


@page(Right.VIEW)
def procedure_check(request: SignedInRequest, procedure_id: int) -> HttpResponse:
    procedure = procedure_or_404(request, procedure_id)
    review = get_object_or_404(BlindReview, procedure=procedure)
    standing = standing_of(review)
    context: dict[str, Any] = {"procedure_id": procedure_id, "standing": standing}
    if not review.answered_at:
        context["waits"] = standing == Standing.WAITING
        return render(request, "checks/unanswered.html", context)
    compared = Comparison.of(review, standing)
    context |= {
        "procedure": procedure,
        "review": review,
        "compared": compared,
        "machine_difference": _difference(compared.machine_difference_s),
        "report_difference": _difference(compared.report_difference_s),
        "polyps": _polyp_rows(compared),
        "waiting": Right.RECORD in request.user.rights and reviewing.waiting_for(request.user),
    }
    return render(request, "checks/answered.html", context)


def _difference(seconds: float | None) -> str:
    return "" if seconds is None else f"{signed(seconds / 60)} minutes"


def _polyp_rows(compared: Comparison) -> list[dict[str, Any]]:
    """A row for each pair, and for each onset that only one of the two has, in order of time."""
    automatic, own = [*(compared.review.automatic_onsets or ())], [*(compared.review.onsets or ())]
    rows: list[dict[str, Any]] = []
    for automatic_s, own_s in compared.pairs or ():
        automatic.remove(automatic_s)
        own.remove(own_s)
        lag = f"{signed(automatic_s - own_s, 0)} seconds"
        rows.append({"at_s": own_s, "own_s": own_s, "automatic_s": automatic_s, "result": lag})
    missed, extra = ("", "") if compared.pairs is None else ("Missed", "Extra")
    rows += [{"at_s": s, "own_s": s, "automatic_s": None, "result": missed} for s in own]
    rows += [{"at_s": s, "own_s": None, "automatic_s": s, "result": extra} for s in automatic]
    return sorted(rows, key=lambda row: row["at_s"])
