"""Each page's answer, in words that claim no more than the intervals allow."""

from collections import defaultdict
from datetime import timedelta

from django.template.defaultfilters import pluralize

from colonoq_web.audit.attention import counted, summary_of
from colonoq_web.audit.cards import Card
from colonoq_web.audit.comparison import FEWEST_ACROSS, FEWEST_UP, Comparison, Fifth
from colonoq_web.audit.figures import Row, Trend
from colonoq_web.audit.funnels import Funnel
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.periods import Change
from colonoq_web.audit.rolling import Rolling
from colonoq_web.audit.statistics.intervals import Estimate
from colonoq_web.audit.verdicts import Verdict


def correlation_sentence(comparison: Comparison) -> str:
    found, within = comparison.correlation, comparison.within_sites
    x, y = comparison.x.label.replace("Polyp-free", "polyp-free"), comparison.y.label
    measured = ""
    if found.value is not None:
        measured = f"correlation is {_with_interval(found)} over {found.n} physicians."
        if within and within.value is not None:
            measured += f" Within sites it is {_with_interval(within)}."
    if comparison.includes_removal:
        return (
            f"This chart is no evidence that better inspection finds more: {x} includes the time "
            "spent removing polyps, so finding them moves it by itself."
        ) + (measured and f" The {measured}")
    if not measured:
        return (
            f"It is too early to say whether {x} goes with {y}. That takes four physicians who "
            f"differ in both, each with {FEWEST_ACROSS} procedures that count for {x} and "
            f"{FEWEST_UP} for {y}, and few counts missing."
        )
    if not (direction := _direction(found)):
        return f"There is no clear link between {x} and {y}: the {measured}"
    if within and _direction(within) != direction:
        return (
            f"There is no clear link between {x} and {y} within sites, and sites differ in "
            f"equipment and patients. Across them, the {measured}"
        )
    return f"Physicians with a higher {x} tend to have a {direction} {y}: the {measured}"


def _with_interval(found: Estimate) -> str:
    return f"{found.value:.2f} (95% interval {found.low:.2f} to {found.high:.2f})"


def _direction(found: Estimate) -> str:
    if found.low is None or found.high is None or found.low <= 0 <= found.high:
        return ""
    return "higher" if found.low > 0 else "lower"


def fifths_sentence(fifths: list[Fifth]) -> str:
    if not fifths:
        return "This chart needs five procedures with a comparable score and a polyp count."
    lowest, highest = fifths[0].ppc, fifths[-1].ppc
    return (
        f"PPC is {lowest.text} ({lowest.interval_text}) in the fifth of procedures with the "
        f"lowest Q_offline, and {highest.text} ({highest.interval_text}) in the highest. "
        "Removing polyps gives such a rise by itself, so this is no evidence either."
    )


def funnel_sentence(funnel: Funnel) -> str:
    if not funnel.points:
        return f"A funnel for {funnel.label} needs two physicians, and results that vary."
    side, level = ("below", "low") if funnel.higher_is_better else ("above", "high")
    if beyond := [point.name for point in funnel.points if point.flagged]:
        sentence = (
            f"{', '.join(beyond)} {pluralize(len(beyond), 'is,are')} {side} the 99.8% limit for "
            f"{funnel.label}, which case mix and chance are unlikely to explain."
        )
    else:
        among = counted(len(funnel.points), "physician")
        sentence = f"Of {among}, nobody is flagged for a {level} {funnel.label} after case mix."
    if undecided := [point.name for point in funnel.points if point.undecided]:
        who = counted(len(undecided), "physician") if undecided[5:] else ", ".join(undecided)
        sentence += f" For {who}, too much is unknown to tell."
    return sentence


def trend_sentence(trend: Trend) -> str:
    whole = trend.whole
    if whole.unrecorded and not whole.eligible:
        return f"{whole.label} is not recorded."
    if not trend.months:
        return f"No procedure counts towards {whole.label} in this period."
    was = "was anything from" if whole.shown_range and whole.unit == "%" else "was"
    sentence = f"{whole.label} {was} {whole.text} over {counted(len(trend.months), 'month')}"
    if whole.unknown:
        sentence += f", and is known for {whole.n:,} of {whole.eligible:,} procedures"
    signals = [f"{m.first_day:%B %Y} ({m.signal.lower()})" for m in trend.months if m.signal]
    if not signals:
        shown = "is shown to differ" if whole.unknown else "differs"
        return f"{sentence}. No month {shown} from that by more than chance."
    if len(signals) > 4:
        return f"{sentence}. {len(signals)} months lie outside the control limits."
    return f"{sentence}. Outside the control limits: {', '.join(signals)}."


def rolling_sentence(indicator: Indicator, rolling: Rolling) -> str:
    if not any(each.figure.n for each in rolling.windows):
        return f"{indicator.label} is known for no procedure in this period."
    if not (windows := [each for each in rolling.windows if each.figure.point is not None]):
        return f"Too much of {indicator.label} is unknown to give a trend."
    last = windows[-1]
    sentence = f"{indicator.label} was {last.figure.text} in {last.period}"
    since = " Since then, too much is unknown so far." * bool(
        rolling.windows[-1].figure.shown_range
    )
    earlier_end = last.period.first_day - timedelta(days=1)
    before = next((each for each in windows if each.period.last_day == earlier_end), None)
    if before is None or (change := Change(before.figure, last.figure)).obstacle:
        return f"{sentence}.{since}"
    chance = "more than chance would explain" if change.is_beyond_chance else "within chance"
    return (
        f"{sentence}, against {before.figure.text} in the {rolling.months} months before. "
        f"The difference is {chance}.{since}"
    )


def site_sentence(card: Card) -> str:
    sentence = f"{card.row.name} has {counted(card.row.procedures, 'procedure')} here."
    return f"{sentence} {summary_of(card.assessments)}" if card.physicians else sentence


def failures_sentence(row: Row) -> str:
    """Empty unless a site, or several, fail a target as a whole."""
    failing = [each for each in row.figures.values() if each.fails]
    said = "; ".join(f"{each.label} is {each.wrong_side} {each.floor_text}" for each in failing)
    return said and f"As a whole: {said}."


def local_failures_sentence(rows: list[Row]) -> str:
    """They make nobody need attention, and would otherwise be easy to miss."""
    names: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        for figure in (each for each in row.figures.values() if each.local and each.fails):
            names[figure.label].append(row.name)
    said = [
        f"{label} ({f'by {len(who)}' if who[3:] else ', '.join(who)})"
        for label, who in names.items()
    ]
    return f"Local targets missed: {'; '.join(said)}." if said else ""


def whole_sentence(row: Row) -> str:
    """How a site, or several, stand as a whole."""
    figures = [each for each in row.figures.values() if each.target is not None]
    said = []
    if failures := failures_sentence(row):
        said.append(failures)
    elif any(each.is_judged for each in figures):
        said.append("As a whole, nothing that could be judged is below the standard.")
    if undecided := [each.label for each in figures if each.is_undecided]:
        said.append(f"Too much is unknown to judge: {'; '.join(undecided)}.")
    for verdict in (Verdict.TOO_FEW, Verdict.NOT_RECORDED):
        labels = [f.label for f in figures if f.verdict == verdict and (f.eligible or f.unrecorded)]
        if labels:
            said.append(f"{verdict.label}: {'; '.join(labels)}.")
    return " ".join(said)
