"""The list of signed-off audits, and signing off a period."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Page, Paginator
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.attention import counted
from colonoq_web.audit.gaps import gaps
from colonoq_web.audit.models import FrozenAudit, FrozenAuditQuerySet
from colonoq_web.audit.periods import Period, presets
from colonoq_web.audit.selection import Selection, SelectionForm
from colonoq_web.audit.signoffs.signing import last_ended_day, sign_off
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.dashboards.common.filters import link
from colonoq_web.feedback.models import Dispute
from colonoq_web.procedures.models import Correction

_PAGE_SIZE = 20


@page(Right.COMPARE, "GET", "POST")
def audits(request: SignedInRequest) -> HttpResponse:
    if request.method == "POST":
        request.user.require(Right.MANAGE)
    form = _form(request)
    if form.is_valid():
        title = form.cleaned_data["title"] or _named_after(_period_in(form))
        try:
            signed_off = sign_off(form.selection(), title=title)
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(request, "Signed off. Later edits will not change these figures.")
            return redirect(signed_off)
    visible = FrozenAudit.objects.visible_to(request.user).defer("content")
    period = _period_in(form)
    if period:
        form.fields["title"].widget.attrs["placeholder"] = _named_after(period)
    context = {
        "form": form,
        "period": period,
        "presets": [(label, each, each == period) for label, each in presets().items()],
        "same_period": visible.filter(**period._asdict()) if period else [],
        "unsettled": _unsettled(request, form, period) if period else [],
        "page": _with_counts(visible, request.GET.get("page")),
    }
    return render(request, "audit/audits.html", context)


def _form(request: SignedInRequest) -> SelectionForm:
    """It starts from the filters that the user came with, or else from the last quarter."""
    initial: dict[str, Any] = request.GET.dict()
    if not (initial.get("from") or initial.get("to")):
        initial["from"], initial["to"] = presets()["Last quarter"]
    form = SelectionForm(request.user, request.POST if request.method == "POST" else None, initial)
    form.fields["from"].required = form.fields["to"].required = True
    form.fields["to"].help_text = f"{last_ended_day()} at the latest."
    form.fields["title"] = forms.CharField(
        max_length=200, required=False, help_text="Left empty, it names the period."
    )
    return form


def _period_in(form: SelectionForm) -> Period | None:
    try:
        first, last = (form.fields[name].clean(form[name].value()) for name in ("from", "to"))
    except ValidationError:
        return None
    return Period(first, last) if first <= last else None


def _unsettled(
    request: SignedInRequest, form: SelectionForm, period: Period
) -> list[tuple[str, str]]:
    """What could still change the period's figures, each with the address where it is settled."""
    site = next((each for each in form.sites if each.name == form["site"].value()), None)
    selection = Selection(request.user, *period, site)
    theirs = Q(procedure__performed_on__range=period) & (Q(procedure__site=site) if site else Q())
    disputes = Dispute.objects.visible_to(request.user).open().filter(theirs)
    corrections = Correction.objects.visible_to(request.user).waiting().filter(theirs)
    pending = selection.columns.matching(gaps(selection)["pathology"].condition)
    found = (
        (disputes.count(), "undecided dispute", "", link(selection, "disputes")),
        (corrections.count(), "correction", " to decide", link(selection, "waiting-corrections")),
        (
            int(pending.sum()),
            "procedure",
            " awaiting pathology",
            link(selection, "procedures", gap="pathology"),
        ),
    )
    return [(counted(n, noun) + more, url) for n, noun, more, url in found if n]


def _with_counts(audits: FrozenAuditQuerySet, number: str | None) -> "Page[Any]":
    late = Q(flags__outcome="", flags__due_on__lt=timezone.localdate())
    annotated = audits.annotate(
        flag_count=Count("flags"),
        followed_up=Count("flags", filter=Q(flags__begun=True)),
        overdue=Count("flags", filter=late),
    )
    return Paginator(annotated.order_by("-last_day", "-pk"), _PAGE_SIZE).get_page(number)


def _named_after(period: Period | None) -> str:
    return f"Audit of {period}"
