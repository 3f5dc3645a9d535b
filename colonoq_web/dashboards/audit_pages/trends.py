"""The page of trends, and the rolling trend that a physician's and a site's page show too."""

from typing import Any

from django.http import HttpResponse

from colonoq_web.accounts import access_log
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.figures import Trend, figures_of, trend_of
from colonoq_web.audit.rolling import WINDOWS, History, Rolling
from colonoq_web.audit.selection import Selection
from colonoq_web.dashboards.audit_pages import sentences, trend_charts
from colonoq_web.dashboards.audit_pages.figure_tables import column_of
from colonoq_web.dashboards.audit_pages.scorecard import usual_keys, with_outcomes
from colonoq_web.dashboards.audit_pages.tiles import tiles_of
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import FilteredRequest, choice, filtered, model_in_use
from colonoq_web.dashboards.common.tables import (
    Cell,
    Column,
    Table,
    render_with_tables,
    wanted_format,
)


@page(Right.COMPARE)
@filtered
def trends(request: FilteredRequest) -> HttpResponse:
    selection, history = request.selection, History(request.selection)
    context, rolling = trend_section(request, history)
    by_month = trend_of(selection, context["trend_of"].key)
    total = figures_of(selection, keys := usual_keys(selection)).total
    context |= {
        "total": total,
        "tiles": tiles_of(history, total, with_outcomes(total, keys)),
        "trend_sentence": sentences.trend_sentence(by_month),
        "trend_chart": trend_charts.control_chart(selection, by_month),
    }
    tables = [rolling, _table_by_month(selection, by_month)]
    return render_with_tables(request, "audit/trends.html", context, tables)


def trend_section(request: FilteredRequest, history: History) -> tuple[dict[str, Any], Table]:
    """What audit/_trend.html shows, and its table."""
    selection = history.selection
    key = choice(request, "trend", tuple(selection.indicators))
    window = choice(request, "window", ("", *map(str, WINDOWS)))
    rolling = history.rolling(key, int(window) if window else None)
    table = _rolling_table(selection, key, rolling)
    if wanted_format(request) and request.GET.get("table") == table.name:
        access_log.note_figures_of(history.columns["pk"])
    context = {
        "trend_of": selection.indicators[key],
        "trend_options": list(selection.indicators.values()),
        "rolling": rolling,
        "window": window,
        "windows": WINDOWS,
        "rolling_sentence": sentences.rolling_sentence(selection.indicators[key], rolling),
        "rolling_chart": trend_charts.rolling_chart(selection, key, rolling),
        "model": model_in_use(),
    }
    return context, table


def _rolling_table(selection: Selection, key: str, rolling: Rolling) -> Table:
    indicator = selection.indicators[key]
    rows = [
        [
            Cell(each.period.first_day),
            Cell(each.period.last_day),
            Cell(each.figure, trend_charts.period_link(selection, each.period, key)),
        ]
        for each in rolling.windows
    ]
    title = f"{indicator.label} over {rolling.months} months at a time"
    return Table("rolling", title, [Column("From"), Column("To"), column_of(indicator)], rows)


def _table_by_month(selection: Selection, trend: Trend) -> Table:
    columns = [Column("Month"), column_of(trend.whole)]
    columns += map(Column, ["Lower control limit", "Upper control limit", "Signal"])
    rows = [
        [
            Cell(f"{month.first_day:%Y-%m}"),
            Cell(month.figure, trend_charts.period_link(selection, month, trend.whole.key)),
            *(Cell(at, shown=trend.whole.text_of(at)) for at in month.limits or (None, None)),
            Cell(month.signal or None),
        ]
        for month in trend.months
    ]
    return Table("trend", f"{trend.whole.label} by month", columns, rows)
