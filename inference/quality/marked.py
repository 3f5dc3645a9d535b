"""What a fit learns from: procedures whose polyps are all placed, and their usable samples.

A polyp is placed by a reviewer's mark, or by an episode that the spotter and the count agree on.

A fit passes over the stored features several times (`stream`). The first pass (`survey`) keeps a
few frames of each procedure, to place the clusters by.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inference.errors import InferenceError
from inference.features import Features, runs, sample_edges_s
from inference.heads.colon import not_colon
from inference.heads.episodes import Span, may_show_a_polyp, samples_touching
from inference.quality.model import QualityModel
from inference.quality.timeline import window_means

Tick = Callable[[], None]

WINDOW_S = 10.0
_FEWEST_POLYPS, _FEWEST_PROCEDURES = 30, 10
# With fewer, one patient's colon is all that is left to learn from when another is held out.
_FEWEST_WITH_POLYPS = 3
PROVISIONAL_BELOW_POLYPS = 300

# The spotter fires once a polyp is plain, and Q reads the same embeddings. So the window before
# an automatic onset ends this much earlier, or Q would learn to see the polyp coming.
GAP_S = 5.0
_LEAD_S = 2.0
_FEWEST_SAMPLES_IN_WINDOW = 5

_MOST_FRAMES, _MOST_FRAMES_EACH = 20_000, 100

_TOO_FEW = "Too few marks or counts to fit a model"


class TooFewMarksError(InferenceError):
    """There is not yet enough to fit a model to."""


@dataclass(frozen=True)
class MarkedProcedure:
    key: int
    # Called once for each pass of a fit, so that only one procedure's features are in memory.
    load: Callable[[], Sequence[Features]]
    polyps: tuple[Span, ...]  # as a reviewer marked them
    treatments: tuple[Span, ...]
    polyp_count: int  # as reported; one mark may cover several
    withdrawal: Span | None  # None unless it is known and its score may be compared
    # The same samples by a rival model's encoder, if that is another.
    load_for_rival: Callable[[], Sequence[Features]] | None = None
    # And by the default encoder, if `load` gives another's.
    load_by_default: Callable[[], Sequence[Features]] | None = None
    episodes: tuple[Span, ...] = ()  # the polyps that were found automatically, beside the marked
    spotted_onsets: Sequence[float] | None = None  # as found with no sight of the marks

    @property
    def sightings(self) -> tuple[Span, ...]:
        """When each polyp may be in view."""
        return (*self.polyps, *((start_s - GAP_S, end_s) for start_s, end_s in self.episodes))


def shortfall(placed: Sequence[int]) -> str | None:
    """What a fit still needs, given the number of polyps that are placed in each procedure."""
    polyps = max(_FEWEST_POLYPS - sum(placed), 0)
    procedures = max(_FEWEST_PROCEDURES - len(placed), 0)
    if polyps or procedures:
        return (
            f"{_TOO_FEW}: it needs {_more(polyps, 'polyp')} and "
            f"{_more(procedures, 'procedure')}. A procedure counts if its score is compared, "
            "which takes a known withdrawal, and its polyp count fits the video. So does one in "
            "which every polyp is marked."
        )
    if (spread := _FEWEST_WITH_POLYPS - sum(map(bool, placed))) > 0:
        return f"{_TOO_FEW}: it needs polyps from {_more(spread, 'procedure')}."
    return None


def _more(count: int, thing: str) -> str:
    return f"{count or 'no'} more {thing}{'' if count == 1 else 's'}"


class Samples:
    """One procedure's samples on its own clock. A window is known by the sample that ends it.

    Windows before polyps and the others are held to the same rules, or Q would learn the rules.
    """

    def __init__(self, procedure: MarkedProcedure, parts: Sequence[Features]) -> None:
        self.procedure, self.parts = procedure, parts
        self.by_default = procedure.load_by_default() if procedure.load_by_default else parts
        edges_s = sample_edges_s(parts)
        self.t_s, self._duration_s = edges_s[:-1], edges_s[-1]
        self.counted = np.concatenate([part.counted for part in parts])
        self.counted &= ~not_colon(self.by_default)
        # Q is to foresee a polyp, so it must never be shown one, or an instrument.
        self.free = self.counted & ~self.touching([*procedure.sightings, *procedure.treatments])
        # Wherever else the spotter fired may be a polyp's true first sight, so it gets a gap too.
        # But a reviewer's word stands on the seconds before a mark.
        placed = self.touching([*procedure.polyps, *procedure.episodes])
        fired = may_show_a_polyp(self.by_default, placed)
        gaps = self.touching((edges_s[first] - GAP_S, edges_s[first]) for first, _ in runs(fired))
        gaps &= ~self.touching((start_s - WINDOW_S, start_s) for start_s, _ in procedure.polyps)
        self.free &= ~fired & ~gaps
        free_so_far = np.concatenate([[0], np.cumsum(self.free)])
        first = np.searchsorted(self.t_s, self.t_s - WINDOW_S + 1e-6)
        self._ends = self.free & (free_so_far[1:] - free_so_far[first] >= _FEWEST_SAMPLES_IN_WINDOW)
        if procedure.withdrawal:
            # Polyps are sought on the way out, so Q would learn to tell that from the way in.
            self._ends &= self.touching([procedure.withdrawal])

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
        return [start_s for start_s, _ in self.procedure.sightings]

    def _leading_to(self, start_s: float) -> NDArray[np.bool_]:
        return (self.t_s >= start_s - _LEAD_S) & (self.t_s < start_s)


@dataclass(frozen=True, eq=False)
class Survey:
    """The procedures that can be used, and some frames of each."""

    procedures: list[MarkedProcedure]
    positives: NDArray[np.intp]  # (p,) how many windows lead to a polyp in each
    other_windows: NDArray[np.intp]  # (p,)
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
            samples = Samples(procedure, parts)
        except InferenceError:
            continue
        if samples.counted.any():
            yield index, samples, points


def survey(
    procedures: Sequence[MarkedProcedure], space: QualityModel, rng: np.random.Generator, tick: Tick
) -> Survey:
    """Every procedure gives as many frames, so that a long one does not make its own clusters."""
    quota = min(-(-_MOST_FRAMES // max(len(procedures), 1)), _MOST_FRAMES_EACH)
    usable, positives, frames, moments, other_windows = [], [], [], [], []
    for _, samples, points in stream(procedures, space, tick):
        if samples.free.any():
            chosen = rng.permutation(np.flatnonzero(samples.free))[:quota]
            usable.append(samples.procedure)
            positives.append(len(samples.before_polyps()))
            other_windows.append(len(samples.other_windows()))
            frames.append(points[chosen].astype(np.float32))
            moments.append(samples.t_s[chosen])
    if needed := shortfall([len(procedure.sightings) for procedure in usable]):
        left_out = len(procedures) - len(usable)
        cause = f" Left out for doubtful or unreadable footage: {left_out}." if left_out else ""
        raise TooFewMarksError(needed + cause)
    if 2 * sum(positives) < _FEWEST_POLYPS or np.count_nonzero(positives) < _FEWEST_WITH_POLYPS:
        raise TooFewMarksError(
            f"{_TOO_FEW}: only {sum(positives)} polyps, from "
            f"{np.count_nonzero(positives)} procedures, follow 5 s or more of the withdrawal "
            f"with no polyp in view. It needs {_FEWEST_POLYPS // 2}, from {_FEWEST_WITH_POLYPS}."
        )
    return Survey(
        procedures=usable,
        positives=np.array(positives),
        other_windows=np.array(other_windows),
        points=np.concatenate(frames),
        owner=np.repeat(np.arange(len(usable)), [len(each) for each in moments]),
        t_s=np.concatenate(moments),
    )
