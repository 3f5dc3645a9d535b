"""Fitting what an installation starts with: the starter model, the in-body head and concepts.

The first two learn from labelled pictures that a seed makes from stills. The starter tells a clear
view from a poor one, on any equipment; the in-body head sees nothing but the colon.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from inference.datasets.hyperkvasir import (
    CECUM,
    POLYP,
    HyperKvasir,
    Still,
    black_out_inset,
    read_view,
)
from inference.encoder_id import EncoderId
from inference.encoders.protocols import Encoder
from inference.heads.in_body import InBodyHead
from inference.quality.model import QualityModel
from inference.segmentation.concepts import ConceptSet
from inference.segmentation.result import Segmentation
from inference.segmentation.scene import enlarge_mask
from inference.storage import written_by_rename
from inference.training import distortions
from inference.training.centres import place_centres
from inference.training.distortions import POOR_VIEWS, Pixels, fluid_on_lens, from_image
from inference.training.scenes import (
    AGAINST_THE_WALL,
    BLURRED,
    CLEAR_VIEW,
    FLUID_ON_THE_LENS,
    SCENES,
    SMEARED,
    Shots,
)
from inference.video.cues import CUE_NAMES, measure_cues

CLEAR, FLUID = "clear", "fluid"

_INSET_SHARE = 0.2
_FLUID_EVERY = 8


@dataclass(frozen=True, eq=False)
class Examples:
    encoder: EncoderId
    embedding: NDArray[np.float32]  # (n, d)
    cues: dict[str, NDArray[np.float32]]  # (n,) each
    view: NDArray[np.str_]  # (n,) CLEAR, FLUID or a key of POOR_VIEWS


@dataclass(frozen=True, eq=False)
class LabelledPicture:
    pixels: NDArray[np.uint8]  # (224, 224, 3)
    view: str


def make_pictures(stills: Iterable[Path], seed: int) -> Iterator[LabelledPicture]:
    """A clear and a poor picture of each still, so that what a still shows predicts nothing.

    Every few stills give a third picture, seen through fluid.
    """
    shares = [share for share, _ in POOR_VIEWS.values()]
    for index, still in enumerate(stills):
        rng = np.random.default_rng([seed, index])
        source = from_image(read_view(still))
        views = [CLEAR, str(rng.choice(list(POOR_VIEWS), p=shares))]
        if index % _FLUID_EVERY == 0:
            views.append(FLUID)
        yield from (make_picture(source, view, rng) for view in views)


def make_picture(source: Pixels, view: str, rng: np.random.Generator) -> LabelledPicture:
    """A clear still as that kind of view, through random equipment."""
    pixels = distortions.turn(source, rng)
    if view == FLUID:
        pixels = fluid_on_lens(pixels, rng)
    elif view != CLEAR:
        pixels = POOR_VIEWS[view][1](pixels, rng)
    recorded = distortions.record(distortions.frame(distortions.relight(pixels, rng), rng), rng)
    inset = rng.random() < _INSET_SHARE
    return LabelledPicture(distortions.with_inset(recorded, rng) if inset else recorded, view)


def measure_examples(
    pictures: Iterable[LabelledPicture], encoder: Encoder, cache: Path
) -> Examples:
    embeddings, cues, views = [], [], []
    for picture in pictures:
        embeddings.append(_embed(picture.pixels, encoder, cache))
        cues.append(measure_cues(picture.pixels[None]))
        views.append(picture.view)
    columns = {name: np.concatenate([row[name] for row in cues]) for name in CUE_NAMES}
    return Examples(encoder.id, np.stack(embeddings), columns, np.array(views))


def _embed(picture: NDArray[np.uint8], encoder: Encoder, cache: Path) -> NDArray[np.float32]:
    """(d,). Embeddings are kept in `cache`, under their pixels' hash."""
    key = hashlib.sha256(repr(encoder.id).encode() + picture.tobytes()).hexdigest()
    if not (stored := cache / f"{key}.npy").exists():
        cache.mkdir(parents=True, exist_ok=True)
        with written_by_rename(stored) as scratch:
            np.save(scratch, encoder.embed(picture[None]))
    return np.asarray(np.load(stored)[0])


