"""The data of each chart. static/js/charts.js draws it, and escapes every text in it."""

from collections.abc import Callable
from typing import Any

from colonoq_web.audit.comparison import Comparison, Fifth, Point
from colonoq_web.audit.figures import Month, Trend
from colonoq_web.audit.funnels import Funnel
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.verdicts import Figure
from colonoq_web.dashboards.common.filters import link, procedures_link

Chart = dict[str, Any]


def _axis(indicator: Indicator) -> dict[str, Any]:
    unit = {"ppc": "polyps per colonoscopy", "mean_q": "0 to 1"}.get(indicator.key, indicator.unit)
    return {"title": indicator.label + (f" ({unit})" if unit else ""), "percent": unit == "%"}


def _measured(figure: Figure) -> dict[str, float | None]:
    ends = [at for at in (figure.low, figure.high, *(figure.shown_range or ())) if at is not None]
    return {"value": figure.value, "low": min(ends, default=None), "high": max(ends, default=None)}


def _line(figure: Figure) -> str:
    spread = figure.spread_text and f" ({figure.spread_text})"
    return f"{figure.label} {figure.text}{spread}, n = {figure.n_text}"


def scatter_charts(selection: Selection, comparison: Comparison) -> dict[str, Chart]:
    site_names = {site.id: site.name for site in comparison.sites}
    axes = {"x": _axis(comparison.x), "y": _axis(comparison.y)}

    def chart(points: list[Point], view: str) -> Chart:
        drawn = [
            {
                "name": point.name,
                "site_id": point.site_id,
                "site": site_names.get(point.site_id, ""),
                "x": _measured(point.stand_in or point.x),
                "y": _measured(point.y),
                "few": not point.is_steady,
                "stands_in": bool(point.stand_in),
                "lines": [
                    point.name,
                    f"No {point.x.label} yet, so polyp removal is included" * bool(point.stand_in),
                    _line(point.stand_in or point.x),
                    _line(point.y),
                    f"Video coverage {point.coverage:.0%}",
                ],
                "url": link(selection, view, point.id),
            }
            for point in points
            if point.is_drawn
        ]
        return {"type": "scatter", **axes, "points": drawn}

    return {
        "physicians": chart(comparison.physicians, "physician"),
        "sites": chart(comparison.sites, "site"),
    }


def fifths_chart(selection: Selection, fifths: list[Fifth]) -> Chart:
    bars = [
        {
            "range": f"{fifth.lowest_q:.2f} to {fifth.highest_q:.2f}",
            "n": fifth.ppc.n,
            "y": _measured(fifth.ppc),
            "lines": [_line(fifth.ppc)],
            "url": procedures_link(selection, fifth=fifth.number),
        }
        for fifth in fifths
    ]
    return {"type": "fifths", "y": _axis(selection.indicators["ppc"]), "bars": bars}


def funnel_chart(funnel: Funnel, url_of: Callable[[int], str]) -> Chart:
    points = [
        {
            "name": point.name,
            "x": point.weight,
            "y": point.ratio,
            "flagged": point.flagged,
            "hollow": point.in_doubt,
            "outside": not point.limits_998[0] <= point.ratio <= point.limits_998[1],
            "lines": [
                point.name,
                f"Found {point.observed:,.0f}, expected {point.expected:,.1f}, n = {point.n:,}",
                point.position,
            ],
            "url": url_of(point.id),
        }
        for point in funnel.points
    ]
    return {"type": "funnel", "label": funnel.label, "points": points, "curve": funnel.curve}


def month_link(selection: Selection, month: Month) -> str:
    period = {"from": month.first_day, "to": month.last_day}
    return procedures_link(selection, counted_in=month.figure.key, **period)


def trend_chart(selection: Selection, trend: Trend) -> Chart:
    months = [
        {
            "month": month.first_day.replace(day=1).isoformat(),
            "value": month.figure.point,
            "range": month.figure.shown_range,
            "limits": month.limits,
            "signal": bool(month.signal),
            "lines": [f"{month.first_day:%B %Y}", _line(month.figure), month.signal],
            "url": month_link(selection, month),
        }
        for month in trend.months
    ]
    return {
        "type": "trend",
        "y": _axis(selection.indicators[trend.whole.key]),
        "centre": trend.whole.point,
        "minimum": trend.whole.minimum,
        "target": trend.whole.target,
        "months": months,
    }
