"""What all charts share: one Plotly template, the colours, and the escaping of their text.

A chart is a Plotly figure, which static/js/charts.js draws. Figures are built as plain
dictionaries, because `go.Figure` would add over 20 ms to a large unit's overview. The tests
validate every page's figures with it instead (tests/web/dashboards/test_charts.py).
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

import plotly
import plotly.graph_objects as go
from django.contrib.staticfiles.finders import BaseFinder
from django.core.files.storage import FileSystemStorage

Json = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, GREEN, VERMILION, PURPLE = "#0072b2", "#009e73", "#d55e00", "#cc79a7"
GREY, INK = "#66727d", "#26313a"
# They come round at different rates, so that few series share both.
_COLOURS = (BLUE, "#e69f00", GREEN, PURPLE, "#56b4e9", "#000000")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "pentagon", "star", "hexagon")

# The attributes whose text Plotly shows. An `x` may hold the names of categories.
_SHOWN = {"name", "text", "hovertext", "ticktext", "x"}

_BUNDLE = Path(plotly.__file__).with_name("package_data") / "plotly.min.js"


def figure(traces: list[Json], **layout: Any) -> Json:
    """Give all text plain, with a newline where a line should break."""
    return {
        "data": [_escaped(trace) for trace in traces],
        "layout": {**_escaped(layout), "template": template()},
    }


@cache
def template() -> Json:
    """The look of every chart, and of the timeline that static/js/timeline.js builds."""
    axes = {
        "title": {"standoff": 10},
        "showgrid": True,
        "gridcolor": "#eef1f4",
        "zeroline": False,
        "automargin": True,
        "fixedrange": True,
    }
    layout = go.Layout(
        font={"family": "var(--bs-body-font-family)", "size": 12, "color": INK},
        margin={"l": 60, "r": 20, "t": 10, "b": 50},
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        hovermode="closest",
        hoverlabel={"bgcolor": "#fff", "bordercolor": GREY, "font_color": INK, "align": "left"},
        dragmode=False,
        xaxis=axes,
        yaxis=axes,
    )
    return dict(go.layout.Template(layout=layout).to_plotly_json())


def as_label(text: str) -> str:
    """Plotly reads markup in labels, and names are users' text."""
    return escape(text, quote=False).replace("\n", "<br>")


def _escaped(value: Any, *, shown: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _escaped(each, shown=key in _SHOWN) for key, each in value.items()}
    if shown and isinstance(value, list | tuple):
        return [as_label(each) if isinstance(each, str) else each for each in value]
    return as_label(value) if shown and isinstance(value, str) else value


def axis(title: str, *, percent: bool = False, **more: Any) -> Json:
    return {"title": {"text": title}, **({"tickformat": ".1~%"} if percent else {}), **more}


def marker_of(number: int) -> Json:
    """For a site's id, or a series' number from 1. So a site looks the same on every chart."""
    place = number - 1
    return {"color": _COLOURS[place % len(_COLOURS)], "symbol": _SYMBOLS[place % len(_SYMBOLS)]}


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return f"rgba({red}, {green}, {blue}, {opacity})"


def error_bars(estimates: Sequence[Json], colour: str, *, cap: int = 5) -> Json:
    """Each estimate has a `value`, and a `low` and a `high` that may be None."""

    def distances(end: str) -> list[float]:
        return [0 if each[end] is None else abs(each[end] - each["value"]) for each in estimates]

    return {
        "type": "data",
        "symmetric": False,
        "array": distances("high"),
        "arrayminus": distances("low"),
        "color": colour,
        "thickness": 1.2,
        "width": cap,
    }


class BundleFinder(BaseFinder):
    """Makes the package's own plotly.js a static file, without the data sets that lie beside it."""

    def find(self, path: str, find_all: bool = False, **_: Any) -> Any:
        if path != _BUNDLE.name:
            return []
        return [str(_BUNDLE)] if find_all else str(_BUNDLE)

    def list(self, ignore_patterns: Any) -> Iterator[tuple[str, FileSystemStorage]]:
        yield _BUNDLE.name, FileSystemStorage(_BUNDLE.parent)


@cache
def map_style_id() -> str:
    """The id of the style sheet that the bundle adds for maps, unless the page has that id.

    We draw no maps, and the content security policy would refuse the style sheet with an error.
    The id is a hash that changes between Plotly's releases.
    """
    found = re.search(rb'getElementById\("([0-9a-f]{64})"\)', _BUNDLE.read_bytes())
    return found[1].decode() if found else ""