@dataclass(frozen=True, eq=False)
class SceneExamples:
    """n scenes, each through e sets of equipment, of which the first is the still's own."""

    encoder: EncoderId
    embedding: NDArray[np.float32]  # (n, e, d)
    cues: dict[str, NDArray[np.float32]]  # (n, e) each
    scene: NDArray[np.str_]  # (n,) keys of SCENES
    clarity: NDArray[np.float64]  # (n,)


def measure_scenes(shots: Iterable[Shots], encoder: Encoder, cache: Path) -> SceneExamples:
    embeddings, cues, labels = [], [], []
    for each in shots:
        embeddings.append([_embed(picture, encoder, cache) for picture in each.pictures])
        cues.append(measure_cues(each.pictures))
        labels.append((each.scene, each.clarity))
    scene, clarity = (np.array(column) for column in zip(*labels, strict=True))
    columns = {name: np.stack([row[name] for row in cues]) for name in CUE_NAMES}
    return SceneExamples(encoder.id, np.array(embeddings), columns, scene, clarity)


_STARTER_NAME = "starter-2"
# The centres are placed at a softer alpha than they are used at. Real views are less plainly clear
# or poor than made ones, and would otherwise sit on the slope, where equipment moves them most.
_ALPHA, _PLACING_ALPHA = 16.0, 8.0
_CLUSTERS = {CLEAR_VIEW: 3, BLURRED: 2, SMEARED: 1, AGAINST_THE_WALL: 3, FLUID_ON_THE_LENS: 1}
_CUES = ("fine_detail", "coarse_detail", "lumen")
_CUE_WEIGHT = 0.25
# HyperKvasir's classes say what a still shows, not that it is sharp, and some are not.
_BLURRED_STILLS_SHARE = 0.1
# Every clear cluster has this weight, and every poor one its negative. Weights that differed would
# let equipment move Q by moving a picture from one clear cluster to another.
_WEIGHT = 4.0
# Real poor views keep a small share of the clear clusters, which this takes back.
_BIAS = -0.3


def fit_starter(examples: SceneExamples, fitted_on: dict[str, Any], *, seed: int) -> QualityModel:
    detail, steady = examples.cues["fine_detail"][:, 0], examples.scene == "steady"
    kept = ~steady | (detail >= np.quantile(detail[steady], _BLURRED_STILLS_SHARE))

    cues = np.stack([examples.cues[name][kept] for name in _CUES], 2).astype(np.float64)
    cue_mean, cue_scale = cues.mean((0, 1)), _CUE_WEIGHT / cues.std((0, 1))
    points = np.concatenate([examples.embedding[kept], (cues - cue_mean) * cue_scale], 2)

    clarity = examples.clarity[kept]
    poor_kind = np.array([SCENES[scene][1] for scene in examples.scene[kept]])
    shares = (poor_kind[:, None] == list(_CLUSTERS)) * (1 - clarity[:, None])
    shares[:, 0] = clarity
    kind_of_cluster = np.arange(len(_CLUSTERS)).repeat(list(_CLUSTERS.values()))
    return QualityModel(
        name=_STARTER_NAME,
        kind="starter",
        encoder=examples.encoder,
        fitted_on=fitted_on,
        cue_names=_CUES,
        cue_mean=cue_mean,
        cue_scale=cue_scale,
        centres=place_centres(points, shares, kind_of_cluster, _PLACING_ALPHA, seed),
        cluster_names=tuple(
            f"{name} {number + 1}" if count > 1 else name
            for name, count in _CLUSTERS.items()
            for number in range(count)
        ),
        weights=np.where(kind_of_cluster == 0, _WEIGHT, -_WEIGHT),
        bias=_BIAS,
        alpha=_ALPHA,
    )


