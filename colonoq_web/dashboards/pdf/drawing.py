"""What a PDF is drawn with: its colours and kinds of text, and its charts.

The colours are those of the pages.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from typing import Any, Literal

from django.utils.text import Truncator
from reportlab.graphics.charts.utils import find_good_grid
from reportlab.graphics.shapes import Circle, Drawing, Group, Line, Polygon, PolyLine, String
from reportlab.lib.colors import Color, HexColor, white
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle

from colonoq_web.audit.figures import Trend
from colonoq_web.audit.funnels import Funnel
from colonoq_web.audit.peers import Peers
from colonoq_web.audit.verdicts import Figure, Verdict
from colonoq_web.dashboards.pdf.typesetting import BOLD, REGULAR, Text, one_line

MARGIN = 42
WIDTH = A4[0] - 2 * MARGIN

INK, MUTED, LINE = HexColor("#26313a"), HexColor("#55616c"), HexColor("#dde3e8")
_BRAND, _BLUE, _GREEN = HexColor("#0b4f78"), HexColor("#0072b2"), HexColor("#00624a")
ALERT, ALERT_TINT = HexColor("#a33d00"), HexColor("#fff3ea")
_PEERS, _BAND, NOTICE_TINT = HexColor("#bcc5cd"), HexColor("#e6f0f7"), HexColor("#ffe9a8")

# The room around a chart's plotting area, for its labels.
_LEFT, _RIGHT, _BOTTOM, _TOP = 40, 8, 24, 6
_MOST_MONTH_LABELS = 9
_LONGEST_AXIS_TITLE = 32
_DASHED, _DOTTED = (4, 2), (1, 1.5)

_Point = tuple[float, float]


# Text


def _style(
    size: float, font: str = REGULAR, colour: Color = INK, before: float = 0, after: float = 0
) -> ParagraphStyle:
    style = ParagraphStyle("", fontName=font, fontSize=size, leading=1.28 * size, textColor=colour)
    style.spaceBefore, style.spaceAfter = before, after
    return style


KICKER = _style(9, BOLD, _BRAND)
TITLE = _style(19, BOLD, after=2)
HEADING = _style(11, BOLD, _BRAND, before=11, after=3)
ANSWER = _style(11.5, before=8, after=5)
BODY = _style(8.5, after=2)
NOTE = _style(7.2, colour=MUTED, before=3)
CELL, STRONG_CELL, DETAIL = _style(8), _style(8, BOLD), _style(6.5, colour=MUTED)
COLUMN_HEAD, NARROW_HEAD = _style(7, BOLD, MUTED), _style(6.3, BOLD, MUTED)
MEETS, BELOW = _style(7.2, colour=_GREEN), _style(7.2, BOLD, ALERT)
UNDECIDED = _style(7.2, colour=MUTED)


def text(words: str, style: ParagraphStyle = BODY) -> Text:
    return Text.of(words, style)


def definition(term: str, meaning: str, style: ParagraphStyle = NOTE) -> Text:
    return Text.of(meaning, style, term=term)


def verdict(figure: Figure) -> Text:
    if figure.fails:
        return text(f"{'▼' if figure.higher_is_better else '▲'} {figure.verdict_text}", BELOW)
    if figure.verdict in (Verdict.MEETS, Verdict.MEETS_MINIMUM):
        return text(f"✓ {figure.verdict_text}", MEETS)
    return text(figure.verdict_text if figure.shows_verdict else "", UNDECIDED)


# Charts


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
    drawing.add(_label(left - 4, y - 2, _tick_text(figure, ticks[0]), "end", size=6))
    drawing.add(_label(right + 4, y - 2, _tick_text(figure, ticks[-1]), "start", size=6))
    if peers:
        start, median, end = map(at, (peers.lower_quartile, peers.median, peers.upper_quartile))
        drawing.add(Line(start, y, end, y, strokeColor=_PEERS, strokeWidth=10))
        drawing.add(Line(median, y - 5, median, y + 5, strokeColor=white, strokeWidth=1))
    for level, dashes in ((figure.minimum, _DOTTED), (figure.target, ())):
        if level is not None:
            x = at(level)
            drawing.add(Line(x, 0, x, 18, strokeColor=INK, strokeWidth=1.1, strokeDashArray=dashes))
    if low is not None and high is not None:
        colour, dashes = ALERT if figure.fails else _BLUE, _DASHED if figure.shown_range else ()
        drawing.add(
            Line(
                at(low), y, at(high), y, strokeColor=colour, strokeWidth=1.5, strokeDashArray=dashes
            )
        )
    if figure.point is not None:
        drawing.add(_marker(at(figure.point), y, alarming=figure.fails))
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
    plot = _Plot(width, height, (first - 0.5, last + 0.5), up)

    for x, (low, high) in limits.items():
        plot.area([(x - 0.5, low), (x + 0.5, low), (x + 0.5, high), (x - 0.5, high)], _BAND)
    unit = f" ({whole.unit})" if whole.unit else ""
    plot.y_axis(_shortened(whole.label) + unit, lambda tick: _tick_text(whole, tick))
    labelled = range(first, last + 1, math.ceil((last + 1 - first) / _MOST_MONTH_LABELS))
    plot.x_axis("Month", [(x, f"{date(x // 12, x % 12 + 1, 1):%b %Y}") for x in labelled])
    if whole.point is not None:
        plot.level(whole.point, MUTED)
    if whole.minimum is not None:
        plot.level(whole.minimum, INK, _DOTTED)
    if whole.target is not None:
        plot.level(whole.target, INK, _DASHED)
    for x, ends in ranges.items():
        plot.line([(x, y) for y in ends], ALERT if months[x].signal else _BLUE, width=4)
    if points:
        plot.line(points, _BLUE, width=1)
    for x, y in points:
        plot.drawing.add(_marker(*plot.at(x, y), alarming=bool(months[x].signal)))
    return plot.drawing


def funnel_chart(funnel: Funnel, numbers: dict[int, int], width: float, height: float) -> Drawing:
    """For a funnel with points. `numbers` labels flagged physicians, by their id."""
    weights, lowest, low, high, highest = zip(*funnel.curve, strict=True)
    ratios = [point.ratio for point in funnel.points]
    x_ticks = round_ticks([0, max(weights)])
    # The mouth of the funnel can be far wider than any point, and would flatten the rest.
    ceiling = max(*ratios, min(max(highest), 2.0))
    plot = _Plot(width, height, (0, x_ticks[-1]), [*ratios, *lowest, ceiling])
    title = "Found over expected" if funnel.local else f"{funnel.label}, found over expected"
    plot.y_axis(title, lambda tick: f"{round(tick, 6):g}")
    x_labels = [(tick, f"{round(tick, 6):,g}") for tick in x_ticks]
    plot.x_axis("Procedures, weighted for case mix", x_labels)
    plot.level(1, MUTED)
    for limit, dashes in ((lowest, None), (low, _DASHED), (high, _DASHED), (highest, None)):
        inside = [(x, y) for x, y in zip(weights, limit, strict=True) if y <= ceiling]
        if inside:
            plot.line(inside, INK, dashes=dashes)
    for point in funnel.points:
        x, y = plot.at(point.weight, point.ratio)
        plot.drawing.add(_marker(x, y, alarming=point.flagged, hollow=point.in_doubt))
        if point.flagged:
            plot.drawing.add(_label(x + 5, y - 2.5, str(numbers[point.id]), "start", ALERT, 7.5))
    return plot.drawing


class _Plot:
    """A pair of axes on which to draw in the data's own units."""

    def __init__(self, width: float, height: float, across: _Point, up: Sequence[float]) -> None:
        """`across` is the range of x; `up`, every y that has to fit."""
        self.drawing = Drawing(width, height)
        self._width, self._height = width - _LEFT - _RIGHT, height - _BOTTOM - _TOP
        self._across, self._y_ticks = across, round_ticks(up)

    def at(self, x: float, y: float) -> _Point:
        (left, right), bottom, top = self._across, self._y_ticks[0], self._y_ticks[-1]
        return (
            _LEFT + self._width * (x - left) / (right - left),
            _BOTTOM + self._height * (y - bottom) / (top - bottom),
        )

    def y_axis(self, title: str, text_of: Callable[[float], str]) -> None:
        for tick in self._y_ticks:
            _, y = self.at(0, tick)
            self.drawing.add(
                Line(_LEFT, y, _LEFT + self._width, y, strokeColor=LINE, strokeWidth=0.4)
            )
            self.drawing.add(_label(_LEFT - 4, y - 2, text_of(tick), "end"))
        turned = _label(0, 0, title)
        turned.translate(7, _BOTTOM + self._height / 2)
        turned.rotate(90)
        self.drawing.add(turned)

    def x_axis(self, title: str, ticks: Iterable[tuple[float, str]]) -> None:
        for tick, words in ticks:
            x, _ = self.at(tick, 0)
            self.drawing.add(Line(x, _BOTTOM, x, _BOTTOM - 2.5, strokeColor=MUTED, strokeWidth=0.4))
            self.drawing.add(_label(x, _BOTTOM - 10, words))
        self.drawing.add(_label(_LEFT + self._width / 2, 3, title))

    def line(
        self, points: Iterable[_Point], colour: Color, width: float = 0.7, dashes: Any = None
    ) -> None:
        path = self._path(points)
        self.drawing.add(
            PolyLine(path, strokeColor=colour, strokeWidth=width, strokeDashArray=dashes)
        )

    def level(self, y: float, colour: Color, dashes: Any = None) -> None:
        self.line([(x, y) for x in self._across], colour, dashes=dashes)

    def area(self, points: Iterable[_Point], colour: Color) -> None:
        self.drawing.add(Polygon(self._path(points), fillColor=colour, strokeColor=None))

    def _path(self, points: Iterable[_Point]) -> list[float]:
        return [coordinate for point in points for coordinate in self.at(*point)]


