"""Work waits for a data folder that is out of reach or full, and concludes nothing meanwhile."""

import errno
import os
import shutil
from contextlib import contextmanager

import pytest
from django.db import OperationalError
from django.test import Client

from colonoq_web.analysis import attempts, worker
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Job, JobKind, JobState, Sampling, SamplingState
from colonoq_web.analysis.models.job import CHECKS
from colonoq_web.analysis.mucosa import frame_selection
from colonoq_web.analysis.outages import PassingError, StorageOutageError
from colonoq_web.analysis.videos.intake import probe_apart
from colonoq_web.operations.backups import inventory
from colonoq_web.operations.models import Expiry
from colonoq_web.operations.sweep import Sweep
from inference.video.container import JoinedRanges
from tests.shared_data import shared
from tests.web import factories
from tests.web.videos import drawn_video, send, work_off


@pytest.fixture(autouse=True)
def _no_lease_thread(monkeypatch):
    monkeypatch.setattr(worker.Lease, "_beat", lambda self: None)


@pytest.fixture
def unmounted(settings, tmp_path):
    @contextmanager
    def for_a_while():
        videos = settings.DATA_DIR / "videos"
        shutil.move(videos, tmp_path / "volume")
        videos.mkdir()
        try:
            yield
        finally:
            videos.rmdir()  # which also shows that nothing was written under the mount point
            shutil.move(tmp_path / "volume", videos)

    return for_a_while


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def status_of(procedure):
    procedure.refresh_from_db()
    return procedure.status


def without_pause():
    Job.objects.update(not_before=None)


@pytest.mark.slow
@pytest.mark.parametrize("kind", JobKind.values)
def test_no_job_starts_or_fails_while_the_volume_is_away(kind, unmounted):
    video = factories.procedure("GG").videos.get()
    if kind in (JobKind.ANALYSE, JobKind.EMBED, JobKind.FULL_RATE, JobKind.SEGMENT, *CHECKS):
        queue.enqueue(video, kind)
    else:
        queue.enqueue_task(kind)
    job = attempts.claim_next(kind, "test")
    with unmounted():
        worker.run(job)
        assert attempts.claim_next(kind, "test") is None
    job.refresh_from_db()
    assert (job.state, job.lapses, "mounted" in job.error) == (JobState.QUEUED, 0, True)
    assert attempts.claim_next(kind, "test") == job


@pytest.mark.slow
def test_a_read_error_inside_a_video_neither_fails_nor_shortens_it(api, admin, monkeypatch):
    content = shared("clips/polyp-appears.mp4").read_bytes()
    procedure, read = factories.procedure(), JoinedRanges.read

    def read_but_the_middle(self, size):
        if 0.4 < self.tell() / len(content) < 0.6:
            failing(errno.EIO)()
        return read(self, size)

    send(api, procedure, content)
    with monkeypatch.context() as faulty:
        faulty.setattr(JoinedRanges, "read", read_but_the_middle)
        work_off()
    assert status_of(procedure) == "queued"
    assert "Input/output error" in factories.signed_in(admin).get("/admin/jobs/").text
    without_pause()
    work_off()
    assert status_of(procedure) == "scored"


@pytest.mark.slow
@pytest.mark.parametrize(("number", "end"), [(errno.EIO, "failed"), (errno.ENOSPC, "queued")])
def test_a_fault_of_one_job_lets_others_by_and_only_room_is_awaited_for_ever(
    api, monkeypatch, number, end
):
    procedure, other = factories.procedure(), factories.procedure()
    send(api, procedure, drawn_video())
    monkeypatch.setitem(worker._STEPS, JobKind.ANALYSE, failing(number))
    for _ in range(12):
        without_pause()
        work_off()
    assert status_of(procedure) == end
    assert [path.name for path in procedure.videos.get().folder.iterdir()] == ["original"]
    send(api, other, drawn_video(seed=1))
    assert attempts.claim_next(JobKind.ANALYSE, "test").video == other.videos.get()


