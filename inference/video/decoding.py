"""Choosing the packet that stands for each moment, and decoding no more than those need.

A run is a stretch of packets that starts at a keyframe and needs nothing before it. Damaged
pictures, and those that they smear, are left out and noted in `Findings`.
"""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any

import av
import numpy as np
from av.codec.context import ThreadType
from av.video.frame import PictureType
from numpy.typing import NDArray

from inference.features import runs
from inference.video.index import LONGEST_SMEAR_S, Index
from inference.video.source import Source, Tick
from inference.video.threads import in_order

Numbers = NDArray[np.intp]  # of packets
_Mask = NDArray[np.bool_]
_Run = Iterable[tuple[int, "av.Packet[Any]"]]
# Frames whose pts is their packet's number, and None for each failure.
_Frames = Iterable[av.VideoFrame | None]

NO_PACKET = -1

# Where a file tells only the order of decoding, a picture may be this many from its place.
ORDER_SLACK_PICTURES = 4

_HALF_A_SAMPLE_S = 0.501
_LONG_S = 120
# A nearby keyframe is another moment than the exact second, with a Q that differs by about 0.14.
# It takes this many samples to bring that down to 1% of their sum, so a shorter recording is
# sampled exactly, as is one that is cheap to decode.
_EXACT_UP_TO_S = 480
_EXACT_UP_TO_PIXELS = 4e9
# A packet may yield no picture of its own; a neighbour this close stands in for it.
_STAND_IN_S = 0.2

_KEYFRAMES_TRIED = 3

# In these codecs no picture depends on one that is marked as no reference.
_MAY_SKIP = ("h264", "mpeg2video", "mpeg4")
# In these a new decoder can start at any keyframe.
_MAY_SHARE = ("h264", "hevc", "mjpeg", "mpeg2video", "prores")
# Fixed, because it decides how many pictures around a fault are lost.
_THREADS = 4
# In packets: the longest run whose pictures wait in memory, and the longest whose packets do.
_SHORT_RUN, _LONGEST_HELD_RUN = 3, 600


@dataclass
class Findings:
    """What came to light while decoding."""

    damage_s: set[int] = field(default_factory=set)  # whole seconds
    resized_s: float | None = None
    high_dynamic_range: bool = False


def is_long(duration_s: float) -> bool:
    """Long enough for small errors in single samples to even out."""
    return duration_s > _LONG_S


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


def decode(
    source: Source, index: Index, wanted: Numbers, tick: Tick, findings: Findings
) -> Generator[tuple[float, av.VideoFrame], None, None]:
    """The sound pictures among the wanted packets and those they need, with their times."""
    if source.header.split_fields:
        wanted = np.union1d(wanted, np.clip([wanted - 1, wanted + 1], 0, len(index.key) - 1))
    last_s, smeared_until_s = 0.0, -math.inf
    is_wanted = np.zeros_like(index.key)
    is_wanted[wanted] = True
    for frame in _decode_runs(source, index, needed_for(index, wanted), is_wanted, tick):
        if frame is None:
            findings.damage_s.add(int(last_s))
            smeared_until_s = last_s + LONGEST_SMEAR_S
            continue
        number = frame.pts
        if number is None or not 0 <= number < len(index.t_s) or np.isnan(index.t_s[number]):
            continue
        last_s = float(index.t_s[number])
        if frame.is_corrupt or index.corrupt[number]:
            findings.damage_s.add(int(last_s))
            if frame.is_corrupt and frame.pict_type != PictureType.B:
                smeared_until_s = last_s + LONGEST_SMEAR_S
            continue
        if index.key[number]:
            smeared_until_s = -math.inf
        if last_s > smeared_until_s:
            _note_format(frame, last_s, source, findings)
            yield last_s, frame


def with_checked_keyframes(source: Source, index: Index, tick: Tick) -> Index:
    """The index, without its keyframes if they turn out not to be whole pictures.

    Low-latency encoders refresh a strip at a time, and some muxers mark every packet as a key.
    """
    keys = np.flatnonzero(index.key & np.isfinite(index.t_s))[1 : 1 + _KEYFRAMES_TRIED]
    if not len(keys):
        return index
    needed = np.zeros_like(index.key)
    needed[keys] = True
    whole = 0
    with source.read(needed, tick, index.stamps) as (decoder, packets):
        for _, packet in packets:
            frames = [*_feed(decoder, packet), *_drain(decoder)]
            whole += any(f and (f.key_frame or f.pict_type == PictureType.I) for f in frames)
    return index if 2 * whole > len(keys) else replace(index, key=np.zeros_like(index.key))


