"""Work on a video that a user asks for: another try, another crop or site, a full-rate copy."""

from dataclasses import asdict
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Extraction, Job, JobKind, JobState, SiteCrop
from colonoq_web.analysis.models.job import CHECKS
from colonoq_web.analysis.scoring.rescoring import lock_procedure, lock_video, rescore, rescoring
from colonoq_web.analysis.scoring.review import review_of
from colonoq_web.analysis.videos.intake import require_room_for_a_job
from colonoq_web.analysis.videos.parts import match_around, match_by_reference, remove_on_commit
from colonoq_web.procedures.models import Procedure, Status, Video
from inference.errors import InferenceError
from inference.features import FieldOfView, load_features

_SMALLEST_CROP = 64
_GONE = "The original video is no longer stored"


def has_features(video: Video) -> bool:
    """Whether its score can be computed without its original."""
    try:
        load_features(Extraction.objects.get(video=video).features)
    except (Extraction.DoesNotExist, InferenceError):
        return False
    return True


def retry_procedure(*, user: User, procedure: Procedure) -> None:
    user.require(Right.RECORD)
    with rescoring(procedure):
        procedure.refresh_from_db()
        # A scored procedure without a review has lost its features.
        if procedure.status not in (Status.FAILED, Status.SCORED) or review_of(procedure):
            raise ValidationError("This procedure has not failed.")
        failed = procedure.videos.filter(jobs__kind=JobKind.ANALYSE, jobs__state=JobState.FAILED)
        # With no failed job, it was the scoring that failed, so the features are in doubt.
        parts = procedure.videos.all()
        doubted = [part for part in parts if part.original.exists() or not has_features(part)]
        _analyse_again(list(failed or doubted or parts))


@transaction.atomic
def set_crop(*, user: User, video: Video, crop: dict[str, int] | None, for_site: bool) -> None:
    """Analyse the video again with this crop. None returns it, and its site, to the automatic."""
    user.require(Right.MANAGE)
    lock_video(video)
    size: dict[str, Any] = {"site": video.site, "width": video.width, "height": video.height}
    if crop is None:
        SiteCrop.objects.filter(**size).delete()
    else:
        crop = asdict(_fitting(FieldOfView(**crop), video))
        if for_site:
            SiteCrop.objects.update_or_create(**size, defaults={"field_of_view": crop})
    _analyse_again([video], crop=crop)
    # The reviewer vouched for what the old crop showed.
    Procedure.objects.filter(videos=video).update(marks_confirmed=False)
    rescore(video.procedure_id)


@transaction.atomic
def move_to_site(*, user: User, video: Video, site: Site) -> None:
    """As if a waiting video had been sent there: it gets that site's crop, and may be matched."""
    user.require(Right.RECORD)
    if site.videos.filter(fingerprint=video.fingerprint).exists():
        raise ValidationError(f"{site} has this video already.")
    if not Video.objects.filter(pk=video.pk, procedure=None).update(
        site=site, placed_by_hand=False
    ):
        raise ValidationError("This video has been assigned, and goes where its procedure is.")
    crops = SiteCrop.objects.filter(width=video.width, height=video.height)
    by_site = dict(crops.values_list("site", "field_of_view"))
    follows_site = video.jobs.filter(kind=JobKind.ANALYSE, crop__isnull=True).exists()
    if (
        by_site.get(site.pk) != by_site.get(video.site_id)
        and follows_site
        and video.original.exists()
    ):
        start_over(video)
    video.refresh_from_db()
    match_by_reference([video])
    match_around(video)
    video.refresh_from_db()


def _fitting(crop: FieldOfView, video: Video) -> FieldOfView:
    right, bottom = crop.x + crop.width, crop.y + crop.height
    if min(crop.x, crop.y) < 0 or right > video.width or bottom > video.height:
        raise ValidationError(
            f"The crop must lie within the {video.width} by {video.height} frame."
        )
    if min(crop.width, crop.height) < _SMALLEST_CROP:
        raise ValidationError(f"The crop must be at least {_SMALLEST_CROP} pixels each way.")
    return crop


def _analyse_again(videos: list[Video], **job_fields: Any) -> None:
    if not all(video.original.exists() for video in videos):
        raise ValidationError(f"{_GONE}, so it cannot be analysed again.")
    for video in videos:
        start_over(video, **job_fields)


def start_over(video: Video, **job_fields: Any) -> None:
    # The old copies go at once: a wrong crop may have left a patient's details in them.
    for extraction in Extraction.objects.filter(video=video):
        remove_on_commit(extraction.folder)
        extraction.delete()
    for copy in Job.objects.filter(video=video, kind=JobKind.FULL_RATE):
        remove_on_commit(copy.folder)
    queue.discard(
        Job.objects.filter(video=video, kind__in=(JobKind.FULL_RATE, JobKind.EMBED, *CHECKS))
    )
    queue.enqueue(video, JobKind.ANALYSE, **job_fields)


@transaction.atomic
def request_full_rate(*, user: User, procedure: Procedure) -> None:
    user.require(Right.WATCH)
    lock_procedure(procedure.pk)
    under_way = Job.objects.filter(kind=JobKind.FULL_RATE).exclude(state=JobState.FAILED)
    videos = procedure.videos.filter(extraction__isnull=False, copy=None).exclude(
        jobs__in=under_way
    )
    if not all(video.original.exists() for video in videos):
        raise ValidationError(f"{_GONE}, so there can be no full-rate copy.")
    require_room_for_a_job()
    for video in videos:
        queue.enqueue(video, JobKind.FULL_RATE)
