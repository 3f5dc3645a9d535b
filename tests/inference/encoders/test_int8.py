from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr

from inference import machine
from inference.encoders import cpu_encoder, openvino_runtime
from inference.encoders.dinov2_graph import (
    check_picture,
    gelu_for_int8,
    load_ranges,
    measure_ranges,
)
from inference.encoders.loading import fetch_weights, load_encoder
from inference.extract import extract_features
from inference.heads.polyps import suggest_polyps
from inference.quality.model import load_model
from inference.quality.score import q_minutes
from inference.quality.timeline import build_timeline
from inference.video import decoding
from tests.inference.real_encoder import real_encoder, real_features
from tests.shared_data import shared

with_int8 = pytest.mark.skipif(
    not openvino_runtime.gains_by_int8(), reason="This CPU does not use int8."
)


@pytest.mark.slow
@with_int8
@pytest.mark.parametrize("clip", ["inspection-a", "polyp-appears", "not-a-colonoscopy"])
def test_a_long_recording_is_embedded_in_int8_and_judged_alike(clip, monkeypatch):
    path = shared(f"clips/{clip}.mp4")
    short = real_features(path.name)
    monkeypatch.setattr(decoding, "_LONG_S", 0)
    long = extract_features(path, real_encoder())

    cosines = (short.embedding.astype(np.float32) * long.embedding).sum(1)
    assert not np.array_equal(short.embedding, long.embedding)
    assert cosines.min() > 0.98
    assert long.encoder == short.encoder
    assert np.array_equal(long.in_body, short.in_body)
    assert len(suggest_polyps(long)) == len(suggest_polyps(short))
    if short.in_body.any():
        fast, exact = (build_timeline([each], load_model()) for each in (long, short))
        assert q_minutes(fast, 0, 60) == pytest.approx(q_minutes(exact, 0, 60), rel=0.02)


@pytest.mark.slow
@with_int8
def test_int8_that_gets_the_check_picture_wrong_is_not_used(monkeypatch):
    ranges = load_ranges()
    clipping = replace(ranges, channels=ranges.channels / 8)
    monkeypatch.setattr(cpu_encoder, "load_ranges", lambda: clipping)
    encoder = load_encoder(device="cpu")
    assert encoder.for_long_recordings() is encoder


@pytest.mark.parametrize(
    ("flags", "limit", "int8", "vnni"),
    [
        ("sse4_2 avx", "", False, False),
        ("avx2", "", True, False),
        ("avx2", "avx", False, False),
        ("avx2 avx_vnni", "", True, True),
        ("avx2 avx512_vnni avx512_bf16", "", True, True),
        ("avx2 avx512_vnni avx512_bf16", "AVX2", True, False),
    ],
)
def test_kernels_are_chosen_by_what_the_cpu_may_use(
    flags, limit, int8, vnni, tmp_path, monkeypatch
):
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}")
    monkeypatch.setattr(machine, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setenv("OV_CPU_MAX_ISA", limit)
    assert (openvino_runtime.gains_by_int8(), openvino_runtime.has_vnni()) == (int8, vnni)


@with_int8
@pytest.mark.parametrize("vnni", [False, True])
def test_the_largest_inputs_and_weights_do_not_overflow(vnni, monkeypatch):
    monkeypatch.setattr("inference.encoders.dinov2_graph.has_vnni", lambda: vnni)
    channels = np.repeat([[0], [1], [4]], 64, axis=1).astype(np.float16)
    ranges = replace(load_ranges(), spans={"fc2": [0, 64]}, channels=channels)
    weight = np.repeat([[1], [-1]] * 16, 64, axis=1).astype(np.float32)
    tokens = openvino_runtime.ops.parameter([1, 8, 64], np.float32)
    layer = ranges.linear("fc2", tokens, weight, np.arange(32, dtype=np.float32))
    graph = openvino_runtime.openvino.Model([layer], [tokens])
    run = openvino_runtime.compile_graph(graph, bfloat16=False, lanes=1, threads=1)

    expected = np.tile(4 * weight.sum(1) + np.arange(32), (1, 8, 1))
    np.testing.assert_allclose(run(np.full((1, 8, 64), 4, np.float32))[0], expected, rtol=1e-3)


def test_the_quick_gelu_is_close_to_the_true_one(monkeypatch):
    monkeypatch.setattr("inference.encoders.dinov2_graph.has_vnni", lambda: False)
    x = np.append(np.linspace(-6, 6, 2000), [-300, 300]).astype(np.float32)
    values = openvino_runtime.ops.parameter(x.shape, np.float32)
    graph = openvino_runtime.openvino.Model([gelu_for_int8(values)], [values])
    run = openvino_runtime.compile_graph(graph, bfloat16=False, lanes=1, threads=1)
    np.testing.assert_allclose(run(x)[0], x * ndtr(x), atol=6e-4)


@pytest.mark.slow
def test_the_shipped_ranges_fit_the_encoder_as_it_is():
    shipped = load_ranges()
    fresh = measure_ranges(check_picture(), fetch_weights(), real_encoder().id, {})
    assert (fresh.encoder, fresh.spans) == (shipped.encoder, shipped.spans)
    np.testing.assert_allclose(fresh.check, shipped.check, atol=1e-4)
    low, _, high = shipped.channels
    assert ((low <= fresh.channels[1]) & (fresh.channels[1] <= high)).mean() > 0.99
