import os
from datetime import UTC, datetime

import pytest
from django.utils import timezone
from pydicom import uid

from colonoq_web.accounts.models import AccessEntry
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.analysis.videos import parts
from colonoq_web.procedures.models import Video
from colonoq_web.uploads.watching import FolderWatch
from tests.recordings import write_dicom, write_video
from tests.web import factories
from tests.web.videos import drawn_video


@pytest.fixture
def scan(tmp_path):
    watch = FolderWatch(tmp_path, factories.site(), settle_s=0)
    return lambda: list(watch.scan())


def test_a_file_is_taken_once_it_has_stopped_growing_and_only_once(scan, tmp_path):
    procedure = factories.procedure(reference="A-17")
    path = tmp_path / "room 1" / "A-17.mp4"
    path.parent.mkdir()
    for size in (100, 900, None):
        path.write_bytes(drawn_video()[:size])
        assert scan() == []
    assert scan() == [f"Took {procedure.videos.get()} for {procedure}."]
    assert procedure.videos.get().original.read_bytes() == path.read_bytes() == drawn_video()
    restarted = FolderWatch(tmp_path, factories.site(), settle_s=0)
    assert [*restarted.scan(), *restarted.scan()] == []
    assert list(AccessEntry.objects.values_list("route", "procedure_id")) == [
        ("watch", procedure.pk)
    ]


@pytest.mark.slow
def test_copies_refusals_and_other_files(scan, tmp_path, pages, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "other.mp4"
    elsewhere.write_bytes(drawn_video(seed=1))
    (tmp_path / "link.mp4").symlink_to(elsewhere)
    for name in ("a.mp4", "b.mp4"):
        (tmp_path / name).write_bytes(drawn_video())
    for name in ("Patient Name.mp4", "notes.txt", ".hidden.mp4"):
        (tmp_path / name).write_text("A report")
    waits, same, refused = scan() + scan()
    assert ("waits" in waits, "same as" in same, "refused" in refused) == (True, True, True)
    assert "Patient" not in refused
    assert Video.objects.get().name == "a.mp4"
    assert "Patient Name.mp4" in pages.get("/videos/").text


@pytest.mark.slow
def test_a_recording_that_goes_on_after_a_pause_replaces_its_first_half(scan, tmp_path, manager):
    procedure = factories.procedure(reference="A-17")
    path = write_video(tmp_path / "A-17.ts")
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 376 * 188])
    scan(), scan()
    add_mark(user=manager, procedure=procedure, kind="polyp", start_s=1, end_s=2)
    path.write_bytes(whole)
    scan(), scan()
    assert procedure.videos.get().original.read_bytes() == whole
    assert procedure.marks.get().start_video == Video.objects.get()


@pytest.mark.slow
def test_a_new_recording_under_an_old_name_replaces_nothing(scan, tmp_path):
    for seed, seconds in ((0, 2), (1, 4)):
        (tmp_path / "VID_1.mp4").write_bytes(drawn_video(seed, seconds))
        scan(), scan()
    assert Video.objects.count() == 2


@pytest.mark.slow
def test_subfolders_are_rooms_even_before_the_report_names_them(scan, tmp_path):
    names = ["Blue/Smith/20260317_0811", "Blue/Jones/20260317_0844", "2026/03/17/2/20260317_0811"]
    for seed, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / f"{name}.mp4").write_bytes(drawn_video(seed))
    scan(), scan()
    assert "smith" not in str(list(Video.objects.values())).lower()
    for room, clock in (("Blue Room", "08:04"), ("Blue Room", "08:37"), ("Room 2", "08:10")):
        start = timezone.make_aware(datetime.fromisoformat(f"2026-03-17 {clock}"))
        factories.procedure(room=room, started_at=start, performed_on=start.date(), reference=clock)
    parts.match_waiting_videos(factories.site())
    assert sorted(Video.objects.values_list("procedure__reference", "name")) == [
        ("08:04", "20260317_0811.mp4"),
        ("08:10", "20260317_0811.mp4"),
        ("08:37", "20260317_0844.mp4"),
    ]


@pytest.mark.slow
def test_a_file_with_a_counter_for_a_name_is_timed_by_its_tags_or_its_last_change(tmp_path):
    start = timezone.make_aware(datetime.fromisoformat("2026-03-17 11:00"))
    write_video(tmp_path / "VID_1.mp4", seconds=2, created=start.astimezone(UTC).isoformat())
    os.utime(write_video(tmp_path / "VID_2.ts", seconds=3), (0, start.timestamp() + 3))
    stream = write_video(tmp_path / ".stream.mp4", seconds=4).read_bytes()
    tags = {"ContentDate": "20260317", "ContentTime": "110000.25", "StationName": "ENDO2"}
    write_dicom(tmp_path / "VID_3.dcm", uid.MPEG4HP41, stream=stream, **tags)
    watch = FolderWatch(tmp_path, factories.site(), settle_s=0)
    assert len([*watch.scan(), *watch.scan()]) == 3
    videos = Video.objects.order_by("name")
    assert [(each.time_source, each.room) for each in videos] == [
        ("tag", ""),
        ("file", ""),
        ("dicom", "Endo2"),
    ]
    assert all(abs(each.recorded_at - start).total_seconds() < 1 for each in videos)
