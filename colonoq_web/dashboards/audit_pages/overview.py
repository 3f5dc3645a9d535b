"""The overview: the unit's figures, who needs attention, and inspection against detection."""

from collections.abc import Collection
from typing import Any

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse

from colonoq_web.accounts.roles import Right, Role
from colonoq_web.analysis.fitting.material import awaits_first_fit
from colonoq_web.audit.attention import assess, flagging, summary_of
from colonoq_web.audit.comparison import PAPERS_X, X_AXES, Y_AXES, comparison_of, fifths_of
from colonoq_web.audit.figures import figures_of
from colonoq_web.audit.funnels import funnels_of
from colonoq_web.audit.gaps import gaps
from colonoq_web.audit.rolling import History
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.signoffs.follow_ups import overdue_follow_ups, ownerless
from colonoq_web.dashboards.audit_pages import charts, figure_tables, sentences
from colonoq_web.dashboards.audit_pages.assessments import assess_sites, at_a_glance, states_table
from colonoq_web.dashboards.audit_pages.tiles import HEADLINE_KEYS, tiles_of
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.dashboards.common.filters import (
    NOUNS,
    FilteredRequest,
    choice,
    filtered,
    filters_in,
    link,
    model_in_use,
    procedures_link,
)
from colonoq_web.dashboards.common.tables import Table, render_with_tables
from colonoq_web.procedures.models import Physician

_MOST_OVERDUE_SHOWN = 3


@page(Right.VIEW)
def home(request: SignedInRequest) -> HttpResponseBase:
    if Right.COMPARE in request.user.rights:
        return _overview(request)
    if request.user.role == Role.PHYSICIAN and (
        own := Physician.objects.visible_to(request.user).first()
    ):
        return redirect(reverse("physician", args=[own.pk]) + filters_in(request))
    return redirect(reverse("procedures") + filters_in(request))


@filtered
def _overview(request: FilteredRequest) -> HttpResponse:
    selection, noun = request.selection, choice(request, "by", NOUNS)
    local = [key for key, each in selection.indicators.items() if each.local]
    figures = figures_of(selection, [*HEADLINE_KEYS, *flagging(selection), *local])
    if noun == "site":
        rows, assessments = figures.sites, assess_sites(selection, figures.sites)
    else:
        rows = figures.physicians
        assessments = assess(selection, rows, funnels_of(selection))
    flagged = {each.physician_id for each in assessments if each.flags}
    comparison, tables = _comparison_section(request, noun, flagged)
    context = {
        "enough_to_fit": Right.ADMINISTER in request.user.rights and awaits_first_fit(),
        "noun": noun,
        "total": figures.total,
        "tiles": tiles_of(History(selection), figures.total),
        "answer": summary_of(assessments, noun),
        "whole": sentences.failures_sentence(figures.total),
        "local_failures": sentences.local_failures_sentence(rows),
        "attention": at_a_glance(selection, noun, rows, assessments),
        **_overdue_section(selection),
        **comparison,
    }
    tables.append(states_table(assessments, noun))
    return render_with_tables(request, "audit/overview.html", context, tables)


def _overdue_section(selection: Selection) -> dict[str, Any]:
    """What audit/_overdue.html shows."""
    overdue = overdue_follow_ups(selection.user, selection.site)
    shown = list(overdue[:_MOST_OVERDUE_SHOWN])
    return {
        "overdue": shown,
        "overdue_count": overdue.count(),
        "ownerless": ownerless(shown),
        "follow_ups_url": link(selection, "follow-ups"),
    }


def _comparison_section(
    request: FilteredRequest, noun: str, flagged: Collection[int]
) -> tuple[dict[str, Any], list[Table]]:
    selection = request.selection
    y_axes = (*Y_AXES, *(key for key, each in selection.indicators.items() if each.local))
    found = comparison_of(selection, choice(request, "x", X_AXES), choice(request, "y", y_axes))
    fifths = fifths_of(selection) if found.is_the_papers else []
    unmarked = selection.columns.matching(gaps(selection)["withdrawal"].condition)
    points = {"physician": found.physicians, "site": found.sites}
    tables = {
        each: figure_tables.point_table(selection, each, points[each], found)
        for each in (NOUNS if "table" in request.GET else [noun])
    }
    other_x, by = None if found.is_the_papers else PAPERS_X, request.GET.get("by") and noun
    context = {
        "comparison": found,
        "x": found.x,
        "y": found.y,
        "x_options": [selection.indicators[key] for key in X_AXES],
        "y_options": [selection.indicators[key] for key in y_axes],
        "other_version_url": link(selection, "home", x=other_x, by=by),
        "correlation": sentences.correlation_sentence(found),
        "scatter": charts.scatter_chart(selection, found, noun, flagged),
        "points_table": tables[noun],
        "stands_in": any(point.stand_in for point in points[noun]),
        "fifths": charts.fifths_chart(selection, fifths),
        "fifths_sentence": sentences.fifths_sentence(fifths),
        "unmarked": int(unmarked.sum()),
        "unmarked_url": procedures_link(selection, gap="withdrawal"),
        "model": model_in_use(),
    }
    return context, [*tables.values(), figure_tables.fifths_table(selection, fifths)]
