"""Sums over groups of procedures: what is known of an indicator, and what the rest could add.

Outcomes are not missing at random. Units leave a count empty when there was nothing to count, and
only procedures with polyps wait for pathology.
"""

import operator
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from math import prod
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from colonoq_web.audit.mirror.columns import Columns, Indices, Mask, Numbers
from colonoq_web.audit.statistics.intervals import Sums

_Label = TypeVar("_Label")

# With more unknown than this, a rate of the known procedures alone is likely to mislead.
MOST_UNKNOWN_SHARE = 0.1

_NOTHING = Sums()


class Measured(NamedTuple):
    counted: Mask
    values: Numbers  # any number, where it is not counted


class Grid(Generic[_Label]):
    """Procedures by physician and by one thing more."""

    def __init__(self, procedures: Columns, labels: list[_Label], places: Indices) -> None:
        self.physicians, self.rows = distinct(procedures["physician"])
        self.labels = labels
        self.cells = self.rows * len(labels) + places
        self.shape = len(self.physicians), len(labels)

    def sums(self, measured: Measured) -> list[Numbers]:
        """n, total and squares, each shaped (physicians, labels)."""
        counted, cells = measured.counted, prod(self.shape)
        values = measured.values * counted
        weights = (counted, values, values * values)
        sums = (np.bincount(self.cells, each, cells) for each in weights)
        return [each.astype(float, copy=False).reshape(self.shape) for each in sums]


def by_physician_and_site(procedures: Columns) -> Grid[int]:
    return Grid(procedures, *distinct(procedures["site"]))


def distinct(whole_numbers: Numbers | NDArray[np.integer]) -> tuple[list[int], Indices]:
    """The different values in order, and the place of each row's among them."""
    values = whole_numbers.astype(np.intp)
    if len(values) and values.max() - (least := values.min()) < len(values):
        values -= least  # Counting is quicker than sorting.
        present = np.bincount(values) > 0
        return (np.flatnonzero(present) + least).tolist(), (present.cumsum() - 1).take(values)
    found, places = np.unique(values, return_inverse=True)
    return found.tolist(), places


def sums_in(places: Indices, groups: int, values: Numbers) -> Numbers:
    """Shaped (groups, 3): n, total and squares."""
    sums = [np.bincount(places, each, groups) for each in (None, values, values**2)]
    return np.stack(sums, axis=1, dtype=float)


def as_sums(sums: Numbers) -> list[Sums]:
    return [Sums(int(n), total, squares) for n, total, squares in sums.tolist()]


class Part(IntEnum):
    """A procedure's part in an indicator."""

    EXCLUDED = 0
    KNOWN = 1
    MISSING = 2
    PENDING = 3  # its pathology
    # At a site that never records the outcome:
    IMPLIED = 4  # known all the same, as there was no polyp
    UNRECORDED = 5
    UNASKED = 6  # Its site had not begun to record this local measure, so it is left out.


_KNOWN = [Part.KNOWN, Part.IMPLIED]
_UNKNOWN = [Part.MISSING, Part.PENDING, Part.UNRECORDED]
_WHERE_UNRECORDED = [Part.IMPLIED, Part.UNRECORDED]
# For each field of a Tally, which parts it adds up.
_PARTS_IN_A_TALLY = np.array(
    [
        np.isin([*Part], parts)
        for parts in (_KNOWN, _UNKNOWN, [Part.PENDING], _WHERE_UNRECORDED, [Part.UNASKED])
    ],
    float,
)


@dataclass(frozen=True)
class Outcomes:
    parts: NDArray[np.int8]  # a Part for each procedure
    values: Numbers  # where it is not known, the most that it could be
    is_rate: bool = False  # Then each value is 0 or 1, and one count gives all three sums.

    @property
    def known(self) -> Measured:
        return Measured(self._are(_KNOWN), self.values)

    @property
    def unknown(self) -> Mask:
        return self._are(_UNKNOWN)

    def among(self, kept: Mask) -> "Outcomes":
        return Outcomes(self.parts * kept, self.values, self.is_rate)

    def _are(self, parts: list[Part]) -> Mask:
        met: Mask = reduce(operator.or_, (self.parts == part.value for part in parts))
        return met

    def where_recorded(self) -> "Outcomes":
        return self.among(~self._are(_WHERE_UNRECORDED))

    def sums_in(self, places: Indices, groups: int) -> Numbers:
        """Shaped (groups, parts, 3), for `as_tallies`. Groups can be added along the first axis."""
        if self.is_rate:
            bins = places * (2 * len(Part)) + (2 * self.parts + (self.values > 0))
            misses, hits = np.bincount(bins, minlength=2 * groups * len(Part)).reshape(-1, 2).T
            sums = np.stack([misses + hits, hits, hits], axis=1, dtype=float)
        else:
            sums = sums_in(places * len(Part) + self.parts, groups * len(Part), self.values)
        return sums.reshape(groups, len(Part), 3)

    def tally(self) -> "Tally":
        """Of all the procedures together."""
        return as_tallies(self.sums_in(np.zeros(len(self.parts), np.intp), 1))[0]

    def sums_on(self, grid: Grid[int]) -> Numbers:
        """Shaped (physicians, labels, parts, 3)."""
        return self.sums_in(grid.cells, prod(grid.shape)).reshape(*grid.shape, len(Part), 3)


@dataclass(slots=True)
class Tally:
    known: Sums = _NOTHING
    unknown: Sums = _NOTHING  # at best
    pending: int = 0  # those of the unknown that await pathology
    unrecorded: int = 0  # those of the eligible at a site that never records it
    unasked: int = 0  # not eligible, as their site had not begun to record it

    def __add__(self, other: Self) -> "Tally":
        return Tally(
            self.known + other.known,
            self.unknown + other.unknown,
            self.pending + other.pending,
            self.unrecorded + other.unrecorded,
            self.unasked + other.unasked,
        )

    @property
    def eligible(self) -> int:
        return self.known.n + self.unknown.n

    @property
    def is_unrecorded(self) -> bool:
        return self.unrecorded == self.eligible and bool(self.unrecorded or self.unasked)

    @property
    def at_worst(self) -> Sums:
        return Sums(self.eligible, self.known.total, self.known.squares)

    @property
    def at_best(self) -> Sums:
        return self.known + self.unknown

    @property
    def mostly_known(self) -> bool:
        return self.unknown.n <= MOST_UNKNOWN_SHARE * self.eligible and not self.is_unrecorded


def known_among(sums: Numbers) -> Numbers:
    """Without the axis of the parts."""
    known: Numbers = sums[..., _KNOWN, :].sum(axis=-2)
    return known


def as_tallies(sums: Numbers) -> list[Tally]:
    added = np.einsum("fp,gps->fsg", _PARTS_IN_A_TALLY, sums)  # by field, sum and group
    counts = added[:, 0].astype(int).tolist()
    known, unknown = (map(Sums, counts[field], *added[field, 1:].tolist()) for field in (0, 1))
    return [*map(Tally, known, unknown, *counts[2:])]
