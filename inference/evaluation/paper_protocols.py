"""The experiments of Yao et al. on HyperKvasir: classes (C.3), segments and polyp outlines (C.4).

Each of the two folds is scored by what was fitted on the other.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from inference.datasets.hyperkvasir import (
    CECUM,
    MAYO_GRADES,
    HyperKvasir,
    Still,
    Track,
    black_out_inset,
)
from inference.encoders.protocols import Encoder
from inference.errors import RefusedInputError
from inference.evaluation.mask_scores import (
    Match,
    fit_segment_probe,
    fit_unsupervised,
    match_masks,
    score_matches,
    with_truth,
)
from inference.segmentation.method import Method
from inference.segmentation.scene import enlarge_mask, find_scene
from inference.segmentation.segmenter import FIRST_SIDE, PolypProbe, Segmenter, find_polyps
from inference.training.polyp_examples import CachedPatches, gather_examples
from inference.training.polyp_heads import PROBE_RECIPE, fit_polyp_head
from inference.training.probes import group_twins

Figures = dict[str, Any]
_Points = NDArray[np.float32]
_Labels = NDArray[np.str_]

_FOLDS = (0, 1)


def evaluate_classes(data: HyperKvasir, encoder: Encoder, track: Track) -> Figures:
    """On the embedding that scores are made from. A task without its classes is None."""
    stills = data.labelled
    rows = []
    for still in track(stills, "Embedding"):
        # Only some classes show the position inset, which would give them away.
        image = Image.fromarray(black_out_inset(still.read()))
        picture = image.resize((encoder.size, encoder.size), Image.Resampling.BICUBIC)
        rows.append(encoder.embed(np.asarray(picture)[None])[0])
    points = np.array(rows)
    labels, folds = np.array([s.label for s in stills]), np.array([s.fold for s in stills])

    def task(rows: NDArray[np.bool_]) -> Figures | None:
        if any(len(set(labels[rows & (folds == fold)])) < 2 for fold in _FOLDS):
            return None
        figures: Figures = {"classes": len(set(labels[rows])), "images": int(rows.sum())}
        for name, classify in (("linear_probe", linear_probe), ("knn", weighted_neighbours)):
            figures[name] = _averaged(
                cross_validate(classify, points[rows], labels[rows], folds[rows])
            )
        return figures

    return {"all": task(np.ones(len(stills), bool)), "mayo": task(np.isin(labels, MAYO_GRADES))}


def evaluate_segments(
    data: HyperKvasir, encoder: CachedPatches, method: Method, seed: int, track: Track
) -> Figures:
    _check_folds(data)
    segmenter, pictures, truths = Segmenter(encoder, method), {}, {}
    for still in track(data.masked, "Segmenting"):
        picture = still.read()
        truths[still] = still.read_mask(picture.shape)
        pictures[still] = with_truth(segmenter.segment(picture), truths[still])
    figures: Figures = {"images": len(data.masked)}
    for name, fit in (("unsupervised", fit_unsupervised), ("segment_probe", fit_segment_probe)):
        scores = []
        for fold in _FOLDS:
            chooser = fit([pictures[still] for still in data.masked if still.fold != fold], seed)
            tested = [still for still in data.masked if still.fold == fold]
            matches = [_match(pictures[still].mask(chooser), truths[still]) for still in tested]
            scores.append(score_matches(matches))
        figures[name] = _averaged(scores)
    return figures


def evaluate_patch_probe(
    data: HyperKvasir, encoder: CachedPatches, seed: int, track: Track
) -> Figures:
    """The shipped probe's recipe. A normal cecum with a twin in the other fold is left out."""
    _check_folds(data)
    examples = gather_examples(data, encoder, seed, track)
    ceca = _without_twins_across_folds([still for still in data.labelled if still.label == CECUM])
    as_given, covered, marked = [], [], []
    for fold in _FOLDS:
        training = [example for example in examples if example.still.fold != fold]
        head = fit_polyp_head(training, PROBE_RECIPE, encoder.id, name="", fitted_on={}, seed=seed)
        probe = PolypProbe(head, encoder)
        matches, covered_matches = [], []
        tested = [still for still in [*data.masked, *ceca] if still.fold == fold]
        for still in track(tested, f"Outlining fold {fold}"):
            picture = still.read()
            found = _outline(black_out_inset(picture), probe)
            if still.mask is None:
                marked.append(found.any())
                continue
            truth = still.read_mask(picture.shape)
            matches.append(_match(_outline(picture, probe), truth))
            covered_matches.append(_match(found, black_out_inset(truth.astype(np.uint8)) > 0))
        as_given.append(score_matches(matches))
        covered.append(score_matches(covered_matches))
    return {
        "images": len(data.masked),
        "as_given": _averaged(as_given),
        "inset_masked": _averaged(covered),
        "normal_cecum": {"images": len(marked), "marked": int(sum(marked))},
    }


