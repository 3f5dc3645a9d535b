"""All that a physician is told of colleagues: the one query that looks past `visible_to`.

Colleagues' procedures are divided into peer groups, by site and calendar year. No filter changes a
group; it can only choose one. Groups do not overlap, and only coarse summaries leave them. So any
number of answers, subtracted in any way, tell no more than those summaries.
"""

import calendar
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
from django.db.models import Q
from django.utils import timezone

from colonoq_web.accounts.models import Site
from colonoq_web.audit.funnels import FUNNEL_INDICATORS, Findings, Funnel, point_of
from colonoq_web.audit.indicators import POLYPS_AT_BEST, Indicator
from colonoq_web.audit.mirror.columns import Columns, Indices
from colonoq_web.audit.selection import Selection, default_profile
from colonoq_web.audit.statistics.case_mix import Expectation
from colonoq_web.audit.statistics.disclosure import (
    FEWEST_PEERS,
    FEWEST_PROCEDURES,
    CoarseCaseMix,
    Trait,
    blended_quartiles,
    ends_of_groups,
    rounded,
)
from colonoq_web.audit.statistics.intervals import LEAST_DISPERSION, Sums
from colonoq_web.audit.tallies import Outcomes, Tally, as_sums, as_tallies, distinct, sums_in
from colonoq_web.audit.withdrawal_parts import PARTS, WithdrawalParts, minutes_of
from colonoq_web.procedures.models import Indication, Physician, Sex

# Until then a month's procedures and pathology come in one by one, and could be watched.
_SETTLES_IN = timedelta(days=14)
_FEWEST_FOR_FINE_STEPS = 100
_UNKNOWN_SHARE_STEP = 0.05
# From the fewest findings to the most. An unknown value counts as the one in the middle.
_INDICATIONS = (
    Indication.IBD,
    Indication.EMERGENCY,
    Indication.DIAGNOSTIC,
    Indication.SCREENING,
    Indication.GENETIC,
    Indication.SURVEILLANCE,
    Indication.THERAPEUTIC,
    Indication.POSITIVE_TEST,
)
_SEXES = (Sex.FEMALE, Sex.OTHER, Sex.MALE)
_AGES, _AVERAGE_AGE = range(35, 85, 5), 60


@dataclass(frozen=True)
class Peers:
    n: int
    lower_quartile: float
    median: float
    upper_quartile: float


@dataclass(frozen=True)
class PeerGroup:
    sites: list[str]
    first_day: date
    last_day: date
    profile: str  # whose ages and indications count


@dataclass(frozen=True)
class Standing:
    peers: dict[str, Peers]  # only for the indicators that enough peers have
    funnels: list[Funnel]  # likewise; with this physician's point at most, and no curve
    group: PeerGroup | None = None
    withdrawal: WithdrawalParts | None = None


def standing_of(selection: Selection, physician: Physician) -> Standing:
    """The selected procedures, which must be this physician's, against one peer group."""
    # Two guidelines' cohorts differ by a few patients, so peers are counted by one alone.
    if selection.profile != (profile := default_profile()):
        selection = replace(selection, profile=profile)
    if (found := next(_peer_groups(selection, physician), None)) is None:
        return Standing({}, [])
    sites, last_day, colleagues = found
    (everyone, who), months = distinct(colleagues["physician"]), _months(colleagues, last_day.year)
    peers, funnels = {}, []
    for key, indicator in selection.indicators.items():
        outcomes = _in_large_steps(indicator.of(colleagues), months, who)
        tallies = as_tallies(outcomes.sums_in(who, len(everyone)))
        counted = [counts_as_peer(indicator, each) for each in tallies]
        if sum(counted) < FEWEST_PEERS:
            continue
        known = [each.known for each, peer in zip(tallies, counted, strict=True) if peer]
        peers[key] = _quartiles(indicator, known)
        if key in FUNNEL_INDICATORS or indicator.local:
            of_peers = outcomes.among(np.array(counted)[who]).where_recorded()
            if benchmark := _benchmark(indicator, colleagues, who, of_peers):
                funnels.append(_funnel(selection, physician, indicator, *benchmark))
    funnels.sort(key=lambda funnel: funnel.key != FUNNEL_INDICATORS[0])  # as `funnels_of` has them
    names = [site.name for site in sites]
    group = PeerGroup(names, date(last_day.year, 1, 1), last_day, profile.name)
    withdrawal = _median_parts(selection.indicators["q_offline"], colleagues, months, who)
    return Standing(peers, funnels, group, withdrawal)


def _median_parts(
    q_offline: Indicator, colleagues: Columns, months: Indices, who: Indices
) -> WithdrawalParts | None:
    """Each part is summed up like any mean, and over the same procedures as peers' Q_offline."""
    counted = _in_large_steps(q_offline.of(colleagues), months, who).known.counted
    medians = {}
    for part in PARTS:
        sums = as_sums(sums_in(who[counted], 0, minutes_of(part, colleagues)[counted]))
        known = [each for each in sums if each.n >= FEWEST_PROCEDURES]
        if len(known) < FEWEST_PEERS:
            return None
        middle = _quartiles(q_offline, known)
        medians[part] = middle.median
    return WithdrawalParts(medians, middle.n)


def counts_as_peer(indicator: Indicator, tally: Tally) -> bool:
    return tally.known.n >= FEWEST_PROCEDURES and (indicator.kind == "mean" or tally.mostly_known)


