"""Signing off a period's figures, which then never change.

The model `FrozenAudit` is a signed-off audit.
"""

from dataclasses import asdict
from datetime import date, timedelta

from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.forms.models import model_to_dict
from django.utils import timezone

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.scoring.active_model import RULE_IN_USE, active_model, awaits_rescoring
from colonoq_web.audit.attention import assess, flags_in, summary_of
from colonoq_web.audit.figures import Figures, Row, figures_of
from colonoq_web.audit.funnels import funnels_of
from colonoq_web.audit.models import FrozenAudit, SignedFlag
from colonoq_web.audit.periods import Period, during
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.signoffs.before_after import earlier_flags
from colonoq_web.audit.signoffs.content import FORMAT_VERSION, SignedOffContent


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
        content = _content(selection, Period(selection.first_day, selection.last_day))
        if not content.figures.total.procedures:
            raise ValidationError("There are no procedures in this period.")
        audit = FrozenAudit.objects.create(
            title=title,
            first_day=selection.first_day,
            last_day=selection.last_day,
            content={"format_version": FORMAT_VERSION, **asdict(content)},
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


def _content(selection: Selection, period: Period) -> SignedOffContent:
    figures, funnels = figures_of(selection), funnels_of(selection, local_too=True)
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
        without_trainees=selection.without_trainees,
        total_before=_total_before(selection, period, figures),
        earlier_flags=earlier_flags(selection, period, {row.id for row in figures.sites if row.id}),
    )


def _total_before(selection: Selection, period: Period, now: Figures) -> Row | None:
    if not period.has_a_before:
        return None
    before = figures_of(during(selection, period.before))
    same_sites = {row.id for row in before.sites} == {row.id for row in now.sites}
    return before.total if same_sites else None
