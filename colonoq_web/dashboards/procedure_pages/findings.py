"""A procedure's findings on its page, and correcting, adding and removing one."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.dashboards.common.access import SignedInRequest, attempt, page, procedure_or_404
from colonoq_web.procedures import findings
from colonoq_web.procedures.models import Finding, FindingKind, Histology, Procedure, Wording
from colonoq_web.procedures.sent_findings import least_counts

_CORRECTABLE = ["place", "size_mm", "histology"]


def findings_section(user: User, procedure: Procedure) -> dict[str, Any]:
    """Only a manager gets the text of a diagnosis, which may name the patient."""
    found = list(procedure.findings.all())
    readable = Wording.objects.visible_to(user).waiting()
    wordings = readable.in_bulk({each.wording_id for each in found if each.wording_id})
    jars = [each for each in found if each.kind == FindingKind.JAR]
    lesions = sum(least_counts(jars))
    has_too_many = procedure.polyps is not None and lesions > procedure.polyps
    return {
        "rows": [(each, wordings.get(each.wording_id)) for each in found],
        "by_jars": any(each.histology != Histology.OUTSIDE for each in jars),
        "lesions_over_polyps": lesions if has_too_many else None,
    }


class _FindingForm(forms.Form):
    def __init__(self, data: Any, finding: Finding | None, wording: Wording | None = None) -> None:
        super().__init__(data)
        names = _CORRECTABLE if finding else ["label", *_CORRECTABLE]
        self.fields = forms.fields_for_model(
            Finding, names, help_texts={"label": "Such as A, if the jar has one."}
        )
        # Its source would only bring the result back.
        has_result = bool(finding and finding.version and finding.histology)
        self.fields["histology"] = forms.ChoiceField(
            label="What it is",
            choices=[*([] if has_result else [("", "Pending")]), *Histology.choices],
            required=has_result,
        )
        if finding:
            self.initial = {name: getattr(finding, name) for name in names}
            for field in self.fields.values():
                field.show_hidden_initial = True  # to tell what this user changed
        if wording:
            self.fields["everywhere"] = forms.BooleanField(
                label="Apply this to every finding with the same wording, now and in later files",
                required=False,
            )


@page(Right.RECORD, "GET", "POST")
def new_finding(request: SignedInRequest, procedure_id: int) -> HttpResponse:
    procedure = procedure_or_404(request, procedure_id)
    form = _FindingForm(request.POST or None, None)
    if form.is_valid():
        try:
            findings.add_finding(user=request.user, procedure=procedure, fields=form.cleaned_data)
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(request, "The finding has been added.")
            return redirect(_address_of(procedure))
    context = {"title": "Add a finding", "procedure": procedure, "form": form}
    return render(request, "procedures/finding.html", context)


@page(Right.RECORD, "GET", "POST")
def edit_finding(request: SignedInRequest, procedure_id: int, finding_id: int) -> HttpResponse:
    procedure = procedure_or_404(request, procedure_id)
    finding = get_object_or_404(procedure.findings, pk=finding_id)
    wording = Wording.objects.visible_to(request.user).filter(findings=finding).first()
    form = _FindingForm(request.POST or None, finding, wording)
    if form.is_valid():
        try:
            messages.success(request, _correct(request.user, finding, wording, form))
            return redirect(_address_of(procedure))
        except ValidationError as error:
            form.add_error(None, error)
    context = {
        "title": f"Correct {finding.kind} {finding.label}".strip(),
        "procedure": procedure,
        "finding": finding,
        "wording": wording,
        "form": form,
    }
    return render(request, "procedures/finding.html", context)


@transaction.atomic
def _correct(user: User, finding: Finding, wording: Wording | None, form: _FindingForm) -> str:
    """Returns what to tell the user."""
    given, done = form.cleaned_data, "Saved."
    fields = {name: given[name] for name in _CORRECTABLE if name in form.changed_data}
    if wording and given["everywhere"]:
        count = findings.classify_wording(user=user, wording=wording, histology=given["histology"])
        done = f"Saved for {count:,} finding{'s' * (count != 1)} with this wording."
        fields.pop("histology", None)
    if fields:
        findings.correct_finding(user=user, finding=finding, fields=fields)
    return done


@page(Right.RECORD, "POST")
def delete_finding(
    request: SignedInRequest, procedure_id: int, finding_id: int
) -> HttpResponseBase:
    procedure = procedure_or_404(request, procedure_id)
    finding = get_object_or_404(procedure.findings, pk=finding_id)
    return attempt(
        request,
        lambda: findings.remove_finding(user=request.user, finding=finding),
        done="The finding has been removed.",
        then=_address_of(procedure),
    )


def _address_of(procedure: Procedure) -> str:
    return f"{procedure.get_absolute_url()}#findings"
