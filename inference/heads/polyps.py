"""Polyp heads, and the moments that they suggest for a reviewer to accept or dismiss.

A polyp head is three small convolutions over the grid of a picture's patch features.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from inference.encoder_id import EncoderId
from inference.encoders.protocols import Encoder, ReadingEncoder
from inference.features import Features
from inference.storage import SHIPPED, load_head

# The probe outlines polyps in a picture; the spotter scores each sample while it is embedded.
POLYP_PROBE, POLYP_SPOTTER = SHIPPED / "polyp-probe-1", SHIPPED / "polyp-spotter-1"


# A picture's presence logit is the mean over this many of its patches, the strongest.
STRONGEST_PATCHES = 3

POLYP_SCORE = "polyp_score"  # the spotter's column in `Features.extras`

# A suggestion needs this many samples at the higher score, and reaches as far as the lower.
CLEAR_SCORE, _CLEAR_SAMPLES, FAINT_SCORE = 0.8, 2, 0.5
# A polyp drops out of view for moments while it is inspected and removed.
LONGEST_GAP_S = 5

_Array = NDArray[np.float32]
_SpottingPass = Callable[[NDArray[np.uint8]], tuple[_Array, _Array]]


@dataclass(frozen=True, eq=False)
class PolypHead:
    name: str
    encoder: EncoderId
    fitted_on: dict[str, Any]
    narrow: NDArray[np.float32]  # (width, d) reads each patch
    narrow_bias: NDArray[np.float32]  # (width,)
    context: NDArray[np.float32]  # (width, width) adds what the whole picture shows
    mixers: NDArray[np.float32]  # (layers, width, width, 3, 3) read ever farther neighbours
    mixer_biases: NDArray[np.float32]  # (layers, width)
    draw: NDArray[np.float32]  # (5, width, 3, 3) a logit for each quarter of a patch, and presence
    draw_bias: NDArray[np.float32]  # (5,)


@dataclass(frozen=True)
class Suggestion:
    """Times are on the video file's own clock."""

    start_s: float
    end_s: float
    peak_s: float  # the moment that is best shown
    score: float


def load_polyp_head(folder: Path) -> PolypHead:
    return load_head(PolypHead, folder)


def spotting_pass(encoder: Encoder) -> _SpottingPass | None:
    """Gives pictures' embeddings and polyp scores; None if the spotter reads another encoder."""
    head = load_polyp_head(POLYP_SPOTTER)
    if head.encoder != encoder.id or not isinstance(encoder, ReadingEncoder):
        return None
    return partial(encoder.embed_and_read, reader=partial(_polyp_scores, head))


def suggest_polyps(features: Features) -> list[Suggestion]:
    """In order of time, and never overlapping. Empty where the video has no polyp scores."""
    if POLYP_SCORE not in features.extras:
        return []
    scores = np.where(features.counted, features.extras[POLYP_SCORE], 0)
    ends_s = np.append(features.t_s[1:], features.duration_s)
    seen = np.flatnonzero(scores >= FAINT_SCORE)
    gaps_s = features.t_s[seen[1:]] - ends_s[seen[:-1]]
    suggestions = []
    for samples in np.split(seen, np.flatnonzero(gaps_s > LONGEST_GAP_S) + 1):
        if (scores[samples] >= CLEAR_SCORE).sum() >= _CLEAR_SAMPLES:
            peak = samples[scores[samples].argmax()]
            times = features.t_s[samples[0]], ends_s[samples[-1]], features.t_s[peak]
            suggestions.append(Suggestion(*map(float, (*times, scores[peak]))))
    return suggestions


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


def _polyp_scores(head: PolypHead, patches: NDArray[np.floating]) -> _Array:
    """(n,) from 0 to 1. They rank pictures; a polyp is far rarer in a video than in the fitting."""
    return np.asarray(scipy.special.expit(polyp_logits(head, patches)[1]))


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
    return np.asarray(values * scipy.special.ndtr(values))
