"""The list of models and own encoders, the page of one encoder, and the buttons of both."""

from typing import Any

from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, render

from colonoq_web.accounts import access_log
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.fitting import catalog, own_encoders
from colonoq_web.analysis.fitting.material import MOST_COUNTED, placed_polyps, still_needed
from colonoq_web.analysis.fitting.own_encoders import Coverage, coverage_of
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Activation, Job, JobKind, StoredEncoder
from colonoq_web.analysis.scoring import active_model
from colonoq_web.dashboards.common.access import SignedInRequest, attempt, page
from colonoq_web.dashboards.common.simulated import download_name
from colonoq_web.dashboards.common.tables import Cell, simple_table, spreadsheet, wanted_format
from colonoq_web.dashboards.model_pages import sentences
from colonoq_web.procedures.models import Procedure

_PAGE_SIZE = 50
# Of the procedures that an own encoder cannot score, because their video is gone.
_GONE_COLUMNS = {
    "reference": "Procedure",
    "site__name": "Site",
    "physician__name": "Physician",
    "performed_on": "Date",
    "score__model": "Scored by",
}


@page(Right.MANAGE)
def models(request: SignedInRequest) -> HttpResponse:
    placed, entries = placed_polyps(MOST_COUNTED), catalog.entries()
    fit, activation = queue.task_of(JobKind.FIT), queue.task_of(JobKind.ACTIVATE)
    encoders = [_encoder_state(encoder) for encoder in StoredEncoder.objects.all()]
    coverage = {each["encoder"]: each["coverage"] for each in encoders}
    questions = {e.name: activation_question(e, coverage.get(e.own_encoder)) for e in entries}
    previous = catalog.previous_name()
    context = {
        "active": next(entry for entry in entries if entry.active),
        "rows": [
            {
                "entry": entry,
                "origin": sentences.origin(entry),
                "auc": entry.report and sentences.interval(entry.report["skill"]["auc"]),
                "question": questions[entry.name],
            }
            for entry in entries
        ],
        "previous": previous,
        "previous_question": previous and questions[previous],
        "own_encoders": encoders,
        "history": Activation.objects.select_related("model", "made_by")[:10],
        "procedures": len(placed),
        "polyps": sum(placed),
        "at_least": "at least " if len(placed) == MOST_COUNTED else "",
        "needed": still_needed(placed),
        "fit": fit,
        "activation": activation,
        "switched": activation and activation.result and sentences.switched(activation.result),
        "awaits_embedding": activation and queue.awaits_embedding(activation),
        "busy": any(task and task.under_way for task in (fit, activation))
        or any(each["busy"] for each in encoders),
    }
    return render(request, "models/list.html", context)


@page(Right.ADMINISTER, "POST")
def fit(request: SignedInRequest) -> HttpResponseBase:
    return attempt(
        request,
        lambda: catalog.request_fit(user=request.user),
        done="The fit has been queued. No score changes until you activate the new model.",
        then="models",
    )


@page(Right.ADMINISTER, "POST")
def activate(request: SignedInRequest, name: str) -> HttpResponseBase:
    entry = entry_or_404(name)
    return attempt(
        request,
        lambda: catalog.request_activation(user=request.user, entry=entry),
        done="Rescoring has been queued. The dashboards switch over when it is complete.",
        then="models",
    )


@page(Right.ADMINISTER)
def export(request: SignedInRequest, name: str) -> HttpResponse:
    entry = entry_or_404(name)
    try:
        archive = catalog.export_model(user=request.user, entry=entry)
    except ValidationError as error:
        raise Http404(error.message) from error
    saved_as = {"Content-Disposition": f'attachment; filename="{download_name(entry.name)}.zip"'}
    return HttpResponse(archive, "application/zip", headers=saved_as)


@page(Right.ADMINISTER, "POST")
def import_model(request: SignedInRequest) -> HttpResponseBase:
    def add() -> None:
        # Django drops a file that is too large to hold in memory.
        if (file := request.FILES.get("file")) is None:
            raise ValidationError("Choose an exported model: a zip file of less than 2 MB.")
        catalog.import_model(user=request.user, archive=file.read())

    return attempt(request, add, done="The model is imported, but not yet active.", then="models")


def entry_or_404(name: str) -> catalog.Entry:
    if (entry := catalog.entry_named(name)) is None:
        raise Http404("There is no such model.")
    return entry


def activation_question(entry: catalog.Entry, coverage: Coverage | None) -> str:
    """`coverage` is that of the model's own encoder, if it reads one."""
    doubt = sentences.caveat(entry) if entry.stored else ""
    left_out = sentences.before_activation(coverage) if coverage else ""
    question = f"Rescore every procedure with {entry.name}? All figures for Q will change."
    return " ".join(filter(None, (question, doubt, left_out)))


@page(Right.MANAGE)
def encoder(request: SignedInRequest, encoder_id: int) -> HttpResponse:
    state = _encoder_state(get_object_or_404(StoredEncoder, pk=encoder_id))
    visible = Procedure.objects.visible_to(request.user).order_by("-performed_on", "-pk")
    gone = [
        row for row in visible.values_list("pk", *_GONE_COLUMNS) if row[0] in state["coverage"].gone
    ]
    if file_format := wanted_format(request):
        access_log.note_procedures(row[0] for row in gone)
        return spreadsheet(
            "video-gone", file_format, [*_GONE_COLUMNS.values()], (r[1:] for r in gone)
        )
    shown = Paginator(gone, _PAGE_SIZE).get_page(request.GET.get("page"))
    access_log.note_procedures(row[0] for row in shown)
    rows = [
        [Cell(reference, Procedure(pk=pk).get_absolute_url()), *rest]
        for pk, reference, *rest in shown
    ]
    context = {
        "own": state,
        "page": shown,
        "table": simple_table(
            "video-gone", "Procedures whose video is gone", [*_GONE_COLUMNS.values()], rows
        ),
        "elsewhere": len(state["coverage"].gone) - len(gone),
    }
    return render(request, "models/encoder.html", context)


def _encoder_state(encoder: StoredEncoder) -> dict[str, Any]:
    """What templates/models/parts/encoder.html shows."""
    coverage = coverage_of(encoder.identity)
    task = Job.objects.filter(kind=JobKind.ADOPT, options__encoder=encoder.pk).first()
    owes = bool(coverage.waiting) and not encoder.stopped
    embedding = owes and queue.embedding_is_under_way(encoder.pk)
    return {
        "encoder": encoder,
        "coverage": coverage,
        "embedded": sentences.embedded(coverage),
        "gone": sentences.gone(coverage),
        "serves_q": active_model.serves_q(encoder),
        "task": task,
        "embedding": embedding,
        "busy": embedding or bool(task and task.under_way),
    }


@page(Right.ADMINISTER, "POST")
def adopt(request: SignedInRequest, encoder_id: int) -> HttpResponseBase:
    own = get_object_or_404(StoredEncoder, pk=encoder_id)
    return attempt(
        request,
        lambda: own_encoders.request_adoption(
            user=request.user, encoder=own, fit="fit" in request.GET
        ),
        done="The work has been queued. No model is activated until you choose to.",
        then="models",
    )


@page(Right.ADMINISTER, "POST")
def stop(request: SignedInRequest, encoder_id: int) -> HttpResponseBase:
    own = get_object_or_404(StoredEncoder, pk=encoder_id)
    return attempt(
        request,
        lambda: own_encoders.stop_encoder(user=request.user, encoder=own),
        done="The encoder is stopped. What it has embedded is kept.",
        then="models",
    )
