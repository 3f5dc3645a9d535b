"""One view's segments, and a feature for each (Yao et al., C.4, after Melas-Kyriazi et al.).

The patches form a graph, weighted by how alike they are. The eigenvectors of its normalised
Laplacian give the segments. Their features are later clustered across pictures, into concepts.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import linalg, ndimage
from scipy.spatial import KDTree

from inference.encoders.protocols import PatchEncoder
from inference.segmentation.scene import View

_Matrix = NDArray[np.float32]
_Segments = NDArray[np.int16]  # (rows, columns) numbers, or -1

# Neighbours, and the weight of position against colour: one graph near at hand, one far-reaching.
_COLOUR_GRAPHS = ((20, 2.0), (10, 0.1))

_FEWEST_CLUSTERS, _MOST_CLUSTERS = 4, 12
_EIGENVALUE_LIMIT = 0.36
_K_MEANS_ROUNDS = 30
_SMALLEST_SEGMENT = 3  # patches

_LEAST_INSIDE = 0.6  # of a patch


def find_segments(
    view: View, patches: NDArray[np.float16], colour_weight: float
) -> NDArray[np.int16]:
    """(rows, columns, d) features give a segment for each patch, or -1 outside the view."""
    rows = len(patches)
    coverage = _by_patch(view.inside.astype(np.uint8) * 255, rows)
    inside = coverage >= _LEAST_INSIDE
    clusters = np.full(inside.shape, -1)
    if inside.any():
        affinity = feature_affinity(patches[inside].astype(np.float32))
        if colour_weight:
            colours = _by_patch(view.pixels, rows)[inside] / coverage[inside, None]
            positions = (np.argwhere(inside) / rows).astype(np.float32)
            affinity += colour_weight * colour_affinity(colours, positions)
        clusters[inside] = cluster_spectrally(affinity)
    return connected_segments(clusters)


def feature_affinity(features: _Matrix) -> _Matrix:
    """max(FFᵀ, 0)³: (n, d) features give (n, n).

    Every patch of a colon resembles every other, which drowns what differs. So F is centred, and
    the power weakens faint likenesses.
    """
    centred = features - features.mean(0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
    affinity: _Matrix = np.maximum(centred @ centred.T, 0)
    return affinity * affinity * affinity


def colour_affinity(colours: _Matrix, positions: _Matrix) -> _Matrix:
    """The KNN-matting graphs: (n, 3) colours and (n, 2) positions, from 0 to 1, give (n, n)."""
    count = len(colours)
    affinity = np.zeros((count, count), np.float32)
    for neighbours, weight in _COLOUR_GRAPHS:
        points = np.hstack([colours, weight * positions])
        _, nearest = KDTree(points).query(points, range(1, min(neighbours, count) + 1))
        affinity[np.arange(count)[:, None], nearest] += 1
    return affinity + affinity.T


def cluster_spectrally(affinity: NDArray[np.float32]) -> NDArray[np.int64]:
    """An (n, n) affinity gives a cluster for each node: as many as there are small eigenvalues."""
    scale = 1 / np.sqrt(affinity.sum(1) + 1e-9)
    laplacian = np.eye(len(affinity), dtype=np.float32) - scale[:, None] * affinity * scale
    # Dense, since ARPACK's answer varies from run to run.
    values, vectors = linalg.eigh(
        laplacian, subset_by_index=(0, min(_MOST_CLUSTERS, len(affinity)) - 1)
    )
    count = max(int((values < _EIGENVALUE_LIMIT).sum()), _FEWEST_CLUSTERS)
    return _k_means(vectors[:, :count])


def _k_means(vectors: NDArray[np.float32]) -> NDArray[np.int64]:
    """A cluster for each column. It starts from the most unlike rows, so it needs no chance."""
    points = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
    # Damle, Minden and Ying (2019): pivoted QR picks one node of each cluster.
    _, pivots = linalg.qr(vectors.T, mode="r", pivoting=True)
    centres = points[pivots[: vectors.shape[1]]]
    for _ in range(_K_MEANS_ROUNDS):
        labels: NDArray[np.int64] = ((centres**2).sum(1) - 2 * points @ centres.T).argmin(1)
        members = labels == np.unique(labels)[:, None]
        moved = members @ points / members.sum(1, keepdims=True)
        if np.array_equal(moved, centres):
            break
        centres = moved
    return labels


def connected_segments(clusters: NDArray[np.int64]) -> NDArray[np.int16]:
    """A map of clusters (-1 for none) gives one of their connected parts, the largest numbered 0.

    Specks join the nearest segment.
    """
    parts = [
        labelled == number
        for cluster in range(clusters.max() + 1)
        for labelled, count in [ndimage.label(clusters == cluster)]
        for number in range(1, count + 1)
    ]
    kept = [part for part in parts if part.sum() >= _SMALLEST_SEGMENT]
    segments = np.full(clusters.shape, -1, np.int16)
    for number, part in enumerate(sorted(kept, key=lambda part: -part.sum())):
        segments[part] = number
    nearest = ndimage.distance_transform_edt(
        segments < 0, return_distances=False, return_indices=True
    )
    return np.where(clusters >= 0, segments[tuple(nearest)], -1).astype(np.int16)


def _by_patch(plane: NDArray[np.uint8], rows: int) -> NDArray[np.float32]:
    """Means from 0 to 1."""
    small = Image.fromarray(plane).resize((rows, rows), Image.Resampling.BOX)
    return np.asarray(np.asarray(small) / 255, np.float32)


_CROP_SIDE = 112
_CROP_MARGIN = 1  # patches
_PICTURE_SHARE = 0.5


def find_place_axes(encoder: PatchEncoder, side: int) -> _Matrix:
    """(d, 8) orthonormal directions in which a patch's feature tells where the patch lies.

    They are read off a picture of noise, in which nothing else varies smoothly.
    """
    noise = np.random.default_rng(0).integers(0, 256, (1, side, side, 3), np.uint8)
    patches = encoder.patches(noise)[0]
    y, x = np.linspace(-1, 1, len(patches))[np.indices(patches.shape[:2]).reshape(2, -1)]
    # No term is the same all round the centre: the rim does differ from the middle of a view.
    terms = np.column_stack([x, y, x * y, x * x - y * y, x**3, y**3, x * x * y, x * y * y])
    slopes = np.linalg.lstsq(terms, patches.reshape(len(terms), -1).astype(np.float64))[0]
    return np.asarray(np.linalg.qr(slopes.T)[0], np.float32)


def pooled_features(
    segments: _Segments, patches: NDArray[np.float16], place_axes: _Matrix
) -> _Matrix:
    """The mean of each segment's patches, less their place: "top left" is no concept."""
    members = (segments.ravel() == np.arange(segments.max() + 1)[:, None]).astype(np.float32)
    means = members @ patches.reshape(segments.size, -1).astype(np.float32)
    means /= members.sum(1, keepdims=True)
    return np.asarray(means - means @ place_axes @ place_axes.T)


