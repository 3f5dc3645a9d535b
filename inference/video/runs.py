"""Decoding runs: stretches of packets that start at a keyframe and need nothing before it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import groupby
from typing import Any

import av
import numpy as np
from av.codec.context import ThreadType
from numpy.typing import NDArray

from inference.video.frozen import runs
from inference.video.in_order import in_order
from inference.video.index import Index
from inference.video.source import Source, Tick

Mask = NDArray[np.bool_]
Run = Iterable[tuple[int, "av.Packet[Any]"]]
# Frames whose pts is their packet's number, and None for each failure.
Frames = Iterable[av.VideoFrame | None]

# In these codecs no picture depends on one that is marked as no reference.
_MAY_SKIP = ("h264", "mpeg2video", "mpeg4")
# In these a new decoder can start at any keyframe.
_MAY_SHARE = ("h264", "hevc", "mjpeg", "mpeg2video", "prores")
# Fixed, because it decides how many pictures around a fault are lost.
_THREADS = 4
# In packets: the longest run whose pictures wait in memory, and the longest whose packets do.
_SHORT_RUN, _LONGEST_HELD_RUN = 3, 600


def mostly_lone_keyframes(needed: Mask) -> bool:
    return bool(needed.sum() < 2 * np.count_nonzero(needed[1:] > needed[:-1]))


def decode_runs(
    source: Source, index: Index, needed: Mask, wanted: Mask, tick: Tick
) -> Iterator[av.VideoFrame | None]:
    # Threads that take a frame each only cost time where most runs are a lone keyframe.
    lone = mostly_lone_keyframes(needed)
    with ExitStack() as stack:
        # Entered first, so that it is left last: threads add their decoders to it as they start.
        readings = stack.enter_context(ExitStack())

        def open_reading(packets: Mask) -> tuple[av.VideoCodecContext, Run]:
            decoder, read = readings.enter_context(source.read(packets, tick))
            decoder.thread_type = ThreadType.SLICE if lone else ThreadType.AUTO
            decoder.thread_count = _THREADS
            return decoder, read

        decoder, packets = open_reading(needed)
        decode_here = partial(_decode_run, decoder, wanted, tick)

        def another_decoder() -> Callable[[list[Any]], Frames]:
            decode = partial(_decode_run, open_reading(np.zeros_like(needed))[0], wanted, _no_tick)
            # A longer run is left to the calling thread, which takes its pictures one by one.
            return lambda run: list(decode(run)) if len(run) <= _SHORT_RUN else decode_here(run)

        run_of = np.cumsum(~needed)
        grouped = (run for _, run in groupby(packets, lambda pair: run_of[pair[0]]))
        decoded: Iterable[Frames] = map(decode_here, grouped)
        longest = max((end - start for start, end in runs(needed)), default=0)
        shared = decoder.name in _MAY_SHARE and not index.reconfigured
        if lone and shared and longest <= _LONGEST_HELD_RUN:
            decoded = stack.enter_context(closing(in_order(another_decoder, map(list, grouped))))
        for frames in decoded:
            yield from frames
            tick()


def feed(decoder: av.VideoCodecContext, packet: "av.Packet[Any] | None") -> Frames:
    try:
        return list(decoder.decode(packet))
    except av.FFmpegError:
        return [None]


def drain(decoder: av.VideoCodecContext) -> Frames:
    frames = feed(decoder, None)
    decoder.flush_buffers()
    return frames


def _decode_run(decoder: av.VideoCodecContext, wanted: Mask, tick: Tick, run: Run) -> Frames:
    for number, packet in run:
        if decoder.name in _MAY_SKIP:
            decoder.skip_frame = "DEFAULT" if wanted[number] else "NONREF"
        packet.pts = packet.dts = number
        yield from feed(decoder, packet)
        tick()
    yield from drain(decoder)


def _no_tick() -> None:
    """Progress is reported by the calling thread alone."""
