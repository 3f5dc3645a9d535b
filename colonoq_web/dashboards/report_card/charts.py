"""The card's charts. They hold no text that a user wrote."""

import math
from datetime import date

from reportlab.graphics.shapes import Drawing, Line
from reportlab.lib.colors import white

from colonoq_web.audit.funnels import Funnel
from colonoq_web.audit.peers import Peers
from colonoq_web.audit.trends import Trend
from colonoq_web.audit.verdicts import Figure
from colonoq_web.dashboards.report_card.plot import Plot, label, marker, round_ticks
from colonoq_web.dashboards.report_card.style import ALERT, BAND, BLUE, INK, LINE, MUTED, PEERS

_MOST_MONTH_LABELS = 9
_DASHED, _DOTTED = (4, 2), (1, 1.5)


def _tick_text(figure: Figure, number: float) -> str:
    return figure.number_text(round(number, 6))


def interval_chart(figure: Figure, peers: Peers | None, width: float) -> Drawing:
    """One indicator on a scale of its own: its interval, its target and the peers' middle half."""
    drawing = Drawing(width, 18)
    if figure.value is None and not figure.shown_range:
        return drawing
    low, high = figure.shown_range or (figure.low, figure.high)
    spread = (peers.lower_quartile, peers.upper_quartile) if peers else ()
    shown = (figure.point, low, high, figure.minimum, figure.target, *spread)
    ticks = round_ticks([each for each in shown if each is not None])
    left, right, y = 22, width - 22, 9

    def at(number: float) -> float:
        return left + (right - left) * (number - ticks[0]) / (ticks[-1] - ticks[0])

    drawing.add(Line(left, y, right, y, strokeColor=LINE, strokeWidth=0.8))
    drawing.add(label(left - 4, y - 2, _tick_text(figure, ticks[0]), "end", size=6))
    drawing.add(label(right + 4, y - 2, _tick_text(figure, ticks[-1]), "start", size=6))
    if peers:
        start, median, end = map(at, (peers.lower_quartile, peers.median, peers.upper_quartile))
        drawing.add(Line(start, y, end, y, strokeColor=PEERS, strokeWidth=10))
        drawing.add(Line(median, y - 5, median, y + 5, strokeColor=white, strokeWidth=1))
    for level, dashes in ((figure.minimum, _DOTTED), (figure.target, ())):
        if level is not None:
            x = at(level)
            drawing.add(Line(x, 0, x, 18, strokeColor=INK, strokeWidth=1.1, strokeDashArray=dashes))
    if low is not None and high is not None:
        colour, dashes = ALERT if figure.is_below else BLUE, _DASHED if figure.shown_range else ()
        drawing.add(
            Line(
                at(low), y, at(high), y, strokeColor=colour, strokeWidth=1.5, strokeDashArray=dashes
            )
        )
    if figure.point is not None:
        drawing.add(marker(at(figure.point), y, alarming=figure.is_below))
    return drawing


def trend_chart(trend: Trend, width: float, height: float) -> Drawing:
    """For a trend with at least one month."""
    whole = trend.whole
    months = {12 * each.first_day.year + each.first_day.month - 1: each for each in trend.months}
    points = [(x, y) for x, each in months.items() if (y := each.figure.point) is not None]
    ranges = {x: ends for x, each in months.items() if (ends := each.figure.shown_range)}
    limits = {x: each.limits for x, each in months.items() if each.limits}
    levels = [each for each in (whole.point, whole.minimum, whole.target) if each is not None]
    first, last = min(months), max(months)
    up = [
        *(y for _, y in points),
        *(y for pair in (*limits.values(), *ranges.values()) for y in pair),
        *levels,
    ]
    plot = Plot(width, height, (first - 0.5, last + 0.5), up)

    for x, (low, high) in limits.items():
        plot.area([(x - 0.5, low), (x + 0.5, low), (x + 0.5, high), (x - 0.5, high)], BAND)
    unit = f" ({whole.unit})" if whole.unit else ""
    plot.y_axis(whole.label + unit, lambda tick: _tick_text(whole, tick))
    labelled = range(first, last + 1, math.ceil((last + 1 - first) / _MOST_MONTH_LABELS))
    plot.x_axis("Month", [(x, f"{date(x // 12, x % 12 + 1, 1):%b %Y}") for x in labelled])
    if whole.point is not None:
        plot.level(whole.point, MUTED)
    if whole.minimum is not None:
        plot.level(whole.minimum, INK, _DOTTED)
    if whole.target is not None:
        plot.level(whole.target, INK, _DASHED)
    for x, ends in ranges.items():
        plot.line([(x, y) for y in ends], ALERT if months[x].signal else BLUE, width=4)
    if points:
        plot.line(points, BLUE, width=1)
    for x, y in points:
        plot.drawing.add(marker(*plot.at(x, y), alarming=bool(months[x].signal)))
    return plot.drawing


def funnel_chart(funnel: Funnel, numbers: dict[int, int], width: float, height: float) -> Drawing:
    """For a funnel with points. `numbers` labels flagged physicians, by their id."""
    weights, lowest, low, high, highest = zip(*funnel.curve, strict=True)
    ratios = [point.ratio for point in funnel.points]
    x_ticks = round_ticks([0, max(weights)])
    # The mouth of the funnel can be far wider than any point, and would flatten the rest.
    ceiling = max(*ratios, min(max(highest), 2.0))
    plot = Plot(width, height, (0, x_ticks[-1]), [*ratios, *lowest, ceiling])
    plot.y_axis(f"{funnel.label}, found over expected", lambda tick: f"{round(tick, 6):g}")
    x_labels = [(tick, f"{round(tick, 6):,g}") for tick in x_ticks]
    plot.x_axis("Procedures, weighted for case mix", x_labels)
    plot.level(1, MUTED)
    for limit, dashes in ((lowest, None), (low, _DASHED), (high, _DASHED), (highest, None)):
        inside = [(x, y) for x, y in zip(weights, limit, strict=True) if y <= ceiling]
        if inside:
            plot.line(inside, INK, dashes=dashes)
    for point in funnel.points:
        x, y = plot.at(point.weight, point.ratio)
        plot.drawing.add(marker(x, y, alarming=point.flagged, hollow=point.in_doubt))
        if point.flagged:
            plot.drawing.add(label(x + 5, y - 2.5, str(numbers[point.id]), "start", ALERT, 7.5))
    return plot.drawing
