"""Physicians' states with their reasons, for audit/_assessments.html and as a download."""

from typing import Any

from colonoq_web.audit.attention import Assessment, State
from colonoq_web.audit.selection import Selection
from colonoq_web.dashboards.links import link, procedures_link
from colonoq_web.dashboards.tables import Cell, Column, Table


def assessments_section(
    assessments: list[Assessment], selection: Selection | None
) -> dict[str, Any]:
    """Frozen ones have no selection, and so no links."""
    by_state: dict[str, list[dict[str, Any]]] = {state: [] for state in State.values}
    for each in assessments:
        if each.flags or each.unjudged:
            by_state[each.state].append(
                {
                    "name": each.physician,
                    "url": selection and link(selection, "physician", each.physician_id),
                    "state": each.state_text,
                    "flags": each.flags,
                    "unjudged": unjudged_with_links(each, selection),
                }
            )
    return {
        "flagged": by_state[State.NEEDS_ATTENTION],
        "unjudged": by_state[State.NOT_JUDGED] + by_state[State.NO_CONCERN],
    }


def unjudged_with_links(
    assessment: Assessment, selection: Selection | None
) -> list[tuple[str, str]]:
    who = assessment.physician_id
    return [
        (
            each.sentence,
            procedures_link(selection, physician=who, unknown_in=each.indicator)
            if selection and each.unknown
            else "",
        )
        for each in assessment.unjudged
    ]


def states_table(assessments: list[Assessment]) -> Table:
    rows = [
        [
            Cell(each.physician),
            Cell(each.state_text),
            Cell(" ".join(flag.sentence for flag in each.flags) or None),
            Cell(" ".join(reason.sentence for reason in each.unjudged) or None),
        ]
        for each in assessments
    ]
    labels = ("Physician", "State", "Flags", "What could not be judged")
    return Table("states", "Every physician's state", [*map(Column, labels)], rows)
