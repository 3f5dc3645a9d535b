"""What is missing from the procedures, with a link to each fix."""

from collections.abc import Callable
from typing import Any

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse

from colonoq_web.accounts.roles import Right, Role
from colonoq_web.analysis.fitting.material import awaits_first_fit
from colonoq_web.audit.attention import assess, flagging, summary_of
from colonoq_web.audit.comparison import PAPERS_X, X_AXES, Y_AXES, comparison_of, fifths_of
from colonoq_web.audit.figures import figures_of, trend_of
from colonoq_web.audit.funnels import Funnel, funnels_of
from colonoq_web.audit.gaps import count_gaps, gaps
from colonoq_web.audit.indicators import DISPLAY_ORDER
from colonoq_web.audit.selection import Selection
from colonoq_web.dashboards.audit_pages import charts, figure_tables, sentences
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    choice,
    filtered,
    link,
    model_in_use,
    procedures_link,
)
from colonoq_web.dashboards.common.tables import (
    Cell,
    Table,
    render_with_tables,
    simple_table,
)
from colonoq_web.procedures.models import Physician, Video


@page(Right.VIEW)
@filtered
def data_quality(request: FilteredRequest) -> HttpResponse:
    selection = request.selection
    counts = count_gaps(selection)
    found = [
        (gap.label, counts[key], gap.effect, gap.fix, procedures_link(selection, gap=key))
        for key, gap in gaps(selection).items()
    ]
    waiting = Video.objects.visible_to(request.user).filter(procedure=None)
    if selection.site:
        waiting = waiting.filter(site=selection.site)
    effect = "They belong to no procedure, whatever the period."
    found.append(("Videos waiting", waiting.count(), effect, "Assign them", reverse("videos")))
    rows = [
        [label, count, effect, Cell(fix, url) if count else None]
        for label, count, effect, fix, url in found
    ]
    table = simple_table("gaps", "Gaps", ("Gap", "How many", "Effect", "Fix"), rows)
    largest = max(found, key=lambda gap: gap[1])
    context = {
        "procedures": len(selection.columns),
        "open_gaps": sum(bool(gap[1]) for gap in found),
        "largest": {"label": largest[0], "count": largest[1]},
    }
    return render_with_tables(request, "audit/data_quality.html", context, [table])
