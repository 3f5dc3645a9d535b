"""A figure over time: rolling, and month by month as a control chart. See charts.py."""

import math

from colonoq_web.audit.figures import Month, Trend
from colonoq_web.audit.periods import Period
from colonoq_web.audit.rolling import Rolling
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.verdicts import Figure
from colonoq_web.dashboards.audit_pages.charts import (
    axis_of,
    guide,
    hover_and_click,
    hover_line,
    limits,
)
from colonoq_web.dashboards.common import charts
from colonoq_web.dashboards.common.charts import BLUE, GREEN, VERMILION, Json
from colonoq_web.dashboards.common.filters import procedures_link

_MOST_LABELS = 6
# Plotly measures a bar on an axis of dates in milliseconds.
_SIX_DAYS_MS = 6 * 24 * 3600 * 1000


def rolling_chart(selection: Selection, key: str, rolling: Rolling) -> Json:
    """The band is the 95% interval, widened to all that unknown outcomes could make the figure."""
    if not rolling.windows:
        return {"months": []}
    figures = [each.figure for each in rolling.windows]
    months: list[Json] = [
        {
            "month": each.period.last_day.replace(day=1).isoformat(),
            "value": each.figure.point,
            "signal": False,
            "lines": [str(each.period), hover_line(each.figure)],
            "url": period_link(selection, each.period, key),
        }
        for each in rolling.windows
    ]
    dates = [month["month"] for month in months]
    ends = [
        [at for at in (f.low, f.high, *(f.shown_range or ())) if at is not None] for f in figures
    ]
    low, high = ([end(each, default=None) for each in ends] for end in (min, max))
    band = limits("95% interval", dates, low, high, width=0)
    band[0]["showlegend"] = False
    band[1] |= {"showlegend": True, "fill": "tonexty", "fillcolor": charts.translucent(BLUE, 0.13)}
    line = _months_as_line(months) | {"name": f"{rolling.months} months together"}
    figure = charts.figure(
        [*band, *_levels(dates, figures[-1]), line],
        xaxis=_months_axis(f"Last of the {rolling.months} months", dates),
        yaxis=axis_of(selection.indicators[key]),
    )
    return {"months": months, "figure": figure}


def control_chart(selection: Selection, trend: Trend) -> Json:
    months: list[Json] = [
        {
            "month": month.first_day.replace(day=1).isoformat(),
            "value": month.figure.point,
            "range": month.figure.shown_range,
            "signal": bool(month.signal),
            "lines": [f"{month.first_day:%B %Y}", hover_line(month.figure), month.signal],
            "url": period_link(selection, month, trend.whole.key),
        }
        for month in trend.months
    ]
    if not months:
        return {"months": []}
    dates = [month["month"] for month in months]
    low, high = ([m.limits[side] if m.limits else None for m in trend.months] for side in (0, 1))
    traces = [
        *limits("Control limits", dates, low, high, shape="hvh", dash="dash"),
        *_levels(dates, trend.whole, trend.whole.point),
        _months_as_bars([month for month in months if month["range"]]),
        _months_as_line(months),
    ]
    up = axis_of(selection.indicators[trend.whole.key])
    figure = charts.figure(traces, xaxis=_months_axis("Month", dates), yaxis=up)
    return {"months": months, "figure": figure}


def period_link(selection: Selection, period: Month | Period, key: str) -> str:
    days = {"from": period.first_day, "to": period.last_day}
    return procedures_link(selection, counted_in=key, **days)


def _months_as_bars(months: list[Json]) -> Json:
    """Where many outcomes are unknown, a bar spans what the month's figure could be."""
    colours = [VERMILION if month["signal"] else BLUE for month in months]
    return {
        "type": "bar",
        "name": "Could be anywhere here",
        "showlegend": bool(months),
        "width": _SIX_DAYS_MS,
        "x": [month["month"] for month in months],
        "base": [month["range"][0] for month in months],
        "y": [month["range"][1] - month["range"][0] for month in months],
        "marker": {"color": [charts.translucent(colour, 0.533) for colour in colours]},
        **hover_and_click(months),
    }


def _months_as_line(months: list[Json]) -> Json:
    return {
        "name": "Month",
        "mode": "lines+markers",
        "x": [month["month"] for month in months],
        "y": [month["value"] for month in months],
        "line": {"color": BLUE, "width": 2},
        "marker": {
            "size": [13 if month["signal"] else 7 for month in months],
            "color": [VERMILION if month["signal"] else BLUE for month in months],
            "symbol": ["diamond" if month["signal"] else "circle" for month in months],
            "opacity": 1,
        },
        **hover_and_click(months),
    }


def _levels(dates: list[str], figure: Figure, whole: float | None = None) -> list[Json]:
    levels: list[tuple[str, float | None, Json]] = [
        ("Whole period", whole, {}),
        ("Target", figure.target, {"color": GREEN, "dash": "dot", "width": 2}),
        ("Minimum", figure.minimum, {"color": VERMILION, "dash": "dashdot", "width": 2}),
    ]
    return [
        guide(name, dates, [at] * len(dates), **line) for name, at, line in levels if at is not None
    ]


def _months_axis(title: str, dates: list[str]) -> Json:
    labelled = dates[:: -math.ceil(len(dates) / _MOST_LABELS)]
    return charts.axis(title, type="date", tickformat="%b %Y", tickvals=labelled)
