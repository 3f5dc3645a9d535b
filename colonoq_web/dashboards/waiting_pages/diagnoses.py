"""The Diagnoses page, on which a manager says once what each unknown wording means.

A wording may name a patient. Only the page's body holds it: forms and the session hold its key.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db.models import Count, Max, Min, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from colonoq_web.accounts import access_log
from colonoq_web.accounts.roles import Right
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.feedback.backlog import Backlog
from colonoq_web.procedures.findings import classify_wording
from colonoq_web.procedures.models import Histology, Procedure, Wording

_PAGE_SIZE = 25
# The text is gone after one click, so the session keeps the way back from a slip.
_LAST_CLASSIFIED = "last_classified_wording"


@dataclass(frozen=True)
class Diagnosis:
    wording: Wording  # of any of the sites that have this text
    jars: int
    procedure_id: int | None  # the latest with such a jar


def most_frequent_first(backlog: Backlog) -> QuerySet[Any, Any]:
    texts: QuerySet[Any, Any] = backlog.wordings.values("digest").annotate(
        first_key=Min("key"), jars=Count("findings"), latest=Max("findings__procedure")
    )
    return texts.order_by("-jars", "digest")


def described(backlog: Backlog, texts: Iterable[dict[str, Any]]) -> list[Diagnosis]:
    texts = list(texts)
    wordings = backlog.wordings.in_bulk([each["first_key"] for each in texts])
    return [
        Diagnosis(wording, each["jars"], each["latest"])
        for each in texts
        if (wording := wordings.get(each["first_key"]))
    ]


@page(Right.MANAGE)
def diagnoses(request: SignedInRequest) -> HttpResponse:
    backlog = Backlog.of(request)
    shown = Paginator(most_frequent_first(backlog), _PAGE_SIZE).get_page(request.GET.get("page"))
    rows = described(backlog, shown)
    visible = Procedure.objects.visible_to(request.user)
    procedures = visible.in_bulk([each.procedure_id for each in rows if each.procedure_id])
    access_log.note_procedures(procedures)
    last = Wording.objects.visible_to(request.user).filter(pk=request.session.get(_LAST_CLASSIFIED))
    context = {
        "page": shown,
        "diagnoses": [(each, procedures.get(each.procedure_id)) for each in rows],
        "histologies": Histology.choices,
        "last": last.exclude(histology="").first(),
    }
    return render(request, "waiting/diagnoses.html", context)


@page(Right.MANAGE, "POST")
def classify(request: SignedInRequest) -> HttpResponse:
    histology = request.POST.get("histology", "")
    try:
        wording = _chosen_wording(request)
        count = classify_wording(user=request.user, wording=wording, histology=histology)
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
    else:
        request.session[_LAST_CLASSIFIED] = wording.key
        jars = "1 jar is" if count == 1 else f"{count:,} jars are"
        messages.success(request, f"{jars} classified as “{Histology(histology).label}”.")
    return redirect(reverse("waiting-diagnoses", query=request.GET))


def _chosen_wording(request: SignedInRequest) -> Wording:
    if not (key := request.POST.get("wording", "").replace("\0", "")):
        raise ValidationError("Choose a diagnosis.")
    wording = get_object_or_404(Wording.objects.visible_to(request.user), pk=key)
    if wording.histology and key != request.session.get(_LAST_CLASSIFIED):
        said = wording.get_histology_display()
        raise ValidationError(f"This diagnosis has already been classified as “{said}”.")
    return wording
