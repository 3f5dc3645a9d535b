"""The page of one physician."""

from dataclasses import dataclass

from django.http import HttpResponse

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.advice.suggestion import Topic
from colonoq_web.audit.cards import Card, main_keys, physician_card
from colonoq_web.audit.funnels import FunnelPoint
from colonoq_web.audit.peers import Peers
from colonoq_web.audit.periods import Change
from colonoq_web.audit.rolling import History
from colonoq_web.audit.verdicts import Figure
from colonoq_web.dashboards.audit_pages.assessments import unjudged_with_links
from colonoq_web.dashboards.audit_pages.figure_tables import card_table
from colonoq_web.dashboards.audit_pages.tiles import headline_keys, tiles_of
from colonoq_web.dashboards.audit_pages.trends import trend_section
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    filtered,
    link,
    of_physician,
    procedures_link,
)
from colonoq_web.dashboards.common.tables import render_with_tables
from colonoq_web.dashboards.common.withdrawal_bars import withdrawal_bars
from colonoq_web.dashboards.concept_pages import sums_section
from colonoq_web.dashboards.physician_pages import sentences
from colonoq_web.dashboards.physician_pages.moments import moments_of, moments_table

_MOST_TILES, _MOST_UNFOLDED = 4, 10


@dataclass(frozen=True)
class Compared:
    """One indicator against its target, the period before and peers."""

    figure: Figure
    url: str
    change: Change | None
    peers: Peers | None
    in_funnel: FunnelPoint | None

    @property
    def target_text(self) -> str:
        return self.figure.brief_target_text or "None"

    @property
    def change_text(self) -> str:
        return sentences.change_in_brief(self.change) if self.change else ""

    @property
    def peers_text(self) -> str:
        return self.figure.number_text(self.peers.median) if self.peers else ""

    @property
    def stands_out(self) -> bool:
        return self.figure.fails or bool(self.in_funnel and self.in_funnel.flagged)


@page(Right.AUDIT)
@filtered
def physician(request: FilteredRequest, physician_id: int) -> HttpResponse:
    selection = of_physician(request, physician_id)
    card, history = physician_card(selection, to_hand_over=False), History(selection)
    assert card.suggestion
    moments = moments_of(selection, card.suggestion, card.advised_over)
    trend, rolling = trend_section(request, history)
    mucosa, mucosa_tables = sums_section(selection, [])
    others = "Peers" if card.peer_group else "The unit"
    compared = _compared(card, history)
    quoted = history.change(key) if (key := card.suggestion.indicator) else None
    context = {
        **trend,
        "physician": selection.physician,
        "card": card,
        "suggestion_heading": sentences.suggestion_heading(card.suggestion),
        "advised_over": sentences.advised_over_sentence(card),
        "progress": sentences.progress_sentence(card.suggestion, history),
        "has_moved": bool(quoted and quoted.is_beyond_chance),
        "is_a_habit": card.suggestion.topic in (Topic.POOR_VIEW, Topic.PARKED),
        "moments": moments,
        "moments_heading": sentences.moments_heading(card.suggestion),
        "tiles": tiles_of(history, card.row, _tile_keys(card)),
        "answer": sentences.state_sentence(card),
        "unjudged": unjudged_with_links(card.assessments[0], selection),
        "latest": history.latest,
        "compared": [c for n, c in enumerate(compared) if n < _MOST_UNFOLDED or c.stands_out],
        "folded": [each for each in compared[_MOST_UNFOLDED:] if not each.stands_out],
        "standing": sentences.standing_sentences(card),
        "peers_sentence": sentences.peers_sentence(card),
        "withdrawal": withdrawal_bars(
            {"This physician": card.withdrawal, others: card.others_withdrawal}
        ),
        "mucosa": mucosa,
        "procedures_url": procedures_link(selection),
        "follow_ups_url": link(selection, "follow-ups", physician=physician_id),
    }
    tables = [card_table(selection, card.row, card.peers), rolling, moments_table(moments)]
    return render_with_tables(request, "physician/results.html", context, [*tables, *mucosa_tables])


def _tile_keys(card: Card) -> list[str]:
    """The figure that the suggestion quotes is always among them."""
    keys, quoted = headline_keys(card.row), card.suggestion and card.suggestion.indicator
    if quoted and quoted not in keys:
        timed = "withdrawal" in quoted
        keys = [quoted, *(key for key in keys if not (timed and "withdrawal" in key))]
    recorded = [key for key in keys if card.row.figures[key].n or key == quoted]
    return (recorded or keys)[:_MOST_TILES]


def _compared(card: Card, history: History) -> list[Compared]:
    points = {funnel.key: point for funnel in card.funnels for point in funnel.points}
    return [
        Compared(
            card.row.figures[key],
            procedures_link(history.selection, counted_in=key),
            history.change(key),
            card.peers.get(key),
            points.get(key),
        )
        for key in main_keys(history.selection, card.row)
    ]
