"""Opening a recording of any kind, and all that is learnt about it before its samples are read.

Also the warnings that say what was wrong with its pictures or its layout.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from inference.clock import format_clock
from inference.errors import RefusedInputError
from inference.features import Features, FieldOfView, Stretch, runs
from inference.video.container import ContainerSource, is_frame_rate, open_frame_folder
from inference.video.decoding import (
    NO_PACKET,
    ORDER_SLACK_PICTURES,
    Findings,
    Numbers,
    plan_samples,
    with_checked_keyframes,
)
from inference.video.index import Index, build_index, describe_cut
from inference.video.layout import (
    Layout,
    Survey,
    check_fits,
    find_layout,
    survey_recording,
    survey_samples,
)
from inference.video.scaling import Size, display_size
from inference.video.source import DEFAULT_LIMITS, Limits, Progress, Source, VideoInfo

NOT_AS_ANALYSED = "The video is not the one that was analysed. Analyse it again."

STILL_PICTURE = "No moving endoscope picture was found. Check the recording and its crop."

_SMALLEST_SIDE = 64
_QUICK_TO_INDEX_BYTES = 500 * 10**6

_MOST_LISTED = 8

# A worker segments a video's frames straight after analysing it, and need not read it all again.
_last_examined: dict[tuple[object, ...], tuple[Index, Survey | None]] = {}


@dataclass(frozen=True, eq=False)
class Recording:
    source: Source
    index: Index
    # If the layout changes, these two are of the one that lasts longest.
    survey: Survey | None
    layout: Layout
    stretches: tuple[Stretch, ...] = ()
    layouts: dict[FieldOfView, Layout] = field(default_factory=dict)

    def layout_of(self, frame: VideoFrame) -> Layout | None:
        """None where it is not known, as between two samples that differ in layout."""
        if not self.stretches:
            return self.layout
        number = self._stretch_of_packet[frame.pts]
        box = self.stretches[number].field_of_view if number >= 0 else None
        return self.layouts[box] if box else None

    @cached_property
    def planned(self) -> Numbers:
        """The packet for each sample."""
        return plan_samples(self.source, self.index)

    def copy_size(self, long_side: int) -> Size:
        return display_size(self.layout.field_of_view, self.source.header.pixel_aspect, long_side)

    @cached_property
    def _stretch_of_packet(self) -> NDArray[np.intp]:
        t_s = self.index.t_s
        margin_s = 0 if self.index.knows_order else ORDER_SLACK_PICTURES * self.index.step_s
        numbers = np.full(len(t_s), -1)
        for number, stretch in enumerate(self.stretches):
            sampled = self.planned[stretch.start : stretch.end]
            if len(sampled := sampled[sampled != NO_PACKET]):
                first_s, last_s = t_s[sampled[[0, -1]]]
                numbers[(t_s >= first_s + margin_s) & (t_s <= last_s - margin_s)] = number
                numbers[sampled] = number
        return numbers


def probe(
    path: Path, limits: Limits = DEFAULT_LIMITS, *, frame_rate: float | None = None
) -> VideoInfo:
    """What the header says, or RefusedInputError if it shows that analysis would be in vain."""
    source = open_source(path, limits, frame_rate)
    info = source.header.info
    if info.duration_s is None or info.duration_s <= limits.max_duration_s:
        return info
    # A clock that jumps makes a short recording claim many hours.
    if path.stat().st_size <= _QUICK_TO_INDEX_BYTES:
        return replace(info, duration_s=build_index(source, limits, lambda: None).duration_s)
    if source.header.promises_duration:
        limits.check_duration(info.duration_s)
    return replace(info, duration_s=None)


def examine(
    path: Path,
    field_of_view: FieldOfView | None,
    limits: Limits,
    frame_rate: float | None,
    progress: Progress,
    on_opened: Callable[[VideoInfo], None] | None = None,
) -> Recording:
    """The recording's index and layout. A given `field_of_view` is kept as its crop.

    `on_opened` is told what the header says, before the file is read through.
    """
    source = open_source(path, limits, frame_rate)
    info = source.header.info
    if field_of_view:
        check_fits(field_of_view, info)
    if on_opened:
        on_opened(info)
    stat = path.stat()
    key = (path.resolve(), stat.st_ino, stat.st_size, stat.st_mtime_ns, limits, frame_rate)
    # A folder's times say nothing of the frames in it.
    found = _last_examined.get(key) if path.is_file() else None
    index, survey = found or _index_and_survey(source, limits, progress)
    _last_examined.clear()
    _last_examined[key] = index, survey
    progress.total_s = index.duration_s
    return Recording(source, index, survey, find_layout(survey, info, field_of_view))


def examine_again(
    path: Path, features: Features, limits: Limits, frame_rate: float | None, progress: Progress
) -> Recording:
    """The recording, cropped as it was when `features` were made from it."""
    recording = examine(path, None, limits, frame_rate, progress)
    index, info, box = recording.index, recording.source.header.info, features.field_of_view
    if abs(index.duration_s - features.duration_s) > 0.1 or index.sample_count != len(features.t_s):
        # Blanking by another video's samples could show the room.
        raise RefusedInputError(NOT_AS_ANALYSED)
    if not features.stretches:
        return replace(recording, layout=_as_cropped(recording.survey, recording.layout, box))
    boxes = [each.field_of_view for each in features.stretches for _ in range(each.start, each.end)]
    layouts = {}
    for crop in filter(None, set(boxes)):
        samples = np.array([each == crop for each in boxes])
        survey = survey_samples(recording.source, index, recording.planned, samples, progress.tick)
        layouts[crop] = _as_cropped(survey, find_layout(survey, info, None), crop)
    layout = layouts.get(box, recording.layout)
    return replace(recording, layout=layout, stretches=features.stretches, layouts=layouts)


def open_source(path: Path, limits: Limits, frame_rate: float | None) -> Source:
    if frame_rate is not None and not is_frame_rate(frame_rate):
        raise RefusedInputError("The frame rate is not plausible. State it in frames a second.")
    try:
        if path.is_dir():
            source: Source = open_frame_folder(path, frame_rate, limits)
        else:
            source = _open_file(path, limits, frame_rate)
    except PermissionError:
        # The original error is dropped because it names the file.
        raise RefusedInputError(
            "The recording may not be read. Give this user permission to read it."
        ) from None
    info = source.header.info
    limits.check_pixels(info.width, info.height)
    if min(info.width, info.height) < _SMALLEST_SIDE:
        raise RefusedInputError(
            f"The picture, {info.width} x {info.height}, is too small to score. "
            "Export the recording at its full size."
        )
    return source


def _open_file(path: Path, limits: Limits, frame_rate: float | None) -> Source:
    if not path.is_file():
        raise RefusedInputError("There is no such video file. Check its name and folder.")
    size = path.stat().st_size
    if not size:
        raise RefusedInputError("The file is empty. Copy it again from the recorder.")
    limits.check_bytes(size)
    with path.open("rb") as file:
        is_dicom = file.read(132)[128:] == b"DICM"
    if is_dicom:
        from inference.video.dicom import open_dicom  # pydicom is slow to import

        return open_dicom(path, limits)
    return ContainerSource(path, [(0, size)], limits, frame_rate)


def _index_and_survey(
    source: Source, limits: Limits, progress: Progress
) -> tuple[Index, Survey | None]:
    index = build_index(source, limits, progress.tick)
    progress.total_s = index.duration_s
    index = with_checked_keyframes(source, index, progress.tick)
    return index, survey_recording(source, index, progress.tick)


def _as_cropped(survey: Survey | None, found: Layout, box: FieldOfView) -> Layout:
    # Searching within a field of view that was found can give another outline than finding it.
    if found.field_of_view == box:
        return found
    check_fits(box, found.info)
    return find_layout(survey, found.info, box)


def describe_faults(
    missing: NDArray[np.bool_], frozen: NDArray[np.bool_], findings: Findings, index: Index
) -> list[str]:
    duration_s = index.duration_s

    def stretches(flags: NDArray[np.bool_]) -> str:
        return _between(runs(flags), duration_s)

    notices = []
    if missing.any():
        notices.append(
            f"Pictures are missing or damaged from {stretches(missing)}. That time earns no Q."
        )
    if frozen.any():
        notices.append(f"The picture is frozen from {stretches(frozen)}. That time earns no Q.")
    # Damage that cost a sample has been reported above.
    damage_s = sorted(t for t in findings.damage_s if not missing[max(t - 1, 0) : t + 3].any())
    at_the_end = [t for t in damage_s if t >= duration_s - 2]
    if at_the_end and not index.ends_early:
        notices.append(describe_cut(duration_s))
    if elsewhere := [format_clock(t) for t in damage_s if t not in at_the_end]:
        notices.append(f"Damaged pictures near {_listed(elsewhere)} were left out.")
    if findings.resized_s is not None:
        notices.append(f"The picture changes size at {format_clock(findings.resized_s)}.")
    if findings.high_dynamic_range:
        notices.append(
            "The video is HDR, which is scored without tone mapping, so its score may differ from "
            "that of other recordings. Set the recorder to standard dynamic range."
        )
    return notices


def describe_layouts(
    stretches: Sequence[Stretch], given: FieldOfView | None, duration_s: float
) -> list[str]:
    def times(chosen: Iterable[Stretch]) -> str:
        return _between(((each.start, each.end) for each in chosen), duration_s)

    found = [each for each in stretches if each.field_of_view]
    changes = [b.start for a, b in pairwise(found) if a.field_of_view != b.field_of_view]
    notices = []
    if changes:
        notices.append(
            f"The screen's layout changes at {_listed([format_clock(t) for t in changes])}. "
            "The crop follows the endoscope's picture."
        )
    if given and (others := times(each for each in found if each.field_of_view != given)):
        notices.append(f"The crop that was set does not fit from {others}, so one was found.")
    if lost := times(each for each in stretches if not each.field_of_view):
        notices.append(
            f"The screen's layout changes, and the endoscope's picture cannot be found from "
            f"{lost}. That time is blank in the copies and earns no Q."
        )
    return notices


def _between(spans: Iterable[tuple[int, int]], duration_s: float) -> str:
    return _listed([f"{format_clock(a)} to {format_clock(min(b, duration_s))}" for a, b in spans])


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
