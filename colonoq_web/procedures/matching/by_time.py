"""Matching by room and time: a site's days, as the database has them, put to `alignment.align`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import pairwise
from statistics import median

from django.db.models import Q
from django.utils import timezone

from colonoq_web.accounts.models import Site
from colonoq_web.procedures.file_names import continues
from colonoq_web.procedures.matching import odds
from colonoq_web.procedures.matching.alignment import Answer, Listed, Recording, Setting, align
from colonoq_web.procedures.matching.by_reference import candidates_for
from colonoq_web.procedures.matching.rooms import RoomKey, Rooms, room_key
from colonoq_web.procedures.models import Procedure, Video
from colonoq_web.procedures.models.video import TimeSource

# Matching may give these a procedure, or take it back.
OPEN = Q(procedure=None) | ~Q(time_match="")

_DAY_BEGINS = timedelta(hours=4)  # so that an evening's emergency and its recording share a day
_MARGIN = timedelta(minutes=90)
_CLOCK_KEEPS = timedelta(days=7)
_ROOMS_LAST = timedelta(days=30)
_DAY = timedelta(days=1)

# In minutes.
_USUAL_LENGTH = 15
_ARRIVED_LIVE = (-15, 20)
_ANOTHER_ROOMS_START = 25

_ANOTHER_ROOM = ("?",)
_ENOUGH_MATCHES = 3
_MOST_OFFERED = 3
_LEAST_OFFERED = 0.02
_CHANNEL = re.compile(r"(?<![a-z])(?:ch|channel|cam|camera|input)[-_ ]?\d", re.IGNORECASE)

# A change seldom concerns more than one of a day's rooms.
_align = lru_cache(maxsize=256)(align)


def day_of(moment: datetime) -> date:
    return (timezone.localtime(moment) - _DAY_BEGINS).date()


def start_of(day: date) -> datetime:
    return timezone.make_aware(datetime.combine(day, time()) + _DAY_BEGINS)


def reach_of(day: date) -> tuple[datetime, datetime]:
    """Between these begin the procedures that a day's recordings may show."""
    return start_of(day) - _MARGIN, start_of(day + _DAY) + _MARGIN


def _minutes(moment: datetime) -> float:
    return moment.timestamp() / 60


@dataclass(frozen=True)
class Placement:
    """What became of one video when its day was weighed."""

    video: Video
    room: RoomKey
    start: datetime  # on the report's clock, as far as that can be told
    procedure_id: int | None  # where it belongs beyond doubt
    likeliest: list[int]


@dataclass
class _RoomDay:
    key: RoomKey
    videos: list[Video] = field(default_factory=list)
    is_sure: bool = True
    procedures: list[Procedure] = field(default_factory=list)
    setting: Setting = field(default_factory=Setting)


class Weeks:
    """A site's timed videos and procedures from `first` to `last`, and those around them."""

    def __init__(self, site: Site, first: date, last: date) -> None:
        self.site = site
        dated = site.procedures.filter(
            performed_on__range=(first - _ROOMS_LAST, last + _ROOMS_LAST)
        )
        self._rooms = list(dated.exclude(room="").values_list("room", "performed_on").distinct())
        near = site.procedures.filter(performed_on__range=(first - _DAY, last + _DAY))
        timed = near.exclude(started_at=None).order_by("started_at", "pk")
        self.procedures = list(
            timed.only("site", "reference", "room", "started_at", "ended_at", "withdrawal_min")
        )
        self.parts = defaultdict(set)
        for procedure_id, pk in Video.objects.filter(procedure__in=near).values_list(
            "procedure", "pk"
        ):
            self.parts[procedure_id].add(pk)
        around = (start_of(first - _CLOCK_KEEPS), start_of(last + _CLOCK_KEEPS + _DAY))
        videos = site.videos.filter(recorded_at__range=around).order_by("recorded_at", "pk")
        self.starts = dict(
            videos.exclude(procedure=None).values_list("pk", "procedure__started_at")
        )
        self.videos = defaultdict(list)
        for video in videos:
            self.videos[day_of(_recorded(video))].append(video)

    def rooms_around(self, day: date) -> Rooms:
        return Rooms({room for room, used in self._rooms if abs(used - day) <= _ROOMS_LAST})


