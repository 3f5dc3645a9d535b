"""What the blind reviews show: ColonoQ against the reviewers, and the report against them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from colonoq_web.analysis.models import Score
from colonoq_web.analysis.scoring.automatic import paired_onsets
from colonoq_web.audit.checks.standing import Standing, with_standing
from colonoq_web.audit.models import BlindReview, Sample, WithdrawalMethod
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.agreement import (
    Agreement,
    agreement,
    clustered_mean,
    clustered_share,
)
from colonoq_web.audit.statistics.intervals import Estimate

MARGIN_S = 60.0
UNSOUND_LENGTHS = ("in_doubt", "wrong")

_PICTURE_S, _REPORT_STEP_S = 1.0, 60.0


@dataclass(frozen=True)
class Comparison:
    """One answer beside the frozen ones. A difference is the other's time less the reviewer's."""

    review: BlindReview
    standing: Standing
    length_is_unsound: bool  # The recording may have been paused in the withdrawal.

    @classmethod
    def of(cls, review: BlindReview, standing: Standing) -> Self:
        score = Score.objects.filter(pk=review.procedure_id)
        return cls(review, standing, score.filter(withdrawal_length__in=UNSOUND_LENGTHS).exists())

    @property
    def was_learned_from(self) -> bool:
        """Learned timing would be judged on what it may have been trained on."""
        return self.review.was_marked and self.review.method == WithdrawalMethod.TIMING

    @property
    def machine_difference_s(self) -> float | None:
        return None if self.was_learned_from else self._less_reviewers(self.review.automatic_s)

    @property
    def report_difference_s(self) -> float | None:
        return None if self.length_is_unsound else self._less_reviewers(self.review.reported_s)

    @cached_property
    def pairs(self) -> list[tuple[float, float]] | None:
        """ColonoQ's and the reviewer's first sight of each polyp that both have."""
        automatic, marked = self.review.automatic_onsets, self.review.onsets
        return None if automatic is None or marked is None else paired_onsets(automatic, marked)

    def _less_reviewers(self, other_s: float | None) -> float | None:
        own_s = self.review.withdrawal_s
        return None if own_s is None or other_s is None else other_s - own_s


@dataclass(frozen=True)
class OnsetAgreement:
    procedures: int
    found: Estimate  # of the reviewers' polyps
    extra: Estimate  # of ColonoQ's onsets
    difference_s: Estimate


class Results:
    """Every draw is pooled, so that one with a poor result cannot be replaced by another."""

    def __init__(self, selection: Selection, sample: Sample | None = None) -> None:
        reviews = BlindReview.objects.of(selection.procedures())
        reviews = reviews.filter(sample=sample) if sample else reviews
        unsound = reviews.filter(procedure__score__withdrawal_length__in=UNSOUND_LENGTHS)
        unsound_ids, drawn = set(unsound.values_list("pk", flat=True)), with_standing(reviews)
        self.drawn = len(drawn)
        self.standings = Counter(each.standing for each in drawn)
        self.answered = [
            Comparison(each.review, each.standing, each.review.pk in unsound_ids)
            for each in drawn
            if each.review.answered_at
        ]
        self.counted = [each for each in self.answered if each.standing == Standing.COUNTED]
        self.timed = [each for each in self.counted if each.review.withdrawal_s is not None]

    def machine(self, method: WithdrawalMethod | None = None) -> Agreement:
        chosen = (each for each in self.timed if method in (None, each.review.method))
        return _agreement((each.machine_difference_s for each in chosen), _PICTURE_S)

    def report(self, *, polyp_free: bool = False) -> Agreement:
        """A report may leave out the time spent on polyps, which the reviewer's includes."""
        chosen = (each for each in self.timed if not polyp_free or each.review.onsets == [])
        return _agreement((each.report_difference_s for each in chosen), _REPORT_STEP_S)

    def onsets(self) -> OnsetAgreement:
        both = [(each.review, each.pairs) for each in self.counted if each.pairs is not None]
        marked = [(len(pairs), len(review.onsets or ())) for review, pairs in both]
        spotted = [(len(pairs), len(review.automatic_onsets or ())) for review, pairs in both]
        lags = [[automatic - own for automatic, own in pairs] for _, pairs in both]
        return OnsetAgreement(
            procedures=len(both),
            found=clustered_share(marked),
            extra=clustered_share([(count - paired, count) for paired, count in spotted]),
            difference_s=clustered_mean(lags, _PICTURE_S),
        )


def _agreement(differences: Iterable[float | None], resolution: float) -> Agreement:
    known = [each for each in differences if each is not None]
    return agreement(known, margin=MARGIN_S, resolution=resolution)
