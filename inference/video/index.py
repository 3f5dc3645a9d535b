"""A table of a recording's packets on the repaired clock, made without decoding any."""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from inference.clock import format_clock
from inference.errors import RefusedInputError
from inference.pauses import Pause, RecorderTimes
from inference.video.limits import Limits
from inference.video.source import Header, Source, Stamp, Tick
from inference.video.timestamps import repair_clock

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
    return Index(
        t_s=t_s,
        key=stamps["key"].copy(),
        corrupt=_with_smears(corrupt, stamps["key"], clock.step_s),
        reconfigured=bool(stamps["reconfigures"][1:].any()),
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


def _after_holes(stamps: NDArray[np.void], step_s: float) -> NDArray[np.bool_]:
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
