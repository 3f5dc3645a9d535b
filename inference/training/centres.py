"""Placing the starter's centres so that they sort views by their kind, whatever the equipment.

K-means puts centres where the pictures are, and pictures differ by equipment as much as by view.
So it only gives the start. The centres then move down the gradient of a loss on the paper's own
soft assignment, which leaves the starter with the same form as any fitted model.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

from inference.quality.fitting import fit_centres
from inference.quality.model import squared_distances

_Array = NDArray[np.float64]

# The loss is the cross-entropy of clear against poor, and these three terms at these weights.
_DISAGREEMENT = 1.2  # the variance of a scene's logit from one equipment to another
_KIND = 0.06  # the cross-entropy of the kind of view, which makes the clusters' names true
_SPREAD = 0.004  # half the centres' squared distances from the mean, which keeps Q graded
_FIRST_SPREAD = 0.3
_MAX_STEPS = 200


def place_centres(
    points: _Array, shares: _Array, kind_of_cluster: NDArray[np.intp], alpha: float, seed: int
) -> _Array:
    """(k, d) centres for (n, e, d) points: n scenes, each through e sets of equipment.

    `shares` is (n, kinds): how much of each scene is of each kind of view. Kind 0 is the clear one,
    and `kind_of_cluster` rises.
    """
    middle: _Array = points.mean((0, 1))
    points = points - middle
    start = _FIRST_SPREAD * np.vstack(
        [
            fit_centres(points[shares[:, kind] > 0.5].mean(1), count, seed=seed)
            for kind, count in enumerate(np.bincount(kind_of_cluster))
        ]
    )

    def flat_loss(flat: _Array) -> tuple[float, _Array]:
        centres = flat.reshape(start.shape)
        loss, gradient = loss_and_gradient(centres, points, shares, kind_of_cluster, alpha)
        return loss, gradient.ravel()

    options = {"maxiter": _MAX_STEPS}
    found = minimize(flat_loss, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(middle + found.x.reshape(start.shape))


def loss_and_gradient(
    centres: _Array, points: _Array, shares: _Array, kind_of_cluster: NDArray[np.intp], alpha: float
) -> tuple[float, _Array]:
    """For points whose mean is zero. The gradient has the shape of the centres."""
    scenes, sets, width = points.shape
    rows, shares = points.reshape(-1, width), shares.repeat(sets, 0)
    squared = squared_distances(rows, centres)
    log_r = -alpha * np.log(squared)
    log_r -= logsumexp(log_r, 1, keepdims=True)
    log_kinds = np.column_stack(
        [logsumexp(log_r[:, kind_of_cluster == kind], 1) for kind in range(shares.shape[1])]
    )
    log_clear, log_poor = log_kinds[:, :1], logsumexp(log_kinds[:, 1:], 1, keepdims=True)
    logit, clarity = log_clear - log_poor, shares[:, :1]
    apart = logit - logit.reshape(scenes, sets).mean(1).repeat(sets)[:, None]
    losses = (
        np.logaddexp(0, logit)
        - clarity * logit
        + _DISAGREEMENT * apart**2
        - _KIND * (shares * log_kinds).sum(1, keepdims=True)
    )

    is_clear = kind_of_cluster == 0
    within_side = np.exp(log_r - np.where(is_clear, log_clear, log_poor))
    within_kind = np.exp(log_r - log_kinds[:, kind_of_cluster])
    by_logit = expit(logit) - clarity + 2 * _DISAGREEMENT * apart
    by_log_r = by_logit * np.where(is_clear, within_side, -within_side)
    by_log_r += _KIND * (np.exp(log_r) - shares[:, kind_of_cluster] * within_kind)
    by_squared = -alpha * by_log_r / squared / len(rows)
    gradient = 2 * (by_squared.sum(0)[:, None] * centres - by_squared.T @ rows)
    return float(losses.mean() + _SPREAD / 2 * (centres**2).sum()), gradient + _SPREAD * centres
