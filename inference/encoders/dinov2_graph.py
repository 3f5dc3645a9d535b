"""DINOv2 ViT-S/14 as an OpenVINO graph, built straight from its weights, in floats or in int8.

For int8, the ranges of the linear layers' inputs were measured on colonoscopy stills. A few
channels are far larger than the rest. So each is centred, and the spread between them is shared
with the weights, as in SmoothQuant (Xiao et al. 2023).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from inference.encoder_id import EncoderId
from inference.encoders.openvino_runtime import (
    LARGEST_WEIGHT,
    Node,
    compile_graph,
    floats,
    has_vnni,
    int8_weight,
    integers,
    openvino,
    ops,
)
from inference.encoders.protocols import PICTURE_SIZE
from inference.machine import cores
from inference.storage import SHIPPED, load_head

Array = NDArray[np.float32]
# Builds a linear layer from its name, (1, tokens, inputs), an (outputs, inputs) weight and a bias.
Linear = Callable[[str, Node, Array, Array], Node]

WIDTH = 384

_PATCH, _BLOCKS, _HEADS = 14, 12, 6
_MEAN, _STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def plain_linear(_: str, tokens: Node, weight: Array, bias: Array) -> Node:
    return ops.add(ops.matmul(tokens, floats(weight), False, True), floats(bias[None, None]))


def plain_gelu(values: Node) -> Node:
    return ops.gelu(values, "erf")


class Dinov2Graph:
    """Takes one (1, side, side, 3) uint8 picture. `linear` and `gelu` do the costly layers."""

    def __init__(
        self,
        weights: Path,
        side: int,
        linear: Linear = plain_linear,
        gelu: Callable[[Node], Node] = plain_gelu,
    ) -> None:
        if side % _PATCH:
            raise ValueError(f"A picture's side must be a multiple of {_PATCH}.")
        self._weights, self._linear, self._gelu = load_file(weights), linear, gelu
        self._rows = side // _PATCH
        self._picture = ops.parameter([1, side, side, 3], np.uint8)

    def model(self, outputs: list[Node]) -> Any:
        return openvino.Model(outputs, [self._picture])

    def class_token(self) -> list[Node]:
        """(1, d), and the last block but one's (1, rows, columns, d) patches."""
        tokens = self._stem()
        for block in range(_BLOCKS - 1):
            tokens = self._block(block, tokens)
        first = self._norm("layernorm", self._block(_BLOCKS - 1, tokens, first_only=True))
        return [ops.reshape(first, integers(1, WIDTH), False), self._patches(tokens)]

    def last_patches(self, blocks: int) -> list[Node]:
        """(1, rows, columns, d) for each of the last blocks."""
        stages = [self._stem()]
        for block in range(_BLOCKS):
            stages.append(self._block(block, stages[-1]))
        return [self._patches(tokens) for tokens in stages[-blocks:]]

    def _stem(self) -> Node:
        rows = self._rows
        pixels = ops.convert(self._picture, np.float32)
        pixels = ops.multiply(ops.subtract(pixels, floats(255 * _MEAN)), floats(1 / 255 / _STD))
        strips = ops.reshape(pixels, integers(rows, _PATCH, rows, 3 * _PATCH), False)
        patches = ops.transpose(strips, integers(0, 2, 1, 3))
        patches = ops.reshape(patches, integers(1, rows * rows, -1), False)
        weight, bias = self._layer("embeddings.patch_embeddings.projection")
        tokens = plain_linear("", patches, weight.transpose(0, 2, 3, 1).reshape(WIDTH, -1), bias)
        tokens = ops.concat([floats(self._weights["embeddings.cls_token"]), tokens], 1)
        return ops.add(tokens, self._positions())

    def _positions(self) -> Node:
        stored = self._weights["embeddings.position_embeddings"]
        side = round((stored.shape[1] - 1) ** 0.5)
        resize = _bicubic(side, self._rows)
        across = resize @ stored[0, 1:].reshape(side, side, WIDTH)
        resized = (resize @ across.reshape(side, -1)).reshape(1, -1, WIDTH)
        return floats(np.concatenate([stored[:, :1], resized], axis=1))

    def _block(self, number: int, tokens: Node, *, first_only: bool = False) -> Node:
        """With `first_only`, the output for the class token alone."""
        block = f"encoder.layer.{number}"

        def layer(name: str, source: Node, gain: Array | float = 1.0) -> Node:
            weight, bias = self._layer(f"{block}.{name}")
            linear = plain_linear if source.shape[1] == 1 else self._linear
            return linear(f"{number}.{name}", source, (weight.T * gain).T, bias * gain)

        asking = normed = self._norm(f"{block}.norm1", tokens)
        if first_only:
            tokens, asking = _slice(tokens, 0, 1), _slice(normed, 0, 1)
        query = _heads(layer("attention.attention.query", asking, (WIDTH / _HEADS) ** -0.5))
        key = _heads(layer("attention.attention.key", normed))
        value = _heads(layer("attention.attention.value", normed))
        shares = ops.softmax(ops.matmul(query, key, False, True), 3)
        attended = ops.transpose(ops.matmul(shares, value, False, False), integers(0, 2, 1, 3))
        attended = ops.reshape(attended, integers(1, -1, WIDTH), False)
        gains = [self._weights[f"{block}.layer_scale{branch}.lambda1"] for branch in (1, 2)]
        tokens = ops.add(tokens, layer("attention.output.dense", attended, gains[0]))
        hidden = self._gelu(layer("mlp.fc1", self._norm(f"{block}.norm2", tokens)))
        return ops.add(tokens, layer("mlp.fc2", hidden, gains[1]))

    def _patches(self, tokens: Node) -> Node:
        patches = _slice(self._norm("layernorm", tokens), 1, 1 + self._rows**2)
        return ops.reshape(patches, integers(1, self._rows, self._rows, WIDTH), False)

    def _norm(self, name: str, tokens: Node) -> Node:
        gain, bias = (floats(values[None, None]) for values in self._layer(name))
        standard = ops.mvn(tokens, integers(2), True, 1e-6, "inside_sqrt")
        return ops.add(ops.multiply(standard, gain), bias)

    def _layer(self, name: str) -> tuple[Array, Array]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]


