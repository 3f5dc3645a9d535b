"""Fitting a model of Q: cluster centres, and a linear layer on the assignments to them.

Kligvasser et al., sections 2.2 and 2.3. A unit with 30 polyps cannot spare a test set. So every
procedure is scored by a model, centres and all, that was fitted without it, and the model that is
kept is fitted to every procedure.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from inference.errors import InferenceError, ModelError
from inference.quality.marked import Samples, Survey, Tick, stream
from inference.quality.model import QualityModel, soft_assign

FOLDS = 5

_CLUSTERS = 10
# The paper draws one random window for each polyp. Here there are more, which together weigh
# the same: the same fit on average, without the luck of the draw.
_RANDOM_FOR_EACH_POLYP, _FEWEST_RANDOM, _MOST_RANDOM = 20, 2_000, 60_000
# The penalty is a prior of this spread on each weight, so it fades as polyps add up.
_WEIGHT_SPREAD = 3.0

_RESTARTS = 10  # of k-means
_MAX_STEPS = 10_000  # of the linear layer's solver


@dataclass(frozen=True, eq=False)
class HeldOutWindows:
    owner: NDArray[np.intp]  # (n,) an index into the survey's procedures
    positive: NDArray[np.bool_]  # (n,) whether it leads to a polyp
    in_withdrawal: NDArray[np.bool_]  # (n,) true of all but those whose withdrawal is unknown
    q: NDArray[np.float64]  # (n,) by the model that was fitted without its procedure
    rival_q: NDArray[np.float64] | None


@dataclass(frozen=True, eq=False)
class CrossFit:
    model: QualityModel
    fold: NDArray[np.intp]  # (p,) of each procedure
    without_fold: list[QualityModel]
    windows: HeldOutWindows


def cross_fit(
    found: Survey, space: QualityModel, rival: QualityModel | None, seed: int, tick: Tick
) -> CrossFit:
    """`space` gives the encoder, cues and alpha. `rival` is only scored, on the same windows."""
    rng = np.random.default_rng([seed, 1])
    fold = deal_folds(found.positives, rng)
    # No procedure is in fold number FOLDS, so the last set of centres is fitted to them all.
    centres = []
    for left_out in range(FOLDS + 1):
        tick()
        frames = found.points[fold[found.owner] != left_out]
        count = min(_CLUSTERS, len({frame.tobytes() for frame in frames}))
        centres.append(fit_centres(frames, max(count, 2), seed=seed))

    timed = np.array([bool(each.withdrawal) for each in found.procedures])
    drawn = _shares_to_draw(found, timed)
    labels, rival_q = [], []
    means: list[list[NDArray[np.float64]]] = [[] for _ in centres]
    for index, samples, points in stream(found.procedures, space, tick):
        before, others = samples.before_polyps(), samples.other_windows()
        others = others[rng.random(len(others)) < drawn[index]]
        ends = np.concatenate([before, others])
        for kept, own in zip(means, centres, strict=True):
            kept.append(samples.windows(soft_assign(points, own, space.alpha), samples.free)[ends])
        if rival and (rivals := _assigned_by(rival, samples)) is not None:
            rival_q.append(rival.q(samples.windows(rivals, samples.free)[ends]))
        else:
            rival = None  # On fewer windows, its figures could not stand beside the model's.
        leads = np.arange(len(ends)) < len(before)
        labels.append(np.stack(np.broadcast_arrays(index, leads)))
    owner, leads = np.concatenate(labels, axis=1)
    positive = leads.astype(bool)

    models, q = [], np.empty(len(owner))
    for left_out, (own, kept) in enumerate(zip(centres, means, strict=True)):
        windows, held = np.concatenate(kept), fold[owner] == left_out
        penalty = 1 / (_WEIGHT_SPREAD**2 * 2 * max(positive[~held].sum(), 1))
        weights, bias = fit_linear_layer(windows[~held], positive[~held], penalty=penalty)
        names = tuple(f"View {number + 1}" for number in range(len(own)))
        models.append(replace(space, centres=own, cluster_names=names, weights=weights, bias=bias))
        q[held] = models[-1].q(windows[held])
    rivals_q = np.concatenate(rival_q) if rival else None
    held_out = HeldOutWindows(owner, positive, timed[owner], q, rivals_q)
    return CrossFit(models[FOLDS], fold, models[:FOLDS], held_out)


def _shares_to_draw(found: Survey, timed: NDArray[np.bool_]) -> NDArray[np.float64]:
    """(p,) of each procedure's other windows.

    A procedure with no known withdrawal brings its insertion along, and may be here only because
    it has no polyp to place. So those give random windows in proportion to their polyps.
    """
    polyps = found.positives.sum()
    wanted = np.clip(_RANDOM_FOR_EACH_POLYP * polyps, _FEWEST_RANDOM, _MOST_RANDOM)
    due = wanted * np.bincount(timed, found.positives) / polyps
    shares = due / np.maximum(np.bincount(timed, found.other_windows), 1)
    return np.asarray(shares[timed.astype(int)])


def fit_centres(points: NDArray[np.floating], count: int, *, seed: int) -> NDArray[np.float64]:
    """K-means: (n, d) points give (count, d) centres, that of the largest cluster first."""
    too_few = ModelError(f"There are too few different pictures to make {count} clusters.")
    if len(points) < count:
        raise too_few
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = KMeans(count, n_init=_RESTARTS, random_state=seed).fit(points)
    sizes = np.bincount(found.labels_, minlength=count)
    if not sizes.all():
        raise too_few
    centres: NDArray[np.float64] = found.cluster_centers_.astype(np.float64)
    return centres[np.argsort(-sizes, kind="stable")]


def fit_linear_layer(
    assignment: NDArray[np.float64], positive: NDArray[np.bool_], *, penalty: float = 1e-3
) -> tuple[NDArray[np.float64], float]:
    """The (k,) weights and the bias that best tell (n,) labels from (n, k) assignments.

    They minimise the mean cross-entropy, with both classes weighted alike, plus `penalty` / 2 times
    the squared weights. That is solved to convergence: a fixed number of epochs leaves Q near 0.5
    on a small data set, and without the penalty separable data would have no solution.
    """
    if positive.all() or not positive.any():
        raise ModelError("Fitting needs both positive and negative examples.")
    layer = LogisticRegression(
        C=1 / (penalty * len(positive)), class_weight="balanced", tol=1e-9, max_iter=_MAX_STEPS
    ).fit(assignment, positive)
    if layer.n_iter_.max() >= _MAX_STEPS:
        raise ModelError("The linear layer did not converge. Fit it again with a larger penalty.")
    return layer.coef_[0].astype(np.float64), float(layer.intercept_[0])


def deal_folds(positives: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
    """Like cards, those with most polyps first, so that the folds are alike in polyps."""
    shuffled = rng.permutation(len(positives))
    order = shuffled[np.argsort(-positives[shuffled], kind="stable")]
    return np.argsort(order) % FOLDS


def _assigned_by(rival: QualityModel, samples: Samples) -> NDArray[np.float64] | None:
    load = samples.procedure.load_for_rival
    try:
        parts = load() if load else samples.parts
    except InferenceError:
        return None
    if any(part.encoder != rival.encoder for part in parts):
        return None
    return np.concatenate([rival.assign(part.embedding, part.cues) for part in parts])
