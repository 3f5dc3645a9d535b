"""A second pass over a recording, for an encoder that serves Q alone."""

from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from inference.encoders import Encoder
from inference.encoders.protocols import embed_blank
from inference.errors import RefusedInputError
from inference.features import Features, Validity
from inference.video.layout import check_fits, find_layout
from inference.video.limits import DEFAULT_LIMITS, Limits
from inference.video.progress import OnProgress, Progress
from inference.video.recording import Recording, examine
from inference.video.samples import read_samples

_CHANGED = "The video no longer gives the pictures that were analysed. Analyse it again."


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
    recording = _as_analysed(examine(path, None, limits, frame_rate, progress), features)
    embedding = np.zeros((len(features.t_s), len(embed_blank(encoder))), np.float16)
    embedded = np.zeros(len(embedding), bool)
    samples = read_samples(recording, encoder.size, progress.tick, ahead=2 * encoder.batch_size)
    with closing(samples):
        numbered = enumerate(sample.picture for sample in samples)
        while batch := list(islice(numbered, encoder.batch_size)):
            pictures = {row: picture for row, picture in batch if picture is not None}
            if rows := list(pictures):
                embedding[rows] = encoder.embed(np.stack(list(pictures.values())))
                embedded[rows] = True
            progress.report(batch[-1][0] + 1)
    if not embedded[features.validity == Validity.VALID].all():
        raise RefusedInputError(_CHANGED)
    embedding[features.validity == Validity.MISSING] = 0
    return replace(features, encoder=encoder.id, embedding=embedding, extras={})


def _as_analysed(recording: Recording, features: Features) -> Recording:
    index, info, box = recording.index, recording.source.header.info, features.field_of_view
    if abs(index.duration_s - features.duration_s) > 0.1 or index.sample_count != len(features.t_s):
        raise RefusedInputError(_CHANGED)
    # Searching within a field of view that was found can give another outline than finding it.
    if recording.layout.field_of_view == box:
        return recording
    check_fits(box, info)
    return replace(recording, layout=find_layout(recording.survey, info, box))
