"""A site's day by room and hour: procedures beside recordings, to assign those that wait."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

from django.db.models import Max, Min, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlencode

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.procedures.matching.by_time import Day, Placement, Weeks, day_of, start_of
from colonoq_web.procedures.matching.rooms import RoomKey, room_key
from colonoq_web.procedures.models import Procedure, Video

_DAY = timedelta(days=1)
_YEARS = range(1990, 2200)


@dataclass(frozen=True)
class _Recording:
    video: Video
    start: datetime
    procedure: Procedure | None
    offered: list[Procedure]


@dataclass
class _Cell:
    procedures: list[Procedure] = field(default_factory=list)
    recordings: list[_Recording] = field(default_factory=list)


def address_of(site_id: int, day: date) -> str:
    return f"{reverse('room-day')}?{urlencode({'site': str(site_id), 'day': str(day)})}"


def day_in(text: str) -> date | None:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        return None
    return day if day.year in _YEARS else None


@page(Right.RECORD)
def room_day(request: SignedInRequest) -> HttpResponse:
    """Without a site or a day, it opens at the latest recording that waits."""
    sites = Site.objects.visible_to(request.user)
    waiting = (
        Video.objects.visible_to(request.user).filter(procedure=None).exclude(recorded_at=None)
    )
    if asked := request.GET.get("site"):
        site = next((each for each in sites if str(each.pk) == asked), None)
        if site is None:
            raise Http404("None of your sites has this number.")
    else:
        latest = waiting.order_by("recorded_at").last()
        site = latest.site if latest else sites.first()
    context: dict[str, Any] = {"sites": sites, "site": site}
    if site:
        waiting = waiting.filter(site=site)
        procedures = Procedure.objects.visible_to(request.user).filter(site=site)
        day = day_in(request.GET.get("day", "")) or _latest_day(waiting, procedures)
        earlier = waiting.filter(recorded_at__lt=start_of(day)).aggregate(at=Max("recorded_at"))
        later = waiting.filter(recorded_at__gte=start_of(day + _DAY)).aggregate(
            at=Min("recorded_at")
        )
        context |= _grid(site, day, procedures) | {
            "day": day,
            "earlier": earlier["at"] and address_of(site.pk, day_of(earlier["at"])),
            "later": later["at"] and address_of(site.pk, day_of(later["at"])),
        }
    return render(request, "procedures/room_day.html", context)


def _latest_day(waiting: QuerySet[Video], procedures: QuerySet[Procedure]) -> date:
    latest = waiting.aggregate(at=Max("recorded_at"))["at"]
    latest = latest or procedures.aggregate(at=Max("started_at"))["at"]
    return day_of(latest or timezone.now())


def _grid(site: Site, day: date, procedures: QuerySet[Procedure]) -> dict[str, Any]:
    weeks = Weeks(site, day, day)
    weighed = Day(weeks, day)
    placements = weighed.weigh()
    wanted = {
        *(each.pk for each in weighed.procedures),
        *(each.video.procedure_id for each in placements),
    }
    known = procedures.select_related("physician").in_bulk(wanted - {None})
    access_log.note_procedures(known)
    cells: dict[tuple[datetime, RoomKey], _Cell] = defaultdict(_Cell)
    names = weighed.rooms.names | {(): "Room not known"}
    for each in weighed.procedures:
        if each.pk in known and each.started_at and day_of(each.started_at) == day:
            cells[_hour(each.started_at), room_key(each.room)].procedures.append(known[each.pk])
    for placed in placements:
        video = placed.video
        names.setdefault(placed.room, video.room or "Another room")
        procedure = known.get(video.procedure_id)
        offered = [] if procedure else [known[pk] for pk in placed.likeliest if pk in known]
        recording = _Recording(video, placed.start, procedure, offered)
        cells[_place(placed, procedure or next(iter(offered), None))].recordings.append(recording)
    rooms = sorted(
        {room for _, room in cells}, key=lambda key: (not key, [each.zfill(9) for each in key])
    )
    hours = sorted({hour for hour, _ in cells})
    return {
        "rooms": [names[key] for key in rooms],
        "room_names": sorted(weighed.rooms.names.values()),
        "hours": [(hour, [cells[hour, key] for key in rooms]) for hour in hours],
        "recorded": {pk for pk, parts in weeks.parts.items() if parts},
        "recordings": len(placements),
        "waiting": sum(each.video.procedure_id is None for each in placements),
        "untimed": procedures.filter(performed_on=day, started_at=None).count(),
    }


def _place(placed: Placement, procedure: Procedure | None) -> tuple[datetime, RoomKey]:
    """Beside its procedure, or its likeliest, if that is near: the hour may turn between them."""
    started = procedure.started_at if procedure else None
    is_near = started and abs(started - placed.start) < timedelta(hours=1)
    room = room_key(procedure.room) if procedure and placed.video.procedure_id else ()
    return _hour(started if started and is_near else placed.start), room or placed.room


def _hour(moment: datetime) -> datetime:
    return timezone.localtime(moment).replace(minute=0, second=0, microsecond=0)
