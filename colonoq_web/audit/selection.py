"""Which procedures a page or a request is about. Filters mean the same on a page and in the API."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from functools import cache, cached_property
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.http import Http404, QueryDict

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Role
from colonoq_web.audit.definitions import indicators_in
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.mirror.columns import Columns
from colonoq_web.audit.mirror.current import Mirror, current_mirror
from colonoq_web.audit.models import Profile
from colonoq_web.procedures.directory import find_site
from colonoq_web.procedures.models import Physician, Procedure
from colonoq_web.procedures.models.procedure import PLACEHOLDER_DATE, visibility

WITHOUT_TRAINEES = "without"
_UNFILTERED: dict[str, str] = {Role.ADMIN: "All sites", Role.PHYSICIAN: "Any site"}


def default_profile() -> Profile:
    return Profile.objects.all()[0]


@dataclass(frozen=True)
class Selection:
    """Make one for each request: it keeps to the moment at which it first read the procedures."""

    user: User
    first_day: date | None = None
    last_day: date | None = None
    site: Site | None = None
    physician: Physician | None = None
    profile: Profile = field(default_factory=default_profile)
    without_trainees: bool = False  # By default their procedures count for the attending physician.
    mirror: Callable[[], Mirror] = field(
        default_factory=lambda: cache(current_mirror), compare=False, repr=False
    )

    @cached_property
    def indicators(self) -> dict[str, Indicator]:
        return indicators_in(self.mirror(), self.profile)

    @cached_property
    def targets(self) -> dict[str, tuple[float | None, float]]:
        return {each.kind: each.in_indicator_units() for each in self.profile.targets.all()}

    def procedures(self) -> QuerySet[Procedure]:
        return Procedure.objects.visible_to(self.user).filter(self.filters)

    @cached_property
    def listed(self) -> Columns:
        """The same procedures, in the order of their ids."""
        return self.mirror().procedures.where(visibility(self.user) & self.filters)

    @cached_property
    def columns(self) -> Columns:
        """Those of them that figures are made from."""
        return self.pooled(self.listed).remembering()

    def pooled(self, procedures: Columns) -> Columns:
        """Beside a unit's own procedures, REAL-Colon's count only where they are asked for."""
        undated, sites_with = Q(performed_on=PLACEHOLDER_DATE), self.mirror().sites_with
        own = sites_with(~undated)
        if self.site or self.physician or not own or sites_with(undated) <= own:
            return procedures
        return procedures.where(Q(site__in=own))

    @property
    def filters(self) -> Q:
        conditions = {
            "performed_on__gte": self.first_day,
            "performed_on__lte": self.last_day,
            "site": self.site,
            "physician": self.physician,
        }
        alone = {"trainee": ""} if self.without_trainees else {}
        return Q(**{key: value for key, value in conditions.items() if value}, **alone)


def counted_in(procedures: Columns, *indicators: Indicator) -> Columns:
    for indicator in indicators:
        procedures = procedures.where(indicator.counts(procedures))
    return procedures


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
        self.site_choices = [
            ("", _UNFILTERED.get(user.role, "All your sites")),
            *((site.name, site.name) for site in self.sites),
        ]
        self.fields["from"] = iso_date_field("From")
        self.fields["to"] = iso_date_field("To")
        self.fields["site"] = forms.CharField(
            required=False, widget=forms.Select(choices=self.site_choices)
        )
        self.fields["profile"] = forms.ModelChoiceField(
            Profile.objects.all(),
            label="Guideline",
            required=False,
            to_field_name="name",
            empty_label=None,
        )
        self.fields["trainees"] = forms.ChoiceField(
            label="Procedures with a trainee",
            required=False,
            choices=[("", "Count for the attending physician"), (WITHOUT_TRAINEES, "Leave out")],
        )

    def clean_site(self) -> Site | None:
        if not (name := self.cleaned_data["site"]):
            return None
        if not (site := find_site(name, Site.objects.visible_to(self._user))):
            raise Http404("None of your sites has this name.")
        # Under any other spelling, the menu would show "All sites".
        self.data = {**dict(self.data.items()), "site": site.name}
        return site

    def clean(self) -> dict[str, Any]:
        first, last = self.cleaned_data.get("from"), self.cleaned_data.get("to")
        if first and last and first > last:
            self.add_error("to", "The period ends before it starts.")
        return self.cleaned_data

    def selection(self) -> Selection:
        """Call this once the form is valid."""
        chosen = self.cleaned_data
        profile = chosen["profile"] or default_profile()
        return Selection(
            self._user,
            chosen["from"],
            chosen["to"],
            chosen["site"],
            profile=profile,
            without_trainees=chosen.get("trainees") == WITHOUT_TRAINEES,
        )
