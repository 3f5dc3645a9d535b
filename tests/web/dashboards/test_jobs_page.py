"""The admin's jobs page, and the metrics."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from colonoq_web import environment
from colonoq_web.analysis import attempts
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Job, JobKind, JobState
from colonoq_web.operations import heartbeats
from colonoq_web.operations.models import Heartbeat, Service
from tests.web import factories
from tests.web.videos import drawn_video, send


@pytest.fixture
def pages(admin):
    return factories.signed_in(admin)


@pytest.fixture
def three(api):
    """A failed, a running and a waiting analysis."""
    made = [factories.procedure(reference=f"Patient-{number}") for number in range(3)]
    for procedure in made:
        video = factories.analysed_video(procedure.site, "GG", name="Patient Name.mp4")
        queue.enqueue(video, JobKind.ANALYSE)
        factories.parts.attach(video, procedure)
    attempts.fail(attempts.claim_next(JobKind.ANALYSE, "ward:1"), "The file is <torn>.")
    queue.renew(attempts.claim_next(JobKind.ANALYSE, "ward:1"), 0.42)
    heartbeats.beat(Service.WORKER, "ward:1", ["gpu"])
    return list(Job.objects.order_by("pk"))


def status_of(api, job):
    shown = api.get(f"/api/v1/procedures/{job.video.procedure_id}/").json()
    return shown["status"], shown["error"]


def test_the_page_shows_queue_progress_workers_and_causes_and_no_patient(pages, three):
    shown = pages.get("/admin/jobs/").text
    for text in (
        "1 running, 1 waiting and 1 failed.",
        "42%",
        "ward:1",
        "Working",
        "The file is &lt;torn&gt;.",
        "no worker takes the cpu queue",
        "No sweep is running",
    ):
        assert text in shown
    assert "Patient" not in shown
    assert "no worker takes the gpu queue" not in shown
    Heartbeat.objects.update(alive_until=timezone.now())
    assert "no worker takes the gpu queue" in pages.get("/admin/jobs/").text


def test_a_cancelled_job_is_lost_to_its_worker_and_can_be_tried_again(pages, api, three):
    for job in three[1:]:
        pages.post(f"/admin/jobs/{job.pk}/cancel/")
        assert status_of(api, job) == ("failed", "An admin cancelled it.")
    assert not queue.renew(three[1], 0.5)
    pages.post(f"/admin/jobs/{three[1].pk}/retry/")
    assert status_of(api, three[1]) == ("queued", "")
    with attempts.finishing(three[1]) as held:
        assert not held


def test_a_stale_button_changes_nothing(pages, api, three):
    done = factories.procedure("GG").videos.get().jobs.get()
    assert "already ended" in pages.post(f"/admin/jobs/{done.pk}/cancel/", follow=True).text
    for job in (done, three[1]):
        assert "has not failed" in pages.post(f"/admin/jobs/{job.pk}/retry/", follow=True).text
    assert [status_of(api, job)[0] for job in (done, three[1])] == ["scored", "running"]


def test_trying_every_video_again_leaves_out_tasks_and_what_has_no_original(pages, api, three):
    task = queue.enqueue_task(JobKind.ACTIVATE, {"model": "starter-2"})
    Job.objects.update(state=JobState.FAILED)
    three[0].video.original.unlink()
    assert "2 jobs have been queued" in pages.post("/admin/jobs/retry/", follow=True).text
    assert set(Job.objects.filter(state=JobState.FAILED)) == {three[0], task}
    pages.post(f"/admin/jobs/{task.pk}/retry/")
    assert attempts.claim_next(JobKind.ACTIVATE, "test").options == {"model": "starter-2"}


def test_the_metrics_count_what_there_is(admin, api, three):
    Job.objects.filter(state=JobState.QUEUED).update(queued_at=timezone.now() - timedelta(hours=1))
    send(api, factories.procedure(), drawn_video())
    text = factories.with_token(admin).get("/metrics").text
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    found = {(each.name[8:], *each.labels.values()): each.value for each in samples}
    states = ("queued", "running", "failed", "done")
    assert [found["jobs", "analyse", state] for state in states] == [2, 1, 1, 0]
    assert [found["procedures", state] for state in states[:3]] == [2, 1, 1]
    assert 3600 <= found["job_wait_seconds", "analyse"] < 7200
    assert [found["workers", "gpu"], found["workers", "cpu"], found["sweep_up",]] == [1, 0, 0]
    assert 0 < found["disk_free_bytes",] <= found["disk_size_bytes",]
    assert ("Patient" in text, "North" in text) == (False, False)


def test_the_metrics_need_their_token_which_opens_nothing_else(api, monkeypatch):
    def status(token, url="/metrics"):
        return Client().get(url, headers={"Authorization": f"Bearer {token}"}).status_code

    assert (Client().get("/metrics").status_code, status("")) == (401, 401)
    monkeypatch.setattr(environment, "METRICS_TOKEN", "for-prometheus")
    assert [status(token) for token in ("for-prometheus", "for", "", "ü")] == [200, 401, 401, 401]
    assert status("for-prometheus", "/api/v1/procedures/") == 401
    assert api.get("/metrics").status_code == 403
