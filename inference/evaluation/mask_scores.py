"""Finding polyps among spectral segments, and how well the masks match the true ones.

Yao et al., C.4. The segments are chosen either by clustering or by a probe fitted on masks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from sklearn.linear_model import LogisticRegression

from inference.errors import RefusedInputError
from inference.segmentation.concepts import MIN_SEGMENTS_PER_CONCEPT, cluster_segments
from inference.segmentation.result import Segmentation
from inference.segmentation.scene import resized

_HIT_IOU = 0.3

_SPECK = 0.0005  # of the picture: JPEG leaves such dots in the true masks


@dataclass(frozen=True)
class Match:
    """Of one image."""

    iou: float
    predicted: bool
    regions_hit: int
    regions_predicted: int
    regions_true: int


@dataclass(frozen=True)
class MaskScores:
    f1_by_image: float
    f1_by_region: float
    mean_iou: float


def match_masks(predicted: NDArray[np.bool_], truth: NDArray[np.bool_]) -> Match:
    (ours, our_count), (theirs, their_count) = ndimage.label(predicted), ndimage.label(truth)
    pairs = (ours * (their_count + 1) + theirs).ravel()
    table = np.bincount(pairs, minlength=(our_count + 1) * (their_count + 1))
    table = table.reshape(our_count + 1, their_count + 1)
    our_sizes, their_sizes = table.sum(1)[1:], table.sum(0)[1:]
    real = their_sizes >= _SPECK * truth.size
    shared = table[1:, 1:][:, real]
    ious = shared / (our_sizes[:, None] + their_sizes[real] - shared)
    hits = 0
    while ious.size and ious.max() >= _HIT_IOU:
        row, column = np.unravel_index(ious.argmax(), ious.shape)
        ious[row], ious[:, column] = 0, 0
        hits += 1
    iou = (predicted & truth).sum() / max((predicted | truth).sum(), 1)
    return Match(float(iou), our_count > 0, hits, our_count, int(real.sum()))


def score_matches(matches: Sequence[Match]) -> MaskScores:
    ious = np.array([match.iou for match in matches])
    regions = sum(match.regions_predicted + match.regions_true for match in matches)
    return MaskScores(
        _f1_by_image(ious, np.array([match.predicted for match in matches])),
        2 * sum(match.regions_hit for match in matches) / max(regions, 1),
        float(ious.mean()),
    )


def _f1_by_image(ious: NDArray[np.floating], predicted: NDArray[np.bool_]) -> float:
    """Every image has a polyp. A mask in the wrong place is both a false alarm and a miss."""
    return float(2 * (ious >= _HIT_IOU).sum() / (predicted.sum() + len(ious)))


# What the training fold chooses among.
_CLUSTER_COUNTS = (2, 3, 4, 6, 8, 10, 15)
_DIMENSIONS = (8, 32)
_THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6)
_INVERSE_PENALTIES = (0.3, 1.0, 3.0)

# From the (segments, d) features of any pictures to which of those segments are polyp.
Chooser = Callable[[NDArray[np.float32]], NDArray[np.bool_]]


@dataclass(frozen=True, eq=False)
class Segmented:
    """A polyp's picture. Areas are in the cells of the segmentation's map."""

    segmentation: Segmentation
    features: NDArray[np.float32]
    areas: NDArray[np.float64]  # (segments,)
    polyp_areas: NDArray[np.float64]  # (segments,)
    polyp_area: float

    def mask(self, chooser: Chooser) -> NDArray[np.bool_]:
        return np.isin(self.segmentation.labels, np.flatnonzero(chooser(self.features)))


def with_truth(segmentation: Segmentation, truth: NDArray[np.bool_]) -> Segmented:
    labels, count = segmentation.labels, len(segmentation.features)
    polyp, inside = resized(truth, labels.shape), labels >= 0
    # A polyp is what stands out from the rest of its own picture.
    features = segmentation.features.astype(np.float32)
    features -= (segmentation.areas @ features).astype(np.float32)
    features /= np.linalg.norm(features, axis=1, keepdims=True) + 1e-9
    return Segmented(
        segmentation,
        features,
        np.bincount(labels[inside], minlength=count).astype(np.float64),
        np.bincount(labels[inside], polyp[inside], count).astype(np.float64),
        float(polyp.sum()),
    )


class _Pool:
    """The segments of many pictures, end to end."""

    def __init__(self, pictures: Sequence[Segmented]) -> None:
        self.features = np.concatenate([each.features for each in pictures])
        self.areas = np.concatenate([each.areas for each in pictures])
        self.polyp_areas = np.concatenate([each.polyp_areas for each in pictures])
        self.picture = np.repeat(np.arange(len(pictures)), [len(each.areas) for each in pictures])
        self._truth = np.array([each.polyp_area for each in pictures])

    def merit(self, chosen: NDArray[np.bool_]) -> float:
        """F1 plus mean IoU, if the chosen segments were called polyp."""
        area, shared = (
            np.bincount(self.picture, chosen * each, len(self._truth))
            for each in (self.areas, self.polyp_areas)
        )
        ious = shared / np.maximum(area + self._truth - shared, 1e-9)
        return _f1_by_image(ious, area > 0) + float(ious.mean())


def fit_unsupervised(training: Sequence[Segmented], seed: int) -> Chooser:
    """PCA and k-means see no mask. The masks only pick their settings and the one polyp cluster."""
    pool, encoder = _Pool(training), training[0].segmentation.encoder
    candidates = []
    for count in _CLUSTER_COUNTS:
        if count > 2 and len(pool.features) < MIN_SEGMENTS_PER_CONCEPT * count:
            break
        for dimensions in _DIMENSIONS:
            concepts = cluster_segments(
                pool.features, encoder, count=count, seed=seed, dimensions=dimensions
            )
            clusters = concepts.assign(pool.features)
            candidates += [(pool.merit(clusters == k), concepts, k) for k in range(count)]
    _, best, polyp_cluster = max(candidates, key=lambda candidate: candidate[0])
    return lambda features: best.assign(features) == polyp_cluster


def fit_segment_probe(training: Sequence[Segmented], seed: int) -> Chooser:
    """Logistic regression. Its penalty and threshold come from halving the training pictures."""
    pool = _Pool(training)
    polyp, halves = pool.polyp_areas > pool.areas / 2, pool.picture % 2 == 0

    def fit(rows: NDArray[np.bool_], inverse_penalty: float) -> tuple[NDArray[np.float64], float]:
        if len(set(polyp[rows])) < 2:
            raise RefusedInputError("There are too few polyp masks to fit a probe on segments.")
        weights = np.sqrt(pool.areas[rows])
        probe = LogisticRegression(C=inverse_penalty, max_iter=1000, random_state=seed)
        probe.fit(pool.features[rows], polyp[rows], weights / weights.mean())
        return probe.coef_[0], float(probe.intercept_[0])

    candidates = []
    for inverse_penalty in _INVERSE_PENALTIES:
        logits = np.empty(len(polyp))
        for half in (halves, ~halves):
            weights, bias = fit(~half, inverse_penalty)
            logits[half] = pool.features[half] @ weights + bias
        for threshold in np.log(np.divide(_THRESHOLDS, np.subtract(1, _THRESHOLDS))):
            candidates.append((pool.merit(logits >= threshold), inverse_penalty, threshold))
    _, inverse_penalty, threshold = max(candidates)
    weights, bias = fit(np.ones(len(polyp), bool), inverse_penalty)
    return lambda features: features @ weights + bias >= threshold
