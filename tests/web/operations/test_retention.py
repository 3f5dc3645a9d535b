from datetime import timedelta

import pytest
from django.utils import timezone

from colonoq_web import environment
from colonoq_web.accounts.models import AccessEntry
from colonoq_web.analysis import attempts
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Job, JobKind, JobState, Score, SiteCrop
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.operations import retention
from colonoq_web.operations.backups.layout import backup_lock
from colonoq_web.procedures.models import Video
from tests.web import factories
from tests.web.videos import drawn_video, send

LASTING = {"features.safetensors", "frame-3.safetensors", "put here by an admin.jpg"}
PICTURES = {"review.mp4", "layout.jpg", "frame-3.jpg", ".0123456789abcdef.partial.mp4"}


@pytest.fixture
def keep(monkeypatch):
    def apply(originals=None, copies=None):
        monkeypatch.setattr(environment, "KEEP_ORIGINALS_DAYS", originals)
        monkeypatch.setattr(environment, "KEEP_REVIEW_COPIES_DAYS", copies)
        retention.apply_retention()

    return apply


def aged(days, *scripts):
    procedure = factories.procedure(*scripts or ["GGPP"], withdrawal_start_s=0, polyps=0)
    procedure.videos.update(received_at=timezone.now() - timedelta(days=days))
    for video in procedure.videos.all():
        for name in PICTURES | LASTING - {"features.safetensors"}:
            (video.extraction.folder / name).touch()
    return procedure


def files_of(procedure):
    folder = procedure.videos.first().folder
    return {path.name for path in folder.rglob("*") if path.is_file()}


def test_nothing_is_deleted_by_default():
    ancient = aged(10_000)
    retention.apply_retention()
    assert files_of(ancient) == LASTING | PICTURES | {"original"}


def test_each_kind_goes_at_its_own_time_and_the_scores_stay(keep, api):
    young, middle, old = aged(29.9), aged(30.1), aged(90.1)
    before = api.get("/api/v1/procedures/").json()["results"]
    keep(originals=30, copies=90)
    assert files_of(young) == LASTING | PICTURES | {"original"}
    assert files_of(middle) == LASTING | PICTURES
    assert files_of(old) == LASTING
    deleted = AccessEntry.objects.filter(route="sweep", action="deleted").order_by("pk")
    assert [each.procedure_id for each in deleted] == [middle.pk, old.pk, old.pk]
    after = api.get("/api/v1/procedures/").json()["results"]
    assert [each["score"] for each in after] == [each["score"] for each in before]


@pytest.mark.slow
@pytest.mark.parametrize("state", [JobState.QUEUED, JobState.RUNNING, JobState.FAILED])
def test_an_original_that_has_not_been_analysed_is_kept(keep, api, state):
    send(api, factories.procedure(), drawn_video())
    Video.objects.update(received_at=timezone.now() - timedelta(days=400))
    Job.objects.update(state=state)
    keep(originals=1, copies=1)
    assert Video.objects.get().original.read_bytes() == drawn_video()
    assert retention.originals_overdue() == 1


def test_an_original_is_kept_while_its_features_are_unreadable(keep):
    damaged = aged(400)
    damaged.videos.get().extraction.features.write_bytes(b"torn")
    keep(originals=1)
    assert "original" in files_of(damaged)


def test_it_waits_for_a_job_and_for_a_backup_and_takes_later_copies_too(keep):
    procedure = aged(400)
    with backup_lock():
        keep(originals=1, copies=1)
    assert files_of(procedure) == LASTING | PICTURES | {"original"}
    keep(copies=1)
    queue.enqueue(procedure.videos.get(), JobKind.FULL_RATE)
    job = attempts.claim_next(JobKind.FULL_RATE, "test")
    job.folder.mkdir()
    job.full_rate_copy.touch()
    keep(originals=1, copies=1)
    assert files_of(procedure) == LASTING | {"original", "full-rate.mp4"}
    with attempts.finishing(job):
        pass
    keep(originals=1, copies=1)
    assert files_of(procedure) == LASTING


def test_what_needs_the_video_says_that_it_is_gone_and_spares_the_score(keep, pages, manager):
    procedure = aged(400)
    video, address = procedure.videos.get(), procedure.get_absolute_url()
    score = Score.objects.values().get()
    keep(originals=1)
    crop = {"x": 0, "y": 0, "width": 99, "height": 99, "for_site": "on"}
    for answer in (
        pages.get(f"/videos/{video.pk}/crop/"),
        pages.post(f"/videos/{video.pk}/crop/", crop),
        pages.post(f"/videos/{video.pk}/crop/", {"automatic": ""}),
        pages.post(address + "full-rate/", follow=True),
    ):
        assert "The original video is no longer stored" in answer.text
    assert (Score.objects.values().get(), SiteCrop.objects.count()) == (score, 0)
    assert files_of(procedure) == LASTING | PICTURES

    keep(copies=1)
    shown = pages.get(address).text
    assert "The video is gone" in shown
    assert ("<video" in shown, "/pictures/" in shown) == (False, False)
    assert pages.get(f"/videos/{video.pk}/review.mp4").status_code == 404
    assert pages.get(f"/videos/{video.pk}/pictures/1.jpg").status_code == 404
    add_mark(user=manager, procedure=procedure, kind="withdrawal", start_s=0, end_s=2)
    assert 0 < Score.objects.get().q_offline < score["q_offline"]


def test_a_retry_redoes_only_what_it_can_and_never_drops_a_score_for_nothing(keep, pages):
    procedure = aged(400, "GG", "PP")
    first, second = procedure.videos.all()
    Video.objects.filter(pk=second.pk).update(received_at=timezone.now())
    keep(originals=1)
    retry = procedure.get_absolute_url() + "retry/"
    features = first.extraction.features.read_bytes()
    first.extraction.features.unlink()
    assert "no longer stored" in pages.post(retry, follow=True).text
    assert (Score.objects.count(), second.extraction.features.exists()) == (1, True)

    first.extraction.features.write_bytes(features)
    second.extraction.features.unlink()
    pages.post(retry)
    assert [job.video for job in Job.objects.filter(state=JobState.QUEUED)] == [second]
    assert first.extraction.features.exists()
