"""Where and when a video was recorded, from all that arrives with its file."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from pathlib import PurePath

from django.utils import timezone

from colonoq_web.procedures.matching import rooms
from colonoq_web.procedures.matching.name_times import Stamp, is_plausible, stamp_in
from colonoq_web.procedures.models import Video
from colonoq_web.procedures.models.video import TimeSource

_WORKING_HOURS = range(6, 20)
_SAME_MOMENT = timedelta(minutes=3)
_LATELY = timedelta(days=7)
_DAY = timedelta(days=1)
_DEEPEST = 8


@dataclass(frozen=True)
class Origin:
    """What a file's sender knows of it."""

    room: str = ""
    started_at: datetime | None = None
    folders: tuple[str, ...] = ()  # from the outermost
    modified_at: datetime | None = None


@dataclass(frozen=True)
class Tags:
    """What the file says of itself."""

    made_at: datetime | None = None
    is_dicom_time: bool = False
    places: tuple[str, ...] = ()


def moment_at(seconds: float) -> datetime | None:
    """From 1970, as file systems and browsers count. None if no calendar has it."""
    return datetime.fromtimestamp(seconds, UTC) if 0 < seconds < 2**33 else None


def describe(video: Video, origin: Origin, tags: Tags) -> None:
    """Set its room and time, without saving. It must have its name and duration."""
    today = timezone.localdate(video.received_at or timezone.now())
    stamp = stamp_in(PurePath(video.name).stem, today)
    folders = rooms.without_dates(origin.folders[-_DEEPEST:])
    plain = [*map(rooms.room_in, (*reversed(folders), stamp.rest, *tags.places))]
    video.room = (
        origin.room
        or next(filter(None, plain), "")
        or rooms.numbered_room([*folders, *tags.places])
    )
    # "Procedure 2" is a room only if the report says so. A bare "2" is in `room`, if anywhere.
    worded = [each for each in (*folders, *tags.places) if not each.isdigit()]
    video.room_hashes = "" if origin.room else " ".join(sorted(set(map(rooms.hashed, worded))))
    _set_time(video, origin, tags, stamp, today)


def _set_time(video: Video, origin: Origin, tags: Tags, stamp: Stamp, today: date) -> None:
    in_folders = stamp_in("/".join(origin.folders), today)
    own = _own_times(video, origin, tags, today)
    days = stamp.days or in_folders.days
    if days:
        # On another day than its name's, the file was exported or copied.
        own = [each for each in own if timezone.localdate(each[0]) in days.values()]
    tagged = [each for each in own if each[1] != TimeSource.FILE]
    if origin.started_at:
        video.recorded_at, video.time_source = origin.started_at, TimeSource.GIVEN
    elif days and stamp.time and (stamp.days or not tagged):
        _set_from_name(video, days, stamp.time, own, today, is_utc=stamp.is_utc)
    elif in_folders.days and in_folders.time and not tagged and not stamp.days:
        _set_from_name(video, days, in_folders.time, own, today, is_utc=in_folders.is_utc)
    else:
        video.recorded_at, video.time_source = own[0] if own else (None, TimeSource.NONE)


def _own_times(
    video: Video, origin: Origin, tags: Tags, today: date
) -> list[tuple[datetime, TimeSource]]:
    """By its tags and by the file system, the likeliest first."""
    found, length = [], timedelta(seconds=video.duration_s or 0)
    if (made := tags.made_at) and is_plausible(made.date(), today):
        if tags.is_dicom_time:
            found = [(made if made.tzinfo else timezone.make_aware(made), TimeSource.DICOM)]
        else:
            local = timezone.make_aware(made.replace(tzinfo=None))
            found = [(made if made.tzinfo else made.replace(tzinfo=UTC), TimeSource.TAG)]
            found += [(local, TimeSource.LOCAL_TAG)]

            def doubt(reading: tuple[datetime, TimeSource]) -> tuple[bool, bool]:
                ends = (reading[0], reading[0] + length)
                modified = origin.modified_at
                agrees = modified and any(abs(modified - end) < _SAME_MOMENT for end in ends)
                return timezone.localtime(reading[0]).hour not in _WORKING_HOURS, not agrees

            found.sort(key=doubt)
    if origin.modified_at and is_plausible(origin.modified_at.date(), today):
        found.append((origin.modified_at - length, TimeSource.FILE))
    return found


def _set_from_name(
    video: Video,
    days: dict[str, date],
    clock: time,
    own: list[tuple[datetime, TimeSource]],
    today: date,
    *,
    is_utc: bool,
) -> None:
    witnessed = {timezone.localdate(moment) for moment, _ in own}
    recent = {day for day in days.values() if today - _LATELY <= day <= today + _DAY}
    likely = witnessed or recent or set(days.values())
    zone = UTC if is_utc else timezone.get_current_timezone()
    readings = {
        order: datetime.combine(day, clock, zone) for order, day in days.items() if day in likely
    }
    video.recorded_at, video.time_source = max(readings.values()), TimeSource.NAME
    if len(set(readings.values())) > 1:
        video.date_readings = {order: each.isoformat() for order, each in readings.items()}
    elif len(days) == 1:
        [video.date_order] = days