class Day:
    def __init__(self, weeks: Weeks, day: date) -> None:
        self.day, self._weeks = day, weeks
        self.rooms = weeks.rooms_around(day)
        self.videos = weeks.videos[day]
        begins, ends = reach_of(day)
        self.procedures = [each for each in weeks.procedures if begins <= _started(each) < ends]
        self._undated = {
            video.pk
            for video in self.videos
            if video.date_readings and len(listed_readings(video)) > 1
        }
        self._room_days = self._by_room()

    def weigh(self) -> list[Placement]:
        placements = [each for room in self._room_days for each in self._weigh_room(room)]
        claims = defaultdict(set)
        for each in placements:
            claims[each.procedure_id].add(each.room)
        sure = {room.key for room in self._room_days if room.is_sure}
        named = candidates_for([each.video for each in placements])
        for number, (each, found) in enumerate(zip(placements, named, strict=True)):
            rivals = claims[each.procedure_id] - {each.room}
            disputed = bool(rivals & sure if each.room in sure else rivals)
            says_otherwise = (
                found is not None
                and found.procedure.pk != each.procedure_id
                and (not found.doubt or found.procedure.performed_on == self.day)
            )
            if is_open(each.video) and (disputed or says_otherwise):
                placements[number] = replace(each, procedure_id=None)
        for each in placements:  # The following days learn the clock from these.
            if is_open(each.video):
                given = [_started(one) for one in self.procedures if one.pk == each.procedure_id]
                self._weeks.starts[each.video.pk] = given[0] if given else None
        return placements

    def _rooms_of(self, videos: list[Video]) -> dict[int, tuple[RoomKey, bool]]:
        """By each video's id: its room, and whether that surely is one of the report's."""
        rooms = {
            each.pk: self.rooms.place(each.room, each.room_hashes, each.name) for each in videos
        }
        named = {key for key, is_sure in rooms.values() if is_sure}
        for video in videos:
            key, is_sure = rooms[video.pk]
            # If the report's only room has a folder, the other folders are other rooms.
            if key in named and not is_sure:
                rooms[video.pk] = _ANOTHER_ROOM if video.room or video.room_hashes else (), False
        return rooms

    def _by_room(self) -> list[_RoomDay]:
        days = _days_with_the_same_clock(self.day)
        others = [video for day in days for video in self._weeks.videos.get(day, ())]
        rooms = self._rooms_of([*self.videos, *others])
        found: dict[RoomKey, _RoomDay] = {}
        for video in self.videos:
            key, is_sure = rooms[video.pk]
            room = found.setdefault(key, _RoomDay(key))
            room.videos.append(video)
            room.is_sure &= is_sure and not video.date_readings
        around = defaultdict(list)
        for video in others:
            around[rooms[video.pk][0]].append(video)
        for key, room in found.items():
            room.procedures = [
                each for each in self.procedures if not key or room_key(each.room) in (key, ())
            ]
            is_one_recorder = bool(key) or len(self.rooms.names) < 2
            usual = self._usual_error(around[key], room.videos) if is_one_recorder else None
            room.setting = Setting(
                same_room=room.is_sure,
                usual_error=usual,
                right_hour=_arrived_live(room.videos)
                or (usual is not None and abs(usual) <= odds.SMALL_ERROR),
                records_whole=any(_length(each) >= odds.CLIPS for each in around[key]),
            )
        return list(found.values())

    def _usual_error(self, around: list[Video], videos: list[Video]) -> float | None:
        """To three minutes, so that one more match on another day seldom changes it."""
        firsts: dict[datetime, Video] = {}
        sources = set(map(_source, videos))
        for video in around:
            if (started := self._weeks.starts.get(video.pk)) and _source(video) in sources:
                firsts.setdefault(started, video)
        errors = [
            min(
                (
                    _minutes(_recorded(video)) - off - _minutes(started)
                    for off in _zone_error(video)
                ),
                key=abs,
            )
            for started, video in firsts.items()
        ]
        usual = median(errors) if errors else 0
        agreeing = sum(abs(each - usual) < odds.LARGEST_ERROR / 2 for each in errors)
        enough = 1 if abs(usual) > odds.LARGEST_ERROR else _ENOUGH_MATCHES
        is_steady = agreeing >= enough and agreeing > len(errors) / 2
        return round(usual / 3) * 3 if is_steady else None

    def _inputs(self, room: _RoomDay) -> tuple[list[Listed], list[Recording], dict[int, int]]:
        """Also the recording that stands for each video."""
        listed = [_listed(each) for each in room.procedures]
        ids = {each.id for each in listed}
        recordings: list[Recording] = []
        standing_for: dict[int, int] = {}
        for parts in _cut_by_the_recorder(
            v for v in room.videos if is_open(v) or v.procedure_id in ids
        ):
            first = parts[0]
            recordings.append(
                Recording(
                    id=first.pk,
                    start=_minutes(_recorded(first)),
                    length=sum(map(_length, parts)),
                    source=_source(first),
                    zone_error=_zone_error(first),
                    belongs_to=next(
                        (each.procedure_id for each in parts if not is_open(each)), None
                    ),
                    not_of=first.unassigned_from_id if first.procedure_id is None else None,
                )
            )
            standing_for |= {each.pk: first.pk for each in parts}
        return listed, recordings, standing_for

    def _weigh_room(self, room: _RoomDay) -> Iterator[Placement]:
        listed, recordings, standing_for = self._inputs(room)
        answers = _align(tuple(listed), tuple(recordings), room.setting)
        # An open video of another room is no obstacle here. `weigh` decides between the two.
        movable = {*standing_for, *(each.pk for each in self.videos if is_open(each))}
        free = [each for each in listed if self._weeks.parts[each.id] <= movable]
        for video in room.videos:
            answer = answers.get(standing_for.get(video.pk, 0), Answer(_minutes(_recorded(video))))
            clear = answer.clear(kept=video.procedure_id)
            if not is_open(video):
                clear = video.procedure_id
            elif (
                (video.placed_by_hand and video.procedure_id is None)
                or video.pk in self._undated
                or clear not in [each.id for each in free]
                or self._could_be_another_rooms(room, clear)
            ):
                clear = None
            offered = [each for each in listed if each.id != video.unassigned_from_id]
            start = datetime.fromtimestamp(answer.start * 60, UTC)
            yield Placement(video, room.key, start, clear, self._likeliest(video, answer, offered))

    def _could_be_another_rooms(self, room: _RoomDay, procedure_id: int | None) -> bool:
        """Where the video or the procedure has no room, a fit is chance if rooms work at once."""
        [procedure] = [each for each in self.procedures if each.pk == procedure_id]
        if room.key and procedure.room:
            return False
        starts = [_minutes(_started(each)) for each in self.procedures]
        rooms = {*self.rooms.names, *(each.key for each in self._room_days if each.key)}
        if len(rooms) < 2:
            return odds.is_of_several_rooms(starts)
        return any(later - earlier < _ANOTHER_ROOMS_START for earlier, later in pairwise(starts))

    def _likeliest(self, video: Video, answer: Answer, listed: list[Listed]) -> list[int]:
        """By their chances; and if none has any, the nearest one that lacks a video."""
        chances = {each.id: answer.chances.get(each.id, 0) for each in listed}
        likely = [pk for pk, chance in chances.items() if chance >= _LEAST_OFFERED]
        start = _minutes(_recorded(video))
        away = {
            each.id: abs(each.start - start) for each in listed if not self._weeks.parts[each.id]
        }
        near = sorted((pk for pk in away if away[pk] < _MARGIN.seconds / 60), key=away.__getitem__)
        return sorted(likely, key=chances.__getitem__, reverse=True)[:_MOST_OFFERED] or near[:1]


