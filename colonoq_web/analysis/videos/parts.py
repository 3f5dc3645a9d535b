"""Which procedure a video belongs to, and in which place among its parts."""

import shutil
from pathlib import Path

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Max, Q

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.models import Dismissal, Mark
from colonoq_web.analysis.models.video import SIMULATED_FOLDER
from colonoq_web.analysis.outages import require_volume
from colonoq_web.analysis.scoring import copies
from colonoq_web.analysis.scoring.clock import put_in_order
from colonoq_web.analysis.scoring.rescoring import (
    lock_procedure,
    rescore,
    rescore_holders_of,
    rescoring,
)
from colonoq_web.procedures.file_names import natural_key, numbered_alike
from colonoq_web.procedures.matching import matches
from colonoq_web.procedures.models import Procedure, Video


def attach(video: Video, procedure: Procedure) -> None:
    """As the next part, unless it is one of a recorder's numbered files arriving out of turn."""
    with rescoring(procedure):
        if procedure.videos.filter(fingerprint=video.fingerprint).exists():
            raise ValidationError("That procedure already has this video.")
        last = procedure.videos.aggregate(last=Max("position"))["last"] or 0
        waiting = Video.objects.filter(pk=video.pk, procedure=None)
        if not waiting.update(procedure=procedure, site=procedure.site, position=last + 1):
            raise ValidationError("This video has already been assigned.")
        parts = list(procedure.videos.all())
        by_hand = any(part.placed_by_hand for part in parts)
        if not by_hand and numbered_alike(part.name for part in parts):
            put_in_order(sorted(parts, key=lambda part: natural_key(part.name)))
        # Nobody has looked for polyps in the new part.
        Procedure.objects.filter(pk=procedure.pk).update(marks_confirmed=False)
        rescore_holders_of([video.fingerprint])
    video.refresh_from_db()


def assign_video(*, user: User, video: Video, procedure: Procedure) -> None:
    user.require(Right.RECORD)
    attach(video, procedure)


def match_waiting_videos(site: Site) -> None:
    waiting = site.videos.filter(procedure=None, placed_by_hand=False)
    for video, procedure in matches(sorted(waiting, key=lambda video: natural_key(video.name))):
        if not procedure.videos.filter(fingerprint=video.fingerprint).exists():
            attach(video, procedure)


def reorder_parts(*, user: User, procedure: Procedure, video_ids: list[int]) -> None:
    user.require(Right.RECORD)
    with rescoring(procedure):
        parts = procedure.videos.in_bulk()
        if sorted(video_ids) != sorted(parts):
            raise ValidationError("The order must name each of the procedure's videos once.")
        put_in_order([parts[video_id] for video_id in video_ids])
        procedure.videos.update(placed_by_hand=True)


@transaction.atomic
def unassign_video(*, user: User, video: Video) -> None:
    """Back to the waiting list, without its marks, and never again matched by its name."""
    user.require(Right.RECORD)
    lock_procedure(video.procedure_id)
    Mark.objects.filter(Q(start_video=video) | Q(end_video=video)).delete()
    Video.objects.filter(pk=video.pk).update(procedure=None, position=0, placed_by_hand=True)
    _rescore_after_removal(video)


@transaction.atomic
def delete_video(*, user: User, video: Video) -> None:
    user.require(Right.RECORD)
    lock_procedure(video.procedure_id)
    copies.hand_over(video)
    _discard(video)


@transaction.atomic
def supersede(shorter: Video, longer: Video) -> None:
    """Give a recording's place and marks to a later copy of it that runs on for longer."""
    lock_procedure(shorter.procedure_id)
    matched_id = longer.procedure_id
    place = ("site_id", "procedure_id", "position", "placed_by_hand")
    Video.objects.filter(pk=longer.pk).update(**{name: getattr(shorter, name) for name in place})
    Mark.objects.filter(start_video=shorter).update(start_video=longer)
    Mark.objects.filter(end_video=shorter).update(end_video=longer)
    Dismissal.objects.filter(video=shorter).update(video=longer)
    _discard(shorter)
    rescore(matched_id)
    longer.refresh_from_db()


@transaction.atomic
def _discard(video: Video) -> None:
    lock_procedure(video.procedure_id)
    remove_on_commit(video.folder)
    video.delete()
    _rescore_after_removal(video)


def _rescore_after_removal(video: Video) -> None:
    if video.procedure_id:
        Procedure.objects.filter(pk=video.procedure_id).update(marks_confirmed=False)
    rescore(video.procedure_id)
    rescore_holders_of([video.fingerprint])


def remove_on_commit(folder: Path) -> None:
    """A rollback must find the files still there."""
    require_volume()  # Otherwise the row would go, and the files come back with the volume.
    transaction.on_commit(lambda: shutil.rmtree(folder, ignore_errors=True))


def has_footage(video: Video) -> bool:
    """The demo's videos are placeholders."""
    if not video.original.exists():
        require_volume()
        return False
    return video.extraction.folder_name != SIMULATED_FOLDER
