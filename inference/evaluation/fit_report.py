"""A whole fit: the model, and the evidence for and against it."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from inference.encoder_id import EncoderId
from inference.evaluation.beyond_time import BeyondTime, beyond_time
from inference.evaluation.cluster_study import REPEATS, ClusterStudy, study_clusters
from inference.evaluation.detection import DetectionBin, detection_bins, detection_curve
from inference.evaluation.held_out import Skill, measure_skill
from inference.evaluation.held_out_scores import HeldOutScore, score_held_out
from inference.quality.cross_fitting import FOLDS, cross_fit
from inference.quality.marked import PROVISIONAL_BELOW_POLYPS, MarkedProcedure
from inference.quality.model import QualityModel, load_model
from inference.quality.model_archive import pack_model
from inference.quality.survey import survey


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
    shares: list[float]  # of the sampled frames, by cluster
    study: ClusterStudy | None
    format_version: int = 1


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
        )
    polyps = sum(len(procedure.polyps) for procedure in found.procedures)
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
