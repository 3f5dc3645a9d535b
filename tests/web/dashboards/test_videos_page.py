import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from colonoq_web.analysis.models import Job, JobState, SiteCrop
from colonoq_web.analysis.videos import parts
from colonoq_web.operations.models import Expiry
from colonoq_web.procedures.models import Video
from colonoq_web.uploads.models import Upload
from tests.web import factories


def waiting(name="x.mp4", at="North"):
    return factories.analysed_video(factories.site(at), "GG", name)


@pytest.fixture
def of_two_sites():
    return factories.signed_in(factories.user("uploader", "North", "South"))


def test_assigning_ignores_letter_case_but_not_punctuation(pages):
    procedure, video = factories.procedure(reference="Ärzte-7"), waiting()
    for typed, assigned in (("ärzte 7", None), (" äRZTE-7 ", procedure)):
        pages.post(f"/videos/{video.pk}/assign/", {"reference": typed})
        assert Video.objects.get().procedure == assigned


def test_the_page_says_why_a_video_waits_and_how_far_each_analysis_is(pages):
    factories.procedure(reference="0931")
    factories.procedure("GG", reference="A-1")
    waiting("Suite3_0931.mp4").extraction.delete()
    Job.objects.update(state=JobState.RUNNING, progress=0.4)
    text = pages.get("/videos/").text
    assert ("could be a time" in text, text.count("Running, 40%")) == (True, 2)


def test_a_video_that_is_moved_gets_the_other_sites_procedure_and_crop(of_two_sites):
    procedure, video = factories.procedure(at="South", reference="S-1"), waiting("S-1.mp4")
    Video.objects.update(placed_by_hand=True)  # as after "Wrong procedure"
    crop = {"x": 0, "y": 0, "width": 100, "height": 100}
    SiteCrop.objects.create(site=procedure.site, width=640, height=480, field_of_view=crop)
    of_two_sites.post(f"/videos/{video.pk}/site/", {"site": "South"})
    moved = Video.objects.get()
    assert (moved.site, moved.procedure) == (procedure.site, procedure)
    assert (moved.procedure.status, hasattr(moved, "extraction")) == ("queued", False)


def test_only_a_waiting_video_moves_and_only_to_an_own_site_that_lacks_it(of_two_sites):
    assigned, video, twice = factories.procedure("GG").videos.get(), waiting(), waiting()
    Video.objects.filter(pk=waiting(at="South").pk).update(fingerprint=twice.fingerprint)
    factories.site("West")
    for each, site in ((assigned, "South"), (video, "West"), (twice, "South")):
        answer = of_two_sites.post(f"/videos/{each.pk}/site/", {"site": site}, follow=True)
        assert [message.level_tag for message in answer.context["messages"]] == ["error"]
    assert factories.site().videos.count() == 3
    of_two_sites.post(f"/videos/{video.pk}/site/", {"site": "South"})
    assert factories.site("South").videos.get(pk=video.pk).extraction.features.exists()


def test_more_videos_take_no_more_queries(pages, api, manager):
    def queries_with(numbers):
        for number in numbers:
            procedure = factories.procedure(reference=f"093{number}")
            Upload.objects.create(user=manager, site=procedure.site, procedure=procedure, length=9)
            parts.attach(waiting(), procedure)
            waiting(f"Suite3_093{number}.mp4").extraction.delete()
            Expiry.objects.create(video=waiting(), pictures_at=timezone.now())
        body = {"site": "North", "physician": "Dr A", "performed_on": "2026-03-02"}
        with CaptureQueriesContext(connection) as queries:
            text = pages.get("/videos/").text
            made = api.post("/api/v1/procedures/", {**body, "reference": f"N-{number}"})
        assert (text.count("retention time"), made.status_code) == (number + 1, 201)
        return len(queries)

    first = queries_with([0])
    assert queries_with(range(1, 6)) <= first
