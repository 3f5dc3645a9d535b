"""A reviewer's marks, and their answers to a score's doubts. Each rescores at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest

from django.core.exceptions import ValidationError

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.models import LengthDecision, Mark, MarkKind, Score, WithdrawalLength
from colonoq_web.analysis.scoring.clock import ProcedureClock, TimedMark
from colonoq_web.analysis.scoring.rescoring import rescoring
from colonoq_web.procedures import history
from colonoq_web.procedures.models import Event, Procedure
from inference.clock import format_clock
from inference.quality.withdrawal import END_TOLERANCE_S, SHORTEST_WITHDRAWAL_S


@contextmanager
def _marking(user: User, procedure: Procedure) -> Iterator[None]:
    """Rescores, and enters the marks that came and went in the procedure's history."""

    def spans() -> set[tuple[str, float, float]]:
        marks = ProcedureClock(procedure).marks()
        return {(each.kind, round(each.start_s, 1), round(each.end_s, 1)) for each in marks}

    with rescoring(procedure):
        before = spans()
        yield
        after, changes = spans(), list[tuple[str, object, object]]()
        for kind in MarkKind.values:
            went, came = (
                sorted(span[1:] for span in some if span[0] == kind)
                for some in (before - after, after - before)
            )
            changes += [(f"{kind}_mark", old, new) for old, new in zip_longest(went, came)]
        _record(user, procedure, changes)


def _record(user: User, procedure: Procedure, changes: history.Changes) -> None:
    with history.made_by(user):
        history.record(Event.CHANGED, [(procedure.pk, [c for c in changes if c[1] != c[2]])])


def add_mark(
    *, user: User, procedure: Procedure, kind: str, start_s: float, end_s: float
) -> TimedMark:
    """A withdrawal mark replaces the earlier one; the same mark sent twice is stored once."""
    user.require(Right.RECORD)
    with _marking(user, procedure):
        mark = _store(ProcedureClock(procedure), user, kind, start_s, end_s)
    return mark


def replace_marks(
    *, user: User, procedure: Procedure, spans: list[tuple[str, float, float]]
) -> None:
    """Each span is a kind, a start and an end. Marks of other kinds stay."""
    user.require(Right.RECORD)
    with _marking(user, procedure):
        procedure.marks.filter(kind__in={kind for kind, _, _ in spans}).delete()
        clock = ProcedureClock(procedure)
        for span in spans:
            _store(clock, user, *span)


def _store(clock: ProcedureClock, user: User, kind: str, start_s: float, end_s: float) -> TimedMark:
    end_s = checked_end(clock, kind, start_s, end_s)
    if kind == MarkKind.WITHDRAWAL:
        clock.procedure.marks.filter(kind=kind).delete()
    start_video, start_offset_s = clock.locate(start_s)
    end_video, end_offset_s = clock.locate(end_s, is_end=True)
    mark, _ = Mark.objects.get_or_create(
        procedure=clock.procedure,
        kind=kind,
        start_video=start_video,
        start_offset_s=start_offset_s,
        end_video=end_video,
        end_offset_s=end_offset_s,
        defaults={"made_by_id": user.pk},  # None on the command line
    )
    return clock.timed(mark)


def checked_end(clock: ProcedureClock, kind: str, start_s: float, end_s: float) -> float:
    if not clock.parts:
        raise ValidationError("A mark needs a video. Add one first.")
    if (duration_s := clock.duration_s) is not None:
        if start_s >= duration_s or end_s > duration_s + END_TOLERANCE_S:
            raise ValidationError({"end_s": f"The recording ends at {duration_s:.1f} s."})
        end_s = min(end_s, duration_s)
    if not 0 <= start_s < end_s:
        raise ValidationError({"end_s": "A mark must end after it starts."})
    if kind == MarkKind.WITHDRAWAL and end_s - start_s < SHORTEST_WITHDRAWAL_S:
        raise ValidationError({"end_s": "A withdrawal must last at least a second."})
    return end_s


def check_typed_start(procedure: Procedure, start_s: float) -> None:
    """A mark outranks a typed start, so a new one that disagrees with it would go unused."""
    for mark in ProcedureClock(procedure).marks():
        marked = format_clock(mark.start_s)
        if mark.kind == MarkKind.WITHDRAWAL and marked != format_clock(start_s):
            message = (
                f"The withdrawal is marked as starting at {marked}, and the mark is what counts. "
                "Move or remove the mark first."
            )
            raise ValidationError({"withdrawal_start_s": message})


def delete_mark(*, user: User, mark: Mark) -> None:
    user.require(Right.RECORD)
    with _marking(user, mark.procedure):
        mark.delete()


def decide_organ(*, user: User, procedure: Procedure, all_colon: bool) -> None:
    """Overrule the verdict that some footage is no colon, or take that back."""
    user.require(Right.RECORD)
    with rescoring(procedure):
        before = procedure.videos.filter(all_colon=True).exists()
        if procedure.videos.update(all_colon=all_colon):
            _record(user, procedure, [("all_colon", before, all_colon)])


def decide_length(*, user: User, procedure: Procedure, length: str) -> None:
    """Answer the score's doubts about the withdrawal's length. IN_DOUBT takes it back."""
    user.require(Right.RECORD)
    with rescoring(procedure):
        score = Score.objects.filter(procedure=procedure).first()
        if not (score and score.length_doubts):
            raise ValidationError("Nothing puts this withdrawal's length in doubt.")
        _record(user, procedure, [("withdrawal_length", score.withdrawal_length, length)])
        LengthDecision.objects.filter(procedure=procedure).delete()
        if length in (WithdrawalLength.RIGHT, WithdrawalLength.WRONG):
            is_right = length == WithdrawalLength.RIGHT
            LengthDecision.objects.create(
                procedure=procedure, doubts=score.length_doubts, is_right=is_right, made_by=user
            )
