"""The worker's step that segments a video's waiting frames.

Each frame is stored as soon as it is done, so the step can give way to a score at any moment, and
an attempt that was killed is taken up where it stopped.
"""

import logging
from collections.abc import Callable, Generator
from contextlib import closing
from functools import cache
from typing import TYPE_CHECKING

from django.db import transaction
from PIL import Image

from colonoq_web import environment
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.jobs.lease import Lease
from colonoq_web.analysis.models import Frame, FrameState, Job
from colonoq_web.analysis.mucosa.frame_selection import NO_ORIGINAL, settle
from colonoq_web.analysis.videos.parts import has_footage
from colonoq_web.analysis.videos.probing import LIMITS
from colonoq_web.procedures.models import Video
from inference.features import load_features
from inference.pictures.review_copies import read_moments
from inference.segmentation.result import Segmentation, save_segmentation
from inference.storage import written_by_rename
from inference.video.scaling import Picture
from inference.video.source import Tick
from inference.video.threads import read_ahead

if TYPE_CHECKING:
    from inference.segmentation.segmenter import Segmenter

logger = logging.getLogger(__name__)

_DECODED_AHEAD = 16


@cache
def _segmenter() -> "Segmenter":
    from inference.segmentation.segmenter import load_segmenter

    return load_segmenter(weights_dir=environment.WEIGHTS_DIR)


def segment_frames(job: Job, lease: Lease) -> Callable[[], None]:
    waiting = Frame.objects.filter(extraction__video=job.video_id, state=FrameState.WAITING)
    if frames := list(waiting.select_related("extraction__video")):
        if has_footage(frames[0].extraction.video):
            _segment(frames, job, lease)
        else:
            waiting.update(state=FrameState.FAILED, error=NO_ORIGINAL)
    owner = Video.objects.filter(jobs=job).values_list("procedure_id", flat=True).first()
    # Before the job's own transaction, as a procedure is always locked before its jobs.
    if owner:
        settle(owner)
    return lambda: None


def _segment(frames: list[Frame], job: Job, lease: Lease) -> None:
    extraction, left = frames[0].extraction, {frame.second: frame for frame in frames}

    def go_on() -> None:
        lease.report(len(frames) - len(left), len(frames))
        queue.give_way(job)

    with lease.unhurried():
        segmenter = _segmenter()
    original, features = extraction.video.original, load_features(extraction.features)
    seconds = list(left)

    def decode(tick: Tick) -> Generator[tuple[int, Picture | None], None, None]:
        return read_moments(
            original, features, seconds, limits=LIMITS, on_progress=lambda *_: tick()
        )

    with closing(read_ahead(decode, _DECODED_AHEAD, go_on)) as moments:
        for second, picture in moments:
            go_on()
            frame = left.pop(second)
            if picture is None:
                _fail(frame, "The picture at this moment could not be decoded.")
                continue
            try:
                segmentation = segmenter.segment(picture)
            except Exception:  # One bad frame must not cost the others.
                logger.exception("%s could not be segmented.", frame)
                _fail(frame, "This picture could not be segmented.")
            else:
                _store(frame, picture, segmentation)


def _fail(frame: Frame, error: str) -> None:
    waiting = Frame.objects.filter(pk=frame.pk, state=FrameState.WAITING)
    waiting.update(state=FrameState.FAILED, error=error)


@transaction.atomic
def _store(frame: Frame, picture: Picture, segmentation: Segmentation) -> None:
    """Under the row's lock, so that no picture is written after a new crop has removed the old."""
    waiting = Frame.objects.filter(pk=frame.pk, state=FrameState.WAITING)
    if waiting.update(state=FrameState.DONE, shows_polyp=segmentation.has_polyp):
        save_segmentation(segmentation, frame.segments)
        if frame.extraction.review_copy.exists():  # or else its pictures are past their retention
            with written_by_rename(frame.picture) as scratch:
                Image.fromarray(picture).save(scratch, quality=88)
