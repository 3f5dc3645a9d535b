"""The filters in an address, which mean the same on a page and in the API."""

from typing import Any

from django import forms
from django.http import Http404, QueryDict

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.roles import Role
from colonoq_web.audit.models import Profile
from colonoq_web.audit.selection import Selection, default_profile

_UNFILTERED: dict[str, str] = {Role.ADMIN: "All sites", Role.PHYSICIAN: "Any (your own procedures)"}


def iso_date_field(label: str, *, required: bool = False) -> forms.DateField:
    """ISO only, since 01/02/2026 is two different days."""
    widget = forms.DateInput(format="%Y-%m-%d", attrs={"type": "date"})
    wrong = {"invalid": "Write the date as YYYY-MM-DD."}
    return forms.DateField(
        label=label,
        required=required,
        input_formats=["%Y-%m-%d"],
        widget=widget,
        error_messages=wrong,
    )


class SelectionForm(forms.Form):
    def __init__(self, user: User, query: QueryDict | None, initial: Any = None) -> None:
        super().__init__(query, initial=initial)
        self._user = user
        self.sites = list(Site.objects.visible_to(user))
        site_choices = [
            ("", _UNFILTERED.get(user.role, "All your sites")),
            *((site.name, site.name) for site in self.sites),
        ]
        self.fields["from"] = iso_date_field("From")
        self.fields["to"] = iso_date_field("To")
        self.fields["site"] = forms.CharField(
            required=False, widget=forms.Select(choices=site_choices)
        )
        self.fields["profile"] = forms.ModelChoiceField(
            Profile.objects.all(),
            label="Guideline",
            required=False,
            to_field_name="name",
            empty_label=None,
        )

    def clean_site(self) -> Site | None:
        if not (key := name_key(self.cleaned_data["site"])):
            return None
        for site in self.sites:
            if site.key == key:
                return site
        raise Http404("None of your sites has this name.")

    def clean(self) -> dict[str, Any]:
        first, last = self.cleaned_data.get("from"), self.cleaned_data.get("to")
        if first and last and first > last:
            self.add_error("to", "The period ends before it starts.")
        return self.cleaned_data

    def selection(self) -> Selection:
        """Call this once the form is valid."""
        chosen = self.cleaned_data
        profile = chosen["profile"] or default_profile()
        return Selection(self._user, chosen["from"], chosen["to"], chosen["site"], profile=profile)
