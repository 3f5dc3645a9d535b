"""The one thing most worth changing, in words for the physician.

It reads only what the physician may see, so it is the same whoever asks. The order is that of
`suggest`, and docs/physicians/results.md explains it.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

from colonoq_web.audit.advice.habits import Habit, habits_of
from colonoq_web.audit.attention import Assessment, State, assess, counted
from colonoq_web.audit.figures import Row, empty_row, figures_of
from colonoq_web.audit.funnels import FunnelPoint
from colonoq_web.audit.indicators import ADR_COHORTS
from colonoq_web.audit.peers import Standing, standing_of
from colonoq_web.audit.periods import is_mostly_left_empty
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.disclosure import FEWEST_PROCEDURES
from colonoq_web.audit.statistics.intervals import estimate
from colonoq_web.audit.verdicts import Figure, Verdict


class Topic(StrEnum):
    WITHDRAWAL = "withdrawal"
    POOR_VIEW = "poor_view"
    PARKED = "parked"
    CECUM = "cecum"
    PREPARATION = "preparation"
    DETECTION = "detection"
    LOCAL = "local_measure"
    NOTHING = "nothing"
    TOO_LITTLE = "too_little"


@dataclass(frozen=True)
class Suggestion:
    """It names no patient, procedure or colleague."""

    topic: Topic
    sentence: str  # with its number
    action: str
    basis: str = ""  # what the number rests on
    indicator: str | None = None  # the key of the figure that it quotes
    minutes: float = 0  # that a withdrawal should take, where that is the topic

    @property
    def asks_for_a_change(self) -> bool:
        return self.topic not in (Topic.NOTHING, Topic.TOO_LITTLE)


# The video's time comes first, as it is measured and the report's is typed.
_WITHDRAWAL = ("video_withdrawal_min", "reported_withdrawal_min")
_CECUM, _PREPARATION = "cecal_intubation", "adequate_preparation"
_TECHNIQUE = (*_WITHDRAWAL, _CECUM, _PREPARATION)
_DETECTION = (*ADR_COHORTS, "ppc", "serrated_rate", "apc")


def suggestion_for(selection: Selection) -> Suggestion:
    """For the selection's physician."""
    assert selection.physician is not None
    [row] = figures_of(selection).physicians or [empty_row(selection, selection.physician)]
    return suggest(selection, row, standing_of(selection, selection.physician))


def suggest(selection: Selection, row: Row, standing: Standing) -> Suggestion:
    """`standing` must be the one that the physician may see."""
    [assessment] = assess(selection, [row], standing.funnels)
    flagged = {flag.indicator for flag in assessment.flags}
    habits = habits_of(selection, standing.withdrawal)
    if _PREPARATION in flagged:  # It would explain a poor view.
        habits = [each for each in habits if each.part != "poor_s"]
    figures = row.figures.values()
    short = [replace(each, minimum=None) for each in figures if _is_short(selection, each)]
    for found in (
        [each for each in figures if each.key in flagged],
        [each for each in figures if each.fails],
        [each for each in short if each.is_judged],
    ):
        low = {each.key: each for each in found}
        if low.keys() & _DETECTION and not low.keys() & _TECHNIQUE:
            low |= {each.key: each for each in short if each.key in _TECHNIQUE}
        if low:
            return _among(low, habits, standing)
    if habits:
        return _of_habit(max(habits, key=lambda each: each.excess))
    return _no_change(selection, row, assessment)


def _among(low: dict[str, Figure], habits: list[Habit], standing: Standing) -> Suggestion:
    """What the physician does comes before what follows from it, and the largest gap first."""
    detection = next((low[key] for key in _DETECTION if key in low), None)
    withdrawal = next((low[key] for key in _WITHDRAWAL if key in low), None)
    causes = [(_gap(withdrawal), _of_withdrawal(withdrawal))] if withdrawal else []
    if _CECUM in low:
        causes.append((_gap(low[_CECUM]), _of_cecum(low[_CECUM])))
    if detection and not withdrawal:
        causes += [(each.excess, _of_habit(each)) for each in habits]
    if not causes and _PREPARATION in low:
        causes.append((0, _of_preparation(low[_PREPARATION])))
    if causes:
        _, found = max(causes, key=lambda pair: pair[0])
        if detection:
            why = f"This may be one reason why {_shortfall_in(detection, standing)}."
            return replace(found, basis=f"{why} {found.basis}")
        return found
    if detection:
        return _of_detection(detection, standing)
    return _of_local_measure(max(low.values(), key=_gap))


