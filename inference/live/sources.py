"""Where live samples come from: a recording that is played, or a capture device on this machine.

A recording gives the very pictures that offline analysis would embed, each at its time. A device
(Video4Linux or AVFoundation) cannot be read ahead, so its layout is found as it goes.
"""

import re
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
from av import VideoFrame
from av.container import InputContainer

from inference.errors import RefusedInputError
from inference.features import FieldOfView
from inference.video.decoding import Findings, fetch
from inference.video.layout import (
    Layout,
    Tally,
    check_fits,
    find_layout,
    is_live,
    look_at,
    survey_size,
)
from inference.video.layout_changes import SAME_BOX
from inference.video.recording import STILL_PICTURE, Recording
from inference.video.samples import layout_cropper
from inference.video.scaling import Cropper, Picture
from inference.video.sightings import Lookout, Sightings
from inference.video.source import VideoInfo

# Beyond this many, starting afresh is quicker than decoding pictures only to drop them.
_MOST_DECODED_IN_VAIN = 3

_MOVING_SECONDS_TO_SURVEY = 12

# The newest frame since it was last called, if there is one.
_TakeFrame = Callable[[], VideoFrame | None]

_AVFOUNDATION = re.compile(r"avfoundation:([0-9]+)")
_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_STOP_WAIT_S = 2.0


class LiveSample(NamedTuple):
    second: int  # a second that no sample names was dropped
    picture: Picture | None  # for the encoder; None where the source has none
    for_own_encoder: Picture | None = None  # the same frame, at that encoder's size


