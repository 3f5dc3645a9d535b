"""Keeping a procedure's score and status in step with its videos, marks and fields.

Nothing rescores by itself. A write that can move a score calls `rescore`, or stands in a
`with rescoring(...)` block, so a search for "rescor" finds every one.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.db.models import F
from django.http import Http404

from colonoq_web.analysis.models import Job, JobKind, JobState, OwedScore, Sampling, Score
from colonoq_web.analysis.outages import StorageOutageError, ruling_out_an_outage
from colonoq_web.analysis.scoring import copies
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.scoring.score import score_with_latest_model
from colonoq_web.environment import frames_per_withdrawal
from colonoq_web.procedures.models import Procedure, Status, Video
from inference.errors import InferenceError

_OWED_AT_A_TIME = 100


def lock_procedure(procedure_id: int | None) -> bool:
    """Hold a procedure until the transaction ends, and mark it as changed. False if it is gone."""
    return procedure_id is not None and bool(Procedure.objects.filter(pk=procedure_id).touch())


def lock_video(video: Video) -> None:
    """Until the transaction ends, so that retention and a new job on the video take turns."""
    lock_procedure(video.procedure_id)
    Video.objects.filter(pk=video.pk).update(position=F("position"))


@contextmanager
def lock_unstamped(procedure_id: int) -> Iterator[None]:
    """A transaction that holds the procedure, without marking it as changed."""
    with transaction.atomic():
        Procedure.objects.filter(pk=procedure_id).update(status=F("status"))
        yield


@contextmanager
def rescoring(procedure: Procedure) -> Iterator[None]:
    """A transaction that holds the procedure, and rescores it before anyone sees the change."""
    with transaction.atomic():
        if not lock_procedure(procedure.pk):
            raise Http404("This procedure has been deleted.")
        yield
        rescore(procedure.pk)
    procedure.refresh_from_db()


@contextmanager
def rescoring_if_analysis(job: Job) -> Iterator[None]:
    """A transaction for a change of a job's state. Other kinds' steps rescore what they change."""
    video = Video.objects.filter(pk=job.video_id or 0)
    owner = video.values_list("procedure_id", flat=True)
    with transaction.atomic():
        if job.rules.locks_procedure:
            # In the order that every other write takes them: procedure, then video.
            lock_procedure(owner.first())
            video.update(position=F("position"))
        yield
        if job.kind == JobKind.ANALYSE:
            rescore(owner.first())


@transaction.atomic
def rescore(procedure_id: int | None) -> None:
    """Works from stored features alone. With no such procedure, it does nothing."""
    if procedure_id is None or not lock_procedure(procedure_id):
        return
    procedure = Procedure.objects.get(pk=procedure_id)
    copies.forget_outdated(procedure)
    clock = ProcedureClock(procedure)
    status, error = _status_of_jobs([*clock.parts, *clock.copies])
    score, owed = None, False
    if status == Status.SCORED:
        try:
            with ruling_out_an_outage():
                clock = copies.set_aside(clock)
                score = score_with_latest_model(procedure, clock)
            score.save()
        except StorageOutageError as outage:
            status, error, owed = Status.QUEUED, str(outage), True
        except InferenceError as refusal:
            status, error = Status.FAILED, str(refusal)
    if status != Status.SCORED:
        Score.objects.filter(procedure=procedure).delete()
    Procedure.objects.filter(pk=procedure_id).update(status=status, error=error)
    if owed:
        OwedScore.objects.get_or_create(procedure_id=procedure_id)
    else:
        OwedScore.objects.filter(pk=procedure_id).delete()
    renew_frame_selection(clock, score)


def rescore_owed() -> None:
    """A few at a time, so that the sweep's other chores are not kept waiting."""
    for procedure_id in list(OwedScore.objects.values_list("pk", flat=True)[:_OWED_AT_A_TIME]):
        rescore(procedure_id)


def rescore_holders_of(fingerprints: list[str]) -> None:
    """A video that comes or goes can change which of its copies is the one that counts."""
    holders = Procedure.objects.filter(videos__fingerprint__in=fingerprints).distinct()
    for procedure_id in holders.order_by("pk").values_list("pk", flat=True):
        rescore(procedure_id)


def _status_of_jobs(parts: list[Video]) -> tuple[Status, str]:
    if not parts:
        return Status.NO_VIDEO, ""
    analyses = Job.objects.filter(video__in=parts, kind=JobKind.ANALYSE)
    jobs = {job.video_id: job for job in analyses}
    for number, part in enumerate(parts, 1):
        if jobs[part.pk].state == JobState.FAILED:
            return Status.FAILED, (f"Part {number}: " if parts[1:] else "") + jobs[part.pk].error
    states = {job.state for job in jobs.values()}
    if JobState.RUNNING in states:
        return Status.RUNNING, ""
    return (Status.QUEUED if JobState.QUEUED in states else Status.SCORED), ""


def renew_frame_selection(clock: ProcedureClock, score: Score | None) -> None:
    """Delete the mucosa shares of a withdrawal that has moved. The sweep selects new frames."""
    sampling = Sampling.objects.filter(procedure=clock.procedure)
    basis = basis_of(clock, score) if score else None
    if sampling.values_list("basis", flat=True).first() != basis:
        sampling.delete()
        if basis and frames_per_withdrawal():
            Sampling.objects.create(procedure=clock.procedure, basis=basis)


def basis_of(clock: ProcedureClock, score: Score) -> str:
    extractions = [part.extraction.pk for part in clock.parts]
    return f"{extractions} {score.withdrawal_start_s:.3f} {score.withdrawal_end_s:.3f}"
