"""Matching by room and time on a real database. `test_alignment.py` tests the weighing itself."""

from datetime import date, datetime, time, timedelta

import pytest
from django.utils import timezone

from colonoq_web.accounts.models import AccessEntry
from colonoq_web.analysis import edits
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.analysis.videos import parts
from colonoq_web.procedures.matching import by_time, rooms
from colonoq_web.procedures.models import Video
from tests.web import factories

DAY = date(2026, 3, 17)
LIST = ["08:04", "08:37", "09:21", "09:49"]
FAST = ["08:11", "08:44", "09:28", "09:56"]


def at(clock, day=DAY):
    return timezone.make_aware(datetime.combine(day, time.fromisoformat(clock)))


def enter(*clocks, room="Room 1", day=DAY):
    made = [factories.procedure(room=room, performed_on=day, started_at=at(c, day)) for c in clocks]
    parts.match_waiting_videos(factories.site())
    return made


def arrive(*clocks, room="rm1", day=DAY, minutes=20, name="{room} {day} {clock}.mp4"):
    """As an earlier release stored them, with nothing but a name."""
    videos = []
    for clock in clocks:
        its_name = name.format(room=room, day=day, clock=clock.replace(":", "-"))
        videos.append(factories.analysed_video(factories.site(), "GG", its_name))
        Video.objects.filter(pk=videos[-1].pk).update(duration_s=minutes * 60)
        parts.match_waiting_videos(factories.site())
    return videos


def owners(videos):
    return [Video.objects.get(pk=video.pk).procedure for video in videos]


@pytest.mark.parametrize("videos_first", [True, False])
def test_each_room_has_its_own_clock_in_either_order_of_arrival(videos_first):
    def videos():
        return arrive(*FAST) + arrive("07:58", "08:32", "09:09", room="Endo 2")

    early = videos() if videos_first else None
    procedures = [made for clock in LIST for made in enter(clock)]
    procedures += enter("08:06", "08:41", "09:17", room="Room 2")
    assert owners(early or videos()) == procedures
    procedures[0].refresh_from_db()
    assert procedures[0].status == "scored"


def test_a_room_that_the_report_lacks_takes_no_other_rooms_procedures():
    enter(*LIST)
    assert owners(arrive(*FAST, room="Room 10")) == [None] * 4


@pytest.mark.parametrize(
    ("reported", "named"), [("Room 1", ""), ("", ""), ("", "rm1"), ("GI", "rm1")]
)
def test_a_single_room_needs_no_name(reported, named):
    assert enter(*LIST, room=reported) == owners(arrive(*FAST, room=named))


def test_beside_the_only_rooms_folder_another_folder_is_another_room():
    procedures, videos = enter(*LIST, room="Red"), arrive(*FAST, room="")
    for video, folder in zip(videos, ("Red", "Red", "Blue", "Red"), strict=True):
        Video.objects.filter(pk=video.pk).update(room_hashes=rooms.hashed(folder))
    parts.match_around(Video.objects.first())
    assert owners(videos) == [*procedures[:2], None, procedures[3]]


def test_with_two_rooms_a_video_waits_for_its_room(manager):
    procedures = enter(*LIST)
    enter("08:09", "08:50", "09:30", "10:05", room="Room 2")
    videos = arrive(*FAST, room="")
    assert owners(videos) == [None] * 4
    for video in Video.objects.all():
        parts.set_room(user=manager, video=video, room="1")
    assert owners(videos) == procedures


def test_a_report_without_rooms_matches_nothing_while_two_rooms_work_at_once():
    enter(*LIST, "08:10", "08:58", room="")
    assert owners(arrive(*FAST)) == [None] * 4


def test_parts_are_in_the_order_of_their_times_and_not_of_their_names():
    [procedure, *_] = enter("12:51", "13:32", "14:05")
    arrive("01:01 PM", "12:52 PM", minutes=9)
    arrive("01:33 PM", "02:06 PM")
    assert [each.name[-12:-4] for each in procedure.videos.all()] == ["12-52 PM", "01-01 PM"]


def test_parts_that_all_bear_the_recordings_start_stay_together():
    procedures = enter(*LIST)
    videos = arrive("08:11_002", "08:11_001", minutes=10) + arrive(*FAST[1:])
    assert owners(videos) == [procedures[0], *procedures]
    assert list(procedures[0].videos.all()) == [videos[1], videos[0]]


def test_a_recording_may_begin_after_midnight():
    procedures = enter("22:41", "23:17", "23:58")
    videos = arrive("22:47", "23:23") + arrive("00:04", day=DAY + timedelta(days=1))
    assert owners(videos) == procedures


def test_a_corrected_start_takes_a_match_back_and_may_give_it_again(manager):
    [procedure], [video] = enter("08:04"), arrive("08:05")
    assert owners([video]) == [procedure]
    for start, owner in ((at("15:30"), None), (at("08:03"), procedure), (None, None)):
        edits.update_procedure(user=manager, procedure=procedure, fields={"started_at": start})
        assert owners([video]) == [owner]
    assert procedure.status == "no_video"


