"""All that is said of one physician or one site, on its page and on its report card."""

import calendar
from dataclasses import dataclass, replace

import numpy as np

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.advice.suggestion import Suggestion, Topic, suggest, suggestion_for
from colonoq_web.audit.attention import Assessment, Flag, assess, flagging, flags_in
from colonoq_web.audit.figures import Row, empty_row, figures_of
from colonoq_web.audit.funnels import Funnel, funnels_of
from colonoq_web.audit.peers import PeerGroup, Peers, Standing, counts_as_peer, standing_of
from colonoq_web.audit.periods import Period, during, year_behind
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.disclosure import FEWEST_PEERS
from colonoq_web.audit.tallies import as_tallies, distinct
from colonoq_web.audit.withdrawal_parts import WithdrawalParts, mean_parts
from colonoq_web.procedures.models import Physician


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
    suggestion: Suggestion | None = None  # a physician's
    advised_over: Period | None = None  # where the suggestion rests on more than the selection
    unseen: tuple[str, ...] = ()  # the labels of flags that the physician's own page lacks

    @property
    def flags(self) -> list[Flag]:
        return flags_in(self.assessments)


def physician_card(selection: Selection, *, to_hand_over: bool) -> Card:
    """What may be handed to the physician tells them no more than their own page does."""
    assert selection.physician is not None
    rows = figures_of(selection).physicians or [empty_row(selection, selection.physician)]
    standing = standing_of(selection, selection.physician)
    suggestion = suggest(selection, rows[0], standing)
    advised_over, unseen = None, dict[str, None]()
    if suggestion.topic == Topic.TOO_LITTLE and (year := year_behind(selection)):
        over_the_year = suggestion_for(during(selection, year))
        if over_the_year.topic != Topic.TOO_LITTLE:
            suggestion, advised_over = over_the_year, year
    assessments = assess(selection, rows, standing.funnels)
    if Right.COMPARE in selection.user.rights and not to_hand_over:
        seen = {flag.indicator for flag in flags_in(assessments)}
        standing = _among_the_selected(replace(selection, physician=None), selection.physician)
        assessments = assess(selection, rows, standing.funnels)
        keys = (flag.indicator for flag in flags_in(assessments) if flag.indicator not in seen)
        unseen = dict.fromkeys(selection.indicators[key].label for key in keys)
    return Card(
        rows[0],
        rows,
        standing.funnels,
        assessments,
        standing.peers,
        standing.group,
        mean_parts(selection.columns, selection.indicators["q_offline"]),
        standing.withdrawal,
        suggestion,
        advised_over,
        tuple(unseen),
    )


def _among_the_selected(everyone: Selection, physician: Physician) -> Standing:
    """For a reader who sees each colleague's figures anyway."""
    funnels = funnels_of(everyone, local_too=True, only=physician)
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
    figures, funnels = figures_of(selection), funnels_of(selection, local_too=True)
    row = figures.sites[0] if figures.sites else empty_row(selection, selection.site)
    assessments = assess(selection, figures.physicians, funnels)
    withdrawal = mean_parts(selection.columns, selection.indicators["q_offline"])
    return Card(row, figures.physicians, funnels, assessments, {}, withdrawal=withdrawal)


def main_keys(selection: Selection, row: Row) -> list[str]:
    """The primary indicators, PPC and the local measures, where any procedure could count."""
    wanted = {*flagging(selection), *(k for k, each in selection.indicators.items() if each.local)}
    return [key for key, f in row.figures.items() if key in wanted and (f.eligible or f.fails)]
