"""The page of one physician."""

from django.http import HttpResponse

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.cards import physician_card, worth_reviewing
from colonoq_web.dashboards.audit_pages import figure_tables, sentences
from colonoq_web.dashboards.audit_pages.overview import trend_section
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    filtered,
    of_physician,
    procedures_link,
)
from colonoq_web.dashboards.common.tables import render_with_tables
from colonoq_web.dashboards.common.withdrawal_bars import withdrawal_bars
from colonoq_web.dashboards.concept_pages import sums_section


@page(Right.AUDIT)
@filtered
def physician(request: FilteredRequest, physician_id: int) -> HttpResponse:
    selection = of_physician(request, physician_id)
    card = physician_card(selection, to_hand_over=False)
    trend, by_month = trend_section(request, selection)
    mucosa, mucosa_tables = sums_section(selection, [])
    others = "Peers" if card.peer_group else "The unit"
    context = {
        **trend,
        "mucosa": mucosa,
        "withdrawal": withdrawal_bars(
            {"This physician": card.withdrawal, others: card.others_withdrawal}
        ),
        "subject": selection.physician,
        "card": card,
        "standing": sentences.standing_sentences(card),
        "peers_sentence": sentences.peers_sentence(card),
        "answer": sentences.physician_sentence(card),
        "unjudged": figure_tables.unjudged_with_links(card.assessments[0], selection),
        "procedures_url": procedures_link(selection),
    }
    tables = [
        figure_tables.card_table(selection, card.row, card.peers),
        by_month,
        figure_tables.review_table(worth_reviewing(selection)),
        *mucosa_tables,
    ]
    return render_with_tables(request, "audit/physician.html", context, tables)
