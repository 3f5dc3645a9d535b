"""Fitting the cecum and preparation probes, and measuring them on stills they have not seen."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from inference.datasets.hyperkvasir import CECUM, POLYP, choose_stills, read_view
from inference.heads.probes import CECUM_PROBE, PREPARATION_PROBE, Probe
from inference.quality.fitting import fit_linear_layer
from inference.training.distortions import from_image
from inference.training.starter import (
    CLEAR,
    FLUID,
    Examples,
    LabelledPicture,
    make_picture,
    make_pictures,
)

_DRAWN = 1200
# The starter's draw holds few stills of the cecum and of stool, so these are shown once more.
_SHOWN_AGAIN = {
    CECUM: 400,
    "bbps-0-1": 300,
    "impacted-stool": 131,
    "bbps-2-3": 319,
    POLYP: 200,
}

_POOR_PREPARATION = ("bbps-0-1", "impacted-stool")
# Both are drawn in the colours of liquid stool, so they are neither poor preparation nor good.
_STOOL_COLOURED = (FLUID, "murky water")
_FOLDS = 5
_PENALTY = 1e-4
_THUMBNAIL = (16, 16)
_TWIN_CORRELATION = 0.9


def choose_probe_stills(images: Path, seed: int) -> tuple[list[Path], list[Path]]:
    """The starter's stills, which give clear and poor views, and more that give a clear one."""
    rng = np.random.default_rng(seed)
    drawn = choose_stills(images, _DRAWN, rng)
    again: list[Path] = []
    for name, count in _SHOWN_AGAIN.items():
        files = sorted((images / name).glob("*.jpg"))
        again += [files[index] for index in rng.permutation(len(files))[:count]]
    return drawn, again


def make_probe_pictures(
    drawn: Sequence[Path], again: Sequence[Path], seed: int
) -> Iterator[LabelledPicture]:
    """The pictures of each still follow one another, its clear one first."""
    yield from make_pictures(drawn, seed)
    for index, still in enumerate(again, len(drawn)):
        rng = np.random.default_rng([seed, index])
        yield make_picture(from_image(read_view(still)), CLEAR, rng)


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
    examples: Examples,
    stills: Sequence[Path],
    groups: NDArray[np.int64],
    fitted_on: dict[str, Any],
    *,
    seed: int,
) -> tuple[Probe, Probe]:
    """The cecum and preparation probes. `stills` are in the order of their pictures."""
    clear = examples.view == CLEAR
    still_of = np.cumsum(clear) - 1
    classes = np.array([still.parent.name for still in stills])[still_of]
    embedding = examples.embedding.astype(np.float64)

    def fit(name: str, shown: NDArray[np.bool_], doubtful: NDArray[np.bool_]) -> Probe:
        # A lost view of anything else teaches "no". A lost view of the thing itself is left out.
        kept = clear | ~(shown | doubtful)
        points, positive = embedding[kept], shown[kept]
        logits = _held_out_logits(points, positive, groups[still_of][kept], seed)
        weights, bias = fit_linear_layer(points, positive, penalty=_PENALTY)
        held_out = _measure(logits, positive, clear[kept], classes[kept])
        return Probe(name, examples.encoder, fitted_on, held_out, weights, bias)

    return (
        fit(CECUM_PROBE.name, classes == CECUM, np.zeros_like(clear)),
        fit(
            PREPARATION_PROBE.name,
            np.isin(classes, _POOR_PREPARATION),
            np.isin(examples.view, _STOOL_COLOURED),
        ),
    )


def _held_out_logits(
    points: NDArray[np.float64], positive: NDArray[np.bool_], groups: NDArray[np.int64], seed: int
) -> NDArray[np.float64]:
    logits = np.empty(len(points))
    folds = StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=seed)
    for fitted, held_out in folds.split(points, positive, groups):
        weights, bias = fit_linear_layer(points[fitted], positive[fitted], penalty=_PENALTY)
        logits[held_out] = points[held_out] @ weights + bias
    return logits


def _measure(
    logits: NDArray[np.float64],
    positive: NDArray[np.bool_],
    clear: NDArray[np.bool_],
    classes: NDArray[np.str_],
) -> dict[str, float]:
    """Lost views are counted apart: they are easy, and would flatter the accuracy."""
    yes = logits >= 0
    sensitivity, specificity = yes[positive].mean(), (~yes[clear & ~positive]).mean()
    figures = {
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "auc": roc_auc_score(positive[clear], logits[clear]),
        "yes_for_lost_views": yes[~clear].mean(),
        **{f"yes_for_{name}": yes[clear & (classes == name)].mean() for name in np.unique(classes)},
    }
    return {name: round(float(figure), 4) for name, figure in figures.items()}
