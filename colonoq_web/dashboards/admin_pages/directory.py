"""The lists of sites, physicians and guideline profiles, and their forms."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.db.models import Count, ProtectedError, Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.models import Profile, Target, TargetKind
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.procedures.models import Indication, Physician, Procedure

_SiteForm = forms.modelform_factory(Site, fields=["name"])


@page(Right.ADMINISTER)
def sites(request: SignedInRequest) -> HttpResponse:
    counted = Site.objects.annotate(procedure_count=Count("procedures")).order_by("key")
    return render(request, "admin/sites.html", {"sites": counted})


@page(Right.ADMINISTER, "GET", "POST")
def edit_site(request: SignedInRequest, site_id: int | None = None) -> HttpResponse:
    site = Site() if site_id is None else get_object_or_404(Site, pk=site_id)
    return _edit(request, _SiteForm(request.POST or None, instance=site), "site")


@page(Right.ADMINISTER, "POST")
def delete_site(request: SignedInRequest, site_id: int) -> HttpResponse:
    site = get_object_or_404(Site, pk=site_id)
    # Its figures would otherwise become visible to managers who never had this site.
    if site.frozen_audits.exists():
        messages.error(request, f"{site} is part of a signed-off audit, so it stays.")
        return redirect("sites")
    return _delete(request, site, "sites")


class _PhysicianForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = Physician
        fields = ["name", "identifier", "sites"]
        widgets = {"sites": forms.CheckboxSelectMultiple}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.instance.pk:
            return
        self.fields["name"].help_text = "After a change, the former name still leads here."
        if aliases := self.instance.aliases.all():
            self.fields["forget"] = forms.ModelMultipleChoiceField(
                aliases,
                required=False,
                widget=forms.CheckboxSelectMultiple,
                label="Forget other spellings",
                help_text="Its next use then makes a new physician. No procedure moves.",
            )

    def save(self, commit: bool = True) -> Any:
        for alias in self.cleaned_data.get("forget", []):
            alias.delete()
        return super().save(commit)


@page(Right.ADMINISTER)
def physicians(request: SignedInRequest) -> HttpResponse:
    counts = dict(Procedure.objects.values_list("physician").annotate(Count("pk")))
    every = Physician.objects.select_related("user").prefetch_related("sites", "aliases")
    listed = [(physician, counts.get(physician.pk, 0)) for physician in every]
    return render(request, "admin/physicians.html", {"physicians": listed})


@page(Right.ADMINISTER, "GET", "POST")
def edit_physician(request: SignedInRequest, physician_id: int | None = None) -> HttpResponse:
    found = Physician() if physician_id is None else get_object_or_404(Physician, pk=physician_id)
    return _edit(request, _PhysicianForm(request.POST or None, instance=found), "physician")


@page(Right.ADMINISTER, "POST")
def delete_physician(request: SignedInRequest, physician_id: int) -> HttpResponse:
    return _delete(request, get_object_or_404(Physician, pk=physician_id), "physicians")


def _edit(request: SignedInRequest, form: Any, noun: str) -> HttpResponse:
    subject = form.instance
    context = {"title": f"New {noun}", "form": form, "back": f"{noun}s"}
    if subject.pk:
        context["title"] = f"Edit {subject}"
        context["delete_url"] = reverse(f"delete-{noun}", args=[subject.pk])
    if not form.is_valid():
        return render(request, "form_page.html", context)
    with transaction.atomic():
        form.save()
        access_log.note(f"saved as {subject}")
    messages.success(request, f"Saved {subject}.")
    return redirect(f"{noun}s")


def _delete(request: SignedInRequest, subject: Site | Physician, back: str) -> HttpResponse:
    try:
        subject.delete()
        messages.success(request, f"Deleted {subject}.")
    except ProtectedError:
        messages.error(request, f"{subject} still has procedures or videos, and was not deleted.")
    return redirect(back)


class _ProfileForm(forms.ModelForm):  # type: ignore[type-arg]
    excluded_indications = forms.MultipleChoiceField(
        choices=Indication.choices,
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="These are left out of adenoma and serrated lesion figures.",
    )

    class Meta:
        model = Profile
        fields = [
            "name",
            "source",
            "youngest_age",
            "excluded_indications",
            "fewest_for_verdict",
            "fewest_for_firm_verdict",
        ]
        widgets = {"source": forms.Textarea({"rows": 2})}


_Targets: Any = forms.inlineformset_factory(
    Profile,
    Target,
    fields=["kind", "minimum", "target", "checked"],
    extra=len(TargetKind),
    max_num=len(TargetKind),
)


@page(Right.ADMINISTER)
def profiles(request: SignedInRequest) -> HttpResponse:
    listed = Profile.objects.prefetch_related("targets")
    return render(request, "admin/profiles.html", {"profiles": listed})


@page(Right.ADMINISTER, "GET", "POST")
def edit_profile(request: SignedInRequest, profile_id: int | None = None) -> HttpResponse:
    profile = Profile() if profile_id is None else get_object_or_404(Profile, pk=profile_id)
    title = f"Edit {profile}" if profile.pk else "New guideline profile"
    form = _ProfileForm(request.POST or None, instance=profile)
    targets = _Targets(request.POST or None, instance=profile)
    if not all([form.is_valid(), targets.is_valid()]):
        context = {"title": title, "form": form, "targets": targets}
        return render(request, "admin/profile.html", context)
    with transaction.atomic():
        form.save()
        targets.save()
    messages.success(request, f"Saved {profile}. Signed-off audits keep the targets they had.")
    return redirect("profiles")


@page(Right.ADMINISTER, "POST")
def make_default(request: SignedInRequest, profile_id: int) -> HttpResponse:
    profile = get_object_or_404(Profile, pk=profile_id)
    Profile.objects.update(is_default=Q(pk=profile.pk))
    messages.success(request, f"{profile} is now the default.")
    return redirect("profiles")
