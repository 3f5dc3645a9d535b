"""A recording's samples, one picture a second, as an encoder takes them and as people may see them.

They are decoded on the GPU where that saves time and gives the pictures that software gives.
`FreezeDetector` tells which of them only repeat a frozen picture, and `TwinFinder` which need
no embedding of their own.
"""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import cache, partial
from typing import NamedTuple

import av
import numpy as np
from av import VideoFrame
from numpy.typing import NDArray
from PIL import Image

from inference.errors import RefusedInputError
from inference.features import runs
from inference.machine import allows_hardware_decoding, has_gpu_driver
from inference.video.container import ContainerSource
from inference.video.decoding import (
    NO_PACKET,
    Findings,
    Numbers,
    fetch,
    mostly_lone_keyframes,
    needed_for,
)
from inference.video.layout import Layout
from inference.video.recording import Recording
from inference.video.scaling import Cropper, Picture, Size
from inference.video.sightings import Lookout, Sighting
from inference.video.source import Source, Tick
from inference.video.threads import in_order, read_ahead

logger = logging.getLogger(__name__)


class Sample(NamedTuple):
    """All are None where the recording has no picture, or its layout is not known."""

    picture: Picture | None = None  # for the encoder
    shown: Picture | None = None  # for people: all but the endoscope's picture is blacked out
    sighting: Sighting | None = None


def read_samples(
    recording: Recording,
    side: int | None,
    tick: Tick,
    *,
    ahead: int,
    review_size: Size | None = None,
    findings: Findings | None = None,
    look_out: bool = False,
) -> Generator[Sample, None, None]:
    """One for each second, decoded up to `ahead` early. Close it to stop the decoding."""
    if not recording.layout.outline.any():
        return (Sample() for _ in range(recording.index.sample_count))

    def start_thread() -> Callable[[VideoFrame | None], Sample]:
        crop = _frame_cropper(recording, side, review_size)
        if not look_out:
            return crop
        sight = Lookout(recording.layout.info)
        return lambda frame: crop(frame)._replace(sighting=sight(frame)) if frame else Sample()

    def produce(tick: Tick) -> Generator[Sample, None, None]:
        planned = recording.planned
        with closing(fetch_samples(recording, planned, tick, findings or Findings())) as frames:
            yield from in_order(start_thread, frames)

    return read_ahead(produce, ahead, tick)


def sample_cropper(
    recording: Recording, side: int | None = None, shown_size: Size | None = None
) -> Callable[[VideoFrame | None], Sample]:
    """From any decoded frames of the recording, in order, to the pictures asked for.

    The layout is known only at the samples, and may change and change back between two of them.
    So every other frame is checked. For one thread.
    """
    crop, lookout = _frame_cropper(recording, side, shown_size), Lookout(recording.layout.info)
    samples = set(recording.planned.tolist())
    misleading = False

    def sample(frame: VideoFrame | None) -> Sample:
        nonlocal misleading
        if not frame or not (layout := recording.layout_of(frame)):
            return Sample()
        elsewhere = lookout.sees_another_layout(frame, layout.found)
        if frame.pts in samples:
            # Its layout is settled, so something on the screen only looks like a change.
            misleading = elsewhere
        return Sample() if elsewhere and not misleading else crop(frame)

    return sample


def layout_cropper(
    layout: Layout, side: int | None, shown_size: Size | None = None
) -> Callable[[VideoFrame | None], Sample]:
    # What a recorder puts in the corners must not reach the score.
    masks = {"picture": layout.outline_at((side, side))} if side else {}
    if shown_size:
        masks["shown"] = layout.showable_at(shown_size)
    sizes = [(mask.shape[1], mask.shape[0]) for mask in masks.values()]
    crop = Cropper(layout.info, layout.field_of_view, *sizes)
    # Whole pictures multiply several times faster than a mask broadcasts.
    factors = {name: np.dstack([mask.astype(np.uint8)] * 3) for name, mask in masks.items()}

    def sample(frame: VideoFrame | None) -> Sample:
        if not frame:
            return Sample()
        pictures = zip(masks, crop(frame), strict=True)
        return Sample(**{name: picture * factors[name] for name, picture in pictures})

    return sample


def _frame_cropper(
    recording: Recording, side: int | None, shown_size: Size | None
) -> Callable[[VideoFrame | None], Sample]:
    cropper = cache(partial(layout_cropper, side=side, shown_size=shown_size))

    def sample(frame: VideoFrame | None) -> Sample:
        layout = recording.layout_of(frame) if frame else None
        return cropper(layout)(frame) if layout else Sample()

    return sample


_COMPARED_PICTURES, _COMPARED_SIZE = 3, (224, 224)
_MOST_DIFFERENCE = 0.25  # on average, in levels out of 255


def fetch_samples(
    recording: Recording, planned: Numbers, tick: Tick, findings: Findings
) -> Generator[VideoFrame | None, None, None]:
    """What `fetch` gives. From the first doubt on, software decodes and judges the damage."""
    done = 0
    if hardware := _agreeing_hardware(recording, planned[planned != NO_PACKET], tick):
        doubts = Findings()
        with closing(fetch(hardware, recording.index, planned, tick, doubts)) as frames:
            for number, frame in zip(planned, frames, strict=True):
                lost = frame is None and number != NO_PACKET
                if lost or doubts.damage_s or doubts.resized_s is not None:
                    break
                done += 1
                yield frame
    yield from fetch(recording.source, recording.index, planned[done:], tick, findings)


