"""What an admin may do to a job."""

from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.fitting.own_encoders import ENCODER_STOPPED, after_cancelling
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Job, JobKind, JobState
from colonoq_web.analysis.scoring.rescoring import lock_video, rescore

_CANCELLED = "An admin cancelled it."
_SWITCH_WANTED_FOR = timedelta(days=1)


@transaction.atomic
def cancel_job(*, user: User, job: Job) -> None:
    user.require(Right.ADMINISTER)
    if job.video:
        lock_video(job.video)
    if not queue.cancel(Job.objects.filter(pk=job.pk), _CANCELLED):
        raise ValidationError("This job has already ended.")
    if job.kind == JobKind.ADOPT:
        after_cancelling(user=user, task=job)
    _rescore_its_procedure(job)


@transaction.atomic
def retry_job(*, user: User, job: Job) -> None:
    user.require(Right.ADMINISTER)
    if job.video:
        lock_video(job.video)
    if not Job.objects.filter(pk=job.pk, state=JobState.FAILED).exists():
        raise ValidationError("This job has not failed.")
    job.refresh_from_db()
    if job.video is None:
        queue.enqueue_task(job.kind, _options_for_retry(job))
    elif job.rules.needs_original and not job.video.original.exists():
        raise ValidationError("The original video is no longer stored, and this job needs it.")
    else:
        queue.enqueue(job.video, job.kind)
        _rescore_its_procedure(job)


def _options_for_retry(task: Job) -> dict[str, Any]:
    """Trying again mends a fault. It must not revive a switch that was given up since."""
    if task.kind == JobKind.ADOPT:
        return {**task.options, "activate": False}
    if not task.rules.switches_on_page:
        return dict(task.options)
    if task.error in (_CANCELLED, ENCODER_STOPPED):
        cause = "was cancelled"
    elif task.queued_at < timezone.now() - _SWITCH_WANTED_FOR:
        cause = "was asked for more than a day ago"
    else:
        return dict(task.options)
    raise ValidationError(
        f"This activation {cause}, so nothing was changed. "
        f"If it is still wanted, ask for it anew under {task.rules.switches_on_page}."
    )


def retry_failed_videos(*, user: User) -> int:
    """Not the tasks: an activation that failed last month must not switch models today."""
    retried = 0
    for job in Job.objects.filter(state=JobState.FAILED, video__isnull=False).order_by("queued_at"):
        try:
            retry_job(user=user, job=job)
        except ValidationError:
            continue
        retried += 1
    return retried


def _rescore_its_procedure(job: Job) -> None:
    if job.video:
        job.video.refresh_from_db()
        rescore(job.video.procedure_id)
