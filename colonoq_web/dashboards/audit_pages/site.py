"""The page of one site."""

from django.http import HttpResponse

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.cards import site_card
from colonoq_web.audit.rolling import History
from colonoq_web.dashboards.audit_pages import figure_tables, sentences
from colonoq_web.dashboards.audit_pages.assessments import at_a_glance
from colonoq_web.dashboards.audit_pages.scorecard import scorecard_table, usual_keys, with_outcomes
from colonoq_web.dashboards.audit_pages.tiles import tiles_of
from colonoq_web.dashboards.audit_pages.trends import trend_section
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    filtered,
    of_site,
    procedures_link,
)
from colonoq_web.dashboards.common.tables import render_with_tables, wanted_format
from colonoq_web.dashboards.common.withdrawal_bars import withdrawal_bars
from colonoq_web.dashboards.concept_pages import sums_section


@page(Right.COMPARE)
@filtered
def site(request: FilteredRequest, site_id: int) -> HttpResponse:
    selection = of_site(request, site_id)
    card, history = site_card(selection), History(selection)
    trend, rolling = trend_section(request, history)
    mucosa, mucosa_tables = sums_section(selection, card.physicians)
    context = {
        **trend,
        "mucosa": mucosa,
        "withdrawal": withdrawal_bars({"This site": card.withdrawal}),
        "subject": selection.site,
        "card": card,
        "tiles": tiles_of(history, card.row),
        "answer": sentences.site_sentence(card),
        "whole": sentences.whole_sentence(card.row),
        "attention": at_a_glance(selection, "physician", card.physicians, card.assessments),
        "procedures_url": procedures_link(selection),
        "site_is_fixed": True,
    }
    if wanted_format(request):
        physicians = scorecard_table("physician", card.physicians, selection)
    else:
        keys = with_outcomes(card.row, usual_keys(selection))
        physicians = scorecard_table(
            "physician", card.physicians, selection, keys, card.assessments
        )
    tables = [figure_tables.card_table(selection, card.row, None), rolling, physicians]
    return render_with_tables(request, "audit/site.html", context, [*tables, *mucosa_tables])
