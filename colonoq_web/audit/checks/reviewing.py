"""Handing drawn procedures to reviewers, keeping them blind, and taking their answers."""

from collections.abc import Sequence
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils import timezone

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import AccessEntry, User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.models import Mark, MarkKind, Score
from colonoq_web.analysis.scoring import marks
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.scoring.rescoring import lock_unstamped
from colonoq_web.audit.checks.standing import Standing, standing_of, with_standing
from colonoq_web.audit.models import BlindReview

# After this, a procedure that one reviewer has left unanswered may go to another.
HELD_FOR = timedelta(hours=2)

# The routes that show one procedure's times, marks, suggestions or report.
_SHOWING_ONE = (
    "procedure",
    "edit-procedure",
    "dispute",
    "api:procedure",
    "api:timeline",
    "api:fhir",
    "api:marks",
    "api:polyp-suggestions",
    "api:mucosa",
    "api:history",
)
# These show moments of a few procedures, such as the start of a withdrawal.
_SHOWING_MOMENTS = ("physician", "physician-card", "all-cards")
# Lists give a length beside a reference, which the blind page does not show. So they tell little,
# and only for as long as one may remember it.
_LISTING_ESTIMATES = ("procedures", "withdrawals", "api:procedures")
_LISTING_TIMES = ("report-check",)
_LISTS_REMEMBERED_FOR = timedelta(days=1)


def seen_by(user: User, procedure_ids: list[int]) -> set[int]:
    """Those of the procedures whose answers the access log shows this user to have seen."""
    entries = AccessEntry.objects.filter(user_id=user.pk, status=200)
    opened = entries.filter(route__in=_SHOWING_ONE, procedure_id__in=procedure_ids)
    marked = Mark.objects.filter(made_by=user, procedure__in=procedure_ids)
    estimated = Score.objects.filter(pk__in=procedure_ids, withdrawal_source="estimated")
    lately = entries.filter(at__gte=timezone.now() - _LISTS_REMEMBERED_FOR)
    return {
        *filter(None, opened.values_list("procedure_id", flat=True)),
        *marked.values_list("procedure", flat=True),
        *_listed(entries, _SHOWING_MOMENTS, procedure_ids),
        *_listed(lately, _LISTING_ESTIMATES, list(estimated.values_list("pk", flat=True))),
        *_listed(lately, _LISTING_TIMES, procedure_ids),
    }


def _listed(entries: QuerySet[AccessEntry], routes: Sequence[str], among: list[int]) -> set[int]:
    if not among:
        return set()
    lists = entries.filter(route__in=routes).exclude(detail__contains="figures of ")
    return access_log.ids_among(lists.values("procedure_set"), among)


def waiting_for(user: User) -> list[BlindReview]:
    """In the order of the draws."""
    unanswered = BlindReview.objects.visible_to(user).filter(answered_at=None)
    return [each.review for each in with_standing(unanswered) if each.standing == Standing.WAITING]


def held_by(user: User) -> BlindReview | None:
    held = BlindReview.objects.visible_to(user).filter(taken_by=user, answered_at=None)
    return next((each for each in held if standing_of(each) == Standing.WAITING), None)


def is_free(review: BlindReview) -> bool:
    since = review.taken_at if review.taken_by_id else None
    return since is None or since < timezone.now() - HELD_FOR


def take_next(*, user: User, even_if_seen: bool = False) -> BlindReview | None:
    """The reviewer cannot choose or skip: what they hold comes back until it is answered."""
    user.require(Right.RECORD)
    if held := held_by(user):
        return held
    free = [*filter(is_free, waiting_for(user))]
    seen = seen_by(user, [each.procedure_id for each in free])
    for review in sorted(free, key=lambda each: each.procedure_id in seen):
        if review.procedure_id in seen and not even_if_seen:
            break
        as_read = BlindReview.objects.filter(pk=review.pk, taken_at=review.taken_at)
        if as_read.filter(answered_at=None).update(taken_by=user, taken_at=timezone.now()):
            access_log.note(procedure_id=review.procedure_id)
            return review
    return None


def would_unblind(user: User, procedure_id: int) -> bool:
    """Whether opening this procedure's page would cost a review that the user could still give."""
    if Right.RECORD not in user.rights:
        return False
    unanswered = BlindReview.objects.visible_to(user).filter(answered_at=None)
    review = unanswered.filter(procedure=procedure_id).first()
    waits = review is not None and standing_of(review) == Standing.WAITING
    return waits and not seen_by(user, [procedure_id])


def answer(
    *,
    user: User,
    review: BlindReview,
    withdrawal: tuple[float, float] | None,
    onsets: list[float] | None,
) -> None:
    """None is "cannot tell". An answer is final, since the reviewer is then shown ColonoQ's."""
    user.require(Right.RECORD)
    procedure = review.procedure
    with lock_unstamped(procedure.pk):
        held = BlindReview.objects.filter(pk=review.pk, taken_by=user, answered_at=None)
        if not held.exists():
            raise ValidationError("This procedure is already answered, or with another reviewer.")
        if standing_of(review) == Standing.VOID:
            raise ValidationError("This procedure's parts have changed, so its review is void.")
        clock, start_s, end_s = ProcedureClock(procedure), None, None
        if withdrawal:
            start_s = withdrawal[0]
            end_s = marks.checked_end(clock, MarkKind.WITHDRAWAL, *withdrawal)
        if onsets and max(onsets) > (clock.duration_s or 0) + 1:
            raise ValidationError({"onsets": "A polyp's time lies after the recording's end."})
        held.update(
            answered_by=user.username,
            answered_at=timezone.now(),
            was_blind=not seen_by(user, [procedure.pk]),
            start_s=start_s,
            end_s=end_s,
            onsets=None if onsets is None else sorted(onsets),
        )
        unmarked = not procedure.marks.filter(kind=MarkKind.WITHDRAWAL).exists()
        if unmarked and start_s is not None and end_s is not None:
            kind = MarkKind.WITHDRAWAL
            marks.add_mark(user=user, procedure=procedure, kind=kind, start_s=start_s, end_s=end_s)
    review.refresh_from_db()
