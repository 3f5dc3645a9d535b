"""Stand-ins for what the worker makes from a video: features, copies and segmented frames.

A feature file takes most of a megabyte, so procedures of about the same length and clarity share
one, by hard link. Each has its own withdrawal within it, and those with polyps get a copy of their
own. Frames are shared likewise.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from colonoq_web.analysis.models import (
    ConceptShares,
    Extraction,
    Frame,
    FrameState,
    Sampling,
    SamplingState,
)
from colonoq_web.analysis.models.mucosa import SHARE_FIELDS
from colonoq_web.analysis.mucosa.concept_sets import STARTER_NAME
from inference.features import Features, FieldOfView, Validity, runs, save_features
from inference.pictures.review_copies import writing_mp4
from inference.quality.model import QualityModel
from inference.segmentation.concepts import ConceptSet, load_concepts
from inference.segmentation.result import Segmentation, save_segmentation

FRAME = FieldOfView(0, 0, 480, 360)
OUTSIDE_S = 8  # at each end of a recording

_LONGEST_S = 3000
_SHORTEST_INSERTION_S = 90
_LENGTH_STEP_S = 240
_CLARITY_STEP = 0.05
_SECONDS_A_PICTURE = 20
_SCATTER = 0.018  # in each dimension; with less, the views of one cluster would pass for parked
_GAP_SHARE = 0.2
_RESTING_SHARE = 0.08  # of the clear stretches stay on one view, and so end up parked

_DRAWN, _A_PROCEDURE, _SEGMENTS = 40, 4, 6
_MAP = (36, 48)
_SEGMENT_SCATTER = 0.05  # around a cluster's centre


@dataclass(frozen=True)
class Footage:
    features: Path
    duration_s: int
    clear: NDArray[np.bool_]  # for each second


def recording_s(withdrawal_s: int) -> int:
    needed_s = withdrawal_s + _SHORTEST_INSERTION_S + 2 * OUTSIDE_S
    return _LENGTH_STEP_S * math.ceil(needed_s / _LENGTH_STEP_S)


class FootageLibrary:
    def __init__(self, folder: Path, model: QualityModel, seed: int) -> None:
        folder.mkdir()
        self._folder, self._model, self._seed = folder, model, seed
        self._made: dict[Path, Footage] = {}
        self.placeholder_picture = folder / "placeholder.jpg"
        self.placeholder_video = folder / "placeholder.mp4"
        _write_placeholders(self.placeholder_picture, self.placeholder_video)

    def footage(self, withdrawal_s: int, clear_share: float, *, with_gap: bool) -> Footage:
        duration_s = recording_s(withdrawal_s)
        level = min(max(round(clear_share / _CLARITY_STEP), 2), 19)
        path = self._folder / f"{duration_s}-{level}-{with_gap}.safetensors"
        if path not in self._made:
            random = np.random.default_rng([self._seed, duration_s, level])
            views = _views(self._model, duration_s, level * _CLARITY_STEP, random)
            save_features(_features(self._model, views, with_gap, random), path)
            self._made[path] = Footage(path, duration_s, _clear_clusters(self._model)[views])
        return self._made[path]


def _clear_clusters(model: QualityModel) -> NDArray[np.bool_]:
    return model.q(np.eye(len(model.weights))) > 0.5


def _views(
    model: QualityModel, duration_s: int, clear_share: float, random: np.random.Generator
) -> NDArray[np.int64]:
    """A cluster for each second: clear and poor stretches in turn, each of a few kinds of view."""
    is_clear = _clear_clusters(model)
    views: list[int] = []
    while len(views) < duration_s:
        for clusters, share in ((is_clear, clear_share), (~is_clear, 1 - clear_share)):
            seconds = round(random.gamma(3, 14 * share))
            kinds = random.choice(np.flatnonzero(clusters), seconds // 12 + 1)
            views += np.repeat(kinds, 12)[:seconds].tolist()
    return np.array(views[:duration_s])


def _features(
    model: QualityModel, views: NDArray[np.int64], with_gap: bool, random: np.random.Generator
) -> Features:
    count, size = len(views), model.centres.shape[1] - len(model.cue_names)
    centres = model.centres[views].astype(np.float32)
    embedding = centres[:, :size] + _SCATTER * random.standard_normal((count, size), np.float32)
    embedding /= np.linalg.norm(embedding, axis=1, keepdims=True)
    cues = centres[:, size:] / model.cue_scale + model.cue_mean
    for start, end in runs(_clear_clusters(model)[views]):
        if random.random() < _RESTING_SHARE:
            embedding[start:end], cues[start:end] = embedding[start], cues[start]
    t_s = np.arange(count, dtype=np.float64)
    missing = with_gap & (t_s >= 0.7 * count) & (t_s < (0.7 + _GAP_SHARE) * count)
    embedding[missing], cues[missing] = 0, 0
    return Features(
        encoder=model.encoder,
        field_of_view=FRAME,
        duration_s=float(count),
        t_s=t_s,
        embedding=embedding.astype(np.float16),
        cues=dict(zip(model.cue_names, cues.T.astype(np.float32), strict=True)),
        validity=np.where(missing, Validity.MISSING, Validity.VALID).astype(np.uint8),
        in_body=(t_s >= OUTSIDE_S) & (t_s < count - OUTSIDE_S) & ~missing,
    )


def _write_placeholders(picture_path: Path, video_path: Path) -> None:
    picture = Image.new("RGB", (FRAME.width, FRAME.height), "#26323c")
    draw = ImageDraw.Draw(picture)
    for text, y, size in (("Simulated", 160, 56), ("There is no real footage.", 222, 28)):
        font = ImageFont.load_default(size)
        draw.text((FRAME.width / 2, y), text, fill="#e3eef5", font=font, anchor="mm")
    picture.save(picture_path)
    rate = 1 / _SECONDS_A_PICTURE
    with writing_mp4(video_path, picture.size, rate=rate, group=10, keep_text=True) as writer:
        for t_s in range(0, _LONGEST_S, _SECONDS_A_PICTURE):
            writer.write(np.asarray(picture), t_s)


def add_segmented_frames(folder: Path, seed: int) -> None:
    """For every procedure that has been scored. `folder` is made, and holds the drawn frames."""
    folder.mkdir()
    concepts, random = load_concepts(), np.random.default_rng(seed)
    drawn = [_segmentation(concepts, random) for _ in range(_DRAWN)]
    for number, segmentation in enumerate(drawn):
        save_segmentation(segmentation, folder / f"{number}.safetensors")
    _placeholder().save(folder / "placeholder.jpg")
    by_cluster = np.array([concepts.shares(each) for each in drawn])
    extractions = {each.video.procedure_id: each for each in Extraction.objects.select_related()}

    frames, sources, shares = [], [], []
    for sampling in Sampling.objects.select_related("procedure__score").order_by("pk"):
        score, taken = sampling.procedure.score, random.choice(_DRAWN, _A_PROCEDURE, replace=False)
        times_s = np.linspace(score.withdrawal_start_s, score.withdrawal_end_s, _A_PROCEDURE + 2)
        frames += [
            Frame(
                extraction=extractions[sampling.procedure_id],
                second=int(t_s),
                chosen=True,
                counts=True,
                state=FrameState.DONE,
            )
            for t_s in times_s[1:-1]
        ]
        sources += taken.tolist()
        means = dict(zip(SHARE_FIELDS, by_cluster[taken].mean(axis=0).tolist(), strict=False))
        shares.append(
            ConceptShares(sampling=sampling, concept_set=STARTER_NAME, frames=len(taken), **means)
        )
    for frame, source in zip(Frame.objects.bulk_create(frames), sources, strict=True):
        frame.segments.hardlink_to(folder / f"{source}.safetensors")
        frame.picture.hardlink_to(folder / "placeholder.jpg")
    ConceptShares.objects.bulk_create(shares)
    Sampling.objects.update(state=SamplingState.SETTLED)


def _segmentation(concepts: ConceptSet, random: np.random.Generator) -> Segmentation:
    fields = ndimage.gaussian_filter(random.standard_normal((_SEGMENTS, *_MAP)), (0, 7, 7))
    present, labels = np.unique(fields.argmax(axis=0), return_inverse=True)
    frequency = 1 / np.arange(2, len(concepts.names) + 2)
    points = concepts.centres[
        random.choice(len(frequency), len(present), p=frequency / frequency.sum())
    ]
    points += _SEGMENT_SCATTER * random.standard_normal(points.shape, np.float32)
    features = (points @ concepts.components + concepts.mean).astype(np.float16)
    return Segmentation(concepts.encoder, labels.reshape(_MAP).astype(np.int16), features, None)


def _placeholder() -> Image.Image:
    picture = Image.new("RGB", (FRAME.width, FRAME.height), "#b9a29c")
    middle, font = (FRAME.width / 2, FRAME.height / 2), ImageFont.load_default(72)
    ImageDraw.Draw(picture).text(middle, "Simulated", fill="#26323c", font=font, anchor="mm")
    return picture
