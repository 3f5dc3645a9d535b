"""The one way from a decoded frame to RGB: crop, deinterlace, resize, convert colour."""

import ctypes
from contextlib import suppress
from functools import cache
from typing import cast

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from inference.features import FieldOfView
from inference.machine import cpu_has
from inference.video.source import VideoInfo

Picture = NDArray[np.uint8]  # (height, width, 3) RGB, full range
Size = tuple[int, int]  # width, height
Timed = tuple[float, Picture | None]  # seconds, and what is shown then; None is a blank

# Antialiased Catmull-Rom, which is PIL's bicubic, rounded the same way on every CPU.
_SCALER = "flags=bicubic+accurate_rnd+full_chroma_int+full_chroma_inp:param0=0:param1=0.5"
# The same values as straight to rgb24, but FFmpeg has vector code for planes alone.
_TO_RGB = (("format", "gbrp"), ("scale", _SCALER), ("format", "rgb24"))
_SLOW_GATHER = 0x2000000  # AV_CPU_FLAG_SLOW_GATHER, on x86
_UNSPECIFIED = 2
_KNOWN_MATRICES = (1, 4, 5, 6, 7, 9)  # AVColorSpace: BT.709, FCC, BT.601 twice, 240M, BT.2020
_BT709, _BT601 = 1, 6
_MATRIX_OF_PRIMARIES = {1: _BT709, 5: _BT601, 6: _BT601, 9: 9}  # AVColorPrimaries
_SD_ROWS, _HD_COLUMNS = 576, 1280
# In a whole picture, neighbouring rows differ about half as much as rows two apart.
_COMBED_RATIO = 0.9
_COMB_COLUMNS = 96
_ROWS_TO_SPARE = 720


class Cropper:
    """Cuts the field of view out of frames, at one or several sizes."""

    def __init__(self, info: VideoInfo, field_of_view: FieldOfView, *sizes: Size) -> None:
        _avoid_gathers()
        self._info, self._field_of_view, self._sizes = info, field_of_view, sizes
        self._reformatter = VideoReformatter()
        self._format: str | None = None
        self._graphs: dict[tuple[bool, Size], Graph] = {}

    def __call__(self, frame: av.VideoFrame) -> list[Picture]:
        if frame.colorspace not in _KNOWN_MATRICES and not frame.format.is_rgb:
            frame.colorspace = _usual_matrix(frame)
        # Recorders write reserved values into these tags, which the scaler would refuse.
        frame.color_trc = frame.color_primaries = _UNSPECIFIED
        frame_format = (
            f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
            f":colorspace={frame.colorspace}:range={frame.color_range}"
        )
        if frame_format != self._format:
            self._format, self._graphs = frame_format, {}
        box = self._box_in(frame)
        one_field = self._is_interlaced(frame, box)
        pictures = []
        for size in self._sizes:
            if (one_field, size) not in self._graphs:
                # Up to four columns share a colour.
                spare = box.x % (4 // frame.format.chroma_width(4))
                self._graphs[one_field, size] = _graph(frame_format, box, spare, one_field, size)
            graph = self._graphs[one_field, size]
            graph.vpush(frame)
            pictures.append(np.array(graph.vpull().to_ndarray(), np.uint8))
        return pictures

    def _box_in(self, frame: av.VideoFrame) -> FieldOfView:
        """The same part of the screen, even if the frame's size has changed since the start."""
        across, down = frame.width / self._info.width, frame.height / self._info.height
        box = self._field_of_view
        width, height = max(int(box.width * across), 1), max(int(box.height * down), 1)
        return FieldOfView(int(box.x * across), int(box.y * down), width, height)

    def _is_interlaced(self, frame: av.VideoFrame, box: FieldOfView) -> bool:
        """Judged by the picture, as capture cards often set the flag wrongly either way."""
        if frame.interlaced_frame and box.height >= _ROWS_TO_SPARE:
            return True
        if box.height < 8:
            return False
        narrow = self._reformatter.reformat(
            frame, _COMB_COLUMNS, frame.height, "gray", interpolation="POINT", threads=1
        )
        left = box.x * _COMB_COLUMNS // frame.width
        right = left + 1 + box.width * _COMB_COLUMNS // frame.width
        rows = cast(Picture, narrow.to_ndarray())[box.y : box.y + box.height, left:right]
        luma = rows.astype(np.int16)
        one_apart = np.abs(luma[1:] - luma[:-1]).mean()
        two_apart = np.abs(luma[2:] - luma[:-2]).mean()
        return bool(one_apart > _COMBED_RATIO * two_apart)


def display_size(box: FieldOfView, pixel_aspect: float, long_side: int) -> Size:
    """The box's shape in square pixels, with the even sides that H.264 needs."""
    width = box.width * pixel_aspect
    scale = long_side / max(width, box.height)
    return max(2 * round(width * scale / 2), 2), max(2 * round(box.height * scale / 2), 2)


@cache
def _avoid_gathers() -> None:
    """FFmpeg's AVX2 scaler gathers pixels, which can take twice as long for the same result.

    It knows this of some CPUs only. PyAV has no call for it, but links to the library that has.
    """
    if cpu_has("avx2"):
        with suppress(OSError, AttributeError):
            ffmpeg = ctypes.CDLL(av._core.__file__)
            ffmpeg.av_force_cpu_flags(ffmpeg.av_get_cpu_flags() | _SLOW_GATHER)


def _usual_matrix(frame: av.VideoFrame) -> int:
    """For a frame that states none: that of its primaries, or else of its television standard."""
    is_hd = frame.height > _SD_ROWS or frame.width >= _HD_COLUMNS
    return _MATRIX_OF_PRIMARIES.get(frame.color_primaries, _BT709 if is_hd else _BT601)


def _graph(frame_format: str, box: FieldOfView, spare: int, one_field: bool, size: Size) -> Graph:
    """FFmpeg garbles a cut through columns that share a colour, so `spare` of them go later."""
    cut_spare = [
        ("scale", f"iw:ih:{_SCALER}"),
        *_TO_RGB,
        ("crop", f"{box.width}:ih:{spare}:0"),
    ]
    graph = Graph()
    graph.threads = 1
    steps = [
        ("buffer", frame_format),
        ("crop", f"{box.width + spare}:{box.height}:{box.x - spare}:{box.y}:exact=1"),
        # Two fields are two moments: resized together they would look like motion blur.
        *([("field", "top")] if one_field else []),
        *(cut_spare if spare else []),
        ("scale", f"{size[0]}:{size[1]}:{_SCALER}"),
        *_TO_RGB,
        ("buffersink", None),
    ]
    graph.link_nodes(*(graph.add(name, arguments) for name, arguments in steps)).configure()
    return graph
