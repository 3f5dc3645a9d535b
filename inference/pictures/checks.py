"""Repeating the checks for text, insets and glimpses of the room on what an earlier release wrote.

They need no original. Each reads `stored` and writes `checked`. What is damaged beyond reading
comes out blank.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray
from PIL import Image

from inference.encoders.protocols import Encoder
from inference.features import Features
from inference.pictures.blanking import blank_overlays
from inference.pictures.glimpses import shown_samples, without_glimpses
from inference.pictures.review_copies import (
    decode_jpeg,
    encode_jpeg,
    writing_mp4,
    writing_review_copy,
)
from inference.storage import written_by_rename
from inference.video.scaling import Picture, Size, Timed
from inference.video.source import OnProgress, Progress

_DAMAGE = (av.InvalidDataError, av.EOFError)
_BLANK_SIZE = (64, 64)
_BLACK = 12  # levels up to this, which is what compression makes of black

_GRID = (64, 64)
_STILL_SAMPLES, _STILL_LEVELS = 3, 2
# Of the picture's width or height: a band at its edge that stands still, and what else must move.
_NARROWEST_BAND, _LEAST_MOVING = 0.06, 0.1


def check_review_copy(
    stored: Path, checked: Path, *, features: Features, on_progress: OnProgress | None = None
) -> None:
    shown = shown_samples(features)
    with (
        _reading(stored, features, on_progress) as copy,
        writing_review_copy(checked, copy.size) as writer,
    ):
        for t_s, picture in copy.frames:
            writer.write(picture if shown.take(round(t_s), mode="clip") else None, t_s)


def check_full_rate_copy(
    stored: Path,
    checked: Path,
    *,
    features: Features,
    encoder: Encoder,
    on_progress: OnProgress | None = None,
) -> None:
    with (
        _reading(stored, features, on_progress) as copy,
        writing_mp4(checked, copy.size, rate=copy.rate, group=math.ceil(copy.rate)) as writer,
    ):
        for t_s, picture in without_glimpses(copy.frames, features, encoder):
            writer.write(picture, t_s)


def check_frame(stored: Path, checked: Path, *, features: Features, second: int | None) -> None:
    """A JPEG of one sample. One whose sample is not known comes out blank."""
    content = stored.read_bytes()
    shown = second is not None and bool(shown_samples(features).take(second, mode="clip"))
    try:
        content = checked_jpeg(content, blank_overlays if shown else np.zeros_like)
    except OSError:
        content = encode_jpeg(np.zeros((*_BLANK_SIZE, 3), np.uint8))
    with written_by_rename(checked) as scratch:
        scratch.write_bytes(content)


def checked_jpeg(content: bytes, blank: Callable[[Picture], Picture] = blank_overlays) -> bytes:
    """The same bytes if nothing is blanked, since compressing again would only spoil it."""
    picture = decode_jpeg(content)
    blanked = blank(picture)
    return content if np.array_equal(blanked, picture) else encode_jpeg(blanked)


def shows_layout_change(
    review_copy: Path, features: Features, on_progress: OnProgress | None = None
) -> bool:
    """Whether the endoscope's picture left the one place from which the whole copy was cut.

    It then leaves a straight band at an edge, which stands still while the rest goes on moving.
    """
    recent: deque[NDArray[np.uint8]] = deque(maxlen=_STILL_SAMPLES)
    # For the rows, and for the columns: which have ever moved, and which were bands in some moment.
    moved, banded = np.zeros((2, _GRID[0]), bool), np.zeros((2, _GRID[0]), bool)
    with _reading(review_copy, features, on_progress) as copy:
        for _, picture in copy.frames:
            if picture is None:
                continue
            recent.append(np.asarray(Image.fromarray(picture).resize(_GRID, Image.Resampling.BOX)))
            moving = np.ptp(recent, axis=0).max(axis=2) > _STILL_LEVELS
            shares = np.stack([moving.mean(axis=1), moving.mean(axis=0)])
            moved |= shares > 0.25
            if len(recent) == _STILL_SAMPLES and _fills_its_box(moving):
                still = shares == 0
                banded |= np.logical_and.accumulate(still, axis=1)
                banded |= np.logical_and.accumulate(still[:, ::-1], axis=1)[:, ::-1]
    return bool((moved & banded).mean(axis=1).max() >= _NARROWEST_BAND)


def _fills_its_box(moving: NDArray[np.bool_]) -> bool:
    """As a live picture does. A parked or frozen one changes here and there, if at all."""
    box = moving.any(axis=1).mean() * moving.any(axis=0).mean()
    return bool(moving.mean() >= max(_LEAST_MOVING, 0.6 * box))


class _Copy(NamedTuple):
    size: Size
    rate: float
    frames: Iterator[Timed]  # with None for a blank


@contextmanager
def _reading(path: Path, features: Features, on_progress: OnProgress | None) -> Iterator[_Copy]:
    progress = Progress(on_progress)
    progress.total_s = features.duration_s
    with ExitStack() as stack:
        # Opened here, so that a fault of the disk is an OSError and is never taken for damage.
        file, container = stack.enter_context(path.open("rb")), None
        if file.peek(1):
            with suppress(*_DAMAGE):
                container = stack.enter_context(av.open(file, "r", format="mp4"))
        size, rate = _BLANK_SIZE, 1.0
        if container and container.streams.video:
            stream = container.streams.video[0]
            size, rate = (stream.width, stream.height), float(stream.guessed_rate or 1)
        yield _Copy(size, rate, _frames(container, features.duration_s, progress))


def _frames(
    container: InputContainer | None, duration_s: float, progress: Progress
) -> Iterator[Timed]:
    t_s = -1.0
    if container and container.streams.video:
        with suppress(*_DAMAGE):
            for frame in container.decode(video=0):
                picture: Picture = np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)
                t_s = frame.time
                yield t_s, picture if picture.max() > _BLACK else None
                progress.advance(t_s)
    unread = range(math.floor(t_s) + 1, max(math.floor(duration_s), 1))
    yield from ((second, None) for second in unread)
