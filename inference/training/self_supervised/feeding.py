"""What each training step is fed: which frames, and each paper's augmented views of them.

Both follow from the seed and the step alone. So a run can resume, and is the same however many
processes and workers there are.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate
from torchvision.transforms import InterpolationMode, v2

from inference.errors import RefusedInputError
from inference.segmentation.scene import mask_highlights
from inference.training.self_supervised.frame_cache import FrameCache
from inference.training.self_supervised.processes import Process
from inference.training.self_supervised.recipes import DinoRecipe, Recipe

_FEWEST_WORTH_SIFTING = 4

_Share = tuple[int, list[int]]  # a step, and this process's frames in it


@dataclass(frozen=True, eq=False)
class Frames:
    cache: FrameCache
    numbers: NDArray[np.intp]  # of those that are trained on, in order


class Selection(NamedTuple):
    frames: Frames
    recipe: Recipe  # with a batch that the frames can fill
    warnings: list[str]


def select(cache: FrameCache, recipe: Recipe, keep_all: bool, processes: int) -> Selection:
    """SimCLR goes without polyps and treatments, and DINO without poor views."""
    unwanted, shows = cache.polyp, "a polyp or a treatment"
    if isinstance(recipe, DinoRecipe):
        unwanted, shows = cache.poor_view, "a poor view"
    numbers, warnings = np.flatnonzero(keep_all | ~unwanted), []
    if len(numbers) < min(_FEWEST_WORTH_SIFTING, len(cache)):
        numbers = np.arange(len(cache))
        warnings.append(f"Too few frames are left without those of {shows}, so all are used.")
    fillable = len(numbers) // processes * processes
    if fillable < 2:
        raise RefusedInputError(
            f"Training needs {max(processes, 2)} frames or more, and there are {len(numbers)}."
        )
    if fillable < recipe.batch_size:
        recipe = replace(recipe, batch_size=fillable)
        warnings.append(f"There are only {len(numbers)} frames, so a batch holds {fillable}.")
    if not (keep_all or cache.options.images_judged):
        warnings.append("These frames were gathered with --keep-all, so no image is left out.")
    nearby_view = isinstance(recipe, DinoRecipe) and recipe.nearby_view
    if nearby_view and not any(map(cache.has_nearby_view, numbers.tolist())):
        warnings.append("No frame has a nearby view: only videos gathered with --nearby-view do.")
    return Selection(Frames(cache, numbers), recipe, warnings)


class Views(Protocol):
    def __call__(self, cache: FrameCache, number: int) -> list[Tensor]:
        """A (views, 3, side, side) tensor for each size of view, drawn by torch's generator."""


def load_views(
    frames: Frames, views: Views, recipe: Recipe, process: Process, first_step: int, workers: int
) -> Iterator[list[Tensor]]:
    """For each step from `first_step`, (n, views, 3, side, side) pixels for each size of view."""
    shard = frames.cache.shard[frames.numbers]
    planned = batches(shard, recipe.batch_size, recipe.neighbours, recipe.seed, first_step)
    shares = (
        (step, np.split(frames.numbers[places], process.count)[process.rank].tolist())
        for step, places in zip(range(first_step, recipe.steps), planned, strict=False)
    )
    loader = DataLoader(
        _Steps(frames.cache, views, recipe.seed),
        batch_size=None,
        sampler=shares,
        num_workers=workers,
        pin_memory=process.device.type == "cuda",
        prefetch_factor=1 if workers else None,  # A batch of 512 takes up to a gigabyte.
        worker_init_fn=_leave_process_group,
    )
    for loaded in loader:
        if isinstance(loaded, str):
            raise RefusedInputError(loaded)
        yield [size.to(process.device, non_blocking=True) for size in loaded]


def batches(
    shard: NDArray[np.intp], batch_size: int, neighbours: int, seed: int, first_step: int = 0
) -> Iterator[NDArray[np.intp]]:
    """Without end, (batch_size,) places in `shard`, which gives each frame's video in time order.

    No frame comes twice in an epoch. Frames come in runs of `neighbours` that follow each other
    in a video: the hard negatives of Kligvasser et al., 2.1.
    """
    epoch, done = divmod(first_step, len(shard) // batch_size)
    while True:
        rng = np.random.default_rng([seed, epoch])
        yield from _epoch(shard, batch_size, neighbours, rng)[done:]
        epoch, done = epoch + 1, 0


def seed_of(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def _epoch(
    shard: NDArray[np.intp], batch_size: int, neighbours: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    runs, scraps = [], []
    for video in np.split(np.arange(len(shard)), np.flatnonzero(np.diff(shard)) + 1):
        # The cuts move, so that a frame meets the neighbours on both its sides.
        start = rng.integers(min(neighbours, max(len(video) - neighbours, 0) + 1))
        end = start + (len(video) - start) // neighbours * neighbours
        runs.append(video[start:end].reshape(-1, neighbours))
        scraps += [video[:start], video[end:]]
    # Scraps go last, where they cannot push a whole run across the edge of a batch.
    order = np.concatenate(
        [
            rng.permutation(np.concatenate(runs)).ravel(),
            *(scraps[at] for at in rng.permutation(len(scraps))),
        ]
    )
    whole = order[: len(order) // batch_size * batch_size]
    return rng.permutation(whole.reshape(-1, batch_size))


class _Steps(Dataset[list[Tensor] | str]):
    def __init__(self, cache: FrameCache, views: Views, seed: int) -> None:
        self._cache, self._views, self._seed = cache, views, seed

    def __getitem__(self, share: _Share) -> list[Tensor] | str:
        """A refusal comes as its message: raised in a worker, it would gain a traceback."""
        step, numbers = share
        drawn = []
        for number in numbers:
            torch.default_generator.manual_seed(seed_of(self._seed, step, number))
            try:
                drawn.append(self._views(self._cache, number))
            except RefusedInputError as error:
                return str(error)
        collated: list[Tensor] = default_collate(drawn)
        return collated


def _leave_process_group(_worker: int) -> None:
    """Ctrl-C and torchrun signal a whole group, but the step under way must finish."""
    os.setpgrp()


# The brightest channel where a frame was blanked, with what JPEG adds to it.
_BLANK = 7
_LOCAL_SHARE = 96 / 224
_SLIGHT_HUE = 0.02  # of the colour circle, either way; DINO's own is 0.1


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
