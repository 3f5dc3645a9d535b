"""What waits at a user's sites, of the kinds that the user can act on.

The menu of every page shows the total, so each count has to come from an index or the mirror.
"""

from functools import cached_property
from typing import Any

from django.db.models import F, QuerySet, Value
from django.db.models.functions import Left, StrIndex

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.mirror.columns import Columns
from colonoq_web.dashboards.common.access import SignedInRequest
from colonoq_web.dashboards.procedure_pages.withdrawals import unconfirmed
from colonoq_web.importing.models import Delivery, Source
from colonoq_web.procedures.models import Finding, LabReport, Video, Wording
from colonoq_web.procedures.models.video import TimeMatch
from colonoq_web.uploads.models import WatchedFile


class Backlog:
    def __init__(self, user: User) -> None:
        self._user = user

    @classmethod
    def of(cls, request: SignedInRequest) -> "Backlog":
        """One for each request, so that a page and its menu agree."""
        backlog: Backlog = vars(request).setdefault("_backlog", cls(request.user))
        return backlog

    @property
    def videos(self) -> QuerySet[Video]:
        return Video.objects.visible_to(self._user).filter(procedure=None)

    @property
    def doubtful_matches(self) -> QuerySet[Video]:
        return Video.objects.visible_to(self._user).filter(time_match=TimeMatch.DOUBTFUL)

    @property
    def refused_files(self) -> QuerySet[WatchedFile]:
        sites = Site.objects.visible_to(self._user)
        return WatchedFile.objects.filter(site__in=sites).exclude(refusal="")

    @property
    def reports(self) -> QuerySet[LabReport]:
        return LabReport.objects.visible_to(self._user).waiting()

    @property
    def wordings(self) -> QuerySet[Any]:
        """Each site has its own. Those of one text have the same `digest`."""
        waiting = Wording.objects.visible_to(self._user).waiting()
        return waiting.annotate(digest=Left("key", StrIndex(F("key"), Value("-"))))

    @cached_property
    def _sources(self) -> list[Source]:
        return list(Source.objects.managed_by(self._user).order_by("heard_at"))

    @property
    def deliveries(self) -> QuerySet[Delivery]:
        return Delivery.objects.filter(source__in=self._sources).waiting()

    @property
    def quiet_sources(self) -> list[Source]:
        return [each for each in self._sources if each.is_quiet]

    @cached_property
    def withdrawals(self) -> Columns:
        return unconfirmed(self._user)

    @cached_property
    def counts(self) -> dict[str, int]:
        videos = (self.videos, self.doubtful_matches, self.refused_files)
        counts = {"videos": sum(each.count() for each in videos)}
        if Right.MANAGE in self._user.rights:
            counts["jars"] = Finding.objects.filter(report__in=self.reports).count()
            counts["diagnoses"] = self.wordings.values("digest").distinct().count()
            counts["imports"] = self.deliveries.count() + len(self.quiet_sources)
        return {**counts, "withdrawals": len(self.withdrawals)}

    @property
    def total(self) -> int:
        return sum(self.counts.values())
