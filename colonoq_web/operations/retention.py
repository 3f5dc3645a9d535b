"""Deleting videos and pictures once they are old. Features, segments, marks and scores stay."""

import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from filelock import Timeout

from colonoq_web import environment
from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Action
from colonoq_web.analysis.models import Job, JobKind, JobState
from colonoq_web.analysis.models.job import CHECKS, UNDER_WAY
from colonoq_web.analysis.scoring.rescoring import lock_video
from colonoq_web.analysis.videos.reanalysis import has_features
from colonoq_web.operations.backups.layout import backup_lock
from colonoq_web.operations.models import Expiry
from colonoq_web.procedures.models import Video

logger = logging.getLogger(__name__)

# In a job's folder. A hidden one was being written when its worker died.
_PICTURE = re.compile(r"(review|full-rate|layout|frame-\d+|\.[0-9a-f]{16}\.partial)\.(jpg|mp4)")
_TURN_S = 5  # so that the sweep's other chores are not kept waiting


def apply_retention() -> None:
    """It pauses during a backup, whose files and rows must agree."""
    turn_ends = time.monotonic() + _TURN_S
    with suppress(Timeout), backup_lock():
        if days := environment.KEEP_ORIGINALS_DAYS:
            due = _older_than(days).filter(~_owes_embedding(), expiry__original_at=None)
            _remove_each(due, _remove_original, turn_ends)
        if days := environment.KEEP_REVIEW_COPIES_DAYS:
            # A new crop or a full-rate copy makes pictures anew.
            later = (
                _jobs()
                .exclude(kind__in=CHECKS)
                .filter(queued_at__gte=OuterRef("expiry__pictures_at"))
            )
            due = _older_than(days).filter(Q(expiry__pictures_at=None) | Exists(later))
            _remove_each(due, _remove_pictures, turn_ends)


def originals_overdue() -> int:
    """Those that are kept past their time because they have features still to leave behind."""
    if days := environment.KEEP_ORIGINALS_DAYS:
        kept = ~_analysed() | (_owes_embedding() & Q(expiry__original_at=None))
        return _older_than(days).filter(kept).count()
    return 0


def pictures_are_gone(video: Video) -> bool:
    """Makes no query for a video that was fetched with its expiry and jobs."""
    if not hasattr(video, "expiry") or (removed_at := video.expiry.pictures_at) is None:
        return False
    analyses = (job for job in video.jobs.all() if job.kind == JobKind.ANALYSE)
    return all(job.queued_at < removed_at for job in analyses)


def _jobs() -> QuerySet[Job]:
    return Job.objects.filter(video=OuterRef("pk"))


def _analysed() -> Exists:
    return Exists(_jobs().filter(kind=JobKind.ANALYSE, state=JobState.DONE))


def _owes_embedding() -> Exists:
    return Exists(_jobs().filter(kind=JobKind.EMBED).exclude(state=JobState.DONE))


def _older_than(days: float) -> QuerySet[Video]:
    return Video.objects.filter(received_at__lt=timezone.now() - timedelta(days=days))


def _remove_each(old: QuerySet[Video], remove: Callable[[Video], None], turn_ends: float) -> None:
    under_way = _jobs().filter(state__in=UNDER_WAY)
    in_use = Exists(under_way.filter(kind__in=[k for k in JobKind if k.rules.delays_retention]))
    due = old.filter(_analysed(), ~in_use)
    for video_id in list(due.order_by("pk").values_list("pk", flat=True)):
        if video := Video.objects.filter(pk=video_id).first():
            with transaction.atomic():
                lock_video(video)
                if due.filter(pk=video_id).exists():
                    remove(video)
        if time.monotonic() > turn_ends:
            return


def _remove_original(video: Video) -> None:
    if has_features(video):
        _record_expiry(video, "original_at", "the original")
        video.original.unlink(missing_ok=True)


def _remove_pictures(video: Video) -> None:
    _record_expiry(video, "pictures_at", "the review copies and pictures")
    for path in list(video.folder.glob("*/*")):
        if _PICTURE.fullmatch(path.name):
            path.unlink(missing_ok=True)


def _record_expiry(video: Video, field: str, what: str) -> None:
    """First, so that nothing is deleted while the access log takes no entry."""
    with access_log.command("sweep"):
        detail = f"{what} of video {video.pk}, by retention"
        access_log.note(detail, action=Action.DELETED, procedure_id=video.procedure_id)
        Expiry.objects.update_or_create(video=video, defaults={field: timezone.now()})
    logger.info("Retention deletes %s of %s.", what, video)
