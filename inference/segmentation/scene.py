"""Making one picture ready to segment: reading it, finding the endoscope's view, cutting squares.

Also the retouching of those squares (highlights, contrast), and the resizing of small maps.
"""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from inference.errors import RefusedInputError

Shape = tuple[int, int]  # height, width
_Picture = NDArray[np.uint8]  # (height, width, 3) RGB
_Mask = NDArray[np.bool_]

_MAX_PIXELS = 50_000_000

_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
_IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _IMAGE_SUFFIXES and not path.name.startswith(".")


def read_image(path: Path) -> NDArray[np.uint8]:
    """(height, width, 3), turned as a viewer would show it."""
    too_large = f"{path.name} has over {_MAX_PIXELS // 10**6} megapixels. Make it smaller."
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(path, formats=_IMAGE_FORMATS) as image,
        ):
            if image.width * image.height > _MAX_PIXELS:
                raise RefusedInputError(too_large)
            upright = ImageOps.exif_transpose(image)
            # Converting would clip 16 bits to white.
            if upright.mode.startswith("I;16"):
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return np.asarray(upright.convert("RGB"))
    except Image.DecompressionBombError as error:
        raise RefusedInputError(too_large) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise RefusedInputError(
            f"{path.name} cannot be read as an image. Use a whole JPEG, PNG, BMP, TIFF or WebP."
        ) from error


_SURVEY_SIDE = 112
# The brightest channel: above the first there is tissue, below the second not even a dark lumen.
_LIT, _BLANK = 28, 7
_SMALLEST_PART = 0.15  # of the largest lit part
_SMALLEST_VIEW = 0.02  # of the picture
_LEAST_CONTRAST = 0.6  # in grey levels


class Box(NamedTuple):
    """A rectangle, in shares of the picture's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    def in_pixels(self, size: tuple[int, int]) -> tuple[float, float, float, float]:
        width, height = size
        return self.left * width, self.top * height, self.right * width, self.bottom * height

    def part(self, inner: "Box") -> "Box":
        """The place in the picture of `inner`, which is given in shares of this box."""
        width, height = self.right - self.left, self.bottom - self.top
        return Box(
            self.left + inner.left * width,
            self.top + inner.top * height,
            min(self.left + inner.right * width, 1),
            min(self.top + inner.bottom * height, 1),
        )


@dataclass(frozen=True, eq=False)
class View:
    pixels: _Picture  # (side, side, 3): black outside the field of view, and without highlights
    inside: _Mask  # (side, side)
    box: Box


@dataclass(frozen=True, eq=False)
class Scene:
    image: Image.Image
    inside: _Mask  # small, stretched over the picture
    box: Box  # around all that is inside

    def cut(self, side: int, box: Box | None = None) -> View:
        box = box or self.box
        pixels = np.array(_square(self.image, side, box, Image.Resampling.BICUBIC))
        outline = Image.fromarray(self.inside.astype(np.uint8) * 255)
        inside = np.asarray(_square(outline, side, box, Image.Resampling.BILINEAR)) > 127
        pixels[~inside] = 0
        return View(mask_highlights(pixels, inside), inside, box)


def find_scene(picture: _Picture) -> Scene | None:
    """None for a picture that is black or featureless, whose eigenvectors would be arbitrary."""
    if picture.dtype != np.uint8 or picture.ndim != 3 or picture.shape[2] != 3 or not picture.size:
        raise ValueError("Expected a uint8 picture of shape (height, width, 3).")
    image = Image.fromarray(picture)
    small = np.asarray(image.resize((_SURVEY_SIDE,) * 2, Image.Resampling.BOX), np.int16)
    inside = _field_of_view(small)
    if inside.mean() < _SMALLEST_VIEW or _contrast(small, inside) < _LEAST_CONTRAST:
        return None
    rows, columns = scipy.ndimage.find_objects(inside.astype(np.uint8))[0]
    edges = (columns.start, rows.start, columns.stop, rows.stop)
    return Scene(image, inside, Box(*(edge / _SURVEY_SIDE for edge in edges)))


def _square(image: Image.Image, side: int, box: Box, method: Image.Resampling) -> Image.Image:
    return image.resize((side, side), method, box.in_pixels(image.size), reducing_gap=3)


def _field_of_view(small: NDArray[np.int16]) -> _Mask:
    """The hull of what is lit, less the position inset, whether that is shown or blacked out."""
    red, green, blue = small.transpose(2, 0, 1)
    brightest = small.max(2)
    inset_green = (green > 2 * red + 50) & (green > blue)
    # Opened, so that print beside the view does not count.
    parts, count = scipy.ndimage.label(_opened((brightest > _LIT) & ~inset_green, 7))
    if not count:
        return np.zeros(brightest.shape, bool)
    sizes = np.bincount(parts.ravel())[1:]
    hull = _hull(np.isin(parts, 1 + np.flatnonzero(sizes >= _SMALLEST_PART * sizes.max())))
    # Closed over the drawing of the scope.
    blank = _opened(brightest < _BLANK, 3) | ~_opened(~_opened(inset_green, 3), 9)
    rim = ~scipy.ndimage.binary_erosion(hull)
    inside: _Mask = hull & ~scipy.ndimage.binary_propagation(rim & blank, mask=blank)
    return inside


def _opened(mask: _Mask, size: int) -> _Mask:
    opened: _Mask = scipy.ndimage.grey_opening(mask, size)
    return opened


def _hull(region: _Mask) -> _Mask:
    points = np.argwhere(region & ~scipy.ndimage.binary_erosion(region))[:, ::-1]
    image = Image.fromarray(region.astype(np.uint8))
    ImageDraw.Draw(image).polygon(
        points[scipy.spatial.ConvexHull(points).vertices].ravel().tolist(), fill=1
    )
    return np.asarray(image) > 0


def _contrast(small: NDArray[np.int16], inside: _Mask) -> float:
    """Of folds and vessels. Smooth shading, sensor noise and the view's own edge have none."""
    core = scipy.ndimage.minimum_filter(inside, 13, mode="constant")
    grey = small.mean(2)
    ripples = scipy.ndimage.uniform_filter(grey, 3) - scipy.ndimage.uniform_filter(grey, 9)
    return float(ripples[core].std()) if core.any() else 0.0


