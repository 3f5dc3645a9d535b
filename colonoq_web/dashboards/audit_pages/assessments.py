"""Who needs attention or is not judged: at a glance, in sentences, and as a table."""

from typing import Any

from colonoq_web.audit.attention import Assessment, State, assess
from colonoq_web.audit.figures import Row
from colonoq_web.audit.funnels import FUNNEL_INDICATORS, Funnel
from colonoq_web.audit.indicators import ADR_COHORTS
from colonoq_web.audit.periods import year_behind
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.verdicts import Figure, Verdict
from colonoq_web.dashboards.common.filters import link, procedures_link
from colonoq_web.dashboards.common.tables import Table, simple_table

_MOST_AT_A_GLANCE = 5


def assess_sites(selection: Selection, sites: list[Row]) -> list[Assessment]:
    """By the rules for physicians, except that sites are in no funnel."""
    empty = [Funnel.of(selection.indicators[key]) for key in FUNNEL_INDICATORS]
    return assess(selection, sites, empty)


def at_a_glance(
    selection: Selection, noun: str, rows: list[Row], assessments: list[Assessment]
) -> dict[str, Any]:
    """What audit/_attention.html shows. Those with the most flags come first."""
    by_id = {row.id: row for row in rows}

    def entry(found: Assessment) -> dict[str, Any]:
        row = by_id[found.physician_id]
        return {
            "name": row.name,
            "url": link(selection, noun, row.id),
            "follow_up_url": link(selection, "follow-ups", physician=row.id)
            if found.flags and noun == "physician"
            else "",
            "state": State(found.state),
            "state_text": found.state_text,
            "reasons": _flags_in_brief(found, row) or [_why_not_judged(row)],
            "flags": found.flags,
            "unjudged": unjudged_with_links(found, selection, site=row.name * (noun == "site")),
        }

    flagged = sorted((each for each in assessments if each.flags), key=lambda a: -len(a.flags))
    unjudged = [each for each in assessments if each.state == State.NOT_JUDGED]
    partly = [each for each in assessments if each.state == State.NO_CONCERN and each.unjudged]
    entries = [*map(entry, (*flagged, *unjudged, *partly))]
    first = min(len(flagged) + len(unjudged), _MOST_AT_A_GLANCE)
    too_few = sum(_cohort(by_id[e.physician_id]).verdict == Verdict.TOO_FEW for e in unjudged)
    return {
        "first": entries[:first],
        "more": len(flagged) + len(unjudged) - first,
        "all": entries,
        "any_flagged": bool(flagged),
        "longer": year_behind(selection) if 2 * too_few > len(rows) else None,
    }


def _flags_in_brief(found: Assessment, row: Row) -> list[str]:
    flagged = [row.figures[key] for key in dict.fromkeys(flag.indicator for flag in found.flags)]
    said = [_against_the_line(each) for each in flagged if each.fails]
    if in_funnels := [each.label for each in flagged if not each.fails]:
        said.append(f"{' and '.join(in_funnels)} far below colleagues'")
    return said


def _against_the_line(figure: Figure) -> str:
    value = f"at most {figure.text_of(ends[1])}" if (ends := figure.shown_range) else figure.text
    line = figure.floor_text.removeprefix("the ").replace(" of ", " ")
    return f"{figure.label} {value} ({line.replace('minutes', 'min')})"


def _cohort(row: Row) -> Figure:
    """The ADR that stands between them and a verdict."""
    cohorts = [row.figures[key] for key in ADR_COHORTS]
    return max(cohorts, key=lambda each: (each.is_undecided, each.eligible or each.unrecorded))


def _why_not_judged(row: Row) -> str:
    figure = _cohort(row)
    if figure.verdict == Verdict.TOO_FEW:
        return f"Too few procedures for ADR ({figure.eligible:,} eligible)"
    return f"ADR: {figure.verdict_text.lower() or 'no target'}"


def states_table(assessments: list[Assessment], noun: str = "physician") -> Table:
    rows = [
        [
            each.physician,
            each.state_text,
            " ".join(flag.sentence for flag in each.flags) or None,
            " ".join(reason.sentence for reason in each.unjudged) or None,
        ]
        for each in assessments
    ]
    labels = (noun.capitalize(), "State", "Flags", "What could not be judged")
    return simple_table("states", f"Every {noun}'s state", labels, rows)


def unjudged_with_links(
    assessment: Assessment, selection: Selection | None, *, site: str = ""
) -> list[tuple[str, str]]:
    """Give the site's name if it is a site that was assessed."""
    whose = {"site": site} if site else {"physician": assessment.physician_id}
    return [
        (
            each.sentence,
            procedures_link(selection, **whose, unknown_in=each.indicator)
            if selection and each.unknown
            else "",
        )
        for each in assessment.unjudged
    ]
