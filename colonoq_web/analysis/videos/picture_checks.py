"""Checking again the pictures that an earlier release stored. None is served until it has passed.

A checked file takes the place of the old one before the row says so. Checking it twice does no
harm, so an attempt may die at any moment, and a backup holds no old file under a row that is new.
"""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet

from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.jobs.lease import Lease
from colonoq_web.analysis.models import Extraction, Job, JobKind, JobState
from colonoq_web.analysis.models.video import SIMULATED_FOLDER
from colonoq_web.analysis.outages import (
    DATABASE_OUTAGES,
    StorageOutageError,
    require_volume,
    ruling_out_an_outage,
)
from colonoq_web.analysis.scoring.rescoring import lock_video, rescore
from colonoq_web.analysis.videos.intake import sync_to_disk
from colonoq_web.analysis.videos.probing import LIMITS
from colonoq_web.analysis.videos.reanalysis import start_over
from colonoq_web.procedures.models import Procedure, Video
from inference.encoders.protocols import Encoder
from inference.errors import InferenceError
from inference.features import Features, load_features
from inference.pictures import CHECK_VERSION, checks
from inference.video.layout_changes import layout_has_changed_unnoticed
from inference.video.source import OnProgress

logger = logging.getLogger(__name__)

_MOST_QUEUED = 50
_LEFT_OVER_AFTER_S = 60


def unchecked_pictures() -> QuerySet[Extraction]:
    return _recorded().filter(pictures_version__lt=CHECK_VERSION)


def _unchecked_full_rate() -> QuerySet[Extraction]:
    made = _jobs(JobKind.FULL_RATE).filter(state=JobState.DONE)
    return _recorded().filter(Exists(made), full_rate_version__lt=CHECK_VERSION)


def _recorded() -> QuerySet[Extraction]:
    return Extraction.objects.exclude(folder_name=SIMULATED_FOLDER)


def _jobs(kind: str) -> QuerySet[Job]:
    return Job.objects.filter(video=OuterRef("video"), kind=kind)


def _owed() -> dict[str, QuerySet[Extraction]]:
    return {
        JobKind.CHECK_PICTURES: unchecked_pictures(),
        JobKind.CHECK_FULL_RATE: _unchecked_full_rate(),
    }


def _queue(kind: str, owed: QuerySet[Extraction], most: int | None = None) -> None:
    """One that has failed is left to an admin."""
    new = owed.exclude(Exists(_jobs(kind).exclude(state=JobState.DONE))).order_by("-video")
    queue.enqueue_many(list(new.values_list("video", flat=True)[:most]), kind)


def queue_picture_checks() -> None:
    """A chore of the sweep. The newest videos first, and few enough to leave the queue readable."""
    for kind, owed in _owed().items():
        queued = Job.objects.filter(kind=kind, state=JobState.QUEUED).count()
        _queue(kind, owed, max(_MOST_QUEUED - queued, 0))


def check_first(extractions: Iterable[Extraction]) -> None:
    """For what somebody has opened. That page must still answer while nothing can be written."""
    opened = [e.pk for e in extractions if not (e.pictures_are_checked and e.full_rate_is_checked)]
    with suppress(*DATABASE_OUTAGES):
        for kind, owed in _owed().items():
            urgent = _jobs(kind).filter(urgent=True).exclude(state=JobState.DONE)
            wanted = owed.filter(~Exists(urgent), pk__in=opened)
            if videos := list(wanted.values_list("video", flat=True)):
                with transaction.atomic():
                    _queue(kind, wanted)
                    queue.hurry(Job.objects.filter(video__in=videos, kind=kind))


def check_pictures(job: Job, lease: Lease) -> Callable[[], None]:
    """A worker's step: the review copy and the segmented frames, from which all else is drawn."""
    if extraction := unchecked_pictures().filter(video=job.video_id).first():
        _check_pictures(extraction, job, partial(_go_on, job, lease))
    return lambda: None


