"""The two kinds of Source: a video file, and separate pictures (a folder, or DICOM's frames).

FFmpeg is given bytes without a name, and only demuxers that never open another file or address.
"""

import copy
import io
import math
import os
import re
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from inference.errors import RefusedInputError
from inference.video.packets import every_packet, leaps, sought_packets
from inference.video.source import Header, Limits, Reading, Stamp, Stamps, Tick, VideoInfo

ByteRange = tuple[int, int]  # offset, length
_Numbered = Iterator[tuple[int, "av.Packet[Any]"]]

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
_READ_BYTES, _SEEKING_READ_BYTES = 1 << 18, 1 << 15
_TRANSPORT_PACKET_BYTES = (188, 192, 204)
_AVI_CHUNK_HEADER = 8
_PROGRESSIVE = 1  # AVFieldOrder; every higher value is a kind of interlacing
_PLAYLIST_MARKS = (b"#extm3u", b"ffconcat", b"[playlist]", b"<mpd", b"<asx", b"<smil", b"v=0")


class JoinedRanges(io.RawIOBase):
    """Stretches of a file, read as one stream. It has no name, so FFmpeg goes by its content."""

    def __init__(self, path: Path, ranges: Sequence[ByteRange]) -> None:
        self._ranges = ranges
        self._starts = [0, *accumulate(length for _, length in ranges)]
        self._position = 0
        self._file = path.open("rb", buffering=0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._starts[-1])[whence]
        if not 0 <= position < 2**62:
            # A damaged header can point anywhere. FFmpeg copes with this, not with an exception.
            return -1
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        left = self._starts[-1] - self._position
        size = left if size < 0 else min(size, left)
        pieces = []
        while size > 0:
            which = bisect_right(self._starts, self._position) - 1
            offset, length = self._ranges[which]
            into = self._position - self._starts[which]
            self._file.seek(offset + into)
            piece = self._file.read(min(size, length - into))
            if not piece:
                break
            pieces.append(piece)
            self._position += len(piece)
            size -= len(piece)
        return b"".join(pieces)

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


def decoder_options(limits: Limits) -> dict[str, str]:
    # A stream can outgrow its header part-way. Decoders count their padding, hence the margin.
    return {"max_pixels": str(min(2 * limits.max_pixels + 2**16, 2**31 - 1))}


def is_frame_rate(rate: float) -> bool:
    return math.isfinite(rate) and 0.1 <= rate <= 480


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
            for packet in every_packet(file, container, stream, tick):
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
    def read(
        self, needed: NDArray[np.bool_], tick: Tick, stamps: Stamps | None
    ) -> Iterator[Reading]:
        with self._open(self._hardware) as (file, container, stream):
            stream.codec_context.options = decoder_options(self._limits)
            in_turn = enumerate(every_packet(file, container, stream, tick))
            with closing(self._needed_packets(needed, tick, stamps, in_turn)) as packets:
                yield stream.codec_context, packets

    def _needed_packets(
        self, needed: NDArray[np.bool_], tick: Tick, stamps: Stamps | None, in_turn: _Numbered
    ) -> Generator[tuple[int, "av.Packet[Any]"], None, None]:
        numbers, left = np.flatnonzero(needed), needed.copy()
        if stamps is not None and leaps(stamps, numbers).any():
            # Opened once more, because seeking also empties the decoder that came with the file.
            with self._open(read_bytes=_SEEKING_READ_BYTES) as opened:
                sought = sought_packets(*opened, tick, stamps=stamps, numbers=numbers)
                for number, packet in zip(numbers.tolist(), sought, strict=False):
                    left[number] = False
                    yield number, packet
        if left.any():
            yield from (pair for pair in islice(in_turn, numbers[-1] + 1) if left[pair[0]])

    @contextmanager
    def _open(
        self, hardware: HWAccel | None = None, read_bytes: int = _READ_BYTES
    ) -> Iterator[tuple[JoinedRanges, InputContainer, av.VideoStream]]:
        with JoinedRanges(self._path, self._ranges) as file:
            try:
                container = av.open(
                    file,
                    "r",
                    container_options=_OPEN_OPTIONS,
                    metadata_errors="replace",
                    buffer_size=read_bytes,
                    hwaccel=hardware,
                )
            except av.FFmpegError as error:
                file.seek(0)
                raise RefusedInputError(_why_unreadable(file.read(512))) from error
            with container:
                yield file, container, _main_stream(container)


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
    made = _creation_time(container)
    return Header(
        info=VideoInfo(stream.width, stream.height, duration_s, made),
        frame_rate=float(rate) if rate else None,
        pixel_aspect=float(stream.sample_aspect_ratio or 1),
        promises_duration=kind in _STATE_A_DURATION and of_the_video,
        split_fields=_may_split_fields(stream),
        cut_short=kind == "mpegts" and all(size % unit for unit in _TRANSPORT_PACKET_BYTES),
        time_of_day_s=made.hour * 3600 + made.minute * 60 + made.second if made else None,
    )


