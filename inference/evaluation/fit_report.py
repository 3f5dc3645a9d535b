"""A whole fit: the model, and the evidence for and against it.

That includes a study of the clusters (Kligvasser et al., Figs. 2 and 9 and Table 2): a map of the
frames, and other ways to group them. The study does not change the model. It runs on the main
components of small draws, as DBSCAN and OPTICS find nothing in hundreds of dimensions.
"""

import hashlib
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count

import numpy as np
from numpy.typing import NDArray
from scipy.stats import entropy
from sklearn.cluster import DBSCAN, OPTICS, Birch, KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from inference.encoder_id import EncoderId
from inference.evaluation.agreement import OnsetAgreement, onset_agreement
from inference.evaluation.held_out import (
    BeyondTime,
    DetectionBin,
    HeldOutScore,
    Skill,
    beyond_time,
    detection_bins,
    detection_curve,
    measure_skill,
    score_held_out,
)
from inference.quality.fitting import FOLDS, cross_fit
from inference.quality.marked import PROVISIONAL_BELOW_POLYPS, MarkedProcedure, Tick, survey
from inference.quality.model import QualityModel, load_model, pack_model

# The study of the clusters draws this many frames, this many times.
FRAMES = 1000
REPEATS = 3

_COMPONENTS = 32
_MOST_CLUSTERS = 15
_NEIGHBOURS = 10
_TINY = 1e-6


@dataclass(frozen=True)
class Grouping:
    method: str
    groups: float  # the mean over the repeats, as is the entropy
    entropy: float  # in nats, of the groups' sizes; frames left ungrouped count as one group
    spread: float  # the entropy's standard deviation


@dataclass(frozen=True)
class ClusterStudy:
    map: list[tuple[float, float, int]]  # t-SNE's x and y, and the model's cluster
    bic: list[float]  # for 1, 2, ... clusters; lower is better
    groupings: list[Grouping]


@dataclass(frozen=True)
class Report:
    """Totals alone: nothing in it belongs to one procedure."""

    left_out: int  # procedures whose features were doubtful or unreadable
    polyps_with_window: int
    skill: Skill
    rival: str | None
    rival_skill: Skill | None
    detection: list[DetectionBin]
    beyond_time: BeyondTime
    shares: list[float]  # of the surveyed frames, by cluster
    study: ClusterStudy | None
    # The rest came with version 2. Before that, every onset was a reviewer's.
    automatic_onsets: int
    agreement: OnsetAgreement  # in the procedures with a polyp mark
    irreconcilable: int = 0  # procedures never offered, as count and episodes did not agree
    format_version: int = 2


@dataclass(frozen=True, eq=False)
class Fit:
    model: QualityModel
    report: Report
    scores: list[HeldOutScore]
    frames: list[tuple[int, float, int]]  # a procedure's key, a moment, its cluster; shuffled


def fit_model(
    procedures: Sequence[MarkedProcedure],
    encoder: EncoderId,
    *,
    rival: QualityModel | None = None,
    seed: int = 0,
    with_study: bool = True,
    on_progress: Callable[[float, float], None] = lambda done, total: None,
) -> Fit:
    """Raises TooFewMarksError. A `rival` is measured too, if it can read every procedure."""
    steps, total = count(), 3 * len(procedures) + FOLDS + REPEATS + 3

    def tick() -> None:
        on_progress(next(steps), total)

    starter = load_model()
    # The cues keep the starter's scale, which owes nothing to any procedure that is held out.
    space = replace(starter, kind="fitted", encoder=encoder)
    # Several threads add up in a varying order, and the same seed must give the same model.
    with threadpool_limits(1):
        found = survey(procedures, space, np.random.default_rng(seed), tick)
        fit = cross_fit(found, space, rival, seed, tick)
        scores, familiar_within = score_held_out(found, fit, tick)
        points = found.points.astype(np.float64)
        cluster = fit.model.assign_points(points).argmax(1)
        study = study_clusters(found.points, cluster, seed, tick) if with_study else None
        windows = fit.windows
        skill = measure_skill(windows, windows.q, seed)
        report = Report(
            left_out=len(procedures) - len(found.procedures),
            polyps_with_window=int(windows.positive.sum()),
            skill=skill,
            rival=rival.name if rival and windows.rival_q is not None else None,
            rival_skill=None
            if windows.rival_q is None
            else measure_skill(windows, windows.rival_q, seed),
            detection=detection_bins(windows, seed),
            beyond_time=beyond_time(scores),
            shares=(np.bincount(cluster, minlength=len(fit.model.weights)) / len(points)).tolist(),
            study=study,
            automatic_onsets=sum(len(each.episodes) for each in found.procedures),
            agreement=onset_agreement(
                (each.polyps, each.spotted_onsets) for each in found.procedures if each.polyps
            ),
        )
    polyps = sum(len(procedure.sightings) for procedure in found.procedures)
    model = replace(
        fit.model,
        name="fitted",
        fitted_on={
            "procedures": len(found.procedures),
            "polyps": polyps,
            "seed": seed,
            "provisional": polyps < PROVISIONAL_BELOW_POLYPS,
            "held_out_auc": skill.auc and asdict(skill.auc),
        },
        detection=detection_curve(windows, report.detection),
        familiar_within=familiar_within,
    )
    if encoder == starter.encoder:
        model = replace(model, cluster_names=_named_after(starter, model, points, cluster))
    # The same model has the same name anywhere, and no two share one.
    name = f"fitted-{hashlib.sha256(pack_model(model)).hexdigest()[:8]}"
    frames = [
        (found.procedures[found.owner[row]].key, float(found.t_s[row]), int(cluster[row]))
        for row in np.random.default_rng([seed, 3]).permutation(len(points))
    ]
    return Fit(replace(model, name=name), report, scores, frames)


