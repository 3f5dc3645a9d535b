"""Finding a withdrawal's start and end, learned from a unit's confirmed withdrawals.

A recording runs outside, insertion, withdrawal, outside, so timing it is a choice of boundaries.

1. Looks are linear discriminants between the phases, learned from running sums.
2. By the looks, each sample votes on its phase.
3. Each candidate for a boundary gets a row of evidence from all the votes. A softmax over the rows
   gives its probability: a conditional random field whose few weights are learned.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from inference.encoder_id import EncoderId
from inference.errors import RefusedInputError
from inference.features import Features
from inference.heads.probes import CECUM_PROBE, Joined, join_parts, load_probe, sums_around
from inference.storage import load_head

_Column = NDArray[np.float64]
_Weights = NDArray[np.float64]

FEWEST_TIMING_EXAMPLES = 20

_FOLDS = 5
# The boundaries have some twenty weights, which more procedures than this would not improve.
_MOST_FOR_BOUNDARIES = 150
# Every procedure is also shown with its beginning cut off, at this weight.
_CUT_WEIGHT = 0.2
_SHORTEST_INSERTION_S = 30

_INSERTION, _WITHDRAWAL, _AFTER, _TURN, _INSIDE = range(5)
# Each look scores 1 at the mean of its first group and -1 at that of its second.
_CONTRASTS = ((_WITHDRAWAL, _INSERTION), (_WITHDRAWAL, _AFTER), (_TURN, _INSIDE))
# The samples this near the start of the withdrawal show the cecum as this unit records it.
_TURN_RADIUS = 10
# Added to every variance, as a share of their mean: the samples of a procedure are far from
# independent, so there are fewer of them than it seems.
_SHRINKAGE = 0.3
_FEWEST_SAMPLES_IN_A_PHASE = 10

# Seconds around a candidate start. Units differ in whether they mark on arriving or on leaving.
_WINDOWS = tuple(pairwise((-60, -20, -5, 0, 5, 20, 60)))
_START_TERMS, _END_TERMS = 5 + 2 * len(_WINDOWS), 6

# No single odd picture may outvote its neighbours.
_STRONGEST_VOTE = 2.0
_VOTES_PER_UNIT = 10.0
# A lesson keeps every candidate this near the confirmed one, and about this many others.
_KEPT_NEAR, _KEPT_ELSEWHERE = 15, 150
_PENALTY = 0.02
_MAX_STEPS = 100


@dataclass(frozen=True)
class TimingExample:
    load: Callable[[], Sequence[Features]]  # called up to three times, and never kept
    start_s: float
    end_s: float


@dataclass(frozen=True, eq=False)
class TimingModel:
    encoder: EncoderId
    procedures: int
    # The errors say little about finding the cecum unless many recordings showed an insertion.
    procedures_with_insertion: int
    # Of the larger of the start's and the end's error, on procedures that were held out.
    median_error_s: float
    p90_error_s: float
    looks: _Weights  # (4, d + 1), with a copy of the cecum probe as the last
    start_weights: _Weights
    end_weights: _Weights

    def __post_init__(self) -> None:
        shapes = (self.looks.shape[:-1], self.start_weights.shape, self.end_weights.shape)
        if shapes != ((4,), (_START_TERMS,), (_END_TERMS,)):
            raise ValueError("The weights have the wrong shape.")

    def estimate(self, parts: Sequence[Features]) -> tuple[float, float] | None:
        """The withdrawal's start and end; None without a moving picture from inside the body."""
        if not parts or not (samples := join_parts(parts, self.encoder)).counted.any():
            return None
        return _estimate(samples, self.looks, self.start_weights, self.end_weights)


