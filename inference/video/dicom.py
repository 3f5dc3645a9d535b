"""Video inside DICOM. Only the tags that describe the pictures, their time and room are read.

A compressed stream is read like any video file. Separate frames become packets whose colours
FFmpeg reads as the tags mean them.
"""

import errno
import re
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, cast

import av
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.filereader import read_file_meta_info
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import convert_color_space

from inference.errors import RefusedInputError
from inference.video.container import (
    ByteRange,
    ContainerSource,
    JoinedRanges,
    StillsSource,
    decoder_options,
    is_frame_rate,
)
from inference.video.source import Limits, Source

_Frames = list[list[ByteRange]]
# FFmpeg's decoder, and what makes its packet of a frame's bytes.
_Reader = tuple[str, Callable[[bytes], bytes]]

_TIMES_OF_DAY = ("AcquisitionTime", "ContentTime")
# The study's time is last: it may be the booking's, and is the same for all of its files.
_DATES_AND_TIMES = (
    ("AcquisitionDateTime",),
    ("AcquisitionDate", "AcquisitionTime"),
    ("ContentDate", "ContentTime"),
    ("StudyDate", "AcquisitionTime"),
    ("StudyDate", "ContentTime"),
    ("SeriesDate", "SeriesTime"),
    ("StudyDate", "StudyTime"),
)
_PLACES = ("PerformedLocation", "StationName", "PerformedStationName")
_TAGS = (
    "FrameTime",
    "FrameTimeVector",
    "CineRate",
    "RecommendedDisplayFrameRate",
    "NumberOfFrames",
    *{name for names in _DATES_AND_TIMES for name in names},
    *_PLACES,
    "Rows",
    "Columns",
    "SamplesPerPixel",
    "PhotometricInterpretation",
    "PlanarConfiguration",
    "BitsAllocated",
    "BitsStored",
)

# Big endian is retired, and pydicom would inflate the whole of a deflated file.
_UNREAD_SYNTAXES = (uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian)
_NOT_IN_COLOUR = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR")
_YCBCR = ("YBR_FULL", "YBR_FULL_422")

_PIXEL_DATA, _ITEM = b"\xe0\x7f\x10\x00", b"\xfe\xff\x00\xe0"
_EXPLICIT_VRS = (b"OB\0\0", b"OW\0\0", b"UN\0\0")
_IN_FRAGMENTS = 0xFFFFFFFF
_JPEG_HEADER_BYTES = 1 << 16
# Tags that claim less would cut a large file into millions of frames.
_SMALLEST_FRAME_BYTES = 64 * 64 * 2

# How a frame starts. FFmpeg's JPEG decoder also reads lossless JPEG and JPEG-LS.
_CODECS = {b"\xff\xd8\xff": "mjpeg", b"\xff\x4f\xff\x51": "jpeg2000", b"\0\0\0\x0cjP  ": "jpeg2000"}
_LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_LOSSY_FRAMES, _JPEG_LS, _SCAN = (0xC0, 0xC1, 0xC2), 0xF7, 0xDA  # kinds of JPEG segment
# Adobe's segment with a transform of 0: the components are red, green and blue.
_RGB_SEGMENT = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"

_EXPORT = "Export the video again from the archive, as DICOM video or MP4."
_UNREADABLE = f"The DICOM file stores its pictures in a way that cannot be read. {_EXPORT}"
_NO_PICTURES = f"The DICOM file holds no pictures. {_EXPORT}"


def open_dicom(path: Path, limits: Limits) -> Source:
    with _parsing():
        syntax = read_file_meta_info(path).TransferSyntaxUID
    if syntax in _UNREAD_SYNTAXES:
        raise RefusedInputError(_UNREADABLE)
    with path.open("rb") as file, _parsing():
        tags = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=list(_TAGS))
        steps_s = _frame_time_vector(tags)
        rate = _frame_rate(tags, steps_s)
        stated_count = int(tags.get("NumberOfFrames") or 0)
        time_of_day_s, tagged_at = _time_of_day_s(tags), _tagged_at(tags)
        places = tuple(str(place) for name in _PLACES if (place := tags.get(name)))
        ranges, in_fragments = _pixel_data(file, path.stat().st_size)
        separate = None
        if syntax not in uid.MPEGTransferSyntaxes:
            separate = _separate_frames(file, tags, syntax, ranges, in_fragments, limits)
    source: Source
    if separate:
        source = _stills(path, *separate, steps_s, rate, stated_count, limits)
    else:
        source = ContainerSource(path, ranges, limits, rate)
    if time_of_day_s is not None:
        source.header = replace(source.header, time_of_day_s=time_of_day_s)
    info = replace(source.header.info, places=places)
    if tagged_at:
        info = replace(info, tagged_at=tagged_at, is_dicom_time=True)
    source.header = replace(source.header, info=info)
    return source