def _named_after(
    starter: QualityModel,
    model: QualityModel,
    points: NDArray[np.float64],
    cluster: NDArray[np.intp],
) -> tuple[str, ...]:
    """Until a person names it, a cluster is called what the starter calls most of its frames."""
    kinds = [name.rstrip("0123456789 ") for name in starter.cluster_names]
    seen = starter.assign_points(points).argmax(1)
    names = []
    for number in range(len(model.weights)):
        votes = Counter(kinds[each] for each in seen[cluster == number])
        names.append(f"{max(votes, key=votes.__getitem__, default='View')} {number + 1}")
    return tuple(names)


def study_clusters(
    points: NDArray[np.float32], cluster: NDArray[np.intp], seed: int, tick: Tick
) -> ClusterStudy:
    rng = np.random.default_rng([seed, 2])
    draws = [rng.permutation(len(points))[:FRAMES] for _ in range(REPEATS)]
    size = len(draws[0])
    # Repeated frames make the libraries warn of empty clusters and zero distances.
    with warnings.catch_warnings(action="ignore"):
        main = PCA(min(_COMPONENTS, size, points.shape[1]), random_state=seed).fit(points)
        drawn = [main.transform(points[draw]).astype(np.float64) for draw in draws]
        tick()
        perplexity = min(30, (size - 1) / 3)
        places = TSNE(perplexity=perplexity, max_iter=500, random_state=seed).fit_transform(
            drawn[0]
        )
        tick()
        bic = [_k_means_bic(drawn[0], count, seed) for count in range(1, _MOST_CLUSTERS + 1)]
        labelled = []
        for frames in drawn:
            tick()
            labelled.append(_group(frames, seed))
    placed = zip(places.tolist(), cluster[draws[0]].tolist(), strict=True)
    return ClusterStudy(
        map=[(round(x, 2), round(y, 2), number) for (x, y), number in placed],
        bic=bic,
        groupings=[_summary(method, [each[method] for each in labelled]) for method in labelled[0]],
    )


def _k_means_bic(points: NDArray[np.float64], count: int, seed: int) -> float:
    """With k-means read as a mixture of round Gaussians of one variance, as in X-means."""
    size, dimensions = points.shape
    found = KMeans(count, n_init=3, random_state=seed).fit(points)
    variance = max(found.inertia_ / (size * dimensions), _TINY**2)
    misfit = size * dimensions * (np.log(2 * np.pi * variance) + 1)
    misfit += 2 * size * entropy(np.bincount(found.labels_))
    return float(misfit + count * (dimensions + 1) * np.log(size))


def _group(points: NDArray[np.float64], seed: int) -> dict[str, NDArray[np.intp]]:
    distances, _ = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(points).kneighbors(points)
    reach = max(float(np.median(distances[:, -1])), _TINY)
    methods = {
        "k-means, 10": KMeans(10, n_init=3, random_state=seed),
        "k-means, 5": KMeans(5, n_init=3, random_state=seed),
        "GMM, 10": GaussianMixture(10, covariance_type="diag", random_state=seed),
        "BIRCH, 10": Birch(threshold=reach / 2, n_clusters=10),
        "DBSCAN": DBSCAN(reach, min_samples=_NEIGHBOURS),
        "OPTICS": OPTICS(min_samples=_NEIGHBOURS),
    }
    return {name: method.fit_predict(points) for name, method in methods.items()}


def _summary(method: str, repeats: list[NDArray[np.intp]]) -> Grouping:
    entropies = [entropy(np.unique(labels, return_counts=True)[1]) for labels in repeats]
    groups = np.mean([len(np.unique(labels[labels >= 0])) for labels in repeats])
    return Grouping(method, float(groups), float(np.mean(entropies)), float(np.std(entropies)))
