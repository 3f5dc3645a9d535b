"""DINOv2 ViT-S/14 as an OpenVINO graph, built straight from its weights: no PyTorch is loaded."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from inference.encoders.openvino_runtime import Node, floats, integers, openvino, ops

Array = NDArray[np.float32]
# Its name, (1, tokens, inputs), an (outputs, inputs) weight and a bias give (1, tokens, outputs).
Linear = Callable[[str, Node, Array, Array], Node]

WIDTH = 384

_PATCH, _BLOCKS, _HEADS = 14, 12, 6
_MEAN, _STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def plain_linear(_: str, tokens: Node, weight: Array, bias: Array) -> Node:
    return ops.add(ops.matmul(tokens, floats(weight), False, True), floats(bias[None, None]))


class Dinov2Graph:
    """Takes one (1, side, side, 3) uint8 picture. `linear` does the costly layers."""

    def __init__(self, weights: Path, side: int, linear: Linear = plain_linear) -> None:
        if side % _PATCH:
            raise ValueError(f"A picture's side must be a multiple of {_PATCH}.")
        self._weights, self._linear = load_file(weights), linear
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
        square = floats(stored[:, 1:].reshape(1, side, side, WIDTH).transpose(0, 3, 1, 2))
        size = integers(self._rows, self._rows)
        resized = ops.interpolate(square, size, "cubic", "sizes", axes=integers(2, 3))
        flat = ops.transpose(ops.reshape(resized, integers(1, WIDTH, -1), False), integers(0, 2, 1))
        return ops.concat([floats(stored[:, :1]), flat], 1)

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
        hidden = ops.gelu(layer("mlp.fc1", self._norm(f"{block}.norm2", tokens)), "erf")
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


def _heads(tokens: Node) -> Node:
    split = ops.reshape(tokens, integers(1, -1, _HEADS, WIDTH // _HEADS), False)
    return ops.transpose(split, integers(0, 2, 1, 3))


def _slice(tokens: Node, start: int, stop: int) -> Node:
    return ops.slice(tokens, integers(start), integers(stop), integers(1), integers(1))
