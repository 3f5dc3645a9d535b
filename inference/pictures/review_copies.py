"""What reviewers see of a recording: its review copy, its full-rate copy and single pictures.

The review copy has one picture for each sample, and the full-rate copy has every frame. Both are
silent H.264 that any browser plays. All are cropped, blank outside the body, and without text
or insets.
"""

import heapq
import io
import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from inference.encoders.protocols import Encoder
from inference.errors import InferenceError
from inference.features import Features, Validity
from inference.pictures.blanking import OverlayBlanker, blank_overlays
from inference.pictures.glimpses import shown_samples, without_glimpses
from inference.storage import written_by_rename
from inference.video.decoding import Findings, decode, fetch
from inference.video.recording import Recording, examine_again
from inference.video.samples import sample_cropper
from inference.video.scaling import Picture, Size, Timed
from inference.video.source import DEFAULT_LIMITS, Limits, OnProgress, Progress

REVIEW_LONG_SIDE = 480

_FULL_RATE_LONG_SIDE = 720

_MOMENT_LONG_SIDE = 640

_TICKS_A_SECOND = 90_000
_BT709, _SRGB_CURVE = 1, 13
# No reordering, so that a picture is shown at exactly the time it is given.
_X264 = {"preset": "superfast", "crf": "23", "bf": "0", "profile": "high"}
# Pictures a second apart share so little that a careful search for motion gains hardly anything.
_X264_FOR_SAMPLES = {**_X264, "preset": "ultrafast", "x264-params": "deblock=0,0:8x8dct=1"}

# Held back to sort their times: the most by which H.264 reorders pictures.
_SORTED_PICTURES = 16
_LONGEST_HOLD_S = 1.0

_UNREADABLE = "The review copy cannot be read. Analyse the video again."


