"""A polyp head at work: three small convolutions over the grid of patches."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr

from inference.segmentation.polyp_head import PolypHead

STRONGEST_PATCHES = 3

_Array = NDArray[np.float32]


def polyp_logits(head: PolypHead, patches: NDArray[np.floating]) -> tuple[_Array, _Array]:
    """(n, rows, columns, d) features give logits: (n, 2 rows, 2 columns) of a polyp's outline,
    and (n,) of there being a polyp at all."""
    count, rows, columns, _ = patches.shape
    hidden = _times(patches.astype(np.float32, copy=False), head.narrow) + head.narrow_bias
    hidden = _gelu(hidden + _times(hidden.mean((1, 2), keepdims=True), head.context))
    for layer, (mixer, bias) in enumerate(zip(head.mixers, head.mixer_biases, strict=True)):
        hidden = hidden + _gelu(_convolve(hidden, mixer, reach=2**layer) + bias)
    drawn = _convolve(hidden, head.draw, reach=1) + head.draw_bias
    presence = np.sort(drawn[..., 4].reshape(count, -1))[:, -STRONGEST_PATCHES:].mean(1)
    quarters = drawn[..., :4].reshape(count, rows, columns, 2, 2)
    return quarters.swapaxes(2, 3).reshape(count, 2 * rows, 2 * columns), presence


def polyp_scores(head: PolypHead, patches: NDArray[np.floating]) -> _Array:
    """(n,) from 0 to 1. They rank pictures; a polyp is far rarer in a video than in the fitting."""
    return np.asarray(expit(polyp_logits(head, patches)[1]))


def _convolve(grid: _Array, kernel: _Array, reach: int) -> _Array:
    """An (out, in, 3, 3) kernel reads each patch and its eight neighbours `reach` away."""
    _, rows, columns, _ = grid.shape
    padded = np.pad(grid, ((0, 0), (reach, reach), (reach, reach), (0, 0)))
    shifts = (0, reach, 2 * reach)
    around = [padded[:, y : y + rows, x : x + columns] for y in shifts for x in shifts]
    return _times(np.concatenate(around, 3), np.moveaxis(kernel, 1, 3).reshape(len(kernel), -1))


def _times(grid: _Array, weight: _Array) -> _Array:
    return np.tensordot(grid, weight, (3, 1))


def _gelu(values: _Array) -> _Array:
    return np.asarray(values * ndtr(values))
