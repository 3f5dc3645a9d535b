"""Where each drawn procedure stands. It is worked out when asked for, so it is never stale."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from django.db import models

from colonoq_web.audit.checks.sampling import can_be_watched, parts_by_procedure, parts_of
from colonoq_web.audit.models import BlindReview

# A re-analysis may measure a video's length a little differently.
_SAME_LENGTH_S = 1.0

_Layout = list[list[float | None]]


class Standing(models.TextChoices):
    COUNTED = "counted", "Answered blind"
    WAITING = "waiting", "Waiting for a reviewer"
    NOT_BLIND = "not_blind", "Left out: the reviewer had seen ColonoQ's answer"
    VOID = "void", "Void: its parts have changed since the draw"
    VIDEO_GONE = "video_gone", "Not answered: its video can no longer be watched"


@dataclass(frozen=True)
class Drawn:
    review: BlindReview
    standing: Standing


def with_standing(found: Iterable[BlindReview]) -> list[Drawn]:
    reviews = list(found)
    layouts: dict[int | None, _Layout] = defaultdict(list)
    parts = parts_of([each.procedure_id for each in reviews])
    for procedure_id, pk, duration_s in parts.values_list("procedure", "pk", "duration_s"):
        layouts[procedure_id].append([pk, duration_s])
    videos = parts_by_procedure([each.procedure_id for each in reviews if not each.answered_at])

    def standing(review: BlindReview) -> Standing:
        if not _is_same(review.parts, layouts[review.procedure_id]):
            return Standing.VOID
        if review.answered_at:
            return Standing.COUNTED if review.was_blind else Standing.NOT_BLIND
        watchable = can_be_watched(videos[review.procedure_id])
        return Standing.WAITING if watchable else Standing.VIDEO_GONE

    return [Drawn(review, standing(review)) for review in reviews]


def standing_of(review: BlindReview) -> Standing:
    return with_standing([review])[0].standing


def _is_same(then: _Layout, now: _Layout) -> bool:
    return len(then) == len(now) and all(
        pk == other and abs((length_s or 0) - (other_s or 0)) <= _SAME_LENGTH_S
        for (pk, length_s), (other, other_s) in zip(then, now, strict=True)
    )
