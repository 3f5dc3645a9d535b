import json
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from sklearn.datasets import load_sample_images

from inference import machine
from inference.encoders import devices
from inference.encoders.loading import (
    DEFAULT_ENCODER,
    fetch_weights,
    load_encoder,
    load_patch_encoder,
)
from inference.encoders.openvino_runtime import has_bfloat16
from inference.encoders.torch_backbones import ClassToken, Dinov2PatchTokens, load_dinov2
from inference.encoders.torch_encoder import TorchEncoder, TorchPatchEncoder
from inference.errors import ModelError
from inference.heads.polyps import spotting_pass
from tests.inference.real_encoder import real_encoder
from tests.shared_data import ROOT


@pytest.fixture(scope="module")
def pictures():
    photographs = load_sample_images().images
    return np.stack([Image.fromarray(each).resize((224, 224)) for each in photographs])


@pytest.fixture(scope="module")
def in_float32():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLONOQ_PRECISION", "float32")
        return load_encoder(device="cpu")


def _normalised(pictures):
    pixels = (pictures / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2)


@pytest.mark.slow
def test_embeddings_equal_those_of_transformers_and_of_plain_timm(pictures, in_float32, tmp_path):
    from transformers import Dinov2Model

    config = {"hidden_size": 384, "num_attention_heads": 6, "patch_size": 14, "image_size": 518}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "dinov2", **config}))
    (tmp_path / "model.safetensors").symlink_to(fetch_weights())
    with torch.inference_mode():
        reference = Dinov2Model.from_pretrained(tmp_path)(_normalised(pictures))
        tokens = load_dinov2(DEFAULT_ENCODER, fetch_weights()).forward_features(
            _normalised(pictures)
        )
    np.testing.assert_allclose(tokens, reference.last_hidden_state, atol=2e-3)
    expected = torch.nn.functional.normalize(reference.pooler_output, dim=1)
    np.testing.assert_allclose(in_float32.embed(pictures), expected, atol=1e-5)


@pytest.mark.slow
def test_an_embedding_does_not_depend_on_its_batch(pictures, in_float32):
    order = np.arange(in_float32.batch_size + 1) % 2
    embedding = in_float32.embed(pictures[order])
    assert embedding.dtype == np.float32
    np.testing.assert_allclose(embedding, in_float32.embed(pictures)[order], atol=1e-5)
    assert in_float32.embed(pictures[:0]).shape == (0, 384)


def test_the_precision_that_this_cpu_gets_agrees_with_float32(pictures, in_float32):
    reduced, exact = real_encoder().embed(pictures), in_float32.embed(pictures)
    assert np.array_equal(reduced, exact) != has_bfloat16()
    assert (reduced * exact).sum(1).min() > 0.999


def test_float32_is_kept_for_long_recordings_too(in_float32):
    assert in_float32.for_long_recordings() is in_float32


def test_an_unknown_precision_is_refused(monkeypatch):
    monkeypatch.setenv("COLONOQ_PRECISION", "half")
    with pytest.raises(ModelError, match="auto or float32"):
        load_encoder()


@pytest.mark.slow
def test_both_runtimes_give_the_same_embeddings_and_patches(pictures, in_float32, monkeypatch):
    monkeypatch.setenv("COLONOQ_PRECISION", "float32")
    cpu, weights = torch.device("cpu"), fetch_weights()
    backbone = ClassToken(load_dinov2(DEFAULT_ENCODER, weights))
    in_torch = TorchEncoder(in_float32.id, backbone, cpu, torch.float32)
    np.testing.assert_allclose(
        *(spotting_pass(each)(pictures)[1] for each in (in_float32, in_torch)), rtol=1e-3
    )
    np.testing.assert_allclose(in_float32.embed(pictures), in_torch.embed(pictures), atol=1e-5)

    small = pictures[:, :112, :112]
    patches = TorchPatchEncoder(in_float32.id, Dinov2PatchTokens(DEFAULT_ENCODER, weights), cpu)
    np.testing.assert_allclose(
        load_patch_encoder(device="cpu").patches(small), patches.patches(small), atol=1e-3
    )


@pytest.mark.parametrize(
    ("flags", "precision"),
    [
        ("flags : avx2 avx512f f16c", torch.float32),
        ("flags : avx512f avx512_bf16", torch.bfloat16),
        ("flags : amx_bf16 amx_tile", torch.bfloat16),
        ("Features : asimd bf16", torch.bfloat16),
    ],
)
def test_bfloat16_is_chosen_only_where_it_is_native(flags, precision, tmp_path, monkeypatch):
    (tmp_path / "cpuinfo").write_text(flags)
    monkeypatch.setattr(machine, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    assert devices.choose_precision(torch.device("cpu")) == precision


@pytest.mark.parametrize("device", ["abacus", "cuda:99", "meta"])
def test_a_device_that_is_not_there_is_named(device):
    with pytest.raises(ModelError, match=device):
        devices.choose_device(device)


def test_pictures_of_another_size_are_refused():
    with pytest.raises(ValueError, match="shape"):
        real_encoder().embed(np.zeros((1, 112, 112, 3), np.uint8))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet10t", "vit_tiny_patch16_224"])
def test_another_timm_model_is_known_by_its_weights(name, pictures, tmp_path):
    encoders = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        save_file(timm.create_model(name).state_dict(), tmp_path / "model.safetensors")
        encoders.append(load_encoder(name, weights_dir=tmp_path, device="cpu"))
    assert encoders[0].id == encoders[1].id != encoders[2].id
    np.testing.assert_allclose(np.linalg.norm(encoders[2].embed(pictures), axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("name", ["resnet10t", "no_such_model"])
def test_another_model_never_runs_on_random_weights(name, tmp_path):
    with pytest.raises(ModelError, match=name):
        load_encoder(name, weights_dir=tmp_path)


def test_scoring_and_the_encoders_package_import_no_torch():
    code = (
        "import sys, inference.encoders.loading, inference.video.cues, inference.heads.in_body;"
        "print(*{'torch', 'timm', 'scipy', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip() == b""


def test_a_cpu_embeds_and_segments_without_torch_or_telemetry():
    code = """
import sys, numpy
from inference.encoders.loading import load_encoder
from inference.segmentation.segmenter import load_segmenter
from inference.heads.polyps import spotting_pass
spotting_pass(load_encoder(device="cpu"))(numpy.zeros((1, 224, 224, 3), "uint8"))
load_segmenter(device="cpu")
print(*{"torch", "timm", "openvino_telemetry"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip() == b""


def _offline(*args, **kwargs):
    raise ConnectionError("no route\nto host")


@pytest.fixture
def downloaded():
    return fetch_weights()


def test_cached_weights_need_no_download(downloaded, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", _offline)
    assert fetch_weights() == downloaded


def test_weights_come_from_the_folder_given(downloaded, tmp_path):
    (tmp_path / "model.safetensors").symlink_to(downloaded)
    assert fetch_weights(tmp_path) == tmp_path / "model.safetensors"


def test_an_empty_folder_is_an_error_even_with_weights_in_the_cache(downloaded, tmp_path):
    with pytest.raises(ModelError, match=r"cannot be read.*COLONOQ_WEIGHTS_DIR"):
        load_encoder(weights_dir=tmp_path)


def test_other_weights_are_refused(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ModelError, match="damaged"):
        fetch_weights(tmp_path)


def test_a_failed_download_says_in_one_line_how_to_supply_a_folder(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *args: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", _offline)
    with pytest.raises(ModelError, match="COLONOQ_WEIGHTS_DIR") as raised:
        fetch_weights()
    assert "\n" not in str(raised.value)
