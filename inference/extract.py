"""From a recording to its features and review copy, in memory that does not grow with its length.

`embed_again` is a second pass over the same samples, for an encoder that serves Q alone.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from inference.encoders.protocols import Encoder, HurryingEncoder, embed_blank
from inference.errors import RefusedInputError
from inference.features import Features, FieldOfView, Validity
from inference.heads.in_body import SMOOTHING_RADIUS, InBodyHead, load_in_body_head, smooth_in_body
from inference.heads.polyps import POLYP_SCORE, spotting_pass
from inference.pictures.glimpses import IN_BODY_SCORE, vouched_for
from inference.pictures.review_copies import REVIEW_LONG_SIDE, Mp4Writer, writing_review_copy
from inference.video.cues import measure_cues
from inference.video.decoding import Findings, is_long
from inference.video.index import NO_PICTURES
from inference.video.layout import write_layout_picture
from inference.video.layout_changes import follow_layout
from inference.video.recording import (
    NOT_AS_ANALYSED,
    STILL_PICTURE,
    Recording,
    describe_faults,
    describe_layouts,
    examine,
    examine_again,
)
from inference.video.samples import Sample, TwinFinder, read_samples
from inference.video.scaling import Picture
from inference.video.sightings import Sighting
from inference.video.source import DEFAULT_LIMITS, Limits, OnProgress, Progress, VideoInfo


def extract_features(
    path: Path,
    encoder: Encoder,
    *,
    field_of_view: FieldOfView | None = None,
    review_copy: Path | None = None,
    layout_picture: Path | None = None,
    limits: Limits = DEFAULT_LIMITS,
    frame_rate: float | None = None,
    spot_polyps: bool = True,
    on_progress: OnProgress | None = None,
) -> Features:
    """Embed a video, a DICOM video or (with `frame_rate`) a folder of frames, once a second.

    `on_progress(done_s, total_s)` is called on this thread for as long as work advances. If it or
    anything else raises, neither `review_copy` nor `layout_picture` is written.
    """
    progress = Progress(on_progress)
    head = load_in_body_head()
    # Compiling an encoder and indexing a file each take one core for a second or two.
    with ThreadPoolExecutor(1, "colonoq-compiler") as meanwhile:

        def compile_early(info: VideoInfo) -> None:
            meanwhile.submit(_suited_to, info.duration_s or 0, encoder)

        recording = examine(path, field_of_view, limits, frame_rate, progress, compile_early)
    encoder = _suited_to(recording.index.duration_s, encoder)

    def analyse(recording: Recording) -> Features:
        table = _Table(recording.index.sample_count, encoder, head, spot_polyps)
        review_size = recording.copy_size(REVIEW_LONG_SIDE) if review_copy else None
        findings = Findings()
        with ExitStack() as stack:
            # NumPy's threads gain nothing on matrices this small, and spin in the encoder's way.
            stack.enter_context(threadpool_limits(1, "blas"))
            writer = None
            if review_copy and review_size:
                writer = stack.enter_context(writing_review_copy(review_copy, review_size))
            samples = read_samples(
                recording,
                encoder.size,
                progress.tick,
                ahead=2 * encoder.batch_size,
                review_size=review_size,
                findings=findings,
                look_out=not recording.stretches,
            )
            sightings = _embed_all(stack.enter_context(closing(samples)), table, writer, progress)
            in_body = table.in_body(0, table.filled)
            if divided := follow_layout(
                recording, sightings, field_of_view, progress.tick, in_body
            ):
                raise _LayoutChangesError(divided)
            features = _features(recording, table, findings, field_of_view)
            progress.report(recording.index.duration_s)
            if layout_picture:
                write_layout_picture(recording.layout, recording.survey, layout_picture)
        return features

    # Most recordings keep one layout, so the samples are checked while they are embedded.
    try:
        return analyse(recording)
    except _LayoutChangesError as changes:
        recording = changes.recording
    return analyse(recording)


def embed_again(
    path: Path,
    features: Features,
    encoder: Encoder,
    *,
    limits: Limits = DEFAULT_LIMITS,
    frame_rate: float | None = None,
    on_progress: OnProgress | None = None,
) -> Features:
    """The same samples, cues and verdicts as `features`, with `encoder`'s embeddings."""
    progress = Progress(on_progress)
    recording = examine_again(path, features, limits, frame_rate, progress)
    embedding = np.zeros((len(features.t_s), len(embed_blank(encoder))), np.float16)
    embedded = np.zeros(len(embedding), bool)
    samples = read_samples(recording, encoder.size, progress.tick, ahead=2 * encoder.batch_size)
    with closing(samples):
        twins, done = TwinFinder(), 0
        while batch := [sample.picture for sample in islice(samples, encoder.batch_size)]:
            to_embed, twin_of = twins.split(batch)
            if to_embed:
                embedding[list(to_embed)] = encoder.embed(np.stack(list(to_embed.values())))
            embedding[list(twin_of)] = embedding[list(twin_of.values())]
            embedded[[*to_embed, *twin_of]] = True
            progress.report(done := done + len(batch))
    if not embedded[features.validity == Validity.VALID].all():
        raise RefusedInputError(NOT_AS_ANALYSED)
    embedding[features.validity == Validity.MISSING] = 0
    return replace(features, encoder=encoder.id, embedding=embedding, extras={})


def _suited_to(duration_s: float, encoder: Encoder) -> Encoder:
    if isinstance(encoder, HurryingEncoder) and is_long(duration_s):
        return encoder.for_long_recordings()
    return encoder


@dataclass
class _LayoutChangesError(Exception):
    """Raised so that the review copy that was cropped wrongly is never put in place."""

    recording: Recording


