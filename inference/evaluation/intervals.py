"""A figure with its 95% interval, and the resampling of whole procedures that gives one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_RESAMPLES = 400


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


def resamples(owner: NDArray[np.intp], seed: int) -> Iterator[NDArray[np.float64]]:
    """How often each row is drawn, when the procedures that own them are drawn with replacement."""
    rng = np.random.default_rng(seed)
    procedures, index = np.unique(owner, return_inverse=True)
    count = len(procedures)
    for _ in range(_RESAMPLES):
        yield np.bincount(rng.integers(count, size=count), minlength=count)[index].astype(float)