def crop_features(segments: _Segments, view: View, encoder: PatchEncoder) -> _Matrix:
    """The mean of the patches of a crop around each segment, as in Yao et al., C.4."""
    image, scale = Image.fromarray(view.pixels), len(view.pixels) / len(segments)
    crops = []
    for rows, columns in ndimage.find_objects(segments + 1):
        near = np.array([columns.start, rows.start]) - _CROP_MARGIN
        far = np.array([columns.stop, rows.stop]) + _CROP_MARGIN
        left, top, right, bottom = np.clip(np.append(near, far) * scale, 0, image.width)
        box = left, top, right, bottom
        crop = image.resize((_CROP_SIDE, _CROP_SIDE), Image.Resampling.BICUBIC, box)
        crops.append(np.asarray(crop))
    return np.asarray(encoder.patches(np.stack(crops)).mean((1, 2), dtype=np.float32))


def less_the_picture(features: _Matrix, segments: _Segments) -> NDArray[np.float16]:
    """Takes away half of what all of a picture's segments share.

    Left in, it sorts segments by endoscope and light. Taken out, a wall of stool would be no stool.
    """
    areas = np.bincount(segments[segments >= 0])
    return np.asarray(features - _PICTURE_SHARE * np.average(features, 0, areas), np.float16)
