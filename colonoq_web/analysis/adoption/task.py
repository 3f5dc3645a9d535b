"""The worker's step that ends an adoption, once the videos have been embedded."""

from collections.abc import Callable

from colonoq_web.analysis import jobs
from colonoq_web.analysis.adoption import backlog
from colonoq_web.analysis.adoption.coverage import coverage_of
from colonoq_web.analysis.fit_task import fit_on
from colonoq_web.analysis.lease import Lease
from colonoq_web.analysis.models import Activation, Job, JobKind, StoredEncoder


def adopt(job: Job, lease: Lease) -> Callable[[], None]:
    encoder = StoredEncoder.objects.get(pk=job.options["encoder"])
    backlog.await_embedding(job, encoder)
    if not job.options["fit"]:
        job.result = {}
        return lambda: None
    record_fit = fit_on(encoder, job, lease)

    def record() -> None:
        record_fit()
        assert job.result is not None
        if job.options["activate"] and (cause := _activate(job, job.result["model"], encoder)):
            job.result["not_activated"] = cause

    return record


def _activate(task: Job, model: str, encoder: StoredEncoder) -> str | None:
    """Whoever asked for it was told only of the procedures whose video is gone."""
    if Activation.objects.filter(made_at__gt=task.queued_at).exists():
        return "It was not activated, since another model has been activated meanwhile."
    if failed := len(coverage_of(encoder.identity).failed):
        return (
            f"It was not activated, since videos could not be embedded: {failed:,}. "
            "Try them again under Admin, Jobs, or activate it without them under Models."
        )
    try:
        jobs.enqueue_task(JobKind.ACTIVATE, {"model": model, **backlog.task_options(encoder)})
    except jobs.TaskUnderWayError:
        return "It was not activated, since another model was being activated."
    return None