_IN_BODY_NAME = "in-body-1"
# Added to every variance, as a share of their mean: other hospitals vary in ways the stills do not.
_SHRINKAGE = 0.3
# For clear views and for any view, in multiples of the fitted pictures' median distance.
_INSIDE_WITHIN = (1.6, 1.5)
_OUTSIDE_BEYOND = (1.85, 1.8)


def fit_in_body_head(examples: Examples, fitted_on: dict[str, Any]) -> InBodyHead:
    groups = (examples.embedding[examples.view == CLEAR], examples.embedding)
    return InBodyHead(
        name=_IN_BODY_NAME,
        encoder=examples.encoder,
        fitted_on=fitted_on,
        means=np.stack([group.mean(0) for group in groups]),
        whitenings=np.stack([whitening(group) for group in groups]),
        inside_within=_INSIDE_WITHIN,
        outside_beyond=_OUTSIDE_BEYOND,
    )


def whitening(embedding: NDArray[np.float32]) -> NDArray[np.float32]:
    """The (d, d) matrix after which length is Mahalanobis distance, with a median of 1."""
    variances, axes = np.linalg.eigh(np.cov(embedding.T))
    # The symmetric root, which does not depend on the signs that eigh gives its axes.
    whitening = axes / np.sqrt(variances + _SHRINKAGE * variances.mean()) @ axes.T
    distances = np.linalg.norm((embedding - embedding.mean(0)) @ whitening, axis=1)
    return np.asarray(whitening / np.median(distances), np.float32)


# Far fewer polyps than the data set has, or most clusters would go to them.
_CONCEPT_STILLS = {POLYP: 160, CECUM: 120, "bbps-2-3": 110, "bbps-0-1": 70, "impacted-stool": 30}
_TILE, _TILES_IN_A_ROW = 112, 14
_DIMMED = 0.3


def choose_concept_stills(data: HyperKvasir) -> list[Still]:
    """The first of each class by name. Names are random, so this is a random draw."""
    return [
        still
        for label, count in _CONCEPT_STILLS.items()
        for still in [each for each in data.labelled if each.label == label][:count]
    ]


def concept_picture(still: Still) -> NDArray[np.uint8]:
    """The polyps' insets are black already. That of any other class may not be."""
    return still.read() if still.label == POLYP else black_out_inset(still.read())


def contact_sheet(
    stills: Sequence[Still], found: Sequence[Segmentation], concepts: ConceptSet, seed: int
) -> Image.Image:
    """A row for each cluster, of segments drawn by area: typical ones, and not the best."""
    rng = np.random.default_rng(seed)
    owners = [(n, k) for n, each in enumerate(found) for k in range(len(each.features))]
    areas = np.concatenate([each.areas for each in found])
    clusters = concepts.assign(np.concatenate([each.features for each in found]))
    sheet = Image.new("RGB", (_TILE * _TILES_IN_A_ROW, _TILE * len(concepts.names)))
    for row in range(len(concepts.names)):
        weights = areas * (clusters == row)
        count = min(_TILES_IN_A_ROW, int(np.count_nonzero(weights)))
        for column, drawn in enumerate(
            rng.choice(len(areas), count, False, weights / weights.sum())
        ):
            owner, segment = owners[drawn]
            tile = np.asarray(
                Image.fromarray(concept_picture(stills[owner])).resize((_TILE, _TILE))
            )
            shown = enlarge_mask(found[owner].labels == segment, (_TILE, _TILE))
            dimmed = (tile * np.where(shown, 1, _DIMMED)[..., None]).astype(np.uint8)
            sheet.paste(Image.fromarray(dimmed), (column * _TILE, row * _TILE))
        ImageDraw.Draw(sheet).text((3, row * _TILE), str(row + 1), "cyan", font_size=22)
    return sheet