def _check_folds(data: HyperKvasir) -> None:
    if {still.fold for still in data.masked} != set(_FOLDS):
        raise RefusedInputError("Both folds need polyps with masks, in a folder called masks.")


def _without_twins_across_folds(stills: list[Still]) -> list[Still]:
    if not stills:
        return []
    groups = group_twins([still.path for still in stills])
    folds = np.array([still.fold for still in stills])
    shared = np.intersect1d(groups[folds == 0], groups[folds == 1])
    return [still for still, group in zip(stills, groups, strict=True) if group not in shared]


def _outline(picture: NDArray[np.uint8], probe: PolypProbe) -> NDArray[np.bool_]:
    scene = find_scene(picture)
    return find_polyps(scene, probe, scene.cut(FIRST_SIDE)) if scene else np.zeros((1, 1), bool)


def _match(small: NDArray[np.bool_], truth: NDArray[np.bool_]) -> Match:
    return match_masks(enlarge_mask(small, truth.shape), truth)


def _averaged(scores: Sequence[Any]) -> Figures:
    """The mean of the folds' scores, which are dataclasses, and each fold's own."""
    folds = [asdict(each) for each in scores]
    return {**{key: float(np.mean([f[key] for f in folds])) for key in folds[0]}, "folds": folds}


_NEIGHBOURS, _TEMPERATURE = 20, 0.07  # as in DINO's protocol
_INVERSE_PENALTIES = (0.003, 0.03, 0.3)
_INNER_FOLDS = 3


@dataclass(frozen=True)
class ClassScores:
    macro_f1: float
    micro_f1: float


def linear_probe(known: _Points, labels: _Labels, unknown: _Points) -> _Labels:
    """Logistic regression, with the penalty that cross-validates best on the known points."""

    def predict(fitted: NDArray[np.bool_], asked: _Points, inverse_penalty: float) -> _Labels:
        if len(set(labels[fitted])) < 2:
            return np.full(len(asked), labels[0])
        probe = make_pipeline(
            StandardScaler(), LogisticRegression(C=inverse_penalty, max_iter=1000)
        )
        return np.asarray(probe.fit(known[fitted], labels[fitted]).predict(asked))

    # Each class is dealt round the inner folds; some have too few stills for scikit-learn's.
    inner = np.argsort(np.argsort(labels, kind="stable")) % _INNER_FOLDS

    def merit(inverse_penalty: float) -> float:
        guesses = labels.copy()
        for fold in np.unique(inner):
            guesses[inner == fold] = predict(inner != fold, known[inner == fold], inverse_penalty)
        return _score(labels, guesses).macro_f1

    return predict(np.ones(len(known), bool), unknown, max(_INVERSE_PENALTIES, key=merit))


def weighted_neighbours(known: _Points, labels: _Labels, unknown: _Points) -> _Labels:
    """The 20 nearest points of unit length vote, each with exp(cosine / 0.07)."""
    cosines = unknown @ known.T
    nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :_NEIGHBOURS]
    weights = np.exp(np.take_along_axis(cosines, nearest, 1) / _TEMPERATURE)
    classes = np.unique(labels)
    votes = [(weights * (labels[nearest] == name)).sum(1) for name in classes]
    return np.asarray(classes[np.argmax(votes, 0)])


def cross_validate(
    classify: Callable[[_Points, _Labels, _Points], _Labels],
    points: _Points,
    labels: _Labels,
    folds: NDArray[np.int64],
) -> list[ClassScores]:
    """The scores on fold 0 and on fold 1, each when fitted on the other."""
    return [
        _score(labels[test], classify(points[~test], labels[~test], points[test]))
        for test in (folds == 0, folds == 1)
    ]


def _score(truth: _Labels, guesses: _Labels) -> ClassScores:
    macro, micro = (f1_score(truth, guesses, average=mean) for mean in ("macro", "micro"))
    return ClassScores(float(macro), float(micro))
