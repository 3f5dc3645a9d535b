"""What the pages under Checks show: reports that stray from the video, and blind reviews."""

from datetime import timedelta

import numpy as np
from django.utils import timezone

from colonoq_web.accounts.models import User
from colonoq_web.analysis.models import Score
from colonoq_web.audit.checks.reviewing import answer, take_next
from colonoq_web.audit.checks.sampling import draw_sample
from colonoq_web.audit.models import BlindReview, WithdrawalMethod
from colonoq_web.audit.selection import Selection
from colonoq_web.cli.simulation.footage import OUTSIDE_S
from colonoq_web.cli.simulation.unit import Case
from colonoq_web.procedures.models import Procedure

# G hurries, and writes down a time that meets the guideline. B, rightly, leaves out the polyps.
OVERSTATES, LEAVES_OUT_POLYPS = "Physician G", "Physician B"
_OVERSTATED_BY_MIN = 3

_DRAWN, _ANSWERED = 30, 26
_UNCLEAR_EVERY = 12
_TIMING_ERROR_S, _ONSET_ERROR_S = 22, 3
_FOUND_SHARE, _UNRECONCILED_SHARE = 0.85, 0.15


def misreport(recorded: list[tuple[Procedure, Case]]) -> None:
    """Only where the withdrawal is marked, so that no score moves."""
    marked = set(Score.objects.filter(withdrawal_source="mark").values_list("pk", flat=True))
    for procedure, case in recorded:
        minutes = {
            OVERSTATES: case.withdrawal_s / 60 + _OVERSTATED_BY_MIN,
            LEAVES_OUT_POLYPS: case.inspection_s / 60,
        }.get(case.physician.name)
        if minutes and procedure.withdrawal_min and procedure.pk in marked:
            Procedure.objects.filter(pk=procedure.pk).update(withdrawal_min=round(minutes))


def add_blind_reviews(
    recorded: list[tuple[Procedure, Case]], manager: User, reviewer: User, seed: int
) -> None:
    """The footage shows no cecum and no polyp, so ColonoQ's answers are simulated as well."""
    cases, random = {each.pk: case for each, case in recorded}, np.random.default_rng([seed, 2])
    # Older ones, so that the first procedures that a visitor opens do not wait for a reviewer.
    earlier = Selection(manager, last_day=timezone.localdate() - timedelta(days=180))
    sample = draw_sample(earlier, size=_DRAWN, seed=seed)
    truths = {}
    for review in sample.reviews.all():
        case, exit_s = cases[review.procedure_id], review.parts[0][1] - OUTSIDE_S
        span = exit_s - case.withdrawal_s, exit_s
        onsets = np.linspace(*span, len(case.removals_s) + 2)[1:-1].round().tolist()
        truths[review.pk] = span, onsets
        _simulate_the_machine(review, span, onsets, random)
    for number in range(1, _ANSWERED + 1):
        if taken := take_next(user=reviewer):
            span, onsets = truths[taken.pk]
            withdrawal = span if number % _UNCLEAR_EVERY else None
            answer(user=reviewer, review=taken, withdrawal=withdrawal, onsets=onsets)


def _simulate_the_machine(
    review: BlindReview, span: tuple[float, float], onsets: list[float], random: np.random.Generator
) -> None:
    review.method = WithdrawalMethod.TIMING
    review.automatic_start_s = max(span[0] + _TIMING_ERROR_S * random.standard_t(3), 0)
    review.automatic_end_s = span[1]
    spotted = [
        random.normal(t_s, _ONSET_ERROR_S)
        if random.random() < _FOUND_SHARE
        else random.uniform(*span)
        for t_s in onsets
    ]
    unreconciled = onsets and random.random() < _UNRECONCILED_SHARE
    review.automatic_onsets = None if unreconciled else sorted(spotted)
    review.save()