def fit_timing(
    examples: Iterable[TimingExample],
    *,
    seed: int = 0,
    on_progress: Callable[[float, float | None], None] | None = None,
) -> TimingModel:
    """Fit on all the examples, and measure by cross-validation over whole procedures.

    One procedure is in memory at a time. One whose withdrawal shows no moving picture from inside
    the body is left out. `on_progress(done, total)` may raise to stop the fit.
    """
    given = list(examples)
    _require_enough(len(given))
    rng = np.random.default_rng(seed)
    total, done = 2 * len(given) + min(len(given), _MOST_FOR_BOUNDARIES), 0

    def advance(steps: int = 1) -> None:
        nonlocal done
        done += steps
        if on_progress:
            on_progress(done, total)

    shuffled = [given[index] for index in rng.permutation(len(given))]
    encoder, confirmed, sums = _sum_phases(shuffled, advance)
    looks = _looks_without_folds(sums, encoder)

    # The boundaries learn how far to trust looks that were fitted without the procedure at hand.
    # The key is the fold that is held out of everything, or None for the final model.
    lessons: dict[int | None, tuple[list[_Lesson], list[_Lesson]]]
    lessons = {held_out: ([], []) for held_out in (None, *range(_FOLDS))}
    for each in confirmed[:_MOST_FOR_BOUNDARIES]:
        samples = join_parts(each.example.load(), encoder)
        for held_out, (starts, ends) in lessons.items():
            if held_out != each.fold:
                votes = _cast_votes(samples, looks[frozenset({held_out, each.fold} - {None})])
                starts += _start_lessons(votes, each)
                evidence = _end_evidence(votes, each.entry)
                ends.append(_make_lesson(evidence, each.end - 1 - each.entry))
        advance()
    weights = {
        held_out: (_fit_boundary(starts), _fit_boundary(ends))
        for held_out, (starts, ends) in lessons.items()
    }

    errors_s = []
    for each in confirmed:
        samples = join_parts(each.example.load(), encoder)
        start_s, end_s = _estimate(samples, looks[frozenset({each.fold})], *weights[each.fold])
        marked_end_s = min(each.example.end_s, float(samples.edges_s[-1]))
        errors_s.append(max(abs(start_s - each.example.start_s), abs(end_s - marked_end_s)))
        advance()
    advance(total - done)
    return TimingModel(
        encoder=encoder,
        procedures=len(confirmed),
        procedures_with_insertion=sum(
            each.start - each.entry >= _SHORTEST_INSERTION_S for each in confirmed
        ),
        median_error_s=float(np.median(errors_s)),
        p90_error_s=float(np.quantile(errors_s, 0.9, method="higher")),
        looks=looks[frozenset()],
        start_weights=weights[None][0],
        end_weights=weights[None][1],
    )


def load_timing(folder: Path) -> TimingModel:
    return load_head(TimingModel, folder)


def _require_enough(count: int) -> None:
    if count < FEWEST_TIMING_EXAMPLES:
        raise RefusedInputError(
            f"Learning the timing needs {FEWEST_TIMING_EXAMPLES} procedures with a confirmed "
            f"withdrawal that shows the colon. Confirm {FEWEST_TIMING_EXAMPLES - count} more."
        )


def _estimate(
    samples: Joined, looks: _Weights, start_weights: _Weights, end_weights: _Weights
) -> tuple[float, float]:
    votes, entry = _cast_votes(samples, looks), _entry(samples)
    end = entry + 1 + _median_row(_end_evidence(votes, entry), end_weights)
    start = entry + _median_row(_start_evidence(votes, entry, end), start_weights)
    return float(samples.edges_s[start]), float(samples.edges_s[end])


def _entry(samples: Joined) -> int:
    """Nobody marks where the first outside ends, so that is left to the in-body head."""
    return int(samples.in_body.argmax())


@dataclass(frozen=True)
class _Confirmed:
    example: TimingExample
    fold: int
    entry: int
    start: int
    end: int


@dataclass(eq=False)
class _PhaseSums:
    """All that the looks need of any number of procedures."""

    counts: NDArray[np.float64]  # (groups,)
    sums: NDArray[np.float64]  # (groups, d)
    scatter: NDArray[np.float64]  # (d, d) over the samples inside the body

    @classmethod
    def empty(cls, width: int) -> "_PhaseSums":
        groups = _INSIDE + 1
        return cls(np.zeros(groups), np.zeros((groups, width)), np.zeros((width, width)))

    def add(self, samples: Joined, start: int, end: int) -> None:
        """Count a procedure whose withdrawal is the samples from `start` up to `end`."""
        index, counted = np.arange(len(samples.valid)), samples.counted
        members = np.empty((len(self.counts), len(index)), np.float32)
        members[_INSERTION] = counted & (index < start)
        members[_WITHDRAWAL] = counted & (index >= start) & (index < end)
        members[_AFTER] = samples.valid & (index >= end)
        members[_TURN] = counted & (np.abs(index - start) <= _TURN_RADIUS)
        members[_INSIDE] = counted
        self.counts += members.sum(1)
        self.sums += members @ samples.embedding
        inside = samples.embedding[counted]
        self.scatter += inside.T @ inside


