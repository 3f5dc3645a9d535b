"""Keeping a procedure's score and status in step with its videos, marks and fields.

Nothing rescores by itself. A write that can move a score calls `rescore`, or stands in a
`with rescoring(...)` block, so a search for "rescor" finds every one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F
from django.http import Http404

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.models import (
    Job,
    JobKind,
    JobState,
    LengthDecision,
    MarkKind,
    OwedScore,
    Sampling,
    Score,
    WithdrawalLength,
)
from colonoq_web.analysis.outages import StorageOutageError, ruling_out_an_outage
from colonoq_web.analysis.scoring import copies
from colonoq_web.analysis.scoring.active_model import (
    NotEmbeddedError,
    activated_models,
    features_for,
)
from colonoq_web.analysis.scoring.clock import ProcedureClock, TimedMark
from colonoq_web.analysis.scoring.estimates import estimated_withdrawal, poor_preparation
from colonoq_web.environment import frames_per_withdrawal
from colonoq_web.procedures.models import Procedure, Status, Video
from inference.errors import InferenceError
from inference.features import Features
from inference.quality.model import QualityModel
from inference.quality.score import LengthDoubt, score_procedure
from inference.quality.timeline import build_timeline
from inference.quality.withdrawal import (
    END_TOLERANCE_S,
    Withdrawal,
    WithdrawalSource,
    choose_withdrawal,
)

_OWED_AT_A_TIME = 100
_OVERLOOKED_S = 10
_LENGTHS = {
    None: WithdrawalLength.IN_DOUBT,
    True: WithdrawalLength.RIGHT,
    False: WithdrawalLength.WRONG,
}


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


def features_of(clock: ProcedureClock) -> list[Features]:
    with ruling_out_an_outage():
        return [copies.features_with_pauses(part) for part in clock.parts]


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
                score = _score_with_latest(procedure, clock)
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
    _renew_frame_selection(clock, score)


def rescore_owed() -> None:
    """A few at a time, so that the sweep's other chores are not kept waiting."""
    for procedure_id in list(OwedScore.objects.values_list("pk", flat=True)[:_OWED_AT_A_TIME]):
        rescore(procedure_id)


def rescore_holders_of(fingerprints: list[str]) -> None:
    """A video that comes or goes can change which of its copies is the one that counts."""
    holders = Procedure.objects.filter(videos__fingerprint__in=fingerprints).distinct()
    for procedure_id in holders.order_by("pk").values_list("pk", flat=True):
        rescore(procedure_id)


def decide_length(*, user: User, procedure: Procedure, length: str) -> None:
    """Answer the score's doubts about the withdrawal's length. IN_DOUBT takes it back."""
    user.require(Right.RECORD)
    with rescoring(procedure):
        score = Score.objects.filter(procedure=procedure).first()
        if not (score and score.length_doubts):
            raise ValidationError("Nothing puts this withdrawal's length in doubt.")
        LengthDecision.objects.filter(procedure=procedure).delete()
        if length in (WithdrawalLength.RIGHT, WithdrawalLength.WRONG):
            is_right = length == WithdrawalLength.RIGHT
            LengthDecision.objects.create(
                procedure=procedure, doubts=score.length_doubts, is_right=is_right, made_by=user
            )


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


def _score_with_latest(procedure: Procedure, clock: ProcedureClock) -> Score:
    """A video that an own encoder has not embedded stays with the last model that could read it."""
    refusals = []
    for model in activated_models():
        try:
            return score_with(model, procedure, clock)
        except NotEmbeddedError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def score_with(model: QualityModel, procedure: Procedure, clock: ProcedureClock) -> Score:
    """An unsaved score. Raises InferenceError where there can be none."""
    parts = features_of(clock)
    timeline = build_timeline(features_for(model, clock, parts), model)
    timeline = replace(timeline, parts=tuple(parts))  # So that every model has the same doubts.
    marks = clock.marks()
    marked = [(mark.start_s, mark.end_s) for mark in marks if mark.kind == MarkKind.WITHDRAWAL]
    withdrawal = choose_withdrawal(
        timeline,
        marked=marked[0] if marked else None,
        typed_start_s=procedure.withdrawal_start_s,
        reported_min=procedure.withdrawal_min or None,  # Reports write 0 for "not timed".
        estimate=lambda: estimated_withdrawal(parts, trusted_only=True),
    )
    findings = [mark for mark in marks if mark.kind != MarkKind.WITHDRAWAL]
    warnings = []
    complete = marks_are_complete(procedure, findings)
    last_s = timeline.duration_s + END_TOLERANCE_S
    if not all(mark.start_s < mark.end_s <= last_s for mark in findings):
        complete = False
        warnings.append("A polyp or treatment mark does not fit the parts as they are. Redo it.")
    spans = [(mark.start_s, mark.end_s) for mark in findings] if complete else None
    result = score_procedure(
        timeline,
        withdrawal,
        polyps_and_treatments=spans,
        length_is_right=lambda doubts: _answer(procedure, _located(doubts, clock)),
    )
    length_doubts = _located(result.length_doubts, clock)
    doubts = list(_doubts(procedure, clock, withdrawal, timeline.exit_s))
    return Score(
        procedure=procedure,
        model=model.name,
        model_kind=model.kind,
        marks=[{"kind": m.kind, "start_s": m.start_s, "end_s": m.end_s} for m in marks],
        q_offline=result.q_offline,
        inspection_q_offline=result.inspection_q_offline,
        mean_q=result.mean_q,
        withdrawal_start_s=withdrawal.start_s,
        withdrawal_end_s=withdrawal.end_s,
        withdrawal_s=withdrawal.duration_s,
        withdrawal_source=withdrawal.source,
        withdrawal_length=_LENGTHS[_answer(procedure, length_doubts)] if length_doubts else "",
        length_doubts=length_doubts,
        poor_preparation_share=poor_preparation(parts, withdrawal),
        comparable=result.comparable and not doubts,
        warnings=[*result.warnings, *warnings, *doubts, *copies.notices(clock)],
    )