class Mp4Writer:
    def __init__(
        self,
        container: OutputContainer,
        size: Size,
        rate: float,
        x264: dict[str, str],
        keep_text: bool,
    ) -> None:
        self._container = container
        self._blank = np.zeros((size[1], size[0], 3), np.uint8)
        self._reformatter = VideoReformatter()
        self._blanker, self._keep_text = OverlayBlanker(), keep_text
        self._last_tick = -1
        self._step = round(_TICKS_A_SECOND / rate)
        self._stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), x264)
        encoder = self._stream.codec_context
        encoder.width, encoder.height = size
        encoder.pix_fmt, encoder.sample_aspect_ratio = "yuv420p", Fraction(1)
        encoder.time_base = self._stream.time_base = Fraction(1, _TICKS_A_SECOND)
        encoder.colorspace = encoder.color_primaries = _BT709
        encoder.color_range, encoder.color_trc = ColorRange.MPEG, _SRGB_CURVE

    def write(self, picture: Picture | None, t_s: float) -> None:
        """None is a blank. A picture that is no later than the last one is dropped."""
        ready = [(t_s, picture)] if self._keep_text else self._blanker.add(t_s, picture)
        for ready_s, shown in ready:
            self._write(shown, ready_s)

    def finish(self) -> None:
        for ready_s, blanked in self._blanker.finish():
            self._write(blanked, ready_s)
        self._encode(None)

    def _write(self, picture: Picture | None, t_s: float) -> None:
        tick = round(t_s * _TICKS_A_SECOND)
        if tick <= self._last_tick:
            return
        self._last_tick = tick
        shown = self._blank if picture is None else picture
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(shown, "rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        frame.pts, frame.time_base = tick, Fraction(1, _TICKS_A_SECOND)
        self._encode(frame)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._step
            self._container.mux(packet)


@contextmanager
def writing_mp4(
    path: Path,
    size: Size,
    *,
    rate: float,
    group: int,
    keep_text: bool = False,
    x264: dict[str, str] = _X264,
) -> Iterator[Mp4Writer]:
    """`group` is the number of frames per keyframe. `keep_text` is for ColonoQ's own captions."""
    options = {"movflags": "+faststart", "fflags": "+bitexact"}
    with (
        written_by_rename(path) as scratch,
        av.open(str(scratch.absolute()), "w", "mp4", container_options=options) as container,
    ):
        writer = Mp4Writer(container, size, rate, {**x264, "g": str(group)}, keep_text)
        yield writer
        writer.finish()


def writing_review_copy(path: Path, size: Size) -> AbstractContextManager[Mp4Writer]:
    return writing_mp4(path, size, rate=1, group=5, x264=_X264_FOR_SAMPLES)


def write_full_rate_copy(
    path: Path,
    features: Features,
    out: Path,
    *,
    encoder: Encoder,
    on_progress: OnProgress | None = None,
    limits: Limits = DEFAULT_LIMITS,
    frame_rate: float | None = None,
) -> None:
    """Write a cropped, silent MP4 of the recording from which `encoder` made `features`."""
    progress = Progress(on_progress)
    recording = examine_again(path, features, limits, frame_rate, progress)
    index, box = recording.index, features.field_of_view
    size = recording.copy_size(min(_FULL_RATE_LONG_SIDE, max(box.width, box.height)))
    rate = 1 / index.step_s
    hold_s = max(_LONGEST_HOLD_S, 1.5 * index.step_s)

    with writing_mp4(out, size, rate=rate, group=math.ceil(rate)) as copy:
        next_s = 0.0
        pictures = _with_sorted_times(_every_picture(recording, features, size, progress))
        for t_s, picture in without_glimpses(pictures, features, encoder):
            if t_s - next_s > (hold_s if next_s else 0):
                copy.write(None, next_s)
            copy.write(picture, t_s)
            next_s = t_s + index.step_s
            progress.advance(t_s)
        if index.duration_s - next_s > index.step_s / 2:
            copy.write(None, next_s)
            copy.write(None, index.duration_s - index.step_s)
        progress.report(index.duration_s)


def _safe_seconds(features: Features) -> NDArray[np.bool_]:
    """(n,) whether the frames from second i to the next may be shown.

    They lie between samples i and i + 1, each of which may be up to half a second off, so one more
    sample on each side must be inside the body. Nothing vouches for frames after the last sample.
    """
    inside = features.in_body & (features.validity != Validity.MISSING)
    padded = np.pad(inside, (1, 2), mode="edge")
    safe = np.asarray(np.lib.stride_tricks.sliding_window_view(padded, 4).all(axis=1))
    safe[-1] = False
    return safe


def _every_picture(
    recording: Recording, features: Features, size: Size, progress: Progress
) -> Iterator[Timed]:
    source, index = recording.source, recording.index
    crop = sample_cropper(recording, shown_size=size)
    safe = _safe_seconds(features)
    every = np.arange(len(index.t_s))
    with closing(decode(source, index, every, progress.tick, Findings())) as frames:
        for t_s, frame in frames:
            yield t_s, crop(frame).shown if safe[min(int(t_s), len(safe) - 1)] else None


def _with_sorted_times(timed: Iterator[Timed]) -> Iterator[Timed]:
    """The pictures as they came, with their times sorted: AVI stamps them in decoding order."""
    times_s: list[float] = []
    pictures: deque[Picture | None] = deque()
    for t_s, picture in timed:
        heapq.heappush(times_s, t_s)
        pictures.append(picture)
        if len(pictures) > _SORTED_PICTURES:
            yield heapq.heappop(times_s), pictures.popleft()
    yield from zip(sorted(times_s), pictures, strict=True)


def read_picture(review_copy: Path, t_s: float) -> bytes:
    """A JPEG of what the copy shows at `t_s`, or at its nearer end if that lies outside it."""
    t_s = max(t_s, 0.0)
    shown = None
    try:
        with av.open(str(review_copy.absolute()), format="mp4") as container:
            container.seek(int(min(t_s * av.time_base, container.duration or 0)))
            for frame in container.decode(video=0):
                if shown and frame.time > t_s:
                    break
                shown = frame
    except (av.FFmpegError, IndexError) as error:
        raise InferenceError(_UNREADABLE) from error
    if shown is None:
        raise InferenceError(_UNREADABLE)
    return encode_jpeg(np.asarray(shown.to_ndarray(format="rgb24"), np.uint8), quality=88)


def read_moments(
    path: Path,
    features: Features,
    seconds: Iterable[int],
    *,
    limits: Limits = DEFAULT_LIMITS,
    frame_rate: float | None = None,
    on_progress: OnProgress | None = None,
) -> Generator[tuple[int, Picture | None], None, None]:
    """Each second once, with its picture, or None if that may not be shown or cannot be decoded.

    They are the very frames that were sampled: nothing vouches for the ones in between.
    """
    progress = Progress(on_progress)
    recording = examine_again(path, features, limits, frame_rate, progress)
    source, index, box = recording.source, recording.index, features.field_of_view
    wanted = sorted(set(seconds))
    shown = [second for second in wanted if not why_not_shown(features, second)]
    yield from ((second, None) for second in wanted if second not in shown)
    if not shown:
        return
    size = recording.copy_size(min(_MOMENT_LONG_SIDE, max(box.width, box.height)))
    crop = sample_cropper(recording, shown_size=size)
    planned = recording.planned[shown]
    with closing(fetch(source, index, planned, progress.tick, Findings())) as frames:
        for second, frame in zip(shown, frames, strict=False):
            picture = crop(frame).shown
            yield second, None if picture is None else blank_overlays(picture)


def why_not_shown(features: Features, second: int) -> str | None:
    """A sentence, unless this sample is a moving picture inside the body."""
    if not 0 <= second < len(features.t_s) or features.validity[second] == Validity.MISSING:
        return "The recording has no picture at this moment."
    if not shown_samples(features)[second]:
        return "The picture at this moment is outside the body, or may be."
    if features.validity[second] == Validity.FROZEN:
        return "The picture at this moment is frozen. Go back to where the freeze starts."
    return None


def encode_jpeg(picture: Picture, quality: int = 92) -> bytes:
    """It blanks nothing: a recorded picture must have passed `blank_overlays` already."""
    stream = io.BytesIO()
    Image.fromarray(picture).save(stream, "JPEG", quality=quality)
    return stream.getvalue()


def decode_jpeg(content: bytes) -> Picture:
    with Image.open(io.BytesIO(content), formats=["JPEG"]) as image:
        return np.asarray(image.convert("RGB"))
