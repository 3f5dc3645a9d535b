"""Which frames are segmented, and how that keeps out of the score's way."""

from datetime import timedelta

import pytest
from django.utils import timezone

from colonoq_web.analysis import attempts, edits, worker
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import Frame, Job, JobKind, JobState, Sampling
from colonoq_web.analysis.mucosa import frame_selection, segmenting
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.analysis.videos import parts, reanalysis
from colonoq_web.environment import frames_per_withdrawal
from tests.recordings import tissue, write_video
from tests.web import factories
from tests.web.segmented import segment, segmentation_of
from tests.web.videos import stored_files, work_off

SCRIPT = "GGPGOGFG"


class Segmenter:
    """Quick, and does `interruptions[n]` at its nth picture."""

    def __init__(self):
        self.calls, self.interruptions = 0, {}

    def segment(self, picture):
        self.calls += 1
        self.interruptions.get(self.calls, lambda: None)()
        return segmentation_of([0, 1])


@pytest.fixture(autouse=True)
def segmenter(monkeypatch):
    made = Segmenter()
    monkeypatch.setattr(segmenting, "_segmenter", lambda: made)
    monkeypatch.setattr(worker.Lease, "_beat", lambda self: None)
    return made


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    path = tmp_path_factory.mktemp("segmenting") / "video.mp4"
    return write_video(path, lambda t_s: tissue(t_s, (640, 480)), len(SCRIPT), rate=1).read_bytes()


@pytest.fixture
def filmed(footage):
    procedure = factories.procedure(SCRIPT)
    procedure.videos.get().original.write_bytes(footage)
    procedure.videos.get().extraction.review_copy.touch()
    frame_selection.choose_due_frames()
    return procedure


def mucosa(api, procedure):
    return api.get(f"/api/v1/procedures/{procedure.pk}/mucosa/").json()


def times(api, procedure, **like):
    frames = mucosa(api, procedure)["frames"]
    return [frame["t_s"] for frame in frames if like.items() <= frame.items()]


def ask(api, procedure, t_s):
    address = f"/api/v1/procedures/{procedure.pk}/mucosa/frames/"
    return api.post(address, {"t_s": t_s}, "application/json")


def mark_withdrawal(user, procedure, start_s, end_s):
    add_mark(user=user, procedure=procedure, kind="withdrawal", start_s=start_s, end_s=end_s)


def raising(error):
    def fault():
        raise error

    return fault


@pytest.mark.slow
def test_the_clear_frames_are_segmented_and_one_bad_frame_fails_nothing(api, filmed, segmenter):
    assert mucosa(api, filmed)["segmentation"] == "waiting"
    segmenter.interruptions[2] = raising(FloatingPointError())
    work_off(JobKind.SEGMENT)
    seen = mucosa(api, filmed)
    assert (seen["segmentation"], seen["frames_counted"]) == ("done", 4)
    assert times(api, filmed, progress="done") == [0, 3, 5, 7]
    assert times(api, filmed, progress="failed") == [1]
    assert len(list(filmed.videos.get().folder.rglob("*.jpg"))) == 4
    assert sum(concept["share"] for concept in seen["concepts"]) == pytest.approx(1)

    assert ask(api, filmed, 1).status_code == 202
    work_off(JobKind.SEGMENT)
    assert (mucosa(api, filmed)["frames_counted"], segmenter.calls) == (5, 6)


@pytest.mark.slow
def test_it_gives_way_to_a_video_that_arrives_and_then_goes_on(api, filmed, segmenter):
    other = factories.analysed_video(filmed.site, "GG")
    segmenter.interruptions[2] = lambda: queue.enqueue(other, JobKind.ANALYSE)
    work_off(JobKind.SEGMENT)
    assert times(api, filmed, progress="done") == [0, 1]
    assert Job.objects.get(kind=JobKind.SEGMENT).state == JobState.QUEUED
    assert attempts.claim_next(JobKind.ANALYSE, "test").video == other
    work_off(JobKind.SEGMENT)
    assert (mucosa(api, filmed)["frames_counted"], segmenter.calls) == (5, 5)


