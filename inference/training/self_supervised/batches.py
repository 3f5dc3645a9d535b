"""Which frames each step sees. It follows from the seed and the step alone, so it can resume."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray


def batches(
    shard: NDArray[np.intp], batch_size: int, neighbours: int, seed: int, first_step: int = 0
) -> Iterator[NDArray[np.intp]]:
    """Without end, (batch_size,) places in `shard`, which gives each frame's video in time order.

    No frame comes twice in an epoch. Frames come in runs of `neighbours` that follow each other
    in a video: the hard negatives of Kligvasser et al., 2.1.
    """
    epoch, done = divmod(first_step, len(shard) // batch_size)
    while True:
        yield from _epoch(shard, batch_size, neighbours, np.random.default_rng([seed, epoch]))[
            done:
        ]
        epoch, done = epoch + 1, 0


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
