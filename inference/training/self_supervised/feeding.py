"""Each step's views for one process, the same however many processes and workers there are."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from inference.errors import RefusedInputError
from inference.training.self_supervised.batches import batches
from inference.training.self_supervised.frame_cache import FrameCache
from inference.training.self_supervised.processes import Process
from inference.training.self_supervised.recipes import Recipe
from inference.training.self_supervised.views import Views

_Share = tuple[int, list[int]]  # a step, and this process's frames in it


@dataclass(frozen=True, eq=False)
class Frames:
    cache: FrameCache
    numbers: NDArray[np.intp]  # of those that are trained on, in order


def seed_of(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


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