def test_a_killed_attempt_is_taken_up_where_it_stopped(api, filmed, segmenter):
    segmenter.interruptions[3] = raising(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        work_off(JobKind.SEGMENT)
    Job.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
    attempts.recover_lapsed()
    work_off(JobKind.SEGMENT)
    assert (mucosa(api, filmed)["frames_counted"], segmenter.calls) == (5, 6)


def test_a_failure_leaves_the_score_alone_and_can_be_retried(api, pages, filmed, footage):
    before = api.get(f"/api/v1/procedures/{filmed.pk}/").json()
    filmed.videos.get().original.write_bytes(b"")
    work_off(JobKind.SEGMENT)
    assert mucosa(api, filmed)["segmentation"] == "failed"
    assert api.get(f"/api/v1/procedures/{filmed.pk}/").json() == before
    assert "The file is empty" in pages.get(filmed.get_absolute_url()).text

    filmed.videos.get().original.write_bytes(footage)
    pages.post(f"/procedures/{filmed.pk}/segment/")
    work_off(JobKind.SEGMENT)
    assert (mucosa(api, filmed)["segmentation"], mucosa(api, filmed)["error"]) == ("done", "")


def test_a_new_crop_removes_every_picture_even_in_mid_work(manager, filmed, segmenter, settings):
    video = filmed.videos.get()
    segmenter.interruptions[2] = lambda: reanalysis.set_crop(
        user=manager, video=video, crop=None, for_site=False
    )
    work_off(JobKind.SEGMENT)
    assert not Frame.objects.exists()
    assert not Sampling.objects.exists()
    assert [path for path in stored_files(settings) if path.is_file()] == [video.original]


def test_a_frame_that_is_asked_for_goes_first_and_does_not_move_the_shares(api):
    procedure, earlier = segment(factories.procedure("GGPP", "PGOF")), factories.procedure("GG")
    frame_selection.choose_due_frames()
    before = mucosa(api, procedure)["concepts"]
    assert [ask(api, procedure, t_s).json()["t_s"] for t_s in (4.9, 4, 0.5)] == [4, 4, 0]
    Job.objects.filter(video=procedure.videos.first(), kind=JobKind.SEGMENT).delete()
    assert attempts.claim_next(JobKind.SEGMENT, "test").video.procedure != earlier
    segment(procedure, clusters=[7])
    frame_selection.select_frames(procedure.pk)
    assert times(api, procedure, requested=True, counts=False, progress="done") == [4]
    assert mucosa(api, procedure)["concepts"] == before


@pytest.mark.parametrize(
    ("t_s", "cause"),
    [(1, "outside the body"), (2, "frozen"), (3, "no picture"), (9, "ends at 5.0"), (-1, "t_s")],
)
def test_a_moment_that_may_not_be_shown_is_refused(api, t_s, cause):
    refused = ask(api, factories.procedure("GOFMG"), t_s)
    assert (refused.status_code, cause in refused.json()["detail"]) == (400, True)
    assert not Frame.objects.exists()


def test_frames_follow_the_withdrawal_and_the_order_of_the_parts(api, manager, settings):
    procedure = segment(factories.procedure("G" * 30, "G" * 20))
    assert len(times(api, procedure)) == 16
    mark_withdrawal(manager, procedure, 40, 44)
    assert (mucosa(api, procedure)["concepts"], times(api, procedure)) == ([], [])
    assert times(api, segment(procedure)) == [40, 41, 42, 43]
    assert len([path for path in stored_files(settings) if path.name.startswith("frame-")]) == 8

    order = [video.pk for video in procedure.videos.reverse()]
    parts.reorder_parts(user=manager, procedure=procedure, video_ids=order)
    frame_selection.choose_due_frames()
    assert times(api, procedure, progress="done") == [10, 11, 12, 13]
    add_mark(user=manager, procedure=procedure, kind="polyp", start_s=1, end_s=2)
    assert mucosa(api, procedure)["frames_counted"] == 4

    edits.delete_procedure(user=manager, procedure=procedure)
    assert (stored_files(settings), Frame.objects.count()) == ([], 0)


def test_without_the_video_the_frames_that_there_are_still_serve(api, pages, manager):
    procedure = segment(factories.procedure("GGPGGG"))
    video = procedure.videos.get()
    for path in [video.original, *video.folder.rglob("*.jpg")]:
        path.unlink()
    assert "no longer stored" in ask(api, procedure, 2).json()["detail"]
    for start_s, frames in ((4, 2), (1, 4)):
        mark_withdrawal(manager, procedure, start_s, 6)
        frame_selection.choose_due_frames()
        assert mucosa(api, procedure)["frames_counted"] == frames
    page = pages.get(procedure.get_absolute_url()).text
    assert "The pictures of these frames are no longer stored." in page
    assert "In 4 clear frames" in page
    mark_withdrawal(manager, procedure, 2, 3)
    frame_selection.choose_due_frames()
    assert "original video is no longer stored" in mucosa(api, procedure)["error"]


def test_no_picture_is_made_of_a_video_whose_pictures_have_expired(api, filmed):
    video = filmed.videos.get()
    video.extraction.review_copy.unlink()
    work_off(JobKind.SEGMENT)
    assert (mucosa(api, filmed)["frames_counted"], list(video.folder.rglob("*.jpg"))) == (5, [])


def test_videos_scored_while_it_was_off_are_segmented_later(api, monkeypatch):
    monkeypatch.setenv("COLONOQ_SEGMENTED_FRAMES", "0")
    procedure = factories.procedure("G" * 9)
    frame_selection.choose_due_frames()
    frame_selection.segment_earlier_videos()
    assert mucosa(api, procedure)["segmentation"] == "off"
    assert "turned off" in ask(api, procedure, 1).json()["detail"]
    assert not Job.objects.filter(kind=JobKind.SEGMENT).exists()

    monkeypatch.setenv("COLONOQ_SEGMENTED_FRAMES", "3")
    frame_selection.segment_earlier_videos()
    assert times(api, procedure) == [0, 3, 6]
    monkeypatch.setenv("COLONOQ_SEGMENTED_FRAMES", "many")
    with pytest.raises(SystemExit, match="from 0 to 200"):
        frames_per_withdrawal()


def test_lost_features_hold_up_no_other_procedure(api):
    sound, broken = factories.procedure("GG"), factories.procedure("GG")
    broken.videos.get().extraction.features.unlink()
    frame_selection.choose_due_frames()
    assert "cannot be read" in mucosa(api, broken)["error"]
    assert times(api, sound) == [0, 1]
