"""The queue of procedures whose withdrawal waits for a reviewer, and marks from a table."""

from django import forms
from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render

from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.fitting import timing
from colonoq_web.analysis.jobs.queue import task_of
from colonoq_web.analysis.models import JobKind, Timing
from colonoq_web.analysis.scoring import rescoring
from colonoq_web.analysis.scoring.review import cecum_probe_accuracy
from colonoq_web.audit.gaps import LENGTH_IN_DOUBT
from colonoq_web.audit.selection import Selection
from colonoq_web.dashboards.common.access import (
    SignedInRequest,
    attempt,
    page,
    page_of_procedures,
    procedure_or_404,
)
from colonoq_web.importing.marks import plan_marks, write_marks
from colonoq_web.importing.reader import ENCODINGS
from colonoq_web.procedures.models import Procedure

_UNCONFIRMED = Q(score__withdrawal_source__in=timing.UNCONFIRMED) | LENGTH_IN_DOUBT
_PROBLEMS_SHOWN = 100


@page(Right.RECORD)
def queue(request: SignedInRequest) -> HttpResponse:
    unconfirmed = Selection(request.user).columns.where(_UNCONFIRMED)
    context = {
        "page": page_of_procedures(request, unconfirmed["pk"]),
        "timing": Timing.objects.first(),
        "task": task_of(JobKind.TIMING),
        "needed": timing.confirmations_needed(),
        "probe_accuracy": cecum_probe_accuracy(),
    }
    return render(request, "procedures/withdrawals.html", context)


@page(Right.RECORD)
def next_unconfirmed(request: SignedInRequest, procedure_id: int) -> HttpResponse:
    current = procedure_or_404(request, procedure_id)
    visible = Procedure.objects.visible_to(request.user)
    following = visible.filter(_UNCONFIRMED, pk__gt=current.pk).order_by("pk").first()
    return redirect(f"{following.get_absolute_url()}?queue" if following else "withdrawals")


@page(Right.RECORD, "POST")
def decide_length(request: SignedInRequest, procedure_id: int) -> HttpResponseBase:
    doubted = procedure_or_404(request, procedure_id)
    length = request.POST.get("length", "")
    return attempt(
        request,
        lambda: rescoring.decide_length(user=request.user, procedure=doubted, length=length),
        done="Saved.",
        then=doubted.get_absolute_url() + ("?queue" if "queue" in request.GET else ""),
    )


@page(Right.ADMINISTER, "POST")
def learn(request: SignedInRequest) -> HttpResponseBase:
    return attempt(
        request,
        lambda: timing.request_timing(user=request.user),
        done="A worker will learn the timing again.",
        then="withdrawals",
    )


class _MarksForm(forms.Form):
    file = forms.FileField(
        help_text="CSV or XLSX of up to 2 MB with the columns reference, kind (withdrawal, polyp "
        "or treatment), start and end, in seconds or as minutes:seconds. Its marks replace each "
        "procedure's earlier marks of the same kinds.",
        error_messages={"required": "Choose a file of up to 2 MB."},
    )
    encoding = forms.ChoiceField(choices=ENCODINGS.items(), required=False)
    sheet = forms.CharField(required=False, help_text="Of a workbook with several tables.")
    only_check = forms.BooleanField(label="Only check it", required=False)


@page(Right.MANAGE, "GET", "POST")
def import_marks(request: SignedInRequest) -> HttpResponse:
    sent = (request.POST, request.FILES) if request.method == "POST" else (None, None)
    form = _MarksForm(*sent)
    form.fields["site"] = forms.ModelChoiceField(
        Site.objects.visible_to(request.user), required=False, empty_label="Any"
    )
    form.order_fields(["file", "site"])
    problems = []
    if form.is_valid():
        chosen = form.cleaned_data
        plan = plan_marks(
            user=request.user,
            content=chosen["file"].read(),
            site=chosen["site"].name if chosen["site"] else "",
            encoding=chosen["encoding"],
            sheet=chosen["sheet"],
        )
        if not (problems := plan.problems):
            summary = plan.summary()
            if chosen["only_check"]:
                messages.info(request, f"The table is sound, and would import {summary}.")
                return redirect("import-marks")
            write_marks(user=request.user, plan=plan)
            messages.success(request, f"Imported {summary}.")
            return redirect("withdrawals")
    context = {"form": form, "problems": problems[:_PROBLEMS_SHOWN], "count": len(problems)}
    return render(request, "procedures/import_marks.html", context)
