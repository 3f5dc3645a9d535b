"""Footage that a procedure's parts show twice, told by the stored features alone.

Any two views of one colon are alike, and a codec changes a picture as much as a second's motion
does. So pictures are not compared, but how they change from second to second: only the same
footage changes in the same way throughout. What does not move is no evidence either way.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from inference.features import Features, Validity, part_starts_s, runs

_Rows = NDArray[np.float32]  # (n, d) of unit length, or zeros for a sample that does not move
_Times = NDArray[np.float64]

# A parked scope shows, a few seconds later, a picture with a cosine above this.
_PARKED_COSINE, _PARKED_AFTER_S = 0.96, range(3, 11)
_CONTEXT_SAMPLES = 5
_WHITENING_FLOOR = 0.01  # of the whole variance
_FEWEST_SAMPLES = 5
# In standard deviations of the likeness of unrelated samples.
_ALIGNED, _AGREEING, _MOST_FROM_ONE_SAMPLE = 8.0, 1.0, 3.0
_AGREEMENT_SAMPLES = 11
# Copies sampled half a second apart agree poorly while the scope moves fast.
_LONGEST_LAPSE, _LONGEST_LAPSE_AT_AN_END = 30, 8
_MOST_ALIGNMENTS = 24
_ROWS_AT_A_TIME = 512
_MOST_NEW_SAMPLES_IN_A_COPY = 2
_NEAR_S = 2.0


@dataclass(frozen=True, eq=False)
class Copy:
    """For each sample of a part that others show too: which one does, and how much later."""

    originals: NDArray[np.intp]
    lags_s: _Times

    def locate(self, offset_s: float) -> tuple[int, float]:
        sample = min(int(offset_s), len(self.lags_s) - 1)
        return int(self.originals[sample]), offset_s + float(self.lags_s[sample])

    def moment_of(self, original: int, there_s: float) -> float | None:
        """The reverse of `locate`; None if this part does not show that moment."""
        apart_s = np.abs(np.arange(len(self.lags_s)) + self.lags_s - there_s)
        apart_s[self.originals != original] = np.inf
        sample = int(apart_s.argmin())
        return there_s - float(self.lags_s[sample]) if apart_s[sample] <= _NEAR_S else None


def find_copies(parts: Sequence[Features]) -> dict[int, Copy]:
    """The parts, by index, that add nothing to the rest. Of two that are alike, the later one."""
    lags = _all_lags(parts)
    kept = list(range(len(parts)))
    for index in reversed(range(len(parts))):
        rest = [other for other in kept if other != index]
        found = [lags[index, other] for other in rest if (index, other) in lags]
        new = parts[index].counted & np.isnan(found).all(axis=0)
        if found and new.sum() <= _MOST_NEW_SAMPLES_IN_A_COPY:
            kept = rest
    copies = {}
    for index in sorted(set(range(len(parts))) - set(kept)):
        if originals := [other for other in kept if (index, other) in lags]:
            copies[index] = _copy(originals, np.array([lags[index, each] for each in originals]))
    return copies


def shown_before(parts: Sequence[Features]) -> _Times:
    """For each sample on the parts' joint clock, when an earlier part showed it; else NaN."""
    starts_s = part_starts_s(parts)
    earlier_s = [np.full(len(part.t_s), np.nan) for part in parts]
    for (index, other), lags_s in _all_lags(parts).items():
        if other < index:
            shown_s = starts_s[other] + parts[index].t_s + lags_s
            earlier_s[index] = np.fmax(earlier_s[index], shown_s)
    return np.concatenate(earlier_s)


def _copy(originals: list[int], lags_s: _Times) -> Copy:
    """A sample that no original shows goes with its nearest neighbour."""
    shown = np.isfinite(lags_s)
    known = np.flatnonzero(shown.any(axis=0))
    nearest = known[_nearest(known, np.arange(shown.shape[1]))]
    which = shown.argmax(axis=0)[nearest]
    return Copy(np.array(originals)[which], lags_s[which, nearest])


