"""What the procedure's page and the physician's show of an analysis."""

from dataclasses import asdict
from typing import Any

from colonoq_web.analysis.models import Extraction, MarkKind, Score
from colonoq_web.analysis.outages import StorageOutageError
from colonoq_web.analysis.scoring.active_model import activated_models, model_of, timeline_by
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.scoring.estimates import Suggestion, suggested_starts
from colonoq_web.analysis.scoring.score import features_of
from colonoq_web.procedures.models import Procedure, Status
from inference.clock import format_clock, parse_clock
from inference.errors import InferenceError, ModelError
from inference.heads.probes import cecum_probe_accuracy
from inference.pictures.review_copies import read_picture
from inference.quality.breakdown import longest_of
from inference.quality.model import QualityModel
from inference.quality.moments import RatedStretch, best_and_worst
from inference.quality.withdrawal import Withdrawal, WithdrawalSource

__all__ = ["cecum_probe_accuracy", "format_clock", "parse_clock"]  # for the pages


class Review:
    def __init__(self, procedure: Procedure) -> None:
        self._score = procedure.score
        self.clock = ProcedureClock(procedure)
        model = _model_behind(self._score)
        self.features = features_of(self.clock)
        self.timeline = timeline_by(model, self.clock, self.features)
        # From the kind of view that earns most Q to the one that earns least.
        self.clusters = [
            {"number": int(number), "name": model.cluster_names[number]}
            for number in (-model.weights).argsort()
        ]

    def stretches(self) -> dict[str, list[dict[str, Any]]]:
        best, worst = best_and_worst(self.timeline, _withdrawal_of(self._score))
        return {"best": [*map(self._located, best)], "worst": [*map(self._located, worst)]}

    def suggestions(self) -> list[Suggestion]:
        return suggested_starts(self.features)

    def _located(self, stretch: RatedStretch) -> dict[str, Any]:
        video, offset_s = self.clock.locate(stretch.picture_s + 1e-3)
        return {**asdict(stretch), "video_id": video.pk, "second": int(offset_s)}


def longest_stretch(clock: ProcedureClock, part: str) -> RatedStretch | None:
    """Of one part of the scored withdrawal. None also while its features cannot be read."""
    score = clock.procedure.score
    try:
        by_starter = timeline_by(model_of(None), clock, features_of(clock))
    except (InferenceError, Extraction.DoesNotExist, StorageOutageError):
        return None
    marks = [each for each in score.marks if each["kind"] != MarkKind.WITHDRAWAL]
    polyp_time = [(each["start_s"], each["end_s"]) for each in (*marks, *(score.episodes or ()))]
    return longest_of(part, by_starter, _withdrawal_of(score), polyp_time)


def _withdrawal_of(score: Score) -> Withdrawal:
    source = WithdrawalSource(score.withdrawal_source)
    return Withdrawal(score.withdrawal_start_s, score.withdrawal_end_s, source)


def _model_behind(score: Score) -> QualityModel:
    """An earlier release's starter is gone, so the one that will redo its score stands in."""
    if score.model_kind == "starter" and score.by_an_earlier_rule:
        return model_of(None)
    for model in activated_models():
        if model.name == score.model:
            return model
    raise ModelError("The model behind this score cannot be read.")


def review_of(procedure: Procedure) -> Review | None:
    """None while there is no score, or if the features behind it have gone."""
    if procedure.status != Status.SCORED:
        return None
    try:
        return Review(procedure)
    except (InferenceError, Extraction.DoesNotExist):
        return None


def picture_at(extraction: Extraction, second: int) -> bytes | None:
    """A JPEG from the review copy, so it is cropped and blanked as that is."""
    if second >= (extraction.video.duration_s or 0):
        return None
    try:
        return read_picture(extraction.review_copy, second)
    except InferenceError:
        return None
