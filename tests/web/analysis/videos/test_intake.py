import os
from types import SimpleNamespace

import pytest

from colonoq_web import environment
from colonoq_web.analysis import edits
from colonoq_web.analysis.models import Score
from colonoq_web.analysis.scoring.rescoring import rescore_holders_of
from colonoq_web.analysis.videos import intake, parts
from colonoq_web.procedures.models import Video
from tests.web import factories
from tests.web.videos import drawn_video, send, stored_files


def names(procedure):
    return list(procedure.videos.values_list("name", flat=True))


@pytest.mark.slow
def test_a_video_is_stored_whole_under_a_name_of_our_own_and_queued(api):
    procedure = factories.procedure()
    assert send(api, procedure, drawn_video(), "Patient Name.mp4").status_code == 201
    video = procedure.videos.get()
    assert video.original.read_bytes() == drawn_video()
    assert "Patient" not in str(video.original)
    assert video.folder.stat().st_mode & 0o077 == 0
    assert api.get(f"/api/v1/procedures/{procedure.pk}/").json()["status"] == "queued"
    assert send(api, procedure, drawn_video(), "again.mp4").status_code == 200
    assert names(procedure) == ["Patient Name.mp4"]


@pytest.mark.slow
@pytest.mark.parametrize("content", [b"", b"Procedure report\n", b"#EXTM3U\n#EXTINF:2,\na.mp4\n"])
def test_a_refused_file_leaves_nothing(api, settings, content):
    response = send(api, factories.procedure(), content)
    assert response.status_code == 400
    assert len(response.json()["detail"]) > 20
    assert (Video.objects.count(), stored_files(settings)) == (0, [])


@pytest.mark.parametrize(("limit", "code"), [("MAX_VIDEO_BYTES", 413), ("MIN_FREE_BYTES", 507)])
def test_too_large_a_file_or_too_little_disk_is_refused(api, settings, monkeypatch, limit, code):
    monkeypatch.setattr(environment, limit, 100 if code == 413 else 10**18)
    assert send(api, factories.procedure(), drawn_video()).status_code == code
    assert stored_files(settings) == []


def test_too_long_a_video_is_refused_at_upload(api, monkeypatch):
    monkeypatch.setenv("COLONOQ_MAX_VIDEO_HOURS", str(1 / 3600))
    response = send(api, factories.procedure(), drawn_video(seconds=8))
    assert (response.status_code, "limit" in response.json()["detail"]) == (400, True)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["kill -SEGV $$", "exec sleep 60"])
def test_a_decoder_that_crashes_or_hangs_refuses_that_file_alone(api, monkeypatch, tmp_path, fault):
    broken = tmp_path / "python"
    broken.write_text(f"#!/bin/sh\n{fault}\n")
    broken.chmod(0o700)
    monkeypatch.setattr(intake, "sys", SimpleNamespace(executable=str(broken)))
    monkeypatch.setattr(intake, "_PATIENCE_S", 0.5)
    assert "could not cope" in send(api, factories.procedure(), drawn_video()).json()["detail"]


def attach(procedure, *file_names):
    for name in file_names:
        parts.attach(factories.analysed_video(procedure.site, "GG", name), procedure)


def test_numbered_parts_take_their_natural_order_until_someone_changes_it(manager):
    procedure = factories.procedure()
    attach(procedure, "VID_10.mp4", "VID_11.MP4", "VID_9.mp4")
    assert names(procedure) == ["VID_9.mp4", "VID_10.mp4", "VID_11.MP4"]
    backwards = [video.pk for video in procedure.videos.reverse()]
    parts.reorder_parts(user=manager, procedure=procedure, video_ids=backwards)
    attach(procedure, "VID_8.mp4")
    assert names(procedure) == ["VID_11.MP4", "VID_10.mp4", "VID_9.mp4", "VID_8.mp4"]


def test_any_other_video_is_the_next_part():
    procedure = factories.procedure()
    attach(procedure, "insertion.mp4", "cecum.mp4")
    assert names(procedure) == ["insertion.mp4", "cecum.mp4"]


def test_one_video_in_two_procedures_counts_once_until_the_first_is_deleted(manager):
    first, second = (factories.procedure("GGG", withdrawal_start_s=0) for _ in range(2))
    Video.objects.update(fingerprint="same")
    rescore_holders_of(["same"])
    assert list(Score.objects.order_by("pk").values_list("comparable", flat=True)) == [True, False]
    assert "counted there only" in Score.objects.get(procedure=second).warnings[0]
    edits.delete_procedure(user=manager, procedure=first)
    assert Score.objects.get().comparable


@pytest.mark.slow
def test_files_that_differ_between_the_sampled_pieces_are_not_the_same(settings, monkeypatch):
    monkeypatch.setattr(intake, "_PIECES", 1)
    monkeypatch.setattr(intake, "_PIECE_BYTES", 64)
    new = []
    for tail in (b"a", b"b", b"b", b"a"):
        path = settings.FILE_UPLOAD_TEMP_DIR / os.urandom(4).hex()
        path.write_bytes(drawn_video() + tail)
        new.append(intake.receive_video(path, name="v.mp4", site=factories.site())[1])
    assert new == [True, True, False, False]
