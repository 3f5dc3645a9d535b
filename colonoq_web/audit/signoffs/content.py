"""What a signed-off audit holds, and reading it in each format that has been stored."""

from dataclasses import dataclass
from typing import Any

from django.template.defaultfilters import pluralize

from colonoq_web.analysis.scoring.active_model import RULE_IN_USE
from colonoq_web.audit.attention import Assessment, Flag, Unjudged, counted
from colonoq_web.audit.figures import Figures, Row
from colonoq_web.audit.funnels import Funnel, FunnelPoint
from colonoq_web.audit.models import FrozenAudit
from colonoq_web.audit.verdicts import Figure, in_display_order

FORMAT_VERSION = 3


@dataclass(frozen=True)
class EarlierFlag:
    """A flag of an earlier audit, its follow-up as it stood, and its figure before and after."""

    audit_id: int
    audit_title: str
    number: int  # among that audit's flags
    physician: str
    period_before: str
    period_after: str
    before: Figure
    after: Figure | None  # None if they have done no procedure since
    # Found over expected and the place in the funnel, in words, if the funnel flagged them.
    funnel_before: str
    funnel_after: str
    caveats: list[str]  # why the two figures are not like for like
    change: str
    is_better: bool | None  # None unless the change is beyond chance
    owner: str
    due_on: str
    outcome: str
    notes: list[str]

    @property
    def follow_up_text(self) -> str:
        if not self.notes:
            return "No follow-up."
        owner, due = self.owner and f"Owner: {self.owner}.", self.due_on and f"Due {self.due_on}."
        return " ".join(filter(None, (f"{self.outcome or 'Still open'}.", owner, due)))


@dataclass(frozen=True)
class SignedOffContent:
    model: dict[str, Any]  # name, kind, and since the second scoring rule, rule
    profile: dict[str, Any]
    site_names: list[str]
    figures: Figures
    funnels: list[Funnel]
    flags: list[Flag]  # A SignedFlag's number is its place in this list.
    assessments: list[Assessment]  # none in version 1
    summary: str
    # Since version 3.
    without_trainees: bool
    total_before: Row | None  # of as long a period just before, if it had the same sites
    earlier_flags: list[EarlierFlag]

    @property
    def by_an_earlier_rule(self) -> bool:
        return bool(self.model.get("rule", 1) < RULE_IN_USE)


def content_of(audit: FrozenAudit) -> SignedOffContent:
    stored = audit.content
    if stored["format_version"] > FORMAT_VERSION:
        raise ValueError("This audit was signed off by a newer ColonoQ.")
    if stored["format_version"] == 1:
        stored = {**stored, "assessments": [], "summary": _summary_in_version_1(stored)}
    if stored["format_version"] < 3:
        stored = {**stored, "without_trainees": False, "total_before": None, "earlier_flags": []}

    def row(fields: dict[str, Any]) -> Row:
        figures = {key: Figure(**figure) for key, figure in fields["figures"].items()}
        return Row(**{**fields, "figures": in_display_order(figures)})

    def funnel(fields: dict[str, Any]) -> Funnel:
        return Funnel(**{**fields, "points": [FunnelPoint(**each) for each in fields["points"]]})

    def assessment(fields: dict[str, Any]) -> Assessment:
        flags = [Flag(**each) for each in fields["flags"]]
        unjudged = [Unjudged(**each) for each in fields["unjudged"]]
        return Assessment(**{**fields, "flags": flags, "unjudged": unjudged})

    def earlier_flag(fields: dict[str, Any]) -> EarlierFlag:
        before, after = Figure(**fields["before"]), fields["after"] and Figure(**fields["after"])
        return EarlierFlag(**{**fields, "before": before, "after": after})

    rows = stored["figures"]
    return SignedOffContent(
        model=stored["model"],
        profile=stored["profile"],
        site_names=stored["site_names"],
        figures=Figures(
            [*map(row, rows["physicians"])], [*map(row, rows["sites"])], row(rows["total"])
        ),
        funnels=[*map(funnel, stored["funnels"])],
        flags=[Flag(**flag) for flag in stored["flags"]],
        assessments=[*map(assessment, stored["assessments"])],
        summary=stored["summary"],
        without_trainees=stored["without_trainees"],
        total_before=stored["total_before"] and row(stored["total_before"]),
        earlier_flags=[*map(earlier_flag, stored["earlier_flags"])],
    )


def _summary_in_version_1(stored: dict[str, Any]) -> str:
    """That version stored the numbers, and its page made this sentence of them."""
    if not (judged := stored["judged"]):
        fewest = stored["profile"]["fewest_for_verdict"]
        return f"Nobody can be judged yet: a verdict needs {fewest} procedures by one physician."
    among = counted(judged, "physician")
    if flagged := len({flag["physician_id"] for flag in stored["flags"]}):
        sentence = f"{flagged} of {among} {pluralize(flagged, 'needs,need')} attention."
    else:
        sentence = f"Nobody needs attention, among {among}."
    if others := len(stored["figures"]["physicians"]) - judged:
        sentence += f" {others} more {pluralize(others, 'has,have')} too few procedures to judge."
    return sentence
