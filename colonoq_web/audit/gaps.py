"""What is missing from the data, what that costs, and how to mend it."""

from dataclasses import dataclass

from django.db.models import Q

from colonoq_web.analysis.scoring.active_model import BY_AN_EARLIER_RULE, active_model
from colonoq_web.audit.selection import Selection
from colonoq_web.procedures.models import Status


@dataclass(frozen=True)
class Gap:
    label: str
    effect: str
    fix: str
    condition: Q
    in_the_form: bool = True  # mended by editing the procedure, rather than on its page


_NO_VERDICT_UNLESS = "A rate gets a verdict only if that would hold whatever they turn out to be."
_UNKNOWN_WITHDRAWAL = Q(score__withdrawal_source="whole_recording")
LENGTH_IN_DOUBT = Q(score__withdrawal_length="in_doubt")
_FIXED = {
    "failed": Gap(
        "Failed videos",
        "They have no score.",
        "See the cause",
        Q(status=Status.FAILED),
        in_the_form=False,
    ),
    "withdrawal": Gap(
        "Unconfirmed withdrawals",
        "Their scores cover the whole recording, and are left out of comparisons.",
        "Mark the withdrawal",
        _UNKNOWN_WITHDRAWAL,
        in_the_form=False,
    ),
    "estimated": Gap(
        "Estimated withdrawals",
        "They count in comparisons, with a start that nobody has confirmed.",
        "Confirm the withdrawal",
        Q(score__withdrawal_source="estimated"),
        in_the_form=False,
    ),
    "length": Gap(
        "Withdrawals whose length is in doubt",
        "A pause or an overlap keeps them out of comparisons until a reviewer decides.",
        "Decide",
        LENGTH_IN_DOUBT,
        in_the_form=False,
    ),
    "not_comparable": Gap(
        "Scores with a serious warning",
        "They are left out of comparisons.",
        "See the warning",
        Q(score__comparable=False) & ~_UNKNOWN_WITHDRAWAL & ~LENGTH_IN_DOUBT,
        in_the_form=False,
    ),
    "marks": Gap(
        "Polyps not yet marked in the video",
        "They have no inspection Q_offline.",
        "Mark the polyps",
        Q(status=Status.SCORED, polyps__gt=0, score__inspection_q_offline=None),
        in_the_form=False,
    ),
    "case_mix": Gap(
        "Missing age, sex or indication",
        "They stay in every figure, and count as the average patient in the funnel plots.",
        "Complete",
        Q(age=None) | Q(sex="") | Q(indication=""),
    ),
    "completeness": Gap(
        "Missing cecal intubation or bowel preparation",
        _NO_VERDICT_UNLESS,
        "Complete",
        Q(cecum_reached=None) | Q(bbps=None),
    ),
}


def gaps(selection: Selection) -> dict[str, Gap]:
    """Nothing is pending at a site that never records it."""
    no_adenomas, no_serrated, no_times = (
        Q(site__in=selection.indicators[key].unrecorded_at)
        for key in ("adr", "serrated_rate", "reported_withdrawal_min")
    )
    return {
        "polyps": Gap(
            "Missing polyp counts", _NO_VERDICT_UNLESS, "Enter the count", Q(polyps=None)
        ),
        "pathology": Gap(
            "Pending pathology",
            _NO_VERDICT_UNLESS,
            "Import the laboratory's file, or enter the adenomas",
            Q(polyps__gt=0, adenomas=None) & ~no_adenomas,
        ),
        "adenomas": Gap(
            "Polyps at a site that does not record adenomas",
            "Without ADR, nobody there can be cleared.",
            "Import the laboratory's file, or enter the adenomas",
            Q(polyps__gt=0) & no_adenomas,
        ),
        "serrated": Gap(
            "Pathology without a count of serrated lesions",
            _NO_VERDICT_UNLESS,
            "Enter the count",
            Q(serrated_lesions=None) & ~Q(adenomas=None) & ~Q(polyps=0) & ~no_serrated,
        ),
        "times": Gap(
            "Polyp-free procedures without a reported withdrawal time",
            "The mean is of the others alone.",
            "Enter the time",
            Q(polyps=0) & ~Q(cecum_reached=False) & ~Q(withdrawal_min__gt=0) & ~no_times,
        ),
        **_FIXED,
        "earlier_model": Gap(
            "Scores by an earlier model or release",
            "They are on another scale, and are left out of the figures from video.",
            "See which",
            Q(status=Status.SCORED) & (~Q(score__model=active_model().name) | BY_AN_EARLIER_RULE),
            in_the_form=False,
        ),
    }


def count_gaps(selection: Selection) -> dict[str, int]:
    matching = selection.columns.matching
    return {key: int(matching(gap.condition).sum()) for key, gap in gaps(selection).items()}