# A highlight is bright in all three channels, and much brighter than what surrounds it.
_HIGHLIGHT_LEVEL, _HIGHLIGHT_CONTRAST = 150, 45
_SURROUNDINGS = 1 / 14  # of the picture's side
_FILL_RADII = (3, 7, 20)
_TILES, _CLIP = 4, 2.0


def mask_highlights(picture: _Picture, inside: _Mask) -> _Picture:
    """Highlights take the colour of the nearest tissue, since a hole would be a segment too."""
    holes = _find_highlights(picture) & inside
    known = (inside & ~holes)[..., None]
    totals = np.pad(np.dstack([picture * known, known]).astype(np.int32), ((1, 0), (1, 0), (0, 0)))
    totals = totals.cumsum(0, np.int32).cumsum(1, np.int32)
    rows, columns = np.nonzero(holes)
    # A hole with no tissue in reach keeps its own colour.
    sums = 1e-9 * np.column_stack([picture[holes], np.ones(len(rows))])
    for radius in _FILL_RADII:
        top, bottom = (np.clip(rows + step, 0, holes.shape[0]) for step in (-radius, radius + 1))
        left, right = (np.clip(columns + step, 0, holes.shape[1]) for step in (-radius, radius + 1))
        box = totals[bottom, right] - totals[top, right] - totals[bottom, left] + totals[top, left]
        sums += box / radius**4
    filled = picture.copy()
    filled[holes] = (sums[:, :3] / sums[:, 3:]).round()
    return filled


def _find_highlights(picture: _Picture) -> _Mask:
    """Specular highlights with their rims. White print counts too; wide glare does not."""
    whiteness = np.minimum(np.minimum(picture[..., 0], picture[..., 1]), picture[..., 2])
    around = scipy.ndimage.grey_opening(whiteness, 2 * round(len(picture) * _SURROUNDINGS / 2) + 1)
    glints = (whiteness >= _HIGHLIGHT_LEVEL) & (whiteness - around >= _HIGHLIGHT_CONTRAST)
    grown: _Mask = scipy.ndimage.binary_dilation(glints, iterations=2)
    return grown


def equalise(picture: _Picture, inside: _Mask) -> _Picture:
    """Contrast-limited adaptive histogram equalisation of brightness. Hue is kept."""
    value = picture.max(2)
    # Each pixel's place on the grid of tiles, whose centres lie at whole numbers.
    places = [(np.arange(side) + 0.5) * _TILES / side - 0.5 for side in value.shape]
    y, x = np.meshgrid(*places, indexing="ij")
    tile = (y.round() * _TILES + x.round()).astype(np.int64)
    counts = np.bincount((256 * tile + value)[inside], minlength=256 * _TILES**2)
    shares = counts.reshape(_TILES, _TILES, 256).astype(np.float64)
    shares = np.minimum(shares / np.maximum(shares.sum(2, keepdims=True), 1), _CLIP / 256)
    shares += (1 - shares.sum(2, keepdims=True)) / 256
    wanted = scipy.ndimage.map_coordinates(
        255 * shares.cumsum(2), [y, x, value], order=1, mode="nearest"
    )
    scaled = picture * (wanted / np.maximum(value, 1))[..., None]
    return np.asarray(np.clip(scaled, 0, 255).round(), np.uint8)


# Borders are smoothed at this scale at most, which keeps a large picture quick.
_SMOOTH_SIDE = 768


def map_shape(shape: tuple[int, ...], long_side: int) -> Shape:
    scale = long_side / max(shape[:2])
    return max(round(shape[0] * scale), 1), max(round(shape[1] * scale), 1)


def resized(plane: NDArray[np.floating] | NDArray[np.bool_], shape: Shape) -> NDArray[np.float32]:
    image = Image.fromarray(plane.astype(np.float32))
    return np.asarray(image.resize(shape[::-1], Image.Resampling.BILINEAR))


def enlarge_mask(mask: NDArray[np.bool_], shape: Shape) -> NDArray[np.bool_]:
    image = Image.fromarray(mask.astype(np.uint8) * 255)
    return np.asarray(image.resize(shape[::-1], Image.Resampling.BILINEAR)) > 127


def enlarge(regions: NDArray[np.integer], shape: Shape) -> NDArray[np.int16]:
    """A map of regions at another (height, width), with smooth borders in place of steps."""
    smooth = shape if max(shape) <= _SMOOTH_SIDE else map_shape(shape, _SMOOTH_SIDE)
    best, winners = np.zeros(smooth, np.float32), np.zeros(smooth, np.int16)
    for region in np.unique(regions):
        share = resized(regions == region, smooth)
        winners[share > best] = region
        np.maximum(best, share, out=best)
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(smooth, shape, strict=True)
    )
    return winners[rows][:, columns]