def _stills(
    path: Path,
    frames: _Frames,
    reader: _Reader,
    steps_s: list[float],
    rate: float | None,
    stated_count: int,
    limits: Limits,
) -> StillsSource:
    if len(frames) < 2:
        raise RefusedInputError(f"The DICOM file holds a single picture, not a video. {_EXPORT}")
    if rate is None:
        raise RefusedInputError(f"The DICOM video states no frame rate. {_EXPORT}")
    if len(steps_s) < len(frames):
        steps_s = [1 / rate] * len(frames)
    codec, as_packet = reader

    def load(number: int) -> bytes:
        with JoinedRanges(path, frames[number]) as joined:
            return as_packet(joined.read())

    times_s = list(accumulate(steps_s[: len(frames)]))
    stated_s = stated_count / rate if stated_count > len(frames) else None
    return StillsSource(times_s, load, codec, rate, limits, stated_s)


@contextmanager
def _parsing() -> Iterator[None]:
    """pydicom raises many kinds of error, and its errors and warnings can quote a tag's value."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except RefusedInputError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise  # The disk's fault, not the file's.
        raise RefusedInputError(f"The DICOM file is damaged. {_EXPORT}") from None


def _frame_time_vector(tags: pydicom.Dataset) -> list[float]:
    if "FrameTimeVector" not in tags or tags["FrameTimeVector"].VM < 2:
        return []
    return [float(milliseconds) / 1000 for milliseconds in tags.FrameTimeVector]


def _frame_rate(tags: pydicom.Dataset, steps_s: list[float]) -> float | None:
    step_s = sum(steps_s[1:]) / len(steps_s[1:]) if steps_s else 0
    step_s = step_s or float(tags.get("FrameTime") or 0) / 1000
    rates = (step_s and 1 / step_s, tags.get("CineRate"), tags.get("RecommendedDisplayFrameRate"))
    return next((float(rate) for rate in rates if rate and is_frame_rate(float(rate))), None)


def _time_of_day_s(tags: pydicom.Dataset) -> float | None:
    for name in _TIMES_OF_DAY:
        if match := re.match(r"([0-9]{2}):?([0-9]{2}):?([0-9]{2})", str(tags.get(name))):
            return int(match[1]) * 3600 + int(match[2]) * 60 + int(match[3])
    return None


def _tagged_at(tags: pydicom.Dataset) -> datetime | None:
    for names in _DATES_AND_TIMES:
        text = "".join(str(tags.get(name)).strip() for name in names).replace(":", "")
        if found := re.fullmatch(r"([0-9]{12})([0-9]{2})?(?:\.[0-9]*)?([-+][0-9]{4})?", text):
            with suppress(ValueError):
                return datetime.fromisoformat(
                    f"{found[1][:8]}T{found[1][8:]}{found[2] or '00'}{found[3] or ''}"
                )
    return None


def _pixel_data(file: BinaryIO, size: int) -> tuple[list[ByteRange], bool]:
    """Where it lies, and whether in fragments. pydicom would load it, and give up on a cut file."""
    if file.read(4) != _PIXEL_DATA:
        raise RefusedInputError(_NO_PICTURES)
    # Whatever the transfer syntax says: some archives write implicit VR around compressed frames.
    word = file.read(4)
    [length] = struct.unpack("<I", file.read(4) if word in _EXPLICIT_VRS else word)
    if length != _IN_FRAGMENTS:
        return [(file.tell(), min(length, size - file.tell()))], False
    items = []
    while len(head := file.read(8)) == 8 and head.startswith(_ITEM):
        length = min(struct.unpack("<I", head[4:])[0], size - file.tell())
        items.append((file.tell(), length))
        file.seek(length, 1)
    # The first item is a table of offsets.
    fragments = [item for item in items[1:] if item[1]]
    if not fragments:
        raise RefusedInputError(_NO_PICTURES)
    return fragments, True


def _separate_frames(
    file: BinaryIO,
    tags: pydicom.Dataset,
    syntax: uid.UID,
    ranges: list[ByteRange],
    in_fragments: bool,
    limits: Limits,
) -> tuple[_Frames, _Reader]:
    colours = str(tags.get("PhotometricInterpretation"))
    if colours in _NOT_IN_COLOUR:
        raise RefusedInputError(f"The DICOM file's pictures are not in full colour. {_EXPORT}")
    if in_fragments and syntax != uid.RLELossless:
        frames, codec = _compressed_frames(file, ranges)
        return frames, _compressed_reader(codec, syntax, colours, limits)
    if colours not in ("RGB", *_YCBCR) or tags.get("BitsAllocated") not in (8, 16):
        raise RefusedInputError(_UNREADABLE)
    limits.check_pixels(tags.Columns, tags.Rows)
    reader = _plain_reader(tags, run_length=in_fragments)
    if in_fragments:
        return [[fragment] for fragment in ranges], reader
    [(start, length)] = ranges
    samples = tags.Rows * tags.Columns * (2 if colours == "YBR_FULL_422" else 3)
    each = samples * tags.BitsAllocated // 8
    if each < _SMALLEST_FRAME_BYTES:
        raise RefusedInputError(f"The DICOM file's pictures are too small to score. {_EXPORT}")
    return [[(start + number * each, each)] for number in range(length // each)], reader


def _compressed_frames(file: BinaryIO, fragments: list[ByteRange]) -> tuple[_Frames, str]:
    """And their codec, by the first frame that is whole."""
    frames: _Frames = []
    codec = None
    for fragment in fragments:
        file.seek(fragment[0])
        head = file.read(8)
        starts = next((name for mark, name in _CODECS.items() if head.startswith(mark)), None)
        if starts or not frames:
            frames.append([])
        frames[-1].append(fragment)
        codec = codec or starts
    file.seek(fragments[0][0])
    if codec is None or not _is_decodable(file.read(_JPEG_HEADER_BYTES)):
        raise RefusedInputError(_UNREADABLE)
    return frames, codec


def _compressed_reader(codec: str, syntax: uid.UID, colours: str, limits: Limits) -> _Reader:
    if colours == "RGB" and codec == "mjpeg":
        return codec, _marked_as_rgb
    if colours not in _YCBCR or syntax in _LOSSY_JPEG:
        return codec, bytes

    def decode(data: bytes) -> NDArray[Any]:
        """These codecs store three components, and FFmpeg takes them for RGB."""
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
        decoder.options, decoder.thread_count = decoder_options(limits), 1
        frame = decoder.decode(av.Packet(data))[0]
        picture = frame.to_ndarray(format="rgb24", src_color_range="JPEG")
        return convert_color_space(picture, "YBR_FULL", "RGB") if frame.format.is_rgb else picture

    return _rgb_reader(decode)


def _plain_reader(tags: pydicom.Dataset, *, run_length: bool) -> _Reader:
    """For frames that are uncompressed, or run-length encoded."""
    decoder = get_decoder(uid.RLELossless if run_length else uid.ExplicitVRLittleEndian)
    bits = int(tags.get("BitsStored") or tags.BitsAllocated)
    layout: dict[str, Any] = {
        "rows": tags.Rows,
        "columns": tags.Columns,
        "samples_per_pixel": 3,
        "photometric_interpretation": tags.PhotometricInterpretation,
        "planar_configuration": tags.get("PlanarConfiguration") or 0,
        "bits_allocated": tags.BitsAllocated,
        "bits_stored": bits,
        "pixel_representation": 0,
        "number_of_frames": 1,
        "pixel_keyword": "PixelData",
    }

    def decode(data: bytes) -> NDArray[Any]:
        stored, _ = decoder.as_array(
            encapsulate([data]) if run_length else data, raw=True, **layout
        )
        picture = (stored >> max(bits - 8, 0)).astype(np.uint8)
        is_ycbcr = tags.PhotometricInterpretation in _YCBCR
        return convert_color_space(picture, "YBR_FULL", "RGB") if is_ycbcr else picture

    return _rgb_reader(decode)


def _rgb_reader(decode: Callable[[bytes], NDArray[Any]]) -> _Reader:
    def packet(data: bytes) -> bytes:
        try:
            picture = decode(data)
        except (av.FFmpegError, IndexError, RuntimeError, ValueError):
            return b""  # A damaged frame is missing time.
        return b"P6 %d %d 255\n" % picture.shape[1::-1] + picture.tobytes()

    return "ppm", packet


def _is_decodable(frame_start: bytes) -> bool:
    """FFmpeg gives a black picture for JPEG-LS that is interleaved sample by sample."""
    segments = {kind: content for kind, _, content in _segments(frame_start)}
    return not (_JPEG_LS in segments and segments.get(_SCAN, b"")[-2:-1] == b"\x02")


def _marked_as_rgb(data: bytes) -> bytes:
    """Archives often leave the tag at RGB as they compress, so a JPEG that tells is believed."""
    for kind, start, content in _segments(data):
        if content.startswith(b"JFIF") or (content.startswith(b"Adobe") and content[11:]):
            break
        if kind in _LOSSY_FRAMES:
            subsampled = len(set(content[7::3])) > 1
            return data if subsampled else data[:start] + _RGB_SEGMENT + data[start:]
    return data


def _segments(jpeg: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The kind, start and content of each, up to the pixels."""
    start, kind = 2, 0
    while kind != _SCAN and len(head := jpeg[start : start + 4]) == 4 and head[0] == 0xFF:
        kind, end = head[1], start + 2 + int.from_bytes(head[2:])
        yield kind, start, jpeg[start + 4 : end]
        start = end
