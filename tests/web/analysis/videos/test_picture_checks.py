"""What an earlier release stored is not served until it is checked, and nothing else changes."""

import os
from dataclasses import replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from django.db import connection
from django.utils import timezone
from PIL import Image

from colonoq_web import environment
from colonoq_web.analysis import attempts, worker
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Extraction, Frame, Job, JobKind, JobState, Mark, Score
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.analysis.videos import extraction, picture_checks
from colonoq_web.analysis.videos.picture_checks import queue_picture_checks
from colonoq_web.operations.backups.inventory import take_inventory
from colonoq_web.operations.backups.layout import list_files
from colonoq_web.operations.retention import apply_retention
from colonoq_web.procedures.models import Procedure, Video
from inference.features import FieldOfView, load_features, save_features
from inference.pictures import CHECK_VERSION, checks
from tests.recordings import (
    RednessHead,
    ThumbnailEncoder,
    extract,
    on_screen,
    print_on,
    read_video,
    room,
    tissue,
    write_video,
)
from tests.web import factories
from tests.web.segmented import segment
from tests.web.videos import work_off

SECONDS, SIZE = 12, (320, 256)


def plain(t_s):
    return tissue(t_s, SIZE)


def named(t_s):
    return print_on(plain(t_s), (50, 60), height=18) if t_s < 2 else plain(t_s)


def moved(t_s):
    return plain(t_s) if t_s < 8 else on_screen(tissue(t_s, (160, 128)), SIZE, (150, 60))


def glimpsed(t_s):
    return room(t_s, SIZE) if t_s == 2.5 else named(t_s)


@cache
def footage(scene, rate=1, seconds=SECONDS):
    with TemporaryDirectory() as folder:
        return write_video(Path(folder, "a.mp4"), scene, seconds, rate=rate).read_bytes()


@pytest.fixture(autouse=True)
def _no_heartbeat(monkeypatch):
    monkeypatch.setattr(worker.Lease, "_beat", lambda self: None)


def stored_earlier(scene=named):
    """A scored procedure's video, whose original is gone."""
    video = factories.procedure("G" * SECONDS, withdrawal_start_s=0, polyps=0).videos.get()
    video.original.unlink()
    video.extraction.review_copy.write_bytes(footage(scene))
    video.extraction.layout_picture.touch()
    features, box = load_features(video.extraction.features), FieldOfView(0, 0, *SIZE)
    save_features(replace(features, field_of_view=box, stretches=None), video.extraction.features)
    Extraction.objects.filter(video=video).update(pictures_version=0, full_rate_version=0)
    return Video.objects.get(pk=video.pk)


def with_frames(video):
    video.original.touch()
    segment(video.procedure)
    video.original.unlink()
    Frame.objects.filter(second__gte=3).delete()
    for path in video.extraction.folder.glob("frame-*"):
        if not Frame.objects.filter(pk=path.stem.removeprefix("frame-")).exists():
            path.unlink()
    for frame in Frame.objects.all():
        named(frame.second).save(frame.picture, quality=88)
    return list(Frame.objects.order_by("second"))


def check_all():
    queue_picture_checks()
    work_off(JobKind.CHECK_PICTURES)


def has_print(picture):
    return bool((np.asarray(picture).min(axis=2) > 200).any())


def test_a_row_that_older_code_writes_counts_as_unchecked():
    video = factories.analysed_video(factories.site(), "GG")
    Extraction.objects.all().delete()
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO analysis_extraction (video_id, folder_name, field_of_view, copies_pauses) "
            "VALUES (%s, 'analyse-1-1', '{}', '[]')",
            [video.pk],
        )
    assert picture_checks.unchecked_pictures().get().video == video