def _is_short(selection: Selection, figure: Figure) -> bool:
    """Whether its whole interval is under the target, even with unknown outcomes in its favour.

    That is no verdict where it keeps to the minimum, or is a time of too few procedures for one.
    """
    too_few = figure.verdict == Verdict.TOO_FEW and not is_mostly_left_empty(figure)
    few_times = figure.key in _WITHDRAWAL and too_few and figure.n >= FEWEST_PROCEDURES
    if not (few_times or figure.verdict in (Verdict.MEETS_MINIMUM, Verdict.AROUND_MINIMUM)):
        return False
    indicator = selection.indicators[figure.key]
    tally = indicator.of(selection.columns).tally()
    high = estimate(indicator.kind, indicator.bounds(tally)[1], indicator.most).high
    return high is not None and figure.target is not None and high < figure.target


def _line(figure: Figure) -> float:
    assert figure.target is not None
    return figure.target if figure.minimum is None else figure.minimum


def _gap(figure: Figure) -> float:
    """From the line that it misses, at the kindest: as a share of a time, or of the procedures."""
    line = _line(figure)
    gap = min(abs(line - each) for each in figure.unknown_range or (figure.value or 0,))
    return gap if figure.unit == "%" else gap / line


def _amount(figure: Figure) -> str:
    """Where much is unknown, the end of its range that is nearer the line."""
    if ends := figure.shown_range:
        if ends[0] > _line(figure):
            return f"at least {figure.text_of(ends[0])}"
        return f"at most {figure.text_of(ends[1])}"
    return figure.text


def _rests_on(figure: Figure) -> str:
    if figure.shown_range:
        procedures = counted(figure.eligible or figure.unrecorded, "procedure")
        return f"The figure is from {procedures}, with every unknown outcome in your favour."
    return (
        f"The figure is from {counted(figure.n, 'procedure')} (95% interval "
        f"{figure.interval_text}){', and is provisional' * figure.provisional}."
    )


def _of_withdrawal(figure: Figure) -> Suggestion:
    assert figure.value is not None
    line, source = _line(figure), "video" if figure.key == _WITHDRAWAL[0] else "reports"
    timed = f"The times come from the {source}"
    timed += f", and {figure.unknown:,} more are not known." if figure.unknown else "."
    minutes = f"{figure.value:.1f}" if round(figure.value, 1) < line else figure.text
    return Suggestion(
        Topic.WITHDRAWAL,
        f"Take more time on the way out: when you find no polyp, your withdrawal averages "
        f"{minutes} minutes, against {figure.floor_text}.",
        f"Start a timer at the cecum, and keep inspecting for at least {figure.level_text(line)}.",
        f"{_rests_on(figure)} {timed}",
        figure.key,
        line,
    )


def _of_cecum(figure: Figure) -> Suggestion:
    return Suggestion(
        Topic.CECUM,
        f"Aim to complete more examinations: you reach the cecum in {_amount(figure)} of your "
        f"procedures, against {figure.floor_text}.",
        "Before you give up on the cecum, reduce the loop, turn the patient or ask a colleague in.",
        _rests_on(figure),
        figure.key,
    )


def _of_preparation(figure: Figure) -> Suggestion:
    return Suggestion(
        Topic.PREPARATION,
        f"A cleaner bowel would let you see more: the preparation is adequate in {_amount(figure)} "
        f"of your procedures, against {figure.floor_text}.",
        "Go through your patients' preparation instructions with the nurses, starting with split "
        "dosing.",
        _rests_on(figure),
        figure.key,
    )


