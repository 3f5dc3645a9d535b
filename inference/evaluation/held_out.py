"""Measuring a model of Q on procedures that it was not fitted to.

- `measure_skill`: how well Q tells the windows before polyps from others.
- `score_held_out`: each procedure's score, by the model that was fitted without it.
- `detection_bins`: the chance that a polyp is found, if there is one (Kligvasser et al., Eq. 4).
- `beyond_time`: whether Q predicts detection beyond withdrawal time, once treatment time is out.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth
from scipy.optimize import isotonic_regression
from scipy.special import gammaincinv, stdtrit
from statsmodels.genmod.families import Poisson
from statsmodels.genmod.generalized_linear_model import GLM

from inference.evaluation.intervals import Interval, resamples
from inference.heads.episodes import Span
from inference.quality.fitting import CrossFit, HeldOutWindows
from inference.quality.marked import WINDOW_S, Samples, Survey, Tick, stream
from inference.quality.model import DetectionCurve, QualityModel
from inference.quality.score import score_procedure
from inference.quality.timeline import build_timeline
from inference.quality.withdrawal import Withdrawal, WithdrawalSource

_Weights = NDArray[np.float64]
_Statistic = Callable[[_Weights, _Weights], float]


@dataclass(frozen=True)
class Skill:
    """None where too few procedures have both kinds of window."""

    accuracy: Interval | None  # at Q = 0.5, with both kinds of window weighing the same
    auc: Interval | None
    auc_in_withdrawal: Interval | None  # lower, if Q has learned the phase
    auc_in_same_procedures: Interval | None  # lower, if it has learned the patient or the room


def measure_skill(windows: HeldOutWindows, q: NDArray[np.float64], seed: int) -> Skill:
    owner, positives = windows.owner, windows.positive.astype(np.float64)
    negatives = 1 - positives

    def accuracy(positives: _Weights, negatives: _Weights) -> float:
        high = q > 0.5
        return float(np.average(high, weights=positives) + np.average(~high, weights=negatives)) / 2

    def estimate(
        statistic: _Statistic, positives: _Weights, negatives: _Weights
    ) -> Interval | None:
        procedures = min(len(np.unique(owner[side > 0])) for side in (positives, negatives))
        if procedures < 3:
            return None
        drawn = ((positives * times, negatives * times) for times in resamples(owner, seed))
        values = [statistic(*sides) for sides in drawn if all(side.any() for side in sides)]
        value, half = (
            statistic(positives, negatives),
            _half_interval(float(np.std(values)), procedures),
        )
        # Resampling sees no doubt if every polyp was foreseen. By the rule of three, 3 in n
        # might not be, and polyps carry half the weight.
        half = max(half, 1.5 / int(np.count_nonzero(positives)))
        return Interval(value, max(value - half, 0.0), min(value + half, 1.0))

    auc = auc_of(q)
    as_its_polyps = np.bincount(owner, positives) / np.maximum(np.bincount(owner, negatives), 1)
    return Skill(
        accuracy=estimate(accuracy, positives, negatives),
        auc=estimate(auc, positives, negatives),
        auc_in_withdrawal=estimate(
            auc, positives * windows.in_withdrawal, negatives * windows.in_withdrawal
        ),
        auc_in_same_procedures=estimate(auc, positives, negatives * as_its_polyps[owner]),
    )


def auc_of(q: NDArray[np.float64]) -> _Statistic:
    """The chance that a positive outranks a negative, as a function of their weights."""
    values, rank = np.unique(q, return_inverse=True)

    def auc(positives: _Weights, negatives: _Weights) -> float:
        level = np.bincount(rank, negatives, len(values))
        beaten = (np.cumsum(level) - level / 2)[rank]
        return float(positives @ beaten / (positives.sum() * negatives.sum()))

    return auc


def _half_interval(standard_error: float, procedures: int) -> float:
    """Half of a 95% interval around a cross-validated figure.

    Each fold is both learned from and tested on, so a chance likeness between two folds counts
    twice. Where there is nothing to learn that doubles the variance, unseen by resampling.
    """
    return float(stdtrit(procedures - 1, 0.975)) * math.sqrt(2) * standard_error


_FAMILIAR_MARGIN = 1.1
# Embeddings have unit length. Without a floor, very uniform footage would make all else strange.
_ALWAYS_FAMILIAR = 0.3


@dataclass(frozen=True)
class HeldOutScore:
    key: int
    fold: int
    polyps: int
    polyp_min: float  # with a polyp in view
    withdrawal_min: float
    inspection_min: float  # the withdrawal, less polyps and treatment
    q_offline: float
    inspection_q_offline: float
    mean_q: float
    # Mean Q of the footage on which no polyp can have left a trace. None if there is none.
    searching_q: float | None


def score_held_out(found: Survey, fit: CrossFit, tick: Tick) -> tuple[list[HeldOutScore], float]:
    """The scores of procedures with a known withdrawal, and the model's `familiar_within`."""
    scores, distances = [], []
    for index, samples, points in stream(found.procedures, fit.model, tick):
        fold = int(fit.fold[index])
        model = fit.without_fold[fold]
        distances.append(np.quantile(model.distances(points)[samples.counted], [0.5, 0.9]))
        if span := samples.procedure.withdrawal:
            scores.append(_score(samples, span, model, fold, model.assign_points(points)))
    # Beyond nearly every procedure, and beyond the looser views that any procedure has a few of.
    typical, loose = np.transpose(distances)
    limit = max(_FAMILIAR_MARGIN * np.quantile(typical, 0.99), np.median(loose), _ALWAYS_FAMILIAR)
    return scores, float(limit)


