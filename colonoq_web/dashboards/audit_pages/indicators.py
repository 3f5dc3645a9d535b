"""The whole unit's indicators: as a table, as funnels and by month."""

from collections.abc import Callable
from typing import Any

from django.http import HttpResponse

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.figures import figures_of
from colonoq_web.audit.funnels import Funnel, funnels_of
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.trends import trend_of
from colonoq_web.dashboards.access import page
from colonoq_web.dashboards.audit_pages import charts, figure_tables, sentences
from colonoq_web.dashboards.audit_pages.figure_tables import DISPLAY_ORDER
from colonoq_web.dashboards.filtering import FilteredRequest, choice, filtered, model_in_use
from colonoq_web.dashboards.links import link
from colonoq_web.dashboards.tables import Table, render_with_tables


@page(Right.COMPARE)
@filtered
def table(request: FilteredRequest) -> HttpResponse:
    selection = request.selection
    figures = figures_of(selection)
    context = {
        "total": figures.total,
        "answer": sentences.whole_sentence(figures.total),
        "meanings": [selection.indicators[key] for key in DISPLAY_ORDER],
        "model": model_in_use(),
    }
    tables = [
        figure_tables.indicator_table("physician", figures.physicians, selection),
        figure_tables.indicator_table("site", [*figures.sites, figures.total], selection),
    ]
    return render_with_tables(request, "audit/indicators.html", context, tables)


def funnel_section(funnel: Funnel, url_of: Callable[[int], str]) -> dict[str, Any]:
    return {
        "key": f"funnel-{funnel.key}",
        "label": funnel.label,
        "sentence": sentences.funnel_sentence(funnel),
        "chart": charts.funnel_chart(funnel, url_of),
        "table": figure_tables.funnel_table(funnel, url_of),
    }


@page(Right.COMPARE)
@filtered
def funnels(request: FilteredRequest) -> HttpResponse:
    selection = request.selection
    sections = [
        funnel_section(funnel, lambda who: link(selection, "physician", who))
        for funnel in funnels_of(selection)
    ]
    tables = [section["table"] for section in sections]
    return render_with_tables(request, "audit/funnels.html", {"sections": sections}, tables)


def trend_section(request: FilteredRequest, selection: Selection) -> tuple[dict[str, Any], Table]:
    key = choice(request, "trend", DISPLAY_ORDER)
    trend = trend_of(selection, key)
    context = {
        "trend_of": selection.indicators[key],
        "trend_options": [selection.indicators[each] for each in DISPLAY_ORDER],
        "trend_sentence": sentences.trend_sentence(trend),
        "trend_chart": charts.trend_chart(selection, trend),
        "kept": {"trend": key},
        "model": model_in_use(),
    }
    return context, figure_tables.trend_table(selection, trend)


@page(Right.COMPARE)
@filtered
def trends(request: FilteredRequest) -> HttpResponse:
    context, by_month = trend_section(request, request.selection)
    return render_with_tables(request, "audit/trends.html", context, [by_month])
