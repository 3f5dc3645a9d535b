"""Reported withdrawal times against those that the video gives by itself.

A report gives whole minutes, and may or may not include the time spent on polyps. So a procedure
is listed only if neither reading fits, and a physician is named only beyond chance.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from django.db.models import Q

from colonoq_web.analysis.fitting.timing import BY_A_PERSON
from colonoq_web.analysis.models import Timing
from colonoq_web.analysis.scoring.active_model import BY_AN_EARLIER_RULE
from colonoq_web.audit.checks.results import UNSOUND_LENGTHS
from colonoq_web.audit.mirror.columns import Columns, Mask, Numbers
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.agreement import mean_difference, side_beyond_chance
from colonoq_web.audit.statistics.intervals import Estimate, Sums
from colonoq_web.audit.tallies import as_sums, distinct, sums_in
from colonoq_web.procedures.models import Procedure

# Two clock times in whole minutes can put their difference out by one.
ROUNDING_MIN = 1.0
# And two people may place the start of a withdrawal a minute apart.
TOLERANCE_MIN = ROUNDING_MIN + 1.0
# Where the polyps are not all marked, each may have taken this long.
UNMARKED_POLYP_MIN = 5.0
FEWEST_FOR_A_VERDICT = 5

_USUAL_DEVIATION_MIN = 1.0


class Disagreement(IntEnum):
    NONE = 0
    LONGER = 1
    SHORTER = 2
    DOES_NOT_FIT = 3


@dataclass(frozen=True)
class MeanDifferences:
    """The report less the video, in minutes."""

    every: Sums
    polyp_free: Sums
    # Learned timing may err the same way for all of one physician's videos, so no n cancels it.
    estimates_off_by_min: float = 0.0

    @property
    def of_every(self) -> Estimate:
        return mean_difference(self.every, ROUNDING_MIN)

    @property
    def of_polyp_free(self) -> Estimate:
        return mean_difference(self.polyp_free, ROUNDING_MIN)

    @property
    def verdict(self) -> Disagreement | None:
        """None with too few procedures. Leaving out polyp time can only shorten a report."""
        if self.every.n < FEWEST_FOR_A_VERDICT:
            return None
        if 1 in (self._side(self.every), self._side(self.polyp_free)):
            return Disagreement.LONGER
        return Disagreement.SHORTER if self._side(self.polyp_free) < 0 else Disagreement.NONE

    def _side(self, sums: Sums) -> int:
        if sums.n < FEWEST_FOR_A_VERDICT:
            return 0
        margin = ROUNDING_MIN + self.estimates_off_by_min
        return side_beyond_chance(sums, margin=margin, usual_deviation=_USUAL_DEVIATION_MIN)


class ReportCheck:
    """Each array has an entry for each of `procedures`: those with a score and a reported time."""

    def __init__(self, selection: Selection) -> None:
        # Reports write 0 for "not timed".
        both = Q(withdrawal_min__gt=0) & Q(score__withdrawal_s__gt=0)
        timed = selection.columns.where(both & ~BY_AN_EARLIER_RULE)
        self.with_both = len(timed)
        self.procedures = procedures = timed.where(_shows_true_times(timed))
        self.reported_min = procedures["withdrawal_min"]
        self.video_min = procedures["score__video_withdrawal_s"] / 60
        self.inside_min = procedures["score__inside_s"] / 60
        self.is_estimated = ~procedures.matching(Q(score__withdrawal_source__in=BY_A_PERSON))
        self.compared: Mask = ~np.isnan(self.video_min)
        self.difference_min = self.reported_min - self.video_min

        timing = Timing.objects.first()
        self._off_by_min = np.where(self.is_estimated, timing.limit_s / 60 if timing else 0.0, 0.0)
        tolerance = TOLERANCE_MIN + self._off_by_min
        shortfall = -self.difference_min - _most_polyp_min(procedures)
        overhang = self.reported_min - self.inside_min
        # NaN, where something is unknown, is never beyond a limit.
        self._found = {
            Disagreement.DOES_NOT_FIT: overhang > ROUNDING_MIN,
            Disagreement.LONGER: self.difference_min > tolerance,
            Disagreement.SHORTER: shortfall > tolerance,
        }
        found = list(self._found.values())
        self.kinds = np.select(found, list(self._found), Disagreement.NONE)  # the first that holds
        sizes = [np.fmax(overhang, self.difference_min), self.difference_min, shortfall]
        self._size = np.select(found, sizes)

    def listed(self, kind: Disagreement | None = None) -> np.ndarray:
        """The places of the procedures that disagree, the largest disagreement first."""
        places = np.flatnonzero(self._found[kind] if kind else self.kinds)
        return places[np.argsort(-self._size[places], kind="stable")]

    def overall(self) -> MeanDifferences:
        return self._grouped(np.zeros(len(self.procedures), np.intp), 1)[0]

    def by_physician(self) -> dict[int, tuple[MeanDifferences, int]]:
        """By their ids, with the number of their procedures that are listed."""
        ids, places = distinct(self.procedures["physician"])
        listed = np.bincount(places[self.kinds > 0], minlength=len(ids)).tolist()
        rows = zip(ids, self._grouped(places, len(ids)), listed, strict=True)
        return {pk: (means, count) for pk, means, count in rows if means.every.n or count}

    def _grouped(self, places: np.ndarray, groups: int) -> list[MeanDifferences]:
        polyp_free = self.compared & (_most_polyp_min(self.procedures) == 0)
        every, without = (
            as_sums(sums_in(places[chosen], groups, self.difference_min[chosen]))
            for chosen in (self.compared, polyp_free)
        )
        off_by = as_sums(sums_in(places[self.compared], groups, self._off_by_min[self.compared]))
        return [*map(MeanDifferences, every, without, (s.mean if s.n else 0.0 for s in off_by))]


def _shows_true_times(procedures: Columns) -> Mask:
    """Not where footage may be missing or doubled.

    A score is also kept from comparisons when the report does not fit, and that is what is sought.
    """
    by_the_report = Q(score__withdrawal_source__in=("reported", "whole_recording"))
    sound = procedures.matching(Q(score__comparable=True) | by_the_report)
    uploading = Procedure.objects.filter(uploads__isnull=False, uploads__video=None)
    unsound = Q(score__withdrawal_length__in=UNSOUND_LENGTHS)
    unsound |= Q(pk__in=uploading.values_list("pk", flat=True))
    return sound & ~procedures.matching(unsound)


def _most_polyp_min(procedures: Columns) -> Numbers:
    """The time that a report may have left out. NaN where there may be any number of polyps."""
    known = np.nan_to_num(procedures["score__polyp_time_s"]) / 60
    all_marked = ~np.isnan(procedures["score__inspection_q_offline"])
    by_a_person = procedures.matching(Q(score__withdrawal_source__in=BY_A_PERSON))
    at_most = np.maximum(known, UNMARKED_POLYP_MIN * procedures["polyps"])
    return np.where(all_marked & by_a_person, known, at_most)
