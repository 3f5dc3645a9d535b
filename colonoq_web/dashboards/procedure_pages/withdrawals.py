"""The queue of procedures whose withdrawal waits for a reviewer."""

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render

from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.fitting import timing
from colonoq_web.analysis.jobs.queue import task_of
from colonoq_web.analysis.models import JobKind, Timing
from colonoq_web.analysis.scoring import marks
from colonoq_web.analysis.scoring.review import cecum_probe_accuracy
from colonoq_web.dashboards.common.access import (
    SignedInRequest,
    attempt,
    page,
    page_of_procedures,
    procedure_or_404,
)
from colonoq_web.feedback.backlog import UNCONFIRMED, Backlog
from colonoq_web.procedures.models import Procedure


@page(Right.RECORD)
def queue(request: SignedInRequest) -> HttpResponse:
    context = {
        "page": page_of_procedures(request, Backlog.of(request).withdrawals["pk"]),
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
    later = visible.filter(UNCONFIRMED, pk__gt=current.pk).order_by("pk").first()
    return redirect(f"{later.get_absolute_url()}?queue" if later else "withdrawals")


@page(Right.RECORD, "POST")
def decide_length(request: SignedInRequest, procedure_id: int) -> HttpResponseBase:
    doubted = procedure_or_404(request, procedure_id)
    length = request.POST.get("length", "")
    return attempt(
        request,
        lambda: marks.decide_length(user=request.user, procedure=doubted, length=length),
        done="Saved.",
        then=doubted.get_absolute_url() + ("?queue" if "queue" in request.GET else ""),
    )


@page(Right.RECORD, "POST")
def decide_organ(request: SignedInRequest, procedure_id: int) -> HttpResponseBase:
    doubted = procedure_or_404(request, procedure_id)
    all_colon = request.POST.get("all_colon") == "yes"
    return attempt(
        request,
        lambda: marks.decide_organ(user=request.user, procedure=doubted, all_colon=all_colon),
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
