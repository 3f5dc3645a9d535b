"""The default encoder's linear layers in 8-bit integers, by ranges measured on colonoscopy stills.

A few channels of a layer's input are far larger than the rest. So each is centred, and the spread
between them is shared with the weights, as in SmoothQuant (Xiao et al. 2023).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.encoder_id import EncoderId
from inference.encoders.dinov2_graph import Array, Dinov2Graph, plain_linear
from inference.encoders.openvino_runtime import Node, compile_graph, floats, has_vnni, integers, ops
from inference.encoders.protocols import PICTURE_SIZE
from inference.machine import cores
from inference.quality.head_folder import load_head, save_head

INT8_RANGES = Path(__file__).parent.parent / "shipped" / "int8-ranges-1"

_FORMAT_VERSION = 1
# Without VNNI, two products are added in 16 bits: 2 * 255 * 63 fits. Every processor gets these
# weights, so that they all round alike.
_LEVELS, _LARGEST_WEIGHT = 256, 63
# GELU's output lies almost wholly above zero, so it is left uncentred, and a channel that never
# fired on the stills still gets this much room.
_AFTER_GELU, _LEAST_REACH = "fc2", 0.3
_Ends = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Int8Ranges:
    encoder: EncoderId
    fitted_on: dict[str, Any]
    spans: dict[str, list[int]]  # where each layer's channels start and end in `channels`
    channels: NDArray[np.float16]  # (3, all channels): lowest, mean and highest input
    check: Array  # the embedding of `check_picture` in float32

    def linear(self, name: str, tokens: Node, weight: Array, bias: Array) -> Node:
        low, mean, high = self.channels[:, slice(*self.spans[name])].astype(np.float32)
        if name.endswith(_AFTER_GELU):
            centre, reach = np.zeros_like(mean), np.maximum(high, _LEAST_REACH)
        else:
            centre, reach = mean, np.maximum(mean - low, high - mean)
        sizes = np.abs(weight)
        scale = np.sqrt(reach / (sizes / sizes.max(1, keepdims=True)).max(0))
        scaled = ops.add(ops.multiply(tokens, floats(1 / scale)), floats(-centre / scale))
        ends = ((low - centre) / scale).min(), ((high - centre) / scale).max()

        steps = (sizes * scale).max(1, keepdims=True) / _LARGEST_WEIGHT
        whole = np.round(weight * scale / steps)
        # So that the mean input gives exactly what it gives unrounded.
        bias = bias + weight @ mean - steps[:, 0] * (whole @ ((mean - centre) / scale))
        layer = _by_matrix if has_vnni() else _by_convolution
        return layer(scaled, ends, whole, steps, bias)


def _by_matrix(tokens: Node, ends: _Ends, whole: Array, steps: Array, bias: Array) -> Node:
    product = ops.matmul(_rounded(tokens, *ends), _weight(whole, steps), False, True)
    return ops.add(product, floats(bias[None, None]))


def _by_convolution(tokens: Node, ends: _Ends, whole: Array, steps: Array, bias: Array) -> Node:
    """The same sums. Without VNNI, only a convolution has a kernel that beats float32."""
    outputs, inputs = whole.shape
    row = ops.reshape(tokens, integers(1, 1, -1, inputs), False)
    row = _rounded(ops.transpose(row, integers(0, 3, 1, 2)), *ends)
    kernel = _weight(whole[..., None, None], steps[..., None, None])
    product = ops.convolution(row, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    product = ops.add(product, floats(bias[None, :, None, None]))
    return ops.reshape(
        ops.transpose(product, integers(0, 2, 3, 1)), integers(1, -1, outputs), False
    )


def _weight(whole: Array, steps: Array) -> Node:
    stored = ops.convert(ops.constant(np.array(whole, np.int8, order="C")), np.float32)
    return ops.multiply(stored, floats(steps))


def _rounded(tokens: Node, low: float, high: float) -> Node:
    step = (high - low) / (_LEVELS - 1)
    low = step * round(low / step)  # Zero must be one of the levels.
    ends = floats(low), floats(low + step * (_LEVELS - 1))
    return ops.fake_quantize(tokens, *ends, *ends, _LEVELS)


def check_picture() -> NDArray[np.uint8]:
    """(1, 224, 224, 3) folds around a lumen, by which a processor shows that its int8 is sound."""
    y, x = np.indices((PICTURE_SIZE, PICTURE_SIZE)) / PICTURE_SIZE
    radius = np.hypot(x - 0.55, y - 0.45)
    light = np.minimum(3 * radius, 1) * (0.8 + 0.2 * np.sin(30 * radius + 9 * x * y))
    return np.asarray(light[None, :, :, None] * (230, 140, 110), np.uint8)


def measure_ranges(
    pictures: Iterable[NDArray[np.uint8]],
    weights: Path,
    encoder: EncoderId,
    fitted_on: dict[str, Any],
) -> Int8Ranges:
    """`pictures` are (224, 224, 3)."""
    inputs: dict[str, Node] = {}

    def noting_input(name: str, tokens: Node, weight: Array, bias: Array) -> Node:
        inputs[name] = tokens
        return plain_linear(name, tokens, weight, bias)

    graph = Dinov2Graph(weights, PICTURE_SIZE, noting_input)
    first, _ = graph.class_token()
    # Queries, keys and values read the same input.
    distinct = list({node.get_name(): node for node in inputs.values()}.values())
    edges = np.cumsum([0] + [node.shape[2] for node in distinct]).tolist()
    spans = {node.get_name(): edges[at : at + 2] for at, node in enumerate(distinct)}
    model = graph.model([ops.concat(distinct, 2), first])
    run = compile_graph(model, bfloat16=False, lanes=1, threads=cores())
    seen = (run(picture[None])[0][0] for picture in pictures)
    lows, means, highs = np.stack([[x.min(0), x.mean(0), x.max(0)] for x in seen], axis=1)
    check = run(check_picture())[1][0]
    return Int8Ranges(
        encoder,
        fitted_on,
        {name: spans[node.get_name()] for name, node in inputs.items()},
        np.array([lows.min(0), means.mean(0), highs.max(0)], np.float16),
        check / np.linalg.norm(check),
    )


def save_ranges(ranges: Int8Ranges, folder: Path) -> None:
    save_head(ranges, folder, _FORMAT_VERSION)


def load_ranges(folder: Path = INT8_RANGES) -> Int8Ranges:
    return load_head(Int8Ranges, folder, _FORMAT_VERSION)
