from dataclasses import replace

import pytest
from django.db import connections

from colonoq_web.accounts.models import AccessEntry
from colonoq_web.analysis.fitting.material import training_footage
from colonoq_web.analysis.models import Dismissal
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.analysis.videos import parts
from colonoq_web.cli import train
from colonoq_web.procedures.models import Video
from inference.encoders.folder import read_encoder_folder
from inference.features import FieldOfView, load_features, save_features
from inference.training.self_supervised.gathering import polyp_seconds
from tests.recordings import SIZE
from tests.web import factories
from tests.web.videos import drawn_video


def _left_out(video):
    return polyp_seconds(video, load_features(video.features)).nonzero()[0].tolist()


def test_marks_fall_on_each_parts_own_clock(manager):
    procedure = factories.procedure("G" * 20, "G" * 20)
    for kind, start_s, end_s in (("withdrawal", 1, 39), ("polyp", 18, 22.5), ("treatment", 30, 32)):
        add_mark(user=manager, procedure=procedure, kind=kind, start_s=start_s, end_s=end_s)
    Dismissal.objects.create(video=procedure.videos.last(), start_offset_s=4, end_offset_s=6)
    first, second = training_footage()
    assert (_left_out(first), _left_out(second)) == ([18, 19], [0, 1, 2, 10, 11])
    assert (first.dismissed, second.dismissed) == ((), ((4, 6),))


def test_only_stored_analysed_videos_of_procedures_count_and_a_copy_once():
    kept, copy, deleted, unanalysed = factories.procedure(*["GGG"] * 4).videos.all()
    factories.analysed_video(factories.site(), "GGG")
    Video.objects.filter(pk=copy.pk).update(fingerprint=kept.fingerprint)
    deleted.original.unlink()
    unanalysed.extraction.delete()
    assert [video.path for video in training_footage()] == [kept.original]


@pytest.mark.slow
def test_the_installation_is_trained_on_without_its_polyps(manager, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(train, "start_django", lambda: None)
    monkeypatch.setattr(connections, "close_all", lambda: None)
    options = {"steps": 1, "batch_size": 4, "encoder": "test_resnet", "picture_size": 32}
    with pytest.raises(SystemExit, match="2"):
        train.simclr("installation", tmp_path / "ours", **options)
    assert "no video" in capsys.readouterr().err
    assert not list((tmp_path / "ours").iterdir())

    procedure = factories.procedure()
    crop = FieldOfView(0, 0, *SIZE)
    video = factories.analysed_video(procedure.site, "OGGGGGGG")
    features = replace(load_features(video.extraction.features), field_of_view=crop)
    save_features(features, video.extraction.features)
    video.original.write_bytes(drawn_video(seconds=8))
    parts.attach(video, procedure)
    add_mark(user=manager, procedure=procedure, kind="polyp", start_s=3, end_s=5)
    train.simclr("installation", tmp_path / "ours", **options)
    assert read_encoder_folder(tmp_path / "ours").training["frames"] == 5
    entry = AccessEntry.objects.get(route="train")
    assert (entry.action, entry.detail.split("; ")[1]) == (
        "exported",
        f"1 procedure: {procedure.pk}",
    )
