"""Stretches that may show a polyp, for a reviewer to mark or dismiss."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.core.exceptions import ValidationError
from django.db import models

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.models import Dismissal, Extraction, MarkKind
from colonoq_web.analysis.scoring.clock import ProcedureClock
from colonoq_web.analysis.scoring.rescoring import rescoring
from colonoq_web.analysis.scoring.score import features_of
from colonoq_web.procedures.models import Procedure, Status
from inference.errors import InferenceError
from inference.features import Features
from inference.heads.polyps import suggest_polyps


class SuggestionState(models.TextChoices):
    OPEN = "open"
    MARKED = "marked"
    DISMISSED = "dismissed"


@dataclass(frozen=True)
class PolypSuggestion:
    start_s: float
    end_s: float
    peak_s: float
    score: float
    state: SuggestionState
    video_id: int
    second: int  # of the peak, in that video


def suggestions_in(clock: ProcedureClock, parts: Sequence[Features]) -> list[PolypSuggestion]:
    marks = [mark for mark in clock.marks() if mark.kind == MarkKind.POLYP]
    dismissals = list(Dismissal.objects.filter(video__in=clock.parts))
    suggestions = []
    for video, features in zip(clock.parts, parts, strict=True):
        for found in suggest_polyps(features):
            start_s, end_s, peak_s = (
                round(clock.start_of[video.pk] + offset_s, 6)
                for offset_s in (found.start_s, found.end_s, found.peak_s)
            )
            state = SuggestionState.OPEN
            # By the peak's own second: a mark that only touches the stretch is another polyp's.
            if any(mark.start_s < peak_s + 0.99 and mark.end_s > peak_s + 0.01 for mark in marks):
                state = SuggestionState.MARKED
            elif any(
                each.video_id == video.pk
                and each.start_offset_s <= found.peak_s < each.end_offset_s
                for each in dismissals
            ):
                state = SuggestionState.DISMISSED
            suggestions.append(
                PolypSuggestion(
                    start_s, end_s, peak_s, found.score, state, video.pk, int(found.peak_s)
                )
            )
    return suggestions


def suggestions_of(clock: ProcedureClock) -> list[PolypSuggestion]:
    """None while there is no score, or if the features behind it have gone."""
    if clock.procedure.status != Status.SCORED:
        return []
    try:
        return suggestions_in(clock, features_of(clock))
    except (InferenceError, Extraction.DoesNotExist):
        return []


def dismiss(*, user: User, procedure: Procedure, t_s: float) -> None:
    """The suggestion that spans this moment."""
    user.require(Right.RECORD)
    with rescoring(procedure):
        clock = ProcedureClock(procedure)
        found = [each for each in suggestions_of(clock) if each.start_s <= t_s < each.end_s]
        if not found:
            raise ValidationError({"t_s": "No polyp is suggested at this moment."})
        part_start_s = clock.start_of[found[0].video_id]
        Dismissal.objects.get_or_create(
            video_id=found[0].video_id,
            start_offset_s=round(found[0].start_s - part_start_s, 3),
            end_offset_s=round(found[0].end_s - part_start_s, 3),
            defaults={"made_by": user},
        )


def restore_dismissed(*, user: User, procedure: Procedure) -> None:
    user.require(Right.RECORD)
    with rescoring(procedure):
        Dismissal.objects.filter(video__procedure=procedure).delete()
