"""The page of one site."""

from django.http import HttpResponse

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.cards import site_card
from colonoq_web.dashboards.audit_pages import figure_tables, sentences
from colonoq_web.dashboards.audit_pages.overview import trend_section
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    filtered,
    of_site,
    procedures_link,
)
from colonoq_web.dashboards.common.tables import render_with_tables
from colonoq_web.dashboards.common.withdrawal_bars import withdrawal_bars
from colonoq_web.dashboards.concept_pages import sums_section


@page(Right.COMPARE)
@filtered
def site(request: FilteredRequest, site_id: int) -> HttpResponse:
    selection = of_site(request, site_id)
    card = site_card(selection)
    trend, by_month = trend_section(request, selection)
    mucosa, mucosa_tables = sums_section(selection, card.physicians)
    context = {
        **trend,
        "mucosa": mucosa,
        "withdrawal": withdrawal_bars({"This site": card.withdrawal}),
        "subject": selection.site,
        "card": card,
        "answer": sentences.site_sentence(card),
        "whole": sentences.whole_sentence(card.row),
        **figure_tables.assessments_section(card.assessments, selection),
        "procedures_url": procedures_link(selection),
        "site_is_fixed": True,
    }
    tables = [
        figure_tables.card_table(selection, card.row, None),
        by_month,
        figure_tables.indicator_table("physician", card.physicians, selection),
        *mucosa_tables,
    ]
    return render_with_tables(request, "audit/site.html", context, tables)
