"""What the procedure page and the API show of one procedure's mucosa: shares, frames, pictures.

Overlays are drawn when asked for, since concepts can be merged and hidden at any time.
"""

from dataclasses import dataclass

import numpy as np
import scipy
from django.db import models
from numpy.typing import NDArray
from PIL import Image

from colonoq_web.analysis.models import (
    ConceptShares,
    Frame,
    FrameState,
    Job,
    JobKind,
    JobState,
    Sampling,
    SamplingState,
)
from colonoq_web.analysis.mucosa.concept_sets import Concept, NamedSet, active_set
from colonoq_web.analysis.mucosa.frame_selection import NO_ORIGINAL
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.videos.parts import has_footage
from colonoq_web.environment import frames_per_withdrawal
from colonoq_web.procedures.models import Status
from inference.errors import ModelError
from inference.pictures.review_copies import encode_jpeg
from inference.segmentation.overlay import POLYP_COLOUR, draw_overlay
from inference.segmentation.result import load_segmentation
from inference.segmentation.scene import enlarge

__all__ = ["POLYP_COLOUR"]  # for the pages, which import nothing from `inference`


_QUALITY = 88
_EXAMPLE_SIZE = (400, 400)
_DIMMED, _MARGIN = 0.6, 40


class MucosaStatus(models.TextChoices):
    NO_SCORE = "no_score"
    OFF = "off"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"


@dataclass(frozen=True)
class TimedFrame:
    frame: Frame
    t_s: float


@dataclass(frozen=True)
class ProcedureMucosa:
    status: MucosaStatus
    error: str
    concept_set: NamedSet
    frames: list[TimedFrame]
    frames_counted: int = 0
    shares: tuple[tuple[Concept, float], ...] = ()
    under_way: bool = False  # false while an earlier video waits for its turn


def timed(clock: ProcedureClock, frame: Frame) -> TimedFrame:
    return TimedFrame(frame, round(clock.start_of[frame.extraction.video_id] + frame.second, 6))


def mucosa_of(clock: ProcedureClock) -> ProcedureMucosa:
    procedure, named = clock.procedure, active_set()
    if procedure.status != Status.SCORED:
        return ProcedureMucosa(MucosaStatus.NO_SCORE, "", named, [])
    # The selection is read first, so that a page never says "done" over frames that are waiting.
    sampling = Sampling.objects.filter(procedure=procedure).first()
    stored = ConceptShares.objects.filter(sampling=sampling, concept_set=named.name).first()
    frames = _frames(clock, current=bool(sampling and sampling.state != SamplingState.DUE))
    waiting = [each.frame for each in frames if each.frame.state == FrameState.WAITING]
    failed = Job.objects.filter(
        kind=JobKind.SEGMENT,
        state=JobState.FAILED,
        video__in={frame.extraction.video_id for frame in waiting},
    ).first()
    error = failed.error if failed else sampling.error if sampling else ""
    if stored and not stored.frames and not error:
        error = _why_no_shares(clock, frames)
    if stored and stored.frames:
        shares = tuple(named.shares(stored.by_cluster))
        under_way = bool(waiting and not failed)
        return ProcedureMucosa(
            MucosaStatus.DONE, error, named, frames, stored.frames, shares, under_way
        )
    if error:
        return ProcedureMucosa(MucosaStatus.FAILED, error, named, frames)
    if not frames_per_withdrawal():
        return ProcedureMucosa(MucosaStatus.OFF, "", named, frames)
    return ProcedureMucosa(MucosaStatus.WAITING, "", named, frames, under_way=sampling is not None)


def _frames(clock: ProcedureClock, *, current: bool) -> list[TimedFrame]:
    frames = Frame.objects.filter(extraction__video__in=clock.parts)
    shown = []
    for frame in frames.select_related("extraction__video"):
        frame.counts &= current
        if frame.counts or frame.requested:
            shown.append(timed(clock, frame))
    return sorted(shown, key=lambda each: each.t_s)


def _why_no_shares(clock: ProcedureClock, frames: list[TimedFrame]) -> str:
    if not all(hasattr(part, "extraction") and has_footage(part) for part in clock.parts):
        return NO_ORIGINAL
    if any(each.frame.counts for each in frames):
        return "None of the chosen frames gave any segments."
    return "The withdrawal holds no moving picture inside the body."


def plain_jpeg(frame: Frame) -> bytes | None:
    """None, here and below, if a file is no longer stored."""
    try:
        return frame.picture.read_bytes()
    except OSError:
        return None


def overlay_jpeg(frame: Frame, named: NamedSet) -> bytes | None:
    try:
        segmentation, picture = load_segmentation(frame.segments), _opened(frame)
        clusters = named.clustering.concept_map(segmentation)
    except (ModelError, OSError):
        return None
    regions = np.full_like(clusters, -1)
    for concept in named.shown:
        regions[np.isin(clusters, concept.clusters)] = concept.id - 1
    return encode_jpeg(draw_overlay(np.asarray(picture), regions, segmentation.polyp), _QUALITY)


def segment_jpeg(frame: Frame, segment: int) -> bytes | None:
    """Close up and outlined. A tint would hide the colours by which a concept is named."""
    try:
        segmentation, whole = load_segmentation(frame.segments), _opened(frame)
    except (ModelError, OSError):
        return None
    whole.thumbnail(_EXAMPLE_SIZE)
    inside = enlarge(segmentation.labels, (whole.height, whole.width)) == segment
    if not inside.any():
        return None
    picture = (np.asarray(whole) * np.where(inside, 1, _DIMMED)[..., None]).astype(np.uint8)
    picture[scipy.ndimage.binary_dilation(inside, iterations=2) & ~inside] = 255
    rows, columns = np.nonzero(inside)
    reach = max(int(np.ptp(rows)), int(np.ptp(columns))) // 2 + _MARGIN
    return encode_jpeg(
        picture[_around(rows, reach, whole.height), _around(columns, reach, whole.width)], _QUALITY
    )


def _around(places: NDArray[np.intp], reach: int, length: int) -> slice:
    start = max(min(int(places.min() + places.max()) // 2 - reach, length - 2 * reach), 0)
    return slice(start, start + 2 * reach)


def _opened(frame: Frame) -> Image.Image:
    with Image.open(frame.picture) as stored:
        return stored.convert("RGB")
