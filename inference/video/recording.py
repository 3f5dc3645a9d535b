"""All that is learnt about a recording before its pictures are read in earnest."""

from dataclasses import dataclass
from pathlib import Path

from inference.field_of_view import FieldOfView
from inference.video.decoding import with_checked_keyframes
from inference.video.index import Index, build_index
from inference.video.layout import Layout, check_fits, find_layout
from inference.video.limits import Limits
from inference.video.opening import open_source
from inference.video.progress import Progress
from inference.video.scaling import Size, display_size
from inference.video.source import Source
from inference.video.survey import Survey, survey_recording

# A worker segments a video's frames straight after analysing it, and need not read it all again.
_last_examined: dict[tuple[object, ...], tuple[Index, Survey | None]] = {}


@dataclass(frozen=True, eq=False)
class Recording:
    source: Source
    index: Index
    survey: Survey | None
    layout: Layout

    def copy_size(self, long_side: int) -> Size:
        return display_size(self.layout.field_of_view, self.source.header.pixel_aspect, long_side)


def examine(
    path: Path,
    field_of_view: FieldOfView | None,
    limits: Limits,
    frame_rate: float | None,
    progress: Progress,
) -> Recording:
    source = open_source(path, limits, frame_rate)
    info = source.header.info
    if field_of_view:
        check_fits(field_of_view, info)
    stat = path.stat()
    key = (path.resolve(), stat.st_ino, stat.st_size, stat.st_mtime_ns, limits, frame_rate)
    # A folder's times say nothing of the frames in it.
    found = _last_examined.get(key) if path.is_file() else None
    index, survey = found or _index_and_survey(source, limits, progress)
    _last_examined.clear()
    _last_examined[key] = index, survey
    progress.total_s = index.duration_s
    return Recording(source, index, survey, find_layout(survey, info, field_of_view))


def _index_and_survey(
    source: Source, limits: Limits, progress: Progress
) -> tuple[Index, Survey | None]:
    index = build_index(source, limits, progress.tick)
    progress.total_s = index.duration_s
    index = with_checked_keyframes(source, index, progress.tick)
    return index, survey_recording(source, index, progress.tick)
