"""A job's life in the database. Every step is a conditional UPDATE, so any may be repeated."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from colonoq_web import environment
from colonoq_web.analysis.models import Job, JobKind, JobState
from colonoq_web.analysis.models.job import CHECKS, UNDER_WAY
from colonoq_web.analysis.outages import DiskFullError, StorageOutageError, storage_outage
from colonoq_web.analysis.scoring.rescoring import lock, rescore
from colonoq_web.celery import publish
from colonoq_web.procedures.models import Video

logger = logging.getLogger(__name__)

WORK_TASK = "colonoq.work"
WORKER_NAME_VARIABLE = "COLONOQ_WORKER_NAME"
_ON_A_GPU = (JobKind.ANALYSE, JobKind.EMBED, JobKind.SEGMENT)
QUEUES: dict[str, str] = {kind: "gpu" if kind in _ON_A_GPU else "cpu" for kind in JobKind}
_AFTER_SCORES = (JobKind.EMBED, JobKind.FULL_RATE, JobKind.SEGMENT, *CHECKS)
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


class TaskUnderWayError(Exception):
    def __init__(self) -> None:
        super().__init__("This is already under way. Wait for it to end, then try again.")


class GivingWayError(Exception):
    """A step that keeps its work as it goes has stopped, and its job is to be queued again."""


def worker_name() -> str:
    return os.environ.get(WORKER_NAME_VARIABLE) or f"{socket.gethostname()}:{os.getpid()}"


def enqueue(video: Video, kind: str, *, urgent: bool = False) -> None:
    """A running attempt at the same job loses its claim."""
    Job.objects.update_or_create(
        video=video, kind=kind, defaults={**_FRESH, "urgent": urgent, "queued_at": timezone.now()}
    )
    transaction.on_commit(lambda: wake(kind))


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
        transaction.on_commit(lambda: wake(kind))


def task_of(kind: str) -> Job | None:
    """The task of this kind that is under way, or else the last one."""
    return Job.objects.filter(video=None, kind=kind).first()


@transaction.atomic
def enqueue_task(kind: str, options: dict[str, Any] | None = None) -> Job:
    """Queue work that belongs to no video. Raises TaskUnderWayError if its like is not over."""
    job = _restart_task(kind, options, Q(state__in=_OVER))
    transaction.on_commit(lambda: wake(kind))
    return job


@transaction.atomic
def replace_task(kind: str, options: dict[str, Any] | None) -> Job:
    """Queue a task in place of one that nobody is working on."""
    job = _restart_task(kind, options, _unattended())
    transaction.on_commit(lambda: wake(kind))
    return job


@transaction.atomic
def claim_task(kind: str, options: dict[str, Any] | None, worker: str) -> Job:
    """A new task that the caller already holds, in place of one that nobody is working on."""
    _restart_task(kind, options, _unattended())
    job = _claim(kind, worker)
    if job is None:
        raise TaskUnderWayError
    return job


def _unattended() -> Q:
    # With no sweep running, a task whose process was killed would count as running for ever.
    return ~Q(state=JobState.RUNNING) | Q(lease_until__lt=timezone.now())


def _restart_task(kind: str, options: dict[str, Any] | None, replaceable: Q) -> Job:
    job, _ = Job.objects.get_or_create(video=None, kind=kind, defaults={"state": JobState.DONE})
    if not Job.objects.filter(replaceable, pk=job.pk).update(
        **_FRESH, options=options or {}, queued_at=timezone.now()
    ):
        raise TaskUnderWayError
    job.refresh_from_db()
    return job


def wake(kind: str) -> None:
    publish(WORK_TASK, str(kind), queue=QUEUES[kind])


def claim_next(kind: str, worker: str) -> Job | None:
    """None while the data folder is out. The sweep wakes the workers again."""
    return None if storage_outage() else _claim(kind, worker)


def _due() -> QuerySet[Job]:
    return Job.objects.filter(state=JobState.QUEUED).exclude(not_before__gt=timezone.now())


def _claim(kind: str, worker: str) -> Job | None:
    queued = _due()
    if kind in _AFTER_SCORES and _a_score_waits():
        return None
    in_turn = (
        queued.filter(kind=kind).select_related("video").order_by("-urgent", "queued_at", "pk")
    )
    while job := in_turn.first():
        if awaits_embedding(job) or _an_opened_video_comes_first(job):
            return None
        with _showing_on_procedure(job):
            claimed = queued.filter(pk=job.pk, attempt=job.attempt).update(
                state=JobState.RUNNING,
                attempt=job.attempt + 1,
                worker=worker,
                error="",
                lease_until=_lease_end(),
            )
        if claimed:
            job.attempt += 1
            return job
    return None


def _a_score_waits() -> bool:
    return _due().filter(kind=JobKind.ANALYSE).exists()


def _an_opened_video_comes_first(job: Job) -> bool:
    """Without its pictures nobody can review it, while a full-rate copy only adds to them."""
    if job.kind not in CHECKS:
        return False
    opened = _due().filter(kind=JobKind.CHECK_PICTURES, urgent=True)
    is_opened = Job.objects.filter(pk=job.pk, kind=JobKind.CHECK_PICTURES, urgent=True)
    return opened.exists() and not is_opened.exists()


def embedding_is_under_way(encoder_id: int) -> bool:
    """A video's job serves every encoder, so those that this one has done are not its own."""
    under_way = Job.objects.filter(state__in=UNDER_WAY, kind=JobKind.EMBED)
    return under_way.exclude(video__extraction__embeddings__encoder=encoder_id).exists()


