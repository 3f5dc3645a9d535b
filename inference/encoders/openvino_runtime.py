"""OpenVINO, which runs the default encoder and the text finder on a CPU. Import it from here."""

import os
import sys
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from inference.machine import cpu_has

# On being imported, its model converter reports to its maker's analytics. Nothing may leave a
# hospital, and ColonoQ converts nothing, so the converter is made to look missing.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
# Its kernels obey oneDNN's limit on instructions, but it chooses among them by a limit of its own.
if _limit := os.environ.get("ONEDNN_MAX_CPU_ISA"):
    os.environ.setdefault("OV_CPU_MAX_ISA", _limit)

import openvino  # noqa: E402
from openvino import opset13 as ops  # noqa: E402

__all__ = [
    "LARGEST_WEIGHT",
    "Node",
    "compile_graph",
    "floats",
    "gains_by_int8",
    "has_bfloat16",
    "has_vnni",
    "int8_weight",
    "integers",
    "openvino",
    "ops",
]

Node = Any

# In int8 without VNNI, two products are added in 16 bits: 2 * 255 * 63 fits. Every CPU gets such
# weights, so that they all round alike.
LARGEST_WEIGHT = 63


def floats(values: ArrayLike) -> Node:
    return ops.constant(np.asarray(values, np.float32, order="C"))


def integers(*values: int) -> Node:
    return ops.constant(np.array(values, np.int64))


def int8_weight(whole: ArrayLike, steps: ArrayLike) -> Node:
    stored = ops.convert(ops.constant(np.array(whole, np.int8, order="C")), np.float32)
    return ops.multiply(stored, floats(steps))


def has_bfloat16() -> bool:
    offered = "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return offered and cpu_has("avx512_bf16", "amx_bf16")


def has_vnni() -> bool:
    allowed = not _limited_to("SSE41", "AVX", "AVX2", "AVX512_CORE")
    return allowed and cpu_has("avx512_vnni", "avx_vnni")


def gains_by_int8() -> bool:
    """With AMX, bfloat16 outruns the decoder anyway."""
    amx = cpu_has("amx_bf16") and has_bfloat16()
    return cpu_has("avx2") and not _limited_to("SSE41", "AVX") and not amx


def _limited_to(*instruction_sets: str) -> bool:
    return os.environ.get("OV_CPU_MAX_ISA", "").upper() in instruction_sets


def compile_graph(graph: Any, *, bfloat16: bool, lanes: int, threads: int) -> Any:
    """`threads` in all, shared out among `lanes` pictures at a time."""
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
        "NUM_STREAMS": lanes,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        # The cores are shared with the decoder and the web server.
        "ENABLE_CPU_PINNING": False,
    }
    return _core().compile_model(graph, "CPU", settings)


@cache
def _core() -> Any:
    return openvino.Core()
