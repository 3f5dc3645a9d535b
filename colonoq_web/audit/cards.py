"""All that is said of one physician or one site, on its page and on its report card."""

import calendar
from dataclasses import dataclass, replace

import numpy as np
from django.db.models import Q

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.attention import Assessment, Flag, assess, flags_in
from colonoq_web.audit.figures import Row, empty_row, figures_of
from colonoq_web.audit.funnels import Funnel, funnels_of
from colonoq_web.audit.peers import PeerGroup, Peers, Standing, counts_as_peer, standing_of
from colonoq_web.audit.selection import Selection, counted_in
from colonoq_web.audit.statistics.disclosure import FEWEST_PEERS
from colonoq_web.audit.tallies import as_tallies, distinct
from colonoq_web.audit.withdrawal_parts import WithdrawalParts, mean_parts
from colonoq_web.procedures.models import Physician, Procedure

# The indicator that a procedure must count in, the order, how many, and why.
_PICKS = (
    ("q_offline", "score__q_offline", 2, "Among the lowest in Q_offline"),
    ("mean_q", "score__mean_q", 2, "Among the poorest views"),
    ("video_withdrawal_min", "score__withdrawal_s", 1, "A short withdrawal that found no polyp"),
    ("mean_q", "-score__mean_q", 1, "One of the best views, for contrast"),
)


@dataclass(frozen=True)
class Card:
    row: Row
    physicians: list[Row]  # a site's; on a physician's card, that physician alone
    funnels: list[Funnel]  # likewise
    assessments: list[Assessment]  # likewise
    peers: dict[str, Peers]
    peer_group: PeerGroup | None = None  # None also where peers are those of the selection
    withdrawal: WithdrawalParts | None = None
    others_withdrawal: WithdrawalParts | None = None  # the peer group's, or else the unit's

    @property
    def flags(self) -> list[Flag]:
        return flags_in(self.assessments)


def physician_card(selection: Selection, *, to_hand_over: bool) -> Card:
    """What may be handed to the physician tells them no more than their own page does."""
    assert selection.physician is not None
    rows = figures_of(selection).physicians or [empty_row(selection, selection.physician)]
    if to_hand_over or Right.COMPARE not in selection.user.rights:
        standing = standing_of(selection, selection.physician)
    else:
        standing = _among_the_selected(replace(selection, physician=None), selection.physician)
    assessments = assess(selection, rows, standing.funnels)
    return Card(
        rows[0],
        rows,
        standing.funnels,
        assessments,
        standing.peers,
        standing.group,
        mean_parts(selection.columns, selection.indicators["q_offline"]),
        standing.withdrawal,
    )


def _among_the_selected(everyone: Selection, physician: Physician) -> Standing:
    """For a reader who sees each colleague's figures anyway."""
    funnels = [
        replace(funnel, points=[each for each in funnel.points if each.id == physician.pk])
        for funnel in funnels_of(everyone)
    ]
    first, last = everyone.first_day, everyone.last_day
    whole_months = replace(
        everyone,
        first_day=first and first.replace(day=1),
        last_day=last and last.replace(day=calendar.monthrange(last.year, last.month)[1]),
    ).columns
    physicians, places = distinct(whole_months["physician"])
    peers = {}
    for key, indicator in everyone.indicators.items():
        tallies = as_tallies(indicator.of(whole_months).sums_in(places, len(physicians)))
        means = [
            tally.known.mean
            for who, tally in zip(physicians, tallies, strict=True)
            if who != physician.pk and counts_as_peer(indicator, tally)
        ]
        if len(means) >= FEWEST_PEERS:
            quartiles = np.percentile(means, [25, 50, 75])
            peers[key] = Peers(len(means), *(float(f"{each:.2g}") for each in quartiles))
    withdrawal = mean_parts(everyone.columns, everyone.indicators["q_offline"])
    return Standing(peers, funnels, withdrawal=withdrawal)


def site_card(selection: Selection) -> Card:
    assert selection.site is not None
    figures, funnels = figures_of(selection), funnels_of(selection)
    row = figures.sites[0] if figures.sites else empty_row(selection, selection.site)
    assessments = assess(selection, figures.physicians, funnels)
    withdrawal = mean_parts(selection.columns, selection.indicators["q_offline"])
    return Card(row, figures.physicians, funnels, assessments, {}, withdrawal=withdrawal)


def worth_reviewing(selection: Selection) -> list[tuple[Procedure, str]]:
    """The few recordings that a manager and a physician would learn most from together."""
    reasons: dict[int, str] = {}
    for key, order, count, reason in _PICKS:
        fresh = counted_in(selection.columns, selection.indicators[key]).where(~Q(pk__in=reasons))
        values = -fresh[order[1:]] if order.startswith("-") else fresh[order]
        first = fresh["pk"][np.lexsort((-fresh["performed_on"], values))[:count]]
        reasons |= dict.fromkeys(map(int, first), reason)
    scored = selection.procedures().filter(score__isnull=False).select_related("score", "site")
    found = scored.in_bulk(reasons)
    return [(found[pk], reason) for pk, reason in reasons.items() if pk in found]
