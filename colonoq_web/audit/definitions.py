"""What each indicator measures, and which procedures it counts."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from django.db.models import Q

from colonoq_web.analysis.scoring.active_model import BY_AN_EARLIER_RULE, active_model
from colonoq_web.audit.indicators import (
    DISPLAY_ORDER,
    Indicator,
    Measure,
    Reason,
    any_of,
    display_place,
)
from colonoq_web.audit.mirror.columns import Columns, Numbers
from colonoq_web.audit.mirror.current import Mirror
from colonoq_web.audit.models import Profile, TargetKind
from colonoq_web.procedures.models import Indication, LocalMeasure, Status
from colonoq_web.procedures.models.procedure import BEST_SEGMENT, SEGMENTS


def _column(name: str) -> Measure:
    return lambda procedures: procedures[name]


def _scored_minutes(procedures: Columns) -> Numbers:
    return procedures["score__withdrawal_s"] / 60


def _one_if(condition: Q) -> Measure:
    return lambda procedures: procedures.matching(condition).astype(float)


def _indications(excluded: list[str]) -> tuple[Reason, ...]:
    if not excluded:
        return ()
    *others, last = [str(Indication(each).label).lower() for each in excluded]
    names = f"{', '.join(others)} or {last}" if others else last
    return ((Q(indication__in=excluded), f"Its indication is {names}."),)


_ROUTINE = _indications([Indication.GENETIC, Indication.THERAPEUTIC, Indication.EMERGENCY])
_NO_COUNT = (Q(polyps=None), "Its polyp count is not known.")
_WITH_POLYPS = (Q(polyps__gt=0), "Polyps were found, and removing them takes time.")
_INCOMPLETE = (Q(cecum_reached=False), "The cecum was not reached.")
_PERFECT = [Q(**{name: BEST_SEGMENT}) for name in SEGMENTS]
# A BBPS segment under 2: given as such, or implied by the total and the segments that scored 3.
_A_POOR_SEGMENT = (
    any_of(Q(**{f"{name}__lt": 2}) for name in SEGMENTS)
    | Q(bbps__lt=7) & any_of(_PERFECT)
    | Q(bbps__lt=8) & any_of(one & other for one, other in combinations(_PERFECT, 2))
)


def indicators_in(mirror: Mirror, profile: Profile) -> dict[str, Indicator]:
    """Every indicator in display order, as this installation's sites record them."""
    built_in = built_in_indicators(profile, active_model().name).values()
    every = [each.in_installation(mirror.sites_with) for each in built_in]
    for each in _local_indicators():
        assert each.recorded
        every.append(replace(each, began=tuple(mirror.first_days(each.recorded).items())))
    return {indicator.key: indicator for indicator in every}


def built_in_indicators(profile: Profile, model: str) -> dict[str, Indicator]:
    """They count the scores of the model with this name."""
    unscored = _not_comparable(model)
    every = [*_from_video(unscored), *_detection(profile), *_completeness(unscored)]
    by_key = {indicator.key: indicator for indicator in every}
    return {key: by_key[key] for key in DISPLAY_ORDER}


def _local_indicators() -> list[Indicator]:
    measures = LocalMeasure.objects.all()
    return [*map(_local, sorted(measures, key=lambda each: display_place(each.key, each.name)))]


def _local(measure: LocalMeasure) -> Indicator:
    answered = Q(measures__has_key=measure.key)
    better = "Higher" if measure.higher_is_better else "Lower"
    return Indicator(
        measure.key,
        measure.name,
        f"Share of procedures with the answer yes. {better} is better.",
        "rate",
        "%",
        _one_if(Q(**{f"measures__{measure.key}": True})),
        unknowns=((~answered, "It has no answer for this."),),
        recorded=answered,
        higher_is_better=measure.higher_is_better,
        local_target=round(measure.target / 100, 12),
    )


def _not_comparable(model: str) -> tuple[Reason, ...]:
    return (
        (Q(score=None), "It has no scored video."),
        (BY_AN_EARLIER_RULE, "It has not been scored again since the upgrade."),
        (~Q(score__model=model), "It was scored by another model."),
        (Q(score__withdrawal_source="whole_recording"), "Its withdrawal has not been marked."),
        (Q(score__comparable=False), "Its score has a warning that rules out comparison."),
    )


