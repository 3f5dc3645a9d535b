"""What each indicator measures and which procedures it counts.

Figures, the lists behind them and a procedure's own explanation all come from these definitions.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from django.db.models import Case, Q, TextField, Value, When

from colonoq_web.analysis.active_model import active_model
from colonoq_web.audit.grouping import Measured
from colonoq_web.audit.mirror.columns import Columns, Mask, Numbers
from colonoq_web.audit.models import Profile
from colonoq_web.audit.models.profile import TargetKind
from colonoq_web.audit.statistics.intervals import Kind
from colonoq_web.procedures.models import Indication, Status

# A condition and its reason. An unknown value matches no condition, so an unknown age or indication
# keeps a procedure in.
Exclusion = tuple[Q, str]
Measure = Callable[[Columns], Numbers]
Unit = Literal["%", "Q-minutes", "minutes", ""]

AWAITING_PATHOLOGY = "Its pathology has not been entered yet."


@dataclass(frozen=True)
class Indicator:
    key: str
    label: str
    meaning: str
    kind: Kind
    unit: Unit
    measure: Measure
    exclusions: tuple[Exclusion, ...]
    target_kind: str | None = None
    primary: bool = False  # whether being below target needs attention
    pending: Q | None = None  # in the denominator but for its pathology
    most: float = float("inf")

    def counts(self, procedures: Columns) -> Mask:
        return _meeting_none(procedures, self._every_exclusion())

    def of(self, procedures: Columns) -> Measured:
        return Measured(self.counts(procedures), self.measure(procedures))

    def reason(self) -> Case:
        """Why a procedure is not counted, or NULL if it is."""
        reasons = [When(when, then=Value(reason)) for when, reason in self._every_exclusion()]
        return Case(*reasons, default=None, output_field=TextField())

    def pending_at_best(self, procedures: Columns) -> Measured:
        """The most that each procedure awaiting only its pathology could add."""
        most = procedures["polyps"] if self.kind == "count" else np.ones(len(procedures))
        if not self.pending:
            return Measured(np.zeros(len(procedures), bool), most)
        eligible = _meeting_none(procedures, self.exclusions)
        return Measured(eligible & procedures.matching(self.pending), most)

    def _every_exclusion(self) -> tuple[Exclusion, ...]:
        pending = [(self.pending, AWAITING_PATHOLOGY)] if self.pending else []
        return (*self.exclusions, *pending)


def _meeting_none(procedures: Columns, exclusions: tuple[Exclusion, ...]) -> Mask:
    kept = np.ones(len(procedures), bool)
    for condition, _ in exclusions:
        kept &= ~procedures.matching(condition)
    return kept


def _column(name: str) -> Measure:
    return lambda procedures: procedures[name]


def _scored_minutes(procedures: Columns) -> Numbers:
    return procedures["score__withdrawal_s"] / 60


def _one_if(condition: Q) -> Measure:
    return lambda procedures: procedures.matching(condition).astype(float)


def _indications(excluded: list[str]) -> tuple[Exclusion, ...]:
    if not excluded:
        return ()
    *others, last = [str(Indication(each).label).lower() for each in excluded]
    names = f"{', '.join(others)} or {last}" if others else last
    return ((Q(indication__in=excluded), f"Its indication is {names}."),)


_ROUTINE = _indications([Indication.GENETIC, Indication.THERAPEUTIC, Indication.EMERGENCY])
_COUNT_KNOWN = (Q(polyps=None), "Its polyp count is not known.")
_POLYP_FREE = (_COUNT_KNOWN, (Q(polyps__gt=0), "Polyps were found, and removing them takes time."))
_COMPLETE = (Q(cecum_reached=False), "The cecum was not reached.")


def indicators_for(profile: Profile, model: str | None = None) -> dict[str, Indicator]:
    """They count the scores of one model: by default the active one, which takes a query."""
    comparable = _comparable(active_model().name if model is None else model)
    every = [*_from_video(comparable), *_detection(profile), *_completeness(comparable)]
    return {indicator.key: indicator for indicator in every}


def _comparable(model: str) -> tuple[Exclusion, ...]:
    return (
        (Q(score=None), "It has no scored video."),
        (~Q(score__model=model), "It was scored by another model."),
        (Q(score__withdrawal_source="whole_recording"), "Its withdrawal has not been marked."),
        (Q(score__comparable=False), "Its score has a warning that rules out comparison."),
    )


def _from_video(comparable: tuple[Exclusion, ...]) -> list[Indicator]:
    scored = (*_ROUTINE, *comparable)
    q_offline = Indicator(
        "q_offline",
        "Q_offline",
        "Minutes of withdrawal, each weighted by how good the view was.",
        "mean",
        "Q-minutes",
        _column("score__q_offline"),
        scored,
    )
    unmarked = (Q(score__inspection_q_offline=None), "Its polyps have not all been marked.")
    return [
        q_offline,
        replace(
            q_offline,
            key="inspection_q_offline",
            label="Inspection Q_offline",
            meaning="Q_offline without the time spent on polyps and treatment.",
            measure=_column("score__inspection_q_offline"),
            exclusions=(*scored, unmarked),
        ),
        replace(
            q_offline,
            key="polyp_free_q_offline",
            label="Polyp-free Q_offline",
            meaning="Q_offline in procedures with no polyp, where removal cannot have added to it.",
            exclusions=(*scored, *_POLYP_FREE),
        ),
        replace(
            q_offline,
            key="mean_q",
            label="Mean Q",
            meaning="How good the view was during withdrawal, from 0 to 1, whatever its length.",
            unit="",
            measure=_column("score__mean_q"),
            most=1.0,
        ),
        replace(
            q_offline,
            key="scored_withdrawal_min",
            label="Scored withdrawal time",
            meaning="Length of the withdrawals behind Q_offline, polyp removal included.",
            unit="minutes",
            measure=_scored_minutes,
        ),
    ]


def _detection(profile: Profile) -> list[Indicator]:
    eligible = _indications(profile.excluded_indications)
    if profile.youngest_age:
        too_young = f"The patient is under {profile.youngest_age}."
        eligible += ((Q(age__lt=profile.youngest_age), too_young),)

    def from_pathology(column: str) -> dict[str, Any]:
        """A procedure with no polyps has no lesion of any kind."""
        exclusions = (*eligible, (Q(polyps=None, **{column: None}), _COUNT_KNOWN[1]))
        return {"exclusions": exclusions, "pending": Q(polyps__gt=0, **{column: None})}

    return [
        Indicator(
            "ppc",
            "PPC",
            "Polyps per colonoscopy: polyps found, over procedures with a known count.",
            "count",
            "",
            _column("polyps"),
            (*_ROUTINE, _COUNT_KNOWN),
        ),
        Indicator(
            "pdr",
            "Polyp detection rate",
            "Share of procedures with at least one polyp.",
            "rate",
            "%",
            _one_if(Q(polyps__gt=0)),
            (*_ROUTINE, _COUNT_KNOWN),
        ),
        Indicator(
            "adr",
            "ADR",
            "Adenoma detection rate: share of procedures with at least one adenoma.",
            "rate",
            "%",
            _one_if(Q(adenomas__gt=0)),
            target_kind=TargetKind.ADR,
            primary=True,
            **from_pathology("adenomas"),
        ),
        Indicator(
            "serrated_rate",
            "Serrated lesion rate",
            "Share of procedures with at least one serrated lesion.",
            "rate",
            "%",
            _one_if(Q(serrated_lesions__gt=0)),
            target_kind=TargetKind.SERRATED,
            **from_pathology("serrated_lesions"),
        ),
        Indicator(
            "apc",
            "Adenomas per colonoscopy",
            "Adenomas found, over the procedures that count for ADR.",
            "count",
            "",
            lambda procedures: np.nan_to_num(procedures["adenomas"]),
            target_kind=TargetKind.APC,
            **from_pathology("adenomas"),
        ),
    ]


def _completeness(comparable: tuple[Exclusion, ...]) -> list[Indicator]:
    untimed = (Q(withdrawal_min=None) | Q(withdrawal_min=0), "No time was reported.")
    from_report = (Q(score__withdrawal_source="reported"), "Its time is from the report.")
    return [
        Indicator(
            "cecal_intubation",
            "Cecal intubation",
            "Share of procedures in which the cecum was reached.",
            "rate",
            "%",
            _one_if(Q(cecum_reached=True)),
            ((Q(cecum_reached=None), "It is not known whether the cecum was reached."),),
            TargetKind.CECUM,
            primary=True,
        ),
        Indicator(
            "adequate_preparation",
            "Adequate preparation",
            "Share of procedures with a Boston bowel preparation score of 6 or more.",
            "rate",
            "%",
            _one_if(Q(bbps__gte=6)),
            ((Q(bbps=None), "Its bowel preparation score is not known."),),
            TargetKind.PREPARATION,
            primary=True,
        ),
        Indicator(
            "video_withdrawal_min",
            "Withdrawal from video",
            "Mean withdrawal time in the recording, in complete procedures with no polyp.",
            "mean",
            "minutes",
            _scored_minutes,
            (*_POLYP_FREE, _COMPLETE, *comparable, from_report),
            TargetKind.WITHDRAWAL,
            primary=True,
        ),
        Indicator(
            "reported_withdrawal_min",
            "Withdrawal as reported",
            "Mean withdrawal time in the report, in complete procedures with no polyp.",
            "mean",
            "minutes",
            _column("withdrawal_min"),
            (*_POLYP_FREE, _COMPLETE, untimed),
            TargetKind.WITHDRAWAL,
            primary=True,
        ),
        Indicator(
            "video_share",
            "Procedures with video",
            "Share of procedures with a recording. Staff choose what to record.",
            "rate",
            "%",
            _one_if(~Q(status=Status.NO_VIDEO)),
            (),
        ),
    ]
