"""Fitting what an installation starts with: the starter model, the in-body head and concepts.

The first two learn from labelled pictures that a seed makes from stills. The starter tells a clear
view from a poor one; the in-body head sees nothing but the colon.
"""

import hashlib
from collections import Counter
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
from inference.quality.fitting import fit_centres, fit_linear_layer
from inference.quality.model import QualityModel, soft_assign
from inference.segmentation.concepts import ConceptSet
from inference.segmentation.result import Segmentation
from inference.segmentation.scene import enlarge_mask
from inference.storage import written_by_rename
from inference.training import distortions
from inference.training.distortions import POOR_VIEWS, Pixels, fluid_on_lens, from_image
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
    inset: NDArray[np.bool_]  # (n,) whether the picture has a position inset


@dataclass(frozen=True, eq=False)
class LabelledPicture:
    pixels: NDArray[np.uint8]  # (224, 224, 3)
    view: str
    inset: bool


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
    return LabelledPicture(
        distortions.with_inset(recorded, rng) if inset else recorded, view, inset
    )


def measure_examples(
    pictures: Iterable[LabelledPicture], encoder: Encoder, cache: Path
) -> Examples:
    """Embed and measure the pictures. Embeddings are kept in `cache`, under their pixels' hash."""
    cache.mkdir(parents=True, exist_ok=True)
    embeddings, cues, labels = [], [], []
    for picture in pictures:
        batch = picture.pixels[None]
        key = hashlib.sha256(repr(encoder.id).encode() + batch.tobytes()).hexdigest()
        if not (stored := cache / f"{key}.npy").exists():
            with written_by_rename(stored) as scratch:
                np.save(scratch, encoder.embed(batch))
        embeddings.append(np.load(stored))
        cues.append(measure_cues(batch))
        labels.append((picture.view, picture.inset))
    view, inset = (np.array(column) for column in zip(*labels, strict=True))
    columns = {name: np.concatenate([row[name] for row in cues]) for name in CUE_NAMES}
    return Examples(encoder.id, np.concatenate(embeddings), columns, view, inset)


_STARTER_NAME = "starter-1"
_ALPHA = 16.0
_CLUSTERS_PER_SIDE = 5
_CUES = ("fine_detail", "coarse_detail", "lumen")
_CUE_WEIGHT = 0.25
# HyperKvasir's classes say what a still shows, not that it is sharp, and some are not.
_BLURRED_STILLS_SHARE = 0.1
# Centres as k-means leaves them make nearly hard assignments at this alpha, so that Q would leap
# between 0 and 1 with the codec. Drawn in towards their mean, they give a graded Q.
_CENTRE_SPREAD = 0.25
_PENALTY = 5e-4

_PLAIN_NAMES = {
    CLEAR: "Clear view",
    FLUID: "Fluid on the lens",
    "defocus": "Blurred",
    "motion": "Blurred",
    "murky water": "Blurred",
    "wall contact": "Against the wall",
    "red-out": "Against the wall",
    "fold over the lens": "Against the wall",
    "white-out": "Against the wall",
    "dark wall": "Against the wall",
}


def fit_starter(examples: Examples, fitted_on: dict[str, Any], *, seed: int) -> QualityModel:
    detail, clear = examples.cues["fine_detail"], examples.view == CLEAR
    kept = ~clear | (detail >= np.quantile(detail[clear], _BLURRED_STILLS_SHARE))
    clear, inset = clear[kept], examples.inset[kept]

    cues = np.column_stack([examples.cues[name][kept] for name in _CUES]).astype(np.float64)
    cue_mean, cue_scale = cues.mean(0), _CUE_WEIGHT / cues.std(0)
    embedding = examples.embedding[kept].astype(np.float64)
    scaled_cues = (cues - cue_mean) * cue_scale

    centres = _place_centres(
        np.column_stack([_without_inset(embedding, inset, clear), scaled_cues]), clear, seed
    )
    assignment = soft_assign(np.column_stack([embedding, scaled_cues]), centres, _ALPHA)
    weights, bias = fit_linear_layer(assignment, clear, penalty=_PENALTY)
    return QualityModel(
        name=_STARTER_NAME,
        kind="starter",
        encoder=examples.encoder,
        fitted_on=fitted_on,
        cue_names=_CUES,
        cue_mean=cue_mean,
        cue_scale=cue_scale,
        centres=centres,
        cluster_names=_name_clusters(assignment, examples.view[kept]),
        weights=weights,
        bias=bias,
        alpha=_ALPHA,
    )


def _without_inset(
    embedding: NDArray[np.float64], inset: NDArray[np.bool_], clear: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Flatten the directions in which an inset moves a picture, so no centres differ along them."""
    moves = [
        embedding[side & inset].mean(0) - embedding[side & ~inset].mean(0)
        for side in (clear, ~clear)
    ]
    axes, _ = np.linalg.qr(np.column_stack(moves))
    flattened: NDArray[np.float64] = embedding - (embedding - embedding.mean(0)) @ axes @ axes.T
    return flattened


def _place_centres(
    points: NDArray[np.float64], clear: NDArray[np.bool_], seed: int
) -> NDArray[np.float64]:
    """Clear and poor views are clustered apart, so that no cluster straddles the two."""
    sides = [fit_centres(points[side], _CLUSTERS_PER_SIDE, seed=seed) for side in (clear, ~clear)]
    middle: NDArray[np.float64] = points.mean(0)
    return middle + _CENTRE_SPREAD * (np.vstack(sides) - middle)


def _name_clusters(assignment: NDArray[np.float64], views: NDArray[np.str_]) -> tuple[str, ...]:
    """Each cluster is named after the kind of view that has most weight in it."""
    plain = np.array([_PLAIN_NAMES[view] for view in views])
    kinds = np.unique(plain)
    names = [str(name) for name in kinds[((kinds[:, None] == plain) @ assignment).argmax(0)]]
    totals = Counter(names)
    return tuple(
        f"{name} {names[: index + 1].count(name)}" if totals[name] > 1 else name
        for index, name in enumerate(names)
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
