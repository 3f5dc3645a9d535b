"""Which of a physician's procedures show what their suggestion speaks of, and which the opposite.

They are taken from the latest, which a physician can still remember.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from django.db.models import Q

from colonoq_web.audit.advice.habits import inspection_s, withdrawals_for
from colonoq_web.audit.advice.suggestion import Suggestion, Topic
from colonoq_web.audit.mirror.columns import Columns, Mask, Numbers
from colonoq_web.audit.models import BlindReview
from colonoq_web.audit.selection import Selection, counted_in

_SHOWN, _AMONG_THE_LATEST = 3, 30
TIMED_BY_VIDEO = ("mark", "typed", "estimated")  # sources of a withdrawal


@dataclass(frozen=True)
class Examples:
    showing: list[int]  # procedures' ids, the plainest first
    best: int | None


@dataclass(frozen=True)
class _Pool:
    procedures: Columns
    badness: Numbers
    shows: Mask
    contrasts: Mask


def examples_of(
    selection: Selection, suggestion: Suggestion, unwatchable: Collection[int]
) -> Examples:
    """Those without a video that can be watched are taken only where there are too few others."""
    pool = _pool(selection, suggestion)
    own, ids = pool.procedures, pool.procedures["pk"].astype(int)
    # A moment would give away the answer to a blind review.
    waiting = BlindReview.objects.filter(procedure__physician=selection.physician, answered_at=None)
    free = ~np.isin(ids, list(waiting.values_list("procedure", flat=True)))
    unfilmed = own.matching(Q(score=None)) | np.isin(ids, list(unwatchable))

    def in_order(wanted: Mask, rank: Numbers) -> list[int]:
        rows = np.flatnonzero(wanted & free)
        latest = np.lexsort((-ids[rows], -own["performed_on"][rows], unfilmed[rows]))
        rows = rows[latest[:_AMONG_THE_LATEST]]
        return [*map(int, rows[np.lexsort((rank[rows], unfilmed[rows]))])]

    clear_s, showing = own["score__clear_s"], in_order(pool.shows, -pool.badness)
    contrasts = pool.contrasts & selection.indicators["q_offline"].counts(own) & (clear_s > 0)
    best = next(iter(in_order(contrasts, -clear_s * _share(own, "clear_s"))), None)
    if best is not None:
        # Nothing is held up as a fault that is better than the contrast.
        no_better = [row for row in showing if pool.badness[row] >= pool.badness[best]]
        if showing and not no_better:
            best = None
        else:
            showing = [row for row in no_better if row != best] or no_better
    showing = showing[: _SHOWN if suggestion.asks_for_a_change else _SHOWN - 1]
    return Examples([int(ids[row]) for row in showing], None if best is None else int(ids[best]))


def _pool(selection: Selection, suggestion: Suggestion) -> _Pool:
    indicators, topic = selection.indicators, suggestion.topic
    if topic == Topic.WITHDRAWAL:
        return _withdrawals(selection, suggestion.minutes)
    if topic in (Topic.CECUM, Topic.PREPARATION, Topic.LOCAL):
        assert suggestion.indicator
        indicator = indicators[suggestion.indicator]
        own = counted_in(selection.columns, indicator)
        missed = (indicator.measure(own) > 0) != indicator.higher_is_better
        badness = missed.astype(float)
        if topic == Topic.PREPARATION:
            badness *= 10 - np.nan_to_num(own["bbps"], nan=5)
        # A good view is no contrast to a local measure, which may be about anything.
        return _Pool(own, badness, missed, ~missed & (topic != Topic.LOCAL))
    if topic == Topic.DETECTION:
        own = counted_in(selection.columns, indicators["polyp_free_q_offline"])
        everything = np.ones(len(own), bool)
        return _Pool(own, -own["score__clear_s"], everything, everything)
    part = "parked_s" if topic == Topic.PARKED else "poor_s"
    own = withdrawals_for(selection, part)
    share = _share(own, part)
    return _Pool(own, share, share > 0, share <= (np.median(share) if len(own) else 0))


def _withdrawals(selection: Selection, least_minutes: float) -> _Pool:
    """By the video's time where there is one, so that no moment contradicts its own sentence."""
    own, indicators = selection.columns, selection.indicators
    by_video, reported = indicators["video_withdrawal_min"], indicators["reported_withdrawal_min"]
    timed = own.matching(Q(score__comparable=True, score__withdrawal_source__in=TIMED_BY_VIDEO))
    minutes = np.where(timed, by_video.measure(own), reported.measure(own))
    known = by_video.counts(own) | reported.counts(own)
    short = known & (minutes < least_minutes)
    long = known & (minutes >= min(least_minutes, np.median(minutes[known])))
    return _Pool(own, -minutes, short, long)


def _share(withdrawals: Columns, part: str) -> Numbers:
    return withdrawals[f"score__{part}"] / np.maximum(inspection_s(withdrawals), 1)
