"""Which of a cache's frames a method trains on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inference.errors import RefusedInputError
from inference.training.self_supervised.feeding import Frames
from inference.training.self_supervised.frame_cache import FrameCache
from inference.training.self_supervised.recipes import DinoRecipe, Recipe

_FEWEST_WORTH_SIFTING = 4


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
    if not (keep_all or cache.sampling.images_judged):
        warnings.append("These frames were sampled with --keep-all, so no image is left out.")
    nearby_view = isinstance(recipe, DinoRecipe) and recipe.nearby_view
    if nearby_view and not any(map(cache.has_nearby_view, numbers.tolist())):
        warnings.append("No frame has a nearby view: only videos sampled with --nearby-view do.")
    return Selection(Frames(cache, numbers), recipe, warnings)
