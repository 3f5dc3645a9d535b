"""The list of models, and the buttons that change it."""

from django.core.exceptions import ValidationError
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import render

from colonoq_web.accounts.roles import Right
from colonoq_web.analysis import catalog, jobs
from colonoq_web.analysis.adoption.coverage import Coverage
from colonoq_web.analysis.fit_material import polyp_marks, still_needed
from colonoq_web.analysis.models import Activation, JobKind, StoredEncoder
from colonoq_web.dashboards.access import SignedInRequest, attempt, page
from colonoq_web.dashboards.model_pages import encoder_sentences, sentences
from colonoq_web.dashboards.model_pages.encoders import state_of
from colonoq_web.dashboards.simulated import download_name

# Far more than a fit needs. Counting all of a large unit's would make the page slow.
_MOST_COUNTED = 2000


def entry_or_404(name: str) -> catalog.Entry:
    if (entry := catalog.entry_named(name)) is None:
        raise Http404("There is no such model.")
    return entry


def activation_question(entry: catalog.Entry, coverage: Coverage | None) -> str:
    """`coverage` is that of the model's own encoder, if it reads one."""
    doubt = sentences.caveat(entry) if entry.stored else ""
    left_out = encoder_sentences.before_activation(coverage) if coverage else ""
    question = f"Rescore every procedure with {entry.name}? All figures for Q will change."
    return " ".join(filter(None, (question, doubt, left_out)))


@page(Right.MANAGE)
def models(request: SignedInRequest) -> HttpResponse:
    marks, entries = polyp_marks(_MOST_COUNTED), catalog.entries()
    if len(marks) == _MOST_COUNTED and still_needed(marks):
        marks = polyp_marks()
    fit, activation = jobs.task_of(JobKind.FIT), jobs.task_of(JobKind.ACTIVATE)
    own_encoders = [state_of(encoder) for encoder in StoredEncoder.objects.all()]
    coverage = {each["encoder"]: each["coverage"] for each in own_encoders}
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
        "own_encoders": own_encoders,
        "history": Activation.objects.select_related("model", "made_by")[:10],
        "starter": entries[-1].name,
        "procedures": len(marks),
        "polyps": sum(marks),
        "at_least": "at least " if len(marks) == _MOST_COUNTED else "",
        "needed": still_needed(marks),
        "fit": fit,
        "activation": activation,
        "switched": activation and activation.result and sentences.switched(activation.result),
        "awaits_embedding": activation and jobs.awaits_embedding(activation),
        "busy": any(task and task.under_way for task in (fit, activation))
        or any(each["busy"] for each in own_encoders),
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