class Pace:
    """Starts when it is first asked. At a speed of 0 it neither waits nor drops."""

    def __init__(
        self,
        speed: float = 1.0,
        now: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._speed, self._now, self._sleep = speed, now, sleep
        self._started: float | None = None

    def next_second(self, earliest: int) -> int:
        """Waits for that second to come. If later ones have come already, the latest of them."""
        if not self._speed:
            return earliest
        if self._started is None:
            self._started = self._now()
        played_s = (self._now() - self._started) * self._speed
        if played_s < earliest:
            self._sleep((earliest - played_s) / self._speed)
        return max(earliest, int(played_s))


def play(
    recording: Recording, side: int, pace: Pace, own_side: int | None = None
) -> Generator[LiveSample, None, None]:
    source, index, planned = recording.source, recording.index, recording.planned
    cut = _sample_cutter(recording.layout, recording.layout_of, side, own_side)
    last = len(planned) - 1
    second = pace.next_second(0)
    while True:
        with closing(fetch(source, index, planned[second:], lambda: None, Findings())) as frames:
            dropped = 0
            while dropped <= _MOST_DECODED_IN_VAIN:
                yield cut(second, next(islice(frames, dropped, None)))
                if second == last:
                    return
                upcoming = min(pace.next_second(second + 1), last)
                second, dropped = upcoming, upcoming - second - 1


def _sample_cutter(
    usual: Layout, layout_of: Callable[[VideoFrame], Layout | None], *sides: int | None
) -> Callable[[int, VideoFrame | None], LiveSample]:
    if not usual.outline.any():
        raise RefusedInputError(STILL_PICTURE)
    cropper = cache(layout_cropper)

    def cut(second: int, frame: VideoFrame | None) -> LiveSample:
        if not frame or not (layout := layout_of(frame)):
            return LiveSample(second, None)
        return LiveSample(second, *(cropper(layout, side)(frame).picture for side in sides if side))

    return cut


class Device(NamedTuple):
    driver: str
    name: str


def device_named(source: str) -> Device | None:
    """None if it names no device, and so must be a recording."""
    if _ADDRESS.match(source):
        raise RefusedInputError(
            "Network addresses are not read. Give a video file or a capture device on this machine."
        )
    if match := _AVFOUNDATION.fullmatch(source):
        return Device("avfoundation", f"{match[1]}:none")
    path = Path(source)
    try:
        return Device("v4l2", str(path.absolute())) if path.is_char_device() else None
    except OSError:
        return None


@contextmanager
def capturing(device: Device, frame_rate: float | None) -> Iterator[_TakeFrame]:
    options = {"framerate": f"{frame_rate:g}"} if frame_rate else {}
    try:
        container = av.open(device.name, "r", format=device.driver, container_options=options)
    except (av.FFmpegError, ValueError) as error:
        raise RefusedInputError(
            f"The capture device cannot be opened with {device.driver}. Check that it is plugged "
            "in and not in use, that this user may read it, and that it offers this frame rate."
        ) from error
    with reading_newest(container) as take:
        yield take


@contextmanager
def reading_newest(container: InputContainer) -> Iterator[_TakeFrame]:
    """Read on a thread, so that no queue of old frames builds up. Closes the container."""
    newest: deque[VideoFrame] = deque(maxlen=1)
    stop = threading.Event()

    def read() -> None:
        with container:
            try:
                for packet in container.demux(video=0):
                    if stop.is_set():
                        return
                    newest.extend(_decoded(packet))
            except (av.FFmpegError, IndexError):
                return

    def take() -> VideoFrame | None:
        if newest:
            return newest.pop()
        if not reader.is_alive():
            raise RefusedInputError("The capture device stopped sending pictures. Check its cable.")
        return None

    # A daemon, so that a device that hangs cannot keep the process from ending.
    reader = threading.Thread(target=read, name="colonoq-capture", daemon=True)
    reader.start()
    try:
        yield take
    finally:
        stop.set()
        reader.join(_STOP_WAIT_S)


def _decoded(packet: "av.Packet[av.VideoStream]") -> list[VideoFrame]:
    try:
        return packet.decode()
    except av.InvalidDataError:  # USB cameras send a torn picture now and then.
        return []


def find_live_layout(take: _TakeFrame, given: FieldOfView | None, pace: Pace) -> Layout:
    """Watch until enough has moved to tell the endoscope's picture from the rest of the screen."""
    frames = (frame for _, frame in _every_second(take, pace) if frame is not None)
    first = next(frames)
    info = VideoInfo(first.width, first.height, None)
    if given:
        check_fits(given, info)
    watch = Watch(info, first)
    while watch.tally.pairs < _MOVING_SECONDS_TO_SURVEY:
        watch.add(next(frames))
    return find_layout(watch.tally.survey(), info, given)


def sample_live(
    take: _TakeFrame, layout: Layout, side: int, pace: Pace, own_side: int | None = None
) -> Generator[LiveSample, None, None]:
    cut = _sample_cutter(layout, LayoutFollower(layout), side, own_side)
    for second, frame in _every_second(take, pace):
        yield cut(second, frame)


def _every_second(take: _TakeFrame, pace: Pace) -> Iterator[tuple[int, VideoFrame | None]]:
    second = -1
    while True:
        second = pace.next_second(second + 1)
        yield second, take()


class Watch:
    """A survey of frames that come a second apart."""

    def __init__(self, info: VideoInfo, first: VideoFrame) -> None:
        size = survey_size(info)
        self.tally = Tally(*size)
        self._crop = Cropper(info, FieldOfView(0, 0, info.width, info.height), size)
        self._earlier = look_at(self._crop(first)[0])

    def add(self, frame: VideoFrame) -> None:
        later = look_at(self._crop(frame)[0])
        self.tally.add(self._earlier, later)
        self._earlier = later


class LayoutFollower:
    """From each second's frame to its layout, or to None while a new one is being found."""

    def __init__(self, first: Layout) -> None:
        self._info, self._lookout = first.info, Lookout(first.info)
        self._known, self._current = [first], first
        self._watch: Watch | None = None
        self._misleading = False  # something on the screen only looks like a change

    def __call__(self, frame: VideoFrame) -> Layout | None:
        sighting = self._lookout(frame)
        seen = Sightings(self._info, [sighting]) if sighting else None
        if fitting := [each for each in self._known if seen and seen.speak_for(each.found)[0]]:
            self._settle(self._current if self._current in fitting else fitting[0])
        elif self._watch:
            self._watch.add(frame)
            if seen and self._watch.tally.pairs >= _MOVING_SECONDS_TO_SURVEY:
                self._conclude(self._watch.tally, seen, frame)
        elif seen and not self._misleading and seen.speak_against(self._current.found)[0]:
            self._watch = Watch(self._info, frame)
        return None if self._watch else self._current

    def _conclude(self, tally: Tally, seen: Sightings, frame: VideoFrame) -> None:
        survey = tally.survey()
        layout = find_layout(survey, self._info, None)
        if same := [each for each in self._known if each.found.likeness(layout.found) > SAME_BOX]:
            self._settle(same[0], misleading=True)
        elif is_live(layout, survey) and seen.speak_for(layout.found)[0]:
            self._known.append(layout)
            self._settle(layout)
        else:
            self._watch = Watch(self._info, frame)

    def _settle(self, layout: Layout, *, misleading: bool = False) -> None:
        self._current, self._watch, self._misleading = layout, None, misleading
