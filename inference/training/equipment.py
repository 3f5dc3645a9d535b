"""One view as other endoscopes, video processors and recorders would show it.

The faults are those that a unit's rooms differ by, at strengths up to the worst that is still
usable. None of them makes a view poor, and a model of Q must not take them for that.
"""

from collections.abc import Callable
from fractions import Fraction

import av
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from inference.training.distortions import (
    SIZE,
    Pixels,
    blur,
    from_image,
    grey,
    grid,
    relight,
    to_image,
    with_inset,
)

_INSET_SHARE = 0.1
_LEVELS = 255


def through_other_equipment(view: Pixels, rng: Generator) -> NDArray[np.uint8]:
    """With a random few of the faults, in the order in which light and signal meet them."""
    for chance, fault in _FAULTS:
        if rng.random() < chance:
            view = np.clip(fault(view, rng), 0, 1).astype(np.float32)
    picture = np.asarray(to_image(view))
    return with_inset(picture, rng) if rng.random() < _INSET_SHARE else picture


def _soft_optics(view: Pixels, rng: Generator) -> Pixels:
    return blur(view, rng.uniform(0.5, 1.6))


def _vignette(view: Pixels, rng: Generator) -> Pixels:
    x, y = grid()
    shaded: Pixels = view * np.exp(-rng.uniform(0.1, 0.7) * (x * x + y * y))
    return shaded


def _white_balance(view: Pixels, rng: Generator) -> Pixels:
    warmth = rng.uniform(-0.2, 0.2) * np.array([1, 0, -1])
    balanced: Pixels = view * np.exp(warmth + rng.normal(0, 0.05, 3))
    return balanced


def _saturation(view: Pixels, rng: Generator) -> Pixels:
    return grey(view) + rng.uniform(0.5, 1.6) * (view - grey(view))


def _tone(view: Pixels, curve: Callable[[Pixels], Pixels], rng: Generator) -> Pixels:
    """Some equipment bends each colour, and some the brightness alone."""
    return curve(view) if rng.random() < 0.4 else view + curve(grey(view)) - grey(view)


def _gamma(view: Pixels, rng: Generator) -> Pixels:
    power = float(np.exp(rng.uniform(-0.55, 0.55)))
    return _tone(view, lambda levels: levels**power, rng)


def _contrast(view: Pixels, rng: Generator) -> Pixels:
    slope, middle = rng.uniform(0.6, 1.3), rng.uniform(0.42, 0.58)
    return _tone(view, lambda levels: middle + slope * (levels - 0.5), rng)


def _noise_reduction(view: Pixels, rng: Generator) -> Pixels:
    """Faint texture is wiped away, and edges stay."""
    detail = view - blur(view, rng.uniform(1, 3))
    faint = rng.uniform(2, 9) / _LEVELS
    smoothed: Pixels = view - detail * np.exp(-((grey(detail) / faint) ** 2))
    return smoothed


def _edge_enhancement(view: Pixels, rng: Generator) -> Pixels:
    luma = grey(view)
    return view + rng.uniform(0.4, 2.2) * (luma - blur(luma, rng.uniform(0.6, 1.5)))


def _noise(view: Pixels, rng: Generator) -> Pixels:
    """Colour is recorded at half the resolution, so its noise is coarser."""
    grain = rng.normal(size=(SIZE, SIZE, 3))
    colour = blur(grain - grey(grain), 0.7) * rng.uniform(0, 4)
    noisy: Pixels = view + rng.uniform(2, 9) / _LEVELS * (rng.normal(size=(SIZE, SIZE, 1)) + colour)
    return noisy


def _low_resolution(view: Pixels, rng: Generator) -> Pixels:
    """At times with the half of the rows that one field of an interlaced picture has."""
    side = int(rng.integers(110, SIZE))
    rows = max(side // 2, 90) if rng.random() < 0.3 else side
    return from_image(to_image(view).resize((side, rows), Image.Resampling.BICUBIC))


def _compression(view: Pixels, rng: Generator) -> Pixels:
    """Real H.264, whose smoothed blocks look nothing like JPEG's."""
    width, height = (2 * int(half) for half in rng.integers((120, 100), (230, 180)))
    enlarged = np.asarray(to_image(view).resize((width, height), Image.Resampling.BICUBIC))
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
    encoder.time_base, encoder.thread_count = Fraction(1, 25), 1
    encoder.options = {"preset": "veryfast", "qp": str(rng.integers(26, 44))}
    frame = av.VideoFrame.from_ndarray(enlarged, "rgb24").reformat(format="yuv420p")
    decoder = av.CodecContext.create("h264", "r")
    decoder.thread_count = 1
    packets = [*encoder.encode(frame), *encoder.encode(None), None]
    (decoded,) = (each for packet in packets for each in decoder.decode(packet))
    return from_image(Image.fromarray(decoded.to_ndarray(format="rgb24")))


# Each fault with its chance.
_FAULTS: tuple[tuple[float, Callable[[Pixels, Generator], Pixels]], ...] = (
    (0.3, _soft_optics),
    (0.12, _vignette),
    (0.2, relight),
    (0.3, _white_balance),
    (0.2, _saturation),
    (0.3, _gamma),
    (0.3, _contrast),
    (0.2, _noise_reduction),
    (0.2, _edge_enhancement),
    (0.22, _noise),
    (0.15, _low_resolution),
    (0.45, _compression),
)
