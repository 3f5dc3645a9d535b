"""What matching must look at again, so that its cost follows the changes, not the site's size."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from django.db import transaction
from django.db.models import Model, QuerySet

from colonoq_web.accounts.models import Site
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.matching import by_time
from colonoq_web.procedures.matching.by_time import Day, Placement, day_of
from colonoq_web.procedures.matching.origin import Origin, Tags, describe
from colonoq_web.procedures.models import Procedure, Video
from colonoq_web.procedures.models.video import MatchingProgress, WeighedDay

NEVER = datetime(1970, 1, 1, tzinfo=UTC)
_DESCRIBED = ["room", "recorded_at", "time_source", "date_order", "date_readings"]


@dataclass(frozen=True)
class Backlog:
    videos: list[Video]  # that wait, and whose names may hold a reference by now
    days: set[date]


def checked_at(site: Site) -> datetime:
    found = MatchingProgress.objects.filter(site=site).values_list("checked_at", flat=True)
    return found.first() or NEVER


def note_progress(site: Site, **times: datetime) -> None:
    progress = MatchingProgress(site=site, **times)
    _store_on_commit(progress, unique=["site"], fields=list(times))


def note_weighed(site: Site, day: date, digest: str, placements: list[Placement]) -> None:
    likeliest = {
        each.video.pk: each.likeliest[0]
        for each in placements
        if each.likeliest and each.procedure_id is None
    }
    weighed = WeighedDay(site=site, day=day, digest=digest, likeliest=likeliest)
    _store_on_commit(weighed, unique=["site", "day"], fields=["digest", "likeliest"])


def _store_on_commit(row: Model, *, unique: list[str], fields: list[str]) -> None:
    """A row that was held until the commit would make a site's writers wait for each other."""

    def store() -> None:
        type(row)._default_manager.bulk_create(
            [row], update_conflicts=True, unique_fields=unique, update_fields=fields
        )

    transaction.on_commit(store, robust=True)


def _changed(site: Site, since: datetime) -> QuerySet[Procedure]:
    # Given the site too, SQLite would read all of its procedures and not the latest changes.
    others = Site.objects.exclude(pk=site.pk)
    return Procedure.objects.filter(updated_at__gte=since).exclude(site__in=others)


def _waiting(site: Site) -> QuerySet[Video]:
    return Video.objects.filter(site=site, procedure=None)


def has_news(site: Site, since: datetime) -> bool:
    return _changed(site, since).exists() or _waiting(site).filter(received_at__gte=since).exists()


def changes_since(site: Site, since: datetime) -> Backlog:
    changed, waiting = _changed(site, since), _waiting(site)
    _describe_earlier_videos(site)
    dates = set(changed.exclude(started_at=None).values_list("performed_on", flat=True).distinct())
    days = {*dates, *(each - timedelta(days=1) for each in dates)}
    # A procedure's start may have been erased, or moved to another day.
    matched = Video.objects.filter(procedure__in=changed).exclude(time_match="")
    for videos in (matched, waiting.filter(received_at__gte=since)):
        days |= {day_of(at) for at in videos.values_list("recorded_at", flat=True) if at}
    named = waiting.filter(placed_by_hand=False)
    due = set(named.filter(received_at__gte=since).values_list("pk", flat=True))
    if older := list(named.filter(received_at__lt=since).values_list("pk", "name")):
        keys = changed.values_list("reference_key", flat=True)
        telling = {max(key.split(), key=len, default="") for key in keys}
        due |= {pk for pk, name in older if not telling.isdisjoint(words(name))}
    return Backlog(list(Video.objects.in_bulk(due).values()), days)


def _describe_earlier_videos(site: Site) -> None:
    """Earlier releases kept only their names."""
    videos = list(_waiting(site).filter(time_source=""))
    for video in videos:
        describe(video, Origin(video.room, video.recorded_at), Tags())
    Video.objects.bulk_update(videos, _DESCRIBED, batch_size=100)


def days_to_weigh(site: Site, days: set[date]) -> Iterator[tuple[Day, str]]:
    """Those that are not as they were last weighed, each with its digest."""
    if not days:
        return
    days = days | _settle_dates(site, days)
    weighed = WeighedDay.objects.filter(site=site, day__range=(min(days), max(days)))
    digests = dict(weighed.values_list("day", "digest"))
    for day in by_time.days_with_open_videos(site, days):
        if (digest := day.digest) != digests.get(day.day):
            yield day, digest


def _settle_dates(site: Site, days: set[date]) -> set[date]:
    """Give 03-02 the order that its room's other names show, or else the day that has procedures.

    Returns the days that this concerns.
    """
    undecided = list(site.videos.filter(by_time.OPEN, date_readings__isnull=False))
    if not undecided:
        return set()
    orders = defaultdict(set)
    for room, order in (
        site.videos.exclude(date_order="").values_list("room", "date_order").order_by().distinct()
    ):
        orders[room].add(order)
    concerned = set()
    for video in undecided:
        readings = {order: datetime.fromisoformat(at) for order, at in video.date_readings.items()}
        its_days = set(map(day_of, readings.values()))
        stored = Video.objects.filter(pk=video.pk)
        if len(known := orders[video.room]) == 1 and known <= readings.keys():
            stored.update(recorded_at=readings[min(known)], date_readings=None)
        elif days.isdisjoint(its_days):
            continue
        elif len(listed := by_time.listed_readings(video)) == 1:
            stored.update(recorded_at=listed.pop())
        concerned |= its_days
    return concerned


def likeliest_for(videos: list[Video]) -> dict[int, Procedure]:
    """By each video's id, as its day was last weighed."""
    days = {(video.site_id, day_of(video.recorded_at)) for video in videos if video.recorded_at}
    weighed = WeighedDay.objects.filter(
        site__in={site for site, _ in days}, day__in={day for _, day in days}
    )
    noted = {
        int(pk): procedure_id
        for likeliest in weighed.values_list("likeliest", flat=True)
        for pk, procedure_id in likeliest.items()
    }
    wanted = {video: noted[video.pk] for video in videos if video.pk in noted}
    found = Procedure.objects.select_related("physician").in_bulk(wanted.values())
    return {
        video.pk: found[pk]
        for video, pk in wanted.items()
        if pk in found and found[pk].site_id == video.site_id
    }