def _score(
    samples: Samples, span: Span, model: QualityModel, fold: int, assignment: NDArray[np.float64]
) -> HeldOutScore:
    procedure = samples.procedure
    polyps = [*procedure.polyps, *procedure.episodes]
    marks = [*polyps, *procedure.treatments]
    withdrawal = Withdrawal(*span, WithdrawalSource.MARK)
    timeline = build_timeline(samples.parts, model, by_default=samples.by_default)
    score = score_procedure(timeline, withdrawal, polyps_and_treatments=marks)
    assert score.inspection_q_offline is not None
    # Q was taught to rise before a polyp, and Q(t) remembers an instrument for a window's length.
    # Either would tie mean Q to the polyp count in a unit where everyone inspects alike.
    in_view = [*procedure.sightings, *procedure.treatments]
    traces = [(start_s - WINDOW_S, end_s + WINDOW_S) for start_s, end_s in in_view]
    searching = samples.counted & ~samples.touching(traces)
    q = np.where(timeline.parked, 0, model.q(samples.windows(assignment, searching)))
    q = q[searching & samples.touching([span])]
    return HeldOutScore(
        key=procedure.key,
        fold=fold,
        polyps=procedure.polyp_count,
        polyp_min=_covered_s(polyps, (0.0, timeline.duration_s)) / 60,
        withdrawal_min=withdrawal.duration_s / 60,
        inspection_min=(withdrawal.duration_s - _covered_s(marks, span)) / 60,
        q_offline=score.q_offline,
        inspection_q_offline=score.inspection_q_offline,
        mean_q=score.mean_q,
        searching_q=float(q.mean()) if q.size else None,
    )


def _covered_s(marks: Iterable[Span], within: Span) -> float:
    """Marks may overlap."""
    covered_s, (reached_s, last_s) = 0.0, within
    for start_s, end_s in sorted(marks):
        covered_s += max(min(end_s, last_s) - max(start_s, reached_s), 0.0)
        reached_s = max(reached_s, end_s)
    return covered_s


# Assumed, not measured: the middle of the range that the paper takes from the literature.
SENSITIVITY = 0.775

_DETECTION_BINS = 10
_FEWEST_RANDOM_IN_BIN = 5


@dataclass(frozen=True)
class DetectionBin:
    q: float  # the mean of its random windows
    before_polyps: int
    random: int
    chance: Interval


