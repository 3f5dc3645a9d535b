"""A physician's standing among colleagues: the one query that looks past `visible_to`.

Nothing that leaves this module names a colleague or holds one's number of procedures.
"""

import calendar
from dataclasses import dataclass, replace

import numpy as np
from django.db.models import Q

from colonoq_web.accounts.models import Site
from colonoq_web.audit.funnels import FUNNEL_INDICATORS, Funnel, funnels_among
from colonoq_web.audit.grouping import distinct
from colonoq_web.audit.mirror.columns import Columns
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.tallies import as_tallies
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
    everyone = replace(selection, physician=None)
    found = selection.mirror().procedures.where(at_their_sites & everyone.filters)
    return everyone.pooled(found).remembering()


def _in_whole_months(selection: Selection) -> Selection:
    """Or moving the period by a day would show what one colleague found that day."""
    first, last = selection.first_day, selection.last_day
    return replace(
        selection,
        first_day=first and first.replace(day=1),
        last_day=last and last.replace(day=calendar.monthrange(last.year, last.month)[1]),
    )


def peers_of(selection: Selection, physician: Physician) -> dict[str, Peers]:
    procedures = _at_the_users_sites(_in_whole_months(selection))
    everyone, places = distinct(procedures["physician"])
    peers = {}
    for key, indicator in selection.indicators.items():
        tallies = as_tallies(indicator.of(procedures).sums_in(places, len(everyone)))
        means = [
            tally.known.mean
            for who, tally in zip(everyone, tallies, strict=True)
            if who != physician.pk and tally.known.n >= FEWEST_PROCEDURES
            if indicator.kind == "mean" or tally.mostly_known
        ]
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
