"""A table of a recording's packets on one steady clock, made without decoding any.

Recorders write timestamps that are absent, repeat, jump or go back. `repair_clock` mends them.
"""

import math
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np
import scipy
from numpy.typing import NDArray

from inference.clock import LONGEST_KEPT_GAP_S, LONGEST_PAUSE_S, Pause, RecorderTimes, format_clock
from inference.errors import RefusedInputError
from inference.video.source import Header, Limits, Source, Stamp, Stamps, Tick

_Times = NDArray[np.float64]

NO_PICTURES = "No picture in the video can be read. Copy or export it again from the recorder."
# Damage smears the pictures that follow until a keyframe, or until motion has painted over it.
LONGEST_SMEAR_S = 10.0

_MOST_PACKETS_A_SECOND = 240
_CUT_SHORT_S = 1.0
_SHORTEST_HOLE_S = 0.5
_STAMP = np.dtype(list(zip(Stamp._fields, "dddd????", strict=True)))


@dataclass(frozen=True, eq=False)
class Index:
    """The arrays are (packets,), in decoding order."""

    t_s: NDArray[np.float64]  # NaN for a packet that is never shown
    key: NDArray[np.bool_]  # decoding can start here
    corrupt: NDArray[np.bool_]  # damaged, or built on a packet that is
    reconfigured: bool  # some packet brings settings that later ones need
    # To seek by. None where a packet's meaning may depend on having read those before it.
    stamps: Stamps | None
    ends_early: bool  # and `warnings` says so
    # False where the file tells only the order of decoding, which may be a few pictures off.
    knows_order: bool
    duration_s: float
    step_s: float
    warnings: tuple[str, ...]
    pauses: tuple[Pause, ...]
    recorder_times: RecorderTimes

    @property
    def sample_count(self) -> int:
        return max(1, math.ceil(self.duration_s - 1e-3))


def build_index(source: Source, limits: Limits, tick: Tick) -> Index:
    most = math.ceil(limits.max_duration_s * _MOST_PACKETS_A_SECOND)
    stamps = np.fromiter(islice(source.stamps(tick), most + 1), _STAMP)
    if len(stamps) > most:
        limits.check_duration(math.inf)
    visible = ~stamps["hidden"]
    if not visible.any():
        raise RefusedInputError(NO_PICTURES)

    shown = stamps[visible]
    knows_order = bool(np.isfinite(shown["shown_s"]).mean() > 0.99)
    # Mixing the two kinds of stamp would look like repeats, so the more complete kind is used.
    use_shown = knows_order or not np.isfinite(shown["decoded_s"]).any()
    stamps_s = shown["shown_s" if use_shown else "decoded_s"]
    clock = repair_clock(stamps_s, shown["key"], shown["position"], source.header.frame_rate)
    limits.check_duration(clock.duration_s)

    corrupt = stamps["corrupt"].copy()
    if not source.header.promises_duration:
        corrupt[1:] |= _after_holes(stamps, clock.step_s) & ~stamps["key"][1:]
    t_s = np.full(len(stamps), np.nan)
    t_s[visible] = clock.t_s
    # A header's duration means nothing where the clock had to be repaired.
    cut_short = () if clock.warnings else _cut_short(source.header, stamps_s, clock.duration_s)
    known_s = stamps_s[np.isfinite(stamps_s)]
    reconfigured = bool(stamps["reconfigures"][1:].any())
    return Index(
        t_s=t_s,
        key=stamps["key"].copy(),
        corrupt=_with_smears(corrupt, stamps["key"], clock.step_s),
        reconfigured=reconfigured,
        stamps=None if reconfigured or corrupt.any() else stamps,
        ends_early=bool(cut_short),
        knows_order=knows_order,
        duration_s=clock.duration_s,
        step_s=clock.step_s,
        warnings=source.header.warnings + clock.warnings + cut_short,
        pauses=clock.pauses,
        recorder_times=RecorderTimes(
            first_stamp_s=float(known_s[0]) if len(known_s) else None,
            time_of_day_s=source.header.time_of_day_s,
            span_s=clock.duration_s + sum(pause.length_s for pause in clock.pauses),
        ),
    )


def describe_cut(end_s: float, stated_s: float | None = None) -> str:
    end = format_clock(end_s)
    lost = f"{end} to {format_clock(stated_s)}" if stated_s else f"anything after {end}"
    return f"The file is cut short: {lost} is missing. Copy it again from the recorder if you can."


