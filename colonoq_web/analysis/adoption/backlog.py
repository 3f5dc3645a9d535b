"""Queueing a job for each video that an own encoder has yet to embed."""

from django.db import transaction
from django.db.models import QuerySet

from colonoq_web.analysis import jobs
from colonoq_web.analysis.adoption.coverage import coverage_of
from colonoq_web.analysis.adoption.files import lost_embeddings
from colonoq_web.analysis.lease import LeaseLostError
from colonoq_web.analysis.models import Extraction, Job, JobKind, StoredEncoder


def encoders_owed(extraction: Extraction) -> QuerySet[StoredEncoder]:
    return StoredEncoder.objects.filter(stopped=False).exclude(embeddings__extraction=extraction)


def task_options(encoder: StoredEncoder | None) -> dict[str, object]:
    """For a task that reads this encoder's features."""
    return {"encoder": encoder.pk, jobs.AFTER_EMBEDDING: True} if encoder else {}


@transaction.atomic
def resume(encoder: StoredEncoder) -> None:
    """Videos that failed, or whose features have been lost, get another try."""
    StoredEncoder.objects.filter(pk=encoder.pk).update(stopped=False)
    for embedding in lost_embeddings(encoder):
        embedding.delete()
    coverage = coverage_of(encoder.identity)
    jobs.enqueue_many([*coverage.waiting, *coverage.failed], JobKind.EMBED)


def await_embedding(task: Job, encoder: StoredEncoder) -> None:
    """Sends the task back to the queue, behind any video that has come since it was asked for."""
    with transaction.atomic():
        # Holding the task keeps a cancelled one from starting the encoder again.
        if not jobs.renew(task, None):
            raise LeaseLostError
        StoredEncoder.objects.filter(pk=encoder.pk).update(stopped=False)
        if waiting := coverage_of(encoder.identity).waiting:
            jobs.enqueue_many(waiting, JobKind.EMBED)
            options = task.options | task_options(encoder)
            Job.objects.filter(pk=task.pk).update(options=options)
    if waiting:
        raise jobs.GivingWayError
