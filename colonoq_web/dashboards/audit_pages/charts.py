"""The charts of the audit pages.

Each function returns the points, bars or months to be drawn, and under "figure" the Plotly figure
that draws them. Each of those has the `lines` shown on hovering and the `url` that a click opens.
"""

from collections.abc import Callable, Collection
from typing import Any

from colonoq_web.audit.comparison import Comparison, Fifth
from colonoq_web.audit.funnels import Funnel
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.verdicts import Figure
from colonoq_web.dashboards.common import charts
from colonoq_web.dashboards.common.charts import BLUE, GREY, INK, VERMILION, Json
from colonoq_web.dashboards.common.filters import link, procedures_link


def scatter_chart(
    selection: Selection, comparison: Comparison, view: str, flagged: Collection[int]
) -> Json:
    """Physicians or sites, each leading to its page, which `view` names."""
    points = comparison.sites if view == "site" else comparison.physicians
    drawn: list[Json] = [
        {
            "name": point.name,
            "site_id": point.site_id,
            "x": _estimate(point.stand_in or point.x),
            "y": _estimate(point.y),
            "steady": point.is_steady,
            "flagged": point.id in flagged,
            "stands_in": bool(point.stand_in),
            "lines": [
                point.name,
                "Needs attention" * (point.id in flagged),
                f"No {point.x.label} yet, so polyp removal is included" * bool(point.stand_in),
                hover_line(point.stand_in or point.x),
                hover_line(point.y),
                f"Video coverage {point.coverage:.0%}",
            ],
            "url": link(selection, view, point.id),
        }
        for point in points
        if point.is_drawn
    ]
    if not drawn:
        return {"points": []}
    site_names = {site.id: site.name for site in comparison.sites}
    traces = [
        {
            **_points_of_site(site_id, [point for point in drawn if point["site_id"] == site_id]),
            "name": site_names.get(site_id, ""),
            "mode": "markers",
        }
        for site_id in sorted({point["site_id"] for point in drawn})
    ]
    figure = charts.figure(
        traces,
        xaxis=axis_of(comparison.x, range=_range_of(drawn, "x")),
        yaxis=axis_of(comparison.y, range=_range_of(drawn, "y")),
        showlegend=view != "site" and len(traces) > 1,
    )
    return {"points": drawn, "figure": figure}


def _points_of_site(site_id: int, points: list[Json]) -> Json:
    marker = charts.marker_of(site_id)
    faint = charts.translucent(marker["color"], 0.22)
    return {
        "x": [point["x"]["value"] for point in points],
        "y": [point["y"]["value"] for point in points],
        "error_x": charts.error_bars([point["x"] for point in points], faint, cap=0),
        "error_y": charts.error_bars([point["y"] for point in points], faint, cap=0),
        "text": [point["name"] for point in points],
        "meta": {"names": [_prominence(point) for point in points]},
        "cliponaxis": False,
        "marker": {
            "color": marker["color"],
            "symbol": [marker["symbol"] + "-open" * point["stands_in"] for point in points],
            "size": [11 if point["steady"] or point["stands_in"] else 7 for point in points],
            "opacity": 1,
            "line": {"color": "#fff", "width": [2 if p["stands_in"] else 1 for p in points]},
        },
        **hover_and_click(points),
    }


def _prominence(point: Json) -> int:
    """For static/js/point-names.js, which names points in this order, and stresses those of 2."""
    return 2 if point["flagged"] else int(point["steady"])


def _range_of(points: list[Json], side: str) -> list[float]:
    """Among many points, intervals run off the chart rather than crowd the points together."""
    steady = [point for point in points if point["steady"]] or points
    ends = [point[side][end] for point in steady for end in ("low", "high") if not points[4:]]
    shown = [at for at in (*ends, *(point[side]["value"] for point in points)) if at is not None]
    low, high = min(shown), max(shown)
    margin = 0.08 * (high - low) or 0.5 * high or 1
    return [max(low - margin, 0), high + margin]


