"""What a fit learns from: procedures whose marks are complete, and their usable samples.

A fit passes over the stored features several times (`stream`). The first pass (`survey`) keeps a
few frames of each procedure, to place the clusters by.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inference.errors import InferenceError
from inference.features import Features, sample_edges_s
from inference.heads.episodes import Span, samples_touching
from inference.quality.model import QualityModel
from inference.quality.timeline import window_means

Tick = Callable[[], None]

WINDOW_S = 10.0
_FEWEST_POLYPS, _FEWEST_PROCEDURES = 30, 10
# With fewer, one patient's colon is all that is left to learn from when another is held out.
_FEWEST_WITH_POLYPS = 3
PROVISIONAL_BELOW_POLYPS = 300

_LEAD_S = 2.0
_FEWEST_SAMPLES_IN_WINDOW = 5

_MOST_FRAMES, _MOST_FRAMES_EACH = 20_000, 100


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
    polyps = max(_FEWEST_POLYPS - sum(polyp_marks), 0)
    procedures = max(_FEWEST_PROCEDURES - len(polyp_marks), 0)
    if polyps or procedures:
        return (
            f"Too few marks to fit a model: it needs {_more(polyps, 'polyp')} and "
            f"{_more(procedures, 'procedure')}. Only scored procedures in which every polyp "
            "is marked count."
        )
    if (spread := _FEWEST_WITH_POLYPS - sum(map(bool, polyp_marks))) > 0:
        return f"Too few marks to fit a model: it needs polyps from {_more(spread, 'procedure')}."
    return None


def _more(count: int, thing: str) -> str:
    return f"{count or 'no'} more {thing}{'' if count == 1 else 's'}"


class Samples:
    """One procedure's samples on its own clock. A window is known by the sample that ends it."""

    def __init__(self, procedure: MarkedProcedure, parts: Sequence[Features]) -> None:
        self.procedure, self.parts = procedure, parts
        edges_s = sample_edges_s(parts)
        self.t_s, self._duration_s = edges_s[:-1], edges_s[-1]
        self.counted = np.concatenate([part.counted for part in parts])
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


@dataclass(frozen=True, eq=False)
class Survey:
    """The procedures that can be used, and some frames of each."""

    procedures: list[MarkedProcedure]
    positives: NDArray[np.intp]  # (p,) how many windows lead to a polyp in each
    other_windows: int
    points: NDArray[np.float32]  # (n, d + c)
    owner: NDArray[np.intp]  # (n,) an index into `procedures`
    t_s: NDArray[np.float64]  # (n,)


def stream(
    procedures: Sequence[MarkedProcedure], space: QualityModel, tick: Tick
) -> Iterator[tuple[int, Samples, NDArray[np.float64]]]:
    """Each procedure's index, samples and points, but for those that are unreadable or doubtful."""
    for index, procedure in enumerate(procedures):
        tick()
        try:
            parts = procedure.load()
            if any(p.encoder != space.encoder or (p.doubtful and p.in_body.any()) for p in parts):
                continue
            points = np.concatenate([space.points(p.embedding, p.cues) for p in parts])
        except InferenceError:
            continue
        yield index, Samples(procedure, parts), points


def survey(
    procedures: Sequence[MarkedProcedure], space: QualityModel, rng: np.random.Generator, tick: Tick
) -> Survey:
    """Every procedure gives as many frames, so that a long one does not make its own clusters."""
    quota = min(-(-_MOST_FRAMES // max(len(procedures), 1)), _MOST_FRAMES_EACH)
    usable, positives, frames, moments, other_windows = [], [], [], [], 0
    for _, samples, points in stream(procedures, space, tick):
        if samples.free.any():
            chosen = rng.permutation(np.flatnonzero(samples.free))[:quota]
            usable.append(samples.procedure)
            positives.append(len(samples.before_polyps()))
            other_windows += len(samples.other_windows())
            frames.append(points[chosen].astype(np.float32))
            moments.append(samples.t_s[chosen])
    if needed := shortfall([len(procedure.polyps) for procedure in usable]):
        left_out = len(procedures) - len(usable)
        cause = f" Left out for doubtful or unreadable footage: {left_out}." if left_out else ""
        raise TooFewMarksError(needed + cause)
    if 2 * sum(positives) < _FEWEST_POLYPS or np.count_nonzero(positives) < _FEWEST_WITH_POLYPS:
        raise TooFewMarksError(
            f"Too few marks to fit a model: only {sum(positives)} polyps, from "
            f"{np.count_nonzero(positives)} procedures, follow 5 s or more of unmarked footage "
            f"inside the body. It needs {_FEWEST_POLYPS // 2}, from {_FEWEST_WITH_POLYPS}."
        )
    return Survey(
        procedures=usable,
        positives=np.array(positives),
        other_windows=other_windows,
        points=np.concatenate(frames),
        owner=np.repeat(np.arange(len(usable)), [len(each) for each in moments]),
        t_s=np.concatenate(moments),
    )
