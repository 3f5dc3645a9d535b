"""Blacking out whatever is printed on a picture.

The text finder is a small network that tells where there is text, in any script. It reads none.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from inference.machine import cores, wants_float32
from inference.storage import SHIPPED, load_head
from inference.video.scaling import Picture, Timed

_Likelihood = NDArray[np.float32]  # (rows, columns) of cells, from 0 to 1
_Cells = NDArray[np.bool_]  # (rows, columns)

# A cell that is surely text takes with it all the doubtful cells that it is joined to.
_SURE, _DOUBTFUL = 0.8, 0.1
# Text keeps its place while tissue moves, so the pictures before and after are witnesses.
_WITNESS_S, _MOST_WITNESSES = 4.5, 40
# Letters too tall for the finder are sought again in the picture reduced by this much.
_REDUCTION = 3
# In cells. Letters on a patch of their own colour leave a gap in the line.
_GAP, _MARGIN = np.ones((1, 9), bool), np.ones((3, 5), bool)


def blank_text(picture: Picture) -> Picture:
    """For a picture on its own."""
    return _blanked(picture, _text(_likelihood(picture), [], []))


class TextBlanker:
    """For the pictures of one video, in order. Each comes back some pictures later."""

    def __init__(self) -> None:
        self._lanes = _lane_count()
        self._pool = ThreadPoolExecutor(self._lanes, "colonoq-text")
        self._looking: deque[Future[_Seen]] = deque()
        self._waiting: deque[_Seen] = deque()
        self._before: deque[_Seen] = deque(maxlen=_MOST_WITNESSES)

    def add(self, t_s: float, picture: Picture | None) -> Iterator[Timed]:
        self._looking.append(self._pool.submit(_look, t_s, picture))
        if len(self._looking) > self._lanes:
            self._waiting.append(self._looking.popleft().result())
        return self._release(finished=False)

    def finish(self) -> Iterator[Timed]:
        self._waiting.extend(each.result() for each in self._looking)
        self._pool.shutdown()
        return self._release(finished=True)

    def _release(self, *, finished: bool) -> Iterator[Timed]:
        waiting = self._waiting
        while waiting and (
            finished
            or len(waiting) > _MOST_WITNESSES
            or waiting[-1].t_s - waiting[0].t_s > _WITNESS_S
        ):
            t_s, picture, likelihood = waiting.popleft()
            if picture is not None and likelihood is not None:
                text = _text(likelihood, _near(t_s, self._before), _near(t_s, waiting))
                picture = _blanked(picture, text)
            self._before.append(_Seen(t_s, None, likelihood))
            yield t_s, picture


class _Seen(NamedTuple):
    t_s: float
    picture: Picture | None
    likelihood: _Likelihood | None


def _look(t_s: float, picture: Picture | None) -> _Seen:
    return _Seen(t_s, picture, None if picture is None else _likelihood(picture))


def _near(t_s: float, others: Iterable[_Seen]) -> list[_Likelihood]:
    near = (each.likelihood for each in others if abs(each.t_s - t_s) <= _WITNESS_S)
    return [each for each in near if each is not None]


def _likelihood(picture: Picture) -> _Likelihood:
    finder = load_text_finder()
    near = finder(picture)
    far = finder(np.asarray(Image.fromarray(picture).reduce(_REDUCTION)))
    far = far.repeat(_REDUCTION, 0).repeat(_REDUCTION, 1)[: near.shape[0], : near.shape[1]]
    # Trimmed and damped, or its coarse cells would widen the bar over every line.
    likelihood: _Likelihood = np.maximum(near, scipy.ndimage.grey_erosion(far, _REDUCTION) ** 2)
    return likelihood


def _text(likelihood: _Likelihood, before: list[_Likelihood], after: list[_Likelihood]) -> _Cells:
    earlier, later = (np.max([0 * likelihood, *each], axis=0) > _SURE for each in (before, after))
    doubtful = (likelihood > _DOUBTFUL) | (earlier & later)
    text: _Cells = ((likelihood > _SURE) | earlier | later) & doubtful
    if text.any():
        text = scipy.ndimage.binary_propagation(text, mask=doubtful)
        text = scipy.ndimage.binary_dilation(
            text | scipy.ndimage.binary_closing(text, _GAP), _MARGIN
        )
    return text


def _blanked(picture: Picture, text: _Cells) -> Picture:
    if not text.any():
        return picture
    height, width = picture.shape[:2]
    blanked = picture.copy()
    blanked[text.repeat(CELL, 0).repeat(CELL, 1)[:height, :width]] = 0
    return blanked


TEXT_FINDER = SHIPPED / "text-finder-1"
CELL = 8  # pixels, on each side of the square that one answer stands for

_MOST_LANES = 6  # about what keeps up with a GPU
_LEAST_REACH = 1e-3  # of a channel that never fired
_MOST_INT8_ERROR = 0.2  # in a likelihood
# Rounding lowers a logit by about 0.1 on average, which would leave more text.
_INT8_LEAN = 0.15


class _Layer(NamedTuple):
    """A convolution and a ReLU. One that keeps its input's shape is added to that input."""

    inputs: int
    outputs: int
    kernel: int
    stride: int = 1
    dilation: int = 1

    @property
    def padding(self) -> int:
        return self.dilation * ((self.kernel - 1) // 2)

    @property
    def adds(self) -> bool:
        return self.inputs == self.outputs and self.stride == 1


LAYERS = (
    _Layer(3, 16, 4, stride=2),
    _Layer(16, 32, 3, stride=2),
    _Layer(32, 32, 3),
    _Layer(32, 48, 4, stride=2),
    _Layer(48, 48, 3),
    _Layer(48, 48, 3, dilation=2),
    _Layer(48, 48, 3, dilation=4),
)


@dataclass(frozen=True, eq=False)
class TextFinder:
    name: str
    fitted_on: dict[str, Any]
    kernels: NDArray[np.float32]  # those of LAYERS, flat and end to end
    biases: NDArray[np.float32]  # likewise
    reaches: NDArray[np.float32]  # likewise: the highest input of each channel, for int8
    answer: NDArray[np.float32]  # from the last layer's outputs to a logit: weights, then bias

    def __call__(self, picture: Picture) -> _Likelihood:
        return _run(self, picture, int8=_uses_int8(self))


@cache
def load_text_finder(folder: Path = TEXT_FINDER) -> TextFinder:
    return load_head(TextFinder, folder)


def _lane_count() -> int:
    """How many pictures the finder can look at together."""
    return min(cores(), _MOST_LANES)


@cache
def _uses_int8(finder: TextFinder) -> bool:
    """Only if this CPU finds the same text in int8 as without."""
    # Here, because the web process imports this package and never looks for text.
    from inference.encoders import openvino_runtime as runtime

    if wants_float32() or not runtime.gains_by_int8():
        return False
    check = Image.new("RGB", (192, 64), (200, 110, 90))
    ImageDraw.Draw(check).text((8, 20), "Doe, Jane 1950", "white", font_size=20)
    exact, rounded = (_run(finder, np.asarray(check), int8=int8) for int8 in (False, True))
    return bool(np.abs(rounded - exact).max() <= _MOST_INT8_ERROR)


def _run(finder: TextFinder, picture: Picture, *, int8: bool) -> _Likelihood:
    height, width = picture.shape[:2]
    padded = np.pad(picture, ((0, -height % CELL), (0, -width % CELL), (0, 0)))
    request = _compiled(finder, padded.shape, int8).create_infer_request()
    return np.asarray(request.infer(padded[None])[0][0, 0], np.float32)


@lru_cache(maxsize=10)
def _compiled(finder: TextFinder, shape: tuple[int, ...], int8: bool) -> Any:
    from inference.encoders import openvino_runtime as runtime

    ops, floats = runtime.ops, runtime.floats
    picture = ops.parameter([1, *shape], np.uint8)
    planes = ops.transpose(ops.convert(picture, np.float32), runtime.integers(0, 3, 1, 2))
    planes = ops.multiply(planes, floats(1 / 255))
    kernels, biases, reaches = finder.kernels, finder.biases, finder.reaches
    for layer in LAYERS:
        kernel, kernels = np.split(kernels, [layer.outputs * layer.inputs * layer.kernel**2])
        bias, biases = np.split(biases, [layer.outputs])
        reach, reaches = np.split(reaches, [layer.inputs])
        kernel = kernel.reshape(layer.outputs, layer.inputs, layer.kernel, layer.kernel)
        steps = (
            [each] * 2 for each in (layer.stride, layer.padding, layer.padding, layer.dilation)
        )
        # Few inputs gain nothing by int8, and faint text needs the first layer's every digit.
        rounds = int8 and layer.inputs > 3
        factors = _in_int8(planes, kernel, reach) if rounds else (planes, floats(kernel))
        mixed = ops.convolution(*factors, *steps)
        mixed = ops.relu(ops.add(mixed, floats(bias[None, :, None, None])))
        planes = ops.add(planes, mixed) if layer.adds else mixed
    weights = floats(finder.answer[None, :-1, None, None])
    logit = ops.convolution(planes, weights, [1, 1], [0, 0], [0, 0], [1, 1])
    graph = runtime.openvino.Model(
        [ops.sigmoid(ops.add(logit, floats(finder.answer[-1] + int8 * _INT8_LEAN)))], [picture]
    )
    return runtime.compile_graph(
        graph,
        bfloat16=runtime.has_bfloat16() and not (int8 or wants_float32()),
        lanes=_lane_count(),
        threads=_lane_count(),
    )


def _in_int8(
    planes: Any, kernel: NDArray[np.float32], reach: NDArray[np.float32]
) -> tuple[Any, Any]:
    """The two factors of a convolution. Each channel spreads its own reach over the 256 levels."""
    from inference.encoders import openvino_runtime as runtime

    reach = np.maximum(reach, _LEAST_REACH)[None, :, None, None]
    ends = [*map(runtime.floats, (0 * reach, reach)), runtime.floats(0), runtime.floats(1)]
    steps = np.abs(kernel * reach).max(axis=(1, 2, 3), keepdims=True) / runtime.LARGEST_WEIGHT
    whole = np.round(kernel * reach / steps)
    return runtime.ops.fake_quantize(planes, *ends, 256), runtime.int8_weight(whole, steps)
