"""Drawing a random sample of procedures, and freezing what ColonoQ says of each.

Nobody chooses a procedure: the server draws, every draw is kept, and none is drawn twice.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.fitting.timing import BY_A_PERSON
from colonoq_web.analysis.scoring.active_model import BY_AN_EARLIER_RULE
from colonoq_web.analysis.scoring.automatic import automatic_withdrawal
from colonoq_web.analysis.scoring.review import Review, review_of
from colonoq_web.audit.models import BlindReview, Sample, WithdrawalMethod
from colonoq_web.audit.selection import Selection
from colonoq_web.procedures.models import Procedure, Status, Video

LARGEST_SAMPLE = 200

_AT_A_TIME = 500


def draw_sample(selection: Selection, *, size: int, seed: int | None = None) -> Sample:
    """It is smaller than asked if there are too few procedures. Only simulations give a seed."""
    user, random = selection.user, np.random.default_rng(seed)
    user.require(Right.MANAGE)
    drawn_before = BlindReview.objects.values_list("procedure", flat=True)
    # A score from before an upgrade has no onsets until it has been made again.
    scored = selection.columns.where(Q(status=Status.SCORED) & ~BY_AN_EARLIER_RULE)
    pool = scored.where(~np.isin(scored["pk"], list(drawn_before)))
    marked = pool.matching(Q(score__withdrawal_source__in=BY_A_PERSON))
    in_turn = np.concatenate([random.permutation(pool["pk"][each]) for each in (~marked, marked)])
    # Outside the transaction, as it reads each procedure's features.
    reviews = list(islice(_reviews_of(in_turn.astype(int).tolist()), size))
    if not reviews:
        raise ValidationError(
            "There is nothing to draw. A procedure needs a score and a video that can still be "
            "watched, and must not have been drawn before."
        )
    # Otherwise a late place in the order would tell the reviewer that it is marked.
    reviews = [reviews[place] for place in random.permutation(len(reviews))]
    try:
        return _store(selection, reviews, asked=size, pool=len(pool))
    except IntegrityError:
        message = "A procedure was deleted, or drawn by someone else, meanwhile. Draw again."
        raise ValidationError(message) from None


@transaction.atomic
def _store(selection: Selection, reviews: list[BlindReview], *, asked: int, pool: int) -> Sample:
    sample = Sample.objects.create(
        first_day=selection.first_day,
        last_day=selection.last_day,
        asked=asked,
        size=len(reviews),
        pool=pool,
        drawn_by=selection.user.username,
    )
    sites = [selection.site] if selection.site else Site.objects.visible_to(selection.user)
    sample.sites.set(sites)
    for review in reviews:
        review.sample = sample
    BlindReview.objects.bulk_create(reviews)
    access_log.note_procedures(review.procedure_id for review in reviews)
    access_log.note(f"sample {sample.pk}")
    return sample


def _reviews_of(ids: list[int]) -> Iterator[BlindReview]:
    """Unsaved, of those that can be watched."""
    for start in range(0, len(ids), _AT_A_TIME):
        some = ids[start : start + _AT_A_TIME]
        parts = parts_by_procedure(some)
        for pk in some:
            if can_be_watched(parts[pk]):
                procedure = Procedure.objects.select_related("score").filter(pk=pk).first()
                if procedure and (review := review_of(procedure)):
                    yield _frozen(procedure, review)


def _frozen(procedure: Procedure, review: Review) -> BlindReview:
    frozen = BlindReview(
        procedure=procedure,
        parts=layout_of(review.clock.parts),
        was_marked=procedure.score.withdrawal_source in BY_A_PERSON,
        method=WithdrawalMethod.NONE,
        automatic_onsets=procedure.score.spotted_onsets,
        # Reports write 0 for "not timed".
        reported_s=60 * procedure.withdrawal_min if procedure.withdrawal_min else None,
    )
    if found := automatic_withdrawal(review):
        frozen.method = WithdrawalMethod.TIMING if found.is_learned else WithdrawalMethod.CECUM
        frozen.automatic_start_s, frozen.automatic_end_s = found.start_s, found.end_s
    return frozen


def parts_of(procedure_ids: list[int]) -> QuerySet[Video]:
    """As on each procedure's clock: in order, and without copies."""
    return Video.objects.filter(procedure__in=procedure_ids, copy=None)


def parts_by_procedure(procedure_ids: list[int]) -> dict[int | None, list[Video]]:
    parts = defaultdict(list)
    for video in parts_of(procedure_ids).select_related("extraction"):
        parts[video.procedure_id].append(video)
    return parts


def layout_of(parts: list[Video]) -> list[list[float | None]]:
    """Times on a procedure's clock keep their meaning for as long as this stays the same."""
    return [[part.pk, part.duration_s] for part in parts]


def can_be_watched(parts: list[Video]) -> bool:
    return bool(parts) and all(
        hasattr(part, "extraction")
        and part.extraction.pictures_are_checked
        and part.extraction.review_copy.exists()
        for part in parts
    )
