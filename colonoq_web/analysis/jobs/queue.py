"""The job queue. No other module writes a Job.

The database owns a job's state, and a Celery message only wakes a worker. Each change of state is
one conditional UPDATE, so it may be repeated, and an attempt that has lost its job changes nothing.
Nothing here touches a score: `analysis.attempts` rescores around the changes that need it.
"""

from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from colonoq_web import environment
from colonoq_web.analysis.models import Job, JobKind, JobState
from colonoq_web.analysis.models.job import CHECKS, UNDER_WAY
from colonoq_web.analysis.outages import DiskFullError, StorageOutageError
from colonoq_web.celery import publish
from colonoq_web.procedures.models import Video

WORK_TASK = "colonoq.work"
# A task with this option is left in the queue until no video waits for its encoder.
AFTER_EMBEDDING = "after_embedding"
_MOST_LAPSES = 3
# Pauses that double from the first to the longest. The most faults take half an hour.
_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _MOST_STORAGE_FAULTS = 5, 600, 10
_BATCH = 500
_OVER = (JobState.DONE, JobState.FAILED)
_FRESH = {
    "state": JobState.QUEUED,
    "lapses": 0,
    "storage_faults": 0,
    "not_before": None,
    "progress": None,
    "error": "",
    "result": None,
}


class TaskUnderWayError(ValidationError):
    def __init__(self) -> None:
        super().__init__("This is already under way. Wait for it to end, then try again.")


class GivingWayError(Exception):
    """A step that keeps its work as it goes has stopped, and its job is to be queued again."""


# Asking for work


def enqueue(video: Video, kind: str, *, urgent: bool = False, **fields: Any) -> None:
    """A running attempt at the same job loses its claim. `fields` are the job's, such as `crop`."""
    fresh = {**_FRESH, **fields, "urgent": urgent, "queued_at": timezone.now()}
    Job.objects.update_or_create(video=video, kind=kind, defaults=fresh)
    _wake_on_commit(kind)


def enqueue_many(video_ids: list[int], kind: str) -> None:
    """A job that is under way is left as it is."""
    now = timezone.now()
    for first in range(0, len(video_ids), _BATCH):
        batch = video_ids[first : first + _BATCH]
        over = Job.objects.filter(video__in=batch, kind=kind, state__in=_OVER)
        over.update(**_FRESH, queued_at=now)
        new = [Job(video_id=video_id, kind=kind, queued_at=now) for video_id in batch]
        Job.objects.bulk_create(new, ignore_conflicts=True)
    if video_ids:
        _wake_on_commit(kind)


@transaction.atomic
def enqueue_task(kind: str, options: dict[str, Any] | None = None, *, replace: bool = False) -> Job:
    """Queue a task: a job for the whole installation. Raises TaskUnderWayError if there is one.

    With `replace`, it takes the place of one that no worker is busy with.
    """
    job = _restart_task(kind, options, replace)
    _wake_on_commit(kind)
    return job


def _restart_task(kind: str, options: dict[str, Any] | None, replace: bool) -> Job:
    # With no sweep running, a task whose process was killed would count as running for ever.
    unattended = ~Q(state=JobState.RUNNING) | Q(lease_until__lt=timezone.now())
    job, _ = Job.objects.get_or_create(video=None, kind=kind, defaults={"state": JobState.DONE})
    replaceable = Job.objects.filter(unattended if replace else Q(state__in=_OVER), pk=job.pk)
    if not replaceable.update(**_FRESH, options=options or {}, queued_at=timezone.now()):
        raise TaskUnderWayError
    job.refresh_from_db()
    return job


def task_of(kind: str) -> Job | None:
    """The task of this kind that is under way, or else the last one."""
    return Job.objects.filter(video=None, kind=kind).first()


def hurry(jobs: QuerySet[Job]) -> None:
    jobs.update(urgent=True)


def cancel(jobs: QuerySet[Job], cause: str) -> int:
    """Those under way fail, so that they stay in sight. Their workers soon drop them."""
    under_way = jobs.filter(state__in=UNDER_WAY)
    return under_way.update(state=JobState.FAILED, error=cause, progress=None)


def discard(jobs: QuerySet[Job]) -> None:
    jobs.delete()


def record_analyses(videos_and_errors: list[tuple[Video, str]]) -> None:
    """As done, or as failed. For the demo, whose videos no worker has seen."""
    Job.objects.bulk_create(
        Job(
            video=video,
            kind=JobKind.ANALYSE,
            attempt=1,
            error=error,
            state=JobState.FAILED if error else JobState.DONE,
        )
        for video, error in videos_and_errors
    )


def wake(kind: str) -> None:
    publish(WORK_TASK, str(kind), queue=JobKind(kind).rules.queue)


def wake_for_waiting() -> None:
    for kind in sorted(_due().values_list("kind", flat=True).distinct()):
        wake(kind)


def _wake_on_commit(kind: str) -> None:
    transaction.on_commit(lambda: wake(kind))


# Whose turn it is


def next_in_turn(kind: str) -> Job | None:
    """The urgent job of this kind, or else the oldest. None while other work comes first."""
    if JobKind(kind).rules.after_scores and _a_score_waits():
        return None
    waiting = _due().filter(kind=kind).select_related("video")
    job = waiting.order_by("-urgent", "queued_at", "pk").first()
    if job is None or awaits_embedding(job) or _an_opened_video_comes_first(job):
        return None
    return job


