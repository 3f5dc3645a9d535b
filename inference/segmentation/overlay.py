"""Concepts and a polyp's outline drawn over their picture, and the files written for a still."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from inference.pictures.blanking import blank_overlays
from inference.segmentation.concepts import ConceptSet
from inference.segmentation.result import Segmentation
from inference.segmentation.scene import enlarge, enlarge_mask, map_shape

# Okabe and Ito's and Paul Tol's colours for colour-blind readers, those least like mucosa first.
# No fifteen colours are distinct to everyone, so regions are numbered too.
_PALETTE = (
    "#0072b2", "#f0e442", "#009e73", "#56b4e9", "#332288", "#e69f00", "#aa4499", "#dddddd",
    "#117733", "#44bb99", "#882255", "#999933", "#aaaaff", "#555555", "#d55e00",
)  # fmt: skip
POLYP_COLOUR = "#00ffff"

_TINT = 0.35
_SURVEY_SIDE = 96
_ROOM_FOR_A_NUMBER = 2.5  # from a region's border, in the survey's pixels


def colour_of(index: int) -> str:
    return _PALETTE[index % len(_PALETTE)]


def draw_overlay(
    picture: NDArray[np.uint8],
    regions: NDArray[np.integer],
    polyp: NDArray[np.bool_] | None = None,
    *,
    numbers: bool = True,
) -> NDArray[np.uint8]:
    """Region i is tinted `colour_of(i)` and numbered i + 1; -1 is left as it is.

    Both maps are stretched over the picture.
    """
    shape = picture.shape[0], picture.shape[1]
    line = max(1, round(max(shape) / 500))
    large = enlarge(regions, shape)
    colours = [ImageColor.getrgb(colour_of(index)) for index in range(max(int(large.max()), 0) + 1)]
    paint = Image.fromarray(np.array(colours, np.uint8)[np.maximum(large, 0)])
    opacity = np.where(_borders(large, line), np.uint8(255), np.uint8(255 * _TINT)) * (large >= 0)
    image = Image.composite(paint, Image.fromarray(picture), Image.fromarray(opacity))
    if polyp is not None and polyp.any():
        outlined = enlarge_mask(polyp, shape).astype(np.uint8)
        for colour, width in (("black", 2 * line + 1), (POLYP_COLOUR, line + 1)):
            image.paste(colour, mask=Image.fromarray(_borders(outlined, width, beyond=0)))
    if numbers:
        _write_numbers(image, enlarge(regions, map_shape(shape, _SURVEY_SIDE)))
    return np.asarray(image)


def _borders(
    regions: NDArray[np.integer], reach: int, beyond: int | None = None
) -> NDArray[np.bool_]:
    """With `beyond`, the region outside the picture, a border runs along the picture's edge too."""
    edge = {"mode": "nearest"} if beyond is None else {"mode": "constant", "cval": beyond}
    spread: NDArray[np.integer] = scipy.ndimage.morphological_gradient(
        regions, 2 * reach + 1, **edge
    )
    return spread > 0


def _write_numbers(image: Image.Image, regions: NDArray[np.int16]) -> None:
    size = max(10, max(image.size) // 26)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(size)
    for region in np.unique(regions[regions >= 0]):
        parts, count = scipy.ndimage.label(regions == region)
        room = scipy.ndimage.distance_transform_edt(np.pad(parts, 1))[1:-1, 1:-1]
        for row, column in scipy.ndimage.maximum_position(room, parts, range(1, count + 1)):
            if room[row, column] >= _ROOM_FOR_A_NUMBER:
                x = (column + 0.5) * image.width / regions.shape[1]
                y = (row + 0.5) * image.height / regions.shape[0]
                stroke = max(1, size // 10)
                draw.text(
                    (x, y), str(region + 1), "white", font, "mm", stroke_width=stroke, stroke_fill=0
                )


_CONCEPTS_SUFFIX, _POLYP_SUFFIX, _OVERLAY_SUFFIX = ".concepts.png", ".polyp.png", ".overlay.jpg"


def write_outputs(
    picture: NDArray[np.uint8], found: Segmentation, concepts: ConceptSet, folder: Path, stem: str
) -> dict[str, Any]:
    """Returns whether a polyp was outlined, and each concept's share of what was segmented."""
    shape = picture.shape[0], picture.shape[1]
    names = list(dict.fromkeys(concepts.names))
    # Clusters of one name are one concept. The cluster -1 picks the last entry.
    regions = np.array([*map(names.index, concepts.names), -1])[concepts.concept_map(found)]
    values = Image.fromarray((enlarge(regions, shape) + 1).astype(np.uint8))
    colours = ["black", *map(colour_of, range(len(names)))]
    values.putpalette([level for colour in colours for level in ImageColor.getrgb(colour)])
    values.save(folder / f"{stem}{_CONCEPTS_SUFFIX}")
    polyp = np.zeros(shape, bool) if found.polyp is None else enlarge_mask(found.polyp, shape)
    Image.fromarray(polyp * np.uint8(255)).save(folder / f"{stem}{_POLYP_SUFFIX}")
    overlay = Image.fromarray(draw_overlay(blank_overlays(picture), regions, found.polyp))
    overlay.save(folder / f"{stem}{_OVERLAY_SUFFIX}", quality=90)
    counts = np.bincount(regions[regions >= 0], minlength=len(names))
    shares = {n: round(c / counts.sum(), 4) for n, c in zip(names, counts, strict=True) if c}
    return {"polyp": bool(polyp.any()), "shares": shares}


def is_output(path: Path) -> bool:
    return path.name.endswith((_CONCEPTS_SUFFIX, _POLYP_SUFFIX, _OVERLAY_SUFFIX))


def describe_concepts(concepts: ConceptSet) -> dict[str, Any]:
    """The legend: a concept's value is what the mask holds and the overlay prints."""
    legend = [
        {"value": index + 1, "name": name, "colour": colour_of(index)}
        for index, name in enumerate(dict.fromkeys(concepts.names))
    ]
    labelled_by = concepts.fitted_on.get("names", "not stated")
    label = {"simulated": True} if concepts.fitted_on.get("simulated") else {}
    return {"concept_set": concepts.name, **label, "names": labelled_by, "concepts": legend}
