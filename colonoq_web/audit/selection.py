"""Which procedures a page or a request is about."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from functools import cache, cached_property

from django.db.models import Q, QuerySet

from colonoq_web.accounts.models import Site, User
from colonoq_web.audit.indicators import Indicator, indicators_for
from colonoq_web.audit.mirror.columns import Columns
from colonoq_web.audit.mirror.current import Mirror, current_mirror
from colonoq_web.audit.models import Profile
from colonoq_web.procedures.models import Physician, Procedure
from colonoq_web.procedures.models.procedure import PLACEHOLDER_DATE, visibility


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
    mirror: Callable[[], Mirror] = field(
        default_factory=lambda: cache(current_mirror), compare=False, repr=False
    )

    @cached_property
    def indicators(self) -> dict[str, Indicator]:
        sites_with = self.mirror().sites_with
        defined = indicators_for(self.profile).items()
        return {key: each.in_installation(sites_with) for key, each in defined}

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
        return Q(**{key: value for key, value in conditions.items() if value})


def counted_in(procedures: Columns, *indicators: Indicator) -> Columns:
    for indicator in indicators:
        procedures = procedures.where(indicator.counts(procedures))
    return procedures