def _nearest(known: NDArray[np.intp], wanted: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.searchsorted((known[:-1] + known[1:]) / 2, wanted)


def _all_lags(parts: Sequence[Features]) -> dict[tuple[int, int], _Times]:
    """For each (part, other) that share footage, how much later the other shows each sample."""
    if len(parts) < 2:
        return {}
    changes, lags = _whitened([*map(_changes, parts, _identical(parts))]), {}
    for later in range(len(parts)):
        for earlier in range(later):
            for index, other in ((later, earlier), (earlier, later)):
                lags_s = _lags(changes[index], changes[other])
                there = np.nan_to_num(parts[index].t_s + lags_s).astype(np.intp)
                lags_s[parts[other].validity.take(there, mode="clip") == Validity.MISSING] = np.nan
                if np.isnan(lags_s).all():
                    break
                lags[index, other] = lags_s
    return lags


def _identical(parts: Sequence[Features]) -> list[NDArray[np.bool_]]:
    """The samples that another part has to the last bit, and their own part only once.

    Even a parked scope's noise never repeats, so these are evidence however little they move.
    """
    rows = [[row.tobytes() for row in part.embedding] for part in parts]
    within = [Counter(each) for each in rows]
    holders = Counter(row for each in within for row in each)
    return [
        np.array([counts[row] == 1 and holders[row] > 1 for row in each])
        for each, counts in zip(rows, within, strict=True)
    ]


def _changes(part: Features, identical: NDArray[np.bool_]) -> _Rows:
    """How each sample differs from those around it."""
    counted = part.counted
    rows = part.embedding.astype(np.float32) * counted[:, None]
    likest = np.zeros(len(rows), np.float32)
    for apart in _PARKED_AFTER_S:
        cosines = np.einsum("nd,nd->n", rows[apart:], rows[:-apart])
        likest[apart:] = np.maximum(likest[apart:], cosines)
        likest[:-apart] = np.maximum(likest[:-apart], cosines)
    moving = counted & (
        identical | (scipy.ndimage.median_filter(likest, _CONTEXT_SAMPLES) < _PARKED_COSINE)
    )
    weights = scipy.ndimage.uniform_filter1d(
        counted.astype(np.float32), _CONTEXT_SAMPLES, mode="constant"
    )
    around = scipy.ndimage.uniform_filter1d(rows, _CONTEXT_SAMPLES, axis=0, mode="constant")
    return _unit((rows - around / np.maximum(weights, 1e-3)[:, None]) * moving[:, None])


def _whitened(changes: list[_Rows]) -> list[_Rows]:
    """Common changes, such as from sharp to blurred, say less than rare ones."""
    pooled = np.concatenate(changes)
    moving = max(int(pooled.any(axis=1).sum()), 1)
    variances, directions = np.linalg.eigh(pooled.T @ pooled / moving)
    scaling = directions / np.sqrt(variances + _WHITENING_FLOOR)
    return [_unit(rows @ scaling) for rows in changes]


def _unit(rows: NDArray[np.floating]) -> _Rows:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 1e-3, lengths, np.inf), np.float32)


def _lags(ours: _Rows, theirs: _Rows) -> _Times:
    """(n,) seconds to add to our sample's time to find it in theirs; NaN if it is not there."""
    # An excerpt can start between two samples.
    phases = {0.0: theirs, 0.5: _unit(theirs[:-1] + theirs[1:])}
    alignments = [
        (strength, shift, phase_s, spread)
        for phase_s, rows in phases.items()
        for strength, shift, spread in _alignments(ours, rows)
    ]
    lags_s = np.full(len(ours), np.nan)
    for _, shift, phase_s, spread in sorted(alignments, reverse=True)[:_MOST_ALIGNMENTS]:
        agreeing = _agreeing(ours, phases[phase_s], shift, spread)
        lags_s[agreeing & np.isnan(lags_s)] = shift + phase_s
    return lags_s


def _alignments(ours: _Rows, theirs: _Rows) -> list[tuple[float, int, float]]:
    """The shifts at which the two change alike: strength, shift, and the spread due to chance."""
    mine, others = np.flatnonzero(ours.any(axis=1)), np.flatnonzero(theirs.any(axis=1))
    if min(len(mine), len(others)) < _FEWEST_SAMPLES:
        return []
    sums, squares, counts = totals = np.zeros((3, len(ours) + len(theirs)))
    for first in range(0, len(mine), _ROWS_AT_A_TIME):
        rows = mine[first : first + _ROWS_AT_A_TIME]
        cosines = (ours[rows] @ theirs[others].T).ravel()
        shifts = (others - rows[:, None] + len(ours)).ravel()
        for total, weights in zip(totals, (cosines, cosines**2, None), strict=True):
            total += np.bincount(shifts, weights, len(total))
    spreads = np.sqrt((squares.sum() - squares) / (counts.sum() - counts) + 1e-6)
    strengths = sums / (spreads * np.sqrt(np.maximum(counts, 1)))
    found = np.flatnonzero((strengths > _ALIGNED) & (counts >= _FEWEST_SAMPLES))
    return [(strengths[at], int(at) - len(ours), spreads[at]) for at in found]


def _agreeing(ours: _Rows, theirs: _Rows, shift: int, spread: float) -> NDArray[np.bool_]:
    """(n,) which of our samples they show at this shift."""
    # One more at each end, as samples seldom fall on the same moment.
    shared = np.arange(max(-shift - 1, 0), min(len(theirs) - shift + 1, len(ours)))
    moving = shared[ours[shared].any(axis=1)]
    cosines = np.einsum("nd,nd->n", ours[moving], theirs.take(moving + shift, 0, mode="clip"))
    evidence = np.clip(cosines / spread, -_MOST_FROM_ONE_SAMPLE, _MOST_FROM_ONE_SAMPLE)
    agrees = scipy.ndimage.uniform_filter1d(evidence, _AGREEMENT_SAMPLES) > _AGREEING
    for start, end in runs(~agrees) if agrees.any() else []:
        at_an_end = start == 0 or end == len(agrees)
        lapse = _LONGEST_LAPSE_AT_AN_END if at_an_end else _LONGEST_LAPSE
        agrees[start:end] = end - start <= lapse
    agreeing = np.zeros(len(ours), bool)
    agreeing[shared] = agrees[_nearest(moving, shared)]
    return agreeing