def test_a_later_procedure_that_fits_as_well_takes_a_match_back():
    [first], [video] = enter("08:04"), arrive("08:09", minutes=12)
    Video.objects.update(procedure=first, time_match="clear")
    enter("08:17")
    assert owners([video]) == [None]


def test_a_doubtful_match_keeps_its_marks_and_is_shown_until_someone_decides(manager, pages):
    [procedure], [video] = enter("08:04"), arrive("08:05")
    assert "Matched by" in pages.get(procedure.get_absolute_url()).text
    add_mark(user=manager, procedure=procedure, kind="polyp", start_s=0, end_s=1)
    edits.update_procedure(user=manager, procedure=procedure, fields={"started_at": at("15:30")})
    assert (owners([video]), procedure.marks.count()) == ([procedure], 1)
    for url in ("/videos/", procedure.get_absolute_url()):
        assert "speaks against" in pages.get(url).text
    pages.post(f"/videos/{video.pk}/confirm/")
    edits.update_procedure(user=manager, procedure=procedure, fields={"started_at": at("16:30")})
    assert (owners([video]), "speaks against" in pages.get("/videos/").text) == ([procedure], False)


def test_what_a_person_unassigned_is_neither_matched_nor_offered_again(pages):
    procedures, videos = enter(*LIST), arrive(*FAST)
    pages.post(f"/videos/{videos[1].pk}/unassign/")
    enter("10:30")
    assert owners(videos) == [procedures[0], None, *procedures[2:]]
    assert f"Assign to {procedures[1].reference} " not in pages.get("/videos/rooms/").text


def test_a_reference_goes_first_whenever_it_comes():
    procedures = enter(*LIST)
    videos = arrive(*FAST[:3]) + arrive(FAST[3], name="K-77 {room} {day} {clock}.mp4")
    assert owners(videos) == procedures
    named = factories.procedure(reference="K-77", performed_on=DAY, started_at=at("14:00"))
    other = factories.analysed_video(named.site, "GG", f"{procedures[0].reference}.mp4")
    parts.match_waiting_videos(named.site)
    assert owners([videos[0], other, videos[3]]) == [None, procedures[0], named]


def test_one_click_shows_a_clock_that_is_an_hour_out_also_for_the_next_day(pages):
    tomorrow = DAY + timedelta(days=1)
    hours = ["08:00", "09:00", "10:00", "11:00", "12:00"]
    procedures = enter(*hours[:4]) + enter(*hours[:4], day=tomorrow)
    videos = arrive(*hours[1:]) + arrive(*hours[1:], day=tomorrow)
    assert owners(videos) == [None] * 8
    pages.post(f"/videos/{videos[0].pk}/assign/", {"reference": procedures[0].reference})
    assert owners(videos) == procedures


def test_once_a_clock_is_known_a_lone_recording_matches_on_an_hourly_list():
    tomorrow = DAY + timedelta(days=1)
    enter(*LIST), arrive(*FAST)
    procedures = enter("08:00", "09:00", "10:00", day=tomorrow)
    assert owners(arrive("08:07", day=tomorrow)) == procedures[:1]


def test_a_date_in_either_order_waits_until_another_name_shows_the_order():
    march, february, name = date(2026, 3, 2), date(2026, 2, 3), "{room} {day:%d-%m-%Y} {clock}.mp4"
    videos = arrive(*FAST, day=march, name=name)
    assert enter(*LIST, day=february) == owners(videos)  # Nothing speaks for the other day yet.
    procedures = enter(*LIST, day=march)
    assert owners(videos) == [None] * 4
    arrive("08:00", name=name)
    assert owners(videos) == procedures


def test_the_sweep_finds_what_no_writer_saw_and_logs_only_that():
    procedures = [factories.procedure(performed_on=DAY, started_at=at(clock)) for clock in LIST]
    names = [f"{DAY} {clock}.mp4" for clock in FAST]
    videos = [factories.analysed_video(factories.site(), "GG", name) for name in names]
    parts.catch_up_on_matching()
    assert owners(videos) == procedures
    parts.catch_up_on_matching(), parts.catch_up_on_matching()
    assert list(AccessEntry.objects.values_list("route", flat=True)) == ["sweep"]


def test_a_day_is_weighed_again_only_if_it_has_changed(monkeypatch):
    procedures, _ = enter(*LIST), arrive(*FAST, "14:00")
    weighed = []
    weigh = by_time.Day.weigh
    monkeypatch.setattr(by_time.Day, "weigh", lambda day: weighed.append(day.day) or weigh(day))
    procedures[0].save()
    enter("08:00", day=DAY + timedelta(days=30))
    assert weighed == []
    enter("14:01")
    assert weighed == [DAY]
