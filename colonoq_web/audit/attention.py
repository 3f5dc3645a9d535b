"""Who needs attention, who gives no concern and who cannot be judged, each with the reasons.

Q has no target and flags nobody. A local measure has a verdict, which changes nobody's state.
"""

from dataclasses import dataclass

from django.db import models
from django.template.defaultfilters import pluralize

from colonoq_web.audit.figures import Row
from colonoq_web.audit.funnels import FUNNEL_INDICATORS, Funnel, FunnelPoint
from colonoq_web.audit.indicators import ADR_COHORTS
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.verdicts import Figure, Verdict

_FINDINGS = {"ppc": "polyps in", "adr": "with an adenoma among"}
# For each indicator of lesions, the count whose empty cells leave it unknown.
_EMPTY_COUNT = dict.fromkeys(ADR_COHORTS, "polyp") | {"serrated_rate": "serrated lesion"}
_NO_FUNNEL = (
    "There are too few peers to show the comparison with colleagues here; "
    "your quality manager can see it."
)


class State(models.TextChoices):
    NEEDS_ATTENTION = "needs_attention", "Needs attention"
    NO_CONCERN = "no_concern", "No concern"
    NOT_JUDGED = "not_judged", "Not judged"


@dataclass(frozen=True)
class Flag:
    physician_id: int
    physician: str
    indicator: str
    sentence: str


@dataclass(frozen=True)
class Unjudged:
    """Why a primary indicator has no verdict, and how to get one."""

    indicator: str
    sentence: str
    unknown: int = 0  # procedures whose outcome would settle it


@dataclass(frozen=True)
class Assessment:
    physician_id: int
    physician: str
    state: str
    flags: list[Flag]
    unjudged: list[Unjudged]

    @property
    def state_text(self) -> str:
        partly = self.state == State.NO_CONCERN and self.unjudged
        return State(self.state).label + (" in what could be judged" if partly else "")


def flagging(selection: Selection) -> list[str]:
    """The keys of the indicators that a physician can be flagged on."""
    return ["ppc", *(key for key, each in selection.indicators.items() if each.primary)]


def assess(selection: Selection, physicians: list[Row], funnels: list[Funnel]) -> list[Assessment]:
    placed = [
        (funnel, {point.id: point for point in funnel.points})
        for funnel in funnels
        if not funnel.local
    ]
    withheld = [key for key in FUNNEL_INDICATORS if key not in {each.key for each in funnels}]
    unseen = [Unjudged(key, _NO_FUNNEL) for key in withheld[:1]]
    return [
        _assess(selection, row, [(f, of[row.id]) for f, of in placed if row.id in of], unseen)
        for row in physicians
    ]


def flags_in(assessments: list[Assessment]) -> list[Flag]:
    return [flag for each in assessments for flag in each.flags]


def _assess(
    selection: Selection, row: Row, points: list[tuple[Funnel, FunnelPoint]], unseen: list[Unjudged]
) -> Assessment:
    assert row.id is not None
    primary = [each for key, each in row.figures.items() if selection.indicators[key].primary]
    reasons = [(each.key, _below(selection, each)) for each in primary if each.fails]
    reasons += [(f.key, _below_colleagues(selection, f, p)) for f, p in points if p.flagged]
    flags = [Flag(row.id, row.name, key, sentence) for key, sentence in reasons]
    unjudged = [_too_much_unknown(each) for each in primary if each.is_undecided]
    unjudged += [
        _cannot_be_placed(funnel, point)
        for funnel, point in points
        if point.undecided and not row.figures[funnel.key].is_undecided
    ]
    cohorts = [row.figures[key] for key in ADR_COHORTS]
    state = State.NO_CONCERN
    if any(each.is_undecided for each in cohorts):
        state = State.NOT_JUDGED
    elif not any(each.is_judged for each in cohorts):
        state = State.NOT_JUDGED
        largest = max(cohorts, key=lambda each: each.eligible or each.unrecorded)
        unjudged.insert(0, _without_verdict(selection, row, largest))
    else:  # Nearly everyone has a few procedures in the other cohort, which are not worth a word.
        many = selection.profile.fewest_for_verdict / 2
        unjudged += [
            _without_verdict(selection, row, each)
            for each in cohorts
            if each.verdict == Verdict.TOO_FEW and each.eligible >= many
        ]
    if flags:
        state = State.NEEDS_ATTENTION
    return Assessment(row.id, row.name, state.value, flags, unjudged + unseen)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{pluralize(number)}"