def round_ticks(values: Sequence[float]) -> list[float]:
    """Evenly spaced round numbers that span the values, none of which is negative."""
    low, high = min(values), max(values)
    if high - low < 1e-9:
        low, high = (0, high) if high else (0, 1)
    first, last, step = find_good_grid(low, high, n=(3, 4, 5, 6))  # type: ignore[no-untyped-call]
    return [first + step * count for count in range(round((last - first) / step) + 1)]


def _shortened(label: str) -> str:
    """A local measure's name can be longer than an axis."""
    return Truncator(label).chars(_LONGEST_AXIS_TITLE)


def _tick_text(figure: Figure, number: float) -> str:
    return figure.number_text(round(number, 6))


def _label(
    x: float,
    y: float,
    words: str,
    anchor: Literal["start", "middle", "end"] = "middle",
    colour: Color = MUTED,
    size: float = 6.5,
) -> Group:
    runs = one_line(words)
    x -= size * sum(run.width for run in runs) * {"start": 0, "middle": 0.5, "end": 1}[anchor]
    label = Group()
    for run in runs:
        label.add(String(x, y, run.glyphs, fontName=run.font, fontSize=size, fillColor=colour))
        x += size * run.width
    return label


def _marker(x: float, y: float, *, alarming: bool, hollow: bool = False) -> Circle | Polygon:
    """An alarm differs in shape too, for those who cannot tell the colours apart."""
    if alarming:
        corners = [x - 3.6, y, x, y + 3.6, x + 3.6, y, x, y - 3.6]
        return Polygon(corners, fillColor=ALERT, strokeColor=white, strokeWidth=0.4)
    if hollow:
        return Circle(x, y, 2.1, fillColor=white, strokeColor=MUTED, strokeWidth=0.7)
    return Circle(x, y, 2.3, fillColor=_BLUE, strokeColor=white, strokeWidth=0.4)
