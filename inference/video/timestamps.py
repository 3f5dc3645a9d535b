"""One steady clock from timestamps that may be absent, repeat, jump or go back."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter1d

from inference.clock import format_clock
from inference.pauses import LONGEST_KEPT_GAP_S, LONGEST_PAUSE_S, Pause

Times = NDArray[np.float64]

# Muxers nudge a repeated stamp on by one tick, which is at most a millisecond.
_SAME_INSTANT_S = 0.0015
# Compression stores pictures out of order, but never further apart than this.
_REORDER_PICTURES = 33
_STEP_BACK_S = 0.25
_SHORTEST_GAP_S = 0.5
_USUAL_RATE = 25.0


@dataclass(frozen=True, eq=False)
class RepairedClock:
    t_s: Times  # (packets,) in decoding order, from 0
    duration_s: float
    step_s: float  # the usual time from one picture to the next
    warnings: tuple[str, ...]
    pauses: tuple[Pause, ...]


def repair_clock(
    stamps_s: Times, key: NDArray[np.bool_], position: Times, stated_rate: float | None
) -> RepairedClock:
    """All arrays are (packets,) in decoding order, with NaN where a value is unknown."""
    stated_step_s = 1 / (stated_rate or _USUAL_RATE)
    stamps_s = _fill_unknown(stamps_s, stated_step_s)
    bounds = [0, *_steps_back(stamps_s, key), len(stamps_s)]
    order = np.concatenate(
        [start + np.argsort(stamps_s[start:end], kind="stable") for start, end in pairwise(bounds)]
    )
    # steps[i] leads from picture i to picture i + 1, in the order in which they are shown.
    steps = np.diff(stamps_s[order])
    step_s = _usual_step(steps, stated_step_s)
    repeats = _spread_repeats(steps, step_s)
    back = np.flatnonzero(steps < 0)
    forward, stays = _gaps_to_close(steps, step_s, position[order])
    skipped_s = steps[forward] - step_s
    steps[back] = steps[forward] = step_s

    shown_s = np.concatenate([[0.0], np.cumsum(steps)])
    t_s = np.empty_like(shown_s)
    t_s[order] = shown_s
    faults = (
        (repeats, "repeat"),
        (back, "go back"),
        (forward, f"jump forward by {format_clock(skipped_s.sum())}"),
    )
    warnings = tuple(
        f"The timestamps {fault} {_where(shown_s[places])}. They were repaired so that the "
        "pictures follow on without a break; check that the recording's length is right."
        for places, fault in faults
        if len(places)
    )
    pauses = tuple(
        Pause(float(at_s), float(length_s))
        for at_s, length_s in zip(shown_s[forward + 1][stays], skipped_s[stays], strict=True)
        if length_s < LONGEST_PAUSE_S
    )
    return RepairedClock(t_s, round(float(shown_s[-1]) + step_s, 6), step_s, warnings, pauses)


def _where(times_s: Times) -> str:
    first = format_clock(times_s[0])
    return f"at {first}" if len(times_s) == 1 else f"in {len(times_s)} places, first at {first}"


def _fill_unknown(stamps_s: Times, step_s: float) -> Times:
    """A packet without a stamp follows the last one that has one."""
    numbers = np.arange(len(stamps_s))
    known = np.isfinite(stamps_s)
    if not known.any():
        return np.arange(len(stamps_s), dtype=np.float64) * step_s
    anchor = np.maximum.accumulate(np.where(known, numbers, known.argmax()))
    # A little short of a whole step, so as not to land on a reordered neighbour's stamp.
    filled: Times = stamps_s[anchor] + (numbers - anchor) * step_s - 0.1 * step_s * ~known
    return filled


def _steps_back(stamps_s: Times, key: NDArray[np.bool_]) -> list[int]:
    """The packets at which the clock goes back by more than reordering can explain."""
    recent_low = minimum_filter1d(
        stamps_s, _REORDER_PICTURES, origin=_REORDER_PICTURES // 2, mode="nearest"
    )
    earlier_than_all = stamps_s[1:] < recent_low[:-1] - _STEP_BACK_S
    # A keyframe is shown after everything that is stored before it.
    early_key = key[1:] & (np.diff(stamps_s) < -_STEP_BACK_S)
    return [int(number) + 1 for number in np.flatnonzero(earlier_than_all | early_key)]


def _instants(steps: Times) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each run of pictures that share a stamp: its first picture, and how many they are."""
    firsts = np.concatenate([[0], np.flatnonzero(np.abs(steps) > _SAME_INSTANT_S) + 1])
    return firsts, np.diff(firsts, append=len(steps) + 1)


def _usual_step(steps: Times, stated_step_s: float) -> float:
    firsts, counts = _instants(steps)
    each = steps[firsts[1:] - 1] / counts[:-1]
    each = each[each > _SAME_INSTANT_S]
    return float(np.median(each)) if len(each) else stated_step_s


def _spread_repeats(steps: Times, step_s: float) -> NDArray[np.intp]:
    """Give pictures that share a stamp times of their own, in place. Returns where they start."""
    firsts, counts = _instants(steps)
    firsts, counts = firsts[counts > 1], counts[counts > 1]
    for first, count in zip(firsts, counts, strict=True):
        run = steps[first : first + count]
        room_s = float(run.sum())
        if len(run) == count == 2 and 0 < room_s < 1.5 * step_s:
            # One picture too many, with the clock still right: making room would stretch time.
            run[:] = room_s / len(run)
        elif len(run) == count and (run[-1] < 0 or room_s > 2 * count * step_s):
            run[:-1] = step_s
            run[-1] = room_s - (count - 1) * step_s
        else:
            caught_up = room_s > 0.75 * count * step_s
            run[:] = room_s / len(run) if caught_up else step_s
    return firsts


def _gaps_to_close(
    steps: Times, step_s: float, position: Times
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The forward jumps that are not kept as missing time, and whether the clock stays ahead."""
    jumps = np.flatnonzero((steps < 0) | (steps > step_s + _SHORTEST_GAP_S))
    excess_s = steps[jumps] - step_s
    # A clock that strays and then returns makes two neighbouring jumps that cancel.
    cancels = np.abs(excess_s[:-1] + excess_s[1:]) < _SHORTEST_GAP_S
    strayed = np.zeros(len(jumps), bool)
    strayed[:-1] |= cancels
    strayed[1:] |= cancels

    # However long a gap is, it is real if the file has unreadable bytes to match.
    strides = np.abs(np.diff(position))
    known = strides[np.isfinite(strides)]
    bytes_a_second = float(np.median(known)) / step_s if len(known) else np.inf
    lost_data = strides[jumps] > 0.5 * bytes_a_second * np.abs(excess_s)
    too_long = (excess_s > max(LONGEST_KEPT_GAP_S, 10 * step_s)) & ~lost_data
    closed = (excess_s > 0) & (strayed | too_long)
    return jumps[closed], ~strayed[closed]
