"""Two models' scores for the same procedures, worked out on the spot and never stored."""

from dataclasses import dataclass

from colonoq_web.accounts.models import User
from colonoq_web.analysis.models import Extraction
from colonoq_web.analysis.own_features import features_for
from colonoq_web.analysis.procedure_clock import ProcedureClock
from colonoq_web.analysis.scoring import features_of
from colonoq_web.procedures.models import Procedure, Video
from inference.errors import InferenceError
from inference.quality.model import QualityModel
from inference.quality.score import q_minutes
from inference.quality.timeline import build_timeline

# As many as can be scored twice while a reader waits for the page.
_MOST_PROCEDURES = 100


@dataclass(frozen=True)
class ScoredTwice:
    procedure: Procedure
    withdrawal_min: float
    q_offline: tuple[float, float]


def score_twice(user: User, first: QualityModel, second: QualityModel) -> list[ScoredTwice]:
    """The user's newest procedures that have a comparable score."""
    with_features = Video.objects.filter(extraction__isnull=False).values("procedure")
    procedures = Procedure.objects.visible_to(user).filter(
        score__comparable=True, pk__in=with_features
    )
    newest = procedures.select_related("score").order_by("-performed_on", "-pk")
    rows = []
    for procedure in newest[:_MOST_PROCEDURES]:
        span = procedure.score.withdrawal_start_s, procedure.score.withdrawal_end_s
        try:
            clock = ProcedureClock(procedure)
            if parts := features_of(clock):
                a, b = (
                    q_minutes(build_timeline(features_for(model, clock, parts), model), *span)
                    for model in (first, second)
                )
                rows.append(ScoredTwice(procedure, procedure.score.withdrawal_s / 60, (a, b)))
        except (InferenceError, Extraction.DoesNotExist):
            continue
    return rows
