"""Picking moments out of a withdrawal, by their Q.

Its best and worst stretches are for a reviewer to look at first. Its frame selection, of clear and
varied views, is for segmenting the mucosa.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from inference.features import Features
from inference.pictures.glimpses import shown_samples
from inference.quality.model import load_model
from inference.quality.timeline import Timeline, build_timeline
from inference.quality.withdrawal import Withdrawal

_LONGEST_STRETCH_SAMPLES = 10

# The starter's Q from which a view is clear.
CLEAR_Q = 0.5
# Where little is clear, as on equipment that the starter has not seen, the clearest must do.
_CLEAREST_SHARE = 0.25


@dataclass(frozen=True)
class RatedStretch:
    start_s: float
    end_s: float
    mean_q: float
    picture_s: float  # the moment that is most typical of it


def best_and_worst(
    timeline: Timeline, withdrawal: Withdrawal, count: int = 3
) -> tuple[list[RatedStretch], list[RatedStretch]]:
    """Up to `count` of each, none overlapping, wholly of counted samples.

    They are ranked by `q_frame`, since Q(t) lags behind what the picture shows. Parked counts as 0.
    """
    within = (timeline.t_s >= withdrawal.start_s) & (timeline.t_s < withdrawal.end_s)
    free = timeline.counted & within
    length = int(np.clip(free.sum() // (4 * count), 1, _LONGEST_STRETCH_SAMPLES))
    earned = timeline.q_frame * ~timeline.parked
    means = sliding_window_view(earned, length).mean(1)
    best: list[RatedStretch] = []
    worst: list[RatedStretch] = []
    for chosen, sign in [(best, 1), (worst, -1)] * count:
        candidates = np.flatnonzero(sliding_window_view(free, length).all(1))
        if not candidates.size:
            break
        first = int(candidates[np.argmax(sign * means[candidates])])
        rows = slice(first, first + length)
        free[rows] = False
        typical = first + int(np.abs(earned[rows] - means[first]).argmin())
        end_s = min(float(timeline.until_s[rows][-1]), withdrawal.end_s)
        start_s, picture_s = float(timeline.t_s[first]), float(timeline.t_s[typical])
        chosen.append(RatedStretch(start_s, end_s, float(means[first]), picture_s))
    return best, worst


def choose_frames(
    parts: Sequence[Features], start_s: float, end_s: float, count: int
) -> list[tuple[int, int]]:
    """Up to `count` clear, varied samples between two moments, each as (part, second in it).

    The starter judges what is clear, since a fitted model's Q measures something else.
    """
    timeline = build_timeline(parts, load_model())
    usable = timeline.counted & (timeline.t_s >= start_s) & (timeline.t_s < end_s)
    usable &= ~timeline.parked & np.concatenate([shown_samples(part) for part in parts])
    embedding = np.concatenate([part.embedding for part in parts])
    places = [
        (index, second) for index, part in enumerate(parts) for second in range(len(part.t_s))
    ]
    return [places[row] for row in clear_and_varied(timeline.q_frame, embedding, usable, count)]


def clear_and_varied(
    clarity: NDArray[np.float64],
    embedding: NDArray[np.floating],
    usable: NDArray[np.bool_],
    count: int,
) -> list[int]:
    """Rows in order: one from each of `count` equal stretches of the clear time.

    Equal stretches let a plain mean over the frames stand for all that was seen. Of a stretch's
    clearer half, the sample least like those already taken is chosen.
    """
    if not (count and usable.any()):
        return []
    bar = min(CLEAR_Q, float(np.quantile(clarity[usable], 1 - _CLEAREST_SHARE)))
    clear = np.flatnonzero(usable & (clarity >= bar))
    chosen: list[int] = []
    for stretch in np.array_split(clear, min(count, len(clear))):
        clearer = stretch[np.argsort(-clarity[stretch], kind="stable")[: (len(stretch) + 1) // 2]]
        likeness = embedding[clearer].astype(np.float32) @ embedding[chosen].astype(np.float32).T
        chosen.append(int(clearer[likeness.max(axis=1, initial=-1).argmin()]))
    return chosen
