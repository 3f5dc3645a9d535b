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
from colonoq_web.analysis.models.job import UNDER_WAY
from colonoq_web.analysis.scoring.rescoring import lock_video, rescore

_CANCELLED = "An admin cancelled it."
_NEED_THE_ORIGINAL = (JobKind.ANALYSE, JobKind.EMBED, JobKind.FULL_RATE)
_SWITCHED_UNDER: dict[str, str] = {
    JobKind.ACTIVATE: "Models",
    JobKind.ACTIVATE_CONCEPTS: "Concepts",
}
_SWITCH_WANTED_FOR = timedelta(days=1)


@transaction.atomic
def cancel_job(*, user: User, job: Job) -> None:
    """It fails, so that it stays in sight. Its worker soon drops it."""
    user.require(Right.ADMINISTER)
    if job.video:
        lock_video(job.video)
    under_way = Job.objects.filter(pk=job.pk, state__in=UNDER_WAY)
    if not under_way.update(state=JobState.FAILED, error=_CANCELLED, progress=None):
        raise ValidationError("This job has already ended.")
    if job.kind == JobKind.ADOPT:
        after_cancelling(user=user, task=job)
    _show_on_procedure(job)


@transaction.atomic
def retry_job(*, user: User, job: Job) -> None:
    user.require(Right.ADMINISTER)
    if job.video:
        lock_video(job.video)
    if not Job.objects.filter(pk=job.pk, state=JobState.FAILED).exists():
        raise ValidationError("This job has not failed.")
    job.refresh_from_db()
    if job.video is None:
        try:
            queue.enqueue_task(job.kind, _options_for_retry(job))
        except queue.TaskUnderWayError as error:
            raise ValidationError(str(error)) from error
    elif job.kind in _NEED_THE_ORIGINAL and not job.video.original.exists():
        raise ValidationError("The original video is no longer stored, and this job needs it.")
    else:
        queue.enqueue(job.video, job.kind)
        _show_on_procedure(job)


def _options_for_retry(task: Job) -> dict[str, Any]:
    """Trying again mends a fault. It must not revive a switch that was given up since."""
    if task.kind == JobKind.ADOPT:
        return {**task.options, "activate": False}
    if task.kind not in _SWITCHED_UNDER:
        return dict(task.options)
    if task.error in (_CANCELLED, ENCODER_STOPPED):
        cause = "was cancelled"
    elif task.queued_at < timezone.now() - _SWITCH_WANTED_FOR:
        cause = "was asked for more than a day ago"
    else:
        return dict(task.options)
    raise ValidationError(
        f"This activation {cause}, so nothing was changed. "
        f"If it is still wanted, ask for it anew under {_SWITCHED_UNDER[task.kind]}."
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


def _show_on_procedure(job: Job) -> None:
    if job.video:
        job.video.refresh_from_db()
        rescore(job.video.procedure_id)
