"""A pair of axes on which to draw in the data's own units."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from reportlab.graphics.charts.utils import find_good_grid
from reportlab.graphics.shapes import Circle, Drawing, Group, Line, Polygon, PolyLine, String
from reportlab.lib.colors import Color, white

from colonoq_web.dashboards.report_card.fonts import REGULAR
from colonoq_web.dashboards.report_card.style import ALERT, BLUE, LINE, MUTED

_LEFT, _RIGHT, _BOTTOM, _TOP = 40, 8, 24, 6

Point = tuple[float, float]


def label(
    x: float,
    y: float,
    words: str,
    anchor: Literal["start", "middle", "end"] = "middle",
    colour: Color = MUTED,
    size: float = 6.5,
) -> String:
    return String(x, y, words, fontName=REGULAR, fontSize=size, fillColor=colour, textAnchor=anchor)


def marker(x: float, y: float, *, alarming: bool, hollow: bool = False) -> Circle | Polygon:
    """An alarm differs in shape too, for those who cannot tell the colours apart."""
    if alarming:
        corners = [x - 3.6, y, x, y + 3.6, x + 3.6, y, x, y - 3.6]
        return Polygon(corners, fillColor=ALERT, strokeColor=white, strokeWidth=0.4)
    if hollow:
        return Circle(x, y, 2.1, fillColor=white, strokeColor=MUTED, strokeWidth=0.7)
    return Circle(x, y, 2.3, fillColor=BLUE, strokeColor=white, strokeWidth=0.4)


def round_ticks(values: Sequence[float]) -> list[float]:
    """Evenly spaced round numbers that span the values, none of which is negative."""
    low, high = min(values), max(values)
    if high - low < 1e-9:
        low, high = (0, high) if high else (0, 1)
    first, last, step = find_good_grid(low, high, n=(3, 4, 5, 6))  # type: ignore[no-untyped-call]
    return [first + step * count for count in range(round((last - first) / step) + 1)]


class Plot:
    def __init__(self, width: float, height: float, across: Point, up: Sequence[float]) -> None:
        """`across` is the range of x; `up`, every y that has to fit."""
        self.drawing = Drawing(width, height)
        self._width, self._height = width - _LEFT - _RIGHT, height - _BOTTOM - _TOP
        self._across, self._y_ticks = across, round_ticks(up)

    def at(self, x: float, y: float) -> Point:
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
            self.drawing.add(label(_LEFT - 4, y - 2, text_of(tick), "end"))
        turned = Group(label(0, 0, title))
        turned.translate(7, _BOTTOM + self._height / 2)
        turned.rotate(90)
        self.drawing.add(turned)

    def x_axis(self, title: str, ticks: Iterable[tuple[float, str]]) -> None:
        for tick, words in ticks:
            x, _ = self.at(tick, 0)
            self.drawing.add(Line(x, _BOTTOM, x, _BOTTOM - 2.5, strokeColor=MUTED, strokeWidth=0.4))
            self.drawing.add(label(x, _BOTTOM - 10, words))
        self.drawing.add(label(_LEFT + self._width / 2, 3, title))

    def line(
        self, points: Iterable[Point], colour: Color, width: float = 0.7, dashes: Any = None
    ) -> None:
        path = self._path(points)
        self.drawing.add(
            PolyLine(path, strokeColor=colour, strokeWidth=width, strokeDashArray=dashes)
        )

    def level(self, y: float, colour: Color, dashes: Any = None) -> None:
        self.line([(x, y) for x in self._across], colour, dashes=dashes)

    def area(self, points: Iterable[Point], colour: Color) -> None:
        self.drawing.add(Polygon(self._path(points), fillColor=colour, strokeColor=None))

    def _path(self, points: Iterable[Point]) -> list[float]:
        return [coordinate for point in points for coordinate in self.at(*point)]
