"""Which procedure a video belongs to, and in which place among its parts."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Max, Q
from django.http import Http404
from django.utils import timezone

from colonoq_web.accounts import access_log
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
from colonoq_web.procedures.matching import backlog, rooms
from colonoq_web.procedures.matching.by_reference import matches
from colonoq_web.procedures.matching.by_time import Placement, days_concerned, is_open
from colonoq_web.procedures.models import Procedure, Video
from colonoq_web.procedures.models.video import MatchingProgress, TimeMatch, TimeSource
from colonoq_web.procedures.transactions import settled_time


def attach(video: Video, procedure: Procedure, *, by_time: bool = False) -> None:
    """As the next part, unless it is one of a recorder's numbered files arriving out of turn."""
    with rescoring(procedure):
        if procedure.videos.filter(fingerprint=video.fingerprint).exists():
            raise ValidationError("That procedure already has this video.")
        last = procedure.videos.aggregate(last=Max("position"))["last"] or 0
        waiting = Video.objects.filter(pk=video.pk, procedure=None)
        if by_time:
            waiting = waiting.filter(placed_by_hand=False)
        if not waiting.update(
            procedure=procedure,
            site=procedure.site,
            position=last + 1,
            time_match=TimeMatch.CLEAR if by_time else "",
        ):
            raise ValidationError("This video has already been assigned.")
        _sort(list(procedure.videos.all()))
        # Nobody has looked for polyps in the new part.
        Procedure.objects.filter(pk=procedure.pk).update(marks_confirmed=False)
        rescore_holders_of([video.fingerprint])
    video.refresh_from_db()


def _sort(parts: list[Video]) -> None:
    if any(part.placed_by_hand for part in parts):
        return
    # A tag's or a file's time may be that of an export, unless a match has borne it out.
    stated = all(part.time_source in (TimeSource.GIVEN, TimeSource.NAME) for part in parts)
    timed = all(part.recorded_at for part in parts) and any(part.time_match for part in parts)
    if stated or timed:
        put_in_order(sorted(parts, key=lambda part: (part.recorded_at, natural_key(part.name))))
    elif numbered_alike(part.name for part in parts):
        put_in_order(sorted(parts, key=lambda part: natural_key(part.name)))


def assign_video(*, user: User, video: Video, procedure: Procedure) -> None:
    user.require(Right.RECORD)
    attach(video, procedure)
    match_around(video)


def confirm_match(*, user: User, video: Video) -> None:
    """Say that a match by room and time is right, so that nothing takes it back."""
    user.require(Right.RECORD)
    if not Video.objects.filter(pk=video.pk).exclude(procedure=None).update(time_match=""):
        raise ValidationError("This video has no procedure. Assign it to one.")
    match_around(video)


def set_room(*, user: User, video: Video, room: str) -> None:
    user.require(Right.RECORD)
    if len(room) > rooms.LONGEST:
        raise ValidationError(f"A room's name has at most {rooms.LONGEST} characters.")
    if not Video.objects.filter(pk=video.pk, procedure=None).update(room=room, room_hashes=""):
        raise ValidationError("This video has already been assigned.")
    match_around(video)


def match_waiting_videos(site: Site) -> None:
    """Call this once procedures have come, or their reference, date, room or times have changed."""
    now = timezone.now()
    _match_changes(site, since=backlog.checked_at(site))
    backlog.note_progress(site, checked_at=now)


def catch_up_on_matching() -> None:
    """A procedure and its video that are written at the same moment do not see each other."""
    settled = dict(MatchingProgress.objects.values_list("site", "settled_at"))
    for site in Site.objects.all():
        if backlog.has_news(site, since := settled.get(site.pk) or backlog.NEVER):
            now = settled_time()
            with access_log.command("sweep"):
                _match_changes(site, since=since)
            backlog.note_progress(site, checked_at=now, settled_at=now)