@pytest.mark.slow
def test_nothing_is_served_until_it_is_checked_and_all_else_stays(pages, api, manager, settings):
    video = stored_earlier()
    add_mark(user=manager, procedure=video.procedure, kind="polyp", start_s=4, end_s=5)
    first, _, third = with_frames(video)
    frame = f"frames/{first.pk}"
    drawn = [f"{frame}/picture.jpg", f"{frame}/overlay.jpg", f"{frame}/segments/0.jpg"]
    routes = [f"/videos/{video.pk}/{end}" for end in ("review.mp4", "pictures/0.jpg", *drawn)]
    half_written = video.extraction.folder / ".0123456789abcdef.partial.jpg"
    named(0).save(half_written)
    os.utime(half_written, (0, 0))

    def all_else():
        rows = [list(model.objects.values()) for model in (Procedure, Video, Score, Mark, Frame)]
        files = list_files(settings.DATA_DIR).keys()
        return rows, take_inventory().files, files, third.picture.read_bytes()

    before, address = all_else(), video.procedure.get_absolute_url()
    assert [pages.get(route).status_code for route in routes] == [409] * 5
    page = pages.get(address).text
    assert "being checked for patient details" in page
    assert not any(tag in page for tag in ("<video", "<img"))
    examples = pages.get("/concepts/named/concepts-1/").text
    assert ("being checked" in examples, "/segments/" in examples) == (True, False)

    check_all()

    assert all_else() == before
    answers = [pages.get(route) for route in routes]
    assert [each.status_code for each in answers] == [200] * 5
    assert all("no-store" in each["Cache-Control"] for each in answers)
    assert "<video" in pages.get(address).text
    assert "/segments/" in pages.get("/concepts/named/concepts-1/").text
    pictures = read_video(video.extraction.review_copy)
    assert [t_s for t_s, _ in pictures] == list(range(SECONDS))
    assert has_print(named(0))
    assert not any(has_print(picture) for _, picture in pictures)
    assert np.abs(pictures[8][1] - np.asarray(plain(8), int)).mean() < 6
    assert not has_print(Image.open(first.picture))
    assert not half_written.exists()
    assert not list(video.folder.glob("check*/*"))
    queue_picture_checks()
    assert not Job.objects.filter(kind=JobKind.CHECK_PICTURES).exclude(state=JobState.DONE)


def test_a_better_check_is_made_again(pages, monkeypatch):
    video = stored_earlier()
    check_all()
    monkeypatch.setattr("colonoq_web.analysis.models.video.CHECK_VERSION", CHECK_VERSION + 1)
    monkeypatch.setattr(picture_checks, "CHECK_VERSION", CHECK_VERSION + 1)
    assert pages.get(f"/videos/{video.pk}/review.mp4").status_code == 409
    check_all()
    assert Extraction.objects.get().pictures_version == CHECK_VERSION + 1


def test_a_waiting_video_has_no_thumbnail_until_then(pages):
    factories.analysed_video(factories.site(), "GG")
    Extraction.objects.update(pictures_version=0)
    page = pages.get("/videos/").text
    assert ("Being checked" in page, "<img" in page) == (True, False)


@pytest.mark.slow
def test_scores_go_first_then_what_was_opened_then_the_newest(pages):
    oldest, older, newest = (stored_earlier() for _ in range(3))
    queue_picture_checks()
    running = attempts.claim_next(JobKind.CHECK_PICTURES, "test")
    assert running.video == newest
    pages.get(oldest.procedure.get_absolute_url())
    worker.run(running)
    assert queue.state_of_attempt(running) == JobState.QUEUED

    queue.enqueue(factories.analysed_video(older.site, "GG"), JobKind.ANALYSE)
    assert attempts.claim_next(JobKind.CHECK_PICTURES, "test") is None
    attempts.claim_next(JobKind.ANALYSE, "test")
    running = attempts.claim_next(JobKind.CHECK_PICTURES, "test")
    assert running.video == oldest
    pages.get(oldest.procedure.get_absolute_url())
    pages.get(older.procedure.get_absolute_url())
    worker.run(running)
    assert queue.state_of_attempt(running) == JobState.DONE


def test_a_worker_that_dies_leaves_it_unserved_and_the_next_one_finishes(pages, monkeypatch):
    video, check = stored_earlier(), checks.check_review_copy

    def check_and_die(*files, **arguments):
        check(*files, **arguments)
        raise SystemExit

    with monkeypatch.context() as patched, pytest.raises(SystemExit):  # noqa: PT012
        patched.setattr(checks, "check_review_copy", check_and_die)
        check_all()
    assert pages.get(f"/videos/{video.pk}/review.mp4").status_code == 409
    Job.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
    attempts.recover_lapsed()
    check_all()
    assert pages.get(f"/videos/{video.pk}/review.mp4").status_code == 200
    assert list(video.folder.glob("*/*.mp4")) == [video.extraction.review_copy]


def test_a_failed_check_says_so_and_shows_nothing(pages):
    video = stored_earlier()
    queue_picture_checks()
    attempts.fail(attempts.claim_next(JobKind.CHECK_PICTURES, "test"), "It broke.")
    page = pages.get(video.procedure.get_absolute_url()).text
    assert ("could not be checked" in page, "It broke." in page) == (True, True)
    assert pages.get(f"/videos/{video.pk}/review.mp4").status_code == 409