def _peer_groups(
    selection: Selection, physician: Physician
) -> Iterator[tuple[list[Site], date, Columns]]:
    """Those near the selection that are large enough, the most fitting first.

    They are the same whoever asks, so a manager's copy of a card adds nothing to the physician's.
    """
    own, everyones = selection.columns, selection.mirror().procedures
    if not len(own):
        return
    theirs = Q(users=physician.user_id)
    if physician.user_id is None:
        theirs = Q(pk__in=distinct(everyones.where(Q(physician=physician))["site"])[0])
    sites = sorted(Site.objects.filter(theirs), key=lambda site: -(own["site"] == site.pk).sum())
    readable = set(Site.objects.visible_to(selection.user))
    days = own["performed_on"]
    mostly = date.fromordinal(int(np.median(days[days > days.max() - 365]))).year
    for year in range(mostly, mostly - 2, -1):
        in_year = Q(performed_on__gte=date(year, 1, 1), performed_on__lte=date(year, 12, 31))
        colleagues = everyones.where(in_year & Q(site__in=sites) & ~Q(physician=physician))
        too_small = []
        for site in sites:
            if (found := _settled(colleagues.where(Q(site=site)), year)) is None:
                too_small.append(site)
            elif site in readable:
                yield [site], *found
        if readable.issuperset(too_small) and (
            found := _settled(colleagues.where(Q(site__in=too_small)), year)
        ):
            yield sorted(too_small, key=lambda site: site.key), *found


def _settled(colleagues: Columns, year: int) -> tuple[date, Columns] | None:
    """The last day, and the procedures up to it.

    A year grows by whole months, and only once they would be a large enough group by themselves.
    """
    months = _months(colleagues, year)
    for end in reversed(ends_of_groups(Trait(12, months), distinct(colleagues["physician"])[1])):
        last_day = date(year, end, calendar.monthrange(year, end)[1])
        if timezone.localdate() - last_day > _SETTLES_IN:
            return last_day, colleagues.where(months < end).remembering()
    return None


def _in_large_steps(outcomes: Outcomes, months: Indices, who: Indices) -> Outcomes:
    """Likewise for one indicator: in a busy month, one colleague alone may have made videos."""
    known = outcomes.known.counted
    ends = ends_of_groups(Trait(12, months[known]), who[known])
    return outcomes.among(months < max(ends, default=0))


def _months(procedures: Columns, year: int) -> Indices:
    """From 0 for January."""
    first_days = [date(year, month, 1).toordinal() for month in range(2, 13)]
    return np.digitize(procedures["performed_on"], first_days)


def _quartiles(indicator: Indicator, peers: list[Sums]) -> Peers:
    """One procedure in ten moves a result far, so such peers either stay out or blur it."""
    if indicator.kind == "count":
        step, coarse = 0.05, 0.2
    else:
        step, coarse = (0.01, 0.05) if indicator.unit in ("%", "") else (0.1, 0.5)
    busy = [each for each in peers if each.n >= _FEWEST_FOR_FINE_STEPS]
    if len(busy) >= FEWEST_PEERS:
        peers = busy
    else:
        step = coarse
    quartiles = blended_quartiles([each.mean for each in peers])
    return Peers(len(peers), *(rounded(each, step) for each in quartiles))


def _benchmark(
    indicator: Indicator, colleagues: Columns, who: Indices, outcomes: Outcomes
) -> tuple[CoarseCaseMix, float] | None:
    """What peers find, and the share of their outcomes that is unknown."""
    known, values = outcomes.known
    traits = _traits(colleagues.where(known))
    if (case_mix := CoarseCaseMix.fit(indicator.kind, who[known], values[known], traits)) is None:
        return None
    unknown = outcomes.unknown.sum() / (outcomes.unknown | known).sum()
    return case_mix, rounded(float(unknown), _UNKNOWN_SHARE_STEP)


def _traits(procedures: Columns) -> list[Trait]:
    def in_order(name: str, order: tuple[str, ...], effect: float) -> Trait:
        labels, places = procedures.labels(name)
        ranks = [order.index(each) if each else (len(order) - 1) // 2 for each in labels]
        return Trait(len(order), np.array(ranks, np.intp)[places], effect)

    bands = np.digitize(np.nan_to_num(procedures["age"], nan=_AVERAGE_AGE), _AGES)
    ages = Trait(len(_AGES) + 1, bands, 0.5)
    return [ages, in_order("indication", _INDICATIONS, 0.5), in_order("sex", _SEXES, 0.1)]


def _funnel(
    selection: Selection,
    physician: Physician,
    indicator: Indicator,
    case_mix: CoarseCaseMix,
    unknown_share: float,
) -> Funnel:
    """Of the physician's own procedures and the coarse benchmark: no colleague's row gets here."""
    outcomes = indicator.of(selection.columns).where_recorded()
    own = outcomes.tally()
    if own.known.n < FEWEST_PROCEDURES:
        return Funnel.of(indicator)
    traits = _traits(selection.columns.where(outcomes.known.counted))
    means = case_mix.means(traits)
    if indicator.kind == "rate":
        slope, dispersion, hit = float(means @ (1 - means)), 1.0, 1
    else:
        spread = own.known.variance / own.known.mean if own.known.total else 0
        slope, dispersion, hit = float(means.sum()), max(spread, LEAST_DISPERSION), POLYPS_AT_BEST
    # Chance in their own procedures, and what the benchmark may be off by.
    variance = dispersion * slope + (case_mix.uncertainty(traits) * slope) ** 2
    fitted = Expectation(own.known.n, own.known.total, float(means.sum()), variance)

    def level(_own_hits: bool, others_hits: bool) -> float:
        return 1 - unknown_share + others_hits * unknown_share * max(hit / case_mix.average, 1)

    findings = Findings(indicator, fitted, own, level)
    fewest = selection.profile.fewest_for_verdict
    point = point_of(physician.pk, physician.name, findings, fitted.precision / fitted.n, fewest)
    return Funnel.of(indicator, [point])
