"""A video file, read as a video file and as nothing else."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from inference.errors import RefusedInputError
from inference.video.byte_ranges import ByteRange, JoinedRanges
from inference.video.limits import Limits
from inference.video.source import Header, Reading, Stamp, Tick, VideoInfo

# These hold pictures and no clock.
_BARE_STREAMS = ("h264", "hevc", "mpegvideo")
_STATE_A_DURATION = ("mov", "matroska", "avi", "asf", "mxf", "flv")
# None of these follows a reference to another file. The sound formats are let in only so that
# the refusal can say that there is no picture.
_DEMUXERS = (*_STATE_A_DURATION, *_BARE_STREAMS, "mpegts", "mpeg", "dv", "ogg", "wav", "mp3")
_OPEN_OPTIONS = {
    "format_whitelist": ",".join(_DEMUXERS),
    "protocol_whitelist": "none",
    # Inventing timestamps reads ahead without bound, and hides which ones are real.
    "fflags": "-genpts",
}
_READ_BYTES = 1 << 18
_ERRORS_WITHOUT_ADVANCE = 1000
# The demuxer still holds the last packet from before a hole, and then finds the first after it.
_PACKETS_AROUND_A_HOLE = 2
_TRANSPORT_PACKET_BYTES = (188, 192, 204)
_AVI_CHUNK_HEADER = 8
_PROGRESSIVE = 1  # AVFieldOrder; every higher value is a kind of interlacing
_PLAYLIST_MARKS = (b"#extm3u", b"ffconcat", b"[playlist]", b"<mpd", b"<asx", b"<smil", b"v=0")


class ContainerSource:
    def __init__(
        self,
        path: Path,
        ranges: Sequence[ByteRange],
        limits: Limits,
        frame_rate: float | None = None,
    ) -> None:
        """`frame_rate` times a bare stream, and is ignored where there are timestamps."""
        self._path, self._ranges, self._limits = path, ranges, limits
        self._hardware: HWAccel | None = None
        with self._open() as (_, container, stream):
            self._bare = container.format.name in _BARE_STREAMS
            if self._bare:
                self.header = _bare_header(stream, frame_rate)
            else:
                self.header = _header(container, stream, sum(length for _, length in ranges))

    def decoded_by(self, device_type: str) -> "ContainerSource":
        """The same file on a hardware decoder. Reading fails if there is none for it."""
        twin = copy.copy(self)
        twin._hardware = HWAccel(device_type, allow_software_fallback=False)
        return twin

    def stamps(self, tick: Tick) -> Iterator[Stamp]:
        with self._open() as (file, container, stream):
            unit = math.nan if self._bare else float(stream.time_base or math.nan)
            listed = _avi_index(stream) if container.format.name == "avi" else {}
            lost = 0
            for packet in _packets(file, container, stream, tick):
                if packet.pos in listed and packet.dts is not None:
                    lost = listed[packet.pos] - packet.dts
                yield Stamp(
                    shown_s=math.nan if packet.pts is None else (packet.pts + lost) * unit,
                    decoded_s=math.nan if packet.dts is None else (packet.dts + lost) * unit,
                    position=math.nan if packet.pos is None else packet.pos,
                    size=packet.size,
                    key=packet.is_keyframe,
                    corrupt=packet.is_corrupt,
                    hidden=packet.is_discard,
                    reconfigures=packet.has_sidedata("new_extradata"),
                )

    @contextmanager
    def read(self, needed: NDArray[np.bool_], tick: Tick) -> Iterator[Reading]:
        with self._open() as (file, container, stream):
            count = int(np.flatnonzero(needed).max(initial=-1)) + 1
            packets = enumerate(islice(_packets(file, container, stream, tick), count))
            stream.codec_context.options = decoder_options(self._limits)
            yield stream.codec_context, (pair for pair in packets if needed[pair[0]])

    @contextmanager
    def _open(self) -> Iterator[tuple[JoinedRanges, InputContainer, av.VideoStream]]:
        with JoinedRanges(self._path, self._ranges) as file:
            try:
                container = av.open(
                    file,
                    "r",
                    container_options=_OPEN_OPTIONS,
                    metadata_errors="replace",
                    buffer_size=_READ_BYTES,
                    hwaccel=self._hardware,
                )
            except av.FFmpegError as error:
                file.seek(0)
                raise RefusedInputError(_why_unreadable(file.read(512))) from error
            with container:
                yield file, container, _main_stream(container)


def decoder_options(limits: Limits) -> dict[str, str]:
    # A stream can outgrow its header part-way. Decoders count their padding, hence the margin.
    return {"max_pixels": str(min(2 * limits.max_pixels + 2**16, 2**31 - 1))}


def _why_unreadable(head: bytes) -> str:
    if head[4:8] == b"ftyp":
        return (
            "The video is incomplete: it has no readable index, as happens when it is copied "
            "while still recording. Copy it again once the recorder has finished."
        )
    if any(mark in head.lower() for mark in _PLAYLIST_MARKS):
        return (
            "The file is a playlist or script that points to other files, not a video. "
            "Use the video files themselves."
        )
    return (
        "The file is not a video in a format that can be read. "
        "Check that it is the recording, or export it again as MP4."
    )


def _main_stream(container: InputContainer) -> av.VideoStream:
    streams = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
    if not streams:
        content = "sound but no video" if container.streams.audio else "no video"
        raise RefusedInputError(f"The file holds {content}. Export it again with its picture.")
    readable = [s for s in streams if s.codec_context and s.width and s.height]
    if not readable:
        raise RefusedInputError(
            "The video is damaged, or compressed in a way that cannot be read. "
            "Export it again as MP4 with H.264."
        )
    # A preview track is smaller than the recording, and a poster has a single picture.
    return max(readable, key=lambda s: (s.frames != 1, s.width * s.height))


def _header(container: InputContainer, stream: av.VideoStream, size: int) -> Header:
    kind = container.format.name.split(",")[0]
    duration_s = None
    if stream.duration and stream.time_base:
        duration_s = float(stream.duration * stream.time_base)
    elif container.duration:
        duration_s = container.duration / av.time_base
    if kind == "avi" and stream.frames and stream.time_base:
        # FFmpeg shrinks a cut file's duration to fit its size; the count of frames stays.
        duration_s = float(stream.frames * stream.time_base)
    # Other formats state one duration for all tracks, and the sound may outlast the picture.
    of_the_video = kind in ("mov", "avi", "mxf") or len(container.streams) == 1
    rate = stream.guessed_rate or stream.average_rate
    return Header(
        info=VideoInfo(stream.width, stream.height, duration_s),
        frame_rate=float(rate) if rate else None,
        pixel_aspect=float(stream.sample_aspect_ratio or 1),
        promises_duration=kind in _STATE_A_DURATION and of_the_video,
        split_fields=_may_split_fields(stream),
        cut_short=kind == "mpegts" and all(size % unit for unit in _TRANSPORT_PACKET_BYTES),
        time_of_day_s=_time_of_day_s(container),
    )


def _time_of_day_s(container: InputContainer) -> float | None:
    try:
        made = datetime.fromisoformat(container.metadata.get("creation_time", ""))
    except ValueError:
        return None
    return made.hour * 3600 + made.minute * 60 + made.second


def _bare_header(stream: av.VideoStream, given_rate: float | None) -> Header:
    rate = given_rate or float(stream.codec_context.framerate or 0)
    if not rate:
        raise RefusedInputError(
            "The video has neither timestamps nor a frame rate, so it cannot be timed. "
            "Export it again as MP4."
        )
    warning = (
        f"The video has no timestamps, so it was timed at its stated {rate:.4g} frames a second. "
        "Check that its length is right."
    )
    return Header(
        info=VideoInfo(stream.width, stream.height, None),
        frame_rate=rate,
        pixel_aspect=float(stream.sample_aspect_ratio or 1),
        split_fields=_may_split_fields(stream),
        warnings=() if given_rate else (warning,),
    )


def _avi_index(stream: av.VideoStream) -> dict[int | None, int]:
    """Timestamps by position. FFmpeg times AVI by counting packets, which a hole throws off."""
    return {entry.pos + _AVI_CHUNK_HEADER: entry.timestamp for entry in stream.index_entries}


def _may_split_fields(stream: av.VideoStream) -> bool:
    decoder = stream.codec_context
    return decoder.name == "h264" and decoder.field_order > _PROGRESSIVE


def _packets(
    file: JoinedRanges, container: InputContainer, stream: av.VideoStream, tick: Tick
) -> Iterator["av.Packet[Any]"]:
    """Every packet that can be read, carrying on past damage for as long as that gets anywhere."""
    furthest, errors, suspects = 0, 0, 0
    while errors < _ERRORS_WITHOUT_ADVANCE:
        try:
            for packet in container.demux(stream):
                tick()
                if packet.size:
                    if suspects:
                        packet.is_corrupt, suspects = True, suspects - 1
                    yield packet
            return
        except av.FFmpegError:
            tick()
            suspects = _PACKETS_AROUND_A_HOLE
            errors = 0 if file.tell() > furthest else errors + 1
            furthest = max(furthest, file.tell())
        except IndexError:
            # PyAV trips at the end of a file in which damage looked like a new track.
            return
