"""Concepts: clusters of segments across pictures, by PCA and k-means (Yao et al., C.4)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.encoder_id import EncoderId
from inference.errors import ModelError, RefusedInputError
from inference.quality.model import squared_distances
from inference.segmentation.result import Segmentation
from inference.storage import SHIPPED, load_head

STARTER_CONCEPTS = SHIPPED / "concepts-1"
DEFAULT_CONCEPTS, MAX_CONCEPTS = 15, 30
MIN_SEGMENTS_PER_CONCEPT = 5

_DIMENSIONS = 32
_SMALLEST_AREA = 0.03  # of its picture: specks are many, and would take most of the clusters
_ENOUGH_TO_IGNORE_PLACE = 300  # segments; among fewer, a look may lie in one place by chance


@dataclass(frozen=True, eq=False)
class ConceptSet:
    name: str
    encoder: EncoderId
    fitted_on: dict[str, Any]
    names: tuple[str, ...]  # one for each cluster; clusters that share a name are one concept
    mean: NDArray[np.float32]  # (d,)
    components: NDArray[np.float32]  # (dimensions, d)
    centres: NDArray[np.float32]  # (clusters, dimensions)

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", tuple(self.names))
        clusters, dimensions = self.centres.shape
        if len(self.names) != clusters or self.components.shape != (dimensions, len(self.mean)):
            raise ValueError("The names and arrays of the concepts do not agree.")

    def distances(self, features: NDArray[np.floating]) -> NDArray[np.float32]:
        """(n, clusters), from the (n, d) features of segments. The nearest are good examples."""
        points = _project(features, self.mean, self.components)
        squared = squared_distances(points, self.centres.astype(np.float64))
        return np.sqrt(squared).astype(np.float32)

    def assign(self, features: NDArray[np.floating]) -> NDArray[np.int64]:
        clusters: NDArray[np.int64] = self.distances(features).argmin(1)
        return clusters

    def concept_map(self, segmentation: Segmentation) -> NDArray[np.int16]:
        """The segmentation's labels, with each segment's cluster in place of its number."""
        # The label -1 picks the last entry.
        return np.append(self._clusters(segmentation), -1).astype(np.int16)[segmentation.labels]

    def shares(self, segmentation: Segmentation) -> NDArray[np.float64]:
        """(clusters,) shares of the segmented area: they sum to 1, or are all 0."""
        shares = np.bincount(self._clusters(segmentation), segmentation.areas, len(self.names))
        return shares.astype(np.float64)

    def check_reads(self, encoder: EncoderId) -> None:
        if encoder != self.encoder:
            raise ModelError(
                f"The concepts read {self.encoder}, but the segments are from {encoder}."
            )

    def _clusters(self, segmentation: Segmentation) -> NDArray[np.int64]:
        self.check_reads(segmentation.encoder)
        return self.assign(segmentation.features)


def load_concepts(folder: Path = STARTER_CONCEPTS) -> ConceptSet:
    return load_head(ConceptSet, folder)


def discover_concepts(
    pictures: Sequence[Segmentation],
    *,
    name: str = "discovered",
    count: int = DEFAULT_CONCEPTS,
    seed: int = 0,
) -> ConceptSet:
    """Cluster the segments of many pictures by what they show, wherever they lie."""
    from scipy.linalg import orth  # Here, like scikit-learn: the web process only assigns.

    large = np.concatenate([each.areas for each in pictures]) >= _SMALLEST_AREA
    features = np.concatenate([each.features for each in pictures])[large].astype(np.float32)
    if len(features) >= _ENOUGH_TO_IGNORE_PLACE:
        # Or the four edges of the view become concepts.
        places = np.concatenate([_places(each) for each in pictures])[large]
        axes = orth(features.T @ (places - places.mean(0))).astype(np.float32)
        features -= features @ axes @ axes.T
    return cluster_segments(features, pictures[0].encoder, name=name, count=count, seed=seed)


def cluster_segments(
    features: NDArray[np.floating],
    encoder: EncoderId,
    *,
    name: str = "discovered",
    count: int = DEFAULT_CONCEPTS,
    seed: int = 0,
    dimensions: int = _DIMENSIONS,
) -> ConceptSet:
    """Cluster the (n, d) features of many pictures' segments. The largest cluster comes first."""
    from sklearn.utils.extmath import randomized_svd

    from inference.quality.fitting import fit_centres

    if not 2 <= count <= MAX_CONCEPTS:
        raise RefusedInputError(f"Ask for 2 to {MAX_CONCEPTS} concepts, not {count}.")
    too_few = RefusedInputError(
        f"{count} concepts need at least {MIN_SEGMENTS_PER_CONCEPT * count} different segments. "
        "Segment more pictures, or ask for fewer concepts."
    )
    if len(features) < MIN_SEGMENTS_PER_CONCEPT * count:
        raise too_few
    mean = features.mean(0, dtype=np.float64).astype(np.float32)
    centred = features.astype(np.float32) - mean
    _, spreads, axes = randomized_svd(centred, min(dimensions, *centred.shape), random_state=seed)
    varying = spreads >= 1e-4 * spreads[0]  # Whitening would blow up the others' rounding errors.
    spreads, axes = spreads[varying], axes[varying]
    # Half whitened, or the few axes of light and distance would decide every cluster.
    components = (axes / np.sqrt(spreads[:, None] + 1e-6)).astype(np.float32)
    try:
        centres = fit_centres(_project(features, mean, components), count, seed=seed)
    except ModelError as error:
        raise too_few from error
    names = tuple(f"Concept {number}" for number in range(1, count + 1))
    fitted_on = {"segments": len(features), "seed": seed}
    return ConceptSet(name, encoder, fitted_on, names, mean, components, centres.astype(np.float32))


def _places(picture: Segmentation) -> NDArray[np.float64]:
    """(segments, 12) means of polynomials in position. The high powers tell the edges."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in picture.labels.shape), indexing="ij")
    terms = [x, y, x * y, x * x - y * y, x**3, y**3, x * x * y, x * y * y, x**7, y**7, x**8, y**8]
    members = picture.labels.ravel() == np.arange(len(picture.features))[:, None]
    sums = members @ np.reshape(terms, (len(terms), -1)).T
    return np.asarray(sums / np.maximum(members.sum(1, keepdims=True), 1))


def _project(
    features: NDArray[np.floating], mean: NDArray[np.float32], components: NDArray[np.float32]
) -> NDArray[np.float64]:
    """At unit length, so that segments cluster by what they show and not by how strongly."""
    points = ((features.astype(np.float32) - mean) @ components.T).astype(np.float64)
    points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-12
    return points
