"""The whole unit's pages: the overview, indicators, funnel plots, trends and data quality."""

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

_HEADLINE = ("adr", "adr_positive_test", "ppc", "q_offline", "video_share")


@page(Right.VIEW)
def home(request: SignedInRequest) -> HttpResponseBase:
    if Right.COMPARE in request.user.rights:
        return _overview(request)
    if request.user.role == Role.PHYSICIAN and (
        own := Physician.objects.visible_to(request.user).first()
    ):
        return redirect("physician", own.pk)
    return redirect("procedures")


@filtered
def _overview(request: FilteredRequest) -> HttpResponse:
    selection = request.selection
    figures = figures_of(selection, [*_HEADLINE, *flagging(selection)])
    assessments = assess(selection, figures.physicians, funnels_of(selection))
    headline = {key: figures.total.figures[key] for key in _HEADLINE}
    if not headline["adr_positive_test"].eligible:
        del headline["adr_positive_test"]
    comparison, tables = _comparison_section(request)
    context = {
        "enough_to_fit": Right.ADMINISTER in request.user.rights and awaits_first_fit(),
        "total": figures.total,
        "headline": [(each, selection.indicators[key].meaning) for key, each in headline.items()],
        "attention": summary_of(assessments),
        **figure_tables.assessments_section(assessments, selection),
        **comparison,
    }
    tables.append(figure_tables.states_table(assessments))
    return render_with_tables(request, "audit/overview.html", context, tables)


def _comparison_section(request: FilteredRequest) -> tuple[dict[str, Any], list[Table]]:
    selection = request.selection
    found = comparison_of(selection, choice(request, "x", X_AXES), choice(request, "y", Y_AXES))
    fifths = fifths_of(selection) if found.is_the_papers else []
    unmarked = selection.columns.matching(gaps(selection)["withdrawal"].condition)
    context = {
        "comparison": found,
        "x": found.x,
        "y": found.y,
        "x_options": [selection.indicators[key] for key in X_AXES],
        "y_options": [selection.indicators[key] for key in Y_AXES],
        "kept": {"x": found.x.key, "y": found.y.key},
        "other_version_url": link(selection, "home", x=None if found.is_the_papers else PAPERS_X),
        "correlation": sentences.correlation_sentence(found),
        "scatters": {
            "physicians": charts.scatter_chart(selection, found, "physician", found.physicians),
            "sites": charts.scatter_chart(selection, found, "site", found.sites),
        },
        "stands_in": any(point.stand_in for point in found.physicians),
        "fifths": charts.fifths_chart(selection, fifths),
        "fifths_sentence": sentences.fifths_sentence(fifths),
        "unmarked": int(unmarked.sum()),
        "unmarked_url": procedures_link(selection, gap="withdrawal"),
        "model": model_in_use(),
    }
    return context, [
        figure_tables.point_table(selection, "physician", found.physicians, found),
        figure_tables.point_table(selection, "site", found.sites, found),
        figure_tables.fifths_table(selection, fifths),
    ]


@page(Right.COMPARE)
@filtered
def indicators(request: FilteredRequest) -> HttpResponse:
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
def trends(request: FilteredRequest) -> HttpResponse:
    context, by_month = trend_section(request, request.selection)
    return render_with_tables(request, "audit/trends.html", context, [by_month])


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
