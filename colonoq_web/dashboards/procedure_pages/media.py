"""Review copies, their pictures and segmented frames. No route serves an original."""

from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404
from whitenoise.middleware import WhiteNoiseMiddleware
from whitenoise.responders import MissingFileError, StaticFile

from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.models import Extraction, Frame, JobKind, JobState
from colonoq_web.analysis.mucosa.concept_sets import active_set
from colonoq_web.analysis.mucosa.discovery import segmented_frames
from colonoq_web.analysis.mucosa.procedure_mucosa import overlay_jpeg, plain_jpeg, segment_jpeg
from colonoq_web.analysis.scoring.review import picture_at
from colonoq_web.analysis.videos.picture_checks import check_first
from colonoq_web.dashboards.common.access import SignedInRequest, page, video_or_404


@page(Right.WATCH)
def review_copy(request: SignedInRequest, video_id: int) -> HttpResponseBase:
    extraction = _extraction(request, video_id)
    if not extraction.pictures_are_checked:
        return _being_checked(extraction)
    return _file(request, extraction.review_copy, "video/mp4")


@page(Right.WATCH)
def full_rate_copy(request: SignedInRequest, video_id: int) -> HttpResponseBase:
    extraction = _extraction(request, video_id)
    job = get_object_or_404(extraction.video.jobs, kind=JobKind.FULL_RATE, state=JobState.DONE)
    if not extraction.full_rate_is_checked:
        return _being_checked(extraction)
    return _file(request, job.full_rate_copy, "video/mp4")


@page(Right.MANAGE)
def layout_picture(request: SignedInRequest, video_id: int) -> HttpResponseBase:
    return _file(request, _extraction(request, video_id).layout_picture, "image/jpeg")


@page(Right.WATCH)
def picture(request: SignedInRequest, video_id: int, second: int) -> HttpResponse:
    extraction = _extraction(request, video_id)
    if not extraction.pictures_are_checked:
        return _being_checked(extraction)
    jpeg = picture_at(extraction, second)
    if jpeg is None:
        raise Http404("There is no picture at this moment.")
    return HttpResponse(jpeg, "image/jpeg")


@page(Right.WATCH)
def frame_picture(request: SignedInRequest, video_id: int, frame_id: int) -> HttpResponse:
    return _frame_jpeg(request, video_id, frame_id, plain_jpeg)


@page(Right.WATCH)
def frame_overlay(request: SignedInRequest, video_id: int, frame_id: int) -> HttpResponse:
    return _frame_jpeg(request, video_id, frame_id, lambda frame: overlay_jpeg(frame, active_set()))


@page(Right.WATCH)
def frame_segment(
    request: SignedInRequest, video_id: int, frame_id: int, segment: int
) -> HttpResponse:
    return _frame_jpeg(request, video_id, frame_id, lambda frame: segment_jpeg(frame, segment))


def _extraction(request: SignedInRequest, video_id: int) -> Extraction:
    return get_object_or_404(Extraction, video=video_or_404(request, video_id))


def _being_checked(extraction: Extraction) -> HttpResponse:
    check_first([extraction])
    text = "This is being checked for patient details after an upgrade. Try again shortly."
    return HttpResponse(text, "text/plain; charset=utf-8", HTTPStatus.CONFLICT)


def _file(request: SignedInRequest, path: Path, content_type: str) -> HttpResponseBase:
    """Through WhiteNoise, which answers the range requests that seeking needs."""
    try:
        file = StaticFile(str(path), [("Content-Type", content_type), ("Accept-Ranges", "bytes")])
    except MissingFileError:
        raise Http404("This file is no longer stored.") from None
    response: HttpResponseBase = WhiteNoiseMiddleware.serve(file, request)
    return response


def _frame_jpeg(
    request: SignedInRequest, video_id: int, frame_id: int, draw: Callable[[Frame], bytes | None]
) -> HttpResponse:
    frames = segmented_frames(request.user).select_related("extraction__video")
    frame = get_object_or_404(frames, extraction__video=video_id, pk=frame_id)
    if not frame.extraction.pictures_are_checked:
        return _being_checked(frame.extraction)
    if (jpeg := draw(frame)) is None:
        raise Http404("This picture is not stored.")
    return HttpResponse(jpeg, "image/jpeg")
