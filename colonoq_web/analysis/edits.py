"""Entering, editing and deleting procedures."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.http import Http404

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action, User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.scoring import marks
from colonoq_web.analysis.scoring.rescoring import lock_procedure, rescore_holders_of, rescoring
from colonoq_web.analysis.videos import parts
from colonoq_web.procedures import laboratory
from colonoq_web.procedures.findings import (
    LESION_COUNTS,
    forget_unused_wordings,
    with_counts_entered,
)
from colonoq_web.procedures.models import Procedure
from colonoq_web.procedures.models.procedure import implied_preparation, implied_times

_NOTHING_TO_CONFIRM = {"marks_confirmed": "Marks can be confirmed once there is a video."}


def create_procedure(*, user: User, fields: dict[str, Any]) -> Procedure:
    user.require(Right.RECORD)
    if fields.get("marks_confirmed"):
        raise ValidationError(_NOTHING_TO_CONFIRM)
    procedure = Procedure(**fields | implied_preparation(fields, {}))
    with transaction.atomic():
        _save(procedure)
        parts.match_waiting_videos(procedure.site)
        laboratory.follow_up(procedure.site_id, [procedure.pk])
        access_log.note(action=Action.CHANGED, procedure_id=procedure.pk)
    procedure.refresh_from_db()
    return procedure


def update_procedure(*, user: User, procedure: Procedure, fields: dict[str, Any]) -> None:
    """Changes the given fields alone, so that two people's edits do not undo each other."""
    user.require(Right.RECORD)
    with rescoring(procedure):
        procedure.refresh_from_db()
        fields = fields | implied_preparation(fields, vars(procedure))
        fields |= implied_times(fields, vars(procedure))
        start_s = fields.get("withdrawal_start_s")
        if start_s is not None and start_s != procedure.withdrawal_start_s:
            marks.check_typed_start(procedure, start_s)
        if fields.get("marks_confirmed") and not procedure.videos.exists():
            raise ValidationError(_NOTHING_TO_CONFIRM)
        if fields.get("polyps", procedure.polyps) != procedure.polyps:
            procedure.marks_confirmed = False
        differing = {name: new for name, new in fields.items() if new != getattr(procedure, name)}
        for name, value in with_counts_entered(differing, procedure.counts_from).items():
            setattr(procedure, name, value)
        _save(procedure)
        procedure.videos.update(site=procedure.site)
        if fields.keys() & {"reference", "site", "performed_on"}:
            parts.match_waiting_videos(procedure.site)
        if differing.keys() & {"reference", "site", "performed_on", *LESION_COUNTS}:
            laboratory.follow_up(procedure.site_id, [procedure.pk])
        access_log.note(", ".join(fields))


def _save(procedure: Procedure) -> None:
    procedure.full_clean()
    others = Procedure.objects.filter(site=procedure.site).exclude(pk=procedure.pk)
    if other := others.with_reference(procedure.reference).first():
        raise ValidationError(f"This site already has a procedure {other.reference}.")
    try:
        with transaction.atomic():
            procedure.save()
    except IntegrityError as error:
        raise ValidationError("This site already has a procedure with this reference.") from error
    procedure.physician.sites.add(procedure.site)


@transaction.atomic
def delete_procedure(*, user: User, procedure: Procedure) -> None:
    user.require(Right.MANAGE)
    if not lock_procedure(procedure.pk):
        raise Http404("This procedure has been deleted.")
    procedure.refresh_from_db()  # Its removal is announced to the site that has it now.
    videos = list(procedure.videos.all())
    for video in videos:
        parts.remove_on_commit(video.folder)
    procedure.delete()
    forget_unused_wordings()
    rescore_holders_of([video.fingerprint for video in videos])
