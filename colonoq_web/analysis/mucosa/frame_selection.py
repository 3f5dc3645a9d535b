"""Selecting the frames that are segmented, and settling a withdrawal's shares from them.

A `Sampling` row is one withdrawal's frame selection. A reviewer may ask for further frames, which
are shown but do not count.
"""

import logging
from contextlib import suppress
from functools import partial

import numpy as np
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import (
    ConceptShares,
    Frame,
    FrameState,
    Job,
    JobKind,
    JobState,
    Sampling,
    SamplingState,
    Score,
)
from colonoq_web.analysis.models.mucosa import SHARE_FIELDS
from colonoq_web.analysis.mucosa.concept_sets import NamedSet, active_set
from colonoq_web.analysis.outages import StorageOutageError, ruling_out_an_outage
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.scoring.rescoring import basis_of, lock_procedure, lock_unstamped
from colonoq_web.analysis.scoring.score import features_of
from colonoq_web.analysis.videos.intake import require_room_for_a_job
from colonoq_web.analysis.videos.parts import has_footage
from colonoq_web.environment import frames_per_withdrawal
from colonoq_web.procedures.models import Procedure
from inference.errors import InferenceError, ModelError
from inference.features import load_features
from inference.pictures.review_copies import why_not_shown
from inference.quality.moments import choose_frames
from inference.segmentation.result import load_segmentation

logger = logging.getLogger(__name__)

NO_ORIGINAL = "The original video is no longer stored, so no further frame can be segmented."
_AT_A_TIME = 20

MOST_REQUESTED = 100


def choose_due_frames() -> None:
    """A chore of the sweep, for procedures that were just scored or whose withdrawal has moved."""
    if frames_per_withdrawal():
        due = Sampling.objects.filter(state=SamplingState.DUE).order_by("-pk")
        for procedure_id in list(due.values_list("procedure_id", flat=True)[:_AT_A_TIME]):
            select_frames(procedure_id)


def segment_earlier_videos() -> None:
    """A slower chore. Few are queued at a time, so that today's procedures need not wait."""
    named = active_set()
    # Those that were settled just as another concept set took over.
    for sampling in unassigned(named.name)[:_AT_A_TIME]:
        save_shares([shares_of(sampling, named)])
    queued = Job.objects.filter(kind=JobKind.SEGMENT, state=JobState.QUEUED)
    if frames_per_withdrawal() and not queued.exists():
        never = Score.objects.filter(procedure__sampling=None).order_by("-pk")
        for procedure_id in list(never.values_list("pk", flat=True)[:_AT_A_TIME]):
            select_frames(procedure_id)


def unassigned(set_name: str) -> QuerySet[Sampling]:
    settled = Sampling.objects.filter(state=SamplingState.SETTLED)
    return settled.exclude(shares__concept_set=set_name).order_by("pk")


@transaction.atomic
def save_shares(rows: list[ConceptShares]) -> None:
    """Those whose frame selection has been replaced since they were computed are dropped."""
    samplings = Sampling.objects.filter(pk__in=[row.sampling_id for row in rows])
    current = set(samplings.select_for_update().values_list("pk", flat=True))
    kept = [row for row in rows if row.sampling_id in current]
    ConceptShares.objects.bulk_create(kept, ignore_conflicts=True)


def select_frames(procedure_id: int, *, urgent: bool = False) -> None:
    """Choose a scored procedure's frames afresh, and queue those that are not segmented yet."""
    with lock_unstamped(procedure_id):
        Sampling.objects.filter(procedure=procedure_id).delete()
        if (score := Score.objects.filter(pk=procedure_id).first()) is None:
            return
        clock = ProcedureClock(Procedure(pk=procedure_id))
        sampling = Sampling(procedure_id=procedure_id, state=SamplingState.SEGMENTING)
        chosen: set[tuple[int, int]] = set()
        try:
            sampling.basis = basis_of(clock, score)
            with ruling_out_an_outage():
                chosen = _choice(clock, score)
        except StorageOutageError:
            raise
        except InferenceError as error:
            sampling.error = str(error)
        except Exception:  # Or this procedure would hold up all those behind it.
            logger.exception("No frames could be chosen for %s.", clock.procedure)
            sampling.error = "No frames could be chosen. The server's log has the details."
        sampling.save()
        if not sampling.error:
            _replace_frames(procedure_id, chosen)
            waiting = Frame.objects.of_procedure(procedure_id).filter(state=FrameState.WAITING)
            for video in {frame.extraction.video for frame in waiting}:
                queue.enqueue(video, JobKind.SEGMENT, urgent=urgent)
        settle(procedure_id)


def _choice(clock: ProcedureClock, score: Score) -> set[tuple[int, int]]:
    """Each as its extraction and second. A part without footage keeps what it has in the span."""
    start_s, end_s = score.withdrawal_start_s, score.withdrawal_end_s
    readable = {part.pk for part in clock.parts if has_footage(part)}
    earlier = Frame.objects.of_procedure(score.pk).filter(chosen=True, state=FrameState.DONE)
    chosen = {
        (frame.extraction_id, frame.second)
        for frame in earlier.exclude(extraction__video__in=readable)
        if start_s <= clock.start_of[frame.extraction.video_id] + frame.second < end_s
    }
    if readable:
        places = choose_frames(features_of(clock), start_s, end_s, frames_per_withdrawal())
        for part, second in ((clock.parts[index], second) for index, second in places):
            if part.pk in readable:
                chosen.add((part.extraction.pk, second))
    return chosen


