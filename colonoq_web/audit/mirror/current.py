"""The mirror as of now: each reader first brings it up to date from the change log."""

import threading
import time
from dataclasses import dataclass, field
from datetime import date

import numpy as np
from django.db import Error as DatabaseError
from django.db import connection
from django.db.models import F, Q

from colonoq_web.analysis.models import ConceptShares
from colonoq_web.analysis.models.mucosa import SHARE_FIELDS
from colonoq_web.analysis.models.score import BREAKDOWN_FIELDS
from colonoq_web.audit.mirror import change_log
from colonoq_web.audit.mirror.columns import Columns
from colonoq_web.procedures.models import Procedure
from colonoq_web.procedures.models.procedure import SEGMENTS
from colonoq_web.procedures.transactions import snapshot

# A column from a further table needs that table in change_log.
_OF_PROCEDURES = (
    "pk",
    "site",
    "physician",
    "performed_on",
    "polyps",
    "adenomas",
    "serrated_lesions",
    "age",
    "sex",
    "indication",
    "cecum_reached",
    "bbps",
    *SEGMENTS,
    "withdrawal_min",
    "measures",
    "trainee",
    "status",
    "score",
    "score__model",
    "score__rule",
    "score__q_offline",
    "score__inspection_q_offline",
    "score__mean_q",
    "score__withdrawal_s",
    "score__video_withdrawal_s",
    "score__inside_s",
    "score__withdrawal_source",
    "score__withdrawal_length",
    "score__comparable",
    *(f"score__{part}" for part in BREAKDOWN_FIELDS),
)
_OF_SHARES = ("procedure", "concept_set", *SHARE_FIELDS)
# Beyond this many it is about as quick to read everything.
_MOST_REPLACED = 20_000
_REFRESH_EVERY_S = 1


@dataclass(frozen=True)
class Mirror:
    """Of every site. Only a Selection, and audit.peers, may read it."""

    procedures: Columns
    shares: Columns  # a row for each procedure and concept set with segmented frames
    _sites: dict[Q, set[int]] = field(default_factory=dict)
    _first_days: dict[Q, dict[int, date]] = field(default_factory=dict)

    def sites_with(self, condition: Q) -> set[int]:
        """Those that have such a procedure, of any date. Answers are kept, so ask few questions."""
        if condition not in self._sites:
            found = self.procedures["site"][self.procedures.matching(condition)]
            self._sites[condition] = set(np.flatnonzero(np.bincount(found.astype(int))).tolist())
        return self._sites[condition]

    def first_days(self, condition: Q) -> dict[int, date]:
        """For each of those sites, the date of its first such procedure."""
        if condition not in self._first_days:
            found = self.procedures.where(condition)
            sites, days = found["site"], found["performed_on"]
            self._first_days[condition] = {
                site: date.fromordinal(int(days[sites == site].min()))
                for site in self.sites_with(condition)
            }
        return self._first_days[condition]


_lock = threading.Lock()
_latest: tuple[Mirror, change_log.Position | None] | None = None


def current_mirror() -> Mirror:
    """It holds every change that was committed before this call."""
    global _latest
    if connection.in_atomic_block:
        return _read(None)  # What a transaction sees may be behind, or be rolled back.
    with _lock, snapshot():
        mirror, earlier = _latest or (None, None)
        now = change_log.position()
        changed = change_log.changed_between(earlier, now, _MOST_REPLACED)
        if mirror is None or changed is None:
            mirror = _read(None)
        elif changed:
            new = _read(changed)
            mirror = Mirror(
                mirror.procedures.replacing(changed, new.procedures),
                mirror.shares.replacing(changed, new.shares),
            )
        _latest = mirror, now
        return mirror


def _read(ids: list[int] | None) -> Mirror:
    procedures = Procedure.objects.all()
    shares = ConceptShares.objects.filter(frames__gt=0).annotate(procedure=F("sampling__procedure"))
    if ids is not None:
        procedures, shares = procedures.filter(pk__in=ids), shares.filter(procedure__in=ids)
    return Mirror(Columns.read(procedures, _OF_PROCEDURES), Columns.read(shares, _OF_SHARES))


def refresh_for_ever() -> None:
    """Spares the first request after a start or a large import the wait. No figure relies on it."""
    while True:
        try:
            if change_log.position():
                current_mirror()
        except DatabaseError:
            connection.close()  # A request will meet the same fault, and report it.
        time.sleep(_REFRESH_EVERY_S)