def _below(selection: Selection, figure: Figure) -> str:
    n = figure.n if figure.unit == "minutes" else figure.eligible or figure.unrecorded
    if figure.shown_range:
        unknown = figure.unknown
        why = f"with all {unknown:,} unknown outcomes counted in its favour"
        sentence = (
            f"{figure.label} is at most {figure.text_of(figure.shown_range[1])} "
            f"({counted(n, 'procedure')}, {why if unknown else 'going by the polyps found'}), "
            f"below {figure.floor_text}."
        )
    else:
        unit = " minutes" if figure.unit == "minutes" else ""
        sentence = (
            f"{figure.label} is {figure.text}{unit} ({figure.interval_text}, "
            f"{counted(figure.n, 'procedure')}), below {figure.floor_text}."
        )
        if figure.unknown_range:
            highest = figure.text_of(figure.unknown_range[1])
            unknowns = counted(figure.unknown or 0, "unknown outcome")
            sentence += f" Counting {unknowns} in its favour gives {highest}."
        elif figure.unknown:
            sentence += f" The time is known for {figure.n:,} of {figure.eligible:,}."
    if n < selection.profile.fewest_for_verdict:
        return f"{sentence} That is few procedures, but chance cannot explain it."
    return sentence + _provisional(figure.provisional)


def _below_colleagues(selection: Selection, funnel: Funnel, point: FunnelPoint) -> str:
    return (
        f"{funnel.label} is below the 99.8% funnel limit: {point.observed:,.0f} "
        f"{_FINDINGS[funnel.key]} {point.n:,} procedures, against "
        f"{point.expected:,.0f} expected for such patients."
    ) + _provisional(point.n < selection.profile.fewest_for_firm_verdict)


def _provisional(provisional: bool) -> str:
    return " This is provisional until there are more procedures." if provisional else ""


def _too_much_unknown(figure: Figure) -> Unjudged:
    assert figure.unknown
    lacking = f"{figure.unknown:,} of {figure.eligible:,} procedures"
    said = [
        f"{figure.label}: too much is unknown.",
        f"{lacking} {pluralize(figure.unknown, 'has,have')}",
    ]
    if figure.unknown_range:
        ends = figure.range_text(figure.unknown_range)
        said.append(
            f"no outcome, so it could be anything from {ends}, against {figure.floor_text}."
        )
    else:
        said.append("no time or no polyp count.")
    if figure.unrecorded:
        said.append(f"{figure.unrecorded:,} were done at a site that does not record it.")
    if figure.unknown > figure.pending:
        said.append("Enter or import what is missing.")
        if not figure.unrecorded and (count := _EMPTY_COUNT.get(figure.key)):
            said.append(
                "If nothing was found in those procedures, download their list and import it "
                f"again, choosing that an empty {count} count means none."
            )
    if figure.pending:
        said.append(f"Enter or import the pathology that {figure.pending:,} of them await.")
    return Unjudged(figure.key, " ".join(said), figure.unknown)


def _cannot_be_placed(funnel: Funnel, point: FunnelPoint) -> Unjudged:
    whose = (
        f"{point.unknown:,} of theirs, and their colleagues'" if point.unknown else "colleagues'"
    )
    sentence = (
        f"{funnel.label} may be below the 99.8% funnel limit, depending on unknown outcomes "
        f"({whose}). Enter or import what is missing."
    )
    return Unjudged(funnel.key, sentence, point.unknown or 0)


def _without_verdict(selection: Selection, row: Row, figure: Figure) -> Unjudged:
    profile = selection.profile
    if figure.verdict == Verdict.NOT_RECORDED:
        sentence = "ADR is not recorded. Enter or import the adenoma counts."
    elif figure.target is None:
        sentence = f"{profile} sets no target for {figure.label}."
    else:
        sentence = (
            f"{figure.label} rests on {figure.eligible:,} of {counted(row.procedures, 'procedure')}"
            f", and a verdict needs {profile.fewest_for_verdict} that count under {profile}."
        )
    return Unjudged(figure.key, sentence)


def summary_of(assessments: list[Assessment], noun: str = "physician") -> str:
    """It gives an all-clear only where everyone was judged."""
    flagged, clear, unjudged = (
        [each for each in assessments if each.state == state]
        for state in (State.NEEDS_ATTENTION, State.NO_CONCERN, State.NOT_JUDGED)
    )
    among = counted(len(assessments), noun)
    partly = sum(bool(each.unjudged) for each in clear)
    if not (flagged or clear):
        return "Nobody can be judged yet."
    if not (flagged or unjudged or partly):
        return f"Nobody needs attention, among {among}."
    counts = (
        (flagged, "needs attention", "need attention"),
        (unjudged, "is not judged", "are not judged"),
        (clear, "gives no concern", "give no concern"),
    )
    *others, last = (f"{len(who)} {many if who[1:] else one}" for who, one, many in counts if who)
    sentence = f"Of {among}, {', '.join(others)}{' and ' * bool(others)}{last}."
    if partly:
        sentence += f" Of those with no concern, {partly} could be judged only in part."
    return sentence
