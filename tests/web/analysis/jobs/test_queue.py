"""A job's life, with the worker's real code and the real encoder."""

from datetime import timedelta

import pytest
from django.utils import timezone

from colonoq_web.analysis import attempts, worker
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Extraction, Job, JobKind, JobState, SiteCrop
from colonoq_web.celery import app
from tests.recordings import tissue, write_video
from tests.shared_data import shared
from tests.web import factories
from tests.web.videos import drawn_video, send, work_off


@pytest.fixture(autouse=True)
def _no_lease_thread(monkeypatch):
    """Its own connection could not see this test's transaction. tests/system has the real one."""
    monkeypatch.setattr(worker.Lease, "_beat", lambda self: None)


@pytest.fixture
def clip():
    return shared("clips/polyp-appears.mp4").read_bytes()


@pytest.fixture
def queued(api, clip):
    procedure = factories.procedure(withdrawal_start_s=1)
    send(api, procedure, clip)
    return procedure


def state(api, procedure):
    return api.get(f"/api/v1/procedures/{procedure.pk}/").json()


def lapse():
    Job.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
    attempts.recover_lapsed()


def test_a_job_is_claimed_once_and_kept_while_its_lease_is_renewed(api, queued):
    job = attempts.claim_next(JobKind.ANALYSE, "first")
    assert attempts.claim_next(JobKind.ANALYSE, "second") is None
    assert queue.renew(job, 0.5)
    attempts.recover_lapsed()
    assert state(api, queued)["status"] == "running"


@pytest.mark.slow
def test_a_lapsed_attempt_can_neither_finish_nor_fail_its_successor(api, queued):
    stale = attempts.claim_next(JobKind.ANALYSE, "slow")
    lapse()
    work_off()
    scored = state(api, queued)
    worker.run(stale)
    attempts.fail(stale, "Too late.")
    assert not queue.renew(stale, 0.9)
    assert scored["status"] == "scored"
    assert state(api, queued) | {"updated_at": None} == scored | {"updated_at": None}
    kept = {path.name for path in queued.videos.get().folder.iterdir()}
    assert kept == {"original", Extraction.objects.get().folder_name}


def test_the_third_lapse_fails_visibly_and_a_retry_starts_afresh(api, pages, queued):
    for expected in ("queued", "queued", "failed"):
        attempts.claim_next(JobKind.ANALYSE, "doomed")
        lapse()
        assert state(api, queued)["status"] == expected
    assert "The worker stopped 3 times" in pages.get(queued.get_absolute_url()).text
    pages.post(f"/procedures/{queued.pk}/retry/")
    assert (state(api, queued)["status"], Job.objects.get().lapses) == ("queued", 0)


def test_stopping_the_server_on_purpose_never_fails_a_job(api, queued):
    for _ in range(4):
        attempts.claim_next(JobKind.ANALYSE, "mine")
        attempts.release("mine")
    assert (state(api, queued)["status"], Job.objects.get().lapses) == ("queued", 0)


@pytest.mark.slow
def test_an_upload_is_safe_while_the_broker_is_down(api, monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(app, "send_task", refuse)
    assert send(api, factories.procedure(), drawn_video()).status_code == 201
    sent = []
    monkeypatch.setattr(app, "send_task", lambda _, queue, **__: sent.append(queue))
    queue.wake_for_waiting()
    assert sent == ["gpu"]


@pytest.mark.slow
def test_footage_with_no_colon_gets_no_score(api, tmp_path):
    procedure = factories.procedure()
    still = write_video(tmp_path / "still.mp4", lambda _: tissue(0), seconds=4)
    send(api, procedure, still.read_bytes())
    work_off()
    found = state(api, procedure)
    assert (found["status"], found["score"]) == ("failed", None)
    assert "No moving picture of a colon" in found["error"]


@pytest.mark.slow
def test_there_is_no_score_while_a_part_is_unanalysed(api):
    procedure = factories.procedure("GGG")
    send(api, procedure, drawn_video(), "second part.mp4")
    assert (state(api, procedure)["status"], state(api, procedure)["score"]) == ("queued", None)


@pytest.mark.slow
def test_a_new_crop_removes_the_old_copies_at_once_and_serves_the_site(api, pages, queued, clip):
    work_off()
    old, video = Extraction.objects.get(), queued.videos.get()
    partial = pages.get(f"/videos/{video.pk}/review.mp4", headers={"Range": "bytes=4-7"})
    assert (partial.status_code, partial.getvalue()) == (206, b"ftyp")
    crop = {"x": 40, "y": 20, "width": 320, "height": 300}
    assert "must lie within" in pages.post(f"/videos/{video.pk}/crop/", {**crop, "x": 9000}).text
    pages.post(f"/videos/{video.pk}/crop/", {**crop, "for_site": "on"})
    assert not old.folder.exists()
    send(api, factories.procedure(), clip + b"another")
    work_off()
    assert [each.field_of_view for each in Extraction.objects.all()] == [crop, crop]
    pages.post(f"/videos/{video.pk}/crop/", {"automatic": ""})
    assert (SiteCrop.objects.count(), video.jobs.get().crop) == (0, None)


@pytest.mark.slow
def test_a_full_rate_copy_waits_for_every_score(api, pages):
    watched = factories.procedure("GG")
    send(api, factories.procedure(), drawn_video())
    pages.post(f"/procedures/{watched.pk}/full-rate/")
    assert attempts.claim_next(JobKind.FULL_RATE, "test") is None
    Job.objects.filter(kind=JobKind.ANALYSE).update(state=JobState.DONE)
    assert attempts.claim_next(JobKind.FULL_RATE, "test").video == watched.videos.get()