def _from_video(unscored: tuple[Reason, ...]) -> list[Indicator]:
    q_offline = Indicator(
        "q_offline",
        "Q_offline",
        "Minutes of withdrawal, polyp removal included, each weighted by how good the view was.",
        "mean",
        "Q-minutes",
        _column("score__q_offline"),
        _ROUTINE,
        unscored,
        includes_removal=True,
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
            unknowns=(*unscored, unmarked),
            includes_removal=False,
        ),
        replace(
            q_offline,
            key="polyp_free_q_offline",
            label="Polyp-free Q_offline",
            meaning="Minutes of withdrawal, each weighted by how good the view was, in procedures "
            "with no polyp to remove.",
            exclusions=(*_ROUTINE, _WITH_POLYPS),
            unknowns=(*unscored, _NO_COUNT),
            includes_removal=False,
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


def _no_lesion_count(column: str) -> tuple[Reason, ...]:
    """A procedure with no polyps has no lesion of any kind."""
    return (
        (Q(polyps=None, **{column: None}), _NO_COUNT[1]),
        (Q(polyps__gt=0, **{column: None}), "This kind of lesion was not counted."),
    )


def _detection(profile: Profile) -> list[Indicator]:
    too_young: tuple[Reason, ...] = ()
    if age := profile.youngest_age:
        too_young = ((Q(age__lt=age), f"The patient is under {age}."),)
    no_positive_test = (
        ~Q(indication=Indication.POSITIVE_TEST),
        "It is not known to follow a positive stool test.",
    )
    ppc = Indicator(
        "ppc",
        "PPC",
        "Polyps per colonoscopy: polyps found, over routine procedures with a known count.",
        "count",
        "",
        _column("polyps"),
        _ROUTINE,
        (_NO_COUNT,),
        recorded=~Q(polyps=None),
    )
    adr = Indicator(
        "adr",
        "ADR",
        "Adenoma detection rate: share of procedures with at least one adenoma.",
        "rate",
        "%",
        _one_if(Q(adenomas__gt=0)),
        (*_indications(profile.excluded_indications), *too_young),
        _no_lesion_count("adenomas"),
        TargetKind.ADR,
        primary=True,
        pending=Q(polyps__gt=0, adenomas=None),
        recorded=~Q(adenomas=None),
        bounded_by_polyps=True,
    )
    return [
        ppc,
        replace(
            ppc,
            key="pdr",
            label="Polyp detection rate",
            meaning="Share of procedures with at least one polyp.",
            kind="rate",
            unit="%",
            measure=_one_if(Q(polyps__gt=0)),
        ),
        adr,
        replace(
            adr,
            key="adr_positive_test",
            label="ADR after a positive stool test",
            meaning="ADR among patients who came because of a positive stool test.",
            exclusions=(no_positive_test, *too_young),
            target_kind=TargetKind.ADR_POSITIVE_TEST,
        ),
        replace(
            adr,
            key="serrated_rate",
            label="Serrated lesion rate",
            meaning="Share of procedures with at least one serrated lesion.",
            measure=_one_if(Q(serrated_lesions__gt=0)),
            unknowns=_no_lesion_count("serrated_lesions"),
            target_kind=TargetKind.SERRATED,
            pending=Q(polyps__gt=0, adenomas=None, serrated_lesions=None),
            recorded=~Q(serrated_lesions=None),
            bounded_by_polyps=False,
        ),
        replace(
            adr,
            key="apc",
            label="Adenomas per colonoscopy",
            meaning="Adenomas found, over the procedures that count for ADR.",
            kind="count",
            unit="",
            measure=lambda procedures: np.fmax(procedures["adenomas"], 0),
            target_kind=TargetKind.APC,
            primary=False,
        ),
    ]


def _completeness(unscored: tuple[Reason, ...]) -> list[Indicator]:
    untimed = (Q(withdrawal_min=None) | Q(withdrawal_min=0), "No time was reported.")
    from_report = (Q(score__withdrawal_source="reported"), "Its time is from the report.")
    unrated = Q(bbps=None) & ~_A_POOR_SEGMENT
    return [
        Indicator(
            "cecal_intubation",
            "Cecal intubation",
            "Share of procedures in which the cecum was reached.",
            "rate",
            "%",
            _one_if(Q(cecum_reached=True)),
            unknowns=((Q(cecum_reached=None), "It is not known whether the cecum was reached."),),
            target_kind=TargetKind.CECUM,
            primary=True,
            recorded=~Q(cecum_reached=None),
        ),
        Indicator(
            "adequate_preparation",
            "Adequate preparation",
            "Share of procedures with a Boston bowel preparation score of 6 or more, and no "
            "segment under 2.",
            "rate",
            "%",
            _one_if(Q(bbps__gte=6) & ~_A_POOR_SEGMENT),
            unknowns=((unrated, "Its bowel preparation score is not known."),),
            target_kind=TargetKind.PREPARATION,
            primary=True,
            recorded=~unrated,
        ),
        Indicator(
            "video_withdrawal_min",
            "Withdrawal from video",
            "Mean withdrawal time in the recording, in complete procedures with no polyp.",
            "mean",
            "minutes",
            _scored_minutes,
            (_WITH_POLYPS, _INCOMPLETE),
            (_NO_COUNT, *unscored, from_report),
            TargetKind.WITHDRAWAL,
            primary=True,
            recorded=~Q(status=Status.NO_VIDEO),
            seldom_known=True,
        ),
        Indicator(
            "reported_withdrawal_min",
            "Withdrawal as reported",
            "Mean withdrawal time in the report, in complete procedures with no polyp.",
            "mean",
            "minutes",
            _column("withdrawal_min"),
            (_WITH_POLYPS, _INCOMPLETE),
            (_NO_COUNT, untimed),
            TargetKind.WITHDRAWAL,
            primary=True,
            recorded=Q(withdrawal_min__gt=0),
        ),
        Indicator(
            "video_share",
            "Procedures with video",
            "Share of procedures with a recording. Staff choose what to record.",
            "rate",
            "%",
            _one_if(~Q(status=Status.NO_VIDEO)),
        ),
    ]
