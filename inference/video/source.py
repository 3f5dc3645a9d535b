"""What every kind of recording offers: numbered packets of compressed pictures."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from av import Packet, VideoCodecContext
from numpy.typing import NDArray

# Called whenever work advances. It may raise, to cancel.
Tick = Callable[[], None]
Reading = tuple[VideoCodecContext, Iterator[tuple[int, "Packet[Any]"]]]


@dataclass(frozen=True)
class VideoInfo:
    width: int  # stored pixels
    height: int
    duration_s: float | None  # as the header states it; analysis measures the true one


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

    def read(self, needed: NDArray[np.bool_], tick: Tick) -> AbstractContextManager[Reading]:
        """A fresh decoder, and the packets whose numbers are true in `needed`."""
