"""Signing off a period's figures, which then never change.

The model `FrozenAudit` is a signed-off audit.
"""

from dataclasses import asdict, dataclass
from datetime import date, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.forms.models import model_to_dict
from django.template.defaultfilters import pluralize
from django.utils import timezone

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.scoring.active_model import RULE_IN_USE, active_model, awaits_rescoring
from colonoq_web.audit.attention import (
    Assessment,
    Flag,
    Unjudged,
    assess,
    counted,
    flags_in,
    summary_of,
)
from colonoq_web.audit.figures import Figures, Row, figures_of
from colonoq_web.audit.funnels import Funnel, FunnelPoint, funnels_of
from colonoq_web.audit.models import FrozenAudit, SignedFlag
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.verdicts import Figure

_FORMAT_VERSION = 2


@dataclass(frozen=True)
class SignedOffContent:
    model: dict[str, Any]  # name, kind, and since the second scoring rule, rule
    profile: dict[str, Any]
    site_names: list[str]
    figures: Figures
    funnels: list[Funnel]
    flags: list[Flag]  # A follow-up names its flag by the place in this list.
    assessments: list[Assessment]  # none in version 1
    summary: str

    @property
    def by_an_earlier_rule(self) -> bool:
        return bool(self.model.get("rule", 1) < RULE_IN_USE)


def last_ended_day() -> date:
    return timezone.localdate() - timedelta(days=1)


def sign_off(selection: Selection, *, title: str) -> FrozenAudit:
    selection.user.require(Right.MANAGE)
    if not (selection.first_day and selection.last_day):
        raise ValidationError("An audit needs a first and a last day.")
    if selection.last_day > last_ended_day():
        raise ValidationError(
            "This period has not ended, so procedures can still join it. "
            f"The last day that can be signed off is {last_ended_day()}."
        )
    if awaits_rescoring():
        raise ValidationError(
            "The videos are being scored again after an upgrade, and their figures are incomplete. "
            "Sign off once that is done."
        )
    outermost = not connection.in_atomic_block
    with transaction.atomic():
        if outermost and connection.vendor == "postgresql":
            # Every figure must come from the same moment, as SQLite's transactions give anyway.
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        content = _content(selection)
        if not content.figures.total.procedures:
            raise ValidationError("There are no procedures in this period.")
        audit = FrozenAudit.objects.create(
            title=title,
            first_day=selection.first_day,
            last_day=selection.last_day,
            content={"format_version": _FORMAT_VERSION, **asdict(content)},
            site_names=content.site_names,
            signed_by=selection.user.username,
        )
        audit.sites.set(Site.objects.filter(pk__in=[row.id for row in content.figures.sites]))
        SignedFlag.objects.bulk_create(
            SignedFlag(
                audit=audit,
                number=number,
                physician_id=flag.physician_id,
                signed_name=flag.physician,
                indicator=flag.indicator,
                label=content.figures.total.figures[flag.indicator].label,
                sentence=flag.sentence,
            )
            for number, flag in enumerate(content.flags)
        )
        access_log.note(f"audit {audit.pk}")
    access_log.note_figures_of(selection.columns["pk"])
    return audit


def _content(selection: Selection) -> SignedOffContent:
    figures, funnels = figures_of(selection), funnels_of(selection)
    assessments = assess(selection, figures.physicians, funnels)
    profile = model_to_dict(selection.profile, exclude=["id"])
    profile["targets"] = list(selection.profile.targets.values("kind", "minimum", "target"))
    return SignedOffContent(
        model={"name": active_model().name, "kind": active_model().kind, "rule": RULE_IN_USE},
        profile=profile,
        site_names=[row.name for row in figures.sites],
        figures=figures,
        funnels=funnels,
        flags=flags_in(assessments),
        assessments=assessments,
        summary=summary_of(assessments),
    )


def content_of(audit: FrozenAudit) -> SignedOffContent:
    stored = audit.content
    if stored["format_version"] > _FORMAT_VERSION:
        raise ValueError("This audit was signed off by a newer ColonoQ.")
    if stored["format_version"] == 1:
        stored = {**stored, "assessments": [], "summary": _summary_in_version_1(stored)}

    def row(fields: dict[str, Any]) -> Row:
        figures = {key: Figure(**figure) for key, figure in fields["figures"].items()}
        return Row(**{**fields, "figures": figures})

    def funnel(fields: dict[str, Any]) -> Funnel:
        return Funnel(**{**fields, "points": [FunnelPoint(**each) for each in fields["points"]]})

    def assessment(fields: dict[str, Any]) -> Assessment:
        flags = [Flag(**each) for each in fields["flags"]]
        unjudged = [Unjudged(**each) for each in fields["unjudged"]]
        return Assessment(**{**fields, "flags": flags, "unjudged": unjudged})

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
