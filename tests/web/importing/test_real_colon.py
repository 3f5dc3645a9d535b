"""`colonoq import-real-colon`, on an invented download."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from colonoq_web.accounts.models import AccessEntry, Site
from colonoq_web.analysis.models import Job, Mark
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.videos import extraction
from colonoq_web.cli import _app
from colonoq_web.procedures.models import Procedure, Video
from inference.errors import ModelError
from tests.made_features import features_of
from tests.real_colon_download import write_download, write_phases
from tests.recordings import extract


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    return write_download(tmp_path_factory.mktemp("download"))


@pytest.fixture
def root(download, tmp_path, monkeypatch):
    def cheaply(path, encoder, **arguments):
        """Really decoded, but with embeddings that the starter can read."""
        found = extract(path, **arguments)
        made = features_of("G" * len(found.t_s))
        return replace(found, encoder=made.encoder, embedding=made.embedding, cues=made.cues)

    monkeypatch.setattr("colonoq_web.cli.importing.start_django", lambda: None)
    monkeypatch.setattr(extraction, "_loaded_default", lambda: None)
    monkeypatch.setattr(extraction, "extract_features", cheaply)
    return shutil.copytree(download, tmp_path / "download")


def _run(root, *options):
    return CliRunner().invoke(
        _app, ["import-real-colon", str(root), *options], catch_exceptions=False
    )


def _marks(reference):
    marks = ProcedureClock(Procedure.objects.get(reference=reference)).marks()
    return [(mark.kind, mark.start_s, mark.end_s) for mark in marks]


@pytest.mark.slow
def test_one_command_gives_scored_and_marked_procedures(root):
    result = _run(root)
    assert result.exit_code == 0
    assert "2 of the 3 listed videos are at the site REAL-Colon, and 2 of" in result.stdout
    assert "002-001: imported. No withdrawal mark. There is no 002-001.csv" in result.stdout
    assert "names no physicians or dates" in result.stdout
    assert AccessEntry.objects.get().route == "import-real-colon"
    fields = ("age", "sex", "bbps", "polyps", "adenomas", "serrated_lesions", "physician__name")
    assert list(Procedure.objects.order_by("reference").values_list(*fields)) == [
        (72, "male", 7, 3, 1, 1, "REAL-Colon study 001 (not a physician)"),
        (53, "female", None, 0, 0, 0, "REAL-Colon study 002 (not a physician)"),
    ]
    assert _marks("001-001") == [
        ("withdrawal", 2, 11.2),
        ("polyp", 4, 6),
        ("polyp", 8, 8.8),
        ("polyp", 8, 8.8),
        ("treatment", 10, 10.4),
    ]
    score = Procedure.objects.get(reference="001-001").score
    assert (score.withdrawal_source, score.comparable) == ("mark", True)
    assert np.isclose(score.inspection_q_offline / score.q_offline, 6 / 9.2)
    assert all(video.extraction.review_copy.exists() for video in Video.objects.all())


@pytest.mark.slow
def test_repeating_adds_what_has_arrived_and_keeps_what_was_corrected(root, tmp_path):
    for name in ("001-001_annotations", "002-001_frames/002-001_29.0.jpg"):
        shutil.move(root / name, tmp_path)
    for late in (root / "002-001_frames").glob("*_2?.0.jpg"):
        shutil.move(late, tmp_path)
    first = _run(root, "--queue-only")
    assert first.exit_code == 1
    assert "001-001: imported. No polyp marks." in first.stdout
    assert "002-001: skipped. Its frames cover only" in first.stdout
    assert "1 are left to a running ColonoQ" in first.stdout
    Mark.objects.update(start_offset_s=3)

    shutil.move(tmp_path / "001-001_annotations", root)
    for late in tmp_path.glob("*.jpg"):
        shutil.move(late, root / "002-001_frames")
    write_phases(root / "phases/002-001.csv", suffix=".0.jpg")
    for _ in range(2):
        assert _run(root).exit_code == 0
        counts = [model.objects.count() for model in (Site, Procedure, Video, Mark)]
        assert counts == [1, 2, 2, 6]
    assert _marks("001-001")[0] == ("withdrawal", 3, 11.2)
    assert _marks("002-001") == [("withdrawal", 2, 11.2)]
    assert (
        list(Job.objects.exclude(video=None).values_list("state", "attempt")) == [("done", 1)] * 2
    )


@pytest.mark.slow
def test_an_interrupted_or_failed_analysis_is_taken_up_again(root, monkeypatch):
    shutil.rmtree(root / "002-001_frames")
    stops = [KeyboardInterrupt(), ModelError("No weights.")]

    def encoder():
        if stops:
            raise stops.pop(0)

    monkeypatch.setattr(extraction, "_loaded_default", encoder)
    assert _run(root).exit_code == 130
    assert Procedure.objects.get().status == "queued"
    assert "its analysis failed. No weights." in _run(root).stdout
    assert _run(root).exit_code == 0
    assert Procedure.objects.get().status == "scored"


def test_refusals_are_one_line_and_store_nothing(root, tmp_path):
    for folder in root.glob("*_frames"):
        shutil.rmtree(folder)
    for arguments, cause in [
        ((tmp_path,), "no video_info.csv"),
        ((root / "video_info.csv",), "no video_info.csv"),
        ((root,), "SSS-VVV_frames"),
        ((root, "--site", " "), "--site"),
    ]:
        result = _run(*arguments)
        assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
        assert cause in result.stderr
    assert not Site.objects.exists()


def test_a_site_with_procedures_of_its_own_is_refused(root):
    shutil.rmtree(root / "002-001_frames")
    _run(root, "--site", "North", "--queue-only")
    Procedure.objects.update(performed_on="2024-05-01")
    result = _run(root, "--site", "north")
    assert (result.exit_code, "procedures of its own" in result.stderr) == (2, True)
