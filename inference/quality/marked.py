"""Procedures whose marks are complete, and which of their samples a fit may use."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inference.errors import InferenceError
from inference.features import Features, Validity
from inference.quality.timeline import window_means

WINDOW_S = 10.0
FEWEST_POLYPS, FEWEST_PROCEDURES = 30, 10
# With fewer, one patient's colon is all that is left to learn from when another is held out.
FEWEST_WITH_POLYPS = 3
PROVISIONAL_BELOW_POLYPS = 300

_LEAD_S = 2.0
_FEWEST_SAMPLES_IN_WINDOW = 5

Span = tuple[float, float]


class TooFewMarksError(InferenceError):
    """There is not yet enough to fit a model to."""


@dataclass(frozen=True)
class MarkedProcedure:
    key: int
    # Called once for each pass of a fit, so that only one procedure's features are in memory.
    load: Callable[[], Sequence[Features]]
    polyps: tuple[Span, ...]
    treatments: tuple[Span, ...]
    polyp_count: int  # as reported; one mark may cover several
    withdrawal: Span | None  # None unless it is known and its score may be compared
    # The same samples by a rival model's encoder, if that is another.
    load_for_rival: Callable[[], Sequence[Features]] | None = None


def shortfall(polyp_marks: Sequence[int]) -> str | None:
    """What a fit still needs, given the number of polyp marks in each procedure."""
    polyps = max(FEWEST_POLYPS - sum(polyp_marks), 0)
    procedures = max(FEWEST_PROCEDURES - len(polyp_marks), 0)
    if polyps or procedures:
        return (
            f"Too few marks to fit a model: it needs {_more(polyps, 'polyp')} and "
            f"{_more(procedures, 'procedure')}. Only scored procedures in which every polyp "
            "is marked count."
        )
    if (spread := FEWEST_WITH_POLYPS - sum(map(bool, polyp_marks))) > 0:
        return f"Too few marks to fit a model: it needs polyps from {_more(spread, 'procedure')}."
    return None


def _more(count: int, thing: str) -> str:
    return f"{count or 'no'} more {thing}{'' if count == 1 else 's'}"


def samples_touching(
    spans: Iterable[Span], t_s: NDArray[np.float64], duration_s: float
) -> NDArray[np.bool_]:
    """Each sample lasts until the next."""
    until_s, touched = np.append(t_s[1:], duration_s), np.zeros(len(t_s), bool)
    for start_s, end_s in spans:
        touched |= (until_s > start_s) & (t_s < end_s)
    return touched


class Samples:
    """One procedure's samples on its own clock. A window is known by the sample that ends it."""

    def __init__(self, procedure: MarkedProcedure, parts: Sequence[Features]) -> None:
        self.procedure, self.parts = procedure, parts
        starts = np.cumsum([0.0, *(part.duration_s for part in parts)])
        self.t_s = np.concatenate([p.t_s + at for p, at in zip(parts, starts, strict=False)])
        self._duration_s = starts[-1]
        self.counted = np.concatenate([p.in_body & (p.validity == Validity.VALID) for p in parts])
        # Q is to foresee a polyp, so it must never be shown one, or an instrument.
        self.free = self.counted & ~self.touching([*procedure.polyps, *procedure.treatments])
        free_so_far = np.concatenate([[0], np.cumsum(self.free)])
        first = np.searchsorted(self.t_s, self.t_s - WINDOW_S + 1e-6)
        self._ends = self.free & (free_so_far[1:] - free_so_far[first] >= _FEWEST_SAMPLES_IN_WINDOW)

    def touching(self, spans: Iterable[Span]) -> NDArray[np.bool_]:
        return samples_touching(spans, self.t_s, self._duration_s)

    def before_polyps(self) -> NDArray[np.intp]:
        """The last window before each polyp, where one ends within 2 s of its first sight."""
        choices = [np.flatnonzero(self._ends & self._leading_to(s)) for s in self._first_sights()]
        return np.unique(np.array([ends[-1] for ends in choices if ends.size], np.intp))

    def other_windows(self) -> NDArray[np.intp]:
        others = self._ends.copy()
        for start_s in self._first_sights():
            others &= ~self._leading_to(start_s)
        return np.flatnonzero(others)

    def windows(
        self, assignment: NDArray[np.float64], over: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        return window_means(self.t_s, assignment, over, WINDOW_S)

    def _first_sights(self) -> list[float]:
        return [start_s for start_s, _ in self.procedure.polyps]

    def _leading_to(self, start_s: float) -> NDArray[np.bool_]:
        return (self.t_s >= start_s - _LEAD_S) & (self.t_s < start_s)