def _hardware(source: Source) -> Source | None:
    if allows_hardware_decoding() and has_gpu_driver() and isinstance(source, ContainerSource):
        return source.decoded_by("cuda")
    return None


def _agreeing_hardware(recording: Recording, wanted: Numbers, tick: Tick) -> Source | None:
    index, hardware = recording.index, _hardware(recording.source)
    if not hardware or not len(wanted) or index.corrupt.any():
        return None
    # Several threads decode lone keyframes faster than the GPU's one decoder does.
    if mostly_lone_keyframes(needed_for(index, wanted)):
        return None
    compared = wanted[np.linspace(0, len(wanted) - 1, _COMPARED_PICTURES).astype(np.intp)]
    crop = Cropper(hardware.header.info, recording.layout.field_of_view, _COMPARED_SIZE)

    def pictures(source: Source) -> list[np.ndarray]:
        frames = fetch(source, index, compared, tick, Findings())
        return [crop(frame)[0].astype(np.int16) for frame in frames if frame]

    try:
        theirs = pictures(hardware)
    except (RefusedInputError, av.FFmpegError, RuntimeError):
        logger.info("The GPU cannot decode this video, so software does.")
        return None
    ours = pictures(recording.source)
    whole = len(theirs) == len(ours) == len(compared)
    if whole and np.abs(np.subtract(theirs, ours)).mean((1, 2, 3)).max() <= _MOST_DIFFERENCE:
        return hardware
    logger.info("The GPU decodes this video differently, so software decodes it.")
    return None


# Endoscopists freeze the picture for a second or two to take a photograph.
SHORTEST_FREEZE_SAMPLES = 5
# Averaging over blocks hides noise and the flicker of compression, but not motion.
_FREEZE_BLOCKS = 28
_SAME_LEVELS = 2.5
# The rest may hold a running clock.
_SAME_SHARE = 0.95


class FreezeDetector:
    def __init__(self) -> None:
        self._held: NDArray[np.float32] | None = None
        self._repeats: list[bool] = []

    def add(self, picture: Picture | None) -> None:
        if picture is None:
            self._repeats.append(False)
            return
        blocks = _blocks(picture)
        # Against the first picture of the run, so that a slow drift adds up to motion.
        same = self._held is not None and _share_unchanged(blocks, self._held) >= _SAME_SHARE
        if not same:
            self._held = blocks
        self._repeats.append(same)

    @property
    def repeating(self) -> bool:
        """Whether the last picture that was added is the same as those before it."""
        return self._repeats[-1]

    @property
    def in_long_freeze(self) -> bool:
        """Whether the last picture that was added is frozen, whatever may follow it."""
        return sum(self._repeats[-SHORTEST_FREEZE_SAMPLES:]) == SHORTEST_FREEZE_SAMPLES

    def frozen(self) -> NDArray[np.bool_]:
        """(n,) true for each sample of a long freeze but the first, which was a real look.

        A recording that is one picture throughout has no real look at all.
        """
        frozen = np.zeros(len(self._repeats), bool)
        for start, end in runs(np.array(self._repeats, bool)):
            frozen[start:end] = end - start >= SHORTEST_FREEZE_SAMPLES
        if all(self._repeats[1:]):
            frozen[:] = True
        return frozen


# A twin's verdict decides whether a picture is shown, so hardly more than a clock's last digits
# may differ between them.
_TWIN_SHARE = 0.99
_BLANK_LEVEL = 4.0


class Twins(NamedTuple):
    """A batch of samples, by their rows in the recording. One without a picture is in neither."""

    to_embed: dict[int, Picture]
    twin_of: dict[int, int]  # a row that is to be embedded, or has been


class TwinFinder:
    """Spares the encoder the frozen and the blank among a recording's samples, given in order.

    A frozen one earns no Q, and takes the row of the last that was embedded. A blank one is
    embedded as pure black, once: with its noise it could pass for a dark lumen.
    """

    def __init__(self) -> None:
        self.freezes = FreezeDetector()
        self._count = 0
        self._black: int | None = None
        self._embedded: tuple[int, NDArray[np.float32]] | None = None

    def split(self, batch: Sequence[Picture | None]) -> Twins:
        to_embed, twin_of = twins = Twins({}, {})
        for row, picture in enumerate(batch, self._count):
            self.freezes.add(picture)
            if picture is None:
                continue
            blocks = _blocks(picture)
            if blocks.max() <= _BLANK_LEVEL:
                if self._black is None:
                    self._black, to_embed[row] = row, np.zeros_like(picture)
                else:
                    twin_of[row] = self._black
            elif (
                self.freezes.in_long_freeze
                and self._embedded
                and _share_unchanged(blocks, self._embedded[1]) >= _TWIN_SHARE
            ):
                twin_of[row] = self._embedded[0]
            else:
                self._embedded, to_embed[row] = (row, blocks), picture
        self._count += len(batch)
        return twins


def _blocks(picture: Picture) -> NDArray[np.float32]:
    grey = Image.fromarray(picture).convert("F")
    return np.asarray(grey.resize((_FREEZE_BLOCKS, _FREEZE_BLOCKS), Image.Resampling.BOX))


def _share_unchanged(blocks: NDArray[np.float32], earlier: NDArray[np.float32]) -> float:
    return float((np.abs(blocks - earlier) <= _SAME_LEVELS).mean())
