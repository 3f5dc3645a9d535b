"""A backup expects every kind of file that ColonoQ keeps, and none that retention has deleted."""

import uuid

from django.utils import timezone

from colonoq_web.analysis.models import JobKind, JobState, StoredConceptSet, Timing
from colonoq_web.operations.backups.inventory import take_inventory
from colonoq_web.operations.backups.layout import list_files
from colonoq_web.operations.retention import apply_retention
from tests.web import factories
from tests.web.segmented import segment


def named():
    return take_inventory().files


def test_a_videos_files_are_named_until_retention_deletes_them(settings, monkeypatch):
    def stored():
        return {name for name in list_files(settings.DATA_DIR) if name.startswith("videos/")}

    def add_full_rate_copy():
        done = {"state": JobState.DONE, "queued_at": timezone.now()}
        job, _ = video.jobs.update_or_create(kind=JobKind.FULL_RATE, defaults=done)
        job.folder.mkdir(exist_ok=True)
        job.full_rate_copy.touch()

    video = segment(factories.procedure("G" * 9, withdrawal_start_s=0)).videos.get()
    video.extraction.review_copy.touch()
    video.extraction.layout_picture.touch()
    add_full_rate_copy()
    assert named() == stored()
    assert any("/frame-" in name for name in stored())
    for kind in ("REVIEW_COPIES", "ORIGINALS"):
        monkeypatch.setattr(f"colonoq_web.environment.KEEP_{kind}_DAYS", 1e-9)
        apply_retention()
        assert named() == stored()
        add_full_rate_copy()  # which is made after the pictures have gone
        assert named() == stored()


def test_so_is_what_was_fitted():
    StoredConceptSet.objects.create(name="starter", cluster_names=[])
    key = StoredConceptSet.objects.create(name="own", key=uuid.uuid4(), cluster_names=[]).key
    errors = {"median_error_s": 1, "p90_error_s": 1, "limit_s": 1}
    Timing.objects.create(procedures=1, procedures_with_insertion=1, folder_name="t", **errors)
    folders = (f"concepts/{key.hex}", "timing/t")
    assert named() == {f"{at}/model.{kind}" for at in folders for kind in ("json", "safetensors")}
