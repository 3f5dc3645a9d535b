"""DICOM's separate frames as packets whose colours FFmpeg reads as the tags mean them."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import av
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import convert_color_space

from inference.video.container import decoder_options
from inference.video.limits import Limits

# FFmpeg's decoder, and what makes its packet of a frame's bytes.
Reader = tuple[str, Callable[[bytes], bytes]]

PIXEL_TAGS = (
    "Rows",
    "Columns",
    "SamplesPerPixel",
    "PhotometricInterpretation",
    "PlanarConfiguration",
    "BitsAllocated",
    "BitsStored",
)
# How a frame starts. FFmpeg's JPEG decoder also reads lossless JPEG and JPEG-LS.
CODECS = {b"\xff\xd8\xff": "mjpeg", b"\xff\x4f\xff\x51": "jpeg2000", b"\0\0\0\x0cjP  ": "jpeg2000"}
YCBCR = ("YBR_FULL", "YBR_FULL_422")

_LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_LOSSY_FRAMES, _JPEG_LS, _SCAN = (0xC0, 0xC1, 0xC2), 0xF7, 0xDA  # kinds of JPEG segment
# Adobe's segment with a transform of 0: the components are red, green and blue.
_RGB_SEGMENT = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


def compressed_reader(codec: str, syntax: uid.UID, colours: str, limits: Limits) -> Reader:
    if colours == "RGB" and codec == "mjpeg":
        return codec, _marked_as_rgb
    if colours not in YCBCR or syntax in _LOSSY_JPEG:
        return codec, bytes

    def decode(data: bytes) -> NDArray[Any]:
        """These codecs store three components, and FFmpeg takes them for RGB."""
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
        decoder.options, decoder.thread_count = decoder_options(limits), 1
        frame = decoder.decode(av.Packet(data))[0]
        picture = frame.to_ndarray(format="rgb24", src_color_range="JPEG")
        return convert_color_space(picture, "YBR_FULL", "RGB") if frame.format.is_rgb else picture

    return _rgb_reader(decode)


def plain_reader(tags: pydicom.Dataset, *, run_length: bool) -> Reader:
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
        is_ycbcr = tags.PhotometricInterpretation in YCBCR
        return convert_color_space(picture, "YBR_FULL", "RGB") if is_ycbcr else picture

    return _rgb_reader(decode)


def _rgb_reader(decode: Callable[[bytes], NDArray[Any]]) -> Reader:
    def packet(data: bytes) -> bytes:
        try:
            picture = decode(data)
        except (av.FFmpegError, IndexError, RuntimeError, ValueError):
            return b""  # A damaged frame is missing time.
        return b"P6 %d %d 255\n" % picture.shape[1::-1] + picture.tobytes()

    return "ppm", packet


def is_decodable(frame_start: bytes) -> bool:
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