def _bicubic(old: int, new: int) -> NDArray[np.float64]:
    """(new, old) PyTorch's interpolation. OpenVINO's own takes a third of the time to compile."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(np.intp) + np.arange(-1, 3)
    x = np.abs(taps - centres)
    weights = np.where(x <= 1, (1.25 * x - 2.25) * x * x + 1, -0.75 * (x - 1) * (x - 2) ** 2)
    matrix = np.zeros((new, old))
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return matrix


def _heads(tokens: Node) -> Node:
    split = ops.reshape(tokens, integers(1, -1, _HEADS, WIDTH // _HEADS), False)
    return ops.transpose(split, integers(0, 2, 1, 3))


def _slice(tokens: Node, start: int, stop: int) -> Node:
    return ops.slice(tokens, integers(start), integers(stop), integers(1), integers(1))


INT8_RANGES = SHIPPED / "int8-ranges-1"

_LEVELS = 256
# GELU's output lies almost wholly above zero, so it is left uncentred, and a channel that never
# fired on the stills still gets this much room.
_AFTER_GELU, _LEAST_REACH = "fc2", 0.3
_Ends = tuple[float, float]
# The normal distribution is 1/2 + x P(x²) up to this x, where that reaches 1. P is a minimax fit,
# highest power first, with which GELU is off by at most 0.0005: far less than a step of int8.
_CDF_END = 3.7
_CDF = (
    -4.899749774e-7,
    2.688883818e-5,
    -6.175032154e-4,
    7.848708964e-3,
    -0.06258776102,
    0.3964751521,
)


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

        steps = (sizes * scale).max(1, keepdims=True) / LARGEST_WEIGHT
        whole = np.round(weight * scale / steps)
        # So that the mean input gives exactly what it gives unrounded.
        bias = bias + weight @ mean - steps[:, 0] * (whole @ ((mean - centre) / scale))
        layer = _by_matrix if has_vnni() else _by_convolution
        return layer(scaled, ends, whole, steps, bias)


def gelu_for_int8(values: Node) -> Node:
    """Without VNNI, the error function takes a twentieth of the encoder's time."""
    if has_vnni():
        return plain_gelu(values)
    x = ops.clamp(values, -_CDF_END, _CDF_END)
    square, polynomial = ops.multiply(x, x), floats(_CDF[0])
    for coefficient in _CDF[1:]:
        polynomial = ops.add(ops.multiply(square, polynomial), floats(coefficient))
    return ops.multiply(values, ops.add(ops.multiply(polynomial, x), floats(0.5)))


def load_ranges() -> Int8Ranges:
    return load_head(Int8Ranges, INT8_RANGES)


def check_picture() -> NDArray[np.uint8]:
    """(1, 224, 224, 3) folds around a lumen, by which a CPU shows that its int8 is sound."""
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


def _by_matrix(tokens: Node, ends: _Ends, whole: Array, steps: Array, bias: Array) -> Node:
    product = ops.matmul(_rounded(tokens, *ends), int8_weight(whole, steps), False, True)
    return ops.add(product, floats(bias[None, None]))


def _by_convolution(tokens: Node, ends: _Ends, whole: Array, steps: Array, bias: Array) -> Node:
    """The same sums. Without VNNI, only a convolution has a kernel that beats float32."""
    outputs, inputs = whole.shape
    row = ops.reshape(tokens, integers(1, 1, -1, inputs), False)
    row = _rounded(ops.transpose(row, integers(0, 3, 1, 2)), *ends)
    kernel = int8_weight(whole[..., None, None], steps[..., None, None])
    product = ops.convolution(row, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    product = ops.add(product, floats(bias[None, :, None, None]))
    return ops.reshape(
        ops.transpose(product, integers(0, 2, 3, 1)), integers(1, -1, outputs), False
    )


def _rounded(tokens: Node, low: float, high: float) -> Node:
    step = (high - low) / (_LEVELS - 1)
    low = step * round(low / step)  # Zero must be one of the levels.
    ends = floats(low), floats(low + step * (_LEVELS - 1))
    return ops.fake_quantize(tokens, *ends, *ends, _LEVELS)
