"""Signing off a period, the page of a signed-off audit, and the follow-ups of its flags."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.models import FrozenAudit
from colonoq_web.audit.selection import SelectionForm
from colonoq_web.audit.signoff import content_of, last_ended_day, sign_off
from colonoq_web.dashboards.audit_pages import figure_tables
from colonoq_web.dashboards.audit_pages.overview import funnel_section
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.dashboards.common.tables import (
    Table,
    render_with_tables,
    simple_table,
)


@page(Right.COMPARE, "GET", "POST")
def audits(request: SignedInRequest) -> HttpResponse:
    signing = request.method == "POST"
    if signing:
        request.user.require(Right.MANAGE)
    form = SelectionForm(request.user, request.POST if signing else None, request.GET.dict())
    form.fields["title"] = forms.CharField(max_length=200, help_text="Such as: First half of 2026.")
    form.fields["from"].required = form.fields["to"].required = True
    form.fields["to"].help_text = f"The period must have ended: {last_ended_day()} at the latest."
    if form.is_valid():
        try:
            signed_off = sign_off(form.selection(), title=form.cleaned_data["title"])
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(request, "Signed off. Later edits will not change these figures.")
            return redirect(signed_off)
    listed = FrozenAudit.objects.visible_to(request.user).defer("content").order_by("-signed_at")
    counted = listed.annotate(
        flag_count=Count("flags"), followed_up=Count("flags", filter=Q(flags__begun=True))
    )
    return render(request, "audit/audits.html", {"form": form, "audits": counted})


@page(Right.COMPARE)
def audit(request: SignedInRequest, audit_id: int) -> HttpResponse:
    signed_off = _audit_or_404(request, audit_id)
    content = content_of(signed_off)
    figures, notes = content.figures, signed_off.flags.prefetch_related("notes")
    flags = [
        {
            "number": number,
            "flag": flag,
            "notes": [n for each in notes if each.number == number for n in each.notes.all()],
        }
        for number, flag in enumerate(content.flags)
    ]
    sections = [funnel_section(funnel, lambda _: "") for funnel in content.funnels]
    context = {
        "audit": signed_off,
        "content": content,
        "model": content.model,
        "answer": content.summary,
        "unjudged": figure_tables.assessments_section(content.assessments, None)["unjudged"],
        "flags": flags,
        "open_flags": sum(not each["notes"] for each in flags),
        "sections": sections,
    }
    tables = [
        _follow_ups_table(flags),
        figure_tables.states_table(content.assessments),
        figure_tables.indicator_table("physician", figures.physicians, None),
        figure_tables.indicator_table("site", [*figures.sites, figures.total], None),
        *(section["table"] for section in sections),
    ]
    return render_with_tables(request, "audit/audit.html", context, tables)


def _follow_ups_table(flags: list[dict[str, Any]]) -> Table:
    """A row for each note, and one for each flag that has none."""
    rows = []
    for each in flags:
        notes = [[note.note, note.written_by, note.written_at.date()] for note in each["notes"]]
        flag = each["flag"]
        rows += [[flag.physician, flag.sentence, *note] for note in notes or [[None] * 3]]
    labels = ("Physician", "Flag", "Follow-up", "By", "On")
    return simple_table("flags", "Flags and follow-ups", labels, rows)


def _audit_or_404(request: SignedInRequest, audit_id: int) -> FrozenAudit:
    return get_object_or_404(FrozenAudit.objects.visible_to(request.user), pk=audit_id)
