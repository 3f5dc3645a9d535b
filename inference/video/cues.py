"""Photometric cues: what the encoder is too forgiving of, such as blur and a missing lumen.

They must not depend on the recorder. So they are read at half size, below the scale of codec noise
and interlacing; as ratios of light, which gain leaves alone; and within a fixed central disc, which
leaves out black corners, watermarks and the position inset without any threshold.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

CUE_NAMES = (
    "fine_detail",  # log of the typical contrast of vessels and texture
    "coarse_detail",  # the same for folds
    "sharpness",  # log of the ratio of fine to coarse contrast along the strongest edges
    "lumen",  # log of how much darker the darkest part is than the lit wall
    "brightness",  # 0 to 1
    "redness",  # log of red over green
    "yellowness",  # log of green over blue
)

_SIZE = 224
_RADIUS = 0.44
_INSET_WIDTH, _INSET_HEIGHT = 0.40, 0.38
_LUMA = (0.299, 0.587, 0.114)
# Added before taking logs, so that noise in the dark does not count as contrast.
_DARK_LEVEL = 24.0
# About what a codec adds to a blank wall.
_CONTRAST_FLOOR = 0.003

_Plane = NDArray[np.float32]


def measure_cues(pictures: NDArray[np.uint8]) -> dict[str, NDArray[np.float32]]:
    """(n, 224, 224, 3) RGB pictures of the field of view give an (n,) column for each cue."""
    if pictures.dtype != np.uint8 or pictures.shape[1:] != (_SIZE, _SIZE, 3):
        raise ValueError(f"Expected uint8 pictures of shape (n, {_SIZE}, {_SIZE}, 3).")
    rows = [_measure(picture) for picture in pictures]
    return {name: np.array([row[name] for row in rows], np.float32) for name in CUE_NAMES}


def _measure(picture: NDArray[np.uint8]) -> dict[str, float]:
    red, green, blue = (_halve(picture[..., channel].astype(np.float32)) for channel in range(3))
    luma = _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue
    fine = np.log(luma + _DARK_LEVEL)
    middle = _halve(_blur(fine))
    coarse = _halve(_blur(middle))
    fine_contrast = _halve(_contrast(fine))
    middle_contrast = _contrast(middle)
    light = np.sort(_central(coarse))
    colour = [np.log(_central(plane).mean() + _DARK_LEVEL) for plane in (red, green, blue)]
    return {
        "fine_detail": _typical(fine_contrast),
        "coarse_detail": _typical(middle_contrast),
        "sharpness": _strongest(fine_contrast) - _strongest(middle_contrast),
        "lumen": _mean_between(light, 0.5, 0.9) - _mean_between(light, 0.0, 0.06),
        "brightness": float(_central(luma).mean()) / 255,
        "redness": colour[0] - colour[1],
        "yellowness": colour[1] - colour[2],
    }


def _halve(plane: _Plane) -> _Plane:
    rows = plane[::2] + plane[1::2]
    halved: _Plane = (rows[:, ::2] + rows[:, 1::2]) * np.float32(0.25)
    return halved


def _blur(plane: _Plane) -> _Plane:
    padded = np.pad(plane, 1, mode="edge")
    rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    blurred: _Plane = (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) * np.float32(1 / 16)
    return blurred


def _contrast(plane: _Plane) -> _Plane:
    """The size of one octave's ripples at each pixel. Smooth shading has none."""
    smooth = _blur(plane)
    contrast: _Plane = np.abs(smooth - _blur(_blur(smooth)))
    return contrast


def _typical(contrast: _Plane) -> float:
    # A mean of logs, so that a few highlights on a blank wall count for little.
    return float(np.log(_central(contrast) + _CONTRAST_FLOOR).mean())


def _strongest(contrast: _Plane) -> float:
    return float(np.log(_mean_between(np.sort(_central(contrast)), 0.8, 0.98) + _CONTRAST_FLOOR))


def _mean_between(ordered: _Plane, low: float, high: float) -> float:
    return float(ordered[round(low * len(ordered)) : round(high * len(ordered))].mean())


def _central(plane: _Plane) -> _Plane:
    return plane[_central_mask(len(plane))]


@cache
def _central_mask(side: int) -> NDArray[np.bool_]:
    y, x = (np.indices((side, side)) + 0.5) / side
    inset = (x < _INSET_WIDTH) & (y > 1 - _INSET_HEIGHT)
    mask: NDArray[np.bool_] = (np.hypot(x - 0.5, y - 0.5) < _RADIUS) & ~inset
    return mask