def fifths_chart(selection: Selection, fifths: list[Fifth]) -> Json:
    bars: list[Json] = [
        {
            "y": _estimate(fifth.ppc),
            "lines": [hover_line(fifth.ppc)],
            "url": procedures_link(selection, fifth=fifth.number),
        }
        for fifth in fifths
    ]
    places = list(range(len(fifths)))
    trace = {
        "type": "bar",
        "x": places,
        "y": [bar["y"]["value"] for bar in bars],
        "error_y": charts.error_bars([bar["y"] for bar in bars], INK),
        "marker": {"color": BLUE},
        **hover_and_click(bars),
    }
    across = charts.axis(
        "Fifths of Q_offline (Q-minutes)",
        tickvals=places,
        ticktext=[f"{f.lowest_q:.2f} to {f.highest_q:.2f}\nn = {f.ppc.n}" for f in fifths],
        tickfont={"size": 11},
    )
    up = axis_of(selection.indicators["ppc"])
    return {"bars": bars, "figure": charts.figure([trace], xaxis=across, yaxis=up)}


def funnel_chart(funnel: Funnel, url_of: Callable[[int], str]) -> Json:
    points: list[Json] = [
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
    if not points:
        return {"points": []}

    def group(name: str, members: list[Json], **marker: Any) -> Json:
        return {
            "name": name,
            "mode": "markers",
            "x": [point["x"] for point in members],
            "y": [point["y"] for point in members],
            "text": [point["name"] if point["outside"] else "" for point in members],
            "meta": {"names": [int(point["flagged"]) for point in members]},
            "marker": {"size": 10, **marker},
            **hover_and_click(members),
        }

    weights, lowest, low, high, highest = map(list, zip(*funnel.curve, strict=True))
    flagged = [point for point in points if point["flagged"]]
    hollow = [point for point in points if point["hollow"]]
    others = [point for point in points if not (point["flagged"] or point["hollow"])]
    traces = [
        guide("As expected", weights, [1] * len(weights)),
        *limits("95% limits", weights, low, high, dash="dot"),
        *limits("99.8% limits", weights, lowest, highest, dash="dash"),
        group("Physician", others, color=BLUE),
        group("Much is unknown", hollow, color=GREY, symbol="circle-open"),
        group(
            "Beyond the limit" if funnel.local else "Needs attention",
            flagged,
            color=VERMILION,
            symbol="triangle-down" if funnel.higher_is_better else "triangle-up",
            size=13,
        ),
    ]
    # The limits flare without bound for tiny numbers, and would flatten everything else.
    ratios = [*(point["y"] for point in points), lowest[-1], highest[-1]]
    shown = [max(min(ratios) - 0.2, -0.05), max(ratios) + max(0.2, 0.1 * max(ratios))]
    figure = charts.figure(
        traces,
        xaxis=charts.axis("Procedures (weighted for case mix)"),
        yaxis=charts.axis(f"{funnel.label}: found over expected", range=shown),
    )
    return {"points": points, "figure": figure}


def axis_of(indicator: Indicator, **more: Any) -> Json:
    unit = {"ppc": "polyps per colonoscopy", "mean_q": "0 to 1"}.get(indicator.key, indicator.unit)
    title = indicator.label + (f" ({unit})" if unit else "")
    return charts.axis(title, percent=unit == "%", **more)


def guide(name: str, x: list[Any], y: list[Any], **line: Any) -> Json:
    style = {"width": 1.3, "color": GREY, **line}
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": style, "hoverinfo": "skip"}


def limits(name: str, x: list[Any], low: list[Any], high: list[Any], **line: Any) -> list[Json]:
    """Two lines with one entry in the legend."""
    return [
        guide(name, x, low, **line) | {"legendgroup": name},
        guide(name, x, high, **line) | {"legendgroup": name, "showlegend": False},
    ]


def hover_and_click(drawn: list[Json]) -> Json:
    return {
        "hovertext": ["\n".join(filter(None, each["lines"])) for each in drawn],
        "hoverinfo": "text",
        "customdata": [each["url"] for each in drawn],
    }


def _estimate(figure: Figure) -> Json:
    """Its interval is widened to all that the unknown outcomes could make it."""
    ends = [at for at in (figure.low, figure.high, *(figure.shown_range or ())) if at is not None]
    return {"value": figure.value, "low": min(ends, default=None), "high": max(ends, default=None)}


def hover_line(figure: Figure) -> str:
    spread = figure.spread_text and f" ({figure.spread_text})"
    return f"{figure.label} {figure.text}{spread}, n = {figure.n_text}"