def _creation_time(container: InputContainer) -> datetime | None:
    try:
        return datetime.fromisoformat(container.metadata.get("creation_time", ""))
    except ValueError:
        return None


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


_CODEC_OF_SUFFIX = {".jpg": "mjpeg", ".jpeg": "mjpeg", ".png": "png", ".bmp": "bmp"}
# The last number in the name. REAL-Colon writes some as 12.0.
_FRAME_NUMBER = re.compile(r"([0-9]+)(?:\.0)?[^0-9]*$")
_FRAMES_TRIED_FOR_SIZE = 25


class StillsSource:
    """`load` gives the bytes of the picture with that number."""

    def __init__(
        self,
        times_s: Sequence[float],
        load: Callable[[int], bytes],
        codec: str,
        frame_rate: float,
        limits: Limits,
        stated_duration_s: float | None = None,
    ) -> None:
        self._times_s, self._load, self._codec, self._limits = times_s, load, codec, limits
        duration_s = stated_duration_s or times_s[-1] - times_s[0] + 1 / frame_rate
        info = VideoInfo(*self._picture_size(), duration_s)
        self.header = Header(info, frame_rate, promises_duration=True)

    def stamps(self, tick: Tick) -> Iterator[Stamp]:
        return (Stamp(time_s) for time_s in self._times_s)

    @contextmanager
    def read(
        self, needed: NDArray[np.bool_], tick: Tick, stamps: Stamps | None
    ) -> Iterator[Reading]:
        numbers = np.flatnonzero(needed).tolist()
        yield self._new_decoder(), ((number, self._packet(number)) for number in numbers)

    def _new_decoder(self) -> av.VideoCodecContext:
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(self._codec, "r"))
        decoder.options = decoder_options(self._limits)
        return decoder

    def _packet(self, number: int) -> "av.Packet[Any]":
        # An empty packet would tell the decoder that the recording has ended.
        data = self._load(number) or b"\0"
        packet: av.Packet[Any] = av.Packet(len(data))
        packet.update(data)
        # Otherwise the PNG decoder adds each picture to the one before.
        packet.is_keyframe = True
        return packet

    def _picture_size(self) -> tuple[int, int]:
        for number in range(min(len(self._times_s), _FRAMES_TRIED_FOR_SIZE)):
            try:
                frames = self._new_decoder().decode(self._packet(number))
            except av.FFmpegError:
                continue
            if frames:
                return frames[0].width, frames[0].height
        raise RefusedInputError(
            "The frames are damaged, too large, or not pictures. Export them again as JPEG."
        )


def open_frame_folder(folder: Path, frame_rate: float | None, limits: Limits) -> StillsSource:
    """Frame N is shown at N / frame_rate, so a gap in the numbers is missing time."""
    if frame_rate is None:
        raise RefusedInputError(
            "A folder of frames has no clock of its own. State its frame rate, or use a video file."
        )
    numbered = sorted(
        (int(match[1]), path)
        for path in folder.iterdir()
        if path.suffix.lower() in _CODEC_OF_SUFFIX
        and not path.name.startswith(".")
        and (match := _FRAME_NUMBER.search(path.stem))
        and path.is_file()
    )
    if not numbered:
        raise RefusedInputError(
            "The folder holds no numbered JPEG, PNG or BMP frames. Choose the folder of the frames."
        )
    paths = [path for _, path in numbered]
    codecs = {_CODEC_OF_SUFFIX[path.suffix.lower()] for path in paths}
    if len(codecs) > 1 or len(dict(numbered)) < len(numbered):
        raise RefusedInputError(
            "The folder holds more than one series of frames: numbers repeat or formats differ. "
            "Give each recording a folder of its own."
        )
    limits.check_bytes(sum(path.stat().st_size for path in paths))
    times_s = [(number - numbered[0][0]) / frame_rate for number, _ in numbered]
    return StillsSource(times_s, lambda n: paths[n].read_bytes(), codecs.pop(), frame_rate, limits)