def match_around(video: Video) -> None:
    """Weigh the days again that it concerns, once a video has come, gone or changed."""
    _match_by_time(video.site, days_concerned(video), set())


def match_by_reference(videos: Iterable[Video]) -> list[Video]:
    """Returns those that found their procedure."""
    found = []
    for video, procedure in matches(sorted(videos, key=lambda video: natural_key(video.name))):
        with suppress(ValidationError, Http404):  # It is a copy, or someone else was quicker.
            attach(video, procedure)
            found.append(video)
    return found


def _match_changes(site: Site, *, since: datetime) -> None:
    due = backlog.changes_since(site, since)
    anchors = match_by_reference(due.videos)
    _match_by_time(site, due.days.union(*map(days_concerned, anchors)), due.dates)


def _match_by_time(site: Site, days: set[date], dates: set[date]) -> None:
    for day, digest in backlog.days_to_weigh(site, days, dates):
        placements = day.weigh()
        moving = [each for each in placements if is_open(each.video)]
        # All leave before any arrives, as a video may take another's place.
        taken_back = [each.video for each in moving if _leaves(each)]
        match_by_reference(taken_back)
        arriving = [each for each in moving if each.procedure_id and not each.video.procedure_id]
        undisputed = Procedure.objects.exclude(videos__time_match=TimeMatch.DOUBTFUL)
        procedures = undisputed.in_bulk([each.procedure_id for each in arriving])
        for each in arriving:
            with suppress(KeyError, ValidationError, Http404):
                attach(each.video, procedures[each.procedure_id], by_time=True)
        backlog.note_weighed(site, day.day, digest, placements)


def _leaves(placement: Placement) -> bool:
    """Take back a match that is no longer clear. One that a reviewer has worked on is flagged."""
    video = placement.video
    if video.procedure_id is None:
        return False
    unconfirmed = Video.objects.filter(pk=video.pk, procedure=video.procedure_id).exclude(
        time_match=""
    )
    if placement.procedure_id == video.procedure_id:
        if video.time_match == TimeMatch.DOUBTFUL:
            unconfirmed.update(time_match=TimeMatch.CLEAR)
        return False
    with transaction.atomic():
        marked = Mark.objects.filter(Q(start_video=video) | Q(end_video=video))
        if video.time_match == TimeMatch.DOUBTFUL and marked.exists():
            return False
        lock_procedure(video.procedure_id)
        if marked.exists():
            unconfirmed.update(time_match=TimeMatch.DOUBTFUL)
            return False
        if not unconfirmed.update(procedure=None, position=0, time_match="", placed_by_hand=False):
            return False
        access_log.note(f"video {video.pk} taken back from procedure {video.procedure_id}")
        _rescore_after_removal(video)
    video.refresh_from_db()
    return True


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
    """Back to the waiting list, without its marks, and never again matched by itself."""
    user.require(Right.RECORD)
    lock_procedure(video.procedure_id)
    Mark.objects.filter(Q(start_video=video) | Q(end_video=video)).delete()
    Video.objects.filter(pk=video.pk).update(
        procedure=None,
        position=0,
        placed_by_hand=True,
        time_match="",
        unassigned_from=video.procedure_id or video.unassigned_from_id,
    )
    _rescore_after_removal(video)
    match_around(video)


@transaction.atomic
def delete_video(*, user: User, video: Video) -> None:
    user.require(Right.RECORD)
    lock_procedure(video.procedure_id)
    copies.hand_over(video)
    _discard(video)
    match_around(video)


@transaction.atomic
def supersede(shorter: Video, longer: Video) -> None:
    """Give a recording's place and marks to a later copy of it that runs on for longer."""
    shorter.refresh_from_db()
    lock_procedure(shorter.procedure_id)
    matched_id = longer.procedure_id
    place = (
        "site_id",
        "procedure_id",
        "position",
        "placed_by_hand",
        "time_match",
        "unassigned_from_id",
    )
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
