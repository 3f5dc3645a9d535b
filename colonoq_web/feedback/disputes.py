"""Raising, withdrawing, accepting and declining a dispute.

Each holds the procedure while it works, so these take turns with one another, with edits and with
imports. The access log gets numbers alone, as what people type here may name a patient.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.edits import correct_procedure
from colonoq_web.analysis.scoring.rescoring import lock_unstamped
from colonoq_web.feedback.disputed_values import NOT_MINE, SOMETHING_ELSE, disputable_values
from colonoq_web.feedback.models import Dispute, DisputeState
from colonoq_web.procedures.models import Physician, Procedure

SUBJECTS = {NOT_MINE: "Not my procedure", SOMETHING_ELSE: "Something else"}


def raise_dispute(
    *, user: User, procedure: Procedure, about: str, proposed: Any = None, note: str = ""
) -> Dispute:
    user.require(Right.DISPUTE)
    with lock_unstamped(procedure.pk):
        procedure = get_object_or_404(Procedure.objects.visible_to(user), pk=procedure.pk)
        if Dispute.objects.visible_to(user).open().filter(procedure=procedure, about=about):
            raise ValidationError("You have already disputed this, and it waits for a manager.")
        if about == SOMETHING_ELSE and not note.strip():
            raise ValidationError({"note": "Say what is wrong."})
        claim = {"subject": SUBJECTS[about]} if about in SUBJECTS else None
        dispute = Dispute.objects.create(
            procedure=procedure,
            physician=procedure.physician,
            raised_by=user,
            about=about,
            note=note.strip(),
            **(claim or _claim_about_a_value(procedure, about, proposed)),
        )
        access_log.note(f"raised {dispute}", procedure_id=procedure.pk)
    return dispute


def _claim_about_a_value(procedure: Procedure, about: str, proposed: Any) -> dict[str, Any]:
    if not (value := disputable_values().get(about)):
        raise ValidationError("This value can no longer be disputed.")
    if proposed is None or proposed == value.of(procedure):
        raise ValidationError({"proposed": "Give another value than the one that is recorded."})
    return {
        "subject": value.label,
        "proposed": proposed,
        "was_text": value.text(value.of(procedure)),
        "proposed_text": value.text(proposed),
    }


def withdraw(*, user: User, dispute: Dispute) -> None:
    user.require(Right.DISPUTE)
    with _closing(user, dispute, DisputeState.WITHDRAWN):
        pass


def decline(*, user: User, dispute: Dispute, reason: str) -> None:
    with _deciding(user, dispute, DisputeState.DECLINED, reason):
        pass


def accept(*, user: User, dispute: Dispute, reason: str, seen: str, right: Any = None) -> None:
    """`right` is the physician or value to record, and `seen` the `recorded_text` then shown."""
    with _deciding(user, dispute, DisputeState.ACCEPTED, reason) as held:
        if (now := recorded_text(held)) != seen:
            raise ValidationError(
                f"Since you opened this page, the record has changed to {now}. Check it, and "
                "decide again."
            )
        fields = {}
        if held.about == NOT_MINE:
            fields = {"physician": _another_physician(user, held, right)}
        elif value := disputable_values().get(held.about):
            if right is None:
                raise ValidationError({"right": "Give the right value."})
            fields, held.corrected_text = value.as_change(right), value.text(right)
        if fields:
            correct_procedure(
                user=user, procedure=held.procedure, fields=fields, reason=held.reason
            )


def recorded_text(dispute: Dispute) -> str:
    """What the procedure says now. It is for managers: the procedure may be a colleague's."""
    if dispute.about == NOT_MINE:
        return dispute.procedure.physician.name
    value = disputable_values().get(dispute.about)
    return value.text(value.of(dispute.procedure)) if value else ""


def _another_physician(user: User, dispute: Dispute, chosen: Physician | None) -> Physician:
    others = Physician.objects.visible_to(user).exclude(pk=dispute.physician_id)
    if chosen is None or not others.contains(chosen):
        raise ValidationError({"right": "Choose the physician whose procedure this is."})
    return chosen


@contextmanager
def _deciding(user: User, dispute: Dispute, state: DisputeState, reason: str) -> Iterator[Dispute]:
    user.require(Right.MANAGE)
    if dispute.raised_by_id == user.pk:  # Their role has changed since.
        raise PermissionDenied("Another manager must decide a dispute that you raised.")
    with _closing(user, dispute, state) as held:
        if not reason.strip():
            raise ValidationError({"reason": "Give your reason. The physician will read it."})
        held.reason = reason.strip()
        yield held


@contextmanager
def _closing(user: User, dispute: Dispute, state: DisputeState) -> Iterator[Dispute]:
    with lock_unstamped(dispute.procedure_id):
        if not (held := Dispute.objects.visible_to(user).filter(pk=dispute.pk).first()):
            raise Http404("This procedure has been deleted, or moved to another site.")
        if not held.is_open:
            raise ValidationError(f"This dispute has already been {held.state}.")
        yield held
        held.state, held.closed_by, held.closed_at = state, user, timezone.now()
        held.save(update_fields=["state", "closed_by", "closed_at", "reason", "corrected_text"])
        access_log.note(state, procedure_id=held.procedure_id)
    dispute.refresh_from_db()