def awaits_embedding(job: Job) -> bool:
    waits = job.state == JobState.QUEUED and AFTER_EMBEDDING in job.options
    return waits and embedding_is_under_way(job.options["encoder"])


def give_way_to_scores() -> None:
    """For a step that loses nothing by being stopped here."""
    if _a_score_waits():
        raise GivingWayError


def give_way_to_reviewers(job: Job) -> None:
    if _an_opened_video_comes_first(job):
        raise GivingWayError


def renew(job: Job, progress: float | None) -> bool:
    """False once the job has been given to another attempt, or deleted."""
    return bool(_held(job).update(lease_until=_lease_end(), progress=progress))


@contextmanager
def finishing(job: Job) -> Iterator[bool]:
    """The transaction in which to record the results, if it yields True. Saves `job.result`."""
    with _showing_on_procedure(job):
        held = bool(_held(job).update(state=JobState.DONE, progress=1.0))
        yield held
        if held and job.result is not None:
            Job.objects.filter(pk=job.pk).update(result=job.result)


def state_of_attempt(job: Job) -> str | None:
    """None if the job has been deleted, or claimed again."""
    same = Job.objects.filter(pk=job.pk, attempt=job.attempt)
    return same.values_list("state", flat=True).first()


def fail(job: Job, cause: str) -> None:
    with _showing_on_procedure(job):
        _held(job).update(state=JobState.FAILED, error=cause)


def recover_lapsed() -> None:
    """Queue again the jobs whose worker has died; a video that keeps killing workers fails."""
    lapsed = Job.objects.filter(state=JobState.RUNNING, lease_until__lt=timezone.now())
    for job in list(lapsed):
        state, error = JobState.QUEUED, ""
        if job.lapses + 1 >= _MOST_LAPSES:
            state = JobState.FAILED
            error = (
                f"The worker stopped {_MOST_LAPSES} times on this video. The file may be damaged, "
                "or the server short of memory. Try again, or export the video again."
                if job.video_id
                else f"The worker stopped {_MOST_LAPSES} times. The server may be short of memory."
            )
        with _showing_on_procedure(job):
            lapsed.filter(pk=job.pk, attempt=job.attempt).update(
                state=state, error=error, progress=None, lapses=F("lapses") + 1
            )
        logger.warning("The worker of %s stopped answering; the job is now %s.", job, state)
        wake(job.kind)


def release(worker: str) -> None:
    """Give back the jobs of a worker that was stopped on purpose. That is not their fault."""
    for job in list(Job.objects.filter(state=JobState.RUNNING, worker=worker)):
        give_back(job)


def give_back(job: Job) -> None:
    with _showing_on_procedure(job):
        _held(job).update(state=JobState.QUEUED, progress=None)


def wait_for_storage(job: Job, fault: StorageOutageError) -> None:
    """Queue a job again that the data folder has failed.

    Where no outage can be seen, the fault may be one file's or too little room for this job. So
    it pauses and lets others by, and in the end a file that cannot be read fails it.
    """
    changes: dict[str, Any] = {"state": JobState.QUEUED, "progress": None, "error": str(fault)}
    if not storage_outage():
        pause_s = min(_FIRST_PAUSE_S * 2**job.storage_faults, _LONGEST_PAUSE_S)
        changes["not_before"] = timezone.now() + timedelta(seconds=pause_s)
        changes["storage_faults"] = job.storage_faults + 1
        if job.storage_faults + 1 >= _MOST_STORAGE_FAULTS and not isinstance(fault, DiskFullError):
            changes["state"] = JobState.FAILED
    with _showing_on_procedure(job):
        _held(job).update(**changes)


def wake_for_waiting() -> None:
    waiting = _due().values_list("kind", flat=True)
    for kind in sorted(waiting.distinct()):
        wake(kind)


def _held(job: Job) -> QuerySet[Job]:
    return Job.objects.filter(pk=job.pk, attempt=job.attempt, state=JobState.RUNNING)


def _lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=environment.JOB_LEASE_S)


@contextmanager
def _showing_on_procedure(job: Job) -> Iterator[None]:
    # These have no bearing on a procedure's status, and tell it themselves of what they change.
    if job.video_id is None or job.kind in (JobKind.SEGMENT, *CHECKS):
        with transaction.atomic():
            yield
        return
    owner = Video.objects.filter(pk=job.video_id).values_list("procedure_id", flat=True)
    with transaction.atomic():
        # Locks in the order that every other write takes them: procedure, then video.
        lock(owner.first())
        Video.objects.filter(pk=job.video_id).update(position=F("position"))
        yield
        if job.kind == JobKind.ANALYSE:  # An embedding's step knows whether a score depends on it.
            rescore(owner.first())
