import re
from datetime import date, datetime

import pytest
from django.urls import reverse
from django.utils import timezone

from colonoq_web.analysis.videos import parts
from colonoq_web.procedures.models import Video
from tests.web import factories

DAY = date(2026, 3, 17)


@pytest.fixture
def between_two():
    """A video that fits either of two procedures."""
    for reference, minute in (("<b>A-1", 0), ("A-2", 20)):
        start = timezone.make_aware(datetime(2026, 3, 17, 9, minute))  # noqa: DTZ001
        factories.procedure(reference=reference, performed_on=DAY, room="Room 1", started_at=start)
    video = factories.analysed_video(factories.site(), "GG", "rm1_20260317_0911.mp4")
    parts.match_waiting_videos(video.site)
    return video


def test_a_waiting_video_is_offered_its_likeliest_procedures_with_one_click(between_two, pages):
    text = pages.get(reverse("room-day")).text
    assert sorted(re.findall(r"Assign to (\S+)", text)) == ["&lt;b&gt;A-1", "A-2"]
    assert "1 of 1 recording waits" in text
    assert len(re.findall(r"Assign to (\S+)", pages.get("/videos/").text)) == 1
    fields = {"reference": "A-2", "day": DAY}
    answer = pages.post(f"/videos/{between_two.pk}/assign/", fields, follow=True)
    assert Video.objects.get().procedure.reference == "A-2"
    assert "every recording has its procedure" in answer.text


def test_a_room_that_is_set_gets_a_column(between_two, pages):
    answer = pages.post(
        f"/videos/{between_two.pk}/room/", {"room": "OR 7", "day": DAY}, follow=True
    )
    assert answer.context["rooms"] == ["OR 7", "Room 1"]
    assert "No procedure fits" in answer.text
    pages.post(f"/videos/{between_two.pk}/room/", {"room": "x" * 51})
    assert Video.objects.get().room == "OR 7"


@pytest.mark.parametrize("day", ["2026-03-10", "2026-13-40", "0001-01-01", "9999-12-31", ""])
def test_any_day_opens_and_leads_to_the_one_that_waits(between_two, pages, day):
    context = pages.get(reverse("room-day"), {"day": day}).context
    assert context["day"] == DAY or context["later"].endswith(str(DAY))


def test_another_sites_day_is_not_found(between_two):
    stranger = factories.signed_in(factories.user("uploader", "South"))
    assert stranger.get(reverse("room-day"), {"site": between_two.site_id}).status_code == 404
    assert "A-2" not in stranger.get(reverse("room-day"), {"day": DAY}).text
