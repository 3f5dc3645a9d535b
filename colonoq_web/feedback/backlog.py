"""What waits at a user's sites, of the kinds that the user can act on.

The menu of every page shows the total, so each count has to come from an index or the mirror.
"""

from functools import cached_property, lru_cache
from typing import Any, cast

from django.db import connection
from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Left, StrIndex
from django.http import HttpRequest

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.fitting import timing
from colonoq_web.audit.gaps import LENGTH_IN_DOUBT
from colonoq_web.audit.mirror.columns import Columns
from colonoq_web.audit.selection import Selection
from colonoq_web.feedback.models import Dispute
from colonoq_web.importing.models import Delivery, Source
from colonoq_web.procedures.models import Correction, Finding, LabReport, Video, Wording
from colonoq_web.procedures.models.video import TimeMatch
from colonoq_web.uploads.models import WatchedFile

UNCONFIRMED = Q(score__withdrawal_source__in=timing.UNCONFIRMED) | LENGTH_IN_DOUBT

_IN_THE_SINGULAR = {
    "videos": "video",
    "disputes": "dispute",
    "corrections": "correction",
    "jars": "jar",
    "diagnoses": "diagnosis",
    "imports": "import",
    "withdrawals": "withdrawal",
}


class Backlog:
    def __init__(self, user: User) -> None:
        self._user = user

    @classmethod
    def of(cls, request: HttpRequest) -> "Backlog":
        """One for each request, so that a page and its menu agree."""
        backlog: Backlog = vars(request).setdefault("_backlog", cls(cast(User, request.user)))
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

    @property
    def deliveries(self) -> QuerySet[Delivery]:
        return Delivery.objects.visible_to(self._user).waiting()

    @property
    def disputes(self) -> QuerySet[Dispute]:
        return Dispute.objects.visible_to(self._user).open()

    @cached_property
    def quiet_sources(self) -> list[Source]:
        watched = Source.objects.raw(*_sql_for_sources(self._user.pk, self._user.role))
        return [each for each in watched if each.is_quiet]

    @cached_property
    def withdrawals(self) -> Columns:
        return Selection(self._user).columns.where(UNCONFIRMED)

    @cached_property
    def counts(self) -> dict[str, int]:
        kinds, sql, parameters = _sql_for_counts(self._user.pk, self._user.role)
        counts = dict.fromkeys(kinds, 0)
        with connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            for kind, count in zip(kinds, cursor.fetchone(), strict=True):
                counts[kind] += count
        if "imports" in counts:
            counts["imports"] += len(self.quiet_sources)
        return {**counts, "withdrawals": len(self.withdrawals)}

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def in_words(self) -> list[str]:
        """Such as "1 video" and "2 jars"."""
        return [
            f"{count:,} {_IN_THE_SINGULAR[kind] if count == 1 else kind}"
            for kind, count in self.counts.items()
            if count
        ]


# Django takes several times as long to write these queries as the database to answer them. So their
# SQL is kept, and never their answers. It looks the user's sites up each time.


@lru_cache(maxsize=1000)
def _sql_for_counts(user_id: int, role: str) -> tuple[list[str], str, list[Any]]:
    """Also the kind that each of its columns counts."""
    backlog = Backlog(user := User(pk=user_id, role=role))
    videos = (backlog.videos, backlog.doubtful_matches, backlog.refused_files)
    counted: list[tuple[str, QuerySet[Any, Any]]] = [("videos", e.values("pk")) for e in videos]
    if Right.MANAGE in user.rights:
        counted += [
            ("disputes", backlog.disputes.values("pk")),
            ("corrections", Correction.objects.visible_to(user).waiting().values("pk")),
            ("jars", Finding.objects.filter(report__in=backlog.reports).values("pk")),
            ("diagnoses", backlog.wordings.values("digest").distinct()),
            ("imports", backlog.deliveries.values("pk")),
        ]
    parts = [rows.order_by().query.sql_with_params() for _, rows in counted]
    columns = ", ".join(f"(SELECT count(*) FROM ({sql}) AS counted)" for sql, _ in parts)
    parameters = [each for _, own in parts for each in own]
    return [kind for kind, _ in counted], f"SELECT {columns}", parameters


@lru_cache(maxsize=1000)
def _sql_for_sources(user_id: int, role: str) -> tuple[str, tuple[Any, ...]]:
    watched = Source.objects.managed_by(User(pk=user_id, role=role)).exclude(folder="")
    return watched.order_by("heard_at").query.sql_with_params()