def test_retention_does_not_wait_for_it_and_is_not_undone(monkeypatch):
    video, check = stored_earlier(), checks.check_review_copy
    monkeypatch.setattr(environment, "KEEP_REVIEW_COPIES_DAYS", 1e-9)

    def check_while_it_expires(*files, **arguments):
        check(*files, **arguments)
        checked = files[1].read_bytes()
        apply_retention()
        files[1].write_bytes(checked)

    monkeypatch.setattr(checks, "check_review_copy", check_while_it_expires)
    check_all()
    assert Job.objects.get(kind=JobKind.CHECK_PICTURES).state == JobState.DONE
    assert not list(video.folder.glob("*/*.mp4"))


@pytest.mark.parametrize("kept", [0, 20, 2000])
def test_what_is_too_damaged_to_check_becomes_blank(kept):
    video = stored_earlier()
    frame, *_ = with_frames(video)
    for path in (video.extraction.review_copy, frame.picture):
        path.write_bytes(path.read_bytes()[:kept])
    check_all()
    assert [picture.max() for _, picture in read_video(video.extraction.review_copy)] == [0] * 12
    assert not np.asarray(Image.open(frame.picture)).any()


def test_a_sample_that_its_neighbours_overruled_is_blanked():
    video = stored_earlier(plain)
    frames = with_frames(video)
    features = load_features(video.extraction.features)
    features.embedding[2] *= -1
    scores = np.where(features.t_s == 2, 0.3, 4).astype(np.float32)
    cues = {"redness": np.zeros_like(scores), **features.cues}
    features = replace(features, cues=cues, extras={"in_body_score": scores})
    save_features(features, video.extraction.features)
    check_all()
    assert [t for t, each in read_video(video.extraction.review_copy) if each.max() < 20] == [2]
    assert [np.asarray(Image.open(each.picture)).any() for each in frames] == [True, True, False]


@pytest.mark.slow
def test_a_full_rate_copy_is_checked_for_the_room_while_the_review_goes_on(pages, monkeypatch):
    monkeypatch.setattr(extraction, "_loaded_default", ThumbnailEncoder)
    monkeypatch.setattr("inference.pictures.glimpses.load_in_body_head", RednessHead)
    video = stored_earlier()
    save_features(extract(video.extraction.review_copy), video.extraction.features)
    made = Job.objects.create(video=video, kind=JobKind.FULL_RATE, state=JobState.DONE)
    made.folder.mkdir()
    made.full_rate_copy.write_bytes(footage(glimpsed, 10, 4))
    route = f"/videos/{video.pk}/full-rate.mp4"
    assert pages.get(route).status_code == 409
    assert attempts.claim_next(JobKind.CHECK_FULL_RATE, "test") is None
    check_all()
    assert pages.get(route).status_code == 409

    work_off(JobKind.CHECK_FULL_RATE)

    assert pages.get(route).status_code == 200
    pictures = read_video(made.full_rate_copy)[:40]
    assert [t_s for t_s, _ in pictures] == pytest.approx(np.arange(40) / 10)
    assert not any(has_print(picture) for _, picture in pictures)
    assert [pictures[n][1].max() > 20 for n in (19, 25, 31)] == [True, False, True]


def test_the_page_plays_the_review_copy_meanwhile(pages):
    video = stored_earlier()
    Job.objects.create(video=video, kind=JobKind.FULL_RATE, state=JobState.DONE)
    check_all()
    page = pages.get(video.procedure.get_absolute_url()).text
    assert "full-rate copy is being checked" in page
    assert ("review.mp4" in page, "full-rate.mp4" in page) == (True, False)


def test_without_its_original_a_video_whose_layout_changed_is_not_compared():
    changed, steady = stored_earlier(moved), stored_earlier()
    check_all()
    assert Score.objects.get(procedure=steady.procedure).comparable
    score = Score.objects.get(procedure=changed.procedure)
    assert (score.comparable, "moves on the screen" in score.warnings[-1]) == (False, True)


@pytest.mark.slow
def test_with_its_original_it_is_analysed_again_and_keeps_its_marks(manager):
    changed, steady = stored_earlier(moved), stored_earlier()
    for video, scene in ((changed, moved), (steady, named)):
        video.original.write_bytes(footage(scene, 2))
    add_mark(user=manager, procedure=changed.procedure, kind="polyp", start_s=4, end_s=5)
    marks = list(Mark.objects.values())
    Procedure.objects.update(marks_confirmed=True)
    check_all()
    assert Job.objects.get(kind=JobKind.ANALYSE, state=JobState.QUEUED).video == changed
    assert not Score.objects.filter(procedure=changed.procedure).exists()
    assert [path.name for path in changed.folder.rglob("*")] == ["original"]
    assert list(Mark.objects.values()) == marks
    assert Procedure.objects.get(marks_confirmed=True) == steady.procedure