class _Table:
    """The columns of the features, filled a batch at a time."""

    def __init__(self, count: int, encoder: Encoder, head: InBodyHead, spot_polyps: bool) -> None:
        self.encoder, self.head = encoder, head
        blank = np.zeros((1, encoder.size, encoder.size, 3), np.uint8)
        self.embedding = np.zeros((count, encoder.embed(blank).shape[1]), np.float16)
        self.cues = {name: np.zeros(count, np.float32) for name in measure_cues(blank)}
        self.in_body_score = np.zeros(count, np.float32)
        self.embed_and_spot = spotting_pass(encoder) if spot_polyps else None
        self.polyp_score = np.zeros(count, np.float32)
        self.usable = np.zeros(count, bool)
        self.twins = TwinFinder()
        self.filled = 0

    def append(self, batch: list[Picture | None]) -> None:
        to_embed, twin_of = self.twins.split(batch)
        self.filled += len(batch)
        if to_embed:
            self._measure(list(to_embed), np.stack(list(to_embed.values())))
        columns: list[NDArray[Any]] = [self.embedding, self.polyp_score, self.in_body_score]
        for column in (*columns, self.usable, *self.cues.values()):
            column[list(twin_of)] = column[list(twin_of.values())]

    def _measure(self, rows: list[int], pictures: NDArray[np.uint8]) -> None:
        cues = measure_cues(pictures)
        for name, values in cues.items():
            self.cues[name][rows] = values
        if self.embed_and_spot:
            self.embedding[rows], self.polyp_score[rows] = self.embed_and_spot(pictures)
        else:
            self.embedding[rows] = self.encoder.embed(pictures)
        self.in_body_score[rows] = self.head.score(self.embedding[rows].astype(np.float32), cues)
        # Whatever its neighbours show, a blank picture is outside the body.
        blank = np.array(rows)[~pictures.any(axis=(1, 2, 3))]
        self.in_body_score[blank] = np.minimum(self.in_body_score[blank], -1)
        self.usable[rows] = True

    def in_body(self, start: int, end: int) -> NDArray[np.bool_]:
        """Final once the samples within SMOOTHING_RADIUS after `end` have been appended."""
        first = max(start - SMOOTHING_RADIUS, 0)
        context = slice(first, end + SMOOTHING_RADIUS)
        verdicts = smooth_in_body(self.in_body_score[context], self.usable[context])
        return verdicts[start - first : end - first]

    def shown(self, start: int, end: int) -> NDArray[np.bool_]:
        """Those that people may see. Final when `in_body` is."""
        first = max(start - SMOOTHING_RADIUS, 0)
        context = slice(first, end + SMOOTHING_RADIUS)
        cues = {name: values[context] for name, values in self.cues.items()}
        vouched = vouched_for(self.in_body_score[context], self.embedding[context], cues)
        return self.in_body(start, end) & vouched[start - first : end - first]


def _embed_all(
    samples: Iterator[Sample], table: _Table, writer: Mp4Writer | None, progress: Progress
) -> list[Sighting | None]:
    sightings: list[Sighting | None] = []
    # Review pictures wait here until it is certain whether they are inside the body.
    waiting: deque[Picture | None] = deque()

    def write_all_but(kept: int) -> None:
        start = table.filled - len(waiting)
        if writer and len(waiting) > kept:
            for second, shown in enumerate(table.shown(start, table.filled - kept), start):
                picture = waiting.popleft()
                writer.write(picture if shown else None, second)

    while batch := list(islice(samples, table.encoder.batch_size)):
        table.append([sample.picture for sample in batch])
        sightings += [sample.sighting for sample in batch]
        if writer:
            waiting.extend(sample.shown for sample in batch)
        write_all_but(SMOOTHING_RADIUS)
        progress.report(table.filled)
    write_all_but(0)
    return sightings


def _features(
    recording: Recording, table: _Table, findings: Findings, given: FieldOfView | None
) -> Features:
    index, moves = recording.index, bool(recording.layout.outline.any())
    lost = np.zeros(index.sample_count, bool)
    for stretch in recording.stretches:
        lost[stretch.start : stretch.end] = not stretch.field_of_view
    if moves and not (table.usable | lost).any():
        raise RefusedInputError(NO_PICTURES)
    in_body = table.in_body(0, index.sample_count)
    frozen = table.twins.freezes.frozen() if moves else np.ones(index.sample_count, bool)
    missing = ~table.usable & ~frozen
    validity = np.select([missing, frozen], [Validity.MISSING, Validity.FROZEN], Validity.VALID)
    # A scope that lies on the trolley is still too, which is no fault.
    faults = describe_faults(missing & ~lost, frozen & in_body, findings, index)
    faults += describe_layouts(recording.stretches, given, index.duration_s)
    doubt = None
    if in_body.any():
        doubt = table.head.doubt(table.embedding.astype(np.float32), table.cues, in_body)
    remarks = [remark for remark in (doubt, None if moves else STILL_PICTURE) if remark]
    extras = {IN_BODY_SCORE: table.in_body_score}
    if table.embed_and_spot:
        extras[POLYP_SCORE] = table.polyp_score
    return Features(
        encoder=table.encoder.id,
        field_of_view=recording.layout.field_of_view,
        duration_s=index.duration_s,
        t_s=np.arange(index.sample_count, dtype=np.float64),
        embedding=table.embedding,
        cues=table.cues,
        validity=validity.astype(np.uint8),
        in_body=in_body,
        extras=extras,
        warnings=(*index.warnings, *faults, *remarks),
        doubtful=doubt is not None,
        pauses=index.pauses,
        recorder_times=index.recorder_times,
        stretches=recording.stretches,
    )
