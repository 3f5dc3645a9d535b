"""The pictures, patch features and masks that the polyp heads are fitted on.

Stills with and without polyps are varied as other hospitals' equipment might have shown them.
Those of every class go through the same steps, so that only a polyp tells them apart.
"""

import hashlib
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from inference.datasets.hyperkvasir import (
    CECUM,
    INTERIOR,
    HyperKvasir,
    Still,
    Track,
    black_out_inset,
    mirror_over_inset,
)
from inference.encoders.protocols import PatchEncoder
from inference.segmentation.scene import find_scene, mask_highlights
from inference.segmentation.segmenter import FIRST_SIDE
from inference.storage import written_by_rename
from inference.training import distortions
from inference.training.distortions import POOR_VIEWS, SIZE, Pixels, fluid_on_lens, grid, mix, ramp

# Rises with any change to the pictures, so that none is taken from an older cache.
_PICTURES_VERSION = 1

# Red, green, blue and the polyp's mask, which must move together.
_Layers = NDArray[np.uint8]

_WHOLE, _CLOSE, _PLANTED, _LOST = "whole", "close", "planted", "lost"
_LOST_VIEWS = ("wall contact", "red-out", "fold over the lens", "murky water", "motion", "defocus")
# The chance that a still is shown in each way.
_POLYP_VIEWS = {_WHOLE: 1.0, _CLOSE: 0.6, _PLANTED: 0.4}
# The cecum's valve and appendix are what is most often taken for a polyp.
_CECUM_VIEWS = {_WHOLE: 1.0, _CLOSE: 0.6}
_OTHER_VIEWS = {_WHOLE: 0.5, _CLOSE: 0.15, _LOST: 0.3}


@dataclass(frozen=True, eq=False)
class PolypExample:
    still: Still
    features: Path  # a .npy of (1, rows, columns, d): together they would not fit in memory
    mask: NDArray[np.uint8]  # (side, side), from 0 to 255
    plain: bool  # whether it shows the still as the probe would be shown it


class CachedPatches:
    """A PatchEncoder that keeps what `encoder` gives in `folder`, under the pixels' hash."""

    def __init__(self, encoder: PatchEncoder, folder: Path) -> None:
        self.id, self.width = encoder.id, encoder.width
        self.folder, self._encoder = folder, encoder
        folder.mkdir(parents=True, exist_ok=True)

    def patches(self, pictures: NDArray[np.uint8]) -> NDArray[np.float16]:
        features: NDArray[np.float16] = np.load(self.file_of(pictures))
        return features

    def file_of(self, pictures: NDArray[np.uint8]) -> Path:
        key = hashlib.sha256(repr((self.id, pictures.shape)).encode() + pictures.tobytes())
        path = self.folder / f"{key.hexdigest()}.npy"
        if not path.exists():
            # Renamed, so that an interrupted run leaves no half file; not synced, which is slow.
            scratch = path.with_suffix(f".{os.getpid()}.partial.npy")
            np.save(scratch, self._encoder.patches(pictures))
            scratch.replace(path)
        return path


def gather_examples(
    data: HyperKvasir, encoder: CachedPatches, seed: int, track: Track
) -> list[PolypExample]:
    """No picture holds anything of a still from the other fold."""
    examples: list[PolypExample] = []
    polyp_free = data.polyp_free
    for still in track([*data.masked, *polyp_free], "Varying and embedding"):
        examples += _varied_examples(still, polyp_free, encoder, seed)
        examples += _plain_examples(still, encoder)
    return examples


