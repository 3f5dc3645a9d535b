"""No file outlasts its row, and no file is deleted merely because the database lacks a row."""

import os

import pytest
from django.core.files.uploadedfile import TemporaryUploadedFile
from django.db import transaction

from colonoq_web.analysis.edits import delete_procedure
from colonoq_web.analysis.videos import intake, orphan_files
from colonoq_web.importing.staging import StagedTable
from colonoq_web.procedures.models import Video
from colonoq_web.uploads import resumable
from tests.web import factories
from tests.web.videos import drawn_video, send, stored_files


def tidy_much_later(settings):
    for path in settings.FILE_UPLOAD_TEMP_DIR.rglob("*"):
        os.utime(path, (0, 0))
    resumable.tidy_uploads()


@pytest.fixture
def with_files(api, manager):
    procedure = factories.procedure("GG")
    send(api, procedure, drawn_video())
    half = resumable.start_upload(
        user=manager, site=procedure.site, procedure=procedure, name="3", length=9, resume_key=""
    )
    resumable.append(half, offset=0, size=4, blocks=iter([b"half"]))
    return procedure


def test_a_procedure_takes_its_videos_and_unfinished_uploads_with_it(with_files, api, settings):
    assert api.delete(f"/api/v1/procedures/{with_files.pk}/").status_code == 204
    assert stored_files(settings) == []


def test_the_sweep_ends_a_deletion_whose_process_died(with_files, manager, settings, monkeypatch):
    with monkeypatch.context() as dying:
        dying.setattr(transaction, "on_commit", lambda action, **_: None)
        with transaction.atomic():
            delete_procedure(user=manager, procedure=factories.Procedure.objects.get())
            transaction.set_rollback(True)
        for note in settings.FILE_UPLOAD_TEMP_DIR.glob("*.unclaimed"):
            orphan_files.settle_note(note)
        assert [video.original.exists() for video in Video.objects.all()] == [True, True]
        delete_procedure(user=manager, procedure=with_files)
    assert stored_files(settings) != []
    tidy_much_later(settings)
    assert stored_files(settings) == []


@pytest.mark.slow
def test_the_sweep_removes_a_video_that_never_reached_the_database(settings, monkeypatch):
    scratch = settings.FILE_UPLOAD_TEMP_DIR / "colonoq-scratch-abcd1234"
    scratch.mkdir()
    (scratch / "video").write_bytes(drawn_video())
    with monkeypatch.context() as dying:
        dying.setattr(orphan_files, "settle", lambda _: None)
        dying.setattr(Video, "save", lambda _: pytest.exit("killed"))
        with pytest.raises(pytest.exit.Exception):
            intake.receive_video(scratch / "video", name="x", site=factories.site())
    resumable.tidy_uploads()
    assert "original" in [path.name for path in stored_files(settings)]
    tidy_much_later(settings)
    assert stored_files(settings) == []


def test_the_videos_of_another_database_are_left_alone(settings):
    unknown = Video()
    unknown.folder.mkdir(parents=True)
    unknown.original.touch()
    tidy_much_later(settings)
    assert unknown.original.exists()


def test_the_sweep_deletes_only_what_colonoq_made(settings, manager, tmp_path):
    settings.FILE_UPLOAD_TEMP_DIR = tmp_path
    names = ("Patient.mp4", "notes.unclaimed", "a.tus", "import-march.csv", "tmpab12cd34", ".x")
    theirs = {tmp_path / name for name in names}
    for path in theirs:
        path.touch()
    (folder := tmp_path / f"{'0' * 32}.tus").mkdir()
    StagedTable.create(manager, b"reference")
    with TemporaryUploadedFile("Patient.mp4", "", 0, ""), orphan_files.scratch_folder() as own:
        (own / "copy").touch()
        tidy_much_later(settings)
        assert set(tmp_path.iterdir()) == {*theirs, folder}
    folder.rmdir()