def _sum_phases(
    examples: Sequence[TimingExample], advance: Callable[[], None]
) -> tuple[EncoderId, list[_Confirmed], list[_PhaseSums]]:
    encoders: list[EncoderId] = []
    confirmed: list[_Confirmed] = []
    sums: list[_PhaseSums] = []
    for example in examples:
        if parts := example.load():
            encoders = encoders or [parts[0].encoder]
            samples = join_parts(parts, encoders[0])
            middles_s = (samples.edges_s[:-1] + samples.edges_s[1:]) / 2
            start, end = np.searchsorted(middles_s, [example.start_s, example.end_s]).tolist()
            if samples.counted[start:end].any():
                fold, entry = len(confirmed) % _FOLDS, _entry(samples)
                if fold == len(sums):
                    sums.append(_PhaseSums.empty(samples.embedding.shape[1]))
                sums[fold].add(samples, start, end)
                confirmed.append(_Confirmed(example, fold, entry, max(start, entry), end))
        advance()
    _require_enough(len(confirmed))
    return encoders[0], confirmed, sums


def _looks_without_folds(
    sums: Sequence[_PhaseSums], encoder: EncoderId
) -> dict[frozenset[int | None], _Weights]:
    """The looks for every way of leaving out up to two folds."""
    probe = load_probe(CECUM_PROBE)
    cecum = np.zeros(len(sums[0].scatter) + 1)
    if probe.encoder == encoder:
        cecum = np.append(probe.weights, probe.bias)
    return {
        frozenset(left_out): np.vstack(
            [_fit_looks([t for fold, t in enumerate(sums) if fold not in left_out]), cecum]
        )
        for count in range(3)
        for left_out in combinations(range(_FOLDS), count)
    }


def _fit_looks(sums: Sequence[_PhaseSums]) -> NDArray[np.float64]:
    """(3, d + 1) weights and a bias: withdrawal, not insertion; not yet over; at the turn.

    A look is all zeros if one of its groups was hardly seen.
    """
    counts = np.sum([each.counts for each in sums], axis=0)
    means = np.sum([each.sums for each in sums], axis=0) / np.maximum(counts, 1)[:, None]
    covariance = np.sum([each.scatter for each in sums], axis=0) / counts[_INSIDE]
    covariance -= np.outer(means[_INSIDE], means[_INSIDE])
    width = len(covariance)
    covariance += (_SHRINKAGE * np.trace(covariance) / width + 1e-6) * np.eye(width)
    gaps = np.array([means[one] - means[other] for one, other in _CONTRASTS])
    directions = np.linalg.solve(covariance, gaps.T).T
    looks = np.zeros((len(_CONTRASTS), width + 1))
    for look, direction, gap, pair in zip(looks, directions, gaps, _CONTRASTS, strict=True):
        if counts[list(pair)].min() >= _FEWEST_SAMPLES_IN_A_PHASE and direction @ gap > 1e-9:
            look[:-1] = 2 * direction / (direction @ gap)
            look[-1] = -look[:-1] @ means[list(pair)].mean(0)
    return looks


@dataclass(frozen=True, eq=False)
class _Votes:
    """What each sample says, (n,) each; 0 where it has nothing to say."""

    withdrawing: _Column  # against inserting
    unfinished: _Column  # against after the withdrawal
    turning: _Column  # 0 to 1
    cecum: _Column  # 0 to 1
    in_body: NDArray[np.bool_]
    counted: NDArray[np.bool_]


def _cast_votes(samples: Joined, looks: NDArray[np.float64]) -> _Votes:
    """`looks` is (4, d + 1): the three of `_fit_looks`, then the cecum probe."""
    scores = (samples.embedding @ looks[:, :-1].T.astype(np.float32) + looks[:, -1]).T
    withdrawing, unfinished, turning = np.clip(scores[:3], -_STRONGEST_VOTE, _STRONGEST_VOTE)
    counted = samples.counted
    return _Votes(
        withdrawing=withdrawing * counted,
        unfinished=unfinished * samples.valid,
        turning=np.clip(turning, 0, 1) * counted,
        cecum=(0.5 + 0.5 * np.tanh(0.5 * scores[3])) * counted,
        in_body=samples.in_body,
        counted=counted,
    )


def _start_evidence(votes: _Votes, first: int, end: int) -> NDArray[np.float64]:
    """(end - first, _START_TERMS): row i is for a withdrawal from sample first + i up to `end`."""
    span = slice(first, end)
    withdrawing, counted = votes.withdrawing[span], votes.counted[span]
    # One patient's colon may look more like a withdrawal throughout than another's.
    relative = (withdrawing - withdrawing.sum() / max(counted.sum(), 1)) * counted
    position = np.arange(end - first) / (end - first)
    columns = [
        *(np.cumsum(each[::-1])[::-1] / _VOTES_PER_UNIT for each in (withdrawing, relative)),
        position == 0,
        4 * position,
        16 * position * (1 - position),
    ]
    for landmark in (votes.turning[span], votes.cecum[span]):
        columns += [4 * sums_around(landmark, a, b) / (b - a) for a, b in _WINDOWS]
    return np.column_stack(columns)


