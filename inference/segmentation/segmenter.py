"""From a picture to its segments, their features and the outline of its polyps.

Polyps get one look at the whole view, and a closer one at what that found.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from threadpoolctl import ThreadpoolController

from inference.encoder_id import EncoderId
from inference.encoders.loading import DEFAULT_ENCODER, load_patch_encoder
from inference.encoders.protocols import PatchEncoder
from inference.errors import ModelError
from inference.heads.polyps import POLYP_PROBE, PolypHead, load_polyp_head, polyp_logits
from inference.segmentation.method import DEFAULT_METHOD, Method, SegmentFeatures
from inference.segmentation.result import Segmentation
from inference.segmentation.scene import (
    Box,
    Scene,
    Shape,
    View,
    enlarge,
    equalise,
    find_scene,
    map_shape,
    resized,
)
from inference.segmentation.spectral import (
    crop_features,
    find_place_axes,
    find_segments,
    less_the_picture,
    pooled_features,
)

# The long sides of the stored maps.
_LABELS_SIDE, _POLYP_SIDE = 96, 384

# The sides of the pictures for the first look and for the closer one, and of their map of logits.
FIRST_SIDE, _SECOND_SIDE = 336, 224
_MAP_SIDE = 168

# Logits of presence.
_WORTH_A_SECOND_LOOK, _PRESENT = -4.0, 0.0
# The second look is this many times as wide as the find, within these shares of the view.
_MARGIN, _CLOSEST = 2.0, 0.35
_FEATHER = 0.12
_SURE = 2.0  # the logit that a second polyp must reach somewhere


@dataclass(frozen=True, eq=False)
class PolypProbe:
    head: PolypHead
    encoder: PatchEncoder

    def __post_init__(self) -> None:
        if self.head.encoder != self.encoder.id:
            raise ModelError(f"The polyp probe reads {self.head.encoder}, not {self.encoder.id}.")


class Segmenter:
    """The same picture always gives the same result: nothing here is left to chance."""

    def __init__(
        self,
        backbone: PatchEncoder,
        method: Method = DEFAULT_METHOD,
        probe: PolypProbe | None = None,
    ) -> None:
        self.encoder: EncoderId = method.identify(backbone.id)
        self._backbone, self._method, self._probe = backbone, method, probe
        self._pools = ThreadpoolController()

    def segment(self, picture: NDArray[np.uint8]) -> Segmentation:
        """A (height, width, 3) RGB picture. A black or featureless one has no segments."""
        scene = find_scene(picture)
        labels = np.full(map_shape(picture.shape, _LABELS_SIDE), -1, np.int16)
        features = np.zeros((0, self._backbone.width), np.float16)
        polyp = np.zeros(map_shape(picture.shape, _POLYP_SIDE), bool) if self._probe else None
        if scene is None:
            return Segmentation(self.encoder, labels, features, polyp)
        plain = view = scene.cut(FIRST_SIDE)
        if self._method.equalise:
            view = replace(plain, pixels=equalise(plain.pixels, plain.inside))
        patches = self._backbone.patches(view.pixels[None])[0]
        # NumPy's threads gain nothing on matrices this small, and spin in the encoder's way.
        with self._pools.limit(limits=1, user_api="blas"):
            segments = find_segments(view, patches, self._method.colour_weight)
            if segments.max() >= 0:
                features = self._describe(segments, view, patches)
                labels = _over_picture(segments, scene.box, labels.shape, -1)
            if self._probe:
                shared = view is plain and self._probe.encoder is self._backbone
                polyp = find_polyps(scene, self._probe, plain, patches if shared else None)
        return Segmentation(self.encoder, labels, features, polyp)

    def _describe(
        self, segments: NDArray[np.int16], view: View, patches: NDArray[np.float16]
    ) -> NDArray[np.float16]:
        if self._method.segment_features == SegmentFeatures.CROPS:
            return less_the_picture(crop_features(segments, view, self._backbone), segments)
        return less_the_picture(pooled_features(segments, patches, self._places), segments)

    @cached_property
    def _places(self) -> NDArray[np.float32]:
        return find_place_axes(self._backbone, FIRST_SIDE)


def load_segmenter(
    *,
    weights_dir: Path | None = None,
    device: str | None = None,
    method: Method = DEFAULT_METHOD,
    backbone: str = DEFAULT_ENCODER,
    backbone_dir: Path | None = None,
) -> Segmenter:
    """`backbone` is any of timm's vision transformers, with its weights in `backbone_dir` if given.

    The default encoder, whose weights `weights_dir` may hold, outlines the polyps either way.
    """
    default = load_patch_encoder(weights_dir=weights_dir, device=device)
    probe = PolypProbe(load_polyp_head(POLYP_PROBE), default)
    if backbone == DEFAULT_ENCODER and backbone_dir is None:
        return Segmenter(default, method, probe)
    other = load_patch_encoder(backbone, weights_dir=backbone_dir, device=device)
    return Segmenter(other, method, probe)


def find_polyps(
    scene: Scene, probe: PolypProbe, view: View, patches: NDArray[np.float16] | None = None
) -> NDArray[np.bool_]:
    """A small mask, stretched over the whole picture. `patches` are the features of `view`."""
    if patches is None:
        patches = probe.encoder.patches(view.pixels[None])[0]
    look = _look(probe.head, patches, view, (_MAP_SIDE, _MAP_SIDE))
    if look.presence >= _WORTH_A_SECOND_LOOK:
        look = _look_closer(look, scene, probe.head, probe.encoder)
    if look.presence < _PRESENT:
        mask = np.zeros_like(look.logits, bool)
    else:
        mask = ndimage.binary_fill_holes(_regions(look.logits, _SURE))
    shape = map_shape(scene.image.size[::-1], _POLYP_SIDE)
    return _over_picture(mask.astype(np.int16), scene.box, shape, 0) > 0


def _over_picture(
    regions: NDArray[np.int16], box: Box, shape: Shape, beyond: int
) -> NDArray[np.int16]:
    """A map of `box` as a map of the whole picture, with `beyond` around it."""
    left, top, right, bottom = (round(edge) for edge in box.in_pixels(shape[::-1]))
    whole = np.full(shape, beyond, np.int16)
    if right > left and bottom > top:
        whole[top:bottom, left:right] = enlarge(regions, (bottom - top, right - left))
    return whole


@dataclass(frozen=True, eq=False)
class _Look:
    logits: NDArray[np.float32]  # over the view
    presence: float


def _look(
    head: PolypHead, patches: NDArray[np.float16], view: View, shape: tuple[int, int]
) -> _Look:
    (logits,), (presence,) = polyp_logits(head, patches[None])
    inside = resized(view.inside, shape) > 0.5
    return _Look(np.where(inside, resized(logits, shape), np.float32(-20)), float(presence))


def _look_closer(first: _Look, scene: Scene, head: PolypHead, encoder: PatchEncoder) -> _Look:
    """Mirrored as well as closer, so that its errors are less like the first look's."""
    found = ndimage.find_objects(_regions(first.logits, np.inf).astype(np.uint8))[0]
    extent = max(span.stop - span.start for span in found)
    side = round(float(np.clip(_MARGIN * extent, _CLOSEST * _MAP_SIDE, _MAP_SIDE)))
    top, left = (
        int(np.clip((span.start + span.stop - side) // 2, 0, _MAP_SIDE - side)) for span in found
    )
    box = Box(*(edge / _MAP_SIDE for edge in (left, top, left + side, top + side)))
    view = scene.cut(_SECOND_SIDE, scene.box.part(box))
    mirrored = View(view.pixels[:, ::-1], view.inside[:, ::-1], view.box)
    second = _look(head, encoder.patches(mirrored.pixels[None])[0], mirrored, (side, side))
    share = np.zeros_like(first.logits)
    place = slice(top, top + side), slice(left, left + side)
    share[place] = 1
    # Fading out where the closer look ends within the view.
    share = np.clip(ndimage.uniform_filter(share, round(2 * _FEATHER * side)) - 0.5, 0, 0.5)
    logits = first.logits.copy()
    logits[place] += share[place] * (second.logits[:, ::-1] - logits[place])
    return _Look(logits, (first.presence + second.presence) / 2)


def _regions(logits: NDArray[np.float32], sure: float) -> NDArray[np.bool_]:
    """The region around the highest logit, however low that is, and others that reach `sure`."""
    peak = float(logits.max())
    parts, _ = ndimage.label(logits > min(0, peak - 2))
    return np.isin(parts, parts[logits >= min(sure, peak)])