def _varied_examples(
    still: Still, polyp_free: Sequence[Still], encoder: CachedPatches, seed: int
) -> Iterator[PolypExample]:
    hosts = [host for host in polyp_free if host.fold == still.fold]
    # The pictures cost a third as much as their features, so they are kept too.
    key = hashlib.sha256(repr((_PICTURES_VERSION, seed, [h.path.name for h in hosts])).encode())
    for path in filter(None, (still.path, still.mask)):
        key.update(path.read_bytes())
    kept = encoder.folder / f"{key.hexdigest()}.pictures.npy"
    if not kept.exists():
        with written_by_rename(kept) as scratch:
            np.save(
                scratch, np.array([np.dstack(each) for each in _vary_still(still, hosts, seed)])
            )
    for layers in np.load(kept):
        features = encoder.file_of(layers[None, ..., :3])
        yield PolypExample(
            still, features, np.asarray(Image.fromarray(layers[..., 3]).reduce(2)), plain=False
        )


def _plain_examples(still: Still, encoder: CachedPatches) -> Iterator[PolypExample]:
    """A still as it is, but for the inset's corner, which would give its class away."""
    picture = black_out_inset(still.read())
    if scene := find_scene(picture):
        view = scene.cut(FIRST_SIDE)
        mask = Image.fromarray(black_out_inset(still.read_mask(picture.shape) * np.uint8(255)))
        cut = mask.resize((96, 96), Image.Resampling.BOX, view.box.in_pixels(mask.size))
        yield PolypExample(still, encoder.file_of(view.pixels[None]), np.asarray(cut), plain=True)


def _vary_still(
    still: Still, hosts: Sequence[Still], seed: int
) -> Iterator[tuple[NDArray[np.uint8], NDArray[np.uint8]]]:
    """Pictures of 224 pixels, and masks from 0 to 255. `hosts` are polyp-free stills."""
    layers = _read(still)
    views = _POLYP_VIEWS if still.mask else _CECUM_VIEWS if still.label == CECUM else _OTHER_VIEWS
    for view, chance in views.items():
        rng = np.random.default_rng([seed, zlib.crc32(f"{still.path.name} {view}".encode())])
        if rng.random() >= chance:
            continue
        if view == _PLANTED and hosts:
            host = _whole(_cover_inset(_read(hosts[int(rng.integers(len(hosts)))]), rng), rng)
            shown = _plant(layers, host, rng)
        else:
            shown = (_close if view == _CLOSE else _whole)(_cover_inset(layers, rng), rng)
        shown = distortions.turn(shown, rng)
        pixels, mask = shown[..., :3], shown[..., 3]
        if view == _LOST:
            pixels = _lose(pixels, rng)
        outline = np.ones_like(pixels)
        if view != _CLOSE:
            outline = distortions.frame(outline, rng)
        picture = distortions.record(_shake(_relight(pixels, rng), rng) * outline, rng)
        # The probe is shown pictures without highlights; the embedding pass leaves them in.
        if rng.random() < 0.55:
            picture = mask_highlights(picture, picture.max(2) > 12)
        yield picture, (255 * mask * outline[..., 0]).round().astype(np.uint8)


def _read(still: Still) -> _Layers:
    picture = still.read()
    return np.dstack([picture, still.read_mask(picture.shape) * np.uint8(255)])


def _cover_inset(layers: _Layers, rng: Generator) -> _Layers:
    return black_out_inset(layers) if rng.random() < 0.25 else mirror_over_inset(layers)


def _cut(layers: _Layers, box: NDArray[np.float64], side: int = SIZE) -> Pixels:
    """`box` is left, top, right and bottom, from 0 to 1."""
    height, width = layers.shape[:2]
    left, top, right, bottom = np.clip(box, 0, 1) * (width, height, width, height)
    planes = [
        Image.fromarray(part).resize(
            (side, side), Image.Resampling.BICUBIC, (left, top, right, bottom)
        )
        for part in (layers[..., :3], layers[..., 3])
    ]
    return np.dstack([np.asarray(plane) for plane in planes]).astype(np.float32) / 255


def _whole(layers: _Layers, rng: Generator) -> Pixels:
    margins = np.subtract(INTERIOR, (0, 0, 1, 1)) * rng.uniform(0, 1.6, 4)
    return _cut(layers, np.add(margins, (0, 0, 1, 1)))


