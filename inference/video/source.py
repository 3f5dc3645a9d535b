"""What every kind of recording offers: numbered packets of compressed pictures.

Also what every reader of a recording is given: the limits on its size, and a way to tell progress.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Protocol

import numpy as np
from av import Packet, VideoCodecContext
from numpy.typing import NDArray

from inference.clock import format_clock
from inference.errors import RefusedInputError

# Called whenever work advances. It may raise, to cancel.
Tick = Callable[[], None]
OnProgress = Callable[[float, float | None], None]
Reading = tuple[VideoCodecContext, Iterator[tuple[int, "Packet[Any]"]]]

_OR_RAISE_THE_LIMIT = "or ask an administrator to raise the limit."

_REPORT_EVERY_S = 0.25


@dataclass(frozen=True)
class VideoInfo:
    width: int  # stored pixels
    height: int
    duration_s: float | None  # as the header states it; analysis measures the true one
    # What its tags say. A container's time claims to be UTC, and DICOM's is local.
    tagged_at: datetime | None = None
    is_dicom_time: bool = False
    places: tuple[str, ...] = ()  # DICOM's location and station


class Stamp(NamedTuple):
    """What is known of a packet without decoding it. Unknown numbers are NaN."""

    shown_s: float
    decoded_s: float = np.nan
    position: float = np.nan  # bytes into the file
    size: float = np.nan  # bytes
    key: bool = True
    corrupt: bool = False
    hidden: bool = False  # trimmed away by an edit list, though later pictures may need it
    reconfigures: bool = False  # it brings settings that the decoder needs from here on


Stamps = NDArray[np.void]  # (packets,) with the fields of a Stamp


@dataclass(frozen=True)
class Header:
    info: VideoInfo
    frame_rate: float | None
    pixel_aspect: float = 1.0
    # True where the stated duration was written by the recorder, and not estimated on opening.
    promises_duration: bool = False
    # Interlaced H.264 may hold each half of a picture in a packet of its own.
    split_fields: bool = False
    cut_short: bool = False  # the file's size shows it
    time_of_day_s: float | None = None  # at which its tags say that it was recorded
    warnings: tuple[str, ...] = ()


class Source(Protocol):
    header: Header

    def stamps(self, tick: Tick) -> Iterator[Stamp]:
        """One for each packet, in decoding order. A packet's number is its place here."""

    def read(
        self, needed: NDArray[np.bool_], tick: Tick, stamps: Stamps | None
    ) -> AbstractContextManager[Reading]:
        """A fresh decoder, and the packets whose numbers are true in `needed`.

        Given the `stamps` of all its packets, it may seek past the others without reading them.
        """


@dataclass(frozen=True)
class Limits:
    max_bytes: int = 100 * 10**9
    max_duration_s: float = 4 * 3600
    max_pixels: int = 8192 * 4320

    def check_bytes(self, size: int) -> None:
        if size > self.max_bytes:
            raise RefusedInputError(
                f"The recording is larger than the limit of {self.max_bytes / 1e9:g} GB. "
                f"Split it into parts, {_OR_RAISE_THE_LIMIT}"
            )

    def check_duration(self, duration_s: float) -> None:
        if duration_s > self.max_duration_s:
            raise RefusedInputError(
                f"The recording is longer than the limit of {format_clock(self.max_duration_s)}. "
                f"Trim it to one procedure, {_OR_RAISE_THE_LIMIT}"
            )

    def check_pixels(self, width: int, height: int) -> None:
        if width * height > self.max_pixels:
            raise RefusedInputError(
                f"The picture, {width} x {height}, is larger than the limit of "
                f"{self.max_pixels / 1e6:.3g} megapixels. Export it smaller, {_OR_RAISE_THE_LIMIT}"
            )


DEFAULT_LIMITS = Limits()


class Progress:
    def __init__(self, on_progress: OnProgress | None) -> None:
        self.total_s: float | None = None
        self._done_s = 0.0
        self._on_progress = on_progress
        self._reported_at = -math.inf

    def tick(self) -> None:
        """Cheap enough to call for every packet."""
        if time.monotonic() - self._reported_at >= _REPORT_EVERY_S:
            self.report(self._done_s)

    def advance(self, done_s: float) -> None:
        self._done_s = max(self._done_s, done_s)
        self.tick()

    def report(self, done_s: float) -> None:
        self._done_s, self._reported_at = done_s, time.monotonic()
        if self._on_progress:
            self._on_progress(min(done_s, self.total_s or done_s), self.total_s)
