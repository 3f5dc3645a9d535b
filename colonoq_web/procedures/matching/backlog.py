"""What matching must look at again, so that its cost follows the changes, not the site's size."""

import hashlib
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from operator import itemgetter

from django.db import transaction
from django.db.models import Model, QuerySet

from colonoq_web.accounts.models import Site
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.matching import by_time
from colonoq_web.procedures.matching.by_time import (
    Day,
    Placement,
    Weeks,
    day_of,
    reach_of,
    start_of,
)
from colonoq_web.procedures.matching.origin import Origin, Tags, describe
from colonoq_web.procedures.models import Procedure, Video
from colonoq_web.procedures.models.video import MatchingProgress, WeighedDay

NEVER = datetime(1970, 1, 1, tzinfo=UTC)
_LOADED_TOGETHER = timedelta(days=31)
_DESCRIBED = ["room", "recorded_at", "time_source", "date_order", "date_readings"]


@dataclass(frozen=True)
class Backlog:
    videos: list[Video]  # that wait, and whose names may hold a reference by now
    days: set[date]  # whose videos have changed
    dates: set[date]  # whose procedures may have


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
    # Given the site, or DISTINCT, SQLite would read all procedures and not the latest changes.
    others = Site.objects.exclude(pk=site.pk)
    return Procedure.objects.filter(updated_at__gte=since).exclude(site__in=others)


def _waiting(site: Site) -> QuerySet[Video]:
    return Video.objects.filter(site=site, procedure=None)


def has_news(site: Site, since: datetime) -> bool:
    return _changed(site, since).exists() or _waiting(site).filter(received_at__gte=since).exists()


def changes_since(site: Site, since: datetime) -> Backlog:
    changed, waiting = _changed(site, since), _waiting(site)
    _describe_earlier_videos(site)
    dates = set(changed.exclude(started_at=None).values_list("performed_on", flat=True))
    dates |= {each - timedelta(days=1) for each in dates}
    # A procedure's start may have been erased, or moved to another day.
    matched = Video.objects.filter(procedure__in=changed).exclude(time_match="")
    dates |= _days_of(matched)
    named = waiting.filter(placed_by_hand=False)
    due = set(named.filter(received_at__gte=since).values_list("pk", flat=True))
    if older := list(named.filter(received_at__lt=since).values_list("pk", "name")):
        keys = changed.values_list("reference_key", flat=True)
        telling = {max(key.split(), key=len, default="") for key in keys}
        due |= {pk for pk, name in older if not telling.isdisjoint(words(name))}
    return Backlog(
        list(Video.objects.in_bulk(due).values()),
        _days_of(waiting.filter(received_at__gte=since)),
        dates,
    )


def _days_of(videos: QuerySet[Video]) -> set[date]:
    return {day_of(each) for each in videos.values_list("recorded_at", flat=True) if each}


def _describe_earlier_videos(site: Site) -> None:
    """Earlier releases kept only their names."""
    videos = list(_waiting(site).filter(time_source=""))
    for video in videos:
        describe(video, Origin(video.room, video.recorded_at), Tags())
    Video.objects.bulk_update(videos, _DESCRIBED, batch_size=100)


def days_to_weigh(site: Site, days: set[date], dates: set[date]) -> Iterator[tuple[Day, str]]:
    """In order, with their digests: `days`, and those `dates` whose procedures have changed."""
    if not days and not dates:
        return
    days = days | _settle_dates(site, days | dates)
    left = sorted(days | dates)
    while left:
        together = [day for day in left if day < left[0] + _LOADED_TOGETHER]
        left = left[len(together) :]
        span = (start_of(together[0]), start_of(together[-1] + timedelta(days=1)))
        with_videos = _days_of(site.videos.filter(by_time.OPEN, recorded_at__range=span))
        if not (digests := _digests(site, sorted(with_videos.intersection(together)))):
            continue
        weighed = WeighedDay.objects.filter(site=site, day__in=digests.keys() - days)
        unchanged = set(weighed.values_list("day", "digest"))
        if due := [day for day in digests if (day, digests[day]) not in unchanged]:
            weeks = Weeks(site, due[0], due[-1])
            yield from ((Day(weeks, day), digests[day]) for day in due)


def _digests(site: Site, days: list[date]) -> dict[date, str]:
    """Of each day's procedures. Every new score stamps a procedure, and changes nothing here."""
    if not days:
        return {}
    near = site.procedures.filter(
        performed_on__range=(days[0], days[-1] + timedelta(days=1)), started_at__isnull=False
    )
    read = ("started_at", "pk", "reference", "room", "ended_at", "withdrawal_min")
    rows = list(near.order_by("started_at", "pk").values_list(*read))
    anchors = Video.objects.filter(procedure__in=near, time_match="")
    anchored = Counter(anchors.values_list("procedure", flat=True))
    digests = {}
    for day in days:
        first, after = (bisect_left(rows, each, key=itemgetter(0)) for each in reach_of(day))
        its = [(row, anchored[row[1]]) for row in rows[first:after]]
        digests[day] = hashlib.sha256(repr(its).encode()).hexdigest()[:32]
    return digests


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
