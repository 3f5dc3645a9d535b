"""Fitting the cecum and preparation probes and the colon head, on the same pictures.

The probes are measured on stills that they have not seen.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from inference.datasets.hyperkvasir import CECUM, POLYP, read_view
from inference.heads.colon import COLON_HEAD, ColonHead
from inference.heads.probes import CECUM_PROBE, PREPARATION_PROBE, Probe
from inference.quality.fitting import fit_linear_layer
from inference.training.probe_pictures import CLEAN, LOST, OTHER_ORGANS, STOOL, UNALTERED
from inference.training.starter import Examples, whitening

# Without these, the only sharp pictures without a polyp would be those of the cecum.
_PLAIN_WALL = ("healed", "beside a polyp", "beside the cecum")
_NOT_CECUM = (POLYP, CLEAN, *STOOL, LOST, *_PLAIN_WALL)
_NOT_STOOL = (CECUM, POLYP, CLEAN, LOST, *_PLAIN_WALL, "foam", "treatment", "drawn colon")
_CECUM_PENALTY, _STOOL_PENALTY = 3e-7, 3e-5
# The cecum is a small part of a procedure, so the probe is set to find only this share of ceca.
_CECA_FOUND = 0.8
# Its logits are scaled to this standard deviation among ceca, which the suggestions rely on.
_CECUM_SPREAD = 2.0
# Stool is rarer than its absence too. In logits.
_STOOL_MARGIN = 1.0
# Added to every variance, as a share of their mean. Real organs differ from drawn ones in detail.
_SHRINKAGE = 2.5

_FOLDS = 5
_THUMBNAIL = (16, 16)
_TWIN_CORRELATION = 0.9

_Column = NDArray[np.float64]


def group_twins(stills: Sequence[Path]) -> NDArray[np.int64]:
    """A group's number for each still. Stills whose thumbnails are alike share one, in chains."""
    distinct = {still: row for row, still in enumerate(dict.fromkeys(stills))}
    thumbnails = np.array([np.asarray(read_view(still).resize(_THUMBNAIL)) for still in distinct])
    # Without its mean colour, since every still is pink.
    rows = (thumbnails - thumbnails.mean((1, 2), keepdims=True)).reshape(len(distinct), -1)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
    _, groups = connected_components(rows @ rows.T >= _TWIN_CORRELATION, directed=False)
    return np.array([groups[distinct[still]] for still in stills], np.int64)


def fit_probes(
    examples: Examples, groups: NDArray[np.int64], fitted_on: dict[str, Any], *, seed: int
) -> tuple[Probe, Probe]:
    """The cecum and preparation probes. Each example's `view` is its kind of picture."""

    points, kinds = examples.embedding.astype(np.float64), examples.view

    def fit(
        yes: Sequence[str], no: Sequence[str], penalty: float
    ) -> tuple[_Column, float, _Column]:
        """The weights, the bias, and each picture's logit from a fit without its twins."""
        taught, positive = np.isin(kinds, (*yes, *no)), np.isin(kinds, yes)
        logits = np.empty(len(points))
        folds = StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=seed)
        for others, held_out in folds.split(points, positive, groups):
            fitted = others[taught[others]]
            weights, bias = fit_linear_layer(points[fitted], positive[fitted], penalty=penalty)
            logits[held_out] = points[held_out] @ weights + bias
        return *fit_linear_layer(points[taught], positive[taught], penalty=penalty), logits

    weights, bias, logits = fit([CECUM], _NOT_CECUM, _CECUM_PENALTY)
    ceca = logits[kinds == UNALTERED]
    margin, scale = float(np.quantile(ceca, 1 - _CECA_FOUND)), _CECUM_SPREAD / float(ceca.std())
    figures = _measure(logits - margin, kinds, [UNALTERED], [POLYP, CLEAN, *STOOL])
    weights, bias = scale * weights, scale * (bias - margin)
    cecum = Probe(CECUM_PROBE.name, examples.encoder, fitted_on, figures, weights, bias)

    weights, bias, logits = fit(STOOL, _NOT_STOOL, _STOOL_PENALTY)
    figures = _measure(logits - _STOOL_MARGIN, kinds, STOOL, [CECUM, POLYP, CLEAN])
    bias -= _STOOL_MARGIN
    return cecum, Probe(PREPARATION_PROBE.name, examples.encoder, fitted_on, figures, weights, bias)


def _measure(
    logits: _Column, kinds: NDArray[np.str_], yes: Sequence[str], no: Sequence[str]
) -> dict[str, float]:
    """Imitations are counted apart: most are easy, and would flatter the accuracy."""
    says_yes, positive, negative = logits >= 0, np.isin(kinds, yes), np.isin(kinds, no)
    sensitivity, specificity = says_yes[positive].mean(), (~says_yes[negative]).mean()
    figures = {
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "auc": roc_auc_score(positive[positive | negative], logits[positive | negative]),
        **{f"yes_for_{kind}": says_yes[kinds == kind].mean() for kind in np.unique(kinds)},
    }
    return {name: round(float(figure), 4) for name, figure in figures.items()}


def fit_colon_head(examples: Examples, fitted_on: dict[str, Any]) -> ColonHead:
    """Linear discriminants from the colon towards each drawn organ, and towards a lost view."""
    colon = examples.embedding[~np.isin(examples.view, OTHER_ORGANS)]

    def mean_of(kind: str) -> NDArray[np.float32]:
        return np.asarray(examples.embedding[examples.view == kind].mean(0))

    # Half-way to the drawn colon, so that less of each direction is the look of a drawing.
    origin = (colon.mean(0) + mean_of("drawn colon")) / 2
    gaps = [*(mean_of(organ) - origin for organ in OTHER_ORGANS), mean_of(LOST) - colon.mean(0)]
    covariance = np.cov(colon.T)
    covariance += _SHRINKAGE * np.diag(covariance).mean() * np.eye(len(covariance))
    looks = np.linalg.solve(covariance, np.column_stack(gaps))
    return ColonHead(
        name=COLON_HEAD.name,
        encoder=examples.encoder,
        fitted_on=fitted_on,
        mean=colon.mean(0),
        looks=(looks / (colon @ looks).std(0)).astype(np.float32),
        whitening=whitening(colon),
    )