def _located(doubts: tuple[LengthDoubt, ...], clock: ProcedureClock) -> list[list[int]]:
    """By video, so that an answer outlasts a change to the other parts."""
    places = [(*clock.locate(doubt.t_s + 1e-3), doubt.seconds) for doubt in doubts]
    return [[video.pk, int(offset_s), round(seconds)] for video, offset_s, seconds in places]


def _answer(procedure: Procedure, doubts: list[list[int]]) -> bool | None:
    decision = LengthDecision.objects.filter(procedure=procedure).first()
    if decision is None:
        return None
    if decision.is_right:
        return all(doubt in decision.doubts for doubt in doubts) or None
    return False if all(doubt in doubts for doubt in decision.doubts) else None


def _doubts(
    procedure: Procedure, clock: ProcedureClock, withdrawal: Withdrawal, exit_s: float
) -> Iterator[str]:
    """Reasons to keep a score out of comparisons that the features alone cannot show."""
    if _counted_elsewhere(clock.parts):
        yield (
            "This video was already added to another procedure and is counted there only. "
            "Delete it from the one it does not belong to."
        )
    if procedure.uploads.filter(video=None).exists():
        yield "An upload is unfinished, so a part may be missing and the score is not compared."
    if any(part.extraction.missed_layout_change for part in clock.parts):
        yield (
            "The endoscope's picture moves on the screen part-way. An earlier release scored this "
            "video without following it, and the original is gone, so the score is not compared."
        )
    replaced = copies.replaced_spans(clock)
    starts_moved = replaced and min(start_s for start_s, _ in replaced) > END_TOLERANCE_S
    if starts_moved and withdrawal.source == WithdrawalSource.TYPED:
        yield (
            "A fuller recording has replaced the one that the withdrawal start may have been "
            "typed for. The score is not compared until the withdrawal is marked."
        )
    joins_s = [*list(clock.start_of.values())[1:], *(end_s for _, end_s in replaced)]
    at_a_join = any(abs(withdrawal.end_s - each) <= END_TOLERANCE_S for each in joins_s)
    if at_a_join and exit_s - withdrawal.end_s > _OVERLOOKED_S:
        yield (
            "The withdrawal ends with a part, and the footage goes on inside the body. "
            "The score is not compared until its end is marked again."
        )


def marks_are_complete(procedure: Procedure, marks: list[TimedMark]) -> bool:
    """Unmarked is not polyp-free: it takes a mark for each polyp, or a reviewer's word."""
    polyp_marks = sum(mark.kind == MarkKind.POLYP for mark in marks)
    return procedure.marks_confirmed or polyp_marks == procedure.polyps


def _counted_elsewhere(parts: list[Video]) -> bool:
    assigned = Video.objects.filter(procedure__isnull=False)
    return any(assigned.filter(fingerprint=p.fingerprint, pk__lt=p.pk).exists() for p in parts)


def _renew_frame_selection(clock: ProcedureClock, score: Score | None) -> None:
    """Mucosa shares go in the transaction that moves their withdrawal. The sweep selects anew."""
    sampling = Sampling.objects.filter(procedure=clock.procedure)
    basis = basis_of(clock, score) if score else None
    if sampling.values_list("basis", flat=True).first() != basis:
        sampling.delete()
        if basis and frames_per_withdrawal():
            Sampling.objects.create(procedure=clock.procedure, basis=basis)


def basis_of(clock: ProcedureClock, score: Score) -> str:
    extractions = [part.extraction.pk for part in clock.parts]
    return f"{extractions} {score.withdrawal_start_s:.3f} {score.withdrawal_end_s:.3f}"