def detection_bins(windows: HeldOutWindows, seed: int) -> list[DetectionBin]:
    """P(Q|D) / P(Q) times the sensitivity, capped at 1, in equal steps over the range of Q."""
    q, positive = windows.q, windows.positive
    edges = np.linspace(q.min(), q.max(), _DETECTION_BINS + 1)
    place = np.searchsorted(edges[1:-1], q, side="right")

    def counts(times: _Weights) -> tuple[_Weights, _Weights]:
        sides = (times * positive, times * ~positive)
        found, random = (np.bincount(place, side, _DETECTION_BINS).astype(float) for side in sides)
        return found, random

    def chances(found: _Weights, random: _Weights, polyps: float) -> NDArray[np.float64]:
        # A bin that holds polyps and nothing else is at the cap; one that is empty is unknown.
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(np.minimum(SENSITIVITY * found / polyps * random.sum() / random, 1))

    found, random = counts(np.ones(len(q)))
    kept = np.flatnonzero(random >= min(_FEWEST_RANDOM_IN_BIN, random.max()))
    drawn = [chances(a, b, a.sum()) for a, b in map(counts, resamples(windows.owner, seed))]
    low, high = np.nanquantile(np.array(drawn)[:, kept], [0.025, 0.975], axis=0)
    # Resampling cannot find a polyp in a bin that has none, so Poisson's limits are the least.
    least = np.where(found > 0, gammaincinv(np.maximum(found, 1), 0.025), 0)
    low = np.minimum(low, chances(least, random, found.sum())[kept])
    high = np.maximum(high, chances(gammaincinv(found + 1, 0.975), random, found.sum())[kept])
    value = chances(found, random, found.sum())
    return [
        DetectionBin(
            q=float(q[~positive & (place == number)].mean()),
            before_polyps=int(found[number]),
            random=int(random[number]),
            chance=Interval(float(value[number]), float(low[index]), float(high[index])),
        )
        for index, number in enumerate(kept)
    ]


def detection_curve(windows: HeldOutWindows, bins: list[DetectionBin]) -> DetectionCurve:
    """The bins pooled wherever they would fall, so that a timeline does not follow their noise."""
    polyps_a_window = windows.positive.sum() / (~windows.positive).sum()
    # One more polyp on each side, or a bin that happens to have none would claim a chance of 0.
    found = np.array([each.before_polyps + 1 for each in bins])
    expected = np.array([each.random * polyps_a_window + 1 for each in bins])
    pooled = isotonic_regression(SENSITIVITY * found / expected, weights=expected).x
    return DetectionCurve(tuple(each.q for each in bins), tuple(np.minimum(pooled, 1).tolist()))


_FEWEST_PROCEDURES, _FEWEST_WITH_POLYPS = 50, 15
# "No" is a claim too: it takes an interval that rules out an effect of this size.
_RATIO_THAT_MATTERS = 1.2
_NO_SPREAD = 1e-6
_LARGEST_LOG_RATIO = 20.0


@dataclass(frozen=True)
class BeyondTime:
    answer: Literal["yes", "no", "too_few"]
    procedures: int
    q_step: float | None = None  # one standard deviation of mean Q, at equal inspection time
    ratio: Interval | None = None  # how many times as many polyps go with that step


def beyond_time(scores: Sequence[HeldOutScore]) -> BeyondTime:
    """A Poisson regression of each procedure's polyps on its held-out Q and its inspection time.

    Q_offline is mean Q times minutes, so it adds something to a stopwatch only if mean Q does.
    """
    usable = [each for each in scores if each.searching_q is not None and each.inspection_min > 0]
    polyps = np.array([each.polyps for each in usable])
    if len(usable) < _FEWEST_PROCEDURES or np.count_nonzero(polyps) < _FEWEST_WITH_POLYPS:
        return BeyondTime("too_few", len(usable))
    time = _allowed_for(usable)
    q = np.array([each.searching_q for each in usable], float)
    q -= time @ (time.T @ q)
    step = float(q.std())
    if step < _NO_SPREAD or not polyps.std():
        return BeyondTime("no", len(usable))

    # The sandwich estimate is what resampling procedures comes to. Polyps cluster in patients,
    # which Poisson's own errors would miss.
    fitted = GLM(polyps, np.column_stack([q / step, time]), Poisson()).fit(cov_type="HC0")
    slope, half = (
        float(fitted.params[0]),
        _half_interval(float(fitted.bse[0]), len(usable) - time.shape[1]),
    )
    if not (fitted.converged and abs(slope) + half < _LARGEST_LOG_RATIO):
        return BeyondTime("too_few", len(usable))
    ratio = Interval(math.exp(slope), math.exp(slope - half), math.exp(slope + half))
    if ratio.low > 1:
        return BeyondTime("yes", len(usable), step, ratio)
    answer: Literal["no", "too_few"] = "no" if ratio.high < _RATIO_THAT_MATTERS else "too_few"
    return BeyondTime(answer, len(usable), step, ratio)


def _allowed_for(scores: Sequence[HeldOutScore]) -> NDArray[np.float64]:
    """Orthonormal columns that span a curve in log time, and a level for each fold's own model."""
    log_time = np.log([each.inspection_min for each in scores])
    log_time -= log_time.mean()
    fold = np.array([each.fold for each in scores])
    return np.asarray(
        orth(np.column_stack([fold[:, None] == np.unique(fold), log_time, log_time**2]))
    )
