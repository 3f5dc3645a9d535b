import json
import shutil

import numpy as np
import pytest
import timm
from PIL import Image
from safetensors.torch import save_file

from tests.shared_data import shared
from tests.system.installation import assert_refused


@pytest.fixture
def polyps(tmp_path):
    (tmp_path / "in").mkdir()
    stills = sorted(shared("stills/hyperkvasir/images/polyp").iterdir())[:3]
    return [shutil.copyfile(still, tmp_path / "in" / still.name) for still in stills]


def test_segment_writes_masks_of_each_images_size_and_skips_a_bad_one(fresh, polyps, tmp_path):
    (tmp_path / "in" / "broken.JPG").write_text("no image")
    Image.new("RGB", (30, 20)).save(tmp_path / "in" / "black.png")
    result = fresh.run("segment", "in", "--out", "out")
    assert (result.returncode, "broken.JPG" in result.stderr) == (1, True)
    summary = json.loads((tmp_path / "out" / "segments.json").read_text())
    assert summary["images"]["black.png"] == {"polyp": False, "shares": {}}
    for still in polyps:
        concepts, polyp, overlay = (
            np.asarray(Image.open(tmp_path / "out" / f"{still.stem}.{kind}"))
            for kind in ("concepts.png", "polyp.png", "overlay.jpg")
        )
        truth = np.asarray(Image.open(shared(f"stills/hyperkvasir/masks/{still.stem}.png"))) > 0
        assert concepts.shape == polyp.shape == overlay.shape[:2] == truth.shape
        assert (truth & (polyp > 0)).sum() / (truth | (polyp > 0)).sum() > 0.3
        named = {each["name"] for each in summary["concepts"] if each["value"] in concepts}
        assert named == summary["images"][still.name]["shares"].keys()
    assert not fresh.data.exists()


def test_segment_discovers_concepts_with_another_backbone_and_crops(fresh, polyps, tmp_path):
    name = "vit_tiny_patch16_224"
    save_file(timm.create_model(name).state_dict(), tmp_path / "model.safetensors")
    command = ["segment", "in", "--out", "out", "--encoder", name, "--checkpoint", tmp_path]
    command += ["--segment-features", "crops", "--equalise"]
    assert_refused(fresh.run(*command), "--discover")
    result = fresh.run(*command, "--discover", 2)
    assert result.returncode == 0, result.stderr
    assert len(json.loads((tmp_path / "out" / "segments.json").read_text())["concepts"]) == 2


def test_bad_input_is_refused(fresh, tmp_path):
    (tmp_path / "text.png").write_text("no image")
    (tmp_path / "empty").mkdir()
    assert_refused(fresh.run("segment", "absent", "--out", "out"), "no image or folder")
    assert_refused(fresh.run("segment", "text.png", "--out", "out"), "cannot be read")
    assert_refused(fresh.run("segment", "empty", "--out", "out"), "holds no")
    assert_refused(fresh.run("evaluate", "empty"), "none of HyperKvasir")
    assert not (tmp_path / "out").exists()


def test_evaluate_runs_every_protocol_on_a_few_stills(fresh):
    result = fresh.run("evaluate", shared("stills/hyperkvasir"), "--limit", 4, "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["official_folds"], report["segments"]["images"]) == (True, 8)
    assert report["classes"]["all"]["linear_probe"]["macro_f1"] > 0.3
    for figures in (report["segments"]["segment_probe"], report["patch_probe"]["as_given"]):
        assert 0.1 < figures["mean_iou"] < 1


def test_evaluate_measures_mayo_grades_and_owns_up_to_unofficial_folds(fresh):
    text = fresh.run("evaluate", shared("stills/hyperkvasir-23-sample"), "--limit", 1).stdout
    for expected in (
        "NOT the official folds",
        "not a measurement",
        "Mayo grades 1 to 3: 3 classes",
    ):
        assert expected in text
