"""The Videos page, for a day's videos and those that wait for a procedure, and videos' buttons."""

from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils import timezone

from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.models import Job, JobKind
from colonoq_web.analysis.models.job import UNDER_WAY
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.videos import parts, reanalysis
from colonoq_web.dashboards.common.access import (
    SignedInRequest,
    attempt,
    page,
    video_or_404,
)
from colonoq_web.dashboards.procedure_pages import room_day
from colonoq_web.procedures.directory import find_site
from colonoq_web.procedures.matching.backlog import likeliest_for
from colonoq_web.procedures.matching.by_reference import candidates_for
from colonoq_web.procedures.matching.by_time import day_of
from colonoq_web.procedures.models import Procedure, Status, Video
from colonoq_web.procedures.models.video import TimeMatch
from colonoq_web.uploads.models import Upload, WatchedFile

_PAGE_SIZE = 50
_SUGGESTED = 200
_LATELY = timedelta(days=1)


@page(Right.RECORD)
def waiting_videos(request: SignedInRequest) -> HttpResponse:
    visible = Video.objects.visible_to(request.user).prefetch_related("jobs")
    waiting = visible.filter(procedure=None).select_related("site", "extraction", "expiry")
    shown = Paginator(waiting.order_by("pk"), _PAGE_SIZE).get_page(request.GET.get("page"))
    under_way = Job.objects.filter(kind=JobKind.ANALYSE, state__in=UNDER_WAY)
    new = Q(received_at__gte=timezone.now() - _LATELY) | Q(pk__in=under_way.values("video"))
    # The ids first, or the day after an archive is uploaded, all its rows would be joined to sort.
    newest = Video.objects.visible_to(request.user).filter(new, procedure__isnull=False)
    ids = list(newest.order_by("-pk").values_list("pk", flat=True)[:_PAGE_SIZE])
    assigned = visible.filter(pk__in=ids).select_related("procedure__physician")
    without_video = Procedure.objects.visible_to(request.user).filter(status=Status.NO_VIDEO)
    lately = Procedure.objects.visible_to(request.user).exclude(room="").order_by("-pk")
    likeliest = likeliest_for(list(shown))
    context = {
        "page": shown,
        "waiting": [
            (video, candidate, likeliest.get(video.pk), _day_address(video))
            for video, candidate in zip(shown, candidates_for(shown), strict=True)
        ],
        "doubtful": visible.filter(time_match=TimeMatch.DOUBTFUL).select_related("procedure")[
            :_PAGE_SIZE
        ],
        "rooms": sorted(set(lately.values_list("site", "room")[:_SUGGESTED])),
        "assigned": assigned.order_by("-pk"),
        "sites": Site.objects.visible_to(request.user),
        "suggested": without_video.select_related("physician").order_by("-pk")[:_SUGGESTED],
        "refusals": _refusals(request).order_by("-pk"),
        "unfinished": unfinished_uploads(request, Q()),
    }
    return render(request, "procedures/videos.html", context)


def _day_address(video: Video) -> str:
    return (
        room_day.address_of(video.site_id, day_of(video.recorded_at)) if video.recorded_at else ""
    )


def _back(request: SignedInRequest, video: Video) -> str:
    """The page that the button was on."""
    day = room_day.day_in(request.POST.get("day", ""))
    return room_day.address_of(video.site_id, day) if day else "videos"


def unfinished_uploads(request: SignedInRequest, which: Q) -> dict[str, Any]:
    """Any can be discarded. One's own goes on from where it stopped if its file is dropped in."""
    visible = Upload.objects.visible_to(request.user).filter(which, video=None)
    uploads = list(visible.select_related("site", "user", "procedure").order_by("started_at"))
    resumable = [
        {
            "url": upload.get_absolute_url(),
            "name": upload.name,
            "resume_key": upload.resume_key,
            "target": {"procedure": str(upload.procedure_id)}
            if upload.procedure_id
            else {"site": upload.site.name},
        }
        for upload in uploads
        if upload.user == request.user
    ]
    return {"uploads": uploads, "resumable": resumable}


def _refusals(request: SignedInRequest) -> QuerySet[WatchedFile]:
    sites = Site.objects.visible_to(request.user)
    return WatchedFile.objects.filter(site__in=sites).exclude(refusal="")


@page(Right.RECORD, "POST")
def dismiss_refusals(request: SignedInRequest) -> HttpResponse:
    _refusals(request).update(name="", refusal="")
    return redirect("videos")


@page(Right.RECORD, "POST")
def assign(request: SignedInRequest, video_id: int) -> HttpResponseBase:
    video = video_or_404(request, video_id)
    reference = request.POST.get("reference", "").replace("\0", "").strip()

    def to_that_procedure() -> None:
        at_site = Procedure.objects.visible_to(request.user).filter(site=video.site)
        if (procedure := at_site.with_reference(reference).first()) is None:
            raise ValidationError(f"{video.site} has no procedure {reference}. Enter it first.")
        parts.assign_video(user=request.user, video=video, procedure=procedure)

    return attempt(
        request, to_that_procedure, done=f"Assigned to {reference}.", then=_back(request, video)
    )


@page(Right.RECORD, "POST")
def set_room(request: SignedInRequest, video_id: int) -> HttpResponseBase:
    video = video_or_404(request, video_id)
    room = request.POST.get("room", "").replace("\0", "").strip()
    return attempt(
        request,
        lambda: parts.set_room(user=request.user, video=video, room=room),
        done="The room has been set, and the day has been matched again.",
        then=_back(request, video),
    )


@page(Right.RECORD, "POST")
def confirm(request: SignedInRequest, video_id: int) -> HttpResponseBase:
    video = video_or_404(request, video_id)
    return attempt(
        request,
        lambda: parts.confirm_match(user=request.user, video=video),
        done="The video stays with this procedure.",
        then=video.procedure or "videos",
    )


@page(Right.RECORD, "POST")
def move_to_site(request: SignedInRequest, video_id: int) -> HttpResponseBase:
    video = video_or_404(request, video_id)
    site = find_site(request.POST.get("site", ""), Site.objects.visible_to(request.user))

    def to_that_site() -> None:
        if site is None:
            raise ValidationError("Choose one of your sites.")
        reanalysis.move_to_site(user=request.user, video=video, site=site)

    return attempt(request, to_that_site, done=f"Moved to {site}.", then="videos")


@page(Right.RECORD, "POST")
def unassign(request: SignedInRequest, video_id: int) -> HttpResponse:
    parts.unassign_video(user=request.user, video=video_or_404(request, video_id))
    messages.success(request, "The video now waits here to be assigned.")
    return redirect("videos")


@page(Right.RECORD, "POST")
def move_up(request: SignedInRequest, video_id: int) -> HttpResponseBase:
    video = video_or_404(request, video_id)
    if (procedure := video.procedure) is None:
        return redirect("videos")
    clock = ProcedureClock(procedure)
    order = [each.pk for each in (*clock.parts, *clock.copies)]
    place = order.index(video.pk)
    order.insert(max(place - 1, 0), order.pop(place))
    return attempt(
        request,
        lambda: parts.reorder_parts(user=request.user, procedure=procedure, video_ids=order),
        done="The parts have been reordered, and their marks have moved with them.",
        then=procedure,
    )


@page(Right.RECORD, "POST")
def delete(request: SignedInRequest, video_id: int) -> HttpResponse:
    video = video_or_404(request, video_id)
    parts.delete_video(user=request.user, video=video)
    messages.success(request, "The video has been deleted.")
    return redirect(video.procedure or _back(request, video))
