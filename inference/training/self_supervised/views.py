"""The augmented views of a frame, as each paper makes them."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torchvision.transforms import InterpolationMode, v2

from inference.segmentation.retouching import mask_highlights
from inference.training.self_supervised.frame_cache import FrameCache
from inference.training.self_supervised.recipes import DinoRecipe

# The brightest channel where a frame was blanked, with what JPEG adds to it.
_BLANK = 7
_LOCAL_SHARE = 96 / 224
_SLIGHT_HUE = 0.02  # of the colour circle, either way; DINO's own is 0.1


class Views(Protocol):
    def __call__(self, cache: FrameCache, number: int) -> list[Tensor]:
        """A (views, 3, side, side) tensor for each size of view, drawn by torch's generator."""


class SimclrViews:
    """Kligvasser et al., 2.1: resizing, rotation, translation, colour jitter and Cutout."""

    def __init__(self, size: int, mean: Sequence[float], std: Sequence[float]) -> None:
        self._augment = v2.Compose(
            [
                v2.RandomResizedCrop(size, (0.08, 1), interpolation=InterpolationMode.BICUBIC),
                # A scope has no upright.
                v2.RandomAffine(180, (0.1, 0.1), interpolation=InterpolationMode.BILINEAR),
                v2.RandomApply([_colour_jitter()], 0.8),
                *_normalising(mean, std),
                # After normalising, so that the standard Gaussian has the pixels' own spread.
                v2.RandomErasing(0.5, (0.02, 0.25), value="random"),
            ]
        )

    def __call__(self, cache: FrameCache, number: int) -> list[Tensor]:
        image = Image.fromarray(cache.picture(number))
        return [torch.stack([self._augment(image), self._augment(image)])]


class DinoViews:
    """Yao et al., C.1: DINO's two global and several local crops, without highlights.

    No view is grey or solarised.
    """

    def __init__(
        self, recipe: DinoRecipe, patch: int, mean: Sequence[float], std: Sequence[float]
    ) -> None:
        def augmenting(side: int, area: tuple[float, float], blurred: float) -> Any:
            scale = recipe.picture_size / 224
            blur = v2.GaussianBlur(2 * round(4 * scale) + 1, (0.1 * scale, 2 * scale))
            return v2.Compose(
                [
                    v2.RandomResizedCrop(side, area, interpolation=InterpolationMode.BICUBIC),
                    v2.RandomHorizontalFlip(),
                    v2.RandomApply([_colour_jitter()], 0.8),
                    *_normalising(mean, std),
                    v2.RandomApply([blur], blurred),
                ]
            )

        self._recipe = recipe
        self._first = augmenting(recipe.picture_size, (0.4, 1), blurred=1)
        self._second = augmenting(recipe.picture_size, (0.4, 1), blurred=0.1)
        local_side = patch * max(round(recipe.picture_size * _LOCAL_SHARE / patch), 1)
        self._local = augmenting(local_side, (0.05, 0.4), blurred=0.5)

    def __call__(self, cache: FrameCache, number: int) -> list[Tensor]:
        image = other = _without_highlights(cache.picture(number))
        if self._recipe.nearby_view and cache.has_nearby_view(number):
            other = _without_highlights(cache.picture(number, nearby=True))
        return [
            torch.stack([self._first(image), self._second(other)]),
            torch.stack([self._local(image) for _ in range(self._recipe.local_crops)]),
        ]


def _colour_jitter() -> Any:
    """Colour tells mucosa from stool and blood, so the hue barely moves."""
    return v2.ColorJitter(0.4, 0.4, 0.2, _SLIGHT_HUE)


def _without_highlights(picture: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(mask_highlights(picture, picture.max(2) > _BLANK))


def _normalising(mean: Sequence[float], std: Sequence[float]) -> list[Any]:
    return [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(mean, std)]
