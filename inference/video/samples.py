"""A recording's pictures, one a second, as an encoder takes them."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from av import VideoFrame

from inference.video.decoding import Findings
from inference.video.hardware import fetch_samples
from inference.video.in_order import in_order
from inference.video.layout import Layout
from inference.video.read_ahead import read_ahead
from inference.video.recording import Recording
from inference.video.sampling import plan_samples
from inference.video.scaling import Cropper, Picture, Size
from inference.video.source import Tick


class Sample(NamedTuple):
    """Both are None where the recording has no picture."""

    picture: Picture | None = None  # for the encoder
    review: Picture | None = None


def read_samples(
    recording: Recording,
    side: int,
    tick: Tick,
    *,
    ahead: int,
    review_size: Size | None = None,
    findings: Findings | None = None,
) -> Generator[Sample, None, None]:
    """One for each second, decoded up to `ahead` early. Close it to stop the decoding."""
    if not recording.layout.outline.any():
        return (Sample() for _ in range(recording.index.sample_count))
    produce = partial(_samples, recording, side, review_size, findings or Findings())
    return read_ahead(produce, ahead, tick)


def sample_cropper(
    layout: Layout, side: int, review_size: Size | None = None
) -> Callable[[VideoFrame | None], Sample]:
    """From a frame to its sample, for one thread."""
    sizes = [(side, side), review_size] if review_size else [(side, side)]
    crop = Cropper(layout.info, layout.field_of_view, *sizes)
    # What a recorder puts in the corners must not reach the score.
    corners = ~layout.outline_at((side, side))

    def sample(frame: VideoFrame | None) -> Sample:
        pictures = crop(frame) if frame else []
        if pictures:
            pictures[0][corners] = 0
        return Sample(*pictures)

    return sample


def _samples(
    recording: Recording, side: int, review_size: Size | None, findings: Findings, tick: Tick
) -> Generator[Sample, None, None]:
    planned = plan_samples(recording.source, recording.index)
    with closing(fetch_samples(recording, planned, tick, findings)) as frames:
        yield from in_order(partial(sample_cropper, recording.layout, side, review_size), frames)