@pytest.mark.slow
def test_one_videos_lost_files_are_no_outage(api):
    factories.procedure("GG")
    send(api, procedure := factories.procedure(), drawn_video())
    shutil.rmtree(procedure.videos.get().folder)
    work_off()
    assert (status_of(procedure), "no longer stored" in procedure.error) == ("failed", True)


def test_the_sweep_concludes_nothing_while_the_volume_is_away(unmounted, monkeypatch):
    monkeypatch.setattr("colonoq_web.environment.KEEP_REVIEW_COPIES_DAYS", 1e-9)
    procedure = factories.procedure("GG")
    factories.analysed_video(procedure.site, "PP")
    queue.enqueue_task(JobKind.FIT)
    attempts.claim_next(JobKind.FIT, "silent")
    Job.objects.update(lease_until="2020-01-01T00:00Z")
    sweep = Sweep()
    with unmounted():
        sweep.turn()
        with pytest.raises(StorageOutageError):
            frame_selection.select_frames(procedure.pk)
    assert (Sampling.objects.get().state, Expiry.objects.exists()) == (SamplingState.DUE, False)
    sweep.turn()
    assert (Sampling.objects.get().error, Expiry.objects.exists()) == ("", True)
    assert queue.task_of(JobKind.FIT).lapses == 0


def test_a_mark_made_while_the_volume_is_away_is_scored_afterwards(api, pages, unmounted):
    procedure = factories.procedure("G" * 20)
    mark = {"kind": "withdrawal", "start_s": 2, "end_s": 12}
    pages.raise_request_exception = False
    with unmounted():
        page = pages.get(procedure.get_absolute_url())
        assert (page.status_code, "mounted" in page.text) == (503, True)
        assert api.post(f"/api/v1/procedures/{procedure.pk}/marks/", mark).status_code == 201
        Sweep().turn()
        assert status_of(procedure) == "queued"
    Sweep().turn()
    assert (status_of(procedure), procedure.score.withdrawal_s) == ("scored", 10)


@pytest.mark.slow
def test_no_video_is_taken_or_discarded_while_the_volume_is_away(api, unmounted, tmp_path):
    procedure = factories.procedure("GG")
    with unmounted():
        refused, health = send(api, procedure, drawn_video()), Client().get("/healthz")
    assert (refused.status_code, health.status_code) == (503, 503)
    assert "mounted" in refused.json()["detail"]
    with pytest.raises(PassingError):
        probe_apart(tmp_path / "went with the volume")


def test_no_video_is_deleted_while_the_volume_is_away(api, unmounted):
    procedure = factories.procedure("GG")
    with unmounted():
        assert api.delete(f"/api/v1/procedures/{procedure.pk}/").status_code == 503
    assert procedure.videos.get().original.exists()


def test_giving_up_every_video_ends_the_outage(settings):
    factories.procedure("GG")
    shutil.rmtree(settings.DATA_DIR / "videos")
    assert Client().get("/healthz").status_code == 503
    inventory.give_up(inventory.missing_files())
    assert Client().get("/healthz").status_code == 200


@pytest.mark.parametrize(
    ("write", "path"),
    [
        ("colonoq_web.accounts.models.Site.save", "/admin/sites/new/"),
        ("django.contrib.sessions.models.Session.save", "/admin/sites/new/"),
        ("colonoq_web.accounts.models.Site.save", "/api/v1/procedures/"),
    ],
)
def test_pages_and_the_api_name_a_full_database(admin, monkeypatch, write, path):
    def full(*_, **__):
        raise OperationalError("database or disk is full")

    client = factories.signed_in(admin)
    client.raise_request_exception = False
    monkeypatch.setattr(write, full)
    procedure = {"reference": "1", "site": "N", "physician": "A", "performed_on": "2026-03-02"}
    response = client.post(path, procedure if "api" in path else {"name": "N"})
    assert (response.status_code, "disk is full" in response.text) == (503, True)