def _of_habit(habit: Habit) -> Suggestion:
    share = f"{habit.share:.0%} of your inspection time"
    if habit.peers_share is not None:
        share += f", against about {5 * round(20 * habit.peers_share)}% for your peers"
    basis = (
        f"The view was rated automatically in {counted(habit.n, 'recorded withdrawal')}, leaving "
        "out time on polyps. No guideline sets a target for it, and it flags nobody."
    )
    if habit.part == "poor_s":
        return Suggestion(
            Topic.POOR_VIEW,
            f"Keep the wall in clear view for longer: the view is poor for {share}.",
            "When the view blurs, stop, wash and find the lumen again before you move on.",
            basis,
        )
    return Suggestion(
        Topic.PARKED,
        f"Spread your time over more of the colon: the scope rests on one view for {share}.",
        "Keep the tip sweeping slowly round the wall and behind each fold.",
        basis,
    )


def _flagged_by_peers_alone(figure: Figure, standing: Standing) -> FunnelPoint | None:
    points = [each for f in standing.funnels if f.key == figure.key for each in f.points]
    return next((each for each in points if each.flagged and not figure.fails), None)


def _shortfall_in(figure: Figure, standing: Standing) -> str:
    name = figure.label if figure.label.startswith("ADR") else figure.label.lower()
    if figure.key == "apc":
        return f"you find {_amount(figure)} adenomas per colonoscopy, against {figure.floor_text}"
    if (point := _flagged_by_peers_alone(figure, standing)) is None:
        return f"your {name} is {_amount(figure)}, against {figure.floor_text}"
    found = f"an adenoma in {point.observed:,.0f} of"
    if figure.key == "ppc":
        found = f"{counted(round(point.observed), 'polyp')} in"
    return (
        f"you found {found} {point.n:,} procedures, where about {point.expected:,.0f} would be "
        "expected in such patients"
    )


def _of_detection(figure: Figure, standing: Standing) -> Suggestion:
    action = "Examine the right colon a second time before you withdraw further."
    basis = _rests_on(figure)
    if figure.key == "serrated_rate":
        action = "In the right colon, look closely at every mucus cap or blurred vessel pattern."
    if _flagged_by_peers_alone(figure, standing):
        basis = "What is expected allows for your patients' age, sex and indication."
    return Suggestion(
        Topic.DETECTION,
        f"There may be more to find: {_shortfall_in(figure, standing)}.",
        action,
        basis,
        figure.key,
    )


def _of_local_measure(figure: Figure) -> Suggestion:
    return Suggestion(
        Topic.LOCAL,
        f"One of your unit's own measures is worth a look: “{figure.label}” is {_amount(figure)} "
        f"in your procedures, against {figure.floor_text}.",
        "Go through the latest cases with your quality manager, and look for what they share.",
        _rests_on(figure),
        figure.key,
    )


def _no_change(selection: Selection, row: Row, assessment: Assessment) -> Suggestion:
    cohorts = [row.figures[key] for key in ADR_COHORTS]
    adr = max(cohorts, key=lambda each: (each.is_judged, each.eligible or each.unrecorded))
    if assessment.state != State.NOT_JUDGED:
        judged = "that could be judged " * bool(assessment.unjudged)
        return Suggestion(
            Topic.NOTHING,
            f"Nothing {judged}in your figures calls for a change: your {adr.label} is {adr.text}, "
            f"against {adr.floor_text}.",
            "Keep to your present technique.",
            f"{adr.verdict_text}. {_rests_on(adr)}",
            adr.key,
        )
    ask = "Ask your quality manager to have the missing results entered."
    if undecided := next((each for each in cohorts if each.is_undecided), None):
        lacking = f"{undecided.unknown:,} of the {undecided.eligible:,} procedures"
        why = f"{lacking} behind your {undecided.label} have no outcome yet"
    elif adr.verdict == Verdict.NOT_RECORDED:
        why = "adenomas are not recorded for your procedures"
    elif adr.target is None:
        why, ask = f"{selection.profile} sets no target for ADR", "Choose another guideline."
    else:
        fewest = selection.profile.fewest_for_verdict
        why = (
            f"your ADR rests on {counted(adr.eligible, 'procedure')}, and a verdict needs {fewest}"
        )
        ask = "Come back after more procedures."
        if selection.first_day:
            ask = "Look at a longer period, or come back after more procedures."
    return Suggestion(Topic.TOO_LITTLE, f"No change can be suggested yet: {why}.", ask)
