import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from inference.encoders import devices
from inference.encoders.folder import names_a_folder, read_encoder_folder
from inference.encoders.loading import DEFAULT_ENCODER, load_encoder, load_patch_encoder
from inference.encoders.torch_backbones import build_backbone
from inference.errors import ModelError
from tests.made_encoders import made_encoder
from tests.shared_data import ROOT

PICTURES = np.random.default_rng(0).integers(0, 256, (3, 64, 64, 3), np.uint8)


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_a_folder_embeds_as_the_model_that_was_saved(architecture, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "choose_precision", lambda device: torch.float32)
    folder = made_encoder(tmp_path, architecture)
    torch.manual_seed(0)
    model = build_backbone(architecture, 64).eval()
    pixels = torch.tensor((PICTURES / 255 - folder.mean) / folder.std).float().permute(0, 3, 1, 2)
    expected = torch.nn.functional.normalize(model(pixels)).detach()
    for name in (tmp_path, str(tmp_path)):
        encoder = load_encoder(name, device="cpu")
        assert (encoder.id, encoder.size) == (folder.id, 64)
        np.testing.assert_allclose(encoder.embed(PICTURES), expected, atol=1e-5)
    assert expected.shape[1] == folder.width


def test_the_identity_follows_the_weights_and_the_picture_size(tmp_path):
    first, same, smaller, other = (
        made_encoder(tmp_path / str(index), picture_size=size, seed=seed).id
        for index, (size, seed) in enumerate([(64, 0), (64, 0), (32, 0), (64, 1)])
    )
    assert first == same
    assert len({first, smaller, other}) == 3
    assert first.name == "simclr-test_resnet"


def test_only_a_transformer_gives_patches(tmp_path):
    vit = made_encoder(tmp_path / "vit", "test_vit", picture_size=32)
    encoder = load_patch_encoder(vit.path)
    assert encoder.id == vit.id
    assert encoder.patches(PICTURES).shape == (3, 4, 4, encoder.width)
    with pytest.raises(ModelError, match="test_resnet is not a plain vision transformer"):
        load_patch_encoder(made_encoder(tmp_path / "resnet").path)


@pytest.mark.parametrize(
    ("edit", "refusal"),
    [
        ({"format_version": 2}, "newer ColonoQ"),
        ({"format_version": None}, "cannot be read"),
        ({"weights_sha256": "0" * 64}, "damaged"),
        ({"picture_size": 224}, "edited"),
        ({"training": 3}, "cannot be read"),
    ],
)
def test_a_changed_description_is_refused(edit, refusal, tmp_path):
    made_encoder(tmp_path)
    path = tmp_path / "encoder.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))
    with pytest.raises(ModelError, match=refusal):
        load_encoder(tmp_path)


@pytest.mark.parametrize("name", ["encoder.json", "model.safetensors"])
def test_a_cut_or_missing_file_is_refused(name, tmp_path):
    made_encoder(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
    with pytest.raises(ModelError, match=r"damaged|cannot be read"):
        read_encoder_folder(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(ModelError, match="cannot be read"):
        read_encoder_folder(tmp_path)


def test_a_bare_name_is_a_folder_only_if_it_holds_an_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made_encoder(tmp_path / "ours")
    (tmp_path / "resnet18").mkdir()
    assert all(map(names_a_folder, ["ours", "./missing", "a/b", "."]))
    assert not any(map(names_a_folder, ["resnet18", "resnet18.a1_in1k", DEFAULT_ENCODER]))


def test_reading_a_folder_imports_no_torch(tmp_path):
    code = (
        "import sys, pathlib; from inference.encoders.folder import read_encoder_folder;"
        "print(read_encoder_folder(pathlib.Path(sys.argv[1])).width, 'torch' in sys.modules)"
    )
    width = made_encoder(tmp_path).width
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], cwd=ROOT, text=True)
    assert output.split() == [str(width), "False"]
