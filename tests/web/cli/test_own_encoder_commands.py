"""From `colonoq train`, through `colonoq fit --encoder`, to a scored clip; and its other uses."""

import json
import shutil
from importlib import import_module

import pytest
import timm
import torch
from safetensors.torch import save_file
from typer.testing import CliRunner

from colonoq_web.accounts.models import AccessEntry
from colonoq_web.analysis.models import Job, JobKind, Score, StoredEncoder
from colonoq_web.cli import _app
from inference.encoders.folder import read_encoder_folder
from inference.quality.model import save_model
from inference.segmentation.concepts import load_concepts
from tests.made_encoders import made_encoder
from tests.recordings import tissue
from tests.shared_data import shared
from tests.web.filmed_unit import filmed, filmed_unit, model_on
from tests.web.videos import drawn_video

pytestmark = [
    pytest.mark.usefixtures("quick_fits"),
    pytest.mark.one_database,  # test_own_encoders.py runs the same queries.
]


@pytest.fixture(autouse=True)
def _django_is_running(monkeypatch):
    monkeypatch.setattr(import_module("colonoq_web.cli.fit"), "start_django", lambda: None)


def colonoq(*arguments):
    return CliRunner().invoke(_app, list(map(str, arguments)), catch_exceptions=False)


def succeed(*arguments):
    result = colonoq(*arguments)
    assert result.exit_code == 0, result.stderr
    return result


def assert_refused(result, cause):
    assert (result.exit_code, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    assert cause in line


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    """Two steps of SimCLR on a tiny ResNet, and of DINO on a tiny transformer."""
    folder = tmp_path_factory.mktemp("training")
    frames = folder / "frames"
    frames.mkdir()
    for second in range(8):
        tissue(second).save(frames / f"{second}.png")
    torch.manual_seed(0)
    save_file(timm.create_model("test_vit").state_dict(), folder / "model.safetensors")
    tiny = ["--steps", 2, "--batch-size", 4, "--picture-size", 32, "--workers", 0, "--keep-all"]
    starts = {"simclr": ["test_resnet"], "dino": ["test_vit", "--weights", folder]}
    for method, start in starts.items():
        succeed("train", method, frames, "--out", folder / method, *tiny, "--encoder", *start)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("method", ["simclr", "dino"])
def test_a_trained_encoder_is_adopted_and_scores_a_clip(method, encoders, admin, tmp_path):
    trained, clip = shutil.copytree(encoders / method, tmp_path / method), tmp_path / "clip.mp4"
    gone = filmed_unit(admin, 11)[0]
    gone.videos.get().original.unlink()
    fitting = succeed("fit", "--encoder", trained, "--activate", "--json")
    fitted = json.loads(fitting.stdout)
    assert fitted["encoder"]["name"].startswith(method)
    assert (fitted["active"], fitted["rescored"], fitted["not_rescored"]) == (True, 10, 1)
    assert [each["id"] for each in fitted["video_gone"]] == [gone.pk]
    assert gone.reference in fitting.stderr
    assert Score.objects.filter(model=fitted["model"]).count() == 10

    shutil.rmtree(trained)  # The installation has its own copy.
    clip.write_bytes(drawn_video(seconds=6))
    scored = json.loads(succeed("analyze", clip, "--model", fitted["folder"], "--json").stdout)
    assert (scored["model"], len(scored["timeline"]["q"])) == (fitted["model"], 6)
    assert 0 < scored["mean_q"] < 0.5  # Polyps followed blue pictures, and this clip is pink.


@pytest.mark.slow
def test_evaluate_takes_either_encoder_and_segment_the_transformer(encoders, tmp_path):
    # The patch probe takes a minute to fit, and reads the same patches as the segments do.
    parts = {"simclr": [], "dino": ["--only", "classes", "--only", "segments"]}
    for method, only in parts.items():
        trial = ["--encoder", encoders / method, "--limit", 4, "--json", *only]
        report = json.loads(succeed("evaluate", shared("stills/hyperkvasir"), *trial).stdout)
        assert report["encoder"] == str(read_encoder_folder(encoders / method).id)
        assert (report["classes"]["all"]["images"], "segments" in report) == (40, bool(only))
    segment = ["segment", encoders / "frames", "--out", tmp_path, "--encoder"]
    assert_refused(colonoq(*segment, encoders / "simclr"), "not a plain vision transformer")
    succeed(*segment, encoders / "dino")
    concepts, dino = load_concepts(tmp_path / "concepts"), read_encoder_folder(encoders / "dino")
    assert concepts.encoder.weights_sha256 == dino.id.weights_sha256
    assert len(list(tmp_path.glob("*.concepts.png"))) == 8


def test_a_dry_run_lists_and_changes_nothing(tmp_path):
    _, gone = filmed("GGPP"), filmed("GGPP")
    gone.videos.get().original.unlink()
    made_encoder(tmp_path)
    listed = succeed("fit", "--encoder", tmp_path, "--embed-only", "--dry-run").stdout
    assert f"North  {gone.reference}\nVideos to embed with simclr-test_resnet" in listed
    assert AccessEntry.objects.get(action="exported").detail.endswith(f"1 procedure: {gone.pk}")
    assert_refused(colonoq("fit", "--encoder", tmp_path), "Too few marks")
    assert_refused(colonoq("fit", "--encoder", tmp_path / "absent"), "cannot be read")
    assert_refused(colonoq("fit", "--dry-run"), "go with --encoder")
    assert not StoredEncoder.objects.exists()
    assert not Job.objects.exclude(kind=JobKind.ANALYSE).exists()
    assert "embedded 1 of 1 videos" in succeed("fit", "--encoder", tmp_path, "--embed-only").stdout
    assert AccessEntry.objects.get(action="changed").route == "fit"


@pytest.mark.slow
def test_analyze_and_live_agree_and_need_the_models_own_encoder(tmp_path):
    own, other = (made_encoder(tmp_path / str(seed), seed=seed) for seed in (7, 8))
    model, clip = tmp_path / "model", tmp_path / "clip.mp4"
    save_model(model_on(own.id, own.width), model)
    clip.write_bytes(drawn_video(seconds=6))
    for command in ("analyze", "live"):
        assert_refused(colonoq(command, clip, "--model", model), "Name its folder with --encoder")
        for wrong in (["--model", model, "--encoder", other.path], ["--encoder", own.path]):
            assert_refused(colonoq(command, clip, *wrong), "the encoder that it was fitted on")
    given = [clip, "--model", model, "--encoder", own.path, "--json"]
    offline = json.loads(succeed("analyze", *given).stdout)["timeline"]["q"]
    lines = succeed("live", *given, "--speed", 0).stdout.splitlines()
    assert [json.loads(line)["q"] for line in lines] == pytest.approx(offline, abs=5e-3)
    assert min(offline) > 0