def check_full_rate(job: Job, lease: Lease, encoder: Encoder) -> None:
    """A job of its own: it takes far longer than the other, so no review is made to wait for it."""
    if extraction := _unchecked_full_rate().filter(video=job.video_id).first():
        check = partial(
            checks.check_full_rate_copy,
            features=load_features(extraction.features),
            encoder=encoder,
            on_progress=partial(_go_on, job, lease),
        )
        made = extraction.video.jobs.get(kind=JobKind.FULL_RATE)
        _replace(made.full_rate_copy, check, job)
        Extraction.objects.filter(pk=extraction.pk).update(full_rate_version=CHECK_VERSION)


def _go_on(job: Job, lease: Lease, done_s: float, total_s: float | None) -> None:
    lease.report(done_s, total_s)
    queue.give_way(job)


def _check_pictures(extraction: Extraction, job: Job, go_on: OnProgress) -> None:
    video, features = extraction.video, load_features(extraction.features)
    _remove_half_written(video)
    missed = _original_shows_missed_change(video, features, go_on)
    if missed and _analyse_again(extraction):
        return
    if missed is None and extraction.review_copy.exists():
        missed = checks.shows_layout_change(extraction.review_copy, features, go_on)
    if missed:
        with transaction.atomic():
            lock_video(video := Video.objects.get(pk=video.pk))
            Extraction.objects.filter(pk=extraction.pk).update(missed_layout_change=True)
            rescore(video.procedure_id)

    paths = sorted(extraction.folder.glob("frame-*.jpg"))
    seconds = {frame.picture: frame.second for frame in extraction.frames.all()}
    for path in paths:
        go_on(0, None)
        # One that has lost its row is vouched for by no sample.
        check = partial(checks.check_frame, features=features, second=seconds.get(path))
        _replace(path, check, job)
    check = partial(checks.check_review_copy, features=features, on_progress=go_on)
    _replace(extraction.review_copy, check, job)
    Extraction.objects.filter(pk=extraction.pk).update(pictures_version=CHECK_VERSION)


def _original_shows_missed_change(
    video: Video, features: Features, go_on: OnProgress
) -> bool | None:
    """None if the original is gone or unreadable, which must not keep the pictures unchecked."""
    try:
        with ruling_out_an_outage():
            return layout_has_changed_unnoticed(
                video.original, features, limits=LIMITS, on_progress=go_on
            )
    except StorageOutageError:
        raise
    except InferenceError:
        return None


@transaction.atomic
def _analyse_again(extraction: Extraction) -> bool:
    """Marks belong to the video, and so they stay. False if retention has taken the original."""
    lock_video(video := Video.objects.get(pk=extraction.video_id))
    if not video.original.exists():
        return False
    if Extraction.objects.filter(pk=extraction.pk).exists():
        logger.info("The layout of %s changes part-way, so it is analysed again.", video)
        start_over(video)
        # The reviewer vouched for what the old copy showed.
        Procedure.objects.filter(videos=video).update(marks_confirmed=False)
        rescore(video.procedure_id)
    return True


def _replace(stored: Path, check: Callable[[Path, Path], None], job: Job) -> None:
    """What retention or a new crop deletes meanwhile does not come back."""
    checked = job.folder / stored.name
    try:
        check(stored, checked)
    except FileNotFoundError:
        require_volume()
        if stored.exists():
            raise
        return
    with transaction.atomic():
        # Holds the row, as retention does.
        Video.objects.filter(jobs=job).update(position=F("position"))
        if not stored.exists():
            require_volume()
            checked.unlink()
            return
        checked.replace(stored)
    # Or a power cut could undo the renaming, and leave the row's word standing.
    sync_to_disk(stored.parent)


def _remove_half_written(video: Video) -> None:
    """What a worker was writing when it died was never served, and is no use to anyone."""
    at_work = {job.folder for job in video.jobs.filter(state=JobState.RUNNING)}
    for path in video.folder.glob("*/.*.partial.*"):
        with suppress(FileNotFoundError):
            if (
                path.parent not in at_work
                and time.time() - path.stat().st_mtime > _LEFT_OVER_AFTER_S
            ):
                path.unlink()
