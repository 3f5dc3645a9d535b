"""The page of one physician, and of one site."""

from dataclasses import replace

from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.cards import physician_card, site_card, worth_reviewing
from colonoq_web.dashboards.audit_pages import figure_tables, sentences
from colonoq_web.dashboards.audit_pages.figure_tables import (
    assessments_section,
    unjudged_with_links,
)
from colonoq_web.dashboards.audit_pages.overview import trend_section
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import FilteredRequest, filtered, procedures_link
from colonoq_web.dashboards.common.tables import Cell, Column, Table, render_with_tables
from colonoq_web.dashboards.concept_pages import sums_section
from colonoq_web.procedures.models import Physician, Procedure


@page(Right.AUDIT)
@filtered
def physician(request: FilteredRequest, physician_id: int) -> HttpResponse:
    shown = get_object_or_404(Physician.objects.visible_to(request.user), pk=physician_id)
    selection = replace(request.selection, physician=shown)
    card = physician_card(selection, to_hand_over=False)
    trend, by_month = trend_section(request, selection)
    mucosa, mucosa_tables = sums_section(selection, [])
    context = {
        **trend,
        "mucosa": mucosa,
        "subject": shown,
        "card": card,
        "standing": sentences.standing_sentences(card),
        "peers_sentence": sentences.peers_sentence(card),
        "answer": sentences.physician_sentence(card),
        "unjudged": unjudged_with_links(card.assessments[0], selection),
        "procedures_url": procedures_link(selection),
    }
    tables = [
        figure_tables.card_table(selection, card.row, card.peers),
        by_month,
        _review_table(worth_reviewing(selection)),
        *mucosa_tables,
    ]
    return render_with_tables(request, "audit/physician.html", context, tables)


@page(Right.COMPARE)
@filtered
def site(request: FilteredRequest, site_id: int) -> HttpResponse:
    shown = get_object_or_404(Site.objects.visible_to(request.user), pk=site_id)
    selection = replace(request.selection, site=shown)
    card = site_card(selection)
    trend, by_month = trend_section(request, selection)
    mucosa, mucosa_tables = sums_section(selection, card.physicians)
    context = {
        **trend,
        "mucosa": mucosa,
        "subject": shown,
        "card": card,
        "answer": sentences.site_sentence(card),
        "whole": sentences.whole_sentence(card.row),
        **assessments_section(card.assessments, selection),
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


def _review_table(picked: list[tuple[Procedure, str]]) -> Table:
    labels = ("Reference", "Date", "Site", "Q_offline (Q-minutes)", "Mean Q", "Polyps", "Why")
    rows = [
        [
            Cell(procedure.reference, procedure.get_absolute_url()),
            Cell(procedure.performed_on),
            Cell(procedure.site.name),
            Cell(procedure.score.q_offline),
            Cell(procedure.score.mean_q),
            Cell(procedure.polyps),
            Cell(reason),
        ]
        for procedure, reason in picked
    ]
    return Table("review", "Worth reviewing together", [*map(Column, labels)], rows)
