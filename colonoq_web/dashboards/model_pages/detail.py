"""The page of one model, and the page that sets two side by side."""

from collections import defaultdict
from typing import Any

from django.http import Http404, HttpResponse, HttpResponseBase
from django.urls import reverse

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.fitting import catalog
from colonoq_web.analysis.fitting.catalog import score_twice
from colonoq_web.analysis.fitting.own_encoders import coverage_of
from colonoq_web.analysis.models import StoredModel
from colonoq_web.dashboards.common.access import SignedInRequest, attempt, page
from colonoq_web.dashboards.common.filters import choice
from colonoq_web.dashboards.common.tables import render_with_tables
from colonoq_web.dashboards.model_pages import sentences
from colonoq_web.dashboards.model_pages.listing import activation_question, entry_or_404
from colonoq_web.dashboards.model_pages.sections import (
    AXES,
    FEWEST_PROCEDURES,
    HeldOut,
    evidence_table,
    report_sections,
    scored_by_both,
)
from colonoq_web.procedures.models import Video


@page(Right.MANAGE)
def model(request: SignedInRequest, name: str) -> HttpResponse:
    entry = entry_or_404(name)
    coverage = coverage_of(entry.own_encoder.identity) if entry.own_encoder else None
    context: dict[str, Any] = {
        "entry": entry,
        "origin": sentences.origin(entry),
        "question": activation_question(entry, coverage),
        "gone": coverage and coverage.gone and sentences.gone(coverage),
        "clusters": _clusters(request.user, entry),
        "longest_name": catalog.LONGEST_CLUSTER_NAME,
    }
    sections = []
    if entry.stored and entry.model and (report := entry.report):
        axis = choice(request, "x", tuple(AXES))
        held_out = HeldOut(request.user, entry.stored, axis)
        of_report, of_procedures = report_sections(entry, report), held_out.sections()
        sections = [*of_report, *of_procedures]
        context |= {
            "report": {section.table.name: section for section in of_report},
            "beats_chance": sentences.beats_chance(report["skill"]["auc"]),
            "onsets": sentences.onsets(entry),
            "agreement": sentences.agreement(report),
            "gap_s": round(catalog.GAP_S),
            "beyond_time_question": sentences.BEYOND_TIME_QUESTION,
            "beyond_time": sentences.beyond_time(report),
            "of_procedures": of_procedures,
            "held_out": held_out.count,
            "fewest": FEWEST_PROCEDURES,
            "axis": axis,
            "axes": {key: label for key, (label, _) in AXES.items()},
        }
    return render_with_tables(request, "models/model.html", context, (s.table for s in sections))


def _clusters(user: User, entry: catalog.Entry) -> list[dict[str, Any]]:
    """From the kind of view that earns most Q to the one that earns least."""
    if (model := entry.model) is None:
        return []
    pictures = _pictures(user, entry.stored) if entry.stored else {}
    q = model.q_of_clusters()
    return [
        {
            "number": number,
            "name": model.cluster_names[number],
            "weight": model.weights[number],
            "q": q[number],
            "share": entry.report["shares"][number] if entry.report else None,
            "pictures": pictures.get(number, []),
        }
        for number in (-model.weights).argsort().tolist()
    ]


def _pictures(user: User, stored: StoredModel) -> dict[int, list[dict[str, str]]]:
    watchable = Video.objects.visible_to(user).filter(
        procedure__isnull=False, extraction__isnull=False
    )
    examples = stored.pictures.filter(video__in=watchable).select_related("video__extraction")
    chosen: dict[int, list[dict[str, str]]] = defaultdict(list)
    for example in examples.order_by("pk"):
        video, own = example.video, chosen[example.cluster]
        wanted = len(own) < catalog.PICTURES_OF_A_CLUSTER and video.extraction.pictures_are_checked
        if wanted and video.extraction.review_copy.exists():
            source = reverse("picture", args=[video.pk, example.second])
            own.append({"source": source, "url": reverse("procedure", args=[video.procedure_id])})
    return chosen


@page(Right.MANAGE, "POST")
def name_cluster(request: SignedInRequest, name: str, cluster: int) -> HttpResponseBase:
    stored = entry_or_404(name).stored
    if stored is None or cluster >= len(stored.cluster_names):
        raise Http404("There is no such cluster to name.")
    return attempt(
        request,
        lambda: catalog.name_cluster(
            user=request.user, stored=stored, cluster=cluster, name=request.POST.get("name", "")
        ),
        done="The name is saved. Timelines use it while this model is active.",
        then=reverse("model", args=[name]),
    )


@page(Right.MANAGE)
def compare(request: SignedInRequest, name: str) -> HttpResponse:
    first, entries = entry_or_404(name), catalog.entries()
    likeliest = [*catalog.activated_names(), *(each.name for each in entries)]
    by_default = next((other for other in likeliest if other != name), name)
    second = entry_or_404(request.GET.get("with", by_default))
    if first.model is None or second.model is None:
        raise Http404("The files of one of these models cannot be read.")
    rows = score_twice(request.user, first.model, second.model)
    section = scored_by_both(first.name, second.name, rows) if rows else None
    context = {
        "entry": first,
        "other": second,
        "entries": entries,
        "section": section,
    }
    tables = [evidence_table(first, second), *([section.table] if section else [])]
    return render_with_tables(request, "models/compare.html", context, tables)
