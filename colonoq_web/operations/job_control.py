"""What an admin may do to a job."""

from django.core.exceptions import ValidationError
from django.db import transaction

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis import jobs
from colonoq_web.analysis.adoption.requests import after_cancelling
from colonoq_web.analysis.models import Job, JobKind, JobState
from colonoq_web.analysis.models.job import UNDER_WAY
from colonoq_web.analysis.requests import hold
from colonoq_web.analysis.scoring import rescore

_CANCELLED = "An admin cancelled it."
_NEED_THE_ORIGINAL = (JobKind.ANALYSE, JobKind.EMBED, JobKind.FULL_RATE)


@transaction.atomic
def cancel_job(*, user: User, job: Job) -> None:
    """It fails, so that it stays in sight and can be tried again. Its worker soon drops it."""
    user.require(Right.ADMINISTER)
    if job.video:
        hold(job.video)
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
        hold(job.video)
    if not Job.objects.filter(pk=job.pk, state=JobState.FAILED).exists():
        raise ValidationError("This job has not failed.")
    if job.video is None:
        try:
            jobs.enqueue_task(job.kind, job.options)
        except jobs.TaskUnderWayError as error:
            raise ValidationError(str(error)) from error
    elif job.kind in _NEED_THE_ORIGINAL and not job.video.original.exists():
        raise ValidationError("The original video is no longer stored, and this job needs it.")
    else:
        jobs.enqueue(job.video, job.kind)
        _show_on_procedure(job)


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
