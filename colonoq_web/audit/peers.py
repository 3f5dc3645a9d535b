"""A physician's standing among colleagues: the one query that looks past `visible_to`.

Nothing that leaves this module names a colleague or holds one's number of procedures.
"""

import calendar
from dataclasses import dataclass, replace

import numpy as np
from django.db.models import Q

from colonoq_web.accounts.models import Site
from colonoq_web.audit.funnels import FUNNEL_INDICATORS, Funnel, funnels_among
from colonoq_web.audit.grouping import as_sums, distinct, sums_in
from colonoq_web.audit.mirror.columns import Columns
from colonoq_web.audit.selection import Selection
from colonoq_web.procedures.models import Physician

FEWEST_PEERS = 5
FEWEST_PROCEDURES = 10


@dataclass(frozen=True)
class Peers:
    n: int
    lower_quartile: float
    median: float
    upper_quartile: float


@dataclass(frozen=True)
class Standing:
    peers: dict[str, Peers]  # only for the indicators that enough peers have
    funnels: list[Funnel]  # with this physician's point alone, and no curve


def _at_the_users_sites(selection: Selection) -> Columns:
    at_their_sites = Q(site__in=Site.objects.visible_to(selection.user))
    filters = replace(selection, physician=None).filters
    return selection.mirror().procedures.where(at_their_sites & filters)


def _in_whole_months(selection: Selection) -> Selection:
    """Or moving the period by a day would show what one colleague found that day."""
    first, last = selection.first_day, selection.last_day
    return replace(
        selection,
        first_day=first and first.replace(day=1),
        last_day=last and last.replace(day=calendar.monthrange(last.year, last.month)[1]),
    )


def peers_of(selection: Selection, physician: Physician) -> dict[str, Peers]:
    others = _at_the_users_sites(_in_whole_months(selection)).where(~Q(physician=physician))
    colleagues, places = distinct(others["physician"])
    peers = {}
    for key, indicator in selection.indicators.items():
        found = as_sums(sums_in(places, len(colleagues), indicator.of(others)))
        means = [sums.mean for sums in found if sums.n >= FEWEST_PROCEDURES]
        if len(means) >= FEWEST_PEERS:
            # Rounded: among five peers a quartile is one of them, and a fraction gives their n.
            quartiles = np.percentile(means, [25, 50, 75])
            peers[key] = Peers(len(means), *(float(f"{each:.2g}") for each in quartiles))
    return peers


def standing_of(selection: Selection, physician: Physician, *, may_compare: bool) -> Standing:
    """With few peers an expected total gives their results away, so only a manager sees it."""
    peers = peers_of(selection, physician)
    keys = [key for key in FUNNEL_INDICATORS if may_compare or key in peers]
    funnels = []
    for funnel in funnels_among(selection, _at_the_users_sites(selection), keys):
        own = [point for point in funnel.points if point.id == physician.pk]
        funnels.append(replace(funnel, points=own, curve=[]))
    return Standing(peers, funnels)
