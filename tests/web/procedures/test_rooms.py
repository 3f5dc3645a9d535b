import random
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from colonoq_web.procedures.matching.origin import Origin, Tags, describe
from colonoq_web.procedures.matching.rooms import Rooms
from colonoq_web.procedures.models import Video

pytestmark = pytest.mark.one_database
ARRIVED = datetime(2026, 4, 20, 12, tzinfo=UTC)
NUMBERED = ["Room 1", "Room 2", "Room 10"]


def described(path, tags=None, **origin):
    *folders, name = path.split("/")
    video = Video(name=name, duration_s=1200, received_at=ARRIVED)
    describe(video, Origin(folders=tuple(folders), **origin), tags or Tags())
    return video


def room_of(video, reported):
    rooms = Rooms(reported)
    key, is_sure = rooms.place(video.room, video.room_hashes, video.name)
    return rooms.names[key] if is_sure else None


@pytest.mark.parametrize(
    ("path", "reported", "expected"),
    [
        *(
            (f"{folder}/x.mp4", NUMBERED, "Room 1")
            for folder in (
                "Room 1",
                "room1",
                "Rm_01",
                "1",
                "Endo 1",
                "OR-1",
                "Endoscopy Room One",
                "Videos/2026/Room 1/Smith, John",
                "1/2026/03/02",
                "2026/03/02/1",
                "Room 1/2026-03-02/2",
            )
        ),
        ("Room 10/x.mp4", NUMBERED, "Room 10"),
        ("Room 11/x.mp4", NUMBERED, None),
        ("2026/01/02/x.mp4", NUMBERED, None),
        ("2026-03/02/x.mp4", NUMBERED, None),
        ("March/2/x.mp4", NUMBERED, None),
        ("02/01/2026/x.mp4", NUMBERED, None),
        ("2026-01-02/x.mp4", NUMBERED, None),
        ("Patient 1/x.mp4", NUMBERED, None),
        ("Exam 2/x.mp4", NUMBERED, None),
        ("Taylor 1/x.mp4", NUMBERED, None),
        ("Room2_20260302_0815.mp4", NUMBERED, "Room 2"),
        ("2026-03-02 08.15 rm 10.mp4", NUMBERED, "Room 10"),
        ("Endo_20260302_0815.mp4", NUMBERED, None),
        ("ENDO_0001.mp4", NUMBERED, None),
        ("Room 1/Endo_2.mp4", NUMBERED, "Room 1"),
        ("Room 2/x.mp4", ["1", "2"], "2"),
        ("Room 2/x.mp4", ["North Endoscopy 1", "North Endoscopy 2"], "North Endoscopy 2"),
        ("Room 1/x.mp4", ["North Room 1", "South Room 1"], None),
        ("South room 1/x.mp4", ["North Room 1", "South Room 1"], "South Room 1"),
        ("OR1/x.mp4", ["Endo 1", "OR 1"], "OR 1"),
        ("1/x.mp4", ["Endo 1", "OR 1"], None),
        ("Room 1/x.mp4", ["Room 1A", "Room 1B"], None),
        ("room_b/x.mp4", ["Suite A", "Suite B"], "Suite B"),
        ("Procedure 2/x.mp4", ["Procedure 1", "Procedure 2"], "Procedure 2"),
        ("blue/Smith/x.mp4", ["Blue Room", "Red Room"], "Blue Room"),
        ("Red_20260302_0815.mp4", ["Blue Room", "Red Room"], "Red Room"),
    ],
)
def test_a_folder_or_a_name_is_the_reports_room(path, reported, expected):
    assert room_of(described(path), reported) == expected


def test_dicom_names_the_room_unless_the_sender_does():
    tags = Tags(places=("CV190-7A3F", "ENDO2"))
    assert room_of(described("x.dcm", tags), NUMBERED) == "Room 2"
    assert room_of(described("Room 1/x.dcm", tags, room="10"), NUMBERED) == "Room 10"


def test_no_folders_name_is_kept_beyond_its_room():
    video = described("Smith, John/Room 1 Jones/00712345/x.mp4")
    assert video.room == "Room 1"
    assert not {"smith", "jones", "00712345"} & {*video.room_hashes.lower().split()}


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("path", "tag", "modified", "expected"),
    [
        ("20260302_0815.mp4", "2026-03-02 19:00", None, ("03-02 08:15", "name")),
        ("20260316_0815.mp4", None, None, ("03-16 08:15", "name")),  # in summer time
        ("20260316T131500Z.mp4", None, None, ("03-16 09:15", "name")),
        ("2026/03/02/08-15-00.mp4", None, None, ("03-02 08:15", "name")),
        ("20260302_0815/VID001.mp4", None, "2026-03-02 19:00", ("03-02 08:15", "name")),
        ("x.mp4", "2026-03-02 13:15", None, ("03-02 08:15", "tag")),
        ("x.mp4", "2026-03-02 08:15", None, ("03-02 08:15", "local_tag")),
        ("x.mp4", "2026-03-02 14:15", "2026-03-02 19:35", ("03-02 14:15", "local_tag")),
        ("x.mp4", "1970-01-01 00:00", "2026-03-02 13:35", ("03-02 08:15", "file")),
        ("20000101_001203.mp4", None, "2026-03-02 13:35", ("03-02 08:15", "file")),
        ("2026-03-02.mp4", "2026-03-09 13:15", "2026-03-09 13:35", (None, "none")),  # an export
        ("02-03-2026 0815.mp4", None, "2026-02-03 13:35", ("02-03 08:15", "name")),
    ],
)
def test_the_best_source_gives_the_start(path, tag, modified, expected):
    with timezone.override("America/New_York"):
        video = described(path, Tags(tag and utc(tag)), modified_at=modified and utc(modified))
        start = video.recorded_at and f"{timezone.localtime(video.recorded_at):%m-%d %H:%M}"
    assert (start, video.time_source, video.date_readings) == (*expected, None)


def test_a_start_that_was_given_goes_before_the_name():
    given = ARRIVED - timedelta(hours=3)
    assert described("20260302_0815.mp4", started_at=given).recorded_at == given


def test_no_name_or_folder_keeps_a_video_from_being_taken():
    chance = random.Random(0)
    pieces = ["2026", "03", "17", "0", "99", "20260317", "0815", "pm", "mar", "room", "²", "٣", "z"]
    pieces += ["-", "_", ".", " ", "/", "|", ":", "\udce9", "ß", "h", "t"]
    for _ in range(3000):
        path = "".join(chance.choices(pieces, k=chance.randrange(1, 14)))
        video = described(path, Tags(places=(path,)), modified_at=utc("2026-03-17 09:00"))
        assert (video.time_source == "none") == (video.recorded_at is None), path
        assert room_of(video, NUMBERED) in (None, *NUMBERED), path