def is_open(video: Video) -> bool:
    return video.procedure_id is None or bool(video.time_match)


def days_concerned(video: Video) -> set[date]:
    """Its own and its procedure's; and those around, if it shows a clock to be far out."""
    recorded, started = video.recorded_at, video.procedure.started_at if video.procedure else None
    days = {day_of(each) for each in (recorded, started) if each}
    if (
        recorded
        and started
        and odds.SMALL_ERROR < abs(_minutes(recorded) - _minutes(started)) < 720
    ):
        days |= set(_days_with_the_same_clock(day_of(recorded)))
    return days


def _days_with_the_same_clock(day: date) -> Iterator[date]:
    """The others around it. A recorder may not follow a change to or from summer time."""
    for distance in range(-_CLOCK_KEEPS.days, _CLOCK_KEEPS.days + 1):
        other = day + distance * _DAY
        if distance and start_of(other).utcoffset() == start_of(day).utcoffset():
            yield other


def listed_readings(video: Video) -> set[datetime]:
    """Of a date such as 03-02, those that fall on a day with procedures."""
    readings = {datetime.fromisoformat(each) for each in video.date_readings.values()}
    timed = Procedure.objects.filter(site=video.site_id).exclude(started_at=None)
    return {each for each in readings if timed.filter(performed_on=each.date()).exists()}


def _recorded(video: Video) -> datetime:
    assert video.recorded_at
    return video.recorded_at


def _started(procedure: Procedure) -> datetime:
    assert procedure.started_at
    return procedure.started_at


def _arrived_live(videos: list[Video]) -> bool:
    """A file that arrives just as it ends shows that its recorder has the right hour."""
    ends = [_minutes(_recorded(each)) + _length(each) for each in videos]
    wait = median(_minutes(each.received_at) - end for each, end in zip(videos, ends, strict=True))
    return _ARRIVED_LIVE[0] < wait < _ARRIVED_LIVE[1]


def _source(video: Video) -> str:
    return TimeSource.TAG.value if video.time_source == TimeSource.LOCAL_TAG else video.time_source


def _length(video: Video) -> float:
    return video.duration_s / 60 if video.duration_s else _USUAL_LENGTH


def _listed(procedure: Procedure) -> Listed:
    start, end = _started(procedure), procedure.ended_at
    ends = _minutes(end) if end and end > start else None
    return Listed(procedure.pk, _minutes(start), ends, procedure.withdrawal_min)


def _zone_error(video: Video) -> tuple[float, float]:
    if video.time_source not in (TimeSource.TAG, TimeSource.LOCAL_TAG):
        return 0, 0
    offset = (timezone.localtime(_recorded(video)).utcoffset() or timedelta()).total_seconds() / 60
    return (0, offset) if video.time_source == TimeSource.TAG else (-offset, 0)


def _cut_by_the_recorder(videos: Iterable[Video]) -> list[list[Video]]:
    """Some recorders give all parts of a recording its start, and tell them apart by a number."""
    recordings: list[list[Video]] = []
    for video in videos:
        last = recordings[-1] if recordings else []
        if (
            last
            and video.recorded_at == last[0].recorded_at
            and video.time_source in (TimeSource.NAME, TimeSource.DICOM, TimeSource.GIVEN)
            and continues(video.name, [each.name for each in last])
            and not _CHANNEL.search(video.name)
        ):
            last.append(video)
        else:
            recordings.append([video])
    return recordings
