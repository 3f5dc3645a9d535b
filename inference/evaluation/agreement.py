"""How the polyp onsets that were found automatically agree with those that reviewers marked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from inference.evaluation.intervals import Interval, resamples
from inference.heads.episodes import Span

CLOSE_S = 5.0
# An onset within a mark, or this near to its start, is taken to be the same polyp's.
_SAME_POLYP_S = 20.0
_TAIL = 0.025


@dataclass(frozen=True)
class OnsetAgreement:
    procedures: int  # with a marked polyp, or an automatic one
    unanswered: int  # of those, where the machine gave no onsets. They enter nothing below
    marked: int
    automatic: int
    paired: int
    same_polyp: Interval | None  # the share of the marked polyps that are paired
    close: Interval | None  # the share of them with an onset within CLOSE_S
    lag_s: Interval | None  # the pairs' median; positive if the machine is late. It takes 6 pairs


def pair_onsets(marked: Sequence[Span], automatic: Sequence[float]) -> list[tuple[int, int]]:
    """Indices into each, one to one: as many pairs as can be, and then as close as can be."""
    starts_s, ends_s = np.reshape(marked, (-1, 2, 1)).swapaxes(0, 1)
    lags_s = np.asarray(automatic) - starts_s
    fits = (lags_s >= -_SAME_POLYP_S) & (lags_s <= np.maximum(ends_s - starts_s, _SAME_POLYP_S))
    rows, columns = scipy.optimize.linear_sum_assignment(np.where(fits, lags_s**2, 1e12))
    return [(int(a), int(b)) for a, b in zip(rows, columns, strict=True) if fits[a, b]]


def onset_agreement(
    procedures: Iterable[tuple[Sequence[Span], Sequence[float] | None]],
) -> OnsetAgreement:
    """Each procedure is its polyp marks, and the onsets that were found without sight of them."""
    compared = [(marked, automatic) for marked, automatic in procedures if marked or automatic]
    answered = [(marked, automatic) for marked, automatic in compared if automatic is not None]
    owners, lags = [], []
    for index, (marked, automatic) in enumerate(answered):
        pairs = dict(pair_onsets(marked, automatic))
        for number, (start_s, _) in enumerate(marked):
            owners.append(index)
            lags.append(automatic[pairs[number]] - start_s if number in pairs else np.inf)
    owner, lags_s = np.array(owners, np.intp), np.array(lags, np.float64)
    paired = np.isfinite(lags_s)
    return OnsetAgreement(
        procedures=len(compared),
        unanswered=len(compared) - len(answered),
        marked=len(owner),
        automatic=sum(len(automatic) for _, automatic in answered),
        paired=int(paired.sum()),
        same_polyp=_share(paired, owner),
        close=_share(np.abs(lags_s) <= CLOSE_S, owner),
        lag_s=_median(lags_s[paired], owner[paired]),
    )


def _share(hits: NDArray[np.bool_], owner: NDArray[np.intp]) -> Interval | None:
    """Wilson's interval, widened wherever resampling finds that a procedure's polyps go alike."""
    if not hits.size:
        return None
    wilson = scipy.stats.binomtest(int(hits.sum()), hits.size).proportion_ci(method="wilson")
    drawn = [np.average(hits, weights=times) for times in resamples(owner, 0)]
    return _widest(float(hits.mean()), wilson.low, wilson.high, drawn)


def _median(values: NDArray[np.float64], owner: NDArray[np.intp]) -> Interval | None:
    """The interval between two order statistics, widened in the same way."""
    rank = int(scipy.stats.binom.ppf(_TAIL, values.size, 0.5))
    if rank < 1:
        return None
    ordered = np.sort(values)
    drawn = [np.median(values.repeat(times.astype(int))) for times in resamples(owner, 0)]
    return _widest(float(np.median(values)), ordered[rank - 1], ordered[-rank], drawn)


def _widest(value: float, low: float, high: float, drawn: Sequence[np.floating]) -> Interval:
    lowest, highest = np.quantile(drawn, [_TAIL, 1 - _TAIL])
    return Interval(value, float(min(low, lowest)), float(max(high, highest)))