def _after_holes(stamps: Stamps, step_s: float) -> NDArray[np.bool_]:
    """(packets - 1,) where both time and bytes are skipped: streams pass a hole in silence."""
    lost_s = np.diff(stamps["decoded_s"]) - step_s
    unread = np.diff(stamps["position"]) - stamps["size"][:-1]
    bytes_a_second = np.median(stamps["size"]) / step_s
    return np.asarray((lost_s > _SHORTEST_HOLE_S) & (unread > 0.5 * lost_s * bytes_a_second))


def _with_smears(
    corrupt: NDArray[np.bool_], key: NDArray[np.bool_], step_s: float
) -> NDArray[np.bool_]:
    numbers = np.arange(len(key))
    last_fault = np.maximum.accumulate(np.where(corrupt, numbers, -1))
    last_key = np.maximum.accumulate(np.where(key, numbers, 0))
    return np.asarray((last_fault >= last_key) & (numbers - last_fault <= LONGEST_SMEAR_S / step_s))


def _cut_short(header: Header, stamps_s: NDArray[np.float64], found_s: float) -> tuple[str, ...]:
    if header.cut_short:
        return (describe_cut(found_s),)
    stated_s = header.info.duration_s
    if not header.promises_duration or stated_s is None:
        return ()
    # Some formats count their duration from zero, even where the clock starts later.
    start_s = float(np.nan_to_num(stamps_s[0]))
    if 0 < start_s < stated_s - found_s + _CUT_SHORT_S:
        stated_s -= start_s
    return (describe_cut(found_s, stated_s),) if stated_s - found_s >= _CUT_SHORT_S else ()


# Muxers nudge a repeated stamp on by one tick, which is at most a millisecond.
_SAME_INSTANT_S = 0.0015
# In packets. Compression stores pictures out of order, but never further apart than this.
_STEP_BACK_WINDOW = 33
_STEP_BACK_S = 0.25
_SHORTEST_GAP_S = 0.5
_USUAL_RATE = 25.0


@dataclass(frozen=True, eq=False)
class RepairedClock:
    t_s: _Times  # (packets,) in decoding order, from 0
    duration_s: float
    step_s: float  # the usual time from one picture to the next
    warnings: tuple[str, ...]
    pauses: tuple[Pause, ...]


def repair_clock(
    stamps_s: _Times, key: NDArray[np.bool_], position: _Times, stated_rate: float | None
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


def _where(times_s: _Times) -> str:
    first = format_clock(times_s[0])
    return f"at {first}" if len(times_s) == 1 else f"in {len(times_s)} places, first at {first}"


def _fill_unknown(stamps_s: _Times, step_s: float) -> _Times:
    """A packet without a stamp follows the last one that has one."""
    numbers = np.arange(len(stamps_s))
    known = np.isfinite(stamps_s)
    if not known.any():
        return np.arange(len(stamps_s), dtype=np.float64) * step_s
    anchor = np.maximum.accumulate(np.where(known, numbers, known.argmax()))
    # A little short of a whole step, so as not to land on a reordered neighbour's stamp.
    filled: _Times = stamps_s[anchor] + (numbers - anchor) * step_s - 0.1 * step_s * ~known
    return filled


def _steps_back(stamps_s: _Times, key: NDArray[np.bool_]) -> list[int]:
    """The packets at which the clock goes back by more than reordering can explain."""
    recent_low = scipy.ndimage.minimum_filter1d(
        stamps_s, _STEP_BACK_WINDOW, origin=_STEP_BACK_WINDOW // 2, mode="nearest"
    )
    earlier_than_all = stamps_s[1:] < recent_low[:-1] - _STEP_BACK_S
    # A keyframe is shown after everything that is stored before it.
    early_key = key[1:] & (np.diff(stamps_s) < -_STEP_BACK_S)
    return [int(number) + 1 for number in np.flatnonzero(earlier_than_all | early_key)]


def _instants(steps: _Times) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each run of pictures that share a stamp: its first picture, and how many they are."""
    firsts = np.concatenate([[0], np.flatnonzero(np.abs(steps) > _SAME_INSTANT_S) + 1])
    return firsts, np.diff(firsts, append=len(steps) + 1)


def _usual_step(steps: _Times, stated_step_s: float) -> float:
    firsts, counts = _instants(steps)
    each = steps[firsts[1:] - 1] / counts[:-1]
    each = each[each > _SAME_INSTANT_S]
    return float(np.median(each)) if len(each) else stated_step_s


def _spread_repeats(steps: _Times, step_s: float) -> NDArray[np.intp]:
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
    steps: _Times, step_s: float, position: _Times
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
