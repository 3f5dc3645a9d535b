"""The page of funnel plots."""

from collections.abc import Callable
from typing import Any

from django.http import HttpResponse

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.funnels import Funnel, funnels_of, local_funnels_of
from colonoq_web.dashboards.audit_pages import charts, figure_tables, sentences
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import FilteredRequest, choice, filtered, link
from colonoq_web.dashboards.common.tables import render_with_tables


@page(Right.COMPARE)
@filtered
def funnels(request: FilteredRequest) -> HttpResponse:
    selection = request.selection
    local = {key: each for key, each in selection.indicators.items() if each.local}
    chosen = choice(request, "measure", tuple(local)) if local else ""
    sections = [
        funnel_section(funnel, lambda who: link(selection, "physician", who))
        for funnel in (*funnels_of(selection), *local_funnels_of(selection, [chosen]))
    ]
    context = {"sections": sections, "measures": [*local.values()], "measure": local.get(chosen)}
    tables = [section["table"] for section in sections]
    return render_with_tables(request, "audit/funnels.html", context, tables)


def funnel_section(funnel: Funnel, url_of: Callable[[int], str]) -> dict[str, Any]:
    return {
        "key": f"funnel-{funnel.key}",
        "label": funnel.label,
        "local": funnel.local,
        "sentence": sentences.funnel_sentence(funnel),
        "chart": charts.funnel_chart(funnel, url_of),
        "table": figure_tables.funnel_table(funnel, url_of),
    }