def _close(layers: _Layers, rng: Generator) -> Pixels:
    """A part of the still, mostly around the polyp if there is one."""
    centre, size = rng.uniform(0.25, 0.75, 2), rng.uniform(0.35, 0.7)
    if layers[..., 3].any() and rng.random() < 0.8:
        centre, extent = _place_of_polyp(layers)
        size = float(np.clip(extent * rng.uniform(1.4, 2.8), 0.3, 0.85))
        centre += rng.uniform(-0.15, 0.15, 2) * size
    half = size / 2 * np.exp(rng.uniform(-0.15, 0.15, 2))
    centre = np.clip(centre, half, 1 - half)
    return _cut(layers, np.concatenate([centre - half, centre + half]))


def _place_of_polyp(layers: _Layers) -> tuple[NDArray[np.float64], float]:
    places = (np.argwhere(layers[..., 3]) / layers.shape[:2])[:, ::-1]
    low, high = places.min(0), places.max(0)
    return (low + high) / 2, float((high - low).max())


def _plant(donor: _Layers, host: Pixels, rng: Generator) -> Pixels:
    """The donor's polyp, shrunk, on another wall and in its light. Few stills show small ones."""
    if not donor[..., 3].any():
        return host
    centre, extent = _place_of_polyp(donor)
    side = int(rng.uniform(0.14, 0.45) * SIZE)
    half = max(0.8 * extent, 0.05)
    graft = _cut(donor, np.concatenate([centre - half, centre + half]), side)
    corners = rng.integers(SIZE // 12, SIZE - side - SIZE // 12, (4, 2))
    places = [(slice(y, y + side), slice(x, x + side)) for y, x in corners]
    place = max(places, key=lambda where: float(np.quantile(host[where][..., 0], 0.1)))
    wall = host[place][..., :3]
    # A margin of the donor's own wall comes along and fades out, so the seam is not the outline.
    away = ndimage.distance_transform_edt(graft[..., 3] < 0.5) / side
    to_edge = np.minimum(np.arange(side), np.arange(side)[::-1]) / side
    share = np.minimum(1.25 - away / 0.14, np.minimum.outer(to_edge, to_edge) / 0.08)
    share = (np.clip(share, 0, 1) * np.clip(10 * graft[..., 0] - 0.5, 0, 1))[..., None]
    margin = (share * (1.05 - graft[..., 3:])).astype(np.float32)

    def light(pixels: Pixels) -> Pixels:
        smooth: Pixels = ndimage.gaussian_filter(pixels * margin, (side / 4, side / 4, 0))
        return smooth + 1e-4

    lit = np.clip(graft[..., :3] * light(wall) / light(graft[..., :3]), 0, 1)
    planted = host.copy()
    planted[place] = np.dstack([mix(wall, lit, share), graft[..., 3:] * share])
    return planted


def _lose(pixels: Pixels, rng: Generator) -> Pixels:
    if rng.random() < 0.25:
        return fluid_on_lens(pixels, rng)
    return POOR_VIEWS[str(rng.choice(_LOST_VIEWS))][1](pixels, rng)


def _relight(pixels: Pixels, rng: Generator) -> Pixels:
    x, y = grid()
    falloff = rng.uniform(0, 0.3) * ramp(rng) - rng.uniform(0, 0.4) * (x * x + y * y)
    return distortions.relight(np.clip(pixels * np.exp(falloff), 0, 1), rng)


def _shake(pixels: Pixels, rng: Generator) -> Pixels:
    """What a still is chosen not to have: a little motion, or colours that lag one another."""
    fault, step = rng.random(), rng.uniform(-1, 1, 2)
    if fault < 0.2:
        moved = [np.roll(pixels, (t * step).round().astype(int), (0, 1)) for t in range(-3, 4)]
        return np.asarray(np.mean(moved, 0))
    if fault < 0.28:
        lags = [(t * step).round().astype(int) for t in (-2, 0, 2)]
        return np.dstack([np.roll(pixels[..., c], lag, (0, 1)) for c, lag in enumerate(lags)])
    return pixels