def _end_evidence(votes: _Votes, first: int) -> NDArray[np.float64]:
    """(n - first, _END_TERMS): row i is for a withdrawal whose last sample is first + i."""
    in_body = votes.in_body[first:]
    after_exit = np.arange(len(in_body)) - np.flatnonzero(in_body)[-1]
    return np.column_stack(
        [
            np.cumsum(votes.unfinished[first:]) / _VOTES_PER_UNIT,
            np.cumsum(in_body) / _VOTES_PER_UNIT,
            np.cumsum(~in_body) / _VOTES_PER_UNIT,
            np.log1p(np.maximum(after_exit, 0)),
            np.log1p(np.maximum(-after_exit, 0)),
            after_exit == after_exit[-1],
        ]
    )


def _median_row(evidence: NDArray[np.float64], weights: NDArray[np.float64]) -> int:
    """The median row, which has the least expected absolute error."""
    scores = evidence @ weights
    mass = np.cumsum(np.exp(scores - scores.max()))
    return int(np.searchsorted(mass, mass[-1] / 2))


@dataclass(frozen=True, eq=False)
class _Lesson:
    """Some of one boundary's candidates, as differences from the confirmed one."""

    evidence: NDArray[np.float32]  # (m, terms)
    log_count: NDArray[np.float32]  # (m,) of the candidates that each row stands for
    weight: float


def _start_lessons(votes: _Votes, each: _Confirmed) -> list[_Lesson]:
    """The recording as it is, and as if it had been started late, or only at the cecum."""
    firsts = ((each.entry, 1.0), ((each.entry + each.start) // 2, _CUT_WEIGHT))
    return [
        _make_lesson(_start_evidence(votes, first, each.end), each.start - first, weight)
        for first, weight in (*firsts, (each.start, _CUT_WEIGHT))
    ]


def _make_lesson(evidence: NDArray[np.float64], confirmed: int, weight: float = 1.0) -> _Lesson:
    index = np.arange(len(evidence))
    stride = 1 + len(index) // _KEPT_ELSEWHERE
    exact = (np.abs(index - confirmed) <= _KEPT_NEAR) | (index == 0) | (index == index[-1])
    kept = exact | (index % stride == 0)
    differences = (evidence[kept] - evidence[confirmed]).astype(np.float32)
    return _Lesson(differences, np.where(exact, 0, np.log(stride))[kept].astype(np.float32), weight)


def _fit_boundary(lessons: Sequence[_Lesson]) -> NDArray[np.float64]:
    """The (terms,) weights of greatest penalised likelihood."""
    # Here, so that a process that only estimates needs nothing but NumPy.
    from scipy.optimize import minimize

    evidence = np.concatenate([lesson.evidence for lesson in lessons], dtype=np.float64)
    log_count = np.concatenate([lesson.log_count for lesson in lessons])
    sizes = np.array([len(lesson.evidence) for lesson in lessons])
    firsts = np.cumsum(sizes) - sizes
    shares = np.array([lesson.weight for lesson in lessons])
    shares /= shares.sum()
    penalty = _PENALTY / len(lessons)

    def softmax(weights: _Column) -> tuple[_Column, _Column]:
        scores = evidence @ weights + log_count
        log_totals = np.logaddexp.reduceat(scores, firsts)
        return np.exp(scores - log_totals.repeat(sizes)), log_totals

    def loss_and_slope(weights: _Column) -> tuple[float, _Column]:
        chances, log_totals = softmax(weights)
        loss = float(shares @ log_totals + penalty / 2 * weights @ weights)
        return loss, (chances * shares.repeat(sizes)) @ evidence + penalty * weights

    def curvature(weights: _Column) -> NDArray[np.float64]:
        weighted = evidence * softmax(weights)[0][:, None]
        means = np.add.reduceat(weighted, firsts)
        spread = (weighted.T * shares.repeat(sizes)) @ evidence - (means.T * shares) @ means
        return np.asarray(spread + penalty * np.eye(len(weights)))

    found = minimize(
        loss_and_slope,
        np.zeros(evidence.shape[1]),
        jac=True,
        hess=curvature,
        method="trust-exact",
        options={"maxiter": _MAX_STEPS},
    )
    return np.asarray(found.x, np.float64)
