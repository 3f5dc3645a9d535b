import numpy as np
import pytest
import torch

from inference.encoders.devices import find_gpus
from inference.encoders.loading import load_encoder, load_patch_encoder
from inference.extract import extract_features
from inference.quality.model import load_model
from inference.quality.score import score_procedure
from inference.quality.timeline import build_timeline
from tests.inference.real_encoder import real_encoder
from tests.recordings import extract, tissue, write_video
from tests.shared_data import shared

pytestmark = pytest.mark.skipif(not find_gpus().usable, reason="Needs a GPU.")


def drawn(count, side):
    return np.stack([tissue(t_s, (side, side)) for t_s in range(count)])


def test_a_gpu_is_used_by_default_and_scores_real_footage_as_float32_does(monkeypatch):
    before = torch.cuda.memory_allocated()
    on_gpu = load_encoder()
    assert torch.cuda.memory_allocated() > before
    monkeypatch.setenv("COLONOQ_PRECISION", "float32")
    clip = shared("clips/inspection-b.mp4")
    fast, exact = (extract_features(clip, each) for each in (on_gpu, load_encoder(device="cpu")))

    assert fast.encoder == exact.encoder
    assert (fast.embedding.astype(np.float32) * exact.embedding).sum(1).min() > 0.998
    scores = [score_procedure(build_timeline([each], load_model())) for each in (fast, exact)]
    assert scores[0].q_offline == pytest.approx(scores[1].q_offline, rel=0.02)


def test_patches_agree_with_the_cpu():
    fast, plain = (
        load_patch_encoder(device=each).patches(drawn(1, 336)) for each in ("cuda", "cpu")
    )
    assert (fast.astype(np.float32) * plain).sum(3).mean() / 4 > 0.995


def test_a_nearly_full_gpu_takes_smaller_batches(caplog):
    encoder, pictures = load_encoder(), drawn(64, 224)
    encoder.embed(pictures[:1])
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + (48 << 20)
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        embedding = encoder.embed(pictures)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "ran out of memory" in caplog.text
    assert (embedding * real_encoder().embed(pictures)).sum(1).min() > 0.998


def test_hardware_decoding_changes_no_feature(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", lambda t: tissue(t, (640, 480)), 20, options={"g": "99"})
    allowed = extract(path)
    monkeypatch.setenv("COLONOQ_HARDWARE_DECODING", "off")
    software = extract(path)
    np.testing.assert_allclose(allowed.embedding, software.embedding, atol=1e-3)
    assert allowed.warnings == software.warnings