def _replace_frames(procedure_id: int, chosen: set[tuple[int, int]]) -> None:
    new = set(chosen)
    for frame in Frame.objects.of_procedure(procedure_id):
        place = frame.extraction_id, frame.second
        new.discard(place)
        row = Frame.objects.filter(pk=frame.pk)
        # Kept in case the withdrawal is moved back.
        irreplaceable = frame.state == FrameState.DONE and not has_footage(frame.extraction.video)
        if place in chosen:
            row.update(chosen=True, counts=True)
        elif frame.requested or irreplaceable:
            row.update(counts=False)
        else:
            _remove(frame)
    Frame.objects.bulk_create(
        Frame(extraction_id=extraction_id, second=second, chosen=True, counts=True)
        for extraction_id, second in sorted(new)
    )


def _remove(frame: Frame) -> None:
    for path in (frame.picture, frame.segments):
        transaction.on_commit(partial(path.unlink, missing_ok=True))
    frame.delete()


def settle(procedure_id: int) -> None:
    """Store the shares, if no chosen frame is still waiting."""
    with lock_unstamped(procedure_id):
        under_way = Sampling.objects.filter(procedure=procedure_id, state=SamplingState.SEGMENTING)
        if (sampling := under_way.first()) is None:
            return
        counted = Frame.objects.of_procedure(procedure_id).filter(counts=True)
        if sampling.error or not counted.filter(state=FrameState.WAITING).exists():
            under_way.update(state=SamplingState.SETTLED)
            shares_of(sampling, active_set()).save()
            lock_procedure(procedure_id)  # Marks it as changed, for the change feed.


def shares_of(sampling: Sampling, named: NamedSet) -> ConceptShares:
    """Unsaved. A frame that has no segments, or whose file is lost, is left out of the mean."""
    frames = Frame.objects.of_procedure(sampling.procedure_id)
    rows = []
    for frame in (
        frames.none() if sampling.error else frames.filter(counts=True, state=FrameState.DONE)
    ):
        with suppress(ModelError), ruling_out_an_outage():
            shares = named.clustering.shares(load_segmentation(frame.segments))
            if shares.any():
                rows.append(shares)
    means = dict(zip(SHARE_FIELDS, np.mean(rows, axis=0).tolist() if rows else [], strict=False))
    return ConceptShares(sampling=sampling, concept_set=named.name, frames=len(rows), **means)


def request_frame(*, user: User, procedure: Procedure, t_s: float) -> Frame:
    """The frame that the review copy shows at this moment. Asking twice makes it once."""
    user.require(Right.RECORD)
    with lock_unstamped(procedure.pk):
        _check_possible(procedure)
        clock = ProcedureClock(procedure)
        duration_s = clock.duration_s or 0.0
        if not 0 <= t_s <= duration_s + 0.01:
            raise ValidationError({"t_s": f"The recording ends at {duration_s:.1f} s."})
        # Players and the join of two parts round times, which must not fall back a whole second.
        video, offset_s = clock.locate(min(t_s + 0.01, duration_s - 0.01))
        frame, is_new = Frame.objects.get_or_create(
            extraction=video.extraction, second=int(offset_s)
        )
        row = Frame.objects.filter(pk=frame.pk)
        row.update(requested=True)
        if frame.state != FrameState.DONE:
            _check_readable(frame)
            requested = Frame.objects.of_procedure(procedure.pk).filter(requested=True)
            if is_new and requested.count() > MOST_REQUESTED:
                raise ValidationError(f"At most {MOST_REQUESTED} frames can be asked for.")
            row.filter(state=FrameState.FAILED).update(state=FrameState.WAITING, error="")
            queue.enqueue(video, JobKind.SEGMENT, urgent=True)
            if frame.counts and frame.state == FrameState.FAILED:
                select_frames(
                    procedure.pk, urgent=True
                )  # Its shares were settled without this frame.
        return row.select_related("extraction__video").get()


def request_segmentation(*, user: User, procedure: Procedure) -> None:
    """Go ahead of the queue, and try again whatever has failed."""
    user.require(Right.RECORD)
    with lock_unstamped(procedure.pk):
        _check_possible(procedure)
        failed = Frame.objects.of_procedure(procedure.pk).filter(state=FrameState.FAILED)
        failed.update(state=FrameState.WAITING, error="")
        select_frames(procedure.pk, urgent=True)


def _check_possible(procedure: Procedure) -> None:
    if not frames_per_withdrawal():
        raise ValidationError("Segmentation is turned off on this server.")
    if not Score.objects.filter(procedure=procedure).exists():
        raise ValidationError("Frames are segmented once the procedure has its score.")
    require_room_for_a_job()


def _check_readable(frame: Frame) -> None:
    if not has_footage(frame.extraction.video):
        raise ValidationError(NO_ORIGINAL)
    try:
        reason = why_not_shown(load_features(frame.extraction.features), frame.second)
    except InferenceError as error:
        raise ValidationError(str(error)) from error
    if reason:
        raise ValidationError(reason)