def needed_for(index: Index, wanted: Numbers) -> _Mask:
    """Every packet from the keyframe before each wanted one."""
    starts = np.union1d([0], np.flatnonzero(index.key))
    group = np.searchsorted(starts, wanted, side="right") - 1
    # In an open group, pictures that are shown before their keyframe lean on the group before.
    leading = index.t_s[wanted] < index.t_s[starts[group]]
    if not index.knows_order:
        leading = (wanted > starts[group]) & (wanted <= starts[group] + ORDER_SLACK_PICTURES)
    edges = np.zeros(len(index.key) + 1, np.int64)
    np.add.at(edges, starts[np.maximum(group - leading, 0)], 1)
    np.add.at(edges, wanted + 1, -1)
    return np.cumsum(edges[:-1]) > 0


def mostly_lone_keyframes(needed: _Mask) -> bool:
    return bool(needed.sum() < 2 * np.count_nonzero(needed[1:] > needed[:-1]))


def _nearest(index: Index, among: _Mask, times_s: NDArray[np.float64], reach_s: float) -> Numbers:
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


def _note_format(frame: av.VideoFrame, t_s: float, source: Source, findings: Findings) -> None:
    info = source.header.info
    if findings.resized_s is None and (frame.width, frame.height) != (info.width, info.height):
        findings.resized_s = t_s
    findings.high_dynamic_range |= frame.color_trc in (16, 18)  # PQ and HLG


def _decode_runs(
    source: Source, index: Index, needed: _Mask, wanted: _Mask, tick: Tick
) -> Iterator[av.VideoFrame | None]:
    # Threads that take a frame each only cost time where most runs are a lone keyframe.
    lone = mostly_lone_keyframes(needed)
    with ExitStack() as stack:
        # Entered first, so that it is left last: threads add their decoders to it as they start.
        readings = stack.enter_context(ExitStack())

        def open_reading(packets: _Mask) -> tuple[av.VideoCodecContext, _Run]:
            decoder, read = readings.enter_context(source.read(packets, tick, index.stamps))
            decoder.thread_type = ThreadType.SLICE if lone else ThreadType.AUTO
            decoder.thread_count = _THREADS
            return decoder, read

        decoder, packets = open_reading(needed)
        decode_here = partial(_decode_run, decoder, wanted, tick)

        def another_decoder() -> Callable[[list[Any]], _Frames]:
            decode = partial(_decode_run, open_reading(np.zeros_like(needed))[0], wanted, _no_tick)
            # A longer run is left to the calling thread, which takes its pictures one by one.
            return lambda run: list(decode(run)) if len(run) <= _SHORT_RUN else decode_here(run)

        run_of = np.cumsum(~needed)
        grouped = (run for _, run in groupby(packets, lambda pair: run_of[pair[0]]))
        decoded: Iterable[_Frames] = map(decode_here, grouped)
        longest = max((end - start for start, end in runs(needed)), default=0)
        shared = decoder.name in _MAY_SHARE and not index.reconfigured
        if lone and shared and longest <= _LONGEST_HELD_RUN:
            decoded = stack.enter_context(closing(in_order(another_decoder, map(list, grouped))))
        for frames in decoded:
            yield from frames
            tick()


def _decode_run(decoder: av.VideoCodecContext, wanted: _Mask, tick: Tick, run: _Run) -> _Frames:
    for number, packet in run:
        if decoder.name in _MAY_SKIP:
            decoder.skip_frame = "DEFAULT" if wanted[number] else "NONREF"
        packet.pts = packet.dts = number
        yield from _feed(decoder, packet)
        tick()
    yield from _drain(decoder)


def _feed(decoder: av.VideoCodecContext, packet: "av.Packet[Any] | None") -> _Frames:
    try:
        return list(decoder.decode(packet))
    except av.FFmpegError:
        return [None]


def _drain(decoder: av.VideoCodecContext) -> _Frames:
    frames = _feed(decoder, None)
    decoder.flush_buffers()
    return frames


def _no_tick() -> None:
    """Progress is reported by the calling thread alone."""
