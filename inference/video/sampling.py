"""Choosing the picture that stands for a moment, and fetching it."""

from collections.abc import Generator, Iterator
from contextlib import closing

import av
import numpy as np
from numpy.typing import NDArray

from inference.video.decoding import Findings, Numbers, decode
from inference.video.index import Index
from inference.video.source import Source, Tick

NO_PACKET = -1

_HALF_A_SAMPLE_S = 0.501
_LONG_S = 120
# A nearby keyframe is another moment than the exact second, with a Q that differs by about 0.14.
# It takes this many samples to bring that down to 1% of their sum, so a shorter recording is
# sampled exactly, as is one that is cheap to decode.
_EXACT_UP_TO_S = 480
_EXACT_UP_TO_PIXELS = 4e9
# A packet may yield no picture of its own; a neighbour this close stands in for it.
_STAND_IN_S = 0.2


def is_long(index: Index) -> bool:
    """Long enough for small errors in single samples to even out."""
    return index.duration_s > _LONG_S


def plan_samples(source: Source, index: Index) -> Numbers:
    """The packet for each whole second, or NO_PACKET where the recording has no picture."""
    info = source.header.info
    pixels = len(index.t_s) * info.width * info.height
    exact = index.duration_s <= _EXACT_UP_TO_S or pixels <= _EXACT_UP_TO_PIXELS
    seconds = np.arange(index.sample_count, dtype=np.float64)
    return plan(index, seconds, keyframe_within_s=0 if exact else _HALF_A_SAMPLE_S)


def plan(index: Index, times_s: NDArray[np.float64], keyframe_within_s: float) -> Numbers:
    """The packet nearest to each time, or a keyframe if one is near enough."""
    shown = np.isfinite(index.t_s)
    reach_s = max(_HALF_A_SAMPLE_S, min(index.step_s, 1.0))
    exact = _nearest(index, shown, times_s, reach_s)
    keys = _nearest(index, shown & index.key & ~index.corrupt, times_s, keyframe_within_s)
    return np.where(keys == NO_PACKET, exact, keys)


def fetch(
    source: Source, index: Index, planned: Numbers, tick: Tick, findings: Findings
) -> Generator[av.VideoFrame | None, None, None]:
    """One picture, or None, for each planned packet. They must be planned in order of time."""
    exists = planned != NO_PACKET
    with closing(_nearest_pictures(source, index, planned[exists], tick, findings)) as pictures:
        for present in exists:
            yield next(pictures) if present else None
        # Runs the decoder on to the end, where a cut shows.
        next(pictures, None)


def _nearest(
    index: Index, among: NDArray[np.bool_], times_s: NDArray[np.float64], reach_s: float
) -> Numbers:
    numbers = np.flatnonzero(among)
    if not len(numbers):
        return np.full(len(times_s), NO_PACKET, np.intp)
    numbers = numbers[np.argsort(index.t_s[numbers], kind="stable")]
    sorted_s = index.t_s[numbers]
    found = numbers[np.searchsorted((sorted_s[:-1] + sorted_s[1:]) / 2, times_s)]
    return np.where(np.abs(index.t_s[found] - times_s) <= reach_s, found, NO_PACKET)


def _nearest_pictures(
    source: Source, index: Index, wanted: Numbers, tick: Tick, findings: Findings
) -> Generator[av.VideoFrame | None, None, None]:
    wanted_s = index.t_s[wanted]
    best: dict[int, tuple[float, av.VideoFrame]] = {}
    settled, previous_s = 0, 0.0

    def settle(count: int) -> Iterator[av.VideoFrame | None]:
        nonlocal settled
        while settled < count:
            found = best.pop(settled, None)
            settled += 1
            yield found[1] if found else None

    # The last packet is decoded too: only that shows whether the file ends in mid-picture.
    with_last = np.append(wanted, len(index.t_s) - 1)
    with closing(decode(source, index, with_last, tick, findings)) as frames:
        for t_s, frame in frames:
            first, end = np.searchsorted(wanted_s, [t_s - _STAND_IN_S, t_s + _STAND_IN_S])
            for place in range(max(first, settled), end):
                distance_s = abs(t_s - wanted_s[place])
                if place not in best or distance_s < best[place][0]:
                    best[place] = distance_s, frame
            # Two pictures must agree that a moment has passed, since one stamp may be wild.
            passed_s = min(t_s, previous_s) - _STAND_IN_S
            yield from settle(int(np.searchsorted(wanted_s, passed_s)))
            previous_s = t_s
    yield from settle(len(wanted))
