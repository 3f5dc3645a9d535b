"""Disputes: a physician raises and follows them, and a manager decides them."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.dashboards.common.access import SignedInRequest, attempt, page, procedure_or_404
from colonoq_web.dashboards.common.filters import filters_in
from colonoq_web.feedback import disputes
from colonoq_web.feedback.disputed_values import (
    NOT_MINE,
    SOMETHING_ELSE,
    Value,
    disputable_values,
)
from colonoq_web.feedback.models import LONGEST_TEXT, Dispute, DisputeQuerySet
from colonoq_web.procedures.models import Physician, Procedure

_PAGE_SIZE = 15


def _text_field(**options: Any) -> forms.CharField:
    return forms.CharField(max_length=LONGEST_TEXT, widget=forms.Textarea({"rows": 3}), **options)


class _DisputeForm(forms.Form):
    def __init__(self, data: Any, about: str, value: Value | None) -> None:
        super().__init__(data)
        if value:
            self.fields["proposed"] = value.form_field(label="What should it be?")
        labels = {NOT_MINE: "Whose is it, if you know?", SOMETHING_ELSE: "What is wrong?"}
        self.fields["note"] = _text_field(
            label=labels.get(about, "Anything that helps the manager to check (optional)"),
            required=about == SOMETHING_ELSE,
            help_text="Never write a patient's name or record number.",
        )


class _DecisionForm(forms.Form):
    def __init__(self, data: Any, user: User, dispute: Dispute) -> None:
        super().__init__(data)
        if dispute.about == NOT_MINE:
            self.fields["right"] = forms.ModelChoiceField(
                Physician.objects.visible_to(user).exclude(pk=dispute.physician_id),
                label="If you accept: whose procedure is it?",
                empty_label="Choose",
                required=False,
                initial=dispute.procedure.physician_id,
            )
        elif value := disputable_values().get(dispute.about):
            self.fields["right"] = value.form_field(
                label="If you accept: the right value", required=False, initial=dispute.proposed
            )
        self.fields["reason"] = _text_field(
            label="Your reason",
            help_text="The physician reads it, and a correction keeps it in the procedure's "
            "history. Name no patient and no other physician.",
        )


@page(Right.DISPUTE, "GET", "POST")
def new_dispute(request: SignedInRequest, procedure_id: int) -> HttpResponse:
    procedure, values = procedure_or_404(request, procedure_id), disputable_values()
    about = request.GET.get("about", "")
    if not (about in values or about in disputes.SUBJECTS):
        recorded = [(each, each.text(each.of(procedure))) for each in values.values()]
        return render(request, "disputes/choose.html", {"procedure": procedure, "values": recorded})
    value = values.get(about)
    form = _DisputeForm(request.POST or None, about, value)
    if form.is_valid():
        try:
            raised = disputes.raise_dispute(
                user=request.user, procedure=procedure, about=about, **form.cleaned_data
            )
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(request, "Sent to your site's managers. Their answer will be here.")
            return redirect(raised.get_absolute_url() + filters_in(request))
    context = {
        "procedure": procedure,
        "form": form,
        "title": value.label if value else disputes.SUBJECTS[about],
        "recorded": value and value.text(value.of(procedure)),
    }
    return render(request, "disputes/new.html", context)


def _visible(request: SignedInRequest) -> DisputeQuerySet:
    if not request.user.rights & {Right.DISPUTE, Right.MANAGE}:
        raise PermissionDenied("Disputes are between a physician and their managers.")
    related = ("procedure__site", "physician", "closed_by")
    return Dispute.objects.visible_to(request.user).select_related(*related)


@page(Right.VIEW)
def listing(request: SignedInRequest) -> HttpResponse:
    visible = _visible(request)
    shown = Paginator(visible.open_first(), _PAGE_SIZE).get_page(request.GET.get("page"))
    access_log.note_procedures(each.procedure_id for each in shown)
    context = {"page": shown, "waiting": visible.open().count()}
    return render(request, "disputes/disputes.html", context)


@page(Right.VIEW, "GET", "POST")
def dispute(request: SignedInRequest, dispute_id: int) -> HttpResponse:
    user, shown = request.user, get_object_or_404(_visible(request), pk=dispute_id)
    access_log.note(procedure_id=shown.procedure_id)
    form = None
    if request.method == "POST":
        user.require(Right.MANAGE)
        form = _DecisionForm(request.POST, user, shown)
        if _decide(request, shown, form):
            messages.success(request, f"The dispute has been {shown.state}.")
            return redirect(reverse("disputes") + filters_in(request))
        shown = get_object_or_404(_visible(request), pk=dispute_id)
    elif Right.MANAGE in user.rights and shown.is_open and shown.raised_by_id != user.pk:
        form = _DecisionForm(None, user, shown)
    context = {
        "dispute": shown,
        "form": form,
        "in_sight": Procedure.objects.visible_to(user).contains(shown.procedure),
        "recorded": Right.MANAGE in user.rights and disputes.recorded_text(shown),
    }
    return render(request, "disputes/dispute.html", context)


def _decide(request: SignedInRequest, shown: Dispute, form: _DecisionForm) -> bool:
    decision = request.POST.get("decision")
    if not form.is_valid():
        return False
    try:
        if decision == "accept":
            seen = request.POST.get("seen", "")
            disputes.accept(user=request.user, dispute=shown, seen=seen, **form.cleaned_data)
        elif decision == "decline":
            disputes.decline(user=request.user, dispute=shown, reason=form.cleaned_data["reason"])
        else:
            raise ValidationError("Choose whether to accept or to decline.")
    except ValidationError as error:
        # A correction may be refused for a field of the procedure, which this form lacks.
        for name, errors in error.update_error_dict({}).items():
            form.add_error(name if name in form.fields else None, ValidationError(errors))
        return False
    return True


@page(Right.DISPUTE, "POST")
def withdraw(request: SignedInRequest, dispute_id: int) -> HttpResponseBase:
    own = get_object_or_404(_visible(request), pk=dispute_id)
    return attempt(
        request,
        lambda: disputes.withdraw(user=request.user, dispute=own),
        done="You have withdrawn the dispute.",
        then=own.get_absolute_url() + filters_in(request),
    )