def give_way(job: Job) -> None:
    """Raises GivingWayError if other work comes first. Call it where stopping loses nothing."""
    if _a_score_waits() or _an_opened_video_comes_first(job):
        raise GivingWayError


def awaits_embedding(job: Job) -> bool:
    waits = job.state == JobState.QUEUED and AFTER_EMBEDDING in job.options
    return waits and embedding_is_under_way(job.options["encoder"])


def embedding_is_under_way(encoder_id: int) -> bool:
    """One job serves all encoders, so it counts only if this encoder lacks that video."""
    under_way = Job.objects.filter(state__in=UNDER_WAY, kind=JobKind.EMBED)
    return under_way.exclude(video__extraction__embeddings__encoder=encoder_id).exists()


def _due() -> QuerySet[Job]:
    return Job.objects.filter(state=JobState.QUEUED).exclude(not_before__gt=timezone.now())


def _a_score_waits() -> bool:
    return _due().filter(kind=JobKind.ANALYSE).exists()


def _an_opened_video_comes_first(job: Job) -> bool:
    """Without its pictures nobody can review it, while a full-rate copy only adds to them."""
    if job.kind not in CHECKS:
        return False
    opened = _due().filter(kind=JobKind.CHECK_PICTURES, urgent=True)
    is_opened = Job.objects.filter(pk=job.pk, kind=JobKind.CHECK_PICTURES, urgent=True)
    return opened.exists() and not is_opened.exists()


# One attempt at a job


def claim(job: Job, worker: str) -> bool:
    """False if another worker was quicker."""
    unclaimed = _due().filter(pk=job.pk, attempt=job.attempt)
    running = {"state": JobState.RUNNING, "worker": worker, "lease_until": _lease_end()}
    if not unclaimed.update(**running, attempt=job.attempt + 1, error=""):
        return False
    job.attempt += 1
    return True


@transaction.atomic
def claim_new_task(kind: str, options: dict[str, Any] | None, worker: str) -> Job:
    """A task that the caller holds from the start, in place of one that no worker is busy with."""
    job = _restart_task(kind, options, replace=True)
    if awaits_embedding(job) or not claim(job, worker):
        raise TaskUnderWayError
    return job


def renew(job: Job, progress: float | None) -> bool:
    """False once the job has been given to another attempt, or deleted."""
    return bool(_held(job).update(lease_until=_lease_end(), progress=progress))


def finish(job: Job) -> bool:
    """False, as for `renew`. Otherwise write the step's results in the same transaction."""
    return bool(_held(job).update(state=JobState.DONE, progress=1.0))


def note(job: Job, **fields: Any) -> None:
    """Save a task's `options` or `result`, in a transaction that has renewed or finished it."""
    Job.objects.filter(pk=job.pk).update(**fields)


def fail(job: Job, cause: str) -> None:
    _held(job).update(state=JobState.FAILED, error=cause)


def give_back(job: Job) -> None:
    _held(job).update(state=JobState.QUEUED, progress=None)


def put_off(job: Job, fault: StorageOutageError, *, ongoing: bool) -> None:
    """Queue a job again that the data folder has failed.

    Where no outage is ongoing, the fault may be one file's or too little room for this job. So
    it pauses and lets others by, and in the end a file that cannot be read fails it.
    """
    changes: dict[str, Any] = {"state": JobState.QUEUED, "progress": None, "error": str(fault)}
    if not ongoing:
        pause_s = min(_FIRST_PAUSE_S * 2**job.storage_faults, _LONGEST_PAUSE_S)
        changes["not_before"] = timezone.now() + timedelta(seconds=pause_s)
        changes["storage_faults"] = job.storage_faults + 1
        if job.storage_faults + 1 >= _MOST_STORAGE_FAULTS and not isinstance(fault, DiskFullError):
            changes["state"] = JobState.FAILED
    _held(job).update(**changes)


def lapsed() -> QuerySet[Job]:
    """The jobs whose worker has stopped renewing its lease."""
    return Job.objects.filter(state=JobState.RUNNING, lease_until__lt=timezone.now())


def take_back_lapsed(job: Job) -> JobState:
    """It is queued again, unless it keeps killing workers. Returns its new state."""
    state, error = JobState.QUEUED, ""
    if job.lapses + 1 >= _MOST_LAPSES:
        state = JobState.FAILED
        error = (
            f"The worker stopped {_MOST_LAPSES} times on this video. The file may be damaged, "
            "or the server short of memory. Try again, or export the video again."
            if job.video_id
            else f"The worker stopped {_MOST_LAPSES} times. The server may be short of memory."
        )
    lapsed().filter(pk=job.pk, attempt=job.attempt).update(
        state=state, error=error, progress=None, lapses=F("lapses") + 1
    )
    return state


def state_of_attempt(job: Job) -> str | None:
    """None if the job has been deleted, or claimed again."""
    same = Job.objects.filter(pk=job.pk, attempt=job.attempt)
    return same.values_list("state", flat=True).first()


def _held(job: Job) -> QuerySet[Job]:
    return Job.objects.filter(pk=job.pk, attempt=job.attempt, state=JobState.RUNNING)


def _lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=environment.JOB_LEASE_S)
