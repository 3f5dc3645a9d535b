"""Sums of a measure over groups of procedures."""

from math import prod
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from colonoq_web.audit.mirror.columns import Columns, Indices, Mask, Numbers
from colonoq_web.audit.statistics.intervals import Sums

_Label = TypeVar("_Label")


class Measured(NamedTuple):
    counted: Mask
    values: Numbers  # anything, where it is not counted


class Grid(Generic[_Label]):
    """Procedures by physician and by one thing more."""

    def __init__(self, procedures: Columns, labels: list[_Label], places: Indices) -> None:
        self.physicians, self.rows = distinct(procedures["physician"])
        self.labels = labels
        self.cells = self.rows * len(labels) + places
        self.shape = len(self.physicians), len(labels)

    def sums(self, measured: Measured) -> Numbers:
        """Shaped (physicians, labels, 3): n, total and squares."""
        bins = (self.cells + 1) * measured.counted  # The first bin takes what is not counted.
        return sums_in(bins, prod(self.shape) + 1, measured.values)[1:].reshape(*self.shape, 3)


def by_physician_and_site(procedures: Columns) -> Grid[int]:
    return Grid(procedures, *distinct(procedures["site"]))


def distinct(whole_numbers: Numbers | NDArray[np.integer]) -> tuple[list[int], Indices]:
    """The different values in order, and the place of each row's among them."""
    values = whole_numbers.astype(np.intp)
    if len(values) and np.ptp(values) < len(values):  # Counting is quicker than sorting.
        offsets = values - values.min()
        present = np.bincount(offsets) > 0
        return (np.flatnonzero(present) + values.min()).tolist(), (present.cumsum() - 1)[offsets]
    found, places = np.unique(values, return_inverse=True)
    return found.tolist(), places


def sums_in(places: Indices, groups: int, values: Numbers) -> Numbers:
    """Shaped (groups, 3): n, total and squares."""
    sums = [np.bincount(places, each, groups) for each in (None, values, values**2)]
    return np.stack(sums, axis=1, dtype=float)


def as_sums(sums: Numbers) -> list[Sums]:
    return [Sums(int(n), total, squares) for n, total, squares in sums.tolist()]
